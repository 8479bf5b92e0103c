/* The global fence. With only small puts it is one round: post, vote, apply. In full it is
 *
 *     batches -> [grants -> moves] -> plan -> answers -> [grants -> moves] -> moves -> apply
 *
 * where the steps in brackets deliver parcels that were too long for their round. Each step before
 * the last can be left and resumed, so a split fence goes on while its thread waits for other
 * things. */
#include "core/agree.h"
#include "core/context.h"

/* `own` is the caller's vote. The parcels go only if that is success. */
static ALWAYS_INLINE rdma_status_t post_round(rdma_t *ctx, struct round *round, rdma_status_t own)
{
    struct fence *fence = &ctx->fence;
    if (UNLIKELY(own))
        memcpy(fence->cause, ctx->job.cause, CAUSE_MAX);
    fence->step = FENCE_ROUND;
    fence->round = round;
    return post_vote(&ctx->net, round, own);
}

/* Sends each partner its batch, and everybody our vote. Waits for no process. */
static ALWAYS_INLINE rdma_status_t post_batches(rdma_t *ctx, uint8_t flags)
{
    const rdma_status_t own = devices_possible(ctx) ? rdmai_devices_begin(ctx) : RDMA_SUCCESS;
    if (UNLIKELY(is_final(own)))
        return own;
    struct round *batches = round_start(&ctx->net, LANE_FIRST);
    batches->vote.calls = CALL_FENCE;
    batches->vote.flags = flags;
    rdmai_queue_pack(&ctx->queue, batches);
    if (UNLIKELY(ctx->abandoned.digest))
        rdmai_abandoned_vote(ctx, &batches->vote);
    DIAG(ctx, rdmai_diag_post(ctx, &batches->vote));
    ctx->fence.carrier = batches;
    ctx->fence.status = RDMA_SUCCESS;
    return post_round(ctx, batches, own);
}

static struct round *batches_of(rdma_t *ctx)
{
    return &ctx->net.lanes[LANE_FIRST];
}

/* MPI's calls on windows block. RDMA_TRANSPORT=rma promises to use them, so there a split fence
 * rests after its first round. Under the other settings it does without them. */
static bool insists_on_windows(const rdma_t *ctx)
{
    return job_choice(&ctx->job, SETTING_TRANSPORT) == TRANSPORT_RMA;
}

static bool is_split_anywhere(rdma_t *ctx)
{
    return batches_of(ctx)->vote.flags & VOTE_SPLIT;
}

static bool may_use_windows(rdma_t *ctx)
{
    return !is_split_anywhere(ctx) || insists_on_windows(ctx);
}

/* One region a fence may get a window: the one that the vote chose. */
static rdma_status_t open_wanted_window(rdma_t *ctx, const struct vote *agreed)
{
    struct region *region = agreed->value ? region_at(&ctx->slots.global, agreed->value - 1) : NULL;
    if (!region || region->window != NO_WINDOW || !may_use_windows(ctx))
        return RDMA_SUCCESS;
    /* A process that never ends its split fence must be missed in a round, where that can be told.
     */
    if (is_split_anywhere(ctx))
        TRY(rdmai_run_round(&ctx->net, round_start(&ctx->net, LANE_ANSWER), RDMA_SUCCESS));
    return rdmai_network_expose(&ctx->net, region->device ? NULL : region_base(region),
                                region->device ? 0 : region_size(region), &region->window);
}

/* The last step that can be refused. Its round also tells each process that its partners have
 * read the sources of small gets, and where their ends of the moves are. */
static rdma_status_t post_answers(rdma_t *ctx)
{
    const struct round *batches = batches_of(ctx);
    DIAG(ctx, rdmai_diag_arrived(ctx, batches));
    TRY(open_wanted_window(ctx, &batches->vote));
    struct round *answers = round_start(&ctx->net, LANE_ANSWER);
    ctx->fence.carrier = answers;
    return post_round(ctx, answers, rdmai_plan(ctx, batches, answers));
}

static rdma_status_t post_grants(rdma_t *ctx)
{
    struct round *grants = round_start(&ctx->net, LANE_GRANT);
    return post_round(
        ctx, grants, rdmai_delivery_prepare(&ctx->delivery, &ctx->net, ctx->fence.carrier, grants));
}

static struct moves arranged_moves(rdma_t *ctx)
{
    return moves_of(ctx->fence.round->lane == LANE_GRANT ? &ctx->delivery.lists : &ctx->plan.lists);
}

static rdma_status_t start_moves(rdma_t *ctx, struct round *round)
{
    ctx->fence.step = FENCE_MOVES;
    ctx->fence.round = round;
    const struct moves moves = arranged_moves(ctx);
    TRY(rdmai_read_places(&ctx->net, &moves, round));
    rdmai_moves_start(&ctx->net, &moves, may_use_windows(ctx));
    return RDMA_SUCCESS;
}

/* All the batches, or all the answers, are here. */
static ALWAYS_INLINE rdma_status_t after_parcels(rdma_t *ctx)
{
    struct round *carrier = ctx->fence.carrier;
    if (carrier->lane == LANE_ANSWER)
        return start_moves(ctx, carrier);
    if (carrier->vote.flags & VOTE_MORE)
        return post_answers(ctx);
    ctx->fence.step = FENCE_OVER;
    return RDMA_SUCCESS;
}

static COLD rdma_status_t after_refusal(rdma_t *ctx)
{
    struct fence *fence = &ctx->fence;
    const struct vote *vote = &fence->round->vote;
    if (!is_one_call(vote))
        return rdmai_explain_verdict(&ctx->job, vote, RDMA_SUCCESS);
    fence->step = FENCE_CAUSE;
    return rdmai_cause_post(&ctx->job, vote_culprit(vote), fence->cause, &fence->request);
}

static ALWAYS_INLINE rdma_status_t after_round(rdma_t *ctx)
{
    struct round *round = ctx->fence.round;
    if (UNLIKELY(!is_accepted(&round->vote)))
        return after_refusal(ctx);
    if (round->lane == LANE_GRANT)
        return start_moves(ctx, round);
    return UNLIKELY(round->vote.flags & VOTE_HELD) ? post_grants(ctx) : after_parcels(ctx);
}

static rdma_status_t after_cause(rdma_t *ctx)
{
    const struct vote *vote = &ctx->fence.round->vote;
    rdmai_cause_adopt(&ctx->job, vote_culprit(vote), ctx->fence.cause);
    return vote_status(vote);
}

static rdma_status_t after_moves(rdma_t *ctx)
{
    if (ctx->fence.round->lane == LANE_GRANT) {
        rdmai_delivery_end(ctx->fence.carrier);
        return after_parcels(ctx);
    }
    ctx->fence.step = FENCE_OVER;
    DIAG(ctx, rdmai_diag_moved(ctx));
    return RDMA_SUCCESS;
}

static rdma_status_t finish_step(rdma_t *ctx)
{
    struct fence *fence = &ctx->fence;
    if (fence->step == FENCE_CAUSE) {
        TRY(rdmai_complete(&ctx->job, &fence->request));
        return after_cause(ctx);
    }
    if (fence->step == FENCE_ROUND) {
        TRY(rdmai_round_finish(&ctx->net, fence->round));
        return after_round(ctx);
    }
    const struct moves moves = arranged_moves(ctx);
    TRY(rdmai_moves_finish(&ctx->net, &moves, may_use_windows(ctx) ? &fence->round->vote : NULL));
    return after_moves(ctx);
}

static ALWAYS_INLINE rdma_status_t complete(rdma_t *ctx)
{
    struct fence *fence = &ctx->fence;
    struct round *batches = batches_of(ctx);
    if (LIKELY(fence->step == FENCE_ROUND && fence->round == batches)) {
        TRY(WAITED(ctx, rdmai_round_finish(&ctx->net, batches)));
        TRY(after_round(ctx));
    }
    while (fence->step != FENCE_OVER)
        TRY(finish_step(ctx));
    const bool planned = fence->carrier != batches;
    DIAG(ctx, planned ? rdmai_diag_resumed(ctx, batches) : rdmai_diag_arrived(ctx, batches));
    return rdmai_apply(ctx, batches, planned ? fence->carrier : NULL);
}

static rdma_status_t fence(rdma_t *ctx)
{
    TRY(post_batches(ctx, 0));
    return complete(ctx);
}

rdma_status_t rdma_fence(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, OBSERVED(ctx, fence(ctx)));
}

bool rdmai_fence_runs_unattended(const rdma_t *ctx)
{
    return ctx->fence_open && !insists_on_windows(ctx) && !is_final(ctx->fence.status);
}

/* Sets `*done` if the step is over and the next has begun. */
static rdma_status_t poll_step(rdma_t *ctx, bool *progress, bool *done)
{
    struct fence *fence = &ctx->fence;
    if (fence->step == FENCE_CAUSE) {
        int told = 0;
        TRY_MPI(&ctx->job, MPI_Test, &fence->request, &told, MPI_STATUS_IGNORE);
        return told ? after_cause(ctx) : RDMA_SUCCESS;
    }
    if (fence->step == FENCE_ROUND) {
        TRY(rdmai_round_poll(&ctx->net, fence->round, done));
        fence->entered |= *done;
        *done = *done && !(insists_on_windows(ctx) && is_accepted(&fence->round->vote));
        return *done ? after_round(ctx) : RDMA_SUCCESS;
    }
    const struct moves moves = arranged_moves(ctx);
    int awaited = UNKNOWN_PID;
    TRY(rdmai_moves_advance(&ctx->net, &moves, progress, &awaited));
    *done = awaited == UNKNOWN_PID;
    return *done ? after_moves(ctx) : RDMA_SUCCESS;
}

static rdma_status_t poll_steps(rdma_t *ctx, bool *progress)
{
    for (bool done = true; done && ctx->fence.step != FENCE_OVER; *progress |= done) {
        done = false;
        TRY(poll_step(ctx, progress, &done));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t recall_status(rdma_t *ctx)
{
    const struct fence *fence = &ctx->fence;
    return fence->status ? FAIL(&ctx->job, fence->status, "%s", fence->cause) : RDMA_SUCCESS;
}

rdma_status_t rdmai_fence_advance(rdma_t *ctx, bool *progress)
{
    struct fence *fence = &ctx->fence;
    struct job *job = &ctx->job;
    if (!fence->advancing && fence->step != FENCE_OVER) {
        /* The call that is waiting may have a refusal of its own to report afterwards. */
        char cause[CAUSE_MAX];
        const int awaited = job->last_awaited;
        memcpy(cause, job->cause, CAUSE_MAX);
        fence->advancing = true;
        fence->status = poll_steps(ctx, progress);
        fence->advancing = false;
        if (fence->status) {
            fence->step = FENCE_OVER;
            memcpy(fence->cause, job->cause, CAUSE_MAX);
        }
        memcpy(job->cause, cause, CAUSE_MAX);
        job->last_awaited = awaited;
    }
    return is_final(fence->status) ? recall_status(ctx) : RDMA_SUCCESS;
}

static bool any_within(const struct move *moves, size_t count, uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < count; i++) {
        if ((uintptr_t)moves[i].bytes < end && (uintptr_t)moves[i].bytes + moves[i].size > start)
            return true;
    }
    return false;
}

rdma_status_t rdmai_fence_let_go(rdma_t *ctx, uintptr_t start, uintptr_t end)
{
    const struct fence *fence = &ctx->fence;
    const struct moves moves = moves_of(&ctx->plan.lists);
    if (!ctx->fence_open || fence->carrier == batches_of(ctx) ||
        !(any_within(moves.sends, moves.nsends, start, end) ||
          any_within(moves.receives, moves.nreceives, start, end)))
        return RDMA_SUCCESS;
    for (struct wait wait = {0}; fence->step != FENCE_OVER;) /* which advances the fence */
        TRY(keep_waiting(&ctx->job, &wait, UNKNOWN_PID));
    return RDMA_SUCCESS;
}

static void set_fence_open(rdma_t *ctx, bool open)
{
    ctx->fence_open = open;
    ctx->open_pids = open ? 0 : (unsigned)ctx->job.nprocs;
    progress_count_fence(open);
}

static rdma_status_t begin(rdma_t *ctx)
{
    struct fence *fence = &ctx->fence;
    fence->step = FENCE_OVER; /* for the waits for a device that precede the post */
    fence->status = RDMA_SUCCESS;
    fence->entered = false;
    fence->tests = (struct wait){0};
    set_fence_open(ctx, true);
    return post_batches(ctx, VOTE_SPLIT);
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
    struct fence *fence = &ctx->fence;
    bool progress = false;
    TRY(rdmai_fence_advance(ctx, &progress));
    if (!fence->entered)
        TRY(rdmai_round_explain(
            &ctx->net, fence->round,
            rdmai_poll_missed(&ctx->job, &fence->tests, fence->round->awaited)));
    *ready = fence->entered;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_fence_test(rdma_t *ctx, int *ready)
{
    if (ready)
        *ready = 0;
    return ANYTIME_CALL(ctx, test(ctx, ready));
}

static rdma_status_t end(rdma_t *ctx)
{
    TRY(check_open(ctx));
    set_fence_open(ctx, false);
    TRY(recall_status(ctx));
    return complete(ctx);
}

rdma_status_t rdma_fence_end(rdma_t *ctx)
{
    return ANYTIME_CALL(ctx, OBSERVED(ctx, end(ctx)));
}
