/* Stray transfers: those that name a region which its owner has abandoned.
 *
 * Until all processes are known to have abandoned the same regions, a global fence makes a
 * schedule, and so can refuse a stray. A peer fence cannot be refused. There the owner drops the
 * stray and sends a notice of its abandoned regions, so that both ends report it. */
#ifndef RDMAI_SUPERSTEP_STRAYS_H
#define RDMAI_SUPERSTEP_STRAYS_H

#include "context/context.h"

/* Sets a digest apart from the other values in a fence's first consensus, and makes it the largest.
 */
#define DIGEST_MARK ((uint64_t)1 << 63)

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
