/* The stage: room for large writes that must wait for their turn. Under rma, device memory passes
 * through it too, in both directions. */
#include "context/context.h"
#include "superstep/schedule.h"

static bool must_leave_device(const rdma_t *ctx, const struct rendezvous *rndv)
{
    return rndv->device && rndv->pid != ctx->job.pid && ctx->net.one_sided_only;
}

/* Adds up the room on the host and on the device. */
static void measure_conflicts(const rdma_t *ctx, struct rendezvous *rndvs, size_t count,
                              size_t sizes[2])
{
    for (size_t i = 0; i < count; i++) {
        if (must_leave_device(ctx, &rndvs[i])) {
            rndvs[i].buffered = true;
            rndvs[i].device = false;
        }
        size_t *size = &sizes[rndvs[i].device];
        if (rndvs[i].buffered)
            *size = min_size(*size + round_up(rndvs[i].size, CACHE_LINE), PTRDIFF_MAX);
    }
}

static void redirect(struct rendezvous *rndv, char *rooms[2])
{
    rndv->bytes = rooms[rndv->device];
    rndv->window = NO_WINDOW;
    rooms[rndv->device] += round_up(rndv->size, CACHE_LINE);
}

static rdma_status_t buffer_conflicts(rdma_t *ctx, const struct rndv_set *rndvs)
{
    size_t sizes[2] = {0, 0};
    measure_conflicts(ctx, rndvs->sends, rndvs->nsends, sizes);
    measure_conflicts(ctx, rndvs->receives, rndvs->nreceives, sizes);
    if (sizes[false] + sizes[true] == 0)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&ctx->schedule->conflict_buffer, sizes[false]))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                    "no memory to buffer %zu bytes of transfers that overlap others", sizes[false]);
    TRY(rdmai_devices_reserve_conflicts(ctx, sizes[true]));

    char *rooms[2] = {ctx->schedule->conflict_buffer.bytes, ctx->devices.conflict_buffer.base};
    ctx->schedule->conflict_buffer.used = sizes[false];
    for (size_t i = 0; i < rndvs->nreceives; i++) {
        if (rndvs->receives[i].buffered)
            redirect(&rndvs->receives[i], rooms);
    }
    for (size_t i = 0; i < rndvs->nsends; i++) {
        struct rendezvous *rndv = &rndvs->sends[i];
        if (!rndv->buffered)
            continue;
        rdmai_small_copy(ctx->devices.small, rooms[false], rndv->bytes, rndv->size);
        redirect(rndv, rooms);
    }
    return has_devices(ctx) ? rdmai_small_finish(ctx->devices.small) : RDMA_SUCCESS;
}

rdma_status_t rdmai_buffer_conflicts(rdma_t *ctx, const struct round *batches)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    if (rndvs.nreceives > 0)
        TRY(rdmai_mark_overlaps(ctx, batches, &rndvs));
    return buffer_conflicts(ctx, &rndvs);
}
