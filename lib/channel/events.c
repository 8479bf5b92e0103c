/* Turns a channel's step into events for the diagnostics. */
#include "channel/device_buffers.h"
#include "transport/chunks.h"

static rdma_stat_t path_of(const struct channel *channel, size_t i, bool pipelined)
{
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    if (pipelined && is_chunked(endpoint) && !endpoint->protocol_out->in_place)
        return RDMA_STAT_MPI_MESSAGE;
    return channel->device_buffers && !pipelined ? rdmai_device_buffers_path(channel, i)
                                                 : endpoint->protocol_out->counter;
}

void rdmai_channel_emit_step(rdma_t *ctx, const struct channel *channel, bool pipelined)
{
    rdmai_diag_count(ctx->diag, RDMA_STAT_EXCHANGES, 1);
    rdmai_diag_plan(ctx->diag, channel->serial, channel->name);
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        const struct path_event event = {.plan = channel->serial,
                                         .pid = endpoint->pid,
                                         .on_node =
                                             node_rank_of(&ctx->net.node, endpoint->pid) >= 0,
                                         .path = path_of(channel, i, pipelined),
                                         .bytes = (int64_t)endpoint->length};
        rdmai_diag_moved(ctx->diag, &event);
    }
}
