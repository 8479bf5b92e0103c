/* Checks a contiguous transfer and queues it. There are three tiers:
 *
 *     submit_quickly   The common case, inline. If anything is unusual, it only gives false.
 *     rdmai_submit     Loads the address's region into the region cache, and tries that again.
 *     check_and_queue  Takes the rest, checks everything afresh, and explains errors. */
#ifndef RDMAI_SUPERSTEP_SUBMIT_H
#define RDMAI_SUPERSTEP_SUBMIT_H

#include "queue/append.h"
#include "superstep/request.h"

/* The body of a public call. */
rdma_status_t rdmai_submit(rdma_t *ctx, const struct request *request);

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

static ALWAYS_INLINE bool is_plain(const rdma_t *ctx, const void *side, size_t size)
{
    return side && is_known_host(&ctx->memtype, side, size);
}

static ALWAYS_INLINE bool queue_quickly(rdma_t *ctx, struct request request)
{
    const struct operation_traits traits = traits_of(request.operation);
    if ((unsigned)request.pid >= open_pids(ctx) || request.size - 1 >= ALWAYS_EAGER ||
        !is_plain(ctx, request.local, request.size) ||
        (traits.compares && !is_plain(ctx, request.desired, request.size)) ||
        (traits.atomic && request.old && !is_plain(ctx, request.old, request.size)))
        return false;
    struct transfer transfer = transfer_of_request(ctx, request);
    if (traits.in_region && !find_quickly(&ctx->slots, request, &transfer))
        return false;
    return append_quickly(&ctx->queue, transfer);
}

static ALWAYS_INLINE bool submit_quickly(rdma_t *ctx, struct request request)
{
    if (!ctx || !guard_is_ours(&ctx->guard) || !guard_mark(&ctx->guard))
        return false;
    const bool queued = queue_quickly(ctx, request);
    guard_unmark(&ctx->guard);
    return queued;
}

static ALWAYS_INLINE rdma_status_t submit(rdma_t *ctx, struct request request)
{
    if (LIKELY(submit_quickly(ctx, request)))
        return RDMA_SUCCESS;
    const struct request copy = request; /* only this branch needs it in memory */
    return rdmai_submit(ctx, &copy);
}

/* Submits a request that reduces, whose size is a count of numbers. */
static ALWAYS_INLINE rdma_status_t submit_numbers(rdma_t *ctx, struct request request,
                                                  rdma_type_t type, rdma_op_t op)
{
    if (UNLIKELY(!rdmai_op_suits(op, type) || request.size >= REGION_SIZE_LIMIT))
        return TRANSFER_CALL(ctx, request.call,
                             rdmai_check_numbers(&ctx->job, request.size, type, op));
    const struct request numbers = with_numbers(request, type, op);
    if (LIKELY(numbers.operation == request.operation)) {
        request.size = numbers.size;
        request.how = numbers.how;
        return submit(ctx, request); /* its operation is a constant */
    }
    return rdmai_submit(ctx, &numbers);
}

#endif
