/* Stray transfers: those that name a region which its owner has abandoned.
 *
 * Until all processes are known to have abandoned the same regions, a global fence makes a
 * schedule, and so can refuse a stray. A peer fence cannot be refused. There the owner drops the
 * stray and sends a notice of its abandoned regions, so that both ends report it. */
#ifndef RDMAI_SUPERSTEP_STRAYS_H
#define RDMAI_SUPERSTEP_STRAYS_H

#include "context/context.h"
#include "queue/reader.h"

/* This bit tells a digest from the other values in a fence's first consensus, and makes it win. */
#define DIGEST_MARK ((uint64_t)1 << 63)

/* A fence calls these while `abandoned.digest` is not 0. A global fence puts the digest into its
 * first consensus, and once it has succeeded settles it if all processes had the same. A peer fence
 * queues its notices before it posts. */
void rdmai_abandoned_consensus(const rdma_t *ctx, struct consensus *consensus) COLD;
void rdmai_abandoned_settle(rdma_t *ctx, const struct consensus *consensus) COLD;
rdma_status_t rdmai_abandoned_notify(rdma_t *ctx) COLD;

/* A global fence refuses a stray transfer. A peer fence points it at zeroed scratch memory. */
rdma_status_t rdmai_refuse_stray(rdma_t *ctx, int pid, const struct region *region) COLD;
rdma_status_t rdmai_redirect_stray(rdma_t *ctx, int pid, struct record *record) COLD;

/* Handles the stray transfers and the notice of a batch that has been applied. Sets `*dropped` to
 * the error that the fence returns, although it completes. */
void rdmai_report_strays(rdma_t *ctx, int pid, const struct batch_reader *reader,
                         rdma_status_t *dropped) COLD;

#endif
