#include "context/context.h"

#include <stdlib.h>

void rdmai_threads_open(rdma_t *ctx)
{
    ctx->threads.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    /* A handler may call exit, whose clean-up may report another error. */
    ctx->threads.handler_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static void free_queue(rdma_t *thread)
{
    rdmai_queue_close(&thread->queue);
    rdmai_slots_free_view(&thread->slots);
    rdmai_buffer_free(&thread->memtype.allocations);
    free(thread);
}

void rdmai_threads_free(rdma_t *ctx)
{
    for (int index = 0; ctx->threads.by_index && index < THREAD_QUEUES_MAX; index++) {
        if (ctx->threads.by_index[index])
            free_queue(ctx->threads.by_index[index]);
    }
    free(ctx->threads.by_index);
}

/* The queue starts closed. */
static rdma_t *new_queue(rdma_t *ctx, int index)
{
    rdma_t *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    thread->parent = ctx;
    thread->threads.index = index;
    thread->opener = ctx->opener;
    thread->job.pid = ctx->job.pid;
    thread->job.nprocs = ctx->job.nprocs;
    thread->memtype.no_fast_path = ctx->memtype.no_fast_path;
    thread->diag = ctx->memtype.no_fast_path ? ctx->diag : NULL;
    if (rdmai_queue_open(&thread->queue, &thread->job, &ctx->net) != RDMA_SUCCESS) {
        free_queue(thread);
        return NULL;
    }
    thread->queue.generation = ctx->queue.generation;
    return thread;
}

static rdma_t *find_or_add(rdma_t *ctx, int index)
{
    struct thread_queues *threads = &ctx->threads;
    if (!threads->by_index)
        threads->by_index = calloc(THREAD_QUEUES_MAX, sizeof(rdma_t *));
    if (!threads->by_index || threads->by_index[index])
        return threads->by_index ? threads->by_index[index] : NULL;
    rdma_t *thread = new_queue(ctx, index);
    if (!thread)
        return NULL;
    rdma_t *before = ctx;
    while (before->queue.next && NEXT_QUEUE(before)->threads.index < index)
        before = NEXT_QUEUE(before);
    thread->queue.next = before->queue.next;
    before->queue.next = &thread->queue;
    threads->by_index[index] = thread;
    return thread;
}

/* Other threads may be in the context, so the cause goes to `job`, which is the caller's own. */
static rdma_status_t give_queue(rdma_t *ctx, struct job *job, int index, rdma_t **queue)
{
    if (!queue)
        return FAIL(job, RDMA_ERR_ARGUMENT, "queue is NULL");
    if (index < 0 || index >= THREAD_QUEUES_MAX)
        return FAIL(job, RDMA_ERR_ARGUMENT, "index is %d, but must be from 0 to %d", index,
                    THREAD_QUEUES_MAX - 1);
    pthread_mutex_lock(&ctx->threads.lock);
    const rdma_status_t failure = ctx->threads.failure;
    *queue = failure ? NULL : find_or_add(ctx, index);
    pthread_mutex_unlock(&ctx->threads.lock);
    if (failure)
        return FAIL(job, public_status(failure), "the context is unusable: %s", ctx->job.cause);
    return *queue ? RDMA_SUCCESS : FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a thread queue");
}

rdma_status_t rdma_thread_queue(rdma_t *ctx, int index, rdma_t **queue)
{
    struct job job;
    if (queue)
        *queue = NULL;
    if (!ctx || ctx->parent)
        return rdmai_refuse(ctx, __func__);
    if (!ctx->threads.wanted)
        ctx->threads.wanted = true;
    const rdma_status_t status = give_queue(ctx, &job, index, queue);
    if (status == RDMA_SUCCESS)
        return status;
    rdmai_keep_alone(ctx->job.pid, __func__, job.cause);
    return rdma_report_error(ctx, status, __func__, job.cause);
}

/* Relaxed: the queue's thread finds out why under the lock. */
static void close_queue(rdma_t *thread)
{
    if (is_idle(thread))
        atomic_store_explicit(&thread->open_pids, 0, memory_order_relaxed);
}

void rdmai_threads_drop_views(rdma_t *ctx)
{
    EACH_THREAD_QUEUE (ctx, thread) {
        close_queue(thread);
        thread->threads.has_view = false;
    }
}

rdma_status_t rdmai_threads_pause(rdma_t *ctx)
{
    int busy = -1;
    pthread_mutex_lock(&ctx->threads.lock);
    ctx->threads.in_fence = true;
    EACH_THREAD_QUEUE (ctx, thread) {
        close_queue(thread);
        busy = rdmai_guard_is_held(&thread->guard) ? thread->threads.index : busy;
    }
    pthread_mutex_unlock(&ctx->threads.lock);
    if (busy >= 0)
        return FAIL(&ctx->job, RDMA_ERR_BUSY,
                    "a thread is still in a call on thread queue %d; wait for all threads first",
                    busy);
    return RDMA_SUCCESS;
}

void rdmai_threads_resume(rdma_t *ctx)
{
    pthread_mutex_lock(&ctx->threads.lock);
    ctx->threads.in_fence = false;
    pthread_mutex_unlock(&ctx->threads.lock);
}

void rdmai_threads_trim(rdma_t *ctx)
{
    pthread_mutex_lock(&ctx->threads.lock);
    EACH_THREAD_QUEUE (ctx, thread) {
        thread->threads.trim_due = is_idle(thread);
        if (!thread->threads.trim_due)
            rdmai_queue_trim(&thread->queue);
    }
    pthread_mutex_unlock(&ctx->threads.lock);
}

void rdmai_threads_fail(rdma_t *ctx)
{
    pthread_mutex_lock(&ctx->threads.lock);
    ctx->threads.failure = ctx->failure;
    EACH_THREAD_QUEUE (ctx, thread)
        close_queue(thread);
    pthread_mutex_unlock(&ctx->threads.lock);
}

static rdma_status_t reopen(rdma_t *thread, const rdma_t *ctx)
{
    thread->failure = ctx->threads.failure;
    if (thread->failure)
        return FAIL(&thread->job, thread->failure, "%s", ctx->job.cause);
    if (ctx->threads.in_fence || !is_idle(ctx))
        return FAIL(&thread->job, RDMA_ERR_BUSY,
                    "the context is in a fence; queue transfers once that has ended");
    if (!thread->threads.has_view && !rdmai_slots_view(&thread->slots, &ctx->slots))
        return FAIL(&thread->job, RDMA_ERR_NO_MEMORY, "no memory to look up the regions");
    thread->threads.has_view = true;
    if (thread->threads.trim_due)
        rdmai_queue_trim(&thread->queue);
    thread->threads.trim_due = false;
    rdmai_memtype_reset(thread);
    atomic_store_explicit(&thread->open_pids, (unsigned)thread->job.nprocs, memory_order_relaxed);
    return RDMA_SUCCESS;
}

bool rdmai_thread_reopen(rdma_t *thread)
{
    pthread_mutex_lock(&thread->parent->threads.lock);
    thread->threads.refusal = reopen(thread, thread->parent);
    pthread_mutex_unlock(&thread->parent->threads.lock);
    return thread->threads.refusal == RDMA_SUCCESS;
}
