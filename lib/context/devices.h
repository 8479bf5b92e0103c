/* What a context holds on a device, from the time that it first meets device memory or a stream.
 * Its bounce buffers and its IPC group are in the network, as the transports use them. */
#ifndef RDMAI_CONTEXT_DEVICES_H
#define RDMAI_CONTEXT_DEVICES_H

#include "device/heap.h"
#include "device/ipc_group.h"
#include "device/small_transfers.h"
#include "transport/consensus.h"

struct devices {
    struct small_transfers *small; /* NULL until then */
    struct caller_work caller;
    struct stretch conflict_buffer; /* for large writes that overlap others */
    struct device_heap heap;
};

/* Does nothing if they are open. */
rdma_status_t rdmai_devices_open(rdma_t *ctx, int device);
void rdmai_devices_close(rdma_t *ctx);

/* Lets go of the caller's stream, without waiting for it. */
void rdmai_devices_drop_stream(rdma_t *ctx);

/* The first step of a fence, if devices are possible: marks the device work that it comes after,
 * and reads the queue's small device sources. A refusal that is not final has changed nothing.
 * Sets `*offers` if the fence offers the device outbox to a peer. */
rdma_status_t rdmai_devices_begin(rdma_t *ctx, bool *offers);

/* Waits on the host for the device work that the fence comes after, unless it has done so. */
rdma_status_t rdmai_devices_await_caller(rdma_t *ctx);

rdma_status_t rdmai_devices_reserve_conflicts(rdma_t *ctx, size_t size);

/* Gives a block back to the heap. Its chunk is freed once it is empty and no peer has it mapped. */
void rdmai_devices_give(rdma_t *ctx, struct stretch block);

/* Device memory may be freed only when no peer has it mapped. So in a collective call that releases
 * some, its owner adds this flag to the call's consensus. */
static inline uint8_t unmap_flag(const struct ipc_group *group)
{
    return group->offered ? CONSENSUS_MAPPED : 0;
}

/* All then pass the merged consensus to this. If it has the flag, each process closes the group's
 * mappings, and waits in one more round until all have. */
rdma_status_t rdmai_devices_unmap(rdma_t *ctx, const struct consensus *consensus,
                                  struct ipc_group *group);

#endif
