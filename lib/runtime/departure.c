#include "runtime/departure.h"

#include "mpi/init.h"
#include "registration/abandon.h"
#include "runtime/mpi_life.h"
#include "superstep/fence.h"
#include "transport/agree.h"

#include <pthread.h>

/* In a consensus to finalize, the subject of a process that only announces that it has left. */
enum { ANNOUNCES = 1 };

/* The lock guards this list of the process's contexts, their `claimed`, and the `state` of those
 * that are not claimed. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rdma_t *contexts;

/* How many contexts are LEFT or ANNOUNCED. Only a hint: it spares waits a search. */
static atomic_int unanswered;

void rdmai_departure_list(rdma_t *ctx)
{
    pthread_mutex_lock(&lock);
    ctx->departure->next = contexts;
    contexts = ctx;
    pthread_mutex_unlock(&lock);
}

static void unlist_and_free(rdma_t *ctx)
{
    pthread_mutex_lock(&lock);
    rdma_t **link = &contexts;
    while (*link != ctx)
        link = &(*link)->departure->next;
    *link = ctx->departure->next;
    pthread_mutex_unlock(&lock);
    rdmai_context_free(ctx);
}

static bool start_visit(rdma_t *ctx)
{
    if (ctx->departure->claimed ||
        !(rdmai_is_progress_thread() ? rdmai_guard_borrow : rdmai_guard_visit)(&ctx->guard))
        return false;
    const bool works = !ctx->failure && ctx->job.context;
    if (!works)
        rdmai_guard_end_visit(&ctx->guard);
    return works;
}

/* Only the thread that used a context last frees it, so it stays in the list during a visit. */
rdma_t *rdmai_visit_next(rdma_t *last)
{
    pthread_mutex_lock(&lock);
    rdma_t *next = last ? last->departure->next : contexts;
    while (next && !start_visit(next))
        next = next->departure->next;
    if (last)
        rdmai_guard_end_visit(&last->guard);
    pthread_mutex_unlock(&lock);
    return next;
}

static void set_claimed(rdma_t *ctx, bool claimed)
{
    pthread_mutex_lock(&lock);
    ctx->departure->claimed = claimed;
    pthread_mutex_unlock(&lock);
}

/* Of the contexts that this process has left, claims the one with the next higher identity. */
static rdma_t *claim_next(int64_t identity)
{
    rdma_t *next = NULL;
    pthread_mutex_lock(&lock);
    for (rdma_t *ctx = contexts; ctx; ctx = ctx->departure->next) {
        const struct departure *it = ctx->departure;
        if (!it->claimed && it->state != PRESENT && !ctx->failure && it->identity > identity &&
            (!next || it->identity < next->departure->identity))
            next = ctx;
    }
    if (next)
        next->departure->claimed = true;
    pthread_mutex_unlock(&lock);
    return next;
}

static void ignore_error(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
}

/* Runs `step` on a claimed context as if it were a call of rdma_finalize. The user has left, and
 * the error handler may be gone too. So any error is final, and is kept for the exit to report. */
static void run_step(rdma_t *ctx, rdma_status_t (*step)(rdma_t *ctx))
{
    if (ctx->failure)
        return;
    const rdma_error_handler_t handler = ctx->handler;
    ctx->handler = ignore_error;
    const char *const call = "rdma_finalize";
    enter(ctx, call);
    const rdma_status_t status = leave(ctx, call, step(ctx));
    if (status && !ctx->failure)
        rdmai_report(ctx, call, status);
    ctx->failure = ctx->failure ? ctx->failure : status;
    if (ctx->failure)
        rdmai_threads_fail(ctx);
    ctx->handler = handler;
}

static bool any_channel(const rdma_t *ctx, bool (*test)(const struct channel *channel))
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        if (channel_at(ctx, i) && test(channel_at(ctx, i)))
            return true;
    }
    return false;
}

static bool is_in_flight(const struct channel *channel)
{
    return channel->in_flight;
}

/* Collective. The merged value tells whether any process has an exchange in flight. */
static rdma_status_t agree_to_close(rdma_t *ctx, rdma_status_t own, struct consensus *consensus)
{
    *consensus = (struct consensus){.call = CALL_FINALIZE,
                                    .value = any_channel(ctx, is_in_flight),
                                    .flags = rdmai_unmap_all_flag(ctx)};
    return rdmai_agree(&ctx->net, consensus, own);
}

/* Collective, after agree_to_close. */
static rdma_status_t close_agreed(rdma_t *ctx, const struct consensus *consensus, bool frees_plans)
{
    for (size_t i = 0; consensus->value && i < count_channels(ctx); i++) {
        if (channel_at(ctx, i))
            TRY(rdmai_channel_drain(ctx, channel_at(ctx, i)));
    }
    allow_transfers(ctx, false);
    rdmai_threads_drop_views(ctx);
    TRY(DIAG_STATUS(ctx, rdmai_diag_finish(ctx->diag)));
    TRY(rdmai_unmap_all(ctx, consensus));
    if (frees_plans)
        rdmai_channels_release_all(ctx);
    return rdmai_context_close(ctx);
}

static rdma_status_t announce(rdma_t *ctx)
{
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    round->consensus =
        (struct consensus){.call = CALL_FINALIZE, .subject = ANNOUNCES, .flags = CONSENSUS_LEAVING};
    ctx->departure->state = ANNOUNCED;
    return rdmai_round_post(&ctx->net, round);
}

/* After the announcement's round. If it was refused, some process is still in another call. */
static rdma_status_t end_announcement(rdma_t *ctx)
{
    const struct consensus *consensus = &ctx->net.round_of[PHASE_FIRST].consensus;
    const rdma_status_t status = consensus_outcome(&ctx->job, consensus, RDMA_SUCCESS);
    if (status)
        return is_final(status) ? status : announce(ctx);
    ctx->departure->state = ALL_LEFT;
    atomic_fetch_sub_explicit(&unanswered, 1, memory_order_relaxed);
    return RDMA_SUCCESS;
}

static rdma_status_t start_leaving(rdma_t *ctx)
{
    TRY(rdmai_channels_flush(ctx));
    if (ctx->peer_fence_open && !ctx->fence_open)
        return FAIL(&ctx->job, RDMA_ERR_BUSY, "a peer fence is unfinished");
    if (!ctx->fence_open)
        return announce(ctx);
    TRY(rdmai_fence_let_go(ctx, 0, UINTPTR_MAX));
    rdmai_abandon_memory(ctx);
    return RDMA_SUCCESS;
}

/* The steps of leaving nest public calls, and run outside any, so the progress thread stays out. */
static void take_back(rdma_t *ctx)
{
    if (rdmai_guard_recall(&ctx->guard)) {
        rdmai_progress_thread_return(&ctx->guard);
        rdmai_guard_end_visit(&ctx->guard);
    }
}

void rdmai_take_back_all(void)
{
    for (rdma_t *ctx = contexts; ctx; ctx = ctx->departure->next)
        take_back(ctx);
}

static void leave_alone(rdma_t *ctx)
{
    set_claimed(ctx, true);
    ctx->departure->state = LEFT;
    atomic_fetch_add_explicit(&unanswered, 1, memory_order_relaxed);
    run_step(ctx, start_leaving);
    set_claimed(ctx, false);
}

/* Ignores a refusal of the fence, which concerns only the processes that stay. */
static rdma_status_t end_fence(rdma_t *ctx)
{
    const char *call = ctx->call;
    rdma_fence_end(ctx);
    ctx->call = call;
    return ctx->failure ? ctx->failure : start_leaving(ctx);
}

/* Waits until all processes have left, and then until all have come to close the context. Between
 * the two they may do anything for any time, so the second wait has no timeout. */
static rdma_status_t await_others(rdma_t *ctx, struct consensus *consensus)
{
    if (ctx->departure->state == LEFT)
        TRY(end_fence(ctx));
    while (ctx->departure->state == ANNOUNCED) {
        TRY(rdmai_round_finish(&ctx->net, &ctx->net.round_of[PHASE_FIRST]));
        TRY(end_announcement(ctx));
    }
    ctx->job.settings.value[SETTING_TIMEOUT] = 0;
    TRY(agree_to_close(ctx, RDMA_SUCCESS, consensus));
    return rdmai_departures_settle(&ctx->job, ctx->job.comm);
}

/* Collective. Closes a context that this process has left. Unless it is abandoned, the user may
 * still hold its plans, so they are kept in order to refuse later calls. */
static rdma_status_t close_left(rdma_t *ctx)
{
    if (ctx->departure->state == CLOSED)
        return RDMA_SUCCESS;
    struct consensus consensus = {0};
    ctx->job.drives_departures = true;
    const rdma_status_t status = await_others(ctx, &consensus);
    ctx->job.drives_departures = false;
    TRY(status);
    TRY(close_agreed(ctx, &consensus, ctx->departure->abandoned));
    ctx->departure->state = CLOSED;
    return RDMA_SUCCESS;
}

/* Moves along the open fence or the announcement of a context that this process has left. */
static rdma_status_t poll_left(rdma_t *ctx)
{
    bool progress = false;
    bool done = false;
    if (ctx->departure->state == LEFT)
        TRY(rdmai_fence_advance(ctx, &progress));
    if (ctx->departure->state == ANNOUNCED)
        TRY(rdmai_round_poll(&ctx->net, &ctx->net.round_of[PHASE_FIRST], &done));
    return done ? end_announcement(ctx) : RDMA_SUCCESS;
}

/* Also ends a fence that lacks only its last step. */
static rdma_status_t answer(rdma_t *ctx)
{
    TRY(poll_left(ctx));
    if (ctx->departure->state != LEFT || ctx->fence->step != FENCE_APPLY)
        return RDMA_SUCCESS;
    TRY(end_fence(ctx));
    return poll_left(ctx);
}

/* The same, but it ends a split fence that all processes have entered, which may wait. A peer
 * fence could then fail for good. It is left to halt instead, so that its peers' probes are
 * answered. */
static rdma_status_t advance(rdma_t *ctx)
{
    int ready = 0;
    if (ctx->departure->state == LEFT && !ctx->peer_fence_open &&
        rdma_fence_test(ctx, &ready) == RDMA_SUCCESS && ready)
        TRY(end_fence(ctx));
    return answer(ctx);
}

static void run_step_on_all_left(rdma_status_t (*step)(rdma_t *ctx))
{
    int64_t identity = 0;
    for (rdma_t *ctx; (ctx = claim_next(identity)); set_claimed(ctx, false)) {
        identity = ctx->departure->identity;
        run_step(ctx, step);
    }
}

void rdmai_departures_advance(bool may_wait)
{
    if (may_wait || atomic_load_explicit(&unanswered, memory_order_relaxed) > 0)
        run_step_on_all_left(may_wait ? advance : answer);
}

/* Gives whether `advance` would end the fence of any of them. */
static bool poll_all_left(void)
{
    bool found = false;
    int64_t identity = 0;
    for (rdma_t *ctx; (ctx = claim_next(identity)); set_claimed(ctx, false)) {
        identity = ctx->departure->identity;
        run_step(ctx, poll_left);
        found |=
            ctx->departure->state == LEFT &&
            (ctx->peer_fence_open ? ctx->fence->step == FENCE_APPLY : rdmai_fence_has_met(ctx));
    }
    return found;
}

/* Whoever is ending a fence holds up the barrier, and may need the others to end theirs. A process
 * asks for another round before it does so, and thus nobody is still at it after the last. */
rdma_status_t rdmai_departures_settle(struct job *job, MPI_Comm comm)
{
    for (int64_t again = 1; again;) {
        MPI_Request barrier;
        TRY_MPI(job, MPI_Ibarrier, comm, &barrier);
        job->drives_departures = false;
        int met = 0;
        for (struct wait wait = {0}; !met && !poll_all_left();) {
            TRY(keep_waiting(job, &wait, UNKNOWN_PID));
            TRY_MPI(job, MPI_Test, &barrier, &met, MPI_STATUS_IGNORE);
        }
        again = job->drives_departures = !met;
        TRY(rdmai_allreduce(job, comm, &again, 1, MPI_MAX));
        if (!met)
            rdmai_departures_advance(true);
        TRY(rdmai_complete(job, &barrier));
    }
    return RDMA_SUCCESS;
}

static bool has_device_buffers(const struct channel *channel)
{
    return channel->device_buffers;
}

static rdma_status_t close_if_on_device(rdma_t *ctx)
{
    return has_devices(ctx) || any_channel(ctx, has_device_buffers) ? close_left(ctx)
                                                                    : RDMA_SUCCESS;
}

/* rdma_device_finalize calls this, to close the abandoned contexts that still use a device. */
static void recall_devices(void)
{
    run_step_on_all_left(close_if_on_device);
}

/* So that the caller can destroy them. An open fence has yet to wait for its stream. */
static void drop_streams(rdma_t *ctx)
{
    if (is_usable(ctx) && ctx->fence_open)
        follow_stream(ctx);
    rdmai_devices_drop_stream(ctx);
    for (size_t i = 0; i < count_channels(ctx); i++) {
        struct channel *channel = channel_at(ctx, i);
        if (channel)
            channel->drop_stream(channel);
    }
}

static void abandon(rdma_t *ctx)
{
    drop_streams(ctx);
    rdmai_device_recall = recall_devices;
    ctx->departure->abandoned = true;
}

rdma_status_t rdma_finalize_later(rdma_t *ctx)
{
    if (!ctx || ctx->parent)
        return rdmai_refuse(ctx, __func__);
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    take_back(ctx);
    abandon(ctx);
    if (ctx->departure->state == PRESENT)
        leave_alone(ctx);
    return RDMA_SUCCESS;
}

/* MPI_Finalize calls this for each context that is still open, as MPICH aborts if a window is left.
 * The process first leaves all its contexts, so that the others can close theirs in any order. */
static int close_with_mpi(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)extra;
    rdma_t *ctx = data;
    if (ctx->departure->finalize_key == MPI_KEYVAL_INVALID)
        return MPI_SUCCESS;
    rdmai_take_back_all();
    for (rdma_t *each = contexts; each; each = each->departure->next) {
        if (each->departure->state != PRESENT)
            continue;
        const bool was_usable = !each->failure;
        leave_alone(each);
        if (was_usable && each->failure) /* the others would wait for it for ever */
            rdmai_mpi_cannot_close(&each->job, each->message);
    }
    const bool had_failed = ctx->failure;
    set_claimed(ctx, true);
    run_step(ctx, close_left);
    allow_transfers(ctx, false);
    if (!ctx->failure)
        ctx->failure = FAIL(&ctx->job, RDMA_ERR_MPI, "MPI has been finalised");
    else if (!had_failed)
        rdmai_mpi_cannot_close(&ctx->job, ctx->message);
    rdmai_threads_fail(ctx);
    return MPI_SUCCESS;
}

void rdmai_departures_close_all(void)
{
    for (rdma_t *ctx = contexts; ctx; ctx = ctx->departure->next)
        close_with_mpi(MPI_COMM_SELF, MPI_KEYVAL_INVALID, ctx, NULL);
}

rdma_status_t rdmai_departure_prepare(rdma_t *ctx)
{
    struct job *job = &ctx->job;
    ctx->opener = getpid();
    ctx->departure->identity = job->pid == 0 ? (int64_t)(rdmai_nonce() >> 2) + 1 : 0;
    TRY(rdmai_allreduce(job, job->comm, &ctx->departure->identity, 1, MPI_MAX));
    int *key = &ctx->departure->finalize_key;
    *key = MPI_KEYVAL_INVALID;
    if (!rdmai_mpi_has_world())
        return RDMA_SUCCESS;
    TRY_MPI(job, MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, close_with_mpi, key, NULL);
    return CALL_MPI(job, MPI_Comm_set_attr, MPI_COMM_SELF, *key, ctx);
}

static rdma_status_t unhook(rdma_t *ctx)
{
    int key = ctx->departure->finalize_key;
    if (key == MPI_KEYVAL_INVALID)
        return RDMA_SUCCESS;
    ctx->departure->finalize_key = MPI_KEYVAL_INVALID;
    TRY_MPI(&ctx->job, MPI_Comm_delete_attr, MPI_COMM_SELF, key);
    return CALL_MPI(&ctx->job, MPI_Comm_free_keyval, &key);
}

/* Frees a claimed context if it is closed, or if all its processes are among the `count` that are
 * here to close it. */
static void reclaim_context(rdma_t *ctx, int64_t count)
{
    if (count == ctx->job.nprocs)
        run_step(ctx, close_left);
    if (ctx->departure->state == CLOSED)
        run_step(ctx, unhook);
    if (ctx->departure->state == CLOSED && !ctx->failure)
        unlist_and_free(ctx);
    else
        set_claimed(ctx, false);
}

rdma_status_t rdmai_departures_reclaim(struct job *job)
{
    for (int64_t identity = 0; identity < INT64_MAX;) {
        rdma_t *ctx = claim_next(identity);
        identity = ctx ? ctx->departure->identity : INT64_MAX;
        TRY(rdmai_allreduce(job, job->comm, &identity, 1, MPI_MIN));
        const bool member = ctx && ctx->departure->identity == identity;
        /* A peer fence that is still open may fail, and the others would then wait for ever. */
        int64_t count = member && !ctx->peer_fence_open;
        if (identity < INT64_MAX)
            TRY(rdmai_allreduce(job, job->comm, &count, 1, MPI_SUM));
        if (ctx)
            reclaim_context(ctx, member ? count : 0);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t finalize(rdma_t *ctx, struct consensus *consensus)
{
    TRY(agree_to_close(ctx, rdmai_channels_check_idle(ctx), consensus));
    TRY(rdmai_channels_flush(ctx));
    rdmai_progress_thread_return(&ctx->guard);
    if (consensus->subject == ANNOUNCES)
        return RDMA_SUCCESS;
    TRY(close_agreed(ctx, consensus, true));
    return unhook(ctx);
}

/* If another process has only announced that it has left, it may be waiting for us elsewhere. So we
 * do not wait for it to close the context, and abandon the context too. */
rdma_status_t rdma_finalize(rdma_t *ctx)
{
    struct consensus consensus = {0};
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    TRY(PUBLIC_CALL(ctx, finalize(ctx, &consensus)));
    if (consensus.subject != ANNOUNCES) {
        unlist_and_free(ctx);
        return RDMA_SUCCESS;
    }
    abandon(ctx);
    set_claimed(ctx, true);
    ctx->departure->state = ALL_LEFT;
    set_claimed(ctx, false);
    return RDMA_SUCCESS;
}

struct exit_survey rdmai_survey_contexts(void)
{
    struct exit_survey survey = {0};
    pthread_mutex_lock(&lock);
    for (rdma_t *ctx = contexts; ctx; ctx = ctx->departure->next) {
        const bool interrupted = !ctx->failure && rdmai_guard_is_held(&ctx->guard);
        if (interrupted)
            rdmai_set_cause(&ctx->job, "a signal handler or another thread exits during a call");
        survey.live |= ctx->departure->state == PRESENT;
        survey.failed = ctx->failure || interrupted ? &ctx->job : survey.failed;
    }
    pthread_mutex_unlock(&lock);
    return survey;
}
