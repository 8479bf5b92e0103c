/* The transfers of the current superstep. */
#ifndef RDMAI_QUEUE_QUEUE_H
#define RDMAI_QUEUE_QUEUE_H

#include "device/small_transfers.h"
#include "queue/batch.h"
#include "queue/inbox.h"
#include "queue/scratch.h"
#include "transport/network.h"

/* Every transport carries a transfer of this size in a parcel. */
#define ALWAYS_EAGER KIB

/* The local side of a large transfer. */
struct queued_rndv {
    char *bytes; /* NULL if the source is captured */
    size_t captured_at;
    size_t size;
    bool is_get;
    bool device;
};

struct queued_get {
    char *dst;
    uint32_t size; /* if it is small and not strided; plus the marks below */
    int pid;
};

enum { GET_RNDV = 1 << 28, GET_DEVICE = 1 << 29, GET_STRIDED = 1 << 30 };

struct extent {
    const char *bytes;
    size_t size;
};

/* What is queued for one pid. All zeros is nothing. */
struct outgoing {
    struct buffer batch;
    size_t reply_size;   /* the bytes of its small gets */
    size_t message_cost; /* of its small messages; see inbox.h */
    size_t allowance;
    uint64_t peer_fences; /* how many that list this pid have begun */
    uint64_t notified;    /* of the regions abandoned up to this serial */
    bool known;
    bool has_data;
    bool asks; /* for a plan: it has a get, a large transfer, or messages past the allowance */
    struct buffer rndvs;
};

struct queue {
    struct outgoing *to; /* by pid; pages of pids never used stay untouched */
    int *pids;           /* those with a batch */
    size_t npids;
    int *known; /* those that have ever had a buffer */
    size_t nknown;
    struct buffer gets;     /* in call order */
    struct buffer layouts;  /* of the strided ones' destinations, each as long as it needs */
    struct buffer borrowed; /* sources of small puts that the contract does not call captured */
    struct buffer captured; /* sources of large puts that it does */
    struct buffer fetches;  /* device sources of small puts, whose payloads the fence fills in */
    size_t wanted_window;   /* 0, or a region's index plus 1 */
    bool spoiled;           /* the local side of a transfer may have been freed */
    struct scratch scratch;
    uint64_t superstep;
    uint64_t generation; /* changes whenever the queue is emptied */
};

/* A transfer that has been checked. */
struct transfer {
    char *local;
    struct region *region; /* not on the fast path, and not for a message */
    struct region_summary *summary;
    size_t index;
    size_t offset;
    size_t size;
    int pid;
    enum operation operation;
    bool captures; /* the source is copied at the call, whatever its size */
    struct arithmetic how;
    bool device; /* the local side */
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

/* Lends the batches to a round, and adds to its vote what they need. */
void rdmai_queue_pack(struct queue *queue, struct round *round);

/* Empties the queue. `delivered` says that a fence has carried it, and so ended the superstep. */
void rdmai_queue_clear(struct queue *queue, bool delivered);

/* Whether a queued transfer has its local side in `span`. O(transfers). */
bool rdmai_queue_uses(const struct queue *queue, const struct span *span);

/* Has fences refused until the queue, which is not empty, has been discarded. */
void rdmai_queue_spoil(struct queue *queue);
rdma_status_t rdmai_queue_explain_spoiled(struct job *job) COLD;

/* Whether a fence has yet to read or write the local side of a transfer. */
bool rdmai_queue_borrows(const struct queue *queue);

/* Gives the room for a notice's `size` bytes, with a byte to spare after them, or NULL. */
char *rdmai_queue_add_notice(struct queue *queue, int pid, size_t size);

static inline struct outgoing *queue_meet(struct queue *queue, int pid)
{
    if (!queue->to[pid].known)
        queue->known[queue->nknown++] = pid;
    queue->to[pid].known = true;
    return &queue->to[pid];
}

/* Visits the destinations of the gets in call order. A large get's is given as empty. */
struct get_walk {
    const struct queued_get *get;
    const struct queue *queue;
    size_t next;
    const char *layouts;
};

static inline struct get_walk walk_gets(const struct queue *queue)
{
    return (struct get_walk){.queue = queue, .layouts = queue->layouts.bytes};
}

static inline bool next_get(struct get_walk *gets, struct layout *layout)
{
    if (gets->next == BUFFER_COUNT(&gets->queue->gets, struct queued_get))
        return false;
    gets->get = &BUFFER_ITEMS(&gets->queue->gets, struct queued_get)[gets->next++];
    layout->block = gets->get->size % GET_RNDV;
    layout->levels = 0;
    if (gets->get->size & GET_STRIDED)
        gets->layouts = layout_load(layout, gets->layouts);
    return true;
}

/* Whether the caller must leave the source unchanged until the fence, although it is host memory.
 */
static ALWAYS_INLINE bool is_borrowed(struct transfer transfer)
{
    return traits_of(transfer.operation).sends && !transfer.captures &&
           transfer.size > RDMA_INLINE_MAX && !transfer.device;
}

/* The functions below fill room that has been reserved. */

/* Gives the room for the payload. `blocks` is NULL unless the remote side is strided. */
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
    if (has_payload(head))
        to->has_data = true;
    if (traits.fetches || protocol == PROTOCOL_RENDEZVOUS)
        to->asks = true;
    if (traits.fetches && protocol == PROTOCOL_EAGER)
        to->reply_size += transfer.size;
    char *payload = batch_add_record(&to->batch, head, transfer.how, blocks);
    return has_payload(head) ? pad_payload(payload, transfer.size) : NULL;
}

/* `size` is that of `struct queued_get`, without the mark for a device. */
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
    if (traits.fetches)
        queue_add_get(queue, transfer, (uint32_t)transfer.size);
    if (is_borrowed(transfer))
        *BUFFER_PUSH(&queue->borrowed, struct extent) =
            (struct extent){transfer.local, transfer.size};
    if (traits.to_inbox) {
        to->message_cost += message_cost(transfer.size);
        to->asks |= to->message_cost > to->allowance;
    }
    char *payload = queue_add_record(queue, transfer, PROTOCOL_EAGER, NULL);
    if (traits.sends && transfer.device)
        *BUFFER_PUSH(&queue->fetches, struct fetch) = (struct fetch){
            transfer.local, transfer.size, &to->batch, (size_t)(payload - to->batch.bytes)};
    else if (traits.sends)
        copy_bytes(payload, transfer.local, transfer.size);
}

/* The common case of rdmai_queue_add: at most ALWAYS_EAGER bytes of host memory in a short record,
 * with room at hand. False, and nothing done, if there is no room. */
static ALWAYS_INLINE bool queue_add_quickly(struct queue *queue, struct transfer transfer)
{
    const struct operation_traits traits = traits_of(transfer.operation);
    const size_t size = RECORD_OVERHEAD + (traits.reduces ? sizeof transfer.how : 0) +
                        (traits.sends ? transfer.size : 0);
    if (buffer_room(&queue->to[transfer.pid].batch) < size ||
        (traits.fetches && buffer_room(&queue->gets) < sizeof(struct queued_get)) ||
        (is_borrowed(transfer) && buffer_room(&queue->borrowed) < sizeof(struct extent)))
        return false;
    queue_add_eager(queue, transfer);
    return true;
}

#endif
