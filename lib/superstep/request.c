#include "superstep/request.h"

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

static rdma_status_t find_remote(rdma_t *ctx, const struct request *request,
                                 struct transfer *transfer)
{
    struct table *global = &ctx->slots.global;
    if (request->by_slot) {
        transfer->region = region_of(global, request->slot);
        transfer->offset = request->offset;
        if (transfer->region)
            return RDMA_SUCCESS;
        rdmai_explain_slot(&ctx->slots, &ctx->job, request->slot);
        return RDMA_ERR_UNREGISTERED;
    }
    transfer->region = rdmai_slots_lookup(&ctx->slots, request->remote);
    if (!transfer->region)
        return explain_address(ctx, request);
    transfer->offset = (uintptr_t)request->remote - transfer->region->span.start;
    return RDMA_SUCCESS;
}

static bool is_inside(const struct reach *reach, size_t offset, size_t limit)
{
    return reach->below <= offset && fits(offset, reach->above, limit);
}

/* The caller has set the cause to whose region it is, such as "pid 1's region". */
static COLD rdma_status_t out_of_range(rdma_t *ctx, const struct reach *reach, size_t offset,
                                       const struct region *region, size_t limit)
{
    struct job *job = &ctx->job;
    const char *whose = job->cause;
    const struct label slot = rdmai_label(region);
    const bool whole = region->elem_size > 0 && offset % region->elem_size == 0 &&
                       reach->below % region->elem_size == 0 &&
                       reach->above % region->elem_size == 0;
    const size_t unit = whole ? region->elem_size : 1;
    const char *units = whole ? "elements" : "bytes";
    const char *position = whole ? "index" : "offset";
    if (reach->below > offset)
        return FAIL(job, RDMA_ERR_RANGE,
                    "blocks down to %zu %s before %s %zu pass the start of %s (%s)",
                    reach->below / unit, units, position, offset / unit, whose, slot.text);
    return FAIL(job, RDMA_ERR_RANGE, "%s%zu %s at %s %zu pass the end of %s (%zu %s, %s)",
                reach->above == reach->total ? "" : "blocks that span ", reach->above / unit, units,
                position, offset / unit, whose, limit / unit, units, slot.text);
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
    return out_of_range(ctx, reach, transfer->offset, transfer->region, limit);
}

static rdma_status_t check_local(rdma_t *ctx, const struct request *request,
                                 const struct reach *reach)
{
    if (!request->local)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "the %s is NULL", side_name(request, true));
    const struct region *region = region_around(&ctx->slots.local, request->local);
    if (!region)
        return RDMA_SUCCESS;
    const size_t offset = (uintptr_t)request->local - region->span.start;
    if (is_inside(reach, offset, region_size(region)) ||
        rdmai_slots_find(&ctx->slots, request->local) != region)
        return RDMA_SUCCESS;
    rdmai_set_cause(&ctx->job, "the %s's local region", side_name(request, true));
    return out_of_range(ctx, reach, offset, region, region_size(region));
}

static rdma_status_t check_sides(rdma_t *ctx, const struct request *request,
                                 const struct reach *local, const struct reach *remote,
                                 struct transfer *transfer)
{
    TRY(check_pid(&ctx->job, request->pid));
    TRY(check_local(ctx, request, local));
    TRY(rdmai_locate_side(ctx, request->local, local, &transfer->device));
    if (transfer->device && request->captures)
        return FAIL(
            &ctx->job, RDMA_ERR_ARGUMENT,
            "the source %p is device memory, which cannot be captured at the call; use rdma_put",
            request->local);
    if (!traits_of(request->operation).in_region)
        return RDMA_SUCCESS;
    TRY(find_remote(ctx, request, transfer));
    transfer->index = slot_index(transfer->region->slot);
    transfer->summary = summary_at(&ctx->slots, transfer->index);
    return check_remote(ctx, transfer, remote);
}

rdma_status_t rdmai_check_request(rdma_t *ctx, const struct request *request,
                                  const struct reach *local, const struct reach *remote,
                                  struct transfer *transfer)
{
    *transfer = transfer_of_request(*request);
    transfer->size = local->total;
    const rdma_status_t status = check_sides(ctx, request, local, remote, transfer);
    if (UNLIKELY(status) && transfer->device)
        rdmai_withdraw_side(ctx);
    return status;
}
