/* Thread queues. Each is a `struct rdma_context` with a `parent`, of which only the parts that
 * queue a transfer are in use. So a transfer takes the same code on either, and shares nothing that
 * it writes: the queue has its own batches, caches, cause and message, and a view of the regions.
 *
 * The context *closes* its queues before it reads them or changes a region. A queue's next call
 * then misses the fast path, and reopens it under the lock, with a fresh view. */
#ifndef RDMAI_CONTEXT_THREAD_QUEUES_H
#define RDMAI_CONTEXT_THREAD_QUEUES_H

#include "util/common.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREAD_QUEUES_MAX 1024

struct thread_queues {
    /* Of a context. */
    pthread_mutex_t lock;         /* guards the next three, and the list that starts at `queue` */
    rdma_t **by_index;            /* NULL until there is a queue */
    bool in_fence;                /* a fence has taken the queues' transfers */
    rdma_status_t failure;        /* the context's, which other threads may not read */
    _Atomic bool wanted;          /* rdma_thread_queue has been called */
    pthread_mutex_t handler_lock; /* held while an error is reported */

    /* Of a queue. */
    int index;
    bool has_view;         /* the regions have not changed since it took its view */
    bool trim_due;         /* it was open when buffers were last trimmed */
    rdma_status_t refusal; /* why it could not be reopened */
};

/* The queue that follows a context or a queue, or NULL. */
#define NEXT_QUEUE(ctx)                                                                            \
    ((ctx)->queue.next ? (rdma_t *)(void *)((char *)(ctx)->queue.next - offsetof(rdma_t, queue))   \
                       : NULL)
#define EACH_THREAD_QUEUE(ctx, thread)                                                             \
    for (rdma_t * (thread) = NEXT_QUEUE(ctx); (thread); (thread) = NEXT_QUEUE(thread))

void rdmai_threads_open(rdma_t *ctx);
void rdmai_threads_free(rdma_t *ctx);

/* Call it before the tables of regions change or grow, in the same public call. */
void rdmai_threads_drop_views(rdma_t *ctx);

/* Closes the queues, for a fence or rdma_discard, until `resume`. RDMA_ERR_BUSY if a thread is in a
 * call on one. */
rdma_status_t rdmai_threads_pause(rdma_t *ctx);
void rdmai_threads_resume(rdma_t *ctx);

/* Trims the buffers of the closed queues, and has the others do so when they next reopen. */
void rdmai_threads_trim(rdma_t *ctx);

/* Closes the queues for good, after the context's final error. */
void rdmai_threads_fail(rdma_t *ctx);

/* For a closed queue. If this gives false, `refusal` and the queue's cause say why. */
bool rdmai_thread_reopen(rdma_t *thread) COLD;

#endif
