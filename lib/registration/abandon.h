/* Regions and plans that a process has given up without waiting for the others.
 *
 * An abandoned region keeps its slot, but has no memory. Until all processes are known to have
 * abandoned the same regions, a global fence makes a plan, and so can refuse a stray transfer: one
 * that names such a region. A peer fence cannot be refused. There the owner drops the transfer and
 * sends a notice of its regions, so that both ends report it.
 *
 * What takes all processes to release waits for the next call that creates a region or a plan. */
#ifndef RDMAI_REGISTRATION_ABANDON_H
#define RDMAI_REGISTRATION_ABANDON_H

#include "queue/batch.h"
#include "transport/network.h"

struct abandoned {
    uint64_t digest;       /* a sum over the regions that others may still name; 0 if none */
    struct buffer regions; /* of pointers, oldest first; has room for every global region */
    size_t plans;
};

struct channel;

/* Local. A block from rdma_alloc stays allocated. */
void rdmai_abandon_region(rdma_t *ctx, struct region *region);
void rdmai_abandon_channel(rdma_t *ctx, struct channel *channel);

/* Adds a region to the list and the digest. */
void rdmai_abandoned_count(struct abandoned *abandoned, struct region *region);

/* For a process that leaves: an open fence then touches none of its memory. */
void rdmai_abandon_memory(rdma_t *ctx);

static inline bool has_abandoned(const struct abandoned *abandoned)
{
    return abandoned->regions.used > 0 || abandoned->plans > 0;
}

/* Collective. Releases what every process has abandoned. */
rdma_status_t rdmai_reclaim(rdma_t *ctx);

/* Collective. Completes the channel's steps that any process has begun, and unpacks nothing. */
rdma_status_t rdmai_channel_drain(rdma_t *ctx, struct channel *channel);

/* The steps of a fence while `digest` is not 0. A global one adds to its first vote, and once it
 * has succeeded looks at the merged one. A peer fence queues its notices before it posts. */
void rdmai_abandoned_consensus(const rdma_t *ctx, struct consensus *consensus) COLD;
void rdmai_abandoned_settle(rdma_t *ctx, const struct consensus *consensus) COLD;
rdma_status_t rdmai_abandoned_notify(rdma_t *ctx) COLD;

/* A global fence's plan refuses a stray transfer. A peer fence's points it at zeroed scratch. */
rdma_status_t rdmai_refuse_stray(rdma_t *ctx, int pid, const struct region *region) COLD;
rdma_status_t rdmai_redirect_stray(rdma_t *ctx, int pid, struct record *record) COLD;

/* For a batch that has been applied, and had a stray transfer or a notice. Sets `*dropped` to what
 * the fence returns, although it completes. */
void rdmai_note_strays(rdma_t *ctx, int pid, const struct batch_reader *reader,
                       rdma_status_t *dropped) COLD;

#endif
