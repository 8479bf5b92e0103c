/* The public calls on the counters. */
#include "context/context.h"

rdma_status_t rdma_stats_start(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, rdmai_diag_start_counting(&ctx->diag, &ctx->job));
}

static rdma_status_t explain_get(rdma_t *ctx, rdma_stat_t stat, const int64_t *value)
{
    if (!value)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "value is NULL");
    if ((unsigned)stat >= STAT_COUNT)
        return FAIL(&ctx->job, RDMA_ERR_UNSUPPORTED, "version %s has no counter %d", rdma_version(),
                    (int)stat);
    return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                "the context is not counting; call rdma_stats_start or set RDMA_STATS=1");
}

rdma_status_t rdma_stats_get(const rdma_t *ctx, rdma_stat_t stat, int64_t *value)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its message changes */
    const int64_t *counters = ctx && !ctx->parent ? rdmai_diag_counters(ctx->diag) : NULL;
    if (counters && value && (unsigned)stat < STAT_COUNT) {
        *value = counters[stat];
        return RDMA_SUCCESS;
    }
    if (!is_usable(ctx))
        return rdmai_refuse(changing, __func__);
    return report_status(changing, __func__, explain_get(changing, stat, value));
}
