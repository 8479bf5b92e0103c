#include "superstep/superstep.h"

#include "collective/collective.h"
#include "superstep/peers.h"
#include "superstep/schedule.h"

void rdmai_trim_buffers(rdma_t *ctx, bool after_fence)
{
    if (!after_fence && !is_idle(ctx)) /* an unfinished fence is using them */
        return;
    rdmai_queue_trim(&ctx->queue);
    rdmai_threads_trim(ctx);
    rdmai_collectives_trim(ctx);
    rdmai_schedule_each_buffer(ctx->schedule, rdmai_buffer_trim);
    rdmai_deferred_each_buffer(&ctx->net, rdmai_buffer_trim);
    rdmai_inbox_trim(&ctx->inbox, !after_fence);
    rdmai_peers_each_buffer(ctx->peers, rdmai_buffer_trim);
}

static rdma_status_t discard(rdma_t *ctx)
{
    const rdma_status_t status = rdmai_threads_pause(ctx);
    if (status == RDMA_SUCCESS) {
        rdmai_collectives_clear(ctx);
        end_superstep(ctx, false);
        DIAG(ctx, rdmai_diag_discarded(ctx->diag));
    }
    rdmai_threads_resume(ctx);
    return status;
}

rdma_status_t rdma_discard(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, discard(ctx));
}

static rdma_status_t take_scratch(rdma_t *ctx, size_t size, void **buffer)
{
    if (!buffer)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "buffer is NULL");
    *buffer = rdmai_scratch_take(&ctx->queue.scratch, size);
    if (!*buffer)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to keep %zu bytes until the fence",
                    size);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_scratch(rdma_t *ctx, size_t size, void **buffer)
{
    if (buffer)
        *buffer = NULL;
    return TRANSFER_CALL(ctx, __func__, take_scratch(ctx, size, buffer));
}
