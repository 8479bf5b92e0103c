/* The transfers of the current superstep. */
#ifndef RDMAI_QUEUE_QUEUE_H
#define RDMAI_QUEUE_QUEUE_H

#include "device/small_transfers.h"
#include "queue/bundle.h"
#include "queue/replies.h"
#include "queue/scratch.h"
#include "transport/network.h"

/* Up to this size, a transfer is eager on every transport. */
#define ALWAYS_EAGER KIB

/* A strided transfer with short blocks is copied twice in any case, so it gains later from a
 * rendezvous. It is eager up to the first size, until a superstep has packed the second. */
#define STRIDED_EAGER_MAX (256 * KIB)
#define PACKED_MAX MIB

/* The local side of a rendezvous. */
struct queued_rndv {
    char *bytes; /* NULL if the source was copied to `captured_at` in `queue->captured` */
    size_t captured_at;
    size_t size;
    bool strided; /* `captured_at` is then where its own layout and the remote one are instead */
    bool is_get;
    bool device;
};

/* What is queued for one pid. All zeros is nothing. */
struct outgoing {
    struct buffer batch;
    size_t reply_size;   /* the bytes of the eager gets */
    size_t message_cost; /* of the eager messages of rdma_send; see inbox.h */
    uint32_t allowance;
    bool known;         /* it is in the queue's list of that name */
    bool has_data;      /* the batch holds bytes of the caller's */
    bool has_return;    /* there is a get, an atomic or a rendezvous */
    bool wants_outbox;  /* there has been a put that suits it; see outbox.h */
    size_t result_size; /* the bytes of the atomics */
    struct bundle bundle;
    uint64_t peer_fences; /* the number of peer fences begun with this pid */
    uint64_t notified;    /* it has been told of the abandoned regions up to this serial */
    struct buffer rndvs;
};

/* Where a fence copies the message that follows. */
struct fill {
    _Alignas(max_align_t) size_t offset; /* in the batch */
    uint32_t size;
    int pid;
};

/* What indexed.c keeps between calls. */
struct indexing {
    struct lane *lanes;   /* by pid */
    int *open;            /* the pids whose lanes are in use */
    struct buffer counts; /* of a tally under way */
    struct buffer firsts; /* for each pid, its first global index in the following region */
    rdma_slot_t slot;
    size_t elem_size;
};

struct queue {
    struct outgoing *to; /* by pid; pages of pids never used stay untouched */
    int *pids;           /* those with a batch */
    size_t npids;
    uint64_t generation; /* changes whenever the queue is emptied */
    uint64_t superstep;

    /* A context's queue is followed by its thread queues, in order of index. Merging, clearing and
     * the questions below take in all that follow. */
    struct queue *next;
    bool merged; /* a fence has appended this thread queue to its context's; see merge.c */

    bool spoiled;         /* the local side of a transfer may have been freed */
    size_t packed;        /* the bytes of the eager strided transfers */
    size_t wanted_window; /* 1 + the index of a region that needs an MPI window, or 0 */

    struct buffer gets; /* of `struct queued_reply`, in call order, as are the results */
    struct buffer get_details;
    struct buffer results;
    struct buffer result_details;
    struct buffer borrowed; /* eager sources that must not change; see is_borrowed */
    struct buffer captured; /* large sources of rdma_put_copy and rdma_send, and layouts */
    struct buffer fetches;  /* device sources of eager records; the fence reads them */
    struct scratch scratch;
    struct scratch
        fills; /* eager messages that are filled in place, each after its `struct fill` */
    struct indexing indexing;
    char unwanted[ATOMIC_SIZE_MAX]; /* takes the results for which the caller has no use */

    struct job *job; /* takes the causes of refusals */
    const struct network *net;
    int *known; /* the pids that have ever had a buffer */
    size_t nknown;
};

/* A buffer of the caller's. */
struct side {
    char *bytes;
    bool device;
};

/* A transfer that has been checked. */
struct transfer {
    struct side local;              /* the source, or the destination of a get */
    struct side desired;            /* the second operand of a compare-and-swap */
    struct side old;                /* takes an atomic's result */
    struct region *region;          /* NULL on the fast path, and for a message */
    struct region_summary *summary; /* NULL if the queue is known to name the region already */
    size_t index;
    size_t offset; /* or the tag of a message */
    size_t size;
    int pid;
    enum operation operation;
    bool captures; /* the source is copied at the call, whatever its size */
    struct arithmetic how;
};

struct strided {
    struct layout local;
    struct layout remote;
    struct reach reach; /* of the local side */
};

rdma_status_t rdmai_queue_open(struct queue *queue, struct job *job, const struct network *net);
void rdmai_queue_close(struct queue *queue);
void rdmai_queue_trim(struct queue *queue);

rdma_status_t rdmai_queue_add(struct queue *queue, const struct transfer *transfer);

/* The two layouts have equal blocks and counts. This may rewrite them, and move the first blocks in
 * `transfer`, to take the same bytes in a better order. */
rdma_status_t rdmai_queue_add_strided(struct queue *queue, struct transfer *transfer,
                                      struct strided *strided);

/* `transfer->size` is that of one element. Checks each entry of the list. */
rdma_status_t rdmai_queue_add_indexed(struct queue *queue, const struct transfer *transfer,
                                      const rdma_indices_t *list, bool shares_value);

/* Queues a message whose source is new scratch memory, and gives that. */
rdma_status_t rdmai_queue_add_in_place(struct queue *queue, const struct transfer *transfer,
                                       void **data);

/* Completes the batches for a fence: copies in the messages that were filled in place, and appends
 * the thread queues. Each batch then has a byte to spare. If the fence is refused, for this reason
 * or another, `unmerge` takes the thread queues' transfers out again. */
rdma_status_t rdmai_queue_merge(struct queue *queue);
void rdmai_queue_unmerge(struct queue *queue);

static inline bool needs_merge(const struct queue *queue)
{
    return UNLIKELY(queue->next || queue->fills.chunk.used > 0);
}

/* Makes the batches the round's outgoing messages, without a copy, and sets the consensus. */
void rdmai_queue_pack(struct queue *queue, struct round *round);

/* Empties the queue. `delivered` says that a fence has carried it, and so ended the superstep. */
void rdmai_queue_clear(struct queue *queue, bool delivered);

/* Whether a queued transfer has its local side in `span`. O(transfers). */
bool rdmai_queue_uses(const struct queue *queue, const struct span *span);

/* Makes fences fail until the queue is discarded. */
static inline void rdmai_queue_spoil(struct queue *queue)
{
    queue->spoiled = true;
}

rdma_status_t rdmai_queue_explain_spoiled(struct job *job) COLD;

/* Whether a fence has yet to read or write the local side of a transfer. */
bool rdmai_queue_borrows(const struct queue *queue);

/* Gives the room for a notice's `size` bytes, with a byte to spare after them, or NULL. */
char *rdmai_queue_add_notice(struct queue *queue, int pid, size_t size);

static inline void load_layouts(const struct queue *queue, const struct queued_rndv *rndv,
                                struct layout *local, struct layout *remote)
{
    layout_load(remote, layout_load(local, queue->captured.bytes + rndv->captured_at));
}

static inline struct outgoing *outgoing_to(struct queue *queue, int pid)
{
    if (!queue->to[pid].known)
        queue->known[queue->nknown++] = pid;
    queue->to[pid].known = true;
    return &queue->to[pid];
}

static inline bool needs_schedule(const struct outgoing *to)
{
    return to->has_return || to->message_cost > to->allowance;
}

#endif
