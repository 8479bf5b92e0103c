/* The receiving half of a step on device buffers. */
#include "channel/device_step.h"
#include "job/wait.h"

static bool is_uploaded(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    return device->on_device && endpoint->receive_length > device->header_size &&
           !device->items[i].came_directly && !is_for_mpi(device, endpoint->protocol_in);
}

/* Queues nothing, and clears `*queued`, while earlier steps may still read the bounce buffers that
 * it has to fill. */
static rdma_status_t upload(struct job *job, struct channel *channel, size_t i, bool *queued)
{
    struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    const size_t length = endpoint->receive_length;
    char *dst = device_inbox(device, i, channel->endpoints.step);
    char *src = bounce_inbox(channel, i);
    size_t at = device->header_size;
    *queued = true;
    if (endpoint->in != src)
        TRY(rdmai_bounce_test(job, &device->bounce, device->uploads, queued));
    if (!*queued)
        return RDMA_SUCCESS;
    TRY(rdmai_device_follow_pack(job, device));
    if (endpoint->in == src)
        return rdmai_bounce_copy(job, &device->bounce, dst + at, src + at, length - at);
    for (; at < length; at += CHUNK_MIN) {
        const size_t size = min_size(length - at, CHUNK_MIN);
        memcpy(src + at, endpoint->in + at, size);
        TRY(rdmai_bounce_copy(job, &device->bounce, dst + at, src + at, size));
        if (device->bounce.pending.size >= CHUNK_MIN)
            TRY(rdmai_bounce_flush(job, &device->bounce));
    }
    return RDMA_SUCCESS;
}

/* Queues the uploads of the endpoints that have just arrived, while the others still travel. */
rdma_status_t rdmai_device_buffers_upload(rdma_t *ctx, struct channel *channel, int *awaited)
{
    struct device_buffers *device = channel->device_buffers;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        struct device_endpoint *item = &device->items[i];
        bool queued = false;
        if (endpoint->arrived && !item->received) {
            item->came_directly = endpoint->protocol_in->in_place && *mark_of(endpoint->in);
            if (is_uploaded(channel, i))
                TRY(upload(&ctx->job, channel, i, &queued));
            item->received = queued || !is_uploaded(channel, i);
            *awaited = item->received ? *awaited : AWAITED_DEVICE;
        }
        device->has_uploaded |= queued;
        if (!queued) /* or a joined copy could overwrite this inbox */
            TRY(rdmai_bounce_flush(&ctx->job, &device->bounce));
    }
    return rdmai_bounce_flush(&ctx->job, &device->bounce);
}

/* Whether the bytes of an endpoint that has arrived are complete on the device. */
rdma_status_t rdmai_device_buffers_test(rdma_t *ctx, struct channel *channel, size_t endpoint,
                                        bool *done)
{
    struct device_buffers *device = channel->device_buffers;
    struct device_endpoint *item = &device->items[endpoint];
    rdma_event_t *packed = channel->ipc.peers[endpoint].events[channel->endpoints.step & 1];
    const bool by_neighbour =
        item->came_directly && channel->endpoints.items[endpoint].pid != ctx->job.pid;
    item->complete |= item->received && by_neighbour && !packed;
    if (item->received && !item->complete) {
        TRY(by_neighbour ? RDMA_SUCCESS : rdmai_device_follow_pack(&ctx->job, device));
        TRY(by_neighbour ? rdmai_event_query(&ctx->job, packed, &item->complete)
                         : rdmai_stream_query(&ctx->job, device->bounce.stream, &item->complete));
    }
    *done = item->complete;
    return RDMA_SUCCESS;
}

/* Queues the copy of what the host needs and only the device has, and points the endpoint at it.
 * Only copies of headers may be joined, as the host has its own bytes between the others. */
static rdma_status_t download(struct job *job, struct channel *channel, size_t i, bool *queued)
{
    struct device_buffers *device = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    char *dst = bounce_inbox(channel, i);
    const char *src = device_inbox(device, i, channel->endpoints.step);
    const size_t header = device->header_size;
    if (is_for_mpi(device, endpoint->protocol_in)) {
        endpoint->in = dst;
        *queued |= header > 0;
        return header > 0 ? rdmai_bounce_copy(job, &device->bounce, dst, src, header)
                          : RDMA_SUCCESS;
    }
    if (!device->on_host || !device->items[i].came_directly || endpoint->receive_length <= header)
        return rdmai_bounce_flush(job, &device->bounce);
    rdma_event_t *packed = channel->ipc.peers[i].events[channel->endpoints.step & 1];
    if (packed)
        TRY(rdmai_stream_wait(job, device->bounce.stream, packed));
    TRY(rdmai_bounce_await(job, &device->bounce, device->uploads));
    endpoint->in = memcpy(dst, endpoint->in, header);
    *queued = true;
    return rdmai_device_copy(job, device->bounce.stream, dst + header, src + header,
                             endpoint->receive_length - header);
}

rdma_status_t rdmai_device_buffers_finish(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    bool queued = false;
    TRY(rdmai_device_buffers_accept(ctx, channel));
    if (device->has_uploaded)
        TRY(rdmai_bounce_checkpoint(&ctx->job, &device->bounce, &device->uploads));
    for (size_t i = 0; i < channel->endpoints.count; i++)
        TRY(download(&ctx->job, channel, i, &queued));
    if (queued)
        TRY(rdmai_bounce_await_all(&ctx->job, &device->bounce));
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        rdma_event_t *packed = channel->ipc.peers[i].events[channel->endpoints.step & 1];
        if (packed)
            TRY(rdmai_stream_wait(&ctx->job, device->stream, packed));
    }
    return rdmai_device_follow_uploads(&ctx->job, device);
}
