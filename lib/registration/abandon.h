/* Regions and plans that a process has given up without waiting for the others.
 *
 * An abandoned region keeps its slot, but has no memory. superstep/strays.h keeps transfers out.
 *
 * What takes all processes to release waits for the next call that creates a region or a plan. */
#ifndef RDMAI_REGISTRATION_ABANDON_H
#define RDMAI_REGISTRATION_ABANDON_H

#include "context/context.h"

struct channel;

/* Local. A block from rdma_alloc stays allocated. */
void rdmai_abandon_region(rdma_t *ctx, struct region *region);
void rdmai_abandon_channel(rdma_t *ctx, struct channel *channel);

/* Adds a region to the list and the digest. */
void rdmai_abandoned_count(struct abandoned *abandoned, struct region *region);

/* For a process that leaves: an open fence then touches none of its memory. */
void rdmai_abandon_memory(rdma_t *ctx);

/* Collective. Releases what every process has abandoned. */
rdma_status_t rdmai_reclaim(rdma_t *ctx);

#endif
