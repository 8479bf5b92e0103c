#include "context/context.h"
#include "transport/agree.h"
#include "transport/shm/device_ipc.h"

rdma_status_t rdmai_devices_open(rdma_t *ctx, int device)
{
    if (ctx->devices.bounce_batch)
        return RDMA_SUCCESS;
    TRY(rdmai_bounce_pool_open(&ctx->net.bounce_pool, &ctx->job, device));
    const rdma_status_t status =
        rdmai_bounce_batch_open(&ctx->devices.bounce_batch, &ctx->net.bounce_pool, &ctx->job);
    if (status)
        rdmai_bounce_pool_close(&ctx->net.bounce_pool);
    return status;
}

void rdmai_devices_close(rdma_t *ctx)
{
    rdmai_slots_release_holds(&ctx->slots);
    rdmai_bounce_batch_close(ctx->devices.bounce_batch);
    rdmai_device_heap_close(&ctx->devices.heap);
    rdmai_buffer_free(&ctx->memtype.allocations);
    ctx->devices = (struct devices){0};
}

rdma_status_t rdmai_devices_begin(rdma_t *ctx)
{
    ctx->memtype.epoch++;
    TRY(rdmai_bounce_pool_begin(&ctx->net.bounce_pool, &ctx->job));
    if (!has_devices(ctx))
        return RDMA_SUCCESS;
    TRY(rdmai_check_sides_live(ctx));
    return rdmai_bounce_batch_fetch(ctx->devices.bounce_batch, &ctx->queue.fetches);
}

rdma_status_t rdmai_devices_reserve_conflicts(rdma_t *ctx, size_t size)
{
    struct devices *devices = &ctx->devices;
    if (size <= devices->conflict_buffer.size)
        return RDMA_SUCCESS;
    size =
        round_up(max_size(size, devices->conflict_buffer.size + devices->conflict_buffer.size / 2),
                 CACHE_LINE);
    if (devices->conflict_buffer.base)
        rdmai_device_heap_give(&devices->heap, devices->conflict_buffer);
    devices->conflict_buffer = (struct stretch){0};
    if (!ctx->net.bounce_pool.exported)
        rdmai_device_heap_sweep(&devices->heap);
    char *block = NULL;
    TRY(rdmai_device_heap_take(&devices->heap, &ctx->job,
                               rdmai_stream_device(ctx->net.bounce_pool.stream), size, &block));
    devices->conflict_buffer = (struct stretch){block, size};
    return RDMA_SUCCESS;
}

uint8_t rdmai_devices_wish(const rdma_t *ctx)
{
    return ctx->net.bounce_pool.exported ? CONSENSUS_MAPPED : 0;
}

rdma_status_t rdmai_devices_unmap(rdma_t *ctx, const struct consensus *consensus)
{
    if (!(consensus->flags & CONSENSUS_MAPPED))
        return RDMA_SUCCESS;
    rdmai_ipc_close_all(&ctx->net);
    TRY(rdmai_agree(&ctx->net, &(struct consensus){.call = consensus->call}, RDMA_SUCCESS));
    ctx->net.bounce_pool.exported = false;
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
    rdmai_stream_release(ctx->net.bounce_pool.callers);
    ctx->net.bounce_pool.callers = stream;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_stream(rdma_t *ctx, rdma_stream_t *stream)
{
    return RESTING_CALL(ctx, set_stream(ctx, stream));
}
