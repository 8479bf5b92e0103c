/* The table of the peer fence: two processes of many, beside a context of just those two. */
#include "bench/transfers.h"
#include "tables.h"

#include <time.h>

enum { PEERS, GLOBAL, VARIANTS, RATIO = VARIANTS };

static const struct work rows[] = {
    {"empty", 0, 0, false},           {"put 1 x 8", 1, 8, false},
    {"put 1 x 1 KiB", 1, KIB, false}, {"put 1 x 1 MiB", 1, MIB, false},
    {"put 4096 x 8", 4096, 8, false}, {"get 4096 x 8", 4096, 8, true}};

static const char *const columns[] = {"peers", "global", "peers/global"};

static bool step_by_peer_fence(void *state, uint64_t serial)
{
    const struct transfers *x = state;
    transfers_write(x, serial);
    transfers_queue(x);
    check(rdma_fence_peers(x->bench->ctx, &x->bench->peer, 1));
    return transfers_arrived(x, transfers_destination(x), serial);
}

/* A barrier that leaves the cores to those who are still being timed. */
static void rejoin(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done; nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

/* `among_all` is the pair's view of the context of all. */
static void time_pair(const struct bench *among_all, struct transfers *x, double *micros)
{
    struct bench alone = *among_all;
    check(rdma_init(alone.comm, &alone.ctx));
    struct transfers y = transfers_open(&alone, x->work, FROM_RDMA_ALLOC);
    const struct variant variants[VARIANTS] = {{columns[PEERS], step_by_peer_fence, x},
                                               {columns[GLOBAL], step_by_librdma, &y}};
    time_transfers(&alone, variants, VARIANTS, micros);
    check(rdma_finalize(alone.ctx));
}

static void measure(const struct bench *bench, const void *row, double *figures)
{
    struct bench pair = *bench;
    pair.peer = bench->pid ^ 1;
    MPI_Comm_split(MPI_COMM_WORLD, bench->pid < 2 ? 0 : MPI_UNDEFINED, 0, &pair.comm);
    struct transfers x = transfers_open(&pair, *(const struct work *)row, FROM_RDMA_ALLOC);
    if (pair.comm != MPI_COMM_NULL) {
        time_pair(&pair, &x, figures);
        figures[RATIO] = figures[PEERS] / figures[GLOBAL];
        MPI_Comm_free(&pair.comm);
    }
    rejoin();
    transfers_close(&x);
}

const struct table peers_table = {
    .name = "peers",
    .summary = "a pair's peer fence beside a global fence of two",
    .caption =
        "Microseconds a superstep of pids 0 and 1 on rdma_alloc memory, as the others sleep.\n"
        "  peers    rdma_fence_peers in the context of all processes\n"
        "  global   rdma_fence in a context of the two",
    .nprocs = 2,
    .or_more = true,
    .seconds = 5,
    COLUMNS(columns),
    .ratios = 1,
    ROWS(rows),
    .measure = measure,
};
