/* The stage: room for large writes that must wait for their turn. Under rma, device memory passes
 * through it too, in both directions. */
#include "core/context.h"

static bool must_leave_device(const rdma_t *ctx, const struct move *move)
{
    return move->device && move->pid != ctx->job.pid &&
           job_choice(&ctx->job, SETTING_TRANSPORT) == TRANSPORT_RMA;
}

/* Adds up the room on the host and on the device. */
static void measure_stages(const rdma_t *ctx, struct move *moves, size_t count, size_t sizes[2])
{
    for (size_t i = 0; i < count; i++) {
        if (must_leave_device(ctx, &moves[i])) {
            moves[i].staged = true;
            moves[i].device = false;
        }
        size_t *size = &sizes[moves[i].device];
        if (moves[i].staged)
            *size = min_size(*size + round_up(moves[i].size, CACHE_LINE), PTRDIFF_MAX);
    }
}

static void redirect(struct move *move, char *stages[2])
{
    move->bytes = stages[move->device];
    move->window = NO_WINDOW;
    stages[move->device] += round_up(move->size, CACHE_LINE);
}

static rdma_status_t stage(rdma_t *ctx, const struct moves *moves)
{
    size_t sizes[2] = {0, 0};
    measure_stages(ctx, moves->sends, moves->nsends, sizes);
    measure_stages(ctx, moves->receives, moves->nreceives, sizes);
    if (sizes[false] + sizes[true] == 0)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&ctx->plan.stage, sizes[false]))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                    "no memory to stage %zu bytes of transfers that overlap others", sizes[false]);
    TRY(rdmai_devices_reserve_stage(ctx, sizes[true]));

    char *stages[2] = {ctx->plan.stage.bytes, ctx->devices.stage.base};
    ctx->plan.stage.used = sizes[false];
    for (size_t i = 0; i < moves->nreceives; i++) {
        if (moves->receives[i].staged)
            redirect(&moves->receives[i], stages);
    }
    for (size_t i = 0; i < moves->nsends; i++) {
        struct move *move = &moves->sends[i];
        if (!move->staged)
            continue;
        rdmai_shuttle_copy(ctx->devices.shuttle, stages[false], move->bytes, move->size);
        redirect(move, stages);
    }
    return has_devices(ctx) ? rdmai_shuttle_finish(ctx->devices.shuttle) : RDMA_SUCCESS;
}

rdma_status_t rdmai_stage(rdma_t *ctx, const struct round *batches)
{
    const struct moves moves = moves_of(&ctx->plan.lists);
    if (moves.nreceives > 0)
        TRY(rdmai_mark_overlaps(ctx, batches, &moves));
    return stage(ctx, &moves);
}
