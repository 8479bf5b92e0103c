#include "runtime/progress.h"

#include "channel/channel.h"
#include "runtime/deadlock.h"
#include "runtime/departure.h"
#include "runtime/mpi_life.h"
#include "superstep/fence.h"

/* A final error of another context's fence is kept in that context, for its next call. */
static void advance_others(bool *progress)
{
    for (rdma_t *other = NULL; (other = rdmai_visit_next(other));) {
        if (other->fence_open)
            (void)rdmai_fence_advance(other, progress);
    }
}

rdma_status_t rdmai_progress(struct job *job, struct wait *wait, bool *progress)
{
    if (rdmai_is_progress_thread()) /* it waits only for a device */
        return RDMA_SUCCESS;
    rdma_t *ctx = job->context;
    const bool fence_open = ctx && ctx->fence_open;
    rdmai_mpi_limit_exit(wait);
    if (fence_open)
        TRY(rdmai_fence_advance(ctx, progress));
    if (ctx && ctx->guard.lent)
        (void)rdmai_channels_advance(ctx);
    if (atomic_load_explicit(&rdmai_open_fences, memory_order_relaxed) > (int)fence_open)
        advance_others(progress);
    /* While `advancing`, this wait may be part of a visit to a context that the process has left.
     * Once ALL_LEFT, it is part of closing, where the others go on to block in MPI. */
    if (job->drives_departures ||
        (ctx && !ctx->fence->advancing && ctx->departure->state != ALL_LEFT))
        rdmai_departures_advance(job->drives_departures);
    return rdmai_deadlock_check(job, wait);
}

bool rdmai_progress_pass(size_t *entered)
{
    bool progress = false;
    for (rdma_t *ctx = NULL; (ctx = rdmai_visit_next(ctx));) {
        if (!ctx->guard.lent)
            continue;
        ++*entered;
        if (ctx->fence_open)
            (void)rdmai_fence_advance(ctx, &progress);
        if (!rdmai_channels_advance(ctx) && !rdmai_fence_can_advance(ctx))
            rdmai_progress_thread_return(&ctx->guard);
    }
    return progress;
}
