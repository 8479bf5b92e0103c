/* The steps that registering, allocating and abandoning a region share. */
#ifndef RDMAI_REGISTRATION_REGISTER_H
#define RDMAI_REGISTRATION_REGISTER_H

#include "registration/extents.h"

/* Collective. Adds a global region if the caller's status `own` is success on every process. */
rdma_status_t rdmai_global_add(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
                               const struct extents *extents, struct region **region);

/* Collective. Removes a global region, unless it is NULL, if `own` is success on every process. */
rdma_status_t rdmai_global_remove(rdma_t *ctx, struct consensus consensus, rdma_status_t own,
                                  struct region *region);

/* Local. The last steps of adding and of removing any region. `slot` is a result, or NULL. */
void rdmai_region_publish(rdma_t *ctx, struct region *region, rdma_slot_t *slot);
void rdmai_region_remove(rdma_t *ctx, struct region *region);

/* Tells the diagnostics that a region is new or has a new name, or unless `live` that it goes. */
void rdmai_emit_region(rdma_t *ctx, const struct region *region, bool live);

/* RDMA_ERR_UNREGISTERED, and NULL, unless the slot names a global or a local region. */
rdma_status_t rdmai_region_of_slot(rdma_t *ctx, rdma_slot_t slot, struct region **region);

/* RDMA_ERR_BUSY if the caller's queue names the region or uses its bytes. */
rdma_status_t rdmai_check_unused(rdma_t *ctx, const struct region *region);

/* Local. Frees the block of a region from rdma_alloc that peers can no longer reach. Fails if this
 * process still uses it. */
rdma_status_t rdmai_block_release(rdma_t *ctx, struct region *region);

#endif
