#include "context/context.h"
#include "queue/outbox.h"
#include "transport/agree.h"

#include <stdlib.h>

static rdma_status_t open_parts(rdma_t *ctx, int device)
{
    struct network *net = &ctx->net;
    TRY(rdmai_bounce_open(&ctx->job, &net->bounce_pool, device, BOUNCE_BUFFERS * BOUNCE_SIZE,
                          BOUNCE_BUFFERS));
    ctx->devices.caller.own = net->bounce_pool.stream;
    TRY(rdmai_ipc_open(&ctx->job, &net->ipc, device, (size_t)net->node.size, false));
    TRY(rdmai_outbox_open(net, device));
    return rdmai_small_open(&ctx->job, &net->bounce_pool, &ctx->devices.caller,
                            &ctx->devices.small);
}

static void close_parts(rdma_t *ctx)
{
    rdmai_copies_close(&ctx->net.copies);
    rdmai_bounce_close(&ctx->net.bounce_pool);
    rdmai_ipc_close(&ctx->net.ipc);
    rdmai_outbox_close(&ctx->net);
    free(ctx->devices.small);
}

rdma_status_t rdmai_devices_open(rdma_t *ctx, int device)
{
    const rdma_status_t status = has_devices(ctx) ? RDMA_SUCCESS : open_parts(ctx, device);
    if (status)
        close_parts(ctx);
    return status;
}

void rdmai_devices_drop_stream(rdma_t *ctx)
{
    struct caller_work *caller = &ctx->devices.caller;
    rdmai_event_close(caller->begun);
    rdmai_stream_release(caller->stream);
    *caller = (struct caller_work){.own = caller->own};
}

void rdmai_devices_close(rdma_t *ctx)
{
    rdmai_slots_release_holds(&ctx->slots);
    close_parts(ctx);
    rdmai_devices_drop_stream(ctx);
    rdmai_device_heap_free(&ctx->devices.heap, true);
    rdmai_buffer_free(&ctx->memtype.allocations);
    ctx->devices = (struct devices){0};
}

/* Without a stream, even a context that has met no device memory waits for the device: kernels and
 * copies reach host memory too. */
rdma_status_t rdmai_devices_begin(rdma_t *ctx, bool *offers)
{
    ctx->memtype.epoch++;
    TRY(mark_caller_work(&ctx->job, &ctx->devices.caller));
    TRY(rdmai_check_sides_live(ctx));
    if (!has_devices(ctx))
        return RDMA_SUCCESS;
    *offers = rdmai_outbox_offer(&ctx->net, &ctx->queue);
    TRY(rdmai_small_fetch(ctx->devices.small, &ctx->queue.fetches));
    return ctx->fence_open && ctx->job.has_progress_thread
               ? move_mark_to_own(&ctx->job, &ctx->devices.caller)
               : RDMA_SUCCESS;
}

rdma_status_t rdmai_devices_await_caller(rdma_t *ctx)
{
    return await_caller_work(&ctx->job, &ctx->devices.caller);
}

static void free_empty_chunks(rdma_t *ctx)
{
    if (!ctx->net.ipc.offered)
        rdmai_device_heap_free(&ctx->devices.heap, false);
}

void rdmai_devices_give(rdma_t *ctx, struct stretch block)
{
    if (block.base)
        rdmai_device_heap_give(&ctx->devices.heap, block);
    free_empty_chunks(ctx);
}

rdma_status_t rdmai_devices_reserve_conflicts(rdma_t *ctx, size_t size)
{
    struct stretch *buffer = &ctx->devices.conflict_buffer;
    if (size <= buffer->size)
        return RDMA_SUCCESS;
    size = round_up(max_size(size, buffer->size + buffer->size / 2), CACHE_LINE);
    rdmai_devices_give(ctx, *buffer);
    *buffer = (struct stretch){0};
    TRY(rdmai_device_heap_take(&ctx->devices.heap, &ctx->job,
                               rdmai_stream_device(ctx->net.bounce_pool.stream), size,
                               &buffer->base));
    buffer->size = size;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_devices_unmap(rdma_t *ctx, const struct consensus *consensus,
                                  struct ipc_group *group)
{
    if (!(consensus->flags & CONSENSUS_MAPPED))
        return RDMA_SUCCESS;
    rdmai_ipc_unmap(group);
    TRY(rdmai_agree(&ctx->net, &(struct consensus){.call = consensus->call}, RDMA_SUCCESS));
    group->offered = false;
    free_empty_chunks(ctx);
    return RDMA_SUCCESS;
}

/* Later fences come after the earlier ones, whatever their stream. So what those have left to the
 * old stream must end first. */
static rdma_status_t settle_stream(rdma_t *ctx)
{
    struct caller_work *caller = &ctx->devices.caller;
    const bool handed_over = caller->handed_over;
    caller->handed_over = false;
    TRY(follow_stream(ctx));
    return handed_over ? await_own_work(&ctx->job, caller) : RDMA_SUCCESS;
}

static rdma_status_t prepare_stream(rdma_t *ctx, rdma_stream_t *stream, rdma_event_t **begun)
{
    TRY(settle_stream(ctx));
    if (!stream)
        return RDMA_SUCCESS;
    TRY(rdmai_devices_open(ctx, rdmai_stream_device(stream)));
    return rdmai_event_open_for(&ctx->job, stream, begun);
}

static rdma_status_t set_stream(rdma_t *ctx, rdma_stream_t *stream)
{
    struct caller_work *caller = &ctx->devices.caller;
    rdma_event_t *begun = NULL;
    if (stream == caller->stream)
        return RDMA_SUCCESS;
    if (stream)
        TRY(rdmai_stream_hold(&ctx->job, stream));
    const rdma_status_t status = prepare_stream(ctx, stream, &begun);
    if (status) {
        rdmai_stream_release(stream);
        return status;
    }
    rdmai_devices_drop_stream(ctx);
    caller->stream = stream;
    caller->begun = begun;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_stream(rdma_t *ctx, rdma_stream_t *stream)
{
    return RECOVERABLE_CALL(ctx, set_stream(ctx, stream));
}
