/* The second half of a step through ports: from the signals to the unpack. */
#include "channel/device_step.h"

/* Copies part of a link's inbox to the pinned one, which an earlier step may still be reading. */
static rdma_status_t pin(rdma_t *ctx, struct channel *channel, size_t i, size_t at, size_t size)
{
    if (channel->device_buffers->uploading <= channel->endpoints.step)
        TRY(rdmai_device_buffers_await_uploads(ctx, channel->device_buffers));
    memcpy(pinned_inbox(channel->device_buffers, i) + at, channel->endpoints.items[i].in + at,
           size);
    return RDMA_SUCCESS;
}

static rdma_status_t upload(rdma_t *ctx, struct channel *channel, size_t i, struct run *run)
{
    const struct device_buffers *buffers = channel->device_buffers;
    const size_t start = inbox_offset(buffers, i, 0);
    const size_t length = buffers->items[i].incoming;
    if (channel->endpoints.items[i].protocol_in->by_message)
        return extend(ctx, buffers, run, start + buffers->heading, start + length);
    for (size_t at = buffers->heading; at < length; at += BOUNCE_CHUNK_MIN) {
        const size_t size = min_size(length - at, BOUNCE_CHUNK_MIN);
        TRY(pin(ctx, channel, i, at, size));
        TRY(extend(ctx, buffers, run, start + at, start + at + size));
        if (run->end - run->start >= BOUNCE_CHUNK_MIN)
            TRY(flush(ctx, buffers, run));
    }
    return RDMA_SUCCESS;
}

static bool is_uploaded(const struct channel *channel, size_t i)
{
    const struct device_buffers *buffers = channel->device_buffers;
    return buffers->on_device && buffers->items[i].incoming > buffers->heading &&
           !buffers->items[i].came_directly &&
           !is_for_mpi(buffers, channel->endpoints.items[i].protocol_in);
}

/* Queues the uploads of the links that have just arrived, so that they overlap the others' travel.
 */
static rdma_status_t land(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    const size_t parity = channel->endpoints.step & 1;
    struct run run = {.to = buffers->block + parity * buffers->inbox_size, .from = buffers->pinned};
    bool any = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        struct endpoint_buffers *own = &buffers->items[i];
        const bool fresh = endpoint->arrived && !own->landed;
        if (fresh) {
            own->landed = true;
            own->came_directly = endpoint->protocol_in->in_place && *mark_of(endpoint->in);
        }
        if (!fresh || !is_uploaded(channel, i)) {
            TRY(flush(ctx, buffers, &run));
            continue;
        }
        any = true;
        TRY(upload(ctx, channel, i, &run));
    }
    if (!any)
        return RDMA_SUCCESS;
    TRY(flush(ctx, buffers, &run));
    return rdmai_device_buffers_note_upload(ctx, channel);
}

static rdma_status_t look(rdma_t *ctx, struct channel *channel, int *awaited)
{
    TRY(channel_look(ctx, channel, awaited));
    return land(ctx, channel);
}

static rdma_status_t query_endpoint(rdma_t *ctx, struct channel *channel, size_t i, bool *done)
{
    struct endpoint_buffers *own = &channel->device_buffers->items[i];
    rdma_event_t *packed = own->packed[channel->endpoints.step & 1];
    const bool from_peer = own->came_directly && own->peer == PEER_OPENED;
    own->complete |= own->landed && from_peer && !packed;
    if (own->landed && !own->complete)
        TRY(from_peer
                ? rdmai_event_query(&ctx->job, packed, &own->complete)
                : rdmai_stream_query(&ctx->job, channel->device_buffers->stream, &own->complete));
    *done = own->complete;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_buffers_poll(rdma_t *ctx, struct channel *channel, size_t endpoint,
                                        bool *done)
{
    int awaited = UNKNOWN_PID;
    TRY(look(ctx, channel, &awaited));
    *done = endpoint != ALL_ENDPOINTS || awaited == UNKNOWN_PID;
    for (size_t i = 0; *done && i < channel->endpoints.count; i++) {
        if (endpoint != ALL_ENDPOINTS && endpoint != i)
            continue;
        TRY(query_endpoint(ctx, channel, i, done));
        awaited = channel->endpoints.items[i].pid;
    }
    return *done ? RDMA_SUCCESS : rdmai_poll_missed(&ctx->job, &channel->polls, awaited);
}

/* Queues the copy of what the host needs and only the device has, and points the link at it. */
static rdma_status_t download(rdma_t *ctx, struct channel *channel, size_t i, bool *wait)
{
    const struct device_buffers *buffers = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    size_t start = 0;
    size_t end = buffers->heading;
    if (buffers->on_host && buffers->items[i].came_directly) {
        TRY(pin(ctx, channel, i, 0, buffers->heading));
        start = buffers->heading;
        end = max_size(buffers->items[i].incoming, start);
    } else if (!is_for_mpi(buffers, endpoint->protocol_in)) {
        return RDMA_SUCCESS;
    }
    endpoint->in = pinned_inbox(buffers, i);
    *wait |= end > start;
    return rdmai_device_copy(&ctx->job, buffers->stream, endpoint->in + start,
                             device_inbox(buffers, i, channel->endpoints.step) + start,
                             end - start);
}

static rdma_status_t await_device_buffers(rdma_t *ctx, struct channel *channel)
{
    for (struct wait wait = channel_wait(channel);;) {
        int awaited = UNKNOWN_PID;
        TRY(look(ctx, channel, &awaited));
        if (awaited == UNKNOWN_PID)
            return RDMA_SUCCESS;
        TRY(rdmai_channel_explain(ctx, channel, keep_waiting(&ctx->job, &wait, awaited)));
    }
}

rdma_status_t rdmai_device_buffers_finish(rdma_t *ctx, struct channel *channel)
{
    const struct device_buffers *buffers = channel->device_buffers;
    channel->in_flight = false;
    DIAG(ctx, rdmai_diag_exchange(ctx, &channel->endpoints));
    TRY(WAITED(ctx, await_device_buffers(ctx, channel)));
    TRY(rdmai_device_buffers_meet(ctx, channel));
    bool wait = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint_buffers *own = &buffers->items[i];
        if (own->packed[0])
            TRY(rdmai_stream_wait(&ctx->job, buffers->stream,
                                  own->packed[channel->endpoints.step & 1]));
        TRY(download(ctx, channel, i, &wait));
    }
    return wait ? rdmai_stream_await(&ctx->job, buffers->stream) : RDMA_SUCCESS;
}
