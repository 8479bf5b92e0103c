/* The table of memory: the bytes that one queued operation takes. It times nothing. */
#include "usage.h"

#include <stdlib.h>

enum { OPERATIONS = 1 << 20 };
enum { QUEUED, IN_ALL, MAPPED };
enum call { PUT, ACCUMULATE, GET, FETCH_OP, MESSAGE };

static const char *const columns[] = {"queued", "in all", "mapped"};

static const struct row {
    const char *name;
    enum call call;
} rows[] = {{"put", PUT},
            {"accumulate", ACCUMULATE},
            {"get", GET},
            {"fetch_op", FETCH_OP},
            {"message", MESSAGE}};

/* An operation acts on the next process's `remote`. As those lie apart, no two are merged. */
struct cell {
    uint64_t local, remote;
};

static rdma_status_t queue_one(rdma_t *ctx, enum call call, int pid, struct cell *cell)
{
    const size_t size = sizeof(uint64_t);
    if (call == PUT)
        return rdma_put(ctx, &cell->local, pid, &cell->remote, size);
    if (call == ACCUMULATE)
        return rdma_accumulate(ctx, &cell->local, pid, &cell->remote, 1, RDMA_TYPE_UINT64,
                               RDMA_OP_SUM);
    if (call == GET)
        return rdma_get(ctx, pid, &cell->remote, &cell->local, size);
    if (call == FETCH_OP)
        return rdma_fetch_op(ctx, &cell->local, pid, &cell->remote, &cell->local, RDMA_TYPE_UINT64,
                             RDMA_OP_SUM);
    return rdma_send(ctx, &cell->local, pid, size);
}

static struct cell first_cell(int pid, size_t i)
{
    return (struct cell){stamp(1, pid, i), ~stamp(1, pid, i)};
}

static bool all_arrived(const struct bench *bench, rdma_t *ctx, enum call call,
                        const struct cell *cells)
{
    const rdma_message_t *messages = NULL;
    size_t count = 0;
    check(rdma_inbox(ctx, &messages, &count));
    const int sender = (bench->pid + bench->nprocs - 1) % bench->nprocs;
    bool right = count == (call == MESSAGE ? OPERATIONS : 0);
    for (size_t i = 0; right && i < OPERATIONS; i++) {
        const uint64_t sent = first_cell(sender, i).local;
        struct cell expected = first_cell(bench->pid, i);
        if (call == PUT)
            expected.remote = sent;
        if (call == ACCUMULATE || call == FETCH_OP)
            expected.remote += sent;
        if (call == GET || call == FETCH_OP)
            expected.local = first_cell(bench->peer, i).remote;
        right = cells[i].local == expected.local && cells[i].remote == expected.remote &&
                (call != MESSAGE || *(const uint64_t *)messages[i].data == sent);
    }
    return right;
}

/* Each row has a new context, whose buffers have not grown yet. */
static void measure(const struct bench *bench, const void *data, double *bytes)
{
    const struct row *row = data;
    struct cell *cells = allocate(OPERATIONS * sizeof *cells);
    for (size_t i = 0; i < OPERATIONS; i++)
        cells[i] = first_cell(bench->pid, i);
    rdma_t *ctx = NULL;
    check(rdma_init(MPI_COMM_WORLD, &ctx));
    check(rdma_register_global(ctx, cells, OPERATIONS * sizeof *cells, NULL));
    check(rdma_fence(ctx));

    const struct usage idle = usage_now();
    for (size_t i = 0; i < OPERATIONS; i++)
        check(queue_one(ctx, row->call, bench->peer, &cells[i]));
    const struct usage queued = usage_now();
    check(rdma_fence(ctx));
    if (!all_arrived(bench, ctx, row->call, cells))
        die(row->name, "wrong data arrived");
    const struct usage fenced = usage_now();
    check(rdma_finalize(ctx));
    free(cells);

    bytes[QUEUED] = (queued.resident - idle.resident) / OPERATIONS;
    bytes[IN_ALL] = (fenced.resident - idle.resident) / OPERATIONS;
    bytes[MAPPED] = (fenced.mapped - idle.mapped) / OPERATIONS;
    MPI_Allreduce(MPI_IN_PLACE, bytes, COUNT(columns), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

const struct table memory_table = {
    .name = "memory",
    .summary = "the bytes of a queued operation",
    .caption =
        "Bytes an operation on 8 bytes. Each process makes 2^20 of them on the next one, in one\n"
        "superstep of a new context. A figure is the growth of the process that grows most.\n"
        "  queued   resident memory, before the fence\n"
        "  in all   resident memory after the fence and rdma_inbox, for sending and receiving\n"
        "  mapped   address space then, which includes room that was never touched",
    .nprocs = 1,
    .or_more = true,
    .seconds = 1,
    COLUMNS(columns),
    .unit = "bytes",
    ROWS(rows),
    .measure = measure,
    .prepare = prepare_for_counting,
};
