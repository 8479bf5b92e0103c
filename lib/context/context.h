/* A context, and how a public call enters and leaves it. */
#ifndef RDMAI_CONTEXT_CONTEXT_H
#define RDMAI_CONTEXT_CONTEXT_H

#include "context/devices.h"
#include "context/memtype.h"
#include "context/thread_queues.h"
#include "diag/events.h"
#include "job/progress_thread.h"
#include "job/report.h"
#include "job/wait.h"
#include "queue/queue.h"

/* The regions and plans that this process has given up without waiting for the others. See
 * registration/abandon.h. */
struct abandoned {
    uint64_t digest;       /* a checksum of those that others may still name; 0 if none */
    struct buffer regions; /* of pointers, oldest first; has room for every global region */
    size_t plans;
};

struct rdma_context {
    /* The number of processes while transfers are allowed, else 0: one comparison checks both. */
    _Atomic unsigned open_pids;
    bool fence_open;      /* a split fence of either kind, until rdma_fence_end */
    bool peer_fence_open; /* split or not; also after one has run out of memory */
    struct diag *diag;    /* NULL while all diagnostics are off */
    struct thread_guard guard;
    rdma_t *parent;        /* NULL unless this is a thread queue; see thread_queues.h */
    const char *call;      /* the public call that is running, unless it only queues */
    uint64_t steps;        /* fences and exchanges so far */
    rdma_status_t failure; /* the final error, once there is one */
    struct memtype memtype;
    struct slots slots;
    struct abandoned abandoned;
    struct queue queue;
    struct inbox inbox;
    struct devices devices;
    struct buffer channels; /* of pointers, by tag; NULL where a tag is free */
    uint64_t channels_opened;
    struct buffer sparse_out; /* the messages of the latest sparse exchange */
    struct network net;
    struct job job;
    struct thread_queues threads;
    rdma_error_handler_t handler;
    void *handler_data;
    char message[MESSAGE_MAX];
    size_t cause_at; /* where the cause starts in `message` */
    pid_t opener;    /* the operating system's process that made the context */

    /* The state of the layers above. runtime/init.c allocates it together with the context. */
    struct collectives *collectives;
    struct fence *fence;
    struct schedule *schedule;
    struct peers *peers;
    struct deadlock *deadlock;
    struct departure *departure;
};

/* How many split fences are open in the whole process. Only a hint: it spares waits a search. */
extern atomic_int rdmai_open_fences;

static inline void count_open_fence(bool opened)
{
    atomic_fetch_add_explicit(&rdmai_open_fences, opened ? 1 : -1, memory_order_relaxed);
}

/* For a call that leaves a split fence or an exchange open. */
static inline void lend_context(rdma_t *ctx)
{
    if (UNLIKELY(ctx->job.has_progress_thread))
        rdmai_progress_thread_lend(&ctx->guard);
}

/* Whether the caller is a forked child of the process that opened `ctx`, which may be NULL. Its
 * exit runs the parent's destructors and exit handlers, but must release nothing that the two
 * share. */
static inline bool is_inherited(const rdma_t *ctx)
{
    return ctx && ctx->opener != getpid();
}

static inline bool has_abandoned(const struct abandoned *abandoned)
{
    return abandoned->regions.used > 0 || abandoned->plans > 0;
}

/* Makes a message of the recorded cause, calls the handler, and returns the public status. */
rdma_status_t rdmai_report(rdma_t *ctx, const char *call, rdma_status_t status) COLD;

/* The same for an error that is not final, whatever its status. */
rdma_status_t rdmai_report_passing(rdma_t *ctx, const char *call, rdma_status_t status) COLD;

/* These report that a call cannot run: the context is NULL, has failed, or is inside a fence. The
 * first also refuses a thread queue. */
rdma_status_t rdmai_refuse(rdma_t *ctx, const char *call) COLD;
rdma_status_t rdmai_refuse_transfer(rdma_t *ctx, const char *call) COLD;

/* Relaxed: another thread changes it only to close a thread queue. */
static ALWAYS_INLINE unsigned open_pids(const rdma_t *ctx)
{
    return atomic_load_explicit(&ctx->open_pids, memory_order_relaxed);
}

static inline void allow_transfers(rdma_t *ctx, bool allowed)
{
    atomic_store_explicit(&ctx->open_pids, allowed ? (unsigned)ctx->job.nprocs : 0,
                          memory_order_relaxed);
}

/* Whether the context accepts transfers: it has not failed, and no fence is unfinished. */
static inline bool is_idle(const rdma_t *ctx)
{
    return LIKELY(ctx && open_pids(ctx) > 0);
}

/* Whether it is a context, not a thread queue, and has had no final error. */
static ALWAYS_INLINE bool is_usable(const rdma_t *ctx)
{
    return LIKELY(ctx && !ctx->parent && !ctx->failure);
}

static inline rdma_status_t report_status(rdma_t *ctx, const char *call, rdma_status_t status)
{
    return LIKELY(status == RDMA_SUCCESS) ? status : rdmai_report(ctx, call, status);
}

/* The same for a call that leaves nothing half done if a device fails, so that this is not final.
 */
static inline rdma_status_t report_recoverable(rdma_t *ctx, const char *call, rdma_status_t status)
{
    return UNLIKELY(status == RDMA_ERR_DEVICE) ? rdmai_report_passing(ctx, call, status)
                                               : report_status(ctx, call, status);
}

/* Marks the context as in use by this thread. Gives is_usable. */
static ALWAYS_INLINE bool enter(rdma_t *ctx, const char *call)
{
    if (UNLIKELY(!ctx))
        return false;
    guard_enter(&ctx->guard, &ctx->job, call);
    ctx->call = call;
    return is_usable(ctx);
}

/* The same for a call that a thread queue takes too. Gives whether transfers are allowed. */
static ALWAYS_INLINE bool enter_to_queue(rdma_t *ctx, const char *call)
{
    enter(ctx, call);
    return is_idle(ctx) || (ctx && ctx->parent && rdmai_thread_reopen(ctx));
}

/* Undoes `enter`, and gives `status`. It comes before the error handler, which may not return. */
static ALWAYS_INLINE rdma_status_t leave(rdma_t *ctx, const char *call, rdma_status_t status)
{
    if (LIKELY(ctx))
        guard_leave(&ctx->guard, &ctx->job, call);
    return status;
}

/* Does `work` and passes its status to `reporting`, if `enter` succeeds and `able` holds. */
#define GUARDED_CALL(ctx, call, able, reporting, work)                                             \
    (enter(ctx, call) && (able) ? reporting(ctx, call, leave(ctx, call, work))                     \
                                : (leave(ctx, call, RDMA_SUCCESS), rdmai_refuse(ctx, call)))

/* The bodies of public calls. Only ANYTIME_CALL is allowed inside a fence, and in a
 * RECOVERABLE_CALL a failure of the device is not final. */
#define PUBLIC_CALL(ctx, work) GUARDED_CALL(ctx, __func__, is_idle(ctx), report_status, work)
#define RECOVERABLE_CALL(ctx, work)                                                                \
    GUARDED_CALL(ctx, __func__, is_idle(ctx), report_recoverable, work)
#define ANYTIME_CALL(ctx, work) GUARDED_CALL(ctx, __func__, true, report_status, work)

/* A RECOVERABLE_CALL that a thread queue takes too. */
#define TRANSFER_CALL(ctx, call, work)                                                             \
    (enter_to_queue(ctx, call)                                                                     \
         ? report_recoverable(ctx, call, leave(ctx, call, work))                                   \
         : (leave(ctx, call, RDMA_SUCCESS), rdmai_refuse_transfer(ctx, call)))

/* Send an event to the diagnostics. While all of them are off, that costs one test. */
#define DIAG(ctx, event) (UNLIKELY((ctx)->diag) ? (event) : (void)0)
#define DIAG_STATUS(ctx, event) (UNLIKELY((ctx)->diag) ? (event) : RDMA_SUCCESS)

/* These send an event before and after `work`, and evaluate to its status. OBSERVED is for the body
 * of a public call, and WAITED for a wait for other processes. */
#define OBSERVED(ctx, work) OBSERVED_AS(ctx, __func__, work)
#define OBSERVED_AS(ctx, call, work)                                                               \
    (DIAG(ctx, rdmai_diag_enter((ctx)->diag, call)), emit_leave(ctx, work))
#define WAITED(ctx, work)                                                                          \
    (DIAG(ctx, ((ctx)->job.last_awaited = UNKNOWN_PID, rdmai_diag_wait((ctx)->diag))),             \
     emit_waited(ctx, work))

static inline rdma_status_t emit_leave(const rdma_t *ctx, rdma_status_t status)
{
    DIAG(ctx, rdmai_diag_leave(ctx->diag));
    return status;
}

static inline rdma_status_t emit_waited(const rdma_t *ctx, rdma_status_t status)
{
    DIAG(ctx, rdmai_diag_waited(ctx->diag, ctx->job.last_awaited));
    return status;
}

/* Whether a device runtime is loaded. While none is, this takes a few instructions. */
static inline bool devices_possible(rdma_t *ctx)
{
    return UNLIKELY(stamp_differs(ctx->memtype.watch.stamp)) && rdmai_devices_possible(ctx);
}

static inline bool has_devices(const rdma_t *ctx)
{
    return UNLIKELY(ctx->devices.small != NULL);
}

/* Completes a fence's writes to device memory so far. After large copies that would be the host's
 * third wait, so the caller's stream may wait instead. */
static inline rdma_status_t finish_device_writes(rdma_t *ctx)
{
    if (!has_devices(ctx))
        return RDMA_SUCCESS;
    const bool has_waited_twice = ctx->net.copies.in_this_fence;
    ctx->net.copies.in_this_fence = false;
    return as_final(rdmai_small_finish(ctx->devices.small, has_waited_twice));
}

/* Waits for the caller's stream, if one is set. Work on it may use host memory too, so a fence
 * calls this before it touches any. */
static inline rdma_status_t follow_stream(rdma_t *ctx)
{
    return UNLIKELY(ctx->devices.caller.stream) ? rdmai_devices_await_caller(ctx) : RDMA_SUCCESS;
}

#endif
