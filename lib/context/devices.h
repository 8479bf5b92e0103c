/* What a context holds on a device, from the time that it first meets device memory. */
#ifndef RDMAI_CONTEXT_DEVICES_H
#define RDMAI_CONTEXT_DEVICES_H

#include "device/bounce_batch.h"
#include "device/heap.h"
#include "transport/consensus.h"

struct devices {
    struct bounce_batch *bounce_batch; /* NULL until then */
    struct device_heap heap;
    struct stretch conflict_buffer; /* for large writes that overlap others */
};

/* Does nothing if they are open. */
rdma_status_t rdmai_devices_open(rdma_t *ctx, int device);
void rdmai_devices_close(rdma_t *ctx);

/* The first step of a fence, if devices are possible: orders it after the caller's device work, and
 * reads the queue's small device sources. A refusal that is not final has changed nothing. */
rdma_status_t rdmai_devices_begin(rdma_t *ctx);

rdma_status_t rdmai_devices_reserve_conflicts(rdma_t *ctx, size_t size);

/* Before device memory that peers may have mapped is given up: its owner adds this to the vote of
 * the call, and everybody passes the merged vote on. */
uint8_t rdmai_devices_wish(const rdma_t *ctx);
rdma_status_t rdmai_devices_unmap(rdma_t *ctx, const struct consensus *consensus);

#endif
