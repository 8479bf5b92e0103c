/* An endpoint is a channel's connection to one peer. In each step, the sender fills its outbox, the
 * bytes go to the peer's inbox, and a signal follows. An inbox is laid out as:
 *
 *     | head | bytes of even steps | head | bytes of odd steps | notice |
 *
 * Both ends signal in every step, even with no bytes. A sender that starts step n + 2 has therefore
 * seen its peer start n + 1, so the peer has finished reading the half that step n used. */
#ifndef RDMAI_TRANSPORT_ENDPOINT_H
#define RDMAI_TRANSPORT_ENDPOINT_H

#include "transport/network.h"

/* MPI sends a message of up to `size` bytes eagerly: it needs no handshake with the receiver, and
 * so no further call by the sender. A step is cut into such parts if `most` of them hold it. */
struct cut {
    size_t size, most;
    size_t room; /* the most parts that any step of the endpoint takes */
};

struct endpoint {
    int pid;
    size_t send_size;
    size_t receive_size;
    size_t length;         /* how much of `send_size` a step sends; at first all */
    size_t receive_length; /* how much of `receive_size` a step brings; at first all */

    /* The owner of an inbox chooses its protocol, so the two directions may differ. */
    const struct endpoint_protocol *protocol_in, *protocol_out;
    char *inbox;
    char *outbox; /* the peer's inbox if that is written in place, else one private half */
    struct descriptor source; /* where the peer finds our inbox */
    struct descriptor target; /* where we find the peer's */
    bool past_cache;          /* the outbox is at times written with non-temporal stores */
    bool unpinned;            /* MPI must not register the buffers */

    bool arrived;
    char *in, *out; /* the halves of the step in flight or last ended */
    struct cut cut;
    size_t parts; /* how many MPI messages a step takes in each direction */
    size_t part_max;
    bool adapts;           /* `parts` follows each step's `length` (msg/endpoint.c) ... */
    bool sent;             /* ... and the step's sends have been posted */
    MPI_Request *requests; /* `cut.room` receives, then as many sends */
    struct chunks *chunks; /* NULL unless it is large enough to be pipelined (chunks.h) */
};

/* The memory behind a set of endpoints. */
struct endpoint_memory {
    struct stretch pooled; /* the inboxes that peers reach */
    bool poolless;         /* all processes have agreed to do without the pool */
    size_t reserved;       /* the bytes that these endpoints add to rdmai_pins_reserved */
    struct stretch private_inboxes, private_outboxes;
    MPI_Request *requests;
    struct chunks *chunks; /* NULL if no endpoint has any */
};

struct endpoints {
    struct endpoint *items; /* by ascending pid */
    size_t count;
    int tag;
    bool varies; /* a step may send much less than `send_size` */
    bool may_pipeline;
    size_t header_size; /* of each message, if it may pipeline */
    uint64_t step;      /* the one in flight or last ended; they count from 1 */
    struct endpoint_memory memory;
};

/* Setup, in this order, after rdmai_chunks_open. `grow` is collective, and is needed if any process
 * lacks room in its pool of inboxes. The other calls are local. */
bool rdmai_endpoints_lack(struct network *net, const struct endpoints *all);
rdma_status_t rdmai_endpoints_grow(struct network *net, struct endpoints *all, bool lack);
rdma_status_t rdmai_endpoints_make_inboxes(struct network *net, struct endpoints *all);
rdma_status_t rdmai_endpoint_connect(struct network *net, struct endpoint *endpoint,
                                     struct descriptor inbox);
rdma_status_t rdmai_endpoints_make_outboxes(struct network *net, struct endpoints *all);
void rdmai_endpoints_release(struct network *net, struct endpoints *all);

/* Chooses the parts for steps of up to `longest` bytes each way. Both ends must do so alike. */
void rdmai_endpoint_cut(struct endpoint *endpoint, size_t longest);

/* Before a step that is not pipelined. If it fails, the step has not begun. */
rdma_status_t rdmai_endpoints_back(struct network *net, struct endpoints *all);

/* A step: `expect`, fill the outboxes, `send`, and poll until `*awaited` is UNKNOWN_PID. */
rdma_status_t rdmai_endpoints_expect(struct network *net, struct endpoints *all);
rdma_status_t rdmai_endpoints_send(struct network *net, struct endpoints *all);
rdma_status_t rdmai_endpoints_poll(struct network *net, struct endpoints *all, int *awaited);

/* After `send`, for a caller that now leaves. Lets MPI work on the sends for as long as that
 * completes some. It never waits for a peer. */
rdma_status_t rdmai_endpoints_push(struct network *net, struct endpoints *all);

/* The parts of `expect` and `send`, for a caller with buffers of its own. It may change `in` before
 * `listen` if `protocol_in` is `by_message`, and `out` before `send` unless `protocol_out` is
 * `in_place`. */
void rdmai_endpoints_advance(struct endpoints *all);
rdma_status_t rdmai_endpoints_listen(struct network *net, struct endpoints *all);
rdma_status_t rdmai_endpoint_send(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint);

/* Bytes travel in parts of this size, as MPI counts are ints. */
#define ENDPOINT_PART_MAX GIB

/* An in-place outbox up to this size is prefetched into the sender's cache before its step. */
#define ENDPOINT_SHORT_MAX (32 * KIB)

/* Beyond this size, it can pay to write an in-place outbox past the cache instead. */
#define ENDPOINT_PAST_CACHE_MIN (8 * KIB)

/* Each half starts with a head, which holds the step counter on cache lines of its own. */
#define ENDPOINT_HEAD (2 * CACHE_LINE)

/* Room, zero at first, in which an in-place sender can leave its offer of device buffers. */
#define ENDPOINT_OFFER (3 * ENDPOINT_HEAD)

/* In shared memory, a gap follows the bytes. Without it, the receiver's processor reads ahead into
 * the other half, and takes cache lines away from the sender that is about to write them. */
static inline size_t half_size(const struct endpoint_protocol *protocol, size_t size)
{
    return ENDPOINT_HEAD + round_up(size + min_size(2 * size, protocol->gap_max), ENDPOINT_HEAD);
}

static inline size_t inbox_size(const struct endpoint_protocol *protocol, size_t size)
{
    return 2 * half_size(protocol, size) + ENDPOINT_OFFER;
}

static inline void *offer_of(const struct endpoint_protocol *protocol, char *inbox, size_t size)
{
    return inbox + 2 * half_size(protocol, size);
}

/* A byte beside the step counter, zero at first. An in-place sender sets it if it has written the
 * step's bytes into the receiver's device buffer instead. */
static inline char *mark_of(char *half)
{
    return half - ENDPOINT_HEAD + sizeof(uint64_t);
}

static inline char *endpoint_inbox(const struct endpoint *endpoint, uint64_t step)
{
    return endpoint->inbox + (step & 1) * half_size(endpoint->protocol_in, endpoint->receive_size) +
           ENDPOINT_HEAD;
}

static inline char *endpoint_outbox(const struct endpoint *endpoint, uint64_t step)
{
    const size_t half = endpoint->protocol_out->in_place ? step & 1 : 0;
    return endpoint->outbox + half * half_size(endpoint->protocol_out, endpoint->send_size) +
           ENDPOINT_HEAD;
}

/* MPI carries a step's bytes in parts. Both ends use the same number, so a short step sends some of
 * them empty. The last for which the endpoint has room takes all that is left. */
static inline int part_length(const struct endpoint *endpoint, size_t size, size_t part)
{
    const size_t rest = size - min_size(size, part * endpoint->part_max);
    return (int)(part + 1 == endpoint->cut.room ? rest : min_size(rest, endpoint->part_max));
}

static inline MPI_Request *requests_of(const struct endpoint *endpoint, bool sending)
{
    return endpoint->requests + (sending ? endpoint->cut.room : 0);
}

/* Sets `*done` if all the receives of the step are complete, or all the sends. */
static inline rdma_status_t test_parts(struct network *net, const struct endpoint *endpoint,
                                       bool sending, bool *done)
{
    MPI_Request *requests = requests_of(endpoint, sending);
    *done = true;
    for (size_t part = 0; *done && part < endpoint->parts; part++) {
        if (requests[part] != MPI_REQUEST_NULL)
            TRY(test_request(net->job, &requests[part], done));
    }
    return RDMA_SUCCESS;
}

/* Sets `arrived`, and `*complete` once the endpoint's own bytes have gone too. */
static ALWAYS_INLINE rdma_status_t poll_endpoint(struct network *net, const struct endpoints *all,
                                                 struct endpoint *endpoint, bool *complete)
{
    *complete = true;
    if (!endpoint->arrived)
        TRY(endpoint->protocol_in->poll(net, all, endpoint));
    if (!endpoint->protocol_out->in_place)
        TRY(test_parts(net, endpoint, true, complete));
    *complete &= endpoint->arrived;
    return RDMA_SUCCESS;
}

#endif
