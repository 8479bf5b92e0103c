/* The table of OpenSHMEM. It stands apart from the supersteps because a running OpenSHMEM adds its
 * own polling to every wait of MPI's. The build chooses this file or shmem_absent.c. */
#include "exchange.h"
#include "report.h"

#include <shmem.h>
#include <stdlib.h>

enum { MALLOC, ALLOC, TWO_BARRIERS, ONE_BARRIER, VARIANTS };

static const char *const columns[] = {"malloc", "rdma_alloc",   "shmem",
                                      "shmem1", "malloc/SHMEM", "alloc/SHMEM"};

static const struct section section = {
    .caption = "Microseconds a superstep, both ways at once, writing and reading the data.\n"
               "  malloc, rdma_alloc   librdma, on each kind of memory\n"
               "  shmem                non-blocking puts or gets between two shmem_barrier_all\n"
               "  shmem1               the same with one barrier, using two buffers in turn\n"
               "SHMEM is the faster of the two. Its symmetric heap is the like of rdma_alloc.",
    .unit = "us",
    .columns = columns,
    .times = VARIANTS,
    .ratios = COUNT(columns) - VARIANTS};

static void start_transfers(const struct exchange *x)
{
    const struct work work = x->work;
    const int peer = x->bench->peer;
    for (int i = 0; i < work.count; i++) {
        size_t at = offset_of(work, i);
        if (work.get)
            shmem_getmem_nbi(x->local + at, x->exposed + at, (size_t)work.size, peer);
        else
            shmem_putmem_nbi(x->exposed + at, x->local + at, (size_t)work.size, peer);
    }
}

static bool by_two_barriers(void *state, uint64_t serial)
{
    const struct exchange *x = state;
    exchange_write(x, serial);
    shmem_barrier_all();
    if (x->work.count == 0)
        return true;
    start_transfers(x);
    shmem_barrier_all();
    return exchange_arrived(x, exchange_destination(x), serial);
}

/* The barrier completes puts, but must come before gets, which then complete locally. */
static bool by_one_barrier(void *state, uint64_t serial)
{
    struct exchange *both = state;
    struct exchange x = *both;
    x.exposed += both->turn++ % 2 * x.span;
    exchange_write(&x, serial);
    if (x.work.get) {
        shmem_barrier_all();
        start_transfers(&x);
        shmem_quiet();
    } else {
        start_transfers(&x);
        shmem_barrier_all();
    }
    return exchange_arrived(&x, exchange_destination(&x), serial);
}

static void measure(const struct bench *bench, int work)
{
    struct exchange x[VARIANTS] = {[MALLOC] = exchange_open(bench, works[work], FROM_MALLOC)};
    x[ALLOC] = exchange_open(bench, works[work], FROM_RDMA_ALLOC);
    const size_t span = x[MALLOC].span;
    char *heap = shmem_align(PAGE_BYTES, 4 * span);
    if (!heap)
        die("shmem_align", "out of memory; raise SHMEM_SYMMETRIC_SIZE");
    x[TWO_BARRIERS] = x[MALLOC];
    x[TWO_BARRIERS].local = heap;
    x[TWO_BARRIERS].exposed = heap + span;
    x[ONE_BARRIER] = x[TWO_BARRIERS];
    x[ONE_BARRIER].exposed += span;

    const struct variant variants[VARIANTS] = {
        {columns[MALLOC], exchange_by_librdma, &x[MALLOC]},
        {columns[ALLOC], exchange_by_librdma, &x[ALLOC]},
        {columns[TWO_BARRIERS], by_two_barriers, &x[TWO_BARRIERS]},
        {columns[ONE_BARRIER], by_one_barrier, &x[ONE_BARRIER]},
    };
    double micros[VARIANTS];
    time_exchanges(bench, variants, VARIANTS, micros);
    shmem_free(heap);
    exchange_close(&x[ALLOC]);
    exchange_close(&x[MALLOC]);

    const double best = faster(micros[TWO_BARRIERS], micros[ONE_BARRIER]);
    report_row(bench, &section, work_name(work), micros,
               (double[]){micros[MALLOC] / best, micros[ALLOC] / best});
}

/* With its hooks on munmap, Open MPI 4.1 crashes in shmem_finalize. */
static const char *prepare(void)
{
    return setenv("OMPI_MCA_memory", "^patcher", 0) == 0 ? NULL : "cannot set OMPI_MCA_memory";
}

static void run(const struct bench *bench)
{
    shmem_init();
    report_rows(bench, &section, work_name, measure);
}

const struct table shmem_table = {
    .name = "shmem",
    .summary = "puts and gets beside OpenSHMEM; 2 processes",
    .nprocs = 2,
    .seconds = 10,
    .row_name = work_name,
    .run = run,
    .prepare = prepare,
    .finish = shmem_finalize,
};
