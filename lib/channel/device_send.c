/* The sending half of a step on device buffers.
 *
 * All device work is queued at once. Each endpoint then goes when the device has got far enough for
 * it, which the caller's thread or the progress thread finds by polling. */
#include "channel/device_step.h"
#include "job/wait.h"

static bool is_fetched(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    return device->on_device && endpoint->length > device->header_size &&
           !goes_directly(device, i) && !is_for_mpi(device, endpoint->protocol_out);
}

/* ---- Queueing ---- */

static rdma_status_t end_chunk(struct job *job, struct device_buffers *device, size_t end)
{
    device->chunks[device->nchunks].end = end;
    return rdmai_bounce_checkpoint(job, &device->bounce,
                                   &device->chunks[device->nchunks++].fetched);
}

/* Puts the host's header before the bytes that MPI takes from the device. No kernel writes there,
 * so it is copied only when it changes. */
static rdma_status_t queue_header(struct job *job, struct channel *channel, size_t i, bool *queued)
{
    struct device_buffers *device = channel->device_buffers;
    const char *header = channel->endpoints.items[i].out;
    const size_t size = device->header_size;
    char *last = bounce_outbox(device, i);
    if (size == 0 || (device->items[i].has_header && memcmp(last, header, size) == 0))
        return RDMA_SUCCESS;
    memcpy(last, header, size);
    *queued = device->items[i].has_header = true;
    TRY(rdmai_device_follow_pack(job, device));
    return rdmai_device_copy(job, device->bounce.stream, device->block + outbox_offset(device, i),
                             last, size);
}

/* Each chunk but the last has `chunk_size` bytes, which bounds their number. The first also covers
 * the headers. */
static rdma_status_t queue_chunks(struct job *job, struct channel *channel, bool after_headers)
{
    struct device_buffers *device = channel->device_buffers;
    const size_t chunk_size = max_size(device->outboxes_size / CHUNKS_MAX + 1, CHUNK_MIN);
    size_t queued = 0;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const size_t end = outbox_offset(device, i) + channel->endpoints.items[i].length;
        if (!is_fetched(channel, i)) {
            TRY(rdmai_bounce_flush(job, &device->bounce));
            continue;
        }
        TRY(rdmai_device_follow_pack(job, device));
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
    const bool unfinished = queued > 0 || (after_headers && device->nchunks == 0);
    return unfinished ? end_chunk(job, device, SIZE_MAX) : RDMA_SUCCESS;
}

/* Decides whether the host must see the pack complete, where no chunk tells it so in time. */
static rdma_status_t watch_pack(struct job *job, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    bool uses_mpi = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        uses_mpi |= endpoint->protocol_in->by_message || endpoint->protocol_out->by_message;
    }
    device->awaits_pack = (channel->ipc.offered && !shares_events(channel)) ||
                          (device->on_device && uses_mpi && device->nchunks == 0);
    return device->awaits_pack && !device->packed ? rdmai_device_record_pack(job, channel)
                                                  : RDMA_SUCCESS;
}

/* ---- Polling ---- */

/* Finds how far the device has got. It makes one query at most that says no. */
static rdma_status_t look(struct job *job, struct device_buffers *device)
{
    bool reached = true;
    if (device->awaits_pack)
        TRY(rdmai_event_query(job, device->packed, &reached));
    device->awaits_pack = !reached;
    while (reached && device->nfetched < device->nchunks) {
        TRY(rdmai_bounce_test(job, &device->bounce, device->chunks[device->nfetched].fetched,
                              &reached));
        device->nfetched += reached;
    }
    return RDMA_SUCCESS;
}

/* How much of a fetched endpoint's message the bounce buffers have. */
static size_t fetched_length(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const size_t start = outbox_offset(device, i);
    const size_t end = device->nfetched > 0 ? device->chunks[device->nfetched - 1].end : 0;
    return min_size(max_size(end, start) - start, channel->endpoints.items[i].length);
}

/* Copies what has been fetched into the endpoint's outbox on the host. */
static void stage(struct channel *channel, size_t i)
{
    struct device_buffers *device = channel->device_buffers;
    const size_t at = device->items[i].staged;
    const size_t end = max_size(fetched_length(channel, i), at);
    memcpy(channel->endpoints.items[i].out + at, bounce_outbox(device, i) + at, end - at);
    device->items[i].staged = end;
}

/* A process's message to itself counts as arrived at once, and so it never waits. */
static bool is_ready(const rdma_t *ctx, const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    if (goes_directly(device, i))
        return !device->awaits_pack || shares_events(channel) || endpoint->pid == ctx->job.pid;
    if (device->awaits_pack || (device->nchunks > 0 && device->nfetched == 0))
        return false;
    return !is_fetched(channel, i) || fetched_length(channel, i) == endpoint->length;
}

/* Unless the outbox is the neighbour's inbox, the message goes from where the device's bytes are.
 */
static rdma_status_t send_endpoint(rdma_t *ctx, struct channel *channel, size_t i)
{
    struct device_buffers *device = channel->device_buffers;
    struct endpoint *endpoint = &channel->endpoints.items[i];
    if (endpoint->protocol_out->in_place) {
        *mark_of(endpoint->out) = (char)goes_directly(device, i);
    } else if (is_for_mpi(device, endpoint->protocol_out)) {
        endpoint->out = device->block + outbox_offset(device, i);
    } else if (!device->on_host && is_fetched(channel, i)) {
        endpoint->out = memcpy(bounce_outbox(device, i), endpoint->out, device->header_size);
    }
    device->items[i].sent = true;
    return rdmai_endpoint_send(&ctx->net, &channel->endpoints, endpoint);
}

static rdma_status_t send_ready(rdma_t *ctx, struct channel *channel)
{
    const struct device_buffers *device = channel->device_buffers;
    bool any_left = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        if (device->items[i].sent)
            continue;
        if (channel->endpoints.items[i].protocol_out->in_place && is_fetched(channel, i))
            stage(channel, i);
        if (is_ready(ctx, channel, i))
            TRY(send_endpoint(ctx, channel, i));
        else
            any_left = true;
    }
    channel->has_unsent = any_left;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_buffers_advance(rdma_t *ctx, struct channel *channel)
{
    TRY(look(&ctx->job, channel->device_buffers));
    return send_ready(ctx, channel);
}

/* ---- The calls of a step ---- */

rdma_status_t rdmai_device_buffers_fetch(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    const bool on_callers = device->stream != device->bounce.stream;
    if (channel->ipc.offered || on_callers)
        TRY(rdmai_device_record_pack(&ctx->job, channel));
    /* HIP refuses an event while the stream of its last record is being captured, which the
     * caller's may be by the time that the progress thread asks. */
    if (device->defers && on_callers && !shares_events(channel)) {
        TRY(rdmai_device_follow_pack(&ctx->job, device));
        TRY(rdmai_event_record(&ctx->job, device->packed, device->bounce.stream));
    }
    if (!device->on_host)
        return RDMA_SUCCESS;
    /* The host's arrays are packed among these bytes, so they must be in place first. */
    TRY(queue_chunks(&ctx->job, channel, false));
    while (device->nfetched < device->nchunks) {
        TRY(rdmai_bounce_await(&ctx->job, &device->bounce,
                               device->chunks[device->nfetched++].fetched));
        for (size_t i = 0; i < channel->endpoints.count; i++) {
            if (is_fetched(channel, i))
                stage(channel, i);
        }
    }
    return RDMA_SUCCESS;
}

/* Only with the progress thread may this leave anything unsent: a neighbour must never have to wait
 * until this process calls the library again. */
rdma_status_t rdmai_device_buffers_send(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    bool headers = false;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        if (is_for_mpi(device, channel->endpoints.items[i].protocol_out))
            TRY(queue_header(&ctx->job, channel, i, &headers));
    }
    if (!device->on_host)
        TRY(queue_chunks(&ctx->job, channel, headers));
    TRY(watch_pack(&ctx->job, channel));
    TRY(send_ready(ctx, channel));
    for (struct wait wait = {0}; channel->has_unsent && !device->defers;) {
        const size_t nfetched = device->nfetched;
        TRY(rdmai_device_buffers_advance(ctx, channel));
        if (device->nfetched > nfetched)
            restart_wait(&wait);
        else if (channel->has_unsent)
            TRY(keep_waiting(&ctx->job, &wait, AWAITED_DEVICE));
    }
    return RDMA_SUCCESS;
}
