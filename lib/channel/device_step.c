/* What a channel's device buffers do in a step.
 *
 * All device work is on one stream. In step n, a process packs, records its event of n's parity,
 * and signals its neighbours. When their signals have come, it makes the stream wait for the like
 * event of each neighbour whose offer it has accepted. So:
 *
 * - It unpacks after the neighbours' packs.
 * - Its pack of step n + 1 follows their unpacks of step n - 1, which read the inboxes that it
 *   writes.
 * - The wait finds the record of step n. The neighbour records that event again in step n + 2, for
 *   which it needs this process's signal of step n + 1.
 *
 * Where events cannot be shared, the host waits for the pack before it signals, to the same effect.
 */
#include "channel/device_buffers.h"

static char *bounce_outbox(const struct device_buffers *device, size_t i)
{
    return device->bounce.bytes + outbox_offset(device, i);
}

static char *bounce_inbox(const struct device_buffers *device, size_t i)
{
    return device->bounce.bytes + inbox_offset(device, i, 0);
}

/* Whether MPI itself reads or writes the device's buffer. */
static bool is_for_mpi(const struct device_buffers *device,
                       const struct endpoint_protocol *protocol)
{
    return device->bounce.gpu_aware_mpi && !device->on_host && protocol->by_message;
}

static bool goes_directly(const struct device_buffers *device, size_t i)
{
    return device->items[i].direct && !device->on_host;
}

static bool is_fetched(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    return device->on_device && endpoint->length > device->header_size &&
           !goes_directly(device, i) && !is_for_mpi(device, endpoint->protocol_out);
}

static bool is_uploaded(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    return device->on_device && endpoint->receive_length > device->header_size &&
           !device->items[i].came_directly && !is_for_mpi(device, endpoint->protocol_in);
}

/* The receives are posted later, in rdmai_device_buffers_send. */
void rdmai_device_buffers_start(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    device->nchunks = 0;
    device->earlier_uploads = device->uploads;
    if (device->on_device && !device->tried_ipc)
        rdmai_device_buffers_offer(ctx, channel);
    device->tried_ipc |= device->on_device;
    rdmai_endpoints_advance(&channel->endpoints);
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        struct endpoint *endpoint = &channel->endpoints.items[i];
        device->items[i].received = device->items[i].complete = false;
        if (device->on_device && endpoint->protocol_in->by_message)
            endpoint->in = is_for_mpi(device, endpoint->protocol_in)
                               ? device_inbox(device, i, channel->endpoints.step)
                               : bounce_inbox(device, i);
    }
}

/* ---- Sending ---- */

static rdma_status_t end_chunk(struct job *job, struct device_buffers *device, size_t end)
{
    device->chunks[device->nchunks].end = end;
    return rdmai_bounce_checkpoint(job, &device->bounce,
                                   &device->chunks[device->nchunks++].fetched);
}

/* Each chunk but the last has `chunk_size` bytes, which bounds their number. */
static rdma_status_t queue_chunks(struct job *job, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    const size_t chunk_size = max_size(device->outboxes_size / CHUNKS_MAX + 1, CHUNK_MIN);
    size_t queued = 0;
    bool uses_mpi = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        const size_t end = outbox_offset(device, i) + endpoint->length;
        uses_mpi |= endpoint->protocol_in->by_message || endpoint->protocol_out->by_message;
        if (!is_fetched(channel, i)) {
            TRY(rdmai_bounce_flush(job, &device->bounce));
            continue;
        }
        for (size_t at = outbox_offset(device, i) + device->header_size; at < end;) {
            const size_t size = min_size(end - at, chunk_size - queued);
            TRY(rdmai_bounce_copy(job, &device->bounce, device->bounce.bytes + at,
                                  device->block + at, size));
            at += size;
            queued = (queued + size) % chunk_size;
            if (queued == 0)
                TRY(end_chunk(job, device, at));
        }
    }
    /* MPI knows no streams. What it reads must be complete, and what it overwrites must have been
     * read, so it needs a checkpoint to wait for even if nothing is fetched. */
    const bool unfinished = queued > 0 || (uses_mpi && device->nchunks == 0);
    return unfinished ? end_chunk(job, device, SIZE_MAX) : RDMA_SUCCESS;
}

/* Waits until the bounce buffers have the outboxes up to `end`, and so for all earlier work. */
static rdma_status_t await_fetched(struct job *job, struct device_buffers *device, size_t end)
{
    size_t i = 0;
    while (i + 1 < device->nchunks && device->chunks[i].end < end)
        i++;
    return rdmai_bounce_await(job, &device->bounce,
                              device->nchunks > 0 ? device->chunks[i].fetched : 0);
}

/* Copies an endpoint's fetched bytes into its outbox on the host, as they come. */
static rdma_status_t copy_to_outbox(struct job *job, struct channel *channel, size_t i)
{
    struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    for (size_t at = device->header_size; at < endpoint->length; at += CHUNK_MIN) {
        const size_t size = min_size(endpoint->length - at, CHUNK_MIN);
        TRY(await_fetched(job, device, outbox_offset(device, i) + at + size));
        memcpy(endpoint->out + at, bounce_outbox(device, i) + at, size);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_buffers_fetch(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    const struct ipc_group *ipc = &channel->ipc;
    if (ipc->offered && ipc->nevents > 0)
        TRY(rdmai_event_record(&ctx->job, ipc->events[channel->endpoints.step & 1],
                               device->bounce.stream));
    else if (ipc->offered)
        TRY(rdmai_bounce_checkpoint(&ctx->job, &device->bounce, &device->packed));
    if (device->on_device)
        TRY(queue_chunks(&ctx->job, channel));
    /* The host's arrays are packed among these bytes, so they must be in place first. */
    for (size_t i = 0; device->on_host && i < channel->endpoints.count; i++) {
        if (is_fetched(channel, i))
            TRY(copy_to_outbox(&ctx->job, channel, i));
    }
    return RDMA_SUCCESS;
}

/* Brings the host's header and the device's bytes together, in memory that the endpoint can send.
 */
static rdma_status_t assemble(struct job *job, struct channel *channel, size_t i)
{
    struct device_buffers *device = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    const bool for_mpi = is_for_mpi(device, endpoint->protocol_out);
    if (device->on_host || (!for_mpi && !is_fetched(channel, i)))
        return RDMA_SUCCESS;
    if (endpoint->protocol_out->in_place)
        return copy_to_outbox(job, channel, i);
    TRY(await_fetched(job, device, for_mpi ? 0 : outbox_offset(device, i) + endpoint->length));
    memcpy(bounce_outbox(device, i), endpoint->out, device->header_size);
    endpoint->out = (for_mpi ? device->block : device->bounce.bytes) + outbox_offset(device, i);
    if (!for_mpi || device->header_size == 0)
        return RDMA_SUCCESS;
    TRY(rdmai_bounce_copy(job, &device->bounce, endpoint->out, bounce_outbox(device, i),
                          device->header_size));
    return rdmai_bounce_await_all(job, &device->bounce);
}

static rdma_status_t send_endpoints(rdma_t *ctx, struct channel *channel, bool directly)
{
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        struct endpoint *endpoint = &channel->endpoints.items[i];
        if (goes_directly(channel->device_buffers, i) != directly)
            continue;
        TRY(assemble(&ctx->job, channel, i));
        if (endpoint->protocol_out->in_place)
            *mark_of(endpoint->out) = (char)directly;
        TRY(rdmai_endpoint_send(&ctx->net, &channel->endpoints, endpoint));
    }
    return RDMA_SUCCESS;
}

/* Waits for the stream if any bytes are bounced. A neighbour must never have to wait until this
 * process calls the library again. */
rdma_status_t rdmai_device_buffers_send(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    TRY(rdmai_bounce_await(&ctx->job, &device->bounce, device->packed));
    TRY(send_endpoints(ctx, channel, true));
    TRY(await_fetched(&ctx->job, device, 0));
    TRY(rdmai_endpoints_listen(&ctx->net, &channel->endpoints));
    return send_endpoints(ctx, channel, false);
}

/* ---- Receiving ---- */

/* Copies part of an inbox on the host to the bounce buffers, once earlier steps have read those. */
static rdma_status_t copy_from_inbox(struct job *job, struct channel *channel, size_t i, size_t at,
                                     size_t size)
{
    struct device_buffers *device = channel->device_buffers;
    TRY(rdmai_bounce_await(job, &device->bounce, device->earlier_uploads));
    memcpy(bounce_inbox(device, i) + at, channel->endpoints.items[i].in + at, size);
    return RDMA_SUCCESS;
}

static rdma_status_t upload(struct job *job, struct channel *channel, size_t i)
{
    struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    const size_t length = endpoint->receive_length;
    char *dst = device_inbox(device, i, channel->endpoints.step);
    const char *src = bounce_inbox(device, i);
    size_t at = device->header_size;
    if (endpoint->in == src)
        return rdmai_bounce_copy(job, &device->bounce, dst + at, src + at, length - at);
    for (; at < length; at += CHUNK_MIN) {
        const size_t size = min_size(length - at, CHUNK_MIN);
        TRY(copy_from_inbox(job, channel, i, at, size));
        TRY(rdmai_bounce_copy(job, &device->bounce, dst + at, src + at, size));
        if (device->bounce.pending.size >= CHUNK_MIN)
            TRY(rdmai_bounce_flush(job, &device->bounce));
    }
    return RDMA_SUCCESS;
}

/* Queues the uploads of the endpoints that have just arrived, while the others still travel. */
rdma_status_t rdmai_device_buffers_upload(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    bool any = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        struct device_endpoint *item = &device->items[i];
        const bool fresh = endpoint->arrived && !item->received;
        if (fresh) {
            item->received = true;
            item->came_directly = endpoint->protocol_in->in_place && *mark_of(endpoint->in);
        }
        const bool uploads = fresh && is_uploaded(channel, i);
        any |= uploads;
        /* The flush keeps a joined copy from overwriting this inbox. */
        TRY(uploads ? upload(&ctx->job, channel, i)
                    : rdmai_bounce_flush(&ctx->job, &device->bounce));
    }
    return any ? rdmai_bounce_checkpoint(&ctx->job, &device->bounce, &device->uploads)
               : RDMA_SUCCESS;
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
    item->complete |= by_neighbour && !packed;
    if (!item->complete)
        TRY(by_neighbour ? rdmai_event_query(&ctx->job, packed, &item->complete)
                         : rdmai_stream_query(&ctx->job, device->bounce.stream, &item->complete));
    *done = item->complete;
    return RDMA_SUCCESS;
}

/* Queues the copy of what the host needs and only the device has, and points the endpoint at it. */
static rdma_status_t download(struct job *job, struct channel *channel, size_t i, bool *queued)
{
    struct device_buffers *device = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    size_t start = 0;
    size_t end = device->header_size;
    if (device->on_host && device->items[i].came_directly) {
        TRY(copy_from_inbox(job, channel, i, 0, device->header_size));
        start = device->header_size;
        end = max_size(endpoint->receive_length, start);
    } else if (!is_for_mpi(device, endpoint->protocol_in)) {
        return RDMA_SUCCESS;
    }
    endpoint->in = bounce_inbox(device, i);
    *queued |= end > start;
    TRY(rdmai_bounce_copy(job, &device->bounce, endpoint->in + start,
                          device_inbox(device, i, channel->endpoints.step) + start, end - start));
    return rdmai_bounce_flush(job, &device->bounce);
}

rdma_status_t rdmai_device_buffers_finish(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    bool queued = false;
    TRY(rdmai_device_buffers_accept(ctx, channel));
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        rdma_event_t *packed = channel->ipc.peers[i].events[channel->endpoints.step & 1];
        if (packed)
            TRY(rdmai_stream_wait(&ctx->job, device->bounce.stream, packed));
        TRY(download(&ctx->job, channel, i, &queued));
    }
    return queued ? rdmai_bounce_await_all(&ctx->job, &device->bounce) : RDMA_SUCCESS;
}
