/* The collectives that are queued, and the steps that a fence takes for them. */
#ifndef RDMAI_COLLECTIVE_COLLECTIVE_H
#define RDMAI_COLLECTIVE_COLLECTIVE_H

#include "context/context.h"

struct collective {
    size_t results_before; /* `queue.results.used` at its call, or 0 once a peer fence has passed */
};

struct collectives {
    struct buffer queued; /* in call order */
};

static inline size_t count_collectives(const rdma_t *ctx)
{
    return BUFFER_COUNT(&ctx->collectives->queued, struct collective);
}

static inline bool has_collectives(const rdma_t *ctx)
{
    return UNLIKELY(ctx->collectives->queued.used > 0);
}

static inline struct collective *collective_at(const rdma_t *ctx, size_t index)
{
    return &BUFFER_ITEMS(&ctx->collectives->queued, struct collective)[index];
}

/* Before a peer fence sends anything. A failure refuses that fence. */
rdma_status_t rdmai_collectives_capture(rdma_t *ctx);

/* Adds the collectives, or the fact that there are none, to a global fence's first round. `own` is
 * the caller's status so far, and the result is its status for the round. */
static inline rdma_status_t collectives_post(rdma_t *ctx, struct round *batches, rdma_status_t own)
{
    (void)ctx, (void)batches;
    return own;
}

/* The first phase has failed with `status`. Gives the fence's status, and its cause. */
rdma_status_t rdmai_collectives_refused(rdma_t *ctx, const struct round *batches,
                                        rdma_status_t status) COLD;

/* In a global fence's schedule. Nothing has been written, and a failure refuses the fence. */
rdma_status_t rdmai_collectives_schedule(rdma_t *ctx, const struct round *batches);

/* Writes one result. All batches have been applied, and a failure is final. */
rdma_status_t rdmai_collective_complete(rdma_t *ctx, size_t index);

void rdmai_collectives_clear(rdma_t *ctx);
void rdmai_collectives_trim(rdma_t *ctx);
void rdmai_collectives_close(rdma_t *ctx);

#endif
