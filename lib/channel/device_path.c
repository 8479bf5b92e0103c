/* Says which way device_send.c has sent an endpoint's bytes. */
#include "channel/device_step.h"

rdma_stat_t rdmai_device_buffers_path(const struct channel *channel, size_t endpoint)
{
    const struct device_buffers *device = channel->device_buffers;
    const struct endpoint_protocol *protocol = channel->endpoints.items[endpoint].protocol_out;
    if (!device->on_device)
        return device->mirrored ? RDMA_STAT_HOST_PACKED : protocol->counter;
    if (goes_directly(device, endpoint)) /* only its own inbox needs no mapping */
        return channel->ipc.peers[endpoint].process ? RDMA_STAT_DEVICE_IPC : RDMA_STAT_DIRECT;
    return is_for_mpi(device, protocol) ? RDMA_STAT_DEVICE_MPI : RDMA_STAT_BOUNCED;
}
