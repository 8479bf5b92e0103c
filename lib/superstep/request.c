#include "superstep/request.h"

#include "superstep/events.h"
#include "superstep/submit.h"

static const char *side_name(const struct request *request, bool local)
{
    return traits_of(request->operation).sends != local ? "destination" : "source";
}

static COLD rdma_status_t explain_address(rdma_t *ctx, const struct request *request)
{
    struct span *block = map_find(&ctx->slots.blocks, request->remote);
    const struct region *region = block ? region_of_claim(block) : NULL;
    rdmai_set_cause(
        &ctx->job, "the %s %p is in no global region%s", side_name(request, false), request->remote,
        region_around(&ctx->slots.local, request->remote) ? ", only in a local one" : "");
    if (region)
        rdmai_set_cause(
            &ctx->job,
            "%s: offset %zu is past the end of your block (%zu bytes, %s), and needs an _at call",
            ctx->job.cause, (size_t)((uintptr_t)request->remote - block->start),
            region_size(region), rdmai_label(region).text);
    return RDMA_ERR_UNREGISTERED;
}

static void set_region(rdma_t *ctx, struct transfer *transfer, struct region *region)
{
    transfer->region = region;
    transfer->index = slot_index(region->slot);
    transfer->summary = summary_at(&ctx->slots, transfer->index);
}

rdma_status_t rdmai_find_region(rdma_t *ctx, rdma_slot_t slot, struct transfer *transfer)
{
    struct region *region = region_of(&ctx->slots.global, slot);
    if (!region) {
        rdmai_explain_slot(&ctx->slots, &ctx->job, slot);
        return RDMA_ERR_UNREGISTERED;
    }
    set_region(ctx, transfer, region);
    return RDMA_SUCCESS;
}

static rdma_status_t find_remote(rdma_t *ctx, const struct request *request,
                                 struct transfer *transfer)
{
    if (request->by_slot)
        return rdmai_find_region(ctx, request->slot, transfer);
    struct region *region = rdmai_slots_lookup(&ctx->slots, request->remote);
    if (!region)
        return explain_address(ctx, request);
    set_region(ctx, transfer, region);
    transfer->offset = (uintptr_t)request->remote - region->span.start;
    return RDMA_SUCCESS;
}

static rdma_status_t check_remote(rdma_t *ctx, const struct transfer *transfer,
                                  const struct reach *reach)
{
    const size_t limit = region_size_on(transfer->region, transfer->pid);
    if (LIKELY(is_inside(reach, transfer->offset, limit)))
        return RDMA_SUCCESS;
    if (is_released_by(transfer->region, transfer->pid))
        return FAIL(&ctx->job, RDMA_ERR_UNREGISTERED, "pid %d has released its region of %s",
                    transfer->pid, rdmai_label(transfer->region).text);
    rdmai_set_cause(&ctx->job, "pid %d's region", transfer->pid);
    return rdmai_out_of_range(&ctx->job, reach, transfer->offset, transfer->region, limit);
}

static rdma_status_t check_sides(rdma_t *ctx, const struct request *request,
                                 const struct reach *local, const struct reach *remote,
                                 struct transfer *transfer)
{
    const struct operation_traits traits = traits_of(request->operation);
    TRY(check_pid(&ctx->job, request->pid));
    TRY(rdmai_check_side(ctx, traits.compares ? "expected value" : side_name(request, true),
                         request->local, local, &transfer->local.device));
    if (traits.compares)
        TRY(rdmai_check_side(ctx, "desired value", request->desired, local,
                             &transfer->desired.device));
    if (request->old)
        TRY(rdmai_check_side(ctx, "result", request->old, local, &transfer->old.device));
    if (transfer->local.device && request->captures)
        return FAIL(
            &ctx->job, RDMA_ERR_ARGUMENT,
            "the source %p is device memory, which cannot be captured at the call; use rdma_put",
            request->local);
    if (!traits.in_region)
        return RDMA_SUCCESS;
    TRY(find_remote(ctx, request, transfer));
    return check_remote(ctx, transfer, remote);
}

rdma_status_t rdmai_check_request(rdma_t *ctx, const struct request *request,
                                  const struct reach *local, const struct reach *remote,
                                  struct transfer *transfer)
{
    const size_t listed = ctx->memtype.allocations.used;
    *transfer = transfer_of_request(ctx, *request);
    transfer->size = local->total;
    const rdma_status_t status = check_sides(ctx, request, local, remote, transfer);
    if (UNLIKELY(status))
        rdmai_withdraw_sides(ctx, listed);
    return status;
}

rdma_status_t rdmai_check_numbers(struct job *job, size_t count, rdma_type_t type, rdma_op_t op)
{
    TRY(rdmai_check_arithmetic(job, type, op));
    if (count >= REGION_SIZE_LIMIT)
        return FAIL(job, RDMA_ERR_RANGE, "%zu numbers of %s pass the end of any region", count,
                    rdmai_type_names[type]);
    return RDMA_SUCCESS;
}

static rdma_status_t check_and_queue(rdma_t *ctx, const struct request *request)
{
    if (request->size == 0)
        return RDMA_SUCCESS;
    const struct reach reach = {.above = request->size, .total = request->size};
    struct transfer transfer;
    TRY(rdmai_check_request(ctx, request, &reach, &reach, &transfer));
    TRY(rdmai_queue_add(&ctx->queue, &transfer));
    DIAG(ctx, rdmai_emit_queued(ctx, &transfer, NULL));
    return RDMA_SUCCESS;
}

static rdma_status_t submit_slowly(rdma_t *ctx, const struct request *request)
{
    /* Most often, all that was missing is the address's region. */
    if (request->remote && !region_cache_find(&ctx->slots.region_cache, request->remote) &&
        rdmai_slots_lookup(&ctx->slots, request->remote) && is_usual(ctx, *request) &&
        queue_usual(ctx, *request, false))
        return RDMA_SUCCESS;
    return check_and_queue(ctx, request);
}

rdma_status_t rdmai_submit(rdma_t *ctx, const struct request *request)
{
    return TRANSFER_CALL(ctx, request->call, submit_slowly(ctx, request));
}
