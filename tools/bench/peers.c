/* The table of the peer fence: two processes of many, beside a context of just those two. */
#include "exchange.h"
#include "report.h"

#include <time.h>

enum { PEERS, GLOBAL, VARIANTS };

static const int rows[] = {EMPTY, PUT_WORD, PUT_KIB, PUT_MIB, PUT_WORDS, GET_WORDS};

static const char *const columns[] = {"peers", "global", "peers/global"};

static const struct section section = {
    .caption =
        "Microseconds a superstep of pids 0 and 1 on rdma_alloc memory, as the others sleep.\n"
        "  peers    rdma_fence_peers in the context of all processes\n"
        "  global   rdma_fence in a context of the two",
    .unit = "us",
    .columns = columns,
    .times = VARIANTS,
    .ratios = 1};

static const char *row_name(int row)
{
    return row < COUNT(rows) ? work_name(rows[row]) : NULL;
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
static void time_pair(const struct bench *among_all, struct exchange *x, double *micros)
{
    struct bench alone = *among_all;
    check(rdma_init(alone.comm, &alone.ctx));
    struct exchange y = exchange_open(&alone, x->work, FROM_RDMA_ALLOC);
    const struct variant variants[VARIANTS] = {{columns[PEERS], exchange_by_peer_fence, x},
                                               {columns[GLOBAL], exchange_by_librdma, &y}};
    time_exchanges(&alone, variants, VARIANTS, micros);
    check(rdma_finalize(alone.ctx));
}

static void measure(const struct bench *bench, int row)
{
    struct bench pair = *bench;
    pair.peer = bench->pid ^ 1;
    MPI_Comm_split(MPI_COMM_WORLD, bench->pid < 2 ? 0 : MPI_UNDEFINED, 0, &pair.comm);
    struct exchange x = exchange_open(&pair, works[rows[row]], FROM_RDMA_ALLOC);
    if (pair.comm != MPI_COMM_NULL) {
        double micros[VARIANTS];
        time_pair(&pair, &x, micros);
        report_row(bench, &section, row_name(row), micros,
                   &(double){micros[PEERS] / micros[GLOBAL]});
        MPI_Comm_free(&pair.comm);
    }
    rejoin();
    exchange_close(&x);
}

static void run(const struct bench *bench)
{
    report_rows(bench, &section, row_name, measure);
}

const struct table peers_table = {
    .name = "peers",
    .summary = "a pair's peer fence beside a global fence of two; 2 processes or more",
    .nprocs = 2,
    .or_more = true,
    .seconds = 5,
    .row_name = row_name,
    .run = run,
};
