#include "superstep/fence.h"

#include "collective/collective.h"
#include "superstep/events.h"
#include "superstep/peers.h"
#include "superstep/replies.h"
#include "superstep/schedule.h"
#include "superstep/strays.h"
#include "superstep/superstep.h"
#include "transport/agree.h"
#include "transport/phase.h"

/* Waits until all batches have arrived. This is where a process waits for a late one, so the
 * diagnostics time it. */
static ALWAYS_INLINE rdma_status_t finish_batches(rdma_t *ctx, struct round *batches)
{
    if (ctx->peer_fence_open)
        return WAITED(ctx, rdmai_peers_finish_batches(ctx, batches));
    if (ctx->net.phase.round == batches) {
        TRY(WAITED(ctx, rdmai_round_finish(&ctx->net, batches)));
        if (LIKELY(has_delivered(batches)))
            return RDMA_SUCCESS;
    }
    return rdmai_phase_finish(&ctx->net);
}

static rdma_status_t finish_answers(rdma_t *ctx)
{
    return ctx->peer_fence_open ? rdmai_peers_finish_answers(ctx, &ctx->net.round_of[PHASE_ANSWER])
                                : rdmai_phase_finish(&ctx->net);
}

static rdma_status_t poll_phase(rdma_t *ctx, bool *progress, bool *done)
{
    return ctx->peer_fence_open ? rdmai_peers_poll(ctx, progress, done)
                                : rdmai_phase_poll(&ctx->net, progress, done);
}

/* Whether the caller has no thread queues, no messages to fill in and no collectives. The steps
 * below take this as the constant `plain`, so that such a fence has no code for those. */
static ALWAYS_INLINE bool is_plain_fence(const rdma_t *ctx)
{
    return !needs_merge(&ctx->queue) && !has_collectives(ctx);
}

static NEVER_INLINE rdma_status_t merge_queues(rdma_t *ctx)
{
    if (ctx->queue.next)
        TRY(rdmai_threads_pause(ctx));
    return rdmai_queue_merge(&ctx->queue);
}

/* The fence is over, whether or not it was refused. Gives `status`. */
static ALWAYS_INLINE rdma_status_t release_threads(rdma_t *ctx, rdma_status_t status)
{
    if (UNLIKELY(ctx->queue.next) && !is_final(status)) {
        rdmai_queue_unmerge(&ctx->queue);
        rdmai_threads_resume(ctx);
    }
    return status;
}

/* Sends each partner its batch. Waits for no process. */
static ALWAYS_INLINE rdma_status_t post_batches(rdma_t *ctx, bool among_peers, bool plain)
{
    rdma_status_t own = !plain && needs_merge(&ctx->queue) ? merge_queues(ctx) : RDMA_SUCCESS;
    bool offers = false;
    if (devices_possible(ctx) && !own) {
        bool offered = false; /* so that `offers` stays in a register */
        own = rdmai_devices_begin(ctx, &offered);
        offers = offered;
    }
    if (!plain && among_peers && has_collectives(ctx) && !own)
        own = rdmai_collectives_capture(ctx);
    if (UNLIKELY(own) && (among_peers || is_final(own)))
        return own;
    ctx->peer_fence_open = among_peers;
    ctx->fence->scheduled = false;
    const bool mapped = !UNLIKELY(ctx->diag) || rdmai_emit_posting(ctx);
    if (among_peers) /* these leave straight from the queue, so the rest is done while they travel
                      */
        TRY(rdmai_peers_post_batches(ctx));
    struct round *batches = round_start(&ctx->net, PHASE_FIRST);
    rdmai_queue_pack(&ctx->queue, batches);
    if (among_peers) {
        ctx->fence->step = FENCE_BATCHES;
        return RDMA_SUCCESS;
    }
    batches->consensus.call = CALL_FENCE;
    batches->consensus.flags |= ctx->fence_open ? CONSENSUS_SPLIT : 0;
    /* Only a fence with a schedule can be refused once it is known what the batches touch. Its
     * round also tells whether an offer of the outbox was accepted. */
    batches->consensus.flags |= mapped && !offers ? 0 : CONSENSUS_MORE;
    if (UNLIKELY(ctx->abandoned.digest))
        rdmai_abandoned_consensus(ctx, &batches->consensus);
    own = plain ? own : collectives_post(ctx, batches, own);
    if (UNLIKELY(is_final(own)))
        return own;
    ctx->fence->step = FENCE_BATCHES; /* no sooner, as a wait for the device would advance it */
    return phase_post(&ctx->net, batches, own, NULL);
}

/* In each global fence, one region may get a window: the one that the consensus chose. */
static rdma_status_t open_wanted_window(rdma_t *ctx, const struct consensus *agreed)
{
    struct region *region = agreed->value ? region_at(&ctx->slots.global, agreed->value - 1) : NULL;
    if (!region || region->window != NO_WINDOW || !may_use_windows(&ctx->net))
        return RDMA_SUCCESS;
    /* Creating a window blocks in MPI, where no deadlock can be found. So first wait in a round for
     * any process that never ends its split fence. */
    if (agreed->flags & CONSENSUS_SPLIT)
        TRY(rdmai_run_round(&ctx->net, round_start(&ctx->net, PHASE_ANSWER), RDMA_SUCCESS));
    return rdmai_network_expose(&ctx->net, region->device ? NULL : region_base(region),
                                region->device ? 0 : region_size(region), &region->window);
}

/* Makes the schedule, which is the last step that can be refused, and sends the answers. An answer
 * also tells its receiver that the sources of its eager gets have been read, and carries the
 * descriptors of the sender's ends of the rendezvous. */
static rdma_status_t post_answers(rdma_t *ctx, const struct round *batches)
{
    if (!ctx->peer_fence_open)
        TRY(open_wanted_window(ctx, &batches->consensus));
    else if (UNLIKELY(ctx->fence->released))
        TRY(rdmai_peers_check_released(ctx, batches));
    struct round *answers = round_start(&ctx->net, PHASE_ANSWER);
    const rdma_status_t own = rdmai_schedule(ctx, batches, answers);
    if (ctx->peer_fence_open) /* a peer fence has no consensus to carry a refusal */
        TRY(own ? own : rdmai_peers_post_answers(ctx, answers));
    else
        TRY(phase_post(&ctx->net, answers, own, &ctx->schedule->lists));
    ctx->fence->step = FENCE_ANSWERS;
    ctx->fence->scheduled = true;
    return RDMA_SUCCESS;
}

/* Whether the schedule, the peers or large collectives may reach the caller's memory before apply.
 */
static bool schedule_reaches_caller(const rdma_t *ctx, const struct round *batches)
{
    return batches->in.count + batches->out.count > 0 ||
           (!ctx->peer_fence_open && has_collectives(ctx));
}

/* Whether the rest of the fence writes memory that the caller's device work may use, or takes it
 * away, as it does the last messages and scratch memory. A get has a schedule, which has waited. */
static bool apply_reaches_caller(const rdma_t *ctx, const struct round *batches)
{
    bool reaches =
        batches->in.count + ctx->inbox.count > 0 || (!ctx->peer_fence_open && has_collectives(ctx));
    for (const struct queue *queue = &ctx->queue; queue; queue = queue->next)
        reaches |= queue->scratch.chunk.used > 0;
    return reaches;
}

/* For a fence that has a stream. Clears `*done` if it would have to wait, and may not. */
static COLD rdma_status_t follow_before_schedule(rdma_t *ctx, const struct round *batches,
                                                 bool may_wait, bool *done)
{
    if (!schedule_reaches_caller(ctx, batches))
        return RDMA_SUCCESS;
    return may_wait ? follow_stream(ctx) : test_caller_work(&ctx->job, &ctx->devices.caller, done);
}

/* Takes the fence to FENCE_APPLY. If `progress` is not NULL, goes only as far as it can without
 * waiting. */
static ALWAYS_INLINE rdma_status_t take_steps(rdma_t *ctx, bool *progress, bool plain)
{
    struct fence *fence = ctx->fence;
    struct round *batches = &ctx->net.round_of[PHASE_FIRST];
    bool done = true;
    if (LIKELY(fence->step == FENCE_BATCHES)) {
        const rdma_status_t status =
            progress ? poll_phase(ctx, progress, &done) : finish_batches(ctx, batches);
        if (UNLIKELY(status)) {
            if (ctx->peer_fence_open || !rdmai_collectives_differ(ctx, batches, status))
                return status;
            fence->step = FENCE_COLLECTIVES;
        } else if (done) {
            fence->step = batches->consensus.flags & CONSENSUS_MORE ? FENCE_SCHEDULE
                          : !plain && has_collectives_to_run(ctx)   ? FENCE_COLLECTIVES
                                                                    : FENCE_APPLY;
        }
        if (fence->step == FENCE_SCHEDULE)
            DIAG(ctx, rdmai_emit_arrived(ctx));
    }
    if (fence->step == FENCE_SCHEDULE) {
        if (UNLIKELY(ctx->devices.caller.stream))
            TRY(follow_before_schedule(ctx, batches, !progress, &done));
        if (done)
            TRY(post_answers(ctx, batches));
    }
    if (fence->step == FENCE_ANSWERS) {
        TRY(progress ? poll_phase(ctx, progress, &done) : finish_answers(ctx));
        fence->step = done ? FENCE_COLLECTIVES : FENCE_ANSWERS;
    }
    if (fence->step == FENCE_COLLECTIVES) {
        if (!ctx->peer_fence_open && has_collectives_to_run(ctx))
            TRY(rdmai_collectives_run(ctx, progress, &done));
        fence->step = done ? FENCE_APPLY : FENCE_COLLECTIVES;
        if (done && fence->scheduled)
            DIAG(ctx, rdmai_diag_rndvs_done(ctx->diag, ctx->fence_open));
    }
    return RDMA_SUCCESS;
}

/* Sends each pid the results of its atomics, and waits for the caller's own. */
static rdma_status_t exchange_results(rdma_t *ctx, const struct round *batches,
                                      struct round *results)
{
    char *bytes = ctx->schedule->results.bytes;
    ctx->fence->step = FENCE_RESULTS;
    for (size_t i = 0; i < batches->in.count; i++) {
        const int pid = batches->in.items[i].pid;
        const size_t size = ctx->schedule->from[pid].result_size;
        if (size == 0)
            continue;
        eager_add(&results->out, pid, bytes, size)->has_data = true;
        bytes += size;
    }
    return ctx->peer_fence_open ? rdmai_peers_exchange_results(ctx, results)
                                : rdmai_run_round(&ctx->net, results, RDMA_SUCCESS);
}

/* Writes the results of the caller's atomics and collectives, in call order. */
static NEVER_INLINE rdma_status_t write_results(rdma_t *ctx, bool has_atomics)
{
    struct reply_walk atomics = {0};
    if (has_atomics) {
        struct round *results = round_start(&ctx->net, PHASE_RESULT);
        TRY(exchange_results(ctx, &ctx->net.round_of[PHASE_FIRST], results));
        TRY(rdmai_replies_open(ctx, results, &atomics));
    }
    const bool writes_atomics = has_atomics && !ctx->queue.spoiled;
    for (size_t i = 0; !ctx->peer_fence_open && i < count_collectives(ctx); i++) {
        if (writes_atomics)
            rdmai_replies_write(ctx, &atomics, collective_at(ctx, i)->results_before);
        rdmai_collective_complete(ctx, i);
    }
    if (writes_atomics)
        rdmai_replies_write(ctx, &atomics, ctx->queue.results.used);
    return finish_device_writes(ctx);
}

static ALWAYS_INLINE rdma_status_t complete(rdma_t *ctx, bool plain)
{
    TRY(take_steps(ctx, NULL, plain));
    const struct round *answers = ctx->fence->scheduled ? &ctx->net.round_of[PHASE_ANSWER] : NULL;
    const bool has_atomics = answers && answers->consensus.flags & CONSENSUS_MORE;
    rdma_status_t dropped = RDMA_SUCCESS;
    DIAG(ctx, answers ? rdmai_diag_applying(ctx->diag) : rdmai_emit_arrived(ctx));
    if (UNLIKELY(ctx->devices.caller.stream) &&
        apply_reaches_caller(ctx, &ctx->net.round_of[PHASE_FIRST]))
        TRY(follow_stream(ctx));
    TRY(rdmai_apply(ctx, &ctx->net.round_of[PHASE_FIRST], answers, &dropped));
    if (has_atomics || (!plain && has_collectives(ctx)))
        TRY(as_final(write_results(ctx, has_atomics)));
    DIAG(ctx, rdmai_emit_applied(ctx, answers != NULL));
    if (!plain && has_collectives(ctx) && !ctx->peer_fence_open)
        dropped = rdmai_collectives_end(ctx, dropped);
    end_superstep(ctx, true);
    count_step(ctx, true);
    return dropped;
}

static NEVER_INLINE rdma_status_t full_fence(rdma_t *ctx)
{
    TRY(post_batches(ctx, false, false));
    return release_threads(ctx, complete(ctx, false));
}

static rdma_status_t fence(rdma_t *ctx)
{
    if (!is_plain_fence(ctx))
        return full_fence(ctx);
    TRY(post_batches(ctx, false, true));
    return complete(ctx, true);
}

rdma_status_t rdma_fence(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, OBSERVED(ctx, fence(ctx)));
}

/* Checks the list of a new peer fence, or of one that goes on after it has run out of memory. */
static ALWAYS_INLINE rdma_status_t take_peers(rdma_t *ctx, const int *pids, int count)
{
    return UNLIKELY(ctx->peer_fence_open) ? rdmai_peers_check_same(ctx, pids, count)
                                          : rdmai_peers_list(ctx, pids, count);
}

static rdma_status_t post_to_peers(rdma_t *ctx)
{
    if (UNLIKELY(ctx->peer_fence_open))
        return RDMA_SUCCESS;
    ctx->fence->released = false;
    const rdma_status_t posted = post_batches(ctx, true, false);
    return UNLIKELY(posted) ? release_threads(ctx, posted) : RDMA_SUCCESS;
}

/* The peers cannot be told that a fence has stopped halfway. So it stays open if memory was short,
 * and any other cause is final. A fence that has only dropped a transfer is complete. */
static ALWAYS_INLINE rdma_status_t close_peers(rdma_t *ctx, rdma_status_t status)
{
    ctx->peer_fence_open = status == RDMA_ERR_NO_MEMORY;
    allow_transfers(ctx, !ctx->peer_fence_open);
    if (ctx->peer_fence_open)
        return status;
    if (status != RDMA_ERR_UNREGISTERED && status != RDMA_ERR_BUSY) /* memory was released */
        status = as_final(status);
    else if (ctx->fence->step < FENCE_APPLY) /* the peers wait for answers that cannot come */
        status = ERR_DEADLOCK;
    rdmai_peers_end(ctx, status);
    return release_threads(ctx, status);
}

static rdma_status_t fence_peers(rdma_t *ctx, const int *pids, int count)
{
    TRY(take_peers(ctx, pids, count));
    TRY(post_to_peers(ctx));
    return close_peers(ctx, complete(ctx, false));
}

rdma_status_t rdma_fence_peers(rdma_t *ctx, const int *pids, int count)
{
    return GUARDED_CALL(ctx, __func__, !ctx->fence_open, report_status,
                        OBSERVED(ctx, fence_peers(ctx, pids, count)));
}

bool rdmai_fence_runs_unattended(const rdma_t *ctx)
{
    return ctx->fence_open && !ctx->peer_fence_open && !ctx->net.one_sided_only &&
           !is_final(ctx->fence->status);
}

bool rdmai_peer_fence_runs_unattended(const rdma_t *ctx)
{
    return ctx->fence_open && ctx->peer_fence_open && !ctx->fence->status;
}

/* Whether a split fence has done all that it can before rdma_fence_end. */
static bool has_halted(const struct fence *fence)
{
    return fence->step == FENCE_APPLY || fence->status;
}

static rdma_status_t recall_status(rdma_t *ctx)
{
    const struct fence *fence = ctx->fence;
    return fence->status ? FAIL(&ctx->job, fence->status, "%s", fence->cause) : RDMA_SUCCESS;
}

/* A peer fence that fails stays at its step, from which it may be called again. */
static rdma_status_t poll_fence(rdma_t *ctx, bool *progress)
{
    bool done = false;
    const rdma_status_t status = ctx->fence->step == FENCE_APPLY
                                     ? rdmai_peers_poll(ctx, progress, &done)
                                     : take_steps(ctx, progress, false);
    if (status && !ctx->peer_fence_open)
        ctx->fence->step = FENCE_APPLY;
    else if (is_final(status))
        rdmai_peers_end(ctx, status);
    return status;
}

static bool has_steps_left(const rdma_t *ctx)
{
    const bool takes_results = rdmai_peer_fence_runs_unattended(ctx) && ctx->fence->scheduled &&
                               ctx->queue.results.used > 0;
    return !has_halted(ctx->fence) || takes_results;
}

/* Calls on windows block, so a fence that needs them stops once all processes have met. */
bool rdmai_fence_can_advance(const rdma_t *ctx)
{
    const bool needs_windows = ctx->net.one_sided_only && !ctx->peer_fence_open;
    return ctx->fence_open && has_steps_left(ctx) && !(needs_windows && rdmai_fence_has_met(ctx));
}

rdma_status_t rdmai_fence_advance(rdma_t *ctx, bool *progress)
{
    struct fence *fence = ctx->fence;
    struct job *job = &ctx->job;
    if (!fence->advancing && has_steps_left(ctx)) {
        /* The call that is waiting may have a refusal of its own to report afterwards. */
        char cause[CAUSE_MAX];
        const int awaited = job->last_awaited;
        memcpy(cause, job->cause, CAUSE_MAX);
        fence->advancing = true;
        fence->status = poll_fence(ctx, progress);
        fence->advancing = false;
        if (fence->status)
            memcpy(fence->cause, job->cause, CAUSE_MAX);
        memcpy(job->cause, cause, CAUSE_MAX);
        job->last_awaited = awaited;
    }
    return is_final(fence->status) ? recall_status(ctx) : RDMA_SUCCESS;
}

static bool any_within(const struct buffer *rndvs, uintptr_t start, uintptr_t end)
{
    BUFFER_EACH (rndvs, struct rendezvous, rndv) {
        if (rndv_meets(rndv, start, end))
            return true;
    }
    return false;
}

rdma_status_t rdmai_fence_let_go(rdma_t *ctx, uintptr_t start, uintptr_t end)
{
    struct fence *fence = ctx->fence;
    const struct rndv_lists *lists = &ctx->schedule->lists;
    fence->released = true;
    if (!ctx->fence_open || !fence->scheduled ||
        !(any_within(&lists->sends, start, end) || any_within(&lists->receives, start, end) ||
          rdmai_collectives_use(ctx, start, end)))
        return RDMA_SUCCESS;
    for (struct wait wait = {0}; !has_halted(fence);) /* keep_waiting advances it */
        TRY(keep_waiting(&ctx->job, &wait, UNKNOWN_PID));
    return RDMA_SUCCESS;
}

static void set_fence_open(rdma_t *ctx, bool open)
{
    ctx->fence_open = open;
    allow_transfers(ctx, !open);
    count_open_fence(open);
}

static void open_split(rdma_t *ctx, enum wait_kind tests)
{
    struct fence *fence = ctx->fence;
    if (!ctx->peer_fence_open) /* post_batches may wait for the device, with nothing to advance */
        fence->step = FENCE_APPLY;
    fence->status = RDMA_SUCCESS;
    fence->tests = (struct wait){.kind = tests};
    set_fence_open(ctx, true);
}

static rdma_status_t begin(rdma_t *ctx)
{
    open_split(ctx, WAIT_OTHER);
    TRY(post_batches(ctx, false, false));
    lend_context(ctx);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_fence_begin(rdma_t *ctx)
{
    return PUBLIC_CALL(ctx, OBSERVED(ctx, begin(ctx)));
}

/* Until its batches have left, a peer fence concerns nobody else, so a refusal leaves none open. */
static rdma_status_t begin_peers(rdma_t *ctx, const int *pids, int count)
{
    TRY(take_peers(ctx, pids, count));
    open_split(ctx, WAIT_TEST);
    const rdma_status_t posted = post_to_peers(ctx);
    if (UNLIKELY(posted))
        set_fence_open(ctx, false);
    else
        lend_context(ctx);
    return posted;
}

rdma_status_t rdma_fence_peers_begin(rdma_t *ctx, const int *pids, int count)
{
    return GUARDED_CALL(ctx, __func__, !ctx->fence_open, report_status,
                        OBSERVED(ctx, begin_peers(ctx, pids, count)));
}

static rdma_status_t check_open(rdma_t *ctx)
{
    if (!ctx->fence_open)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "no fence is open; call rdma_fence_begin first");
    return RDMA_SUCCESS;
}

bool rdmai_fence_has_met(const rdma_t *ctx)
{
    return ctx->fence->step != FENCE_BATCHES ||
           (ctx->peer_fence_open ? ctx->fence->status != RDMA_SUCCESS : ctx->net.phase.met);
}

static rdma_status_t miss_poll(rdma_t *ctx)
{
    const struct round *batches = &ctx->net.round_of[PHASE_FIRST];
    struct wait *tests = &ctx->fence->tests;
    if (ctx->peer_fence_open)
        return rdmai_peers_explain(ctx, rdmai_poll_missed(&ctx->job, tests, UNKNOWN_PID));
    return rdmai_round_explain(&ctx->net, batches,
                               rdmai_poll_missed(&ctx->job, tests, batches->awaited));
}

static rdma_status_t test(rdma_t *ctx, int *ready)
{
    if (!ready)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "ready is NULL");
    TRY(check_open(ctx));
    bool progress = false;
    TRY(rdmai_fence_advance(ctx, &progress));
    if (!rdmai_fence_has_met(ctx))
        TRY(miss_poll(ctx));
    *ready = rdmai_fence_has_met(ctx);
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
    const rdma_status_t status = ctx->fence->status ? recall_status(ctx) : complete(ctx, false);
    return ctx->peer_fence_open ? close_peers(ctx, status) : release_threads(ctx, status);
}

rdma_status_t rdma_fence_end(rdma_t *ctx)
{
    return ANYTIME_CALL(ctx, OBSERVED(ctx, end(ctx)));
}
