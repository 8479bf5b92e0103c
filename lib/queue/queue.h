/* The transfers of the current superstep. */
#ifndef RDMAI_QUEUE_QUEUE_H
#define RDMAI_QUEUE_QUEUE_H

#include "device/small_transfers.h"
#include "queue/batch.h"
#include "queue/inbox.h"
#include "queue/scratch.h"
#include "transport/network.h"

/* Up to this size, a transfer is eager on every transport. */
#define ALWAYS_EAGER KIB

/* The local side of a rendezvous. */
struct queued_rndv {
    char *bytes; /* NULL if the source was copied to `captured_at` in `queue->captured` */
    size_t captured_at;
    size_t size;
    bool is_get;
    bool device;
};

struct queued_get {
    char *dst;
    uint32_t size; /* of an eager, contiguous get, else 0; plus the flags below */
    int pid;
};

enum { GET_RNDV = 1 << 28, GET_DEVICE = 1 << 29, GET_STRIDED = 1 << 30 };

/* What is queued for one pid. All zeros is nothing. */
struct outgoing {
    struct buffer batch;
    size_t reply_size;   /* the bytes of the eager gets */
    size_t message_cost; /* of the eager messages of rdma_send; see inbox.h */
    size_t allowance;
    uint64_t peer_fences; /* the number of peer fences begun with this pid */
    uint64_t notified;    /* it has been told of the abandoned regions up to this serial */
    bool known;           /* it is in the queue's list of that name */
    bool has_data;        /* the batch holds bytes of the caller's */
    bool needs_schedule;  /* there is a get, a rendezvous, or messages past the allowance */
    struct buffer rndvs;
};

struct queue {
    struct outgoing *to; /* by pid; pages of pids never used stay untouched */
    int *pids;           /* those with a batch */
    size_t npids;
    int *known; /* those that have ever had a buffer */
    size_t nknown;
    struct buffer gets;     /* in call order */
    struct buffer results;  /* where those of the atomics go, in call order */
    struct buffer layouts;  /* of the strided gets' destinations, each cut to its levels */
    struct buffer borrowed; /* eager sources that must not change; see is_borrowed */
    struct buffer captured; /* copies of the large sources of rdma_put_copy and rdma_send */
    struct buffer fetches;  /* device sources of eager records; the fence reads them */
    size_t wanted_window;   /* 1 + the index of a region that needs an MPI window, or 0 */
    bool spoiled;           /* the local side of a transfer may have been freed */
    struct scratch scratch;
    uint64_t superstep;
    uint64_t generation; /* changes whenever the queue is emptied */
};

/* A transfer that has been checked. */
struct transfer {
    char *local;
    struct region *region; /* NULL on the fast path, and for rdma_send */
    struct region_summary *summary;
    size_t index;
    size_t offset;
    size_t size;
    int pid;
    enum operation operation;
    bool captures; /* the source is copied at the call, whatever its size */
    struct arithmetic how;
    bool device; /* the local side is device memory */
};

struct strided {
    struct layout local;
    struct layout remote;
    struct reach reach; /* of the local side */
};

rdma_status_t rdmai_queue_open(struct queue *queue, struct job *job);
void rdmai_queue_close(struct queue *queue);
void rdmai_queue_trim(struct queue *queue);

rdma_status_t rdmai_queue_add(struct queue *queue, const struct network *net,
                              const struct transfer *transfer);
rdma_status_t rdmai_queue_add_strided(struct queue *queue, const struct network *net,
                                      const struct transfer *transfer,
                                      const struct strided *strided);

/* Makes the batches the round's outgoing messages, without a copy, and sets the consensus. */
void rdmai_queue_pack(struct queue *queue, struct round *round);

/* Empties the queue. `delivered` says that a fence has carried it, and so ended the superstep. */
void rdmai_queue_clear(struct queue *queue, bool delivered);

/* Whether a queued transfer has its local side in `span`. O(transfers). */
bool rdmai_queue_uses(const struct queue *queue, const struct span *span);

/* Makes fences fail until the queue is discarded. The queue must not be empty. */
void rdmai_queue_spoil(struct queue *queue);
rdma_status_t rdmai_queue_explain_spoiled(struct job *job) COLD;

/* Whether a fence has yet to read or write the local side of a transfer. */
bool rdmai_queue_borrows(const struct queue *queue);

/* Gives the room for a notice's `size` bytes, with a byte to spare after them, or NULL. */
char *rdmai_queue_add_notice(struct queue *queue, int pid, size_t size);

static inline struct outgoing *outgoing_to(struct queue *queue, int pid)
{
    if (!queue->to[pid].known)
        queue->known[queue->nknown++] = pid;
    queue->to[pid].known = true;
    return &queue->to[pid];
}

/* Gives the layout of a get's destination, which is empty for a rendezvous. Call it for the gets in
 * order, with `*stored` at first at the start of `queue->layouts`. */
static inline void load_destination(const struct queued_get *get, const char **stored,
                                    struct layout *layout)
{
    layout->block = get->size % GET_RNDV;
    layout->levels = 0;
    if (get->size & GET_STRIDED)
        *stored = layout_load(layout, *stored);
}

/* Whether the public interface tells the caller to leave this host source alone until the fence.
 * That holds even if the transfer is eager, and so has been copied already. */
static ALWAYS_INLINE bool is_borrowed(struct transfer transfer)
{
    return traits_of(transfer.operation).sends && !transfer.captures &&
           transfer.size > RDMA_INLINE_MAX && !transfer.device;
}

/* The functions below fill room that has been reserved. */

/* Gives the room for the data. `blocks` is NULL unless the remote side is strided. */
static ALWAYS_INLINE char *queue_add_record(struct queue *queue, struct transfer transfer,
                                            enum record_protocol protocol,
                                            const struct layout *blocks)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    struct outgoing *to = &queue->to[transfer.pid];
    const struct record_head head = {.operation = transfer.operation,
                                     .layout = blocks ? LAYOUT_STRIDED : LAYOUT_CONTIGUOUS,
                                     .protocol = protocol,
                                     .index = transfer.index,
                                     .offset = transfer.offset,
                                     .size = transfer.size,
                                     .is_short = traits.in_region && !transfer.region};
    if (UNLIKELY(to->batch.used == 0))
        queue->pids[queue->npids++] = transfer.pid;
    if (traits.in_region)
        transfer.summary->named_in = queue->generation;
    if (carries_data(head))
        to->has_data = true;
    if (traits.reads_target || protocol == PROTOCOL_RENDEZVOUS)
        to->needs_schedule = true;
    if (traits.reads_target && protocol == PROTOCOL_EAGER)
        to->reply_size += transfer.size;
    char *data = batch_add_record(&to->batch, head, transfer.how, blocks);
    return carries_data(head) ? pad_data(data, transfer.size) : NULL;
}

/* `size` is as in `struct queued_get`. This adds GET_DEVICE. */
static ALWAYS_INLINE void queue_add_get(struct queue *queue, struct transfer transfer,
                                        uint32_t size)
{
    *BUFFER_PUSH(&queue->gets, struct queued_get) = (struct queued_get){
        transfer.local, size | (transfer.device ? GET_DEVICE : 0), transfer.pid};
}

/* An eager transfer with both sides contiguous. */
static ALWAYS_INLINE void queue_add_eager(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    struct outgoing *to = &queue->to[transfer.pid];
    if (traits.reads_target)
        queue_add_get(queue, transfer, (uint32_t)transfer.size);
    if (is_borrowed(transfer))
        *BUFFER_PUSH(&queue->borrowed, struct stretch) =
            (struct stretch){transfer.local, transfer.size};
    if (traits.to_inbox) {
        to->message_cost += message_cost(transfer.size);
        to->needs_schedule |= to->message_cost > to->allowance;
    }
    char *data = queue_add_record(queue, transfer, PROTOCOL_EAGER, NULL);
    if (traits.sends && transfer.device)
        *BUFFER_PUSH(&queue->fetches, struct fetch) = (struct fetch){
            transfer.local, transfer.size, &to->batch, (size_t)(data - to->batch.bytes)};
    else if (traits.sends)
        copy_bytes(data, transfer.local, transfer.size);
}

/* The common case of rdmai_queue_add: at most ALWAYS_EAGER bytes of host memory, with a short head.
 * False, and nothing done, if a buffer would have to grow. */
static ALWAYS_INLINE bool queue_add_quickly(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    const size_t size = RECORD_OVERHEAD + (traits.reduces ? sizeof transfer.how : 0) +
                        (traits.sends ? transfer.size : 0);
    if (buffer_room(&queue->to[transfer.pid].batch) < size ||
        (traits.reads_target && buffer_room(&queue->gets) < sizeof(struct queued_get)) ||
        (is_borrowed(transfer) && buffer_room(&queue->borrowed) < sizeof(struct stretch)))
        return false;
    queue_add_eager(queue, transfer);
    return true;
}

#endif
