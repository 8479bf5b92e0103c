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

/* Whether the caches know the transfer to be in bounds, in the region `index`. */
static ALWAYS_INLINE bool is_near(const struct slots *slots, const struct transfer *transfer)
{
    const size_t end = transfer->offset + transfer->size;
    if (LIKELY(end <= transfer->summary->least))
        return true;
    const struct region *region = region_at(&slots->global, transfer->index);
    return region && !region->abandoned &&
           end <= short_reach(transfer->index, region_size_on(region, transfer->pid));
}

static ALWAYS_INLINE bool queue_by_slot(rdma_t *ctx, rdma_slot_t slot, struct transfer transfer)
{
    transfer.index = slot_index(slot);
    if (!has_summary(&ctx->slots, transfer.index) || transfer.offset >= REGION_SIZE_LIMIT)
        return false;
    transfer.summary = summary_at(&ctx->slots, transfer.index);
    return transfer.summary->slot == slot && is_near(&ctx->slots, &transfer) &&
           append_quickly(&ctx->queue, transfer);
}

static ALWAYS_INLINE bool queue_by_address(rdma_t *ctx, const void *remote,
                                           struct transfer transfer)
{
    const struct cached_range *range = region_cache_find(&ctx->slots.region_cache, remote);
    if (!range)
        return false;
    transfer.index = range->index;
    transfer.summary = summary_at(&ctx->slots, transfer.index);
    transfer.offset = (uintptr_t)remote - (uintptr_t)transfer.summary->base;
    if (!is_near(&ctx->slots, &transfer) || !append_quickly(&ctx->queue, transfer))
        return false;
    if (transfer.size == WORD && UNLIKELY(++ctx->memtype.misses % MISSES_PER_NAMED_RANGE == 0))
        rdmai_name_range(ctx, remote, transfer.index);
    return true;
}

static ALWAYS_INLINE bool is_plain(const rdma_t *ctx, const void *side, size_t size)
{
    return side && is_known_host(&ctx->memtype, side, size);
}

/* Whether all but the remote side is known to be in order. */
static ALWAYS_INLINE bool is_usual(const rdma_t *ctx, struct request request)
{
    const struct operation_traits traits = traits_of(request.operation);
    return LIKELY((unsigned)request.pid < open_pids(ctx) && request.size - 1 < ALWAYS_EAGER &&
                  is_plain(ctx, request.local, request.size) &&
                  (!traits.compares || is_plain(ctx, request.desired, request.size)) &&
                  (!traits.atomic || !request.old || is_plain(ctx, request.old, request.size)));
}

static ALWAYS_INLINE bool is_in_named_range(const rdma_t *ctx, struct request request)
{
    const struct byte_range range = ctx->memtype.named.addresses;
    const size_t offset = (uintptr_t)request.remote - range.start;
    return LIKELY(offset < range.length) && LIKELY(offset + request.size <= range.length);
}

/* `in_range` says that the remote side is in the named range. */
static ALWAYS_INLINE bool queue_usual(rdma_t *ctx, struct request request, bool in_range)
{
    struct transfer transfer = transfer_of_request(ctx, request);
    if (traits_of(request.operation).in_region) {
        if (request.by_slot)
            return queue_by_slot(ctx, request.slot, transfer);
        if (!in_range)
            return queue_by_address(ctx, request.remote, transfer);
        transfer.index = ctx->memtype.named.index;
        transfer.offset = (uintptr_t)request.remote - ctx->memtype.named.base;
    }
    return append_quickly(&ctx->queue, transfer);
}

static ALWAYS_INLINE bool submit_quickly(rdma_t *ctx, struct request request, bool in_range)
{
    if (!guard_is_ours(&ctx->guard) || !guard_mark(&ctx->guard))
        return false;
    const bool queued = is_usual(ctx, request) &&
                        (!in_range || has_batch(&ctx->queue, request.pid)) &&
                        queue_usual(ctx, request, in_range);
    guard_unmark(&ctx->guard);
    return LIKELY(queued);
}

static ALWAYS_INLINE rdma_status_t submit(rdma_t *ctx, struct request request)
{
    if (LIKELY(ctx && submit_quickly(ctx, request, false)))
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
