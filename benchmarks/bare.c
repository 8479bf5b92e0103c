/* The table of the machine's limit: a superstep beside memcpy in shared memory. */
#include "bench/transfers.h"
#include "tables.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { SPINS_BEFORE_YIELD = 1 << 20 };
enum { ALLOC, BARE, VARIANTS, RATIO = VARIANTS };

static const char *const columns[] = {"rdma_alloc", "bare", "alloc/bare"};

/* A shared window holds the exposed span, a page for a flag, and the local span. */
struct bare {
    struct transfers transfers; /* comes first, for time_transfers */
    char *peer_base;            /* the peer's part of the window, as mapped here */
};

/* Release and acquire put each side's accesses before the meeting ahead of the other's after it. */
static void meet(struct bare *bare)
{
    struct transfers *x = &bare->transfers;
    _Atomic uint64_t *mine = (void *)(x->exposed + x->span);
    _Atomic uint64_t *theirs = (void *)(bare->peer_base + x->span);
    const uint64_t turn = ++x->turn;
    atomic_store_explicit(mine, turn, memory_order_release);
    for (long spins = 0; atomic_load_explicit(theirs, memory_order_acquire) < turn; spins++)
        if (spins > SPINS_BEFORE_YIELD)
            sched_yield();
}

static bool step_by_bare_copy(void *state, uint64_t serial)
{
    struct bare *bare = state;
    const struct transfers *x = &bare->transfers;
    const struct work work = x->work;
    transfers_write(x, serial);
    meet(bare);
    if (work.count == 0)
        return true;
    const char *from = work.get ? bare->peer_base : x->local;
    char *to = work.get ? x->local : bare->peer_base;
    for (int i = 0; i < work.count; i++)
        memcpy(to + offset_of(work, i), from + offset_of(work, i), (size_t)work.size);
    meet(bare);
    return transfers_arrived(x, transfers_destination(x), serial);
}

static bool open_window(struct bare *bare)
{
    struct transfers *x = &bare->transfers;
    /* Across hosts, MPICH 4.0 grants the window and then crashes. */
    if (x->bench->one_node)
        x->window = window_allocate(x->bench, MPI_Win_allocate_shared, 2 * x->span + PAGE_BYTES);
    if (!window_exists(&x->window))
        return false;
    MPI_Aint size = 0;
    int unit = 0;
    MPI_Win_shared_query(x->window.win, x->bench->peer, &size, &unit, (void *)&bare->peer_base);
    bare->peer_base += x->window.peer_disp;
    x->exposed = x->window.base;
    x->local = x->window.base + x->span + PAGE_BYTES;
    return true;
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    struct transfers x = transfers_open(bench, *(const struct work *)row, FROM_RDMA_ALLOC);
    struct bare bare = {.transfers = x};
    const struct variant variants[VARIANTS] = {
        {columns[ALLOC], step_by_librdma, &x},
        {columns[BARE], open_window(&bare) ? step_by_bare_copy : NULL, &bare}};
    time_transfers(bench, variants, VARIANTS, t);
    window_free(&bare.transfers.window);
    transfers_close(&x);
    t[RATIO] = t[ALLOC] / t[BARE];
}

const struct table bare_table = {
    .name = "bare",
    .summary = "puts and gets beside a bare copy in shared memory",
    .caption = "Microseconds a superstep, both ways at once, writing and reading the data.\n"
               "  rdma_alloc   librdma\n"
               "  bare         memcpy in shared memory, between two spins on a flag",
    .nprocs = 2,
    .seconds = 5,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = 1,
    ROWS(works),
    .measure = measure,
};
