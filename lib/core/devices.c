#include "core/agree.h"
#include "core/context.h"
#include "transport/ipc.h"

rdma_status_t rdmai_devices_open(rdma_t *ctx, int device)
{
    if (ctx->devices.shuttle)
        return RDMA_SUCCESS;
    TRY(rdmai_staging_open(&ctx->net.staging, &ctx->job, device));
    const rdma_status_t status =
        rdmai_shuttle_open(&ctx->devices.shuttle, &ctx->net.staging, &ctx->job);
    if (status)
        rdmai_staging_close(&ctx->net.staging);
    return status;
}

void rdmai_devices_close(rdma_t *ctx)
{
    rdmai_slots_release_holds(&ctx->slots);
    rdmai_shuttle_close(ctx->devices.shuttle);
    rdmai_device_heap_close(&ctx->devices.heap);
    rdmai_buffer_free(&ctx->residence.allocations);
    ctx->devices = (struct devices){0};
}

rdma_status_t rdmai_devices_begin(rdma_t *ctx)
{
    ctx->residence.epoch++;
    TRY(rdmai_staging_begin(&ctx->net.staging, &ctx->job));
    if (!has_devices(ctx))
        return RDMA_SUCCESS;
    TRY(rdmai_check_sides_live(ctx));
    return rdmai_shuttle_fetch(ctx->devices.shuttle, &ctx->queue.fetches);
}

rdma_status_t rdmai_devices_reserve_stage(rdma_t *ctx, size_t size)
{
    struct devices *devices = &ctx->devices;
    if (size <= devices->stage.size)
        return RDMA_SUCCESS;
    size = round_up(max_size(size, devices->stage.size + devices->stage.size / 2), CACHE_LINE);
    if (devices->stage.base)
        rdmai_device_heap_give(&devices->heap, devices->stage);
    devices->stage = (struct stretch){0};
    if (!ctx->net.staging.exported)
        rdmai_device_heap_sweep(&devices->heap);
    char *block = NULL;
    TRY(rdmai_device_heap_take(&devices->heap, &ctx->job,
                               rdmai_stream_device(ctx->net.staging.stream), size, &block));
    devices->stage = (struct stretch){block, size};
    return RDMA_SUCCESS;
}

uint8_t rdmai_devices_wish(const rdma_t *ctx)
{
    return ctx->net.staging.exported ? VOTE_MAPPED : 0;
}

rdma_status_t rdmai_devices_unmap(rdma_t *ctx, const struct vote *vote)
{
    if (!(vote->flags & VOTE_MAPPED))
        return RDMA_SUCCESS;
    rdmai_ipc_close_all(&ctx->net);
    TRY(rdmai_agree(&ctx->net, &(struct vote){.calls = vote->calls}, RDMA_SUCCESS));
    ctx->net.staging.exported = false;
    rdmai_device_heap_sweep(&ctx->devices.heap);
    return RDMA_SUCCESS;
}

static rdma_status_t set_stream(rdma_t *ctx, rdma_stream_t *stream)
{
    if (stream) {
        TRY(rdmai_stream_hold(&ctx->job, stream));
        const rdma_status_t status = rdmai_devices_open(ctx, rdmai_stream_device(stream));
        if (status) {
            rdmai_stream_release(stream);
            return status;
        }
    }
    rdmai_stream_release(ctx->net.staging.callers);
    ctx->net.staging.callers = stream;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_stream(rdma_t *ctx, rdma_stream_t *stream)
{
    return RESTING_CALL(ctx, set_stream(ctx, stream));
}
