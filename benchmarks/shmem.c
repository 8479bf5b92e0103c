/* The table of OpenSHMEM. It is a program of its own, because a running OpenSHMEM adds its own
 * polling to every wait of MPI's. */
#include "bench/transfers.h"

#include <shmem.h>
#include <stdlib.h>

enum { MALLOC, ALLOC, TWO_BARRIERS, ONE_BARRIER, VARIANTS };
enum { MALLOC_TO_SHMEM = VARIANTS, ALLOC_TO_SHMEM };

static const char *const columns[] = {"malloc", "rdma_alloc",   "shmem",
                                      "shmem1", "malloc/SHMEM", "alloc/SHMEM"};

static void start_transfers(const struct transfers *x)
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
    const struct transfers *x = state;
    transfers_write(x, serial);
    shmem_barrier_all();
    if (x->work.count == 0)
        return true;
    start_transfers(x);
    shmem_barrier_all();
    return transfers_arrived(x, transfers_destination(x), serial);
}

/* The barrier completes puts, but must come before gets, which then complete locally. */
static bool by_one_barrier(void *state, uint64_t serial)
{
    struct transfers *both = state;
    struct transfers x = *both;
    x.exposed += both->turn++ % 2 * x.span;
    transfers_write(&x, serial);
    if (x.work.get) {
        shmem_barrier_all();
        start_transfers(&x);
        shmem_quiet();
    } else {
        start_transfers(&x);
        shmem_barrier_all();
    }
    return transfers_arrived(&x, transfers_destination(&x), serial);
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    const struct work *work = row;
    struct transfers x[VARIANTS] = {[MALLOC] = transfers_open(bench, *work, FROM_MALLOC)};
    x[ALLOC] = transfers_open(bench, *work, FROM_RDMA_ALLOC);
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
        {columns[MALLOC], step_by_librdma, &x[MALLOC]},
        {columns[ALLOC], step_by_librdma, &x[ALLOC]},
        {columns[TWO_BARRIERS], by_two_barriers, &x[TWO_BARRIERS]},
        {columns[ONE_BARRIER], by_one_barrier, &x[ONE_BARRIER]},
    };
    time_transfers(bench, variants, VARIANTS, t);
    shmem_free(heap);
    transfers_close(&x[ALLOC]);
    transfers_close(&x[MALLOC]);

    const double best = faster(t[TWO_BARRIERS], t[ONE_BARRIER]);
    t[MALLOC_TO_SHMEM] = t[MALLOC] / best;
    t[ALLOC_TO_SHMEM] = t[ALLOC] / best;
}

/* With its hooks on munmap, Open MPI 4.1 crashes in shmem_finalize. */
static void prepare(void)
{
    setenv("OMPI_MCA_memory", "^patcher", 0);
}

static void start(const struct bench *bench)
{
    (void)bench;
    shmem_init();
}

static const struct table shmem_table = {
    .name = "shmem",
    .summary = "puts and gets beside OpenSHMEM",
    .caption = "Microseconds a superstep, both ways at once, writing and reading the data.\n"
               "  malloc, rdma_alloc   librdma, on each kind of memory\n"
               "  shmem                non-blocking puts or gets between two shmem_barrier_all\n"
               "  shmem1               the same with one barrier, using two buffers in turn\n"
               "SHMEM is the faster of the two. Its symmetric heap is the like of rdma_alloc.",
    .nprocs = 2,
    .seconds = 10,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 2,
    ROWS(works),
    .measure = measure,
    .prepare = prepare,
    .start = start,
    .finish = shmem_finalize,
};

int main(int argc, char **argv)
{
    static const struct table *const tables[] = {&shmem_table, NULL};
    return bench_main(&(struct program){.name = "shmem", .tables = tables}, argc, argv);
}
