/* Writes a transfer into the queue. These fill room that has been reserved, and are inline so that
 * a public call keeps only the code for its own operation. */
#ifndef RDMAI_QUEUE_APPEND_H
#define RDMAI_QUEUE_APPEND_H

#include "queue/queue.h"

/* Whether the public interface tells the caller to leave this host source alone until the fence.
 * That holds even if the transfer is eager, and so has been copied already. */
static ALWAYS_INLINE bool is_borrowed(struct transfer transfer)
{
    return traits_of(transfer.operation).sends && !transfer.captures &&
           transfer.size > RDMA_INLINE_MAX && !transfer.local.device;
}

static ALWAYS_INLINE struct record_head head_of(struct transfer transfer, enum record_layout layout,
                                                enum record_protocol protocol)
{
    return (struct record_head){.operation = transfer.operation,
                                .layout = layout,
                                .protocol = protocol,
                                .index = transfer.index,
                                .offset = transfer.offset,
                                .size = transfer.size,
                                .how = transfer.how,
                                .is_near = !transfer.region};
}

static ALWAYS_INLINE bool has_batch(const struct queue *queue, int pid)
{
    return LIKELY(queue->to[pid].batch.used > 0);
}

/* Call it before adding to the batch for `pid`. */
static ALWAYS_INLINE struct outgoing *list_pid(struct queue *queue, int pid)
{
    if (!has_batch(queue, pid))
        queue->pids[queue->npids++] = pid;
    return &queue->to[pid];
}

/* Threads share the summaries. Relaxed: all store the same value, and nothing depends on it until
 * they have finished. */
static ALWAYS_INLINE bool is_named(const struct region_summary *summary, uint64_t generation)
{
    return LIKELY(atomic_load_explicit(&summary->named_in, memory_order_relaxed) == generation);
}

/* Adds a record to its batch, and gives the room for the `body` that follows its head. */
static ALWAYS_INLINE char *append_record(struct queue *queue, struct transfer transfer,
                                         struct record_head head, size_t body)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    struct outgoing *to = list_pid(queue, transfer.pid);
    if (transfer.summary && !is_named(transfer.summary, queue->generation))
        atomic_store_explicit(&transfer.summary->named_in, queue->generation, memory_order_relaxed);
    if (carries_data(head))
        to->has_data = true;
    if (has_return(head))
        to->has_return = true;
    if (traits.reads_target && head.protocol == PROTOCOL_EAGER)
        to->reply_size += head.size;
    if (traits.atomic)
        to->result_size += head.size;
    return batch_add_record(&to->batch, head, body);
}

/* `size` is as in `struct queued_reply`. This adds REPLY_DEVICE. */
static ALWAYS_INLINE void append_reply(struct buffer *list, struct side dst, int pid, uint32_t size)
{
    *BUFFER_PUSH(list, struct queued_reply) =
        (struct queued_reply){dst.bytes, size | (dst.device ? REPLY_DEVICE : 0), pid};
}

/* `data` is in the transfer's batch. The fence reads a source on a device. */
static ALWAYS_INLINE void append_operand(struct queue *queue, struct transfer transfer,
                                         struct side source, char *data)
{
    const struct buffer *batch = &queue->to[transfer.pid].batch;
    if (source.device)
        *BUFFER_PUSH(&queue->fetches, struct fetch) =
            (struct fetch){source.bytes, transfer.size, batch, (size_t)(data - batch->bytes)};
    else
        copy_bytes(data, source.bytes, transfer.size);
}

/* Adds an eager record with both sides contiguous, and gives the room for its data. */
static ALWAYS_INLINE char *append_contiguous(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    if (traits.to_inbox)
        queue->to[transfer.pid].message_cost += message_cost(transfer.size);
    if (traits.to_inbox && transfer.size <= BUNDLED_MAX) {
        struct outgoing *to = list_pid(queue, transfer.pid);
        to->has_data = true;
        return bundle_add(&to->bundle, &to->batch, transfer.size, (int)transfer.offset);
    }
    const struct record_head head = head_of(transfer, LAYOUT_CONTIGUOUS, PROTOCOL_EAGER);
    char *data = append_record(queue, transfer, head, data_size(head));
    return traits.sends ? pad_data(data, transfer.size << traits.compares) : NULL;
}

static ALWAYS_INLINE void append_eager(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    if (traits.reads_target)
        append_reply(&queue->gets, transfer.local, transfer.pid, (uint32_t)transfer.size);
    if (traits.atomic)
        append_reply(&queue->results, transfer.old, transfer.pid, (uint32_t)transfer.size);
    if (is_borrowed(transfer))
        *BUFFER_PUSH(&queue->borrowed, struct stretch) =
            (struct stretch){transfer.local.bytes, transfer.size};
    char *data = append_contiguous(queue, transfer);
    if (traits.sends)
        append_operand(queue, transfer, transfer.local, data);
    if (traits.compares)
        append_operand(queue, transfer, transfer.desired, data + transfer.size);
}

/* The most that an eager transfer adds to its batch, beside a detail. */
static ALWAYS_INLINE size_t eager_room(struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    return RECORD_OVERHEAD + (traits.sends ? transfer.size << traits.compares : 0);
}

/* The common case of rdmai_queue_add: at most ALWAYS_EAGER bytes of host memory, at an offset that
 * a short head reaches. False, and nothing done, if a buffer would have to grow. */
static ALWAYS_INLINE bool append_quickly(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    if (buffer_room(&queue->to[transfer.pid].batch) < eager_room(transfer) ||
        (traits.reads_target && buffer_room(&queue->gets) < sizeof(struct queued_reply)) ||
        (traits.atomic && buffer_room(&queue->results) < sizeof(struct queued_reply)) ||
        (is_borrowed(transfer) && buffer_room(&queue->borrowed) < sizeof(struct stretch)))
        return false;
    append_eager(queue, transfer);
    return true;
}

#endif
