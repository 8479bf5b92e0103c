/* The first half of a step through ports: from the pack to the signals. */
#include "channel/device_step.h"

static bool goes_directly(const struct device_buffers *buffers, size_t endpoint)
{
    return buffers->items[endpoint].direct && !buffers->on_host;
}

void rdmai_device_buffers_start(rdma_t *ctx, struct channel *channel, bool on_host, bool on_device)
{
    struct device_buffers *buffers = channel->device_buffers;
    channel->in_flight = true;
    channel->polls = channel_tests(channel);
    buffers->nchunks = buffers->chunks_awaited = 0;
    buffers->on_host = on_host;
    buffers->on_device = on_device;
    if (on_device && !buffers->offered)
        rdmai_device_buffers_offer(ctx, channel);
    rdmai_endpoints_advance(&channel->endpoints);
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        struct endpoint *endpoint = &channel->endpoints.items[i];
        buffers->items[i].landed = buffers->items[i].complete = false;
        if (on_device && endpoint->protocol_in->by_message)
            endpoint->in = is_for_mpi(buffers, endpoint->protocol_in)
                               ? device_inbox(buffers, i, channel->endpoints.step)
                               : pinned_inbox(buffers, i);
    }
}

static bool is_fetched(const struct channel *channel, size_t i)
{
    const struct device_buffers *buffers = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    return buffers->on_device && endpoint->length > buffers->heading &&
           !goes_directly(buffers, i) && !is_for_mpi(buffers, endpoint->protocol_out);
}

static rdma_status_t end_chunk(rdma_t *ctx, struct device_buffers *buffers, struct run *run,
                               size_t end)
{
    struct chunk *chunk = &buffers->chunks[buffers->nchunks++];
    chunk->end = end;
    TRY(flush(ctx, buffers, run));
    return rdmai_event_record(&ctx->job, chunk->fetched, buffers->stream);
}

/* Waits until the pinned outbox has its bytes up to `end`, and so for all earlier work. */
static rdma_status_t await_fetched(rdma_t *ctx, struct device_buffers *buffers, size_t end)
{
    size_t *next = &buffers->chunks_awaited;
    for (; *next < buffers->nchunks && (*next == 0 || buffers->chunks[*next - 1].end < end);
         ++*next) {
        TRY(rdmai_event_await(&ctx->job, buffers->chunks[*next].fetched));
        buffers->uploading = 0;
    }
    return RDMA_SUCCESS;
}

/* Copies what is fetched of a link into the link's own outbox. */
static rdma_status_t unpin(rdma_t *ctx, struct channel *channel, size_t i)
{
    struct device_buffers *buffers = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    for (size_t at = buffers->heading; at < endpoint->length; at += BOUNCE_CHUNK_MIN) {
        const size_t size = min_size(endpoint->length - at, BOUNCE_CHUNK_MIN);
        TRY(await_fetched(ctx, buffers, outbox_offset(buffers, i) + at + size));
        memcpy(endpoint->out + at, pinned_outbox(buffers, i) + at, size);
    }
    return RDMA_SUCCESS;
}

/* Each chunk but the last has `least` bytes or more, which bounds their number. */
static rdma_status_t queue_chunks(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    const size_t least = max_size(buffers->outbox_size / BOUNCE_CHUNKS + 1, BOUNCE_CHUNK_MIN);
    struct run run = {.to = buffers->pinned, .from = buffers->block};
    size_t queued = 0;
    bool needed = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        const size_t end = outbox_offset(buffers, i) + endpoint->length;
        /* MPI knows no streams: what it reads must be complete, and what it writes no longer read.
         */
        needed |= endpoint->protocol_in->by_message || endpoint->protocol_out->by_message;
        if (!is_fetched(channel, i)) {
            TRY(flush(ctx, buffers, &run));
            continue;
        }
        for (size_t at = outbox_offset(buffers, i) + buffers->heading; at < end;) {
            const size_t size = min_size(end - at, least - queued);
            TRY(extend(ctx, buffers, &run, at, at + size));
            at += size;
            queued = (queued + size) % least;
            if (queued == 0)
                TRY(end_chunk(ctx, buffers, &run, at));
        }
    }
    const bool rest = queued > 0 || (needed && buffers->nchunks == 0);
    return rest ? end_chunk(ctx, buffers, &run, SIZE_MAX) : RDMA_SUCCESS;
}

rdma_status_t rdmai_device_buffers_fetch(rdma_t *ctx, struct channel *channel)
{
    const struct device_buffers *buffers = channel->device_buffers;
    if (has_shared_device_buffers(channel))
        TRY(rdmai_event_record(&ctx->job, buffers->packed[channel->endpoints.step & 1],
                               buffers->stream));
    if (buffers->on_device)
        TRY(queue_chunks(ctx, channel));
    for (size_t i = 0; buffers->on_host && i < channel->endpoints.count; i++) {
        if (is_fetched(channel, i)) /* now, as the host packs among these bytes */
            TRY(unpin(ctx, channel, i));
    }
    return RDMA_SUCCESS;
}

/* Brings a link's heading and the device's bytes together, in memory that its way can send. */
static rdma_status_t assemble(rdma_t *ctx, struct channel *channel, size_t i)
{
    struct device_buffers *buffers = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    const bool for_mpi = is_for_mpi(buffers, endpoint->protocol_out);
    if (buffers->on_host || (!for_mpi && !is_fetched(channel, i)))
        return RDMA_SUCCESS;
    if (endpoint->protocol_out->in_place)
        return unpin(ctx, channel, i);
    TRY(await_fetched(ctx, buffers, for_mpi ? 0 : outbox_offset(buffers, i) + endpoint->length));
    memcpy(pinned_outbox(buffers, i), endpoint->out, buffers->heading);
    endpoint->out = (for_mpi ? buffers->block : buffers->pinned) + outbox_offset(buffers, i);
    if (!for_mpi || buffers->heading == 0)
        return RDMA_SUCCESS;
    TRY(rdmai_device_copy(&ctx->job, buffers->stream, endpoint->out, pinned_outbox(buffers, i),
                          buffers->heading));
    return rdmai_stream_await(&ctx->job, buffers->stream);
}

static rdma_status_t send_endpoints(rdma_t *ctx, struct channel *channel, bool directly)
{
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        struct endpoint *endpoint = &channel->endpoints.items[i];
        if (goes_directly(channel->device_buffers, i) != directly)
            continue;
        TRY(assemble(ctx, channel, i));
        if (endpoint->protocol_out->in_place)
            *mark_of(endpoint->out) = (char)directly;
        TRY(rdmai_endpoint_send(&ctx->net, &channel->endpoints, endpoint));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_buffers_send(rdma_t *ctx, struct channel *channel)
{
    if (has_shared_device_buffers(channel) && !rdmai_ipc_has_events())
        TRY(rdmai_event_await(&ctx->job,
                              channel->device_buffers->packed[channel->endpoints.step & 1]));
    TRY(send_endpoints(ctx, channel, true));
    TRY(await_fetched(ctx, channel->device_buffers, 0));
    TRY(rdmai_endpoints_listen(&ctx->net, &channel->endpoints));
    return send_endpoints(ctx, channel, false);
}
