/* The public calls, which queue collectives, and the upkeep of that queue. */
#include "collective/collective.h"
#include "exact/digits.h"
#include "transport/payload.h"

/* Operands lie this far apart at least, so that each is aligned for its numbers. */
#define OPERAND_UNIT ((size_t)8)

static ALWAYS_INLINE rdma_status_t check_side(rdma_t *ctx, const char *name, const void *address,
                                              size_t size, bool *device)
{
    if (LIKELY(address && is_known_host(&ctx->memtype, address, size)))
        return RDMA_SUCCESS;
    return rdmai_check_side(ctx, name, address, &(struct reach){0, size, size}, device);
}

static ALWAYS_INLINE enum route choose_route(const rdma_t *ctx, const struct shape *shape,
                                             size_t room)
{
    const struct buffer *operands = ctx->collectives->operands;
    const bool gathers = shape->kind == COLLECTIVE_EXSCAN || shape->kind == COLLECTIVE_ALLGATHER;
    if (!payload_fits(&ctx->net, operands[ROUTE_FOLDED].used + (gathers ? 0 : room),
                      operands[ROUTE_GATHERED].used + (gathers ? room : 0)))
        return ROUTE_HOPS;
    return gathers ? ROUTE_GATHERED : ROUTE_FOLDED;
}

static rdma_status_t check_sums(rdma_t *ctx, const rdma_exact_t *sums, size_t count, bool device)
{
    if (device)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "the sums at %p are device memory, but an rdma_exact_t is host memory",
                    (const void *)sums);
    for (size_t i = 0; i < count; i++) {
        if (!may_be_sum(&sums[i]))
            return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                        "sums[%zu] is no sum; start one with all zeros", i);
    }
    return RDMA_SUCCESS;
}

static void pack_sums(char *packed, const rdma_exact_t *sums, size_t count)
{
    memset(packed, 0, count * EXACT_PACKED_MAX);
    for (size_t i = 0; i < count; i++)
        rdmai_exact_pack(&sums[i], packed + i * EXACT_PACKED_MAX);
}

/* Checks both sides, chooses the route, and copies the source unless it is large host memory. The
 * fence fills the room of a device source. `src` is NULL for one that is not read. */
static ALWAYS_INLINE rdma_status_t prepare(rdma_t *ctx, struct collective *it,
                                           const struct shape *shape, const void *src)
{
    const bool exact = shape->kind == COLLECTIVE_EXACT;
    const bool reads = shape->kind != COLLECTIVE_BROADCAST || shape->root == ctx->job.pid;
    const size_t size = operand_size(shape), room = round_up(size, OPERAND_UNIT);
    if (reads)
        TRY(check_side(ctx, "source", src, exact ? shape->count * sizeof(rdma_exact_t) : size,
                       &it->src_on_device));
    if (exact)
        TRY(check_sums(ctx, src, shape->count, it->src_on_device));
    TRY(check_side(ctx, "destination", it->dst, result_size(shape, ctx->job.nprocs),
                   &it->dst_on_device));
    const bool captures = exact || (size <= RDMA_INLINE_MAX && !it->src_on_device);
    it->src = reads && !captures ? src : NULL;
    it->route = choose_route(ctx, shape, room);
    if (it->route == ROUTE_HOPS && (!reads || (!captures && !it->src_on_device)))
        return RDMA_SUCCESS;

    struct buffer *operands = &ctx->collectives->operands[it->route];
    if (!buffer_reserve(operands, room))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a copy of %zu bytes", size);
    it->at = operands->used;
    char *operand = buffer_take(operands, room);
    memset(operand + room - OPERAND_UNIT, 0, OPERAND_UNIT);
    if (exact)
        pack_sums(operand, src, shape->count);
    else if (!reads)
        memset(operand, 0, size);
    else if (!it->src_on_device)
        copy_bytes(operand, src, size);
    return RDMA_SUCCESS;
}

static void emit_queued(rdma_t *ctx, const struct collective *it)
{
    rdmai_diag_collective(ctx->diag, call_of(&it->shape), it->src_on_device ? NULL : it->src,
                          operand_size(&it->shape), it->dst_on_device ? NULL : it->dst,
                          result_size(&it->shape, ctx->job.nprocs));
}

static ALWAYS_INLINE rdma_status_t add(rdma_t *ctx, struct shape shape, const void *src, void *dst)
{
    struct collectives *all = ctx->collectives;
    if (!buffer_reserve(&all->queued, sizeof(struct collective)))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to queue a collective");
    struct collective *it = (struct collective *)(void *)(all->queued.bytes + all->queued.used);
    *it =
        (struct collective){.results_before = ctx->queue.results.used,
                            .shape = {shape.count, shape.root, shape.kind, shape.type, shape.op, 0},
                            .route = ROUTE_EMPTY,
                            .dst = shape.count > 0 ? dst : NULL,
                            .at = NOT_COPIED};
    const size_t listed = ctx->memtype.allocations.used;
    const rdma_status_t status = shape.count > 0 ? prepare(ctx, it, &shape, src) : RDMA_SUCCESS;
    if (UNLIKELY(status)) {
        rdmai_withdraw_sides(ctx, listed);
        return status;
    }
    const uint64_t fields = (uint64_t)shape.root << 32 | (uint64_t)shape.kind << 16 |
                            (uint64_t)shape.type << 8 | shape.op;
    all->signature = mix_bits(all->signature + mix_bits(fields) + shape.count);
    all->nlarge += it->route == ROUTE_HOPS;
    all->unusual |= it->src_on_device || it->dst_on_device;
    all->queued.used += sizeof *it;
    DIAG(ctx, emit_queued(ctx, it));
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t reduce(rdma_t *ctx, enum collective_kind kind, const void *src,
                                          void *dst, size_t count, rdma_type_t type, rdma_op_t op)
{
    TRY(rdmai_check_arithmetic(&ctx->job, type, op));
    if (UNLIKELY(count >= REGION_SIZE_LIMIT))
        return FAIL(&ctx->job, RDMA_ERR_RANGE, "%zu numbers of %s pass the end of any memory",
                    count, rdmai_type_names[type]);
    if (UNLIKELY(op == RDMA_OP_COPY))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "RDMA_OP_COPY is no reduction; use rdma_broadcast or rdma_allgather");
    const struct shape shape = {
        .count = count, .kind = (uint16_t)kind, .type = (uint8_t)type, .op = (uint8_t)op};
    return add(ctx, shape, src, dst);
}

rdma_status_t rdma_allreduce(rdma_t *ctx, const void *src, void *dst, size_t count,
                             rdma_type_t type, rdma_op_t op)
{
    return RECOVERABLE_CALL(ctx, reduce(ctx, COLLECTIVE_ALLREDUCE, src, dst, count, type, op));
}

rdma_status_t rdma_exscan(rdma_t *ctx, const void *src, void *dst, size_t count, rdma_type_t type,
                          rdma_op_t op)
{
    return RECOVERABLE_CALL(ctx, reduce(ctx, COLLECTIVE_EXSCAN, src, dst, count, type, op));
}

/* For the kinds that have no operation. `root` is 0 for one that has no root. */
static rdma_status_t collect(rdma_t *ctx, enum collective_kind kind, const void *src, void *dst,
                             size_t count, int root)
{
    const bool exact = kind == COLLECTIVE_EXACT;
    const size_t copies = kind == COLLECTIVE_ALLGATHER ? (size_t)ctx->job.nprocs : 1;
    TRY(check_pid(&ctx->job, root));
    if (count >= REGION_SIZE_LIMIT / copies)
        return FAIL(&ctx->job, RDMA_ERR_RANGE, "%zu %s%s pass the end of any memory", count,
                    exact ? "sums" : "bytes", copies > 1 ? " from each process" : "");
    const struct shape shape = {.count = count,
                                .root = root,
                                .kind = (uint16_t)kind,
                                .type = exact ? RDMA_TYPE_DOUBLE : RDMA_TYPE_BYTE};
    return add(ctx, shape, src, dst);
}

rdma_status_t rdma_broadcast(rdma_t *ctx, const void *src, void *dst, size_t size, int root)
{
    return RECOVERABLE_CALL(ctx, collect(ctx, COLLECTIVE_BROADCAST, src, dst, size, root));
}

rdma_status_t rdma_allgather(rdma_t *ctx, const void *src, void *dst, size_t size)
{
    return RECOVERABLE_CALL(ctx, collect(ctx, COLLECTIVE_ALLGATHER, src, dst, size, 0));
}

rdma_status_t rdma_allreduce_exact(rdma_t *ctx, const rdma_exact_t *sums, double *results,
                                   size_t count)
{
    return RECOVERABLE_CALL(ctx, collect(ctx, COLLECTIVE_EXACT, sums, results, count, 0));
}

/* ---- Memory that is being released ---- */

static bool uses(const rdma_t *ctx, const struct collective *it, uintptr_t start, uintptr_t end)
{
    return overlaps(it->src, operand_size(&it->shape), start, end) ||
           overlaps(it->dst, result_size(&it->shape, ctx->job.nprocs), start, end);
}

/* mix_bits(0) is 0, so a key of 0 leaves the signature as it is without one. */
static rdma_status_t set_key(rdma_t *ctx, uint64_t key)
{
    if (!has_collectives(ctx))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "no collective is queued");
    struct shape *shape = &collective_at(ctx, count_collectives(ctx) - 1)->shape;
    ctx->collectives->signature += mix_bits(key) - mix_bits(shape->key);
    shape->key = key;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_collective_key(rdma_t *ctx, uint64_t key)
{
    return PUBLIC_CALL(ctx, set_key(ctx, key));
}

bool rdmai_collectives_use(const rdma_t *ctx, uintptr_t start, uintptr_t end)
{
    BUFFER_EACH (&ctx->collectives->queued, struct collective, it) {
        if (uses(ctx, it, start, end))
            return true;
    }
    return false;
}

void rdmai_collectives_drop(rdma_t *ctx, uintptr_t start, uintptr_t end)
{
    BUFFER_EACH (&ctx->collectives->queued, struct collective, it) {
        it->dropped |= uses(ctx, it, start, end);
        ctx->collectives->unusual |= it->dropped;
    }
}

/* ---- Emptying the queue ---- */

static ALWAYS_INLINE void each_buffer(struct collectives *all, void (*visit)(struct buffer *))
{
    visit(&all->queued);
    for (enum route route = 0; route < ROUTE_EMPTY; route++)
        visit(&all->operands[route]);
    visit(&all->table);
    visit(&all->fetches);
    visit(&all->reads);
    visit(&all->writes);
    visit(&all->work);
}

void rdmai_collectives_clear(rdma_t *ctx)
{
    struct collectives *all = ctx->collectives;
    if (UNLIKELY(all->nlarge > 0 || all->unusual))
        each_buffer(all, buffer_clear);
    /* Small collectives in host memory need only these emptied. */
    buffer_clear(&all->queued);
    all->operands[ROUTE_FOLDED].used = all->operands[ROUTE_GATHERED].used = 0;
    all->signature = all->nlarge = 0;
    all->unusual = false;
}

void rdmai_collectives_trim(rdma_t *ctx)
{
    each_buffer(ctx->collectives, rdmai_buffer_trim);
}

void rdmai_collectives_close(rdma_t *ctx)
{
    each_buffer(ctx->collectives, rdmai_buffer_free);
}
