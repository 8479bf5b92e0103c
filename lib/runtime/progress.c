#include "runtime/progress.h"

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
    rdma_t *ctx = job->context;
    const bool fence_open = ctx && ctx->fence_open;
    rdmai_mpi_limit_exit(wait);
    if (fence_open)
        TRY(rdmai_fence_advance(ctx, progress));
    if (atomic_load_explicit(&rdmai_open_fences, memory_order_relaxed) > (int)fence_open)
        advance_others(progress);
    /* While `advancing`, this wait may be part of a visit to a context that the process has left.
     * Once ALL_LEFT, it is part of closing, where the others go on to block in MPI. */
    if (job->drives_departures ||
        (ctx && !ctx->fence->advancing && ctx->departure->state != ALL_LEFT))
        rdmai_departures_advance(job->drives_departures);
    return rdmai_deadlock_check(job, wait);
}
