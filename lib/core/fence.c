/* The fence. With only small puts it is one round: post, vote, apply. */
#include "core/agree.h"
#include "core/context.h"

/* Sends each partner its batch, and everybody our vote. Waits for nobody. */
static rdma_status_t post(rdma_t *ctx)
{
    if (has_devices(ctx))
        TRY(rdmai_devices_begin(ctx));
    struct round *batches = round_start(&ctx->net, LANE_FIRST);
    batches->vote.calls = CALL_FENCE;
    rdmai_queue_pack(&ctx->queue, batches);
    DIAG(ctx, rdmai_diag_post(ctx, &batches->vote));
    return rdmai_round_post(&ctx->net, batches);
}

static rdma_status_t deliver(rdma_t *ctx, struct round *round)
{
    if (LIKELY(!(round->vote.flags & VOTE_HELD)))
        return RDMA_SUCCESS;
    return rdmai_deliver(&ctx->delivery, &ctx->net, round);
}

/* Waits until all are in this fence and their batches are here. */
static rdma_status_t vote(rdma_t *ctx, struct round *batches)
{
    TRY(WAITED(ctx, rdmai_round_finish(&ctx->net, batches)));
    TRY(verdict(&ctx->job, &batches->vote, RDMA_SUCCESS));
    return deliver(ctx, batches);
}

/* One region a fence may get a window: the one that the vote chose. */
static rdma_status_t open_wanted_window(rdma_t *ctx, const struct vote *agreed)
{
    struct region *region = agreed->value ? region_at(&ctx->slots.global, agreed->value - 1) : NULL;
    if (!region || region->window != NO_WINDOW)
        return RDMA_SUCCESS;
    return rdmai_network_expose(&ctx->net, region->device ? NULL : region_base(region),
                                region->device ? 0 : region_size(region), &region->window);
}

/* The last step that can be refused. Its round also tells each process that its partners have
 * read the sources of small gets, and where their ends of the moves are. */
static rdma_status_t plan(rdma_t *ctx, const struct round *batches, struct round *answers)
{
    TRY(open_wanted_window(ctx, &batches->vote));
    TRY(rdmai_run_round(&ctx->net, answers, rdmai_plan(ctx, batches, answers)));
    return deliver(ctx, answers);
}

static rdma_status_t move(rdma_t *ctx, struct round *answers)
{
    const struct moves moves = moves_of(&ctx->plan.lists);
    TRY(rdmai_read_places(&ctx->net, &moves, answers));
    return rdmai_network_move(&ctx->net, &moves, &answers->vote);
}

static rdma_status_t complete(rdma_t *ctx)
{
    struct round *batches = &ctx->net.lanes[LANE_FIRST];
    struct round *answers = NULL;
    TRY(vote(ctx, batches));
    DIAG(ctx, rdmai_diag_arrived(ctx, batches));
    if (batches->vote.flags & VOTE_MORE) {
        answers = round_start(&ctx->net, LANE_ANSWER);
        TRY(plan(ctx, batches, answers));
        TRY(move(ctx, answers));
    }
    return rdmai_apply(ctx, batches, answers);
}

static rdma_status_t fence(rdma_t *ctx)
{
    TRY(post(ctx));
    return complete(ctx);
}

rdma_status_t rdma_fence(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, OBSERVED(ctx, fence(ctx)));
}

static void set_fence_open(rdma_t *ctx, bool open)
{
    ctx->fence_open = open;
    ctx->open_pids = open ? 0 : (unsigned)ctx->job.nprocs;
}

static rdma_status_t begin(rdma_t *ctx)
{
    set_fence_open(ctx, true);
    ctx->fence_tests = (struct wait){0};
    return post(ctx);
}

rdma_status_t rdma_fence_begin(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, OBSERVED(ctx, begin(ctx)));
}

static rdma_status_t check_open(rdma_t *ctx)
{
    if (!ctx->fence_open)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "no fence is open; call rdma_fence_begin first");
    return RDMA_SUCCESS;
}

static rdma_status_t test(rdma_t *ctx, int *ready)
{
    if (!ready)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "ready is NULL");
    TRY(check_open(ctx));
    bool done = false;
    struct round *batches = &ctx->net.lanes[LANE_FIRST];
    TRY(rdmai_round_poll(&ctx->net, batches, &done));
    *ready = done;
    if (done)
        return RDMA_SUCCESS;
    return rdmai_round_explain(&ctx->net, batches,
                               rdmai_poll_missed(&ctx->job, &ctx->fence_tests, batches->awaited));
}

rdma_status_t rdma_fence_test(rdma_t *ctx, int *ready)
{
    if (ready)
        *ready = 0;
    if (!ctx || ctx->failure)
        return rdmai_refuse(ctx, __func__);
    return leave(ctx, __func__, test(ctx, ready));
}

static rdma_status_t end(rdma_t *ctx)
{
    TRY(check_open(ctx));
    set_fence_open(ctx, false);
    return complete(ctx);
}

rdma_status_t rdma_fence_end(rdma_t *ctx)
{
    if (!ctx || ctx->failure)
        return rdmai_refuse(ctx, __func__);
    return leave(ctx, __func__, OBSERVED(ctx, end(ctx)));
}
