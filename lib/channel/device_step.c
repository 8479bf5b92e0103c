/* The start of a step on device buffers, and the order of its work.
 *
 * In step n, a process packs on the step's stream, records its event of n's parity, and signals its
 * neighbours. When their signals have come, it makes that stream wait for the like event of each
 * neighbour whose offer it has accepted. So:
 *
 * - It unpacks after the neighbours' packs.
 * - Its pack of step n + 1 follows their unpacks of step n - 1, which read the inboxes that it
 *   writes.
 * - The wait finds the record of step n. The neighbour records that event again in step n + 2, for
 *   which it needs this process's signal of step n + 1.
 *
 * Where events cannot be shared, the signal waits until the pack is complete, to the same effect.
 *
 * Copies to and from the bounce buffers run on the pool's stream. Those of step n follow its pack,
 * and so all work of earlier steps. The step's stream follows the uploads.
 *
 * MPI knows no streams. So a step with messages ends only when the host has seen its pack complete.
 * Then nothing reads the inboxes of the step before, and the next step's receives may name them. */
#include "channel/device_step.h"

rdma_status_t rdmai_device_buffers_start(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    device->packed = NULL;
    device->nchunks = device->nfetched = 0;
    device->has_uploaded = false;
    if (device->on_device && !device->tried_ipc)
        rdmai_device_buffers_offer(ctx, channel);
    device->tried_ipc |= device->on_device;
    rdmai_endpoints_advance(&channel->endpoints);
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        struct endpoint *endpoint = &channel->endpoints.items[i];
        struct device_endpoint *item = &device->items[i];
        item->sent = item->received = item->complete = false;
        item->staged = device->header_size;
        if (device->on_device && endpoint->protocol_in->by_message)
            endpoint->in = is_for_mpi(device, endpoint->protocol_in)
                               ? device_inbox(device, i, channel->endpoints.step)
                               : bounce_inbox(channel, i);
    }
    TRY(rdmai_endpoints_listen(&ctx->net, &channel->endpoints));
    return rdmai_device_follow_uploads(&ctx->job, device);
}

rdma_status_t rdmai_device_record_pack(struct job *job, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    device->packed =
        shares_events(channel) ? channel->ipc.events[channel->endpoints.step & 1] : device->event;
    device->follows_pack = device->stream == device->bounce.stream;
    return rdmai_event_record(job, device->packed, device->stream);
}

rdma_status_t rdmai_device_follow_pack(struct job *job, struct device_buffers *device)
{
    if (!device->packed || device->follows_pack)
        return RDMA_SUCCESS;
    device->follows_pack = true;
    return rdmai_stream_wait(job, device->bounce.stream, device->packed);
}

rdma_status_t rdmai_device_follow_uploads(struct job *job, struct device_buffers *device)
{
    if (device->followed == device->uploads)
        return RDMA_SUCCESS;
    device->followed = device->uploads;
    return rdmai_bounce_precede(job, &device->bounce, device->uploads, device->stream);
}
