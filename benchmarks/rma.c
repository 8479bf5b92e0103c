/* The table of the rma transport: what librdma adds to the MPI_Put and MPI_Get that it calls. */
#include "bench/transfers.h"
#include "tables.h"

#include <stdlib.h>

enum { MALLOC, ALLOC, CREATE, ALLOCATE, PACKED, VARIANTS, MALLOC_TO_MPI = VARIANTS, ALLOC_TO_MPI };

static const char *const columns[] = {"malloc", "rdma_alloc", "create",   "allocate",
                                      "packed", "malloc/MPI", "alloc/MPI"};

static void prepare(void)
{
    setenv("RDMA_TRANSPORT", "rma", 1);
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    const struct work *work = row;
    struct transfers x[VARIANTS] = {[MALLOC] = transfers_open(bench, *work, FROM_MALLOC)};
    x[ALLOC] = transfers_open(bench, *work, FROM_RDMA_ALLOC);
    messages_open(&x[MALLOC]);
    x[CREATE] = x[ALLOCATE] = x[PACKED] = x[MALLOC];
    struct variant variants[VARIANTS] = {
        [MALLOC] = {columns[MALLOC], step_by_librdma, &x[MALLOC]},
        [ALLOC] = {columns[ALLOC], step_by_librdma, &x[ALLOC]},
        [PACKED] = {columns[PACKED], work->count > 1 ? step_by_packing : NULL, &x[PACKED]},
    };
    for (int i = CREATE; i <= ALLOCATE; i++) {
        transfers_open_window(&x[i], i == ALLOCATE ? MPI_Win_allocate : NULL);
        variants[i] = (struct variant){
            columns[i], window_exists(&x[i].window) ? step_by_two_fences : NULL, &x[i]};
    }
    time_transfers(bench, variants, VARIANTS, t);

    window_free(&x[ALLOCATE].window);
    window_free(&x[CREATE].window);
    messages_close(&x[MALLOC]);
    transfers_close(&x[ALLOC]);
    transfers_close(&x[MALLOC]);
    t[MALLOC_TO_MPI] = t[MALLOC] / faster(t[CREATE], t[PACKED]);
    t[ALLOC_TO_MPI] = t[ALLOC] / faster(t[ALLOCATE], t[PACKED]);
}

const struct table rma_table = {
    .name = "rma",
    .summary = "the rma transport beside MPI_Put and two fences",
    .caption =
        "Microseconds a superstep with RDMA_TRANSPORT=rma, writing and reading the data.\n"
        "  malloc, rdma_alloc   librdma, on each kind of memory\n"
        "  create, allocate     MPI_Win_create or MPI_Win_allocate, between two fences\n"
        "  packed               offsets and values in one message; gets ask, and are answered\n"
        "MPI is create for malloc and allocate for rdma_alloc, or packed if that is faster.",
    .nprocs = 2,
    .seconds = 10,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 3,
    ROWS(works),
    .measure = measure,
    .prepare = prepare,
};
