/* What the files that run a step on device buffers share. */
#ifndef RDMAI_CHANNEL_DEVICE_STEP_H
#define RDMAI_CHANNEL_DEVICE_STEP_H

#include "channel/device_buffers.h"

static inline char *bounce_outbox(const struct device_buffers *device, size_t i)
{
    return device->bounce.bytes + outbox_offset(device, i);
}

static inline char *bounce_inbox(const struct channel *channel, size_t i)
{
    const struct device_buffers *device = channel->device_buffers;
    return device->bounce.bytes +
           inbox_offset(device, i, device->may_get_messages ? channel->endpoints.step : 0);
}

/* Whether MPI itself reads or writes the device's buffer. */
static inline bool is_for_mpi(const struct device_buffers *device,
                              const struct endpoint_protocol *protocol)
{
    return device->bounce.gpu_aware_mpi && !device->on_host && protocol->by_message;
}

static inline bool goes_directly(const struct device_buffers *device, size_t i)
{
    return device->items[i].direct && !device->on_host;
}

/* Whether the neighbours on the node learn from an event when the pack is complete. */
static inline bool shares_events(const struct channel *channel)
{
    return channel->ipc.offered && channel->ipc.nevents > 0;
}

/* The two sides of the IPC handshake. */
void rdmai_device_buffers_offer(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_accept(rdma_t *ctx, struct channel *channel);

/* Records `packed` on the step's stream. */
rdma_status_t rdmai_device_record_pack(struct job *job, struct channel *channel);

/* Makes later work on the pool's stream wait for the step's pack. */
rdma_status_t rdmai_device_follow_pack(struct job *job, struct device_buffers *device);

/* Makes later work on the step's stream wait for the uploads so far. */
rdma_status_t rdmai_device_follow_uploads(struct job *job, struct device_buffers *device);

#endif
