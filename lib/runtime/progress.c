#include "runtime/progress.h"
#include "context/context.h"
#include "runtime/deadlock.h"
#include "runtime/departure.h"
#include "runtime/mpi_life.h"
#include "superstep/fence.h"

static rdma_t *visit_next(rdma_t *last)
{
    do
        last = rdmai_visit_next(last);
    while (last && (last->failure || !last->job.context));
    return last;
}

/* A final error of another context's fence stays in it, for that context's next call. */
static void advance_others(bool *progress)
{
    for (rdma_t *other = NULL; (other = visit_next(other));) {
        if (other->fence_open)
            (void)rdmai_fence_advance(other, progress);
    }
}

static rdma_status_t look_for_deadlock(rdma_t *ctx, struct wait *wait)
{
    rdma_status_t status = RDMA_SUCCESS;
    for (rdma_t *other = NULL; (other = visit_next(other));)
        status = status ? status : rdmai_deadlock_listen(ctx, wait, other);
    TRY(status);
    TRY(rdmai_deadlock_listen(ctx, wait, ctx));
    return rdmai_deadlock_probe(ctx, wait);
}

static rdma_status_t look_from_init(struct job *job, const struct wait *wait)
{
    rdma_status_t status = RDMA_SUCCESS;
    for (rdma_t *other = NULL; (other = visit_next(other));)
        status = status ? status : rdmai_deadlock_listen_in_init(job, wait, other);
    return status;
}

static rdma_status_t while_waiting(struct job *job, struct wait *wait, bool *progress)
{
    rdma_t *ctx = job->context;
    const bool fence_open = ctx && ctx->fence_open;
    rdmai_mpi_limit_exit(wait);
    if (fence_open)
        TRY(rdmai_fence_advance(ctx, progress));
    if (atomic_load_explicit(&rdmai_open_fences, memory_order_relaxed) > (int)fence_open)
        advance_others(progress);
    if (job->drives_departures)
        rdmai_departures_advance();
    else if (ctx &&
             !ctx->fence->advancing) /* else this may be a visit to a context that we have left */
        rdmai_departures_answer();
    if (wait->kind == WAIT_INIT)
        return look_from_init(job, wait);
    if (ctx && wait->kind == WAIT_TEST)
        return rdmai_deadlock_test(ctx, wait);
    return ctx && rdmai_deadlock_is_due(ctx, wait) ? look_for_deadlock(ctx, wait) : RDMA_SUCCESS;
}

rdma_status_t rdmai_progress_open(rdma_t *ctx)
{
    rdmai_guard_own(&ctx->guard);
    return rdmai_waits_open(&ctx->job, ctx, while_waiting);
}

rdma_status_t rdmai_progress_close(rdma_t *ctx)
{
    if (!ctx->job.context)
        return RDMA_SUCCESS;
    TRY(rdmai_deadlock_close(ctx));
    return rdmai_waits_close(&ctx->job);
}
