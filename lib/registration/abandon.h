/* Abandoning: a process gives up a region or a plan without waiting for the others.
 *
 * An abandoned global region keeps its slot but has no memory, and superstep/strays.h keeps
 * transfers out of it. Releasing the slot or the plan is collective, so it is left to the first
 * call that creates a region or a plan after all processes have abandoned it. */
#ifndef RDMAI_REGISTRATION_ABANDON_H
#define RDMAI_REGISTRATION_ABANDON_H

#include "channel/channel.h"

static inline void rdmai_abandon_channel(rdma_t *ctx, struct channel *channel)
{
    ctx->abandoned.plans += !channel->abandoned;
    channel->abandoned = true;
}

/* For a process that leaves during a split fence, which then touches none of its memory. */
void rdmai_abandon_memory(rdma_t *ctx);

/* Collective. Releases what every process has abandoned. */
rdma_status_t rdmai_reclaim(rdma_t *ctx);

#endif
