/* The library's own device memory that peers can map, for rdma_alloc and the conflict buffer.
 * Blocks are carved from chunks of whole device pages. */
#ifndef RDMAI_DEVICE_HEAP_H
#define RDMAI_DEVICE_HEAP_H

#include "device/device.h"
#include "util/pool.h"

/* All zeros is empty. */
struct device_heap {
    struct pool pools[DEVICES_MAX];
};

/* `size` is a multiple of the cache line. The block is not zeroed. */
rdma_status_t rdmai_device_heap_take(struct device_heap *heap, struct job *job, int device,
                                     size_t size, char **block);
void rdmai_device_heap_give(struct device_heap *heap, struct stretch block);

/* Frees the empty chunks, or with `all` the whole heap. No peer may have them mapped. */
void rdmai_device_heap_free(struct device_heap *heap, bool all);

#endif
