/* Puts, gets, accumulates and messages: checks a transfer and queues it. There are three tiers:
 *
 *     transfer_quickly   The common case, inline. If anything is unusual, it only gives false.
 *     transfer_slowly    Loads the address's region into the region cache, and tries that again.
 *     check_and_queue    Takes the rest, checks everything afresh, and explains errors.
 *
 * rdma_put and rdma_get have a second copy of the first tier for 8 bytes. */
#include "superstep/events.h"
#include "superstep/request.h"

static rdma_status_t check_and_queue(rdma_t *ctx, const struct request *request)
{
    if (request->size == 0)
        return RDMA_SUCCESS;
    const struct reach reach = {.above = request->size, .total = request->size};
    struct transfer transfer;
    TRY(rdmai_check_request(ctx, request, &reach, &reach, &transfer));
    TRY(rdmai_queue_add(&ctx->queue, &ctx->net, &transfer));
    DIAG(ctx, rdmai_emit_queued(ctx, &transfer, NULL));
    return RDMA_SUCCESS;
}

/* Fills in the transfer's region and offset, if the caches know them to be in bounds. */
static ALWAYS_INLINE bool find_quickly(const struct slots *slots, struct request request,
                                       struct transfer *transfer)
{
    size_t index = slot_index(request.slot);
    if (request.by_slot
            ? !has_summary(slots, index) || summary_at(slots, index)->slot != request.slot ||
                  request.offset >= REGION_SIZE_LIMIT
            : !region_cache_find(&slots->region_cache, request.remote, &index))
        return false;
    transfer->index = index;
    transfer->summary = summary_at(slots, index);
    transfer->offset = request.by_slot
                           ? request.offset
                           : (uintptr_t)request.remote - (uintptr_t)transfer->summary->base;
    const size_t end = transfer->offset + request.size;
    if (LIKELY(end <= transfer->summary->least))
        return true;
    const struct region *region = region_at(&slots->global, index);
    return region && end <= short_reach(index, region_size_on(region, request.pid));
}

static ALWAYS_INLINE bool queue_quickly(rdma_t *ctx, struct request request)
{
    if ((unsigned)request.pid >= ctx->open_pids || request.size - 1 >= ALWAYS_EAGER ||
        !request.local || !is_known_host(&ctx->memtype, request.local, request.size))
        return false;
    struct transfer transfer = transfer_of_request(request);
    if (traits_of(request.operation).in_region && !find_quickly(&ctx->slots, request, &transfer))
        return false;
    return queue_add_quickly(&ctx->queue, transfer);
}

static ALWAYS_INLINE bool transfer_quickly(rdma_t *ctx, struct request request)
{
    if (!ctx || !guard_is_ours(&ctx->guard) || !guard_mark(&ctx->guard))
        return false;
    const bool queued = queue_quickly(ctx, request);
    guard_unmark(&ctx->guard);
    return queued;
}

static rdma_status_t transfer_slowly(rdma_t *ctx, const struct request *request)
{
    /* Most often, all that was missing is the address's region. */
    size_t index = 0;
    if (!request->by_slot &&
        !region_cache_find(&ctx->slots.region_cache, request->remote, &index) &&
        rdmai_slots_lookup(&ctx->slots, request->remote) && queue_quickly(ctx, *request))
        return RDMA_SUCCESS;
    return check_and_queue(ctx, request);
}

static __attribute__((noinline)) rdma_status_t transfer(rdma_t *ctx, const struct request *request)
{
    return GUARDED_CALL(ctx, request->call, is_idle(ctx), report_recoverable,
                        transfer_slowly(ctx, request));
}

static ALWAYS_INLINE rdma_status_t submit(rdma_t *ctx, struct request request)
{
    if (LIKELY(transfer_quickly(ctx, request)))
        return RDMA_SUCCESS;
    const struct request copy = request; /* only this branch needs it in memory */
    return transfer(ctx, &copy);
}

static __attribute__((noinline)) rdma_status_t put_any(rdma_t *ctx, const void *src, int pid,
                                                       void *dst, size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_PUT, src, dst, size);
    request.call = "rdma_put";
    return submit(ctx, request);
}

/* The commonest size has code of its own, which needs no stack frame. */
rdma_status_t rdma_put(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    if (LIKELY(size == WORD && transfer_quickly(ctx, BY_ADDRESS(OPERATION_PUT, src, dst, WORD))))
        return RDMA_SUCCESS;
    return put_any(ctx, src, pid, dst, size);
}

static ALWAYS_INLINE struct request captured(struct request request)
{
    request.captures = true;
    return request;
}

rdma_status_t rdma_put_copy(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    return submit(ctx, captured(BY_ADDRESS(OPERATION_PUT, src, dst, size)));
}

static __attribute__((noinline)) rdma_status_t get_any(rdma_t *ctx, int pid, const void *src,
                                                       void *dst, size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_GET, dst, src, size);
    request.call = "rdma_get";
    return submit(ctx, request);
}

rdma_status_t rdma_get(rdma_t *ctx, int pid, const void *src, void *dst, size_t size)
{
    if (LIKELY(size == WORD && transfer_quickly(ctx, BY_ADDRESS(OPERATION_GET, dst, src, WORD))))
        return RDMA_SUCCESS;
    return get_any(ctx, pid, src, dst, size);
}

rdma_status_t rdma_put_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot, size_t offset,
                          size_t size)
{
    return submit(ctx, BY_SLOT(OPERATION_PUT, src, size));
}

rdma_status_t rdma_put_copy_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                               size_t offset, size_t size)
{
    return submit(ctx, captured(BY_SLOT(OPERATION_PUT, src, size)));
}

rdma_status_t rdma_get_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset, void *dst,
                          size_t size)
{
    return submit(ctx, BY_SLOT(OPERATION_GET, dst, size));
}

static COLD rdma_status_t explain_arithmetic(rdma_t *ctx, size_t count, rdma_type_t type,
                                             rdma_op_t op)
{
    struct job *job = &ctx->job;
    if ((unsigned)type >= TYPE_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "type is %d, which is no rdma_type_t", (int)type);
    if ((unsigned)op >= OP_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "op is %d, which is no rdma_op_t", (int)op);
    if (!rdmai_op_suits(op, type))
        return FAIL(job, RDMA_ERR_ARGUMENT, "%s is not defined for %s", rdmai_op_names[op],
                    rdmai_type_names[type]);
    return FAIL(job, RDMA_ERR_RANGE, "%zu numbers of %s pass the end of any region", count,
                rdmai_type_names[type]);
}

/* The request's size is a count of numbers, which this turns into bytes. */
static ALWAYS_INLINE rdma_status_t accumulate(rdma_t *ctx, struct request request, rdma_type_t type,
                                              rdma_op_t op)
{
    if (UNLIKELY(!rdmai_op_suits(op, type) || request.size >= REGION_SIZE_LIMIT))
        return GUARDED_CALL(ctx, request.call, is_idle(ctx), report_status,
                            explain_arithmetic(ctx, request.size, type, op));
    request.size *= type_size(type);
    request.how = (struct arithmetic){type, op};
    if (LIKELY(op != RDMA_OP_COPY))
        return submit(ctx, request);
    struct request put = request;
    put.operation = OPERATION_PUT;
    return transfer(ctx, &put);
}

rdma_status_t rdma_accumulate(rdma_t *ctx, const void *src, int pid, void *dst, size_t count,
                              rdma_type_t type, rdma_op_t op)
{
    return accumulate(ctx, BY_ADDRESS(OPERATION_ACCUMULATE, src, dst, count), type, op);
}

rdma_status_t rdma_accumulate_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                 size_t offset, size_t count, rdma_type_t type, rdma_op_t op)
{
    return accumulate(ctx, BY_SLOT(OPERATION_ACCUMULATE, src, count), type, op);
}

static rdma_status_t send_message(rdma_t *ctx, struct request request)
{
    if (request.size >= REGION_SIZE_LIMIT)
        return FAIL(&ctx->job, RDMA_ERR_LIMIT, "a message must be smaller than 2^%d bytes, not %zu",
                    REGION_SIZE_BITS, request.size);
    return check_and_queue(ctx, &request);
}

rdma_status_t rdma_send(rdma_t *ctx, const void *src, int pid, size_t size)
{
    const struct request request = captured(BY_ADDRESS(OPERATION_SEND, src, NULL, size));
    return LIKELY(transfer_quickly(ctx, request))
               ? RDMA_SUCCESS
               : RECOVERABLE_CALL(ctx, send_message(ctx, request));
}
