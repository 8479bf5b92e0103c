/* The public calls on the counters. */
#include "context/context.h"

rdma_status_t rdma_stats_start(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, rdmai_diag_start_counting(&ctx->diag, &ctx->job));
}

static rdma_status_t explain_get(struct job *job, rdma_stat_t stat, const int64_t *value)
{
    if (!value)
        return FAIL(job, RDMA_ERR_ARGUMENT, "value is NULL");
    if ((unsigned)stat >= STAT_COUNT)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "version %s has no counter %d", rdma_version(),
                    (int)stat);
    return FAIL(job, RDMA_ERR_ARGUMENT,
                "the context is not counting; call rdma_stats_start or set RDMA_STATS=1");
}

rdma_status_t rdma_stats_get(const rdma_t *ctx, rdma_stat_t stat, int64_t *value)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its message and its guard change */
    if (ctx && !ctx->parent && rdmai_diag_counts(ctx->diag) && value &&
        (unsigned)stat < STAT_COUNT) {
        const bool recalled = rdmai_guard_recall(&changing->guard);
        *value = rdmai_diag_counter(ctx->diag, stat);
        if (recalled)
            rdmai_guard_end_visit(&changing->guard);
        return RDMA_SUCCESS;
    }
    if (!is_usable(ctx))
        return rdmai_refuse(changing, __func__);
    struct job job; /* only to hold the cause */
    const rdma_status_t status = explain_get(&job, stat, value);
    return rdma_report_error(changing, status, __func__, job.cause);
}
