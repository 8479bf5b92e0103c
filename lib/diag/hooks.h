/* Where the other layers tell the diagnostics what happens: RDMA_CHECK, RDMA_STATS, RDMA_TRACE and
 * a profiler's ranges. While all are off, `ctx->diag` is NULL and a hook is one test of it. */
#ifndef RDMAI_DIAG_HOOKS_H
#define RDMAI_DIAG_HOOKS_H

#include "queue/queue.h"

#define DIAG(ctx, hook) (UNLIKELY((ctx)->diag) ? (hook) : (void)0)
#define DIAG_STATUS(ctx, hook) (UNLIKELY((ctx)->diag) ? (hook) : RDMA_SUCCESS)

/* These evaluate to the status of `work`: the body of a public call, or a wait for peers. */
#define OBSERVED(ctx, work) OBSERVED_AS(ctx, __func__, work)
#define OBSERVED_AS(ctx, call, work)                                                               \
    (DIAG(ctx, rdmai_diag_enter(ctx, call)), diag_leave(&(ctx)->diag, work))
#define WAITED(ctx, work) (DIAG(ctx, rdmai_diag_wait(ctx)), diag_waited(&(ctx)->diag, work))

struct diag;
struct endpoints;

/* Local. Leaves `ctx->diag` NULL unless a setting asks for something. */
rdma_status_t rdmai_diag_open(rdma_t *ctx);

/* Collective, once all have agreed to finalize. */
rdma_status_t rdmai_diag_finish(rdma_t *ctx);
void rdmai_diag_close(rdma_t *ctx);

void rdmai_diag_enter(rdma_t *ctx, const char *call);
void rdmai_diag_leave(struct diag *diag);
void rdmai_diag_wait(rdma_t *ctx);
void rdmai_diag_waited(struct diag *diag);

/* `ctx->message` is about to go to the handler, which may not return. */
void rdmai_diag_error(rdma_t *ctx);

/* A transfer has been queued. `local` is NULL unless it is strided. */
void rdmai_diag_queued(rdma_t *ctx, const struct transfer *transfer, const struct layout *local);

/* The queue has been emptied without a fence. */
void rdmai_diag_discarded(rdma_t *ctx);

/* The steps of a fence: the batches are about to be posted, with a vote unless it is a peer fence;
 * they have all arrived; a plan is about to be made, which this hook can refuse; all is written. */
void rdmai_diag_post(rdma_t *ctx, struct consensus *consensus);
void rdmai_diag_arrived(rdma_t *ctx, const struct round *batches);
rdma_status_t rdmai_diag_schedule(rdma_t *ctx, const struct round *batches);
void rdmai_diag_applied(rdma_t *ctx, const struct round *batches, bool scheduled);

/* A fence with a plan has made its moves, and is about to write the rest. A split fence can make
 * them while it is still open, and then the caller's code runs between the two. */
void rdmai_diag_moved(rdma_t *ctx);
void rdmai_diag_resumed(rdma_t *ctx, const struct round *batches);

/* A step of these links is ending. */
void rdmai_diag_exchange(rdma_t *ctx, const struct endpoints *endpoints);

static inline rdma_status_t diag_leave(struct diag *const *diag, rdma_status_t status)
{
    if (UNLIKELY(*diag))
        rdmai_diag_leave(*diag);
    return status;
}

static inline rdma_status_t diag_waited(struct diag *const *diag, rdma_status_t status)
{
    if (UNLIKELY(*diag))
        rdmai_diag_waited(*diag);
    return status;
}

#endif
