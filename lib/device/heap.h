/* Device memory of the library's that peers can map, carved from chunks of whole device pages. */
#ifndef RDMAI_DEVICE_HEAP_H
#define RDMAI_DEVICE_HEAP_H

#include "device/device.h"
#include "util/heap.h"

/* All zeros is empty. */
struct device_heap {
    struct buffer chunks;
};

/* `size` is a multiple of the line. The block is not zeroed. */
rdma_status_t rdmai_device_heap_take(struct device_heap *heap, struct job *job, int device,
                                     size_t size, char **block);
void rdmai_device_heap_give(struct device_heap *heap, struct stretch block);

/* Free the empty chunks, or all. No peer may have them mapped. */
void rdmai_device_heap_sweep(struct device_heap *heap);
void rdmai_device_heap_close(struct device_heap *heap);

#endif
