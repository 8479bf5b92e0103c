/* Makes the call of the library that an op describes. */
#include "context/context.h"

#include "world.h"

static char *address_of(struct place place)
{
    return place.pool < POOLS ? world.pool[place.pool] + place.start : NULL;
}

static char *source_of(struct place place, size_t size)
{
    if (place.pool != CAPTURED)
        return address_of(place);
    contents(world.scratch, size, world.step, me, place);
    return world.scratch;
}

/* The indices have gaps, and the queues come into being in any order. */
static rdma_t *handle_of(int lane)
{
    static const int indices[LANES - 1] = {0, 1, 70, 1023};
    rdma_t *handle = ctx;
    if (lane > 0)
        OK(rdma_thread_queue(ctx, indices[lane - 1], &handle));
    return handle;
}

/* The remote side of a call, which has either a slot and an offset or an address. */
#define TO(function, first, ...)                                                                   \
    (op->by_slot ? function##_at(handle, first, op->pid, slot, op->offset, __VA_ARGS__)            \
                 : function(handle, first, op->pid, remote, __VA_ARGS__))
#define FROM(function, ...)                                                                        \
    (op->by_slot ? function##_at(handle, op->pid, slot, op->offset, __VA_ARGS__)                   \
                 : function(handle, op->pid, remote, __VA_ARGS__))

static rdma_status_t compare_swap(rdma_t *handle, const struct op *op, char *desired, char *remote)
{
    static char guess[16];
    const struct model_region *region = &world.regions[op->region];
    const struct place target = {region->on[op->pid].pool, region->on[op->pid].start + op->offset};
    const char *expected = op->expected.pool == CAPTURED ? guess : address_of(op->expected);
    contents(guess, op->size, world.step, op->pid, target);
    const rdma_status_t status =
        op->by_slot ? rdma_compare_swap_at(handle, expected, desired, op->pid, region->slot,
                                           op->offset, address_of(op->old), op->size)
                    : rdma_compare_swap(handle, expected, desired, op->pid, remote,
                                        address_of(op->old), op->size);
    memset(guess, 0xee, sizeof guess);
    return status;
}

static rdma_status_t transfer(rdma_t *handle, const struct op *op, char *local)
{
    const struct model_region *region = &world.regions[op->region];
    const rdma_slot_t slot = region->slot;
    char *remote = op->by_slot ? NULL : address_of(region->on[me]) + op->offset;
    const size_t size = op->size, count = size / size_of_type(op->type);
    const bool strided = op->form == STRIDED;
    if (strided && world.step % 2 == 0) /* as in a larger superstep, which has more rendezvous */
        handle->queue.packed = PACKED_MAX;
    switch (op->kind) {
    case PUT:
        return strided ? TO(rdma_put_strided, local, size, op->ndims, op->dims)
                       : TO(rdma_put, local, size);
    case PUT_COPY:
        return TO(rdma_put_copy, local, size);
    case GET:
        return strided ? FROM(rdma_get_strided, local, size, op->ndims, op->dims)
                       : FROM(rdma_get, local, size);
    case ACCUMULATE:
        return strided ? TO(rdma_accumulate_strided, local, count, op->ndims, op->dims, op->type,
                            op->arithmetic)
                       : TO(rdma_accumulate, local, count, op->type, op->arithmetic);
    case FETCH_OP:
        return TO(rdma_fetch_op, local, address_of(op->old), op->type, op->arithmetic);
    default:
        return compare_swap(handle, op, local, remote);
    }
}

/* A list that is to be refused gets one index just outside its range. */
static void write_list(const struct op *op, int64_t *indices, int *pids)
{
    int64_t first[PROCESSES_MAX + 1] = {0};
    for (int pid = 0; pid < nprocs; pid++)
        first[pid + 1] = first[pid] + (int64_t)(world.regions[op->region].size[pid] / op->size);
    for (size_t i = 0; i < op->pieces; i++) {
        const struct piece piece = piece_of(op, i);
        pids[i] = piece.pid;
        indices[i] = (int64_t)(piece.remote / op->size) + (op->list.global ? first[piece.pid] : 0);
    }
    if (op->refused && op->pieces > 0) {
        const size_t bad = (op->list.seed >> 8) % op->pieces;
        const int64_t end =
            op->list.global ? first[nprocs] : first[pids[bad] + 1] - first[pids[bad]];
        indices[bad] = op->list.seed >> 63 ? -1 : end;
    }
}

static rdma_status_t transfer_indexed(rdma_t *handle, const struct op *op, char *local)
{
    static int64_t indices[ELEMENTS_MAX];
    static int pids[ELEMENTS_MAX];
    const rdma_indices_t list = {world.regions[op->region].slot, op->pieces, indices,
                                 .pids = op->list.global ? NULL : pids};
    const size_t nvalues = op->list.one_value ? 1 : op->pieces;
    write_list(op, indices, pids);
    const rdma_status_t status =
        op->kind == PUT   ? rdma_put_indexed(handle, local, &list, op->size)
        : op->kind == GET ? rdma_get_indexed(handle, &list, local, op->size)
        : op->kind == ACCUMULATE
            ? rdma_accumulate_indexed(handle, local, nvalues, &list, op->type, op->arithmetic)
            : rdma_fetch_op_indexed(handle, local, nvalues, &list, address_of(op->old), op->type,
                                    op->arithmetic);
    memset(indices, 0, op->pieces * sizeof *indices);
    memset(pids, 0, op->pieces * sizeof *pids);
    return status;
}

static rdma_status_t send_message(rdma_t *handle, struct op *op, const char *local)
{
    if (op->sending == IN_PLACE)
        return rdma_send_in_place(handle, &op->unwritten, op->pid, op->size, op->tag);
    return op->sending == TAGGED ? rdma_send_tagged(handle, local, op->pid, op->size, op->tag)
                                 : rdma_send(handle, local, op->pid, op->size);
}

void write_messages(void)
{
    for (struct op *op = world.own.first; op < world.own.end; op++) {
        if (op->unwritten)
            contents(op->unwritten, op->size, world.step, me, op->local);
        op->unwritten = NULL;
    }
}

static rdma_status_t reduce_exactly(const struct model_collective *collective, char *result)
{
    static rdma_exact_t sums[SUMS_MAX];
    const size_t count = collective->size / sizeof(double);
    for (size_t i = 0; i < count * TERMS; i++)
        OK(rdma_exact_add(&sums[i / TERMS], &(double){(double)term_of(collective, me, i)}, 1));
    const rdma_status_t status = rdma_allreduce_exact(ctx, sums, (void *)result, count);
    memset(sums, 0, sizeof sums);
    return status;
}

static rdma_status_t queue_collective(const struct model_collective *collective)
{
    const char *source = source_of(collective->source[me], collective->size);
    char *result = address_of(collective->result[me]);
    switch (collective->kind) {
    case BROADCAST:
        return rdma_broadcast(ctx, source, result, collective->size, collective->root);
    case ALLGATHER:
        return rdma_allgather(ctx, source, result, collective->size);
    case ALLREDUCE_EXACT:
        return reduce_exactly(collective, result);
    default:
        return (collective->kind == EXSCAN ? rdma_exscan : rdma_allreduce)(
            ctx, source, result, collective->size / size_of_type(collective->type),
            collective->type, collective->arithmetic);
    }
}

void issue(struct op *op)
{
    if (op->kind == COLLECTIVE) {
        OK(queue_collective(op->collective));
        memset(world.scratch, 0xee, RDMA_INLINE_MAX);
        return;
    }
    rdma_t *handle = handle_of(op->lane);
    char *local = source_of(op->local, op->pieces * op->size);
    const rdma_status_t status = op->kind == SEND      ? send_message(handle, op, local)
                                 : op->form == INDEXED ? transfer_indexed(handle, op, local)
                                                       : transfer(handle, op, local);
    REFUSED_BY(handle, status, op->refused ? RDMA_ERR_RANGE : RDMA_SUCCESS,
               op->form == INDEXED ? "_indexed: " : "pass the ");
    if (op->local.pool == CAPTURED)
        memset(world.scratch, 0xee, op->pieces * op->size);
}
