/* The steps that registration and allocation share. */
#ifndef RDMAI_REGISTRATION_REGISTER_H
#define RDMAI_REGISTRATION_REGISTER_H

#include "context/context.h"
#include "transport/agree.h"

/* Collective. Adds a global region if `own` is success on every process. */
rdma_status_t rdmai_associate(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
                              size_t size, struct region **region);

/* RDMA_ERR_UNREGISTERED, and NULL, unless the slot names a region of either table. */
rdma_status_t rdmai_find_slot(rdma_t *ctx, rdma_slot_t slot, struct region **region);

/* Local. Frees the memory of a region from rdma_alloc that no peer can reach any more, unless it is
 * in use here. */
rdma_status_t rdmai_block_release(rdma_t *ctx, struct region *region);

/* RDMA_ERR_BUSY if the caller's queue names the region or uses its bytes. */
rdma_status_t rdmai_check_unused(rdma_t *ctx, const struct region *region);

/* Collective. Removes a global region, unless it is NULL, if `own` is success on every process. */
rdma_status_t rdmai_dissociate(rdma_t *ctx, struct consensus consensus, rdma_status_t own,
                               struct region *region);

/* Tells the diagnostics  of a region that is new, has a new name, or
 * with `live` false is about to go. */
void rdmai_emit_region(rdma_t *ctx, const struct region *region, bool live);

#endif
