/* RDMA_CHECK for halo plans: the cells that `end` will overwrite must not be written before. */
#ifndef RDMAI_DIAG_GHOSTS_H
#define RDMAI_DIAG_GHOSTS_H

#include "diag/snapshot.h"

bool rdmai_checks(const rdma_t *ctx);

/* Watches the blocks that start `offset` bytes into the host array of `field`. */
void rdmai_ghosts_watch(rdma_t *ctx, struct snapshots *ghosts, int field, const char *array,
                        size_t offset, const struct layout *layout);

/* Reports the first that has changed, and empties the list. */
void rdmai_ghosts_compare(rdma_t *ctx, struct snapshots *ghosts);

#endif
