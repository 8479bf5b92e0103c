/* Error messages and handlers. */
#include "context/context.h"

#include <inttypes.h>

atomic_int rdmai_open_fences;

const char *rdma_strerror(rdma_status_t status)
{
    static const char *const texts[] = {
        [RDMA_SUCCESS] = "success",
        [RDMA_ERR_ARGUMENT] = "invalid argument",
        [RDMA_ERR_PID] = "no such pid",
        [RDMA_ERR_UNREGISTERED] = "memory is not registered",
        [RDMA_ERR_RANGE] = "past the end of a region",
        [RDMA_ERR_BUSY] = "still in use",
        [RDMA_ERR_MISMATCH] = "the processes disagree",
        [RDMA_ERR_NO_MEMORY] = "out of memory",
        [RDMA_ERR_LIMIT] = "past a limit of the library",
        [RDMA_ERR_TIMEOUT] = "timed out",
        [RDMA_ERR_MPI] = "MPI failed",
        [RDMA_ERR_DEVICE] = "a device failed",
        [RDMA_ERR_UNSUPPORTED] = "not supported",
        [RDMA_ERR_INTERRUPTED] = "interrupted",
    };
    return (size_t)status < COUNT_OF(texts) ? texts[status] : "unknown status";
}

const char *rdma_last_error(const rdma_t *ctx)
{
    return ctx ? ctx->message : rdmai_message_alone();
}

const char *rdma_last_cause(const rdma_t *ctx)
{
    return ctx ? ctx->message + ctx->cause_at : rdmai_cause_alone();
}

rdma_status_t rdma_set_error_handler(rdma_t *ctx, rdma_error_handler_t handler, void *data)
{
    if (!ctx || ctx->parent)
        return rdmai_refuse(ctx, __func__);
    ctx->handler = handler;
    ctx->handler_data = data;
    return RDMA_SUCCESS;
}

/* Writes the message, and calls the handler. A thread queue has its context's handler.
 *
 * Only with thread queues must a handler return, so only then is the lock taken. */
static void handle(rdma_t *ctx, rdma_status_t status, const char *call, const char *preamble,
                   const char *cause)
{
    rdma_t *owner = ctx->parent ? ctx->parent : ctx;
    pthread_mutex_t *lock = &owner->threads.handler_lock;
    const bool locks = owner->threads.wanted;
    if (locks)
        pthread_mutex_lock(lock);
    ctx->cause_at = rdmai_compose(ctx->message, ctx->job.pid, call, preamble, cause);
    DIAG(owner, rdmai_diag_mark(owner->diag, "error", ctx->message, true));
    if (owner->handler)
        owner->handler(status, ctx->message, owner->handler_data);
    else
        rdmai_handle_by_default(job_choice(&owner->job, SETTING_ON_ERROR), ctx->message);
    if (locks)
        pthread_mutex_unlock(lock);
}

/* After a final error, neither the waits of other contexts nor the progress thread advance this
 * one. */
static void stop_progress(rdma_t *ctx)
{
    char cause[CAUSE_MAX];
    memcpy(cause, ctx->job.cause, CAUSE_MAX);
    if (ctx->fence_open)
        count_open_fence(false);
    rdmai_progress_thread_return(&ctx->guard);
    if (ctx->job.context && rdmai_waits_close(&ctx->job) != RDMA_SUCCESS)
        memcpy(ctx->job.cause, cause, CAUSE_MAX);
}

/* A report comes after the call has left the context, so it keeps the progress thread out until it
 * has the cause. That must end before the handler runs, which may not return. */
static void take_cause(rdma_t *ctx, bool recalled, char cause[CAUSE_MAX])
{
    memcpy(cause, ctx->job.cause, CAUSE_MAX);
    if (recalled)
        rdmai_guard_end_visit(&ctx->guard);
}

rdma_status_t rdmai_report(rdma_t *ctx, const char *call, rdma_status_t status)
{
    char cause[CAUSE_MAX];
    const bool recalled = rdmai_guard_recall(&ctx->guard);
    if (status == RDMA_ERR_TIMEOUT && !ctx->failure)
        rdmai_set_cause(&ctx->job, "in superstep %" PRIu64 ", %s", ctx->queue.superstep,
                        ctx->job.cause);
    /* After a final error no other cause is recorded, so `job.cause` still explains that error. */
    const char *preamble = ctx->failure ? "the context is unusable: " : "";
    if (is_final(status) && !ctx->failure) {
        ctx->failure = status;
        stop_progress(ctx);
        rdmai_threads_fail(ctx);
        allow_transfers(ctx, false);
    }
    take_cause(ctx, recalled, cause);
    rdmai_note_error(status);
    handle(ctx, public_status(status), call, preamble, cause);
    return public_status(status);
}

rdma_status_t rdmai_report_passing(rdma_t *ctx, const char *call, rdma_status_t status)
{
    char cause[CAUSE_MAX];
    take_cause(ctx, rdmai_guard_recall(&ctx->guard), cause);
    return rdma_report_error(ctx, status, call, cause);
}

rdma_status_t rdma_report_error(rdma_t *ctx, rdma_status_t status, const char *call,
                                const char *cause)
{
    call = call ? call : __func__;
    cause = cause ? cause : rdma_strerror(status);
    if (status == RDMA_SUCCESS)
        return status;
    if (!ctx)
        return rdmai_report_alone(-1, call, status, cause);
    handle(ctx, status, call, "", cause);
    return status;
}

rdma_status_t rdmai_refuse(rdma_t *ctx, const char *call)
{
    if (!ctx)
        return rdmai_report_alone(-1, call, RDMA_ERR_ARGUMENT, "the context is NULL");
    if (ctx->parent)
        return rdma_report_error(
            ctx, RDMA_ERR_ARGUMENT, call,
            "a thread queue takes only transfers; make this call on its context");
    if (ctx->failure)
        return rdmai_report(ctx, call, ctx->failure);
    const char *why = ctx->peer_fence_open && !ctx->fence_open
                          ? "a peer fence ran out of memory; call rdma_fence_peers again first"
                          : "a split fence is open; call rdma_fence_end first";
    return rdma_report_error(ctx, RDMA_ERR_BUSY, call, why);
}

rdma_status_t rdmai_refuse_transfer(rdma_t *ctx, const char *call)
{
    return ctx && ctx->parent ? rdmai_report(ctx, call, ctx->threads.refusal)
                              : rdmai_refuse(ctx, call);
}
