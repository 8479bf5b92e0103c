/* Appends the thread queues to their context's, so that the rest of a fence sees only one queue.
 *
 * The thread queues keep their transfers until the superstep ends. If the fence is refused, the
 * copies are cut off again, as the context's later calls must still come before theirs. */
#include "queue/append.h"

/* The lists that are simply joined. */
#define LISTS(queue)                                                                               \
    {                                                                                              \
        &(queue)->gets, &(queue)->get_details, &(queue)->results, &(queue)->result_details,        \
            &(queue)->borrowed, &(queue)->captured, &(queue)->fetches                              \
    }

static void fill_from(const struct queue *queue, const struct buffer *chunk)
{
    for (size_t at = 0; at < chunk->used;) {
        const struct fill *fill = (const void *)(chunk->bytes + at);
        copy_bytes(queue->to[fill->pid].batch.bytes + fill->offset, (const char *)(fill + 1),
                   fill->size);
        at += scratch_size(sizeof *fill + fill->size);
    }
}

static void fill_messages(const struct queue *queue)
{
    BUFFER_EACH (&queue->fills.full, struct buffer, chunk)
        fill_from(queue, chunk);
    fill_from(queue, &queue->fills.chunk);
}

static void join(struct buffer *into, const struct buffer *from)
{
    if (from->used > 0)
        memcpy(buffer_take(into, from->used), from->bytes, from->used);
}

static bool reserve(struct queue *queue, struct queue *thread)
{
    struct buffer *const into[] = LISTS(queue), *const from[] = LISTS(thread);
    bool reserved = true;
    for (size_t i = 0; i < COUNT_OF(into); i++)
        reserved = reserved && buffer_reserve(into[i], from[i]->used);
    for (size_t i = 0; reserved && i < thread->npids; i++) {
        const struct outgoing *theirs = &thread->to[thread->pids[i]];
        struct outgoing *to = outgoing_to(queue, thread->pids[i]);
        reserved = buffer_reserve(&to->batch, theirs->batch.used + 1) &&
                   buffer_reserve(&to->rndvs, theirs->rndvs.used);
    }
    return reserved;
}

static void append_batch(struct outgoing *to, const struct outgoing *theirs, size_t captured_at)
{
    join(&to->batch, &theirs->batch);
    BUFFER_EACH (&theirs->rndvs, struct queued_rndv, rndv) {
        struct queued_rndv *copy = BUFFER_PUSH(&to->rndvs, struct queued_rndv);
        *copy = *rndv;
        copy->captured_at += captured_at;
    }
    to->reply_size += theirs->reply_size;
    to->result_size += theirs->result_size;
    to->message_cost += theirs->message_cost;
    to->has_data |= theirs->has_data;
    to->has_return |= theirs->has_return;
    to->wants_outbox |= theirs->wants_outbox;
}

static void append(struct queue *queue, struct queue *thread)
{
    struct buffer *const into[] = LISTS(queue), *const from[] = LISTS(thread);
    const size_t captured_at = queue->captured.used;
    const size_t own_fetches = BUFFER_COUNT(&queue->fetches, struct fetch);
    for (size_t i = 0; i < COUNT_OF(into); i++)
        join(into[i], from[i]);
    for (size_t i = own_fetches; i < BUFFER_COUNT(&queue->fetches, struct fetch); i++) {
        struct fetch *fetch = &BUFFER_ITEMS(&queue->fetches, struct fetch)[i];
        if (!fetch->into)
            continue;
        /* A batch is the first member of its `struct outgoing`. */
        fetch->into = &queue->to[(const struct outgoing *)fetch->into - thread->to].batch;
        fetch->offset += fetch->into->used;
    }
    for (size_t i = 0; i < thread->npids; i++)
        append_batch(list_pid(queue, thread->pids[i]), &thread->to[thread->pids[i]], captured_at);
    queue->wanted_window = max_size(queue->wanted_window, thread->wanted_window);
    thread->merged = true;
}

rdma_status_t rdmai_queue_merge(struct queue *queue)
{
    fill_messages(queue);
    for (struct queue *thread = queue->next; thread; thread = thread->next) {
        if (thread->npids == 0)
            continue;
        if (!reserve(queue, thread))
            return FAIL(queue->job, RDMA_ERR_NO_MEMORY, "no memory to join the thread queues");
        fill_messages(thread);
        append(queue, thread);
    }
    return RDMA_SUCCESS;
}

static void cut_off(struct queue *queue, struct queue *thread)
{
    struct buffer *const into[] = LISTS(queue), *const from[] = LISTS(thread);
    for (size_t i = 0; i < COUNT_OF(into); i++)
        into[i]->used -= from[i]->used;
    for (size_t i = 0; i < thread->npids; i++) {
        const struct outgoing *theirs = &thread->to[thread->pids[i]];
        struct outgoing *to = &queue->to[thread->pids[i]];
        to->batch.used -= theirs->batch.used;
        to->rndvs.used -= theirs->rndvs.used;
        to->reply_size -= theirs->reply_size;
        to->result_size -= theirs->result_size;
        to->message_cost -= theirs->message_cost;
    }
    thread->merged = false;
}

void rdmai_queue_unmerge(struct queue *queue)
{
    for (struct queue *thread = queue->next; thread; thread = thread->next) {
        if (thread->merged)
            cut_off(queue, thread);
    }
    size_t kept = 0;
    for (size_t i = 0; i < queue->npids; i++) {
        struct outgoing *to = &queue->to[queue->pids[i]];
        if (to->batch.used > 0)
            queue->pids[kept++] = queue->pids[i];
        else
            to->has_data = to->has_return = false;
    }
    queue->npids = kept;
}
