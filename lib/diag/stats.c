/* Counts by reading each fence's batches once more, which keeps every counter out of a put. */
#include "diag/diag.h"
#include "diag/records.h"
#include "superstep/schedule.h"

void rdmai_stats_clear(struct stats *stats, int nprocs)
{
    memset(stats->value, 0, sizeof stats->value);
    memset(stats->blame, 0, (size_t)nprocs * sizeof *stats->blame);
    stats->value[RDMA_STAT_SLOWEST_PID] = -1;
}

void rdmai_stats_wait(struct stats *stats, int pid, int64_t nanoseconds)
{
    stats->value[RDMA_STAT_WAIT_NS] += nanoseconds;
    if (pid < 0)
        return;
    stats->blame[pid] += nanoseconds;
    if (stats->blame[pid] > stats->value[RDMA_STAT_SLOWEST_NS]) {
        stats->value[RDMA_STAT_SLOWEST_PID] = pid;
        stats->value[RDMA_STAT_SLOWEST_NS] = stats->blame[pid];
    }
}

/* The bytes that a batch carries to its target, and those that it asks for in return. */
struct volume {
    int64_t forth;
    int64_t back;
};

static struct volume measure(const rdma_t *ctx, const struct eager_message *batch, bool outgoing)
{
    struct volume volume = {0};
    for (struct records all = open_records(ctx, batch, outgoing); next_record(&all);)
        *(is_get(all.record.kind) ? &volume.back : &volume.forth) += (int64_t)all.record.size;
    return volume;
}

/* All that comes from a pid is first counted as if it came in parcels. */
static void count_rndvs(struct stats *stats, const rdma_t *ctx)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    for (size_t i = 0; i < rndvs.nreceives; i++) {
        const struct rendezvous *rndv = &rndvs.receives[i];
        stats->value[rdmai_eager_counter(&ctx->net, rndv->pid, !ctx->peer_fence_open)] -=
            (int64_t)rndv->size;
        stats->value[rdmai_rndv_counter(&ctx->net, rndv)] += (int64_t)rndv->size;
    }
}

void rdmai_stats_superstep(struct stats *stats, const rdma_t *ctx, const struct round *batches,
                           bool scheduled)
{
    int64_t sent = 0;
    int64_t received = 0;
    for (struct partners with = {0}; rdmai_next_partner(batches, &with);) {
        const struct volume ours = with.out ? measure(ctx, with.out, true) : (struct volume){0};
        const struct volume theirs = with.in ? measure(ctx, with.in, false) : (struct volume){0};
        stats->value[rdmai_eager_counter(&ctx->net, with.pid, !ctx->peer_fence_open)] +=
            theirs.forth + ours.back;
        if (with.pid == ctx->job.pid)
            continue;
        sent += ours.forth + theirs.back;
        received += theirs.forth + ours.back;
    }
    if (scheduled)
        count_rndvs(stats, ctx);

    const int64_t h = sent > received ? sent : received;
    stats->value[RDMA_STAT_SUPERSTEPS]++;
    stats->value[RDMA_STAT_SENT] += sent;
    stats->value[RDMA_STAT_RECEIVED] += received;
    stats->value[RDMA_STAT_H_SUM] += h;
    if (h > stats->value[RDMA_STAT_H_MAX])
        stats->value[RDMA_STAT_H_MAX] = h;
}

void rdmai_stats_exchange(struct stats *stats, const struct endpoints *endpoints)
{
    stats->value[RDMA_STAT_EXCHANGES]++;
    for (size_t i = 0; i < endpoints->count; i++)
        stats->value[endpoints->items[i].protocol_out->counter] +=
            (int64_t)endpoints->items[i].length;
}

static rdma_status_t start(rdma_t *ctx)
{
    TRY(rdmai_diag_create(ctx));
    rdmai_stats_clear(&ctx->diag->stats, ctx->job.nprocs);
    ctx->diag->stats.readable = true;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_stats_start(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, start(ctx));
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
    if (ctx && ctx->diag && ctx->diag->stats.readable && value && (unsigned)stat < STAT_COUNT) {
        *value = ctx->diag->stats.value[stat];
        return RDMA_SUCCESS;
    }
    if (!ctx || ctx->failure)
        return rdmai_refuse(changing, __func__);
    return leave(changing, __func__, explain_get(changing, stat, value));
}
