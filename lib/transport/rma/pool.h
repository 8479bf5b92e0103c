/* Memory for channels under the rma transport, carved from a few windows that grow geometrically.
 * They stay in a passive epoch all their lives, and are never fenced. */
#ifndef RDMAI_TRANSPORT_RMA_POOL_H
#define RDMAI_TRANSPORT_RMA_POOL_H

#include "transport/rma/window.h"
#include "util/heap.h"

#define POOLS_MAX 48

struct pool {
    struct window window;
    struct stretch memory;
    struct heap heap;
};

struct pools {
    struct node *node;
    bool enabled;
    int count;
    struct pool items[POOLS_MAX];
};

bool rdmai_pools_lack(const struct pools *pools, size_t size);

/* Collective over the job. Adds a pool with room for `size` bytes here, unless its window cannot be
 * had, which all learn from `*added`. */
rdma_status_t rdmai_pools_grow(struct pools *pools, size_t size, bool *added);

/* A line-aligned block of `size` bytes, a multiple of the line, and its pool; or NULL. Local. */
char *rdmai_pools_carve(struct pools *pools, size_t size, int *pool);

rdma_status_t rdmai_pools_close(struct pools *pools);

#endif
