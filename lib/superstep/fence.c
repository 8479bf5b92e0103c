/* The global fence. With only small puts it is one round: post, vote, apply. In full it is
 *
 *     batches -> [grants -> moves] -> plan -> answers -> [grants -> moves] -> moves -> apply
 *
 * where the steps in brackets deliver parcels that were too long for their round. Each step before
 * the last can be left and resumed, so a split fence goes on while its thread waits for other
 * things. */
#include "superstep/fence.h"
#include "context/context.h"
#include "superstep/schedule.h"
#include "superstep/strays.h"
#include "transport/agree.h"

/* `own` is the caller's vote. The parcels go only if that is success. */
static ALWAYS_INLINE rdma_status_t post_round(rdma_t *ctx, struct round *round, rdma_status_t own)
{
    struct fence *fence = ctx->fence;
    if (UNLIKELY(own))
        memcpy(fence->cause, ctx->job.cause, CAUSE_MAX);
    fence->step = FENCE_ROUND;
    fence->round = round;
    return post_consensus(&ctx->net, round, own);
}

/* Sends each partner its batch, and everybody our vote. Waits for no process. */
static ALWAYS_INLINE rdma_status_t post_batches(rdma_t *ctx, uint8_t flags)
{
    const rdma_status_t own = devices_possible(ctx) ? rdmai_devices_begin(ctx) : RDMA_SUCCESS;
    if (UNLIKELY(is_final(own)))
        return own;
    struct round *batches = round_start(&ctx->net, PHASE_FIRST);
    batches->consensus.call = CALL_FENCE;
    batches->consensus.flags = flags;
    rdmai_queue_pack(&ctx->queue, batches);
    if (UNLIKELY(ctx->abandoned.digest))
        rdmai_abandoned_consensus(ctx, &batches->consensus);
    DIAG(ctx, rdmai_diag_post(ctx, &batches->consensus));
    ctx->fence->carrier = batches;
    ctx->fence->status = RDMA_SUCCESS;
    return post_round(ctx, batches, own);
}

static struct round *batches_of(rdma_t *ctx)
{
    return &ctx->net.phases[PHASE_FIRST];
}

/* MPI's calls on windows block. RDMA_TRANSPORT=rma promises to use them, so there a split fence
 * rests after its first round. Under the other settings it does without them. */
static bool insists_on_windows(const rdma_t *ctx)
{
    return ctx->net.one_sided_only;
}

static bool is_split_anywhere(rdma_t *ctx)
{
    return batches_of(ctx)->consensus.flags & CONSENSUS_SPLIT;
}

static bool may_use_windows(rdma_t *ctx)
{
    return !is_split_anywhere(ctx) || insists_on_windows(ctx);
}

/* One region a fence may get a window: the one that the vote chose. */
static rdma_status_t open_wanted_window(rdma_t *ctx, const struct consensus *agreed)
{
    struct region *region = agreed->value ? region_at(&ctx->slots.global, agreed->value - 1) : NULL;
    if (!region || region->window != NO_WINDOW || !may_use_windows(ctx))
        return RDMA_SUCCESS;
    /* A process that never ends its split fence must be missed in a round, where that can be told.
     */
    if (is_split_anywhere(ctx))
        TRY(rdmai_run_round(&ctx->net, round_start(&ctx->net, PHASE_ANSWER), RDMA_SUCCESS));
    return rdmai_network_expose(&ctx->net, region->device ? NULL : region_base(region),
                                region->device ? 0 : region_size(region), &region->window);
}

/* The last step that can be refused. Its round also tells each process that its partners have
 * read the sources of small gets, and where their ends of the moves are. */
static rdma_status_t post_answers(rdma_t *ctx)
{
    const struct round *batches = batches_of(ctx);
    DIAG(ctx, rdmai_diag_arrived(ctx, batches));
    TRY(open_wanted_window(ctx, &batches->consensus));
    struct round *answers = round_start(&ctx->net, PHASE_ANSWER);
    ctx->fence->carrier = answers;
    return post_round(ctx, answers, rdmai_schedule(ctx, batches, answers));
}

static rdma_status_t post_cts(rdma_t *ctx)
{
    struct round *cts = round_start(&ctx->net, PHASE_CTS);
    return post_round(ctx, cts, rdmai_deferred_prepare(&ctx->net, ctx->fence->carrier, cts));
}

static struct rndv_set arranged_rndvs(rdma_t *ctx)
{
    return rndvs_of(ctx->fence->round->phase == PHASE_CTS ? &ctx->net.deferred.lists
                                                          : &ctx->schedule->lists);
}

static rdma_status_t start_rndvs(rdma_t *ctx, struct round *round)
{
    ctx->fence->step = FENCE_RNDVS;
    ctx->fence->round = round;
    const struct rndv_set rndvs = arranged_rndvs(ctx);
    TRY(rdmai_read_descriptors(&ctx->net, &rndvs, round));
    rdmai_rndvs_start(&ctx->net, &rndvs, may_use_windows(ctx));
    return RDMA_SUCCESS;
}

/* All the batches, or all the answers, are here. */
static ALWAYS_INLINE rdma_status_t after_eager(rdma_t *ctx)
{
    struct round *carrier = ctx->fence->carrier;
    if (carrier->phase == PHASE_ANSWER)
        return start_rndvs(ctx, carrier);
    if (carrier->consensus.flags & CONSENSUS_MORE)
        return post_answers(ctx);
    ctx->fence->step = FENCE_OVER;
    return RDMA_SUCCESS;
}

static COLD rdma_status_t after_refusal(rdma_t *ctx)
{
    struct fence *fence = ctx->fence;
    const struct consensus *consensus = &fence->round->consensus;
    if (consensus->flags & CONSENSUS_CALLS_DIFFER)
        return rdmai_explain_consensus(&ctx->job, consensus, RDMA_SUCCESS);
    fence->step = FENCE_CAUSE;
    return rdmai_cause_post(&ctx->job, consensus_culprit(consensus), fence->cause, &fence->request);
}

static ALWAYS_INLINE rdma_status_t after_round(rdma_t *ctx)
{
    struct round *round = ctx->fence->round;
    if (UNLIKELY(!is_accepted(&round->consensus)))
        return after_refusal(ctx);
    if (round->phase == PHASE_CTS)
        return start_rndvs(ctx, round);
    return UNLIKELY(round->consensus.flags & CONSENSUS_DEFERRED) ? post_cts(ctx) : after_eager(ctx);
}

static rdma_status_t after_cause(rdma_t *ctx)
{
    const struct consensus *consensus = &ctx->fence->round->consensus;
    rdmai_cause_adopt(&ctx->job, consensus_culprit(consensus), ctx->fence->cause);
    return consensus_status(consensus);
}

static rdma_status_t after_rndvs(rdma_t *ctx)
{
    if (ctx->fence->round->phase == PHASE_CTS) {
        rdmai_deferred_end(ctx->fence->carrier);
        return after_eager(ctx);
    }
    ctx->fence->step = FENCE_OVER;
    DIAG(ctx, rdmai_diag_moved(ctx));
    return RDMA_SUCCESS;
}

static rdma_status_t finish_step(rdma_t *ctx)
{
    struct fence *fence = ctx->fence;
    if (fence->step == FENCE_CAUSE) {
        TRY(rdmai_complete(&ctx->job, &fence->request));
        return after_cause(ctx);
    }
    if (fence->step == FENCE_ROUND) {
        TRY(rdmai_round_finish(&ctx->net, fence->round));
        return after_round(ctx);
    }
    const struct rndv_set rndvs = arranged_rndvs(ctx);
    TRY(rdmai_rndvs_finish(&ctx->net, &rndvs,
                           may_use_windows(ctx) ? &fence->round->consensus : NULL));
    return after_rndvs(ctx);
}

static ALWAYS_INLINE rdma_status_t complete(rdma_t *ctx)
{
    struct fence *fence = ctx->fence;
    struct round *batches = batches_of(ctx);
    if (LIKELY(fence->step == FENCE_ROUND && fence->round == batches)) {
        TRY(WAITED(ctx, rdmai_round_finish(&ctx->net, batches)));
        TRY(after_round(ctx));
    }
    while (fence->step != FENCE_OVER)
        TRY(finish_step(ctx));
    const bool scheduled = fence->carrier != batches;
    DIAG(ctx, scheduled ? rdmai_diag_resumed(ctx, batches) : rdmai_diag_arrived(ctx, batches));
    return rdmai_apply(ctx, batches, scheduled ? fence->carrier : NULL);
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
    return ctx->fence_open && !insists_on_windows(ctx) && !is_final(ctx->fence->status);
}

/* Sets `*done` if the step is over and the next has begun. */
static rdma_status_t poll_step(rdma_t *ctx, bool *progress, bool *done)
{
    struct fence *fence = ctx->fence;
    if (fence->step == FENCE_CAUSE) {
        int told = 0;
        TRY_MPI(&ctx->job, MPI_Test, &fence->request, &told, MPI_STATUS_IGNORE);
        return told ? after_cause(ctx) : RDMA_SUCCESS;
    }
    if (fence->step == FENCE_ROUND) {
        TRY(rdmai_round_poll(&ctx->net, fence->round, done));
        fence->entered |= *done;
        *done = *done && !(insists_on_windows(ctx) && is_accepted(&fence->round->consensus));
        return *done ? after_round(ctx) : RDMA_SUCCESS;
    }
    const struct rndv_set rndvs = arranged_rndvs(ctx);
    int awaited = UNKNOWN_PID;
    TRY(rdmai_rndvs_advance(&ctx->net, &rndvs, progress, &awaited));
    *done = awaited == UNKNOWN_PID;
    return *done ? after_rndvs(ctx) : RDMA_SUCCESS;
}

static rdma_status_t poll_steps(rdma_t *ctx, bool *progress)
{
    for (bool done = true; done && ctx->fence->step != FENCE_OVER; *progress |= done) {
        done = false;
        TRY(poll_step(ctx, progress, &done));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t recall_status(rdma_t *ctx)
{
    const struct fence *fence = ctx->fence;
    return fence->status ? FAIL(&ctx->job, fence->status, "%s", fence->cause) : RDMA_SUCCESS;
}

rdma_status_t rdmai_fence_advance(rdma_t *ctx, bool *progress)
{
    struct fence *fence = ctx->fence;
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

static bool any_within(const struct rendezvous *rndvs, size_t count, uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < count; i++) {
        if ((uintptr_t)rndvs[i].bytes < end && (uintptr_t)rndvs[i].bytes + rndvs[i].size > start)
            return true;
    }
    return false;
}

rdma_status_t rdmai_fence_let_go(rdma_t *ctx, uintptr_t start, uintptr_t end)
{
    const struct fence *fence = ctx->fence;
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    if (!ctx->fence_open || fence->carrier == batches_of(ctx) ||
        !(any_within(rndvs.sends, rndvs.nsends, start, end) ||
          any_within(rndvs.receives, rndvs.nreceives, start, end)))
        return RDMA_SUCCESS;
    for (struct wait wait = {0}; fence->step != FENCE_OVER;) /* which advances the fence */
        TRY(keep_waiting(&ctx->job, &wait, UNKNOWN_PID));
    return RDMA_SUCCESS;
}

static void set_fence_open(rdma_t *ctx, bool open)
{
    ctx->fence_open = open;
    ctx->open_pids = open ? 0 : (unsigned)ctx->job.nprocs;
    count_open_fence(open);
}

static rdma_status_t begin(rdma_t *ctx)
{
    struct fence *fence = ctx->fence;
    fence->step = FENCE_OVER; /* for the waits for a device that precede the post */
    fence->status = RDMA_SUCCESS;
    fence->entered = false;
    fence->tests = (struct wait){0};
    set_fence_open(ctx, true);
    return post_batches(ctx, CONSENSUS_SPLIT);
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
    struct fence *fence = ctx->fence;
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
