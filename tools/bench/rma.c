/* The table of the rma transport: what librdma adds to the MPI_Put and MPI_Get that it calls. */
#include "contest.h"
#include "report.h"

#include <stdlib.h>

static const char *const columns[] = {"malloc", "rdma_alloc", "create",   "allocate",
                                      "packed", "malloc/MPI", "alloc/MPI"};

static const struct section section = {
    .caption =
        "Microseconds a superstep with RDMA_TRANSPORT=rma, writing and reading the data.\n"
        "  malloc, rdma_alloc   librdma, on each kind of memory\n"
        "  create, allocate     MPI_Win_create or MPI_Win_allocate, between two fences\n"
        "  packed               offsets and values in one message; gets ask, and are answered\n"
        "MPI is create for malloc and allocate for rdma_alloc, or packed if that is faster.",
    .unit = "us",
    .columns = columns,
    .times = 5,
    .ratios = 2};

static const char *prepare(void)
{
    return setenv("RDMA_TRANSPORT", "rma", 1) == 0 ? NULL : "cannot set RDMA_TRANSPORT";
}

static void measure(const struct bench *bench, int work)
{
    double t[WAYS];
    contest(bench, works[work],
            1U << MALLOC | 1U << ALLOC | 1U << CREATE | 1U << ALLOCATE | 1U << PACKED, t);
    report_row(bench, &section, work_name(work),
               (double[]){t[MALLOC], t[ALLOC], t[CREATE], t[ALLOCATE], t[PACKED]},
               (double[]){t[MALLOC] / faster(t[CREATE], t[PACKED]),
                          t[ALLOC] / faster(t[ALLOCATE], t[PACKED])});
}

static void run(const struct bench *bench)
{
    report_rows(bench, &section, work_name, measure);
}

const struct table rma_table = {
    .name = "rma",
    .summary = "the rma transport beside MPI_Put and two fences; 2 processes",
    .nprocs = 2,
    .seconds = 10,
    .row_name = work_name,
    .run = run,
    .prepare = prepare,
};
