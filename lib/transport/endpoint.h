/* A link: a standing pair of buffers to and from one pid, filled and signalled once a step.
 *
 * Each inbox has two halves, used in turn. Both ends signal in every step, even with no bytes, so a
 * sender that starts step n + 2 has seen its peer start n + 1, which that does only when it is done
 * with the half of step n. */
#ifndef RDMAI_TRANSPORT_ENDPOINT_H
#define RDMAI_TRANSPORT_ENDPOINT_H

#include "transport/network.h"

/* How bytes reach an inbox. Its owner decides, and each direction may differ. */
enum endpoint_protocol {
    ENDPOINT_MESSAGE, /* the bytes are the signal */
    ENDPOINT_MAPPED,  /* the sender writes them in place, and then a step counter */
    ENDPOINT_WINDOW,  /* MPI_Put and a flush, and then an empty message */
};

struct endpoint {
    int pid;
    size_t send_size;
    size_t receive_size;
    size_t length; /* how much of `send_size` a step sends; at first all */

    enum endpoint_protocol protocol_in, protocol_out;
    char *inbox;
    char *outbox;             /* the peer's inbox if that is mapped, else one private half */
    int pool_in;              /* WAY_WINDOW */
    struct descriptor target; /* WAY_WINDOW */
    bool unpinned;            /* MPI must not register its buffers */
    bool arrived;
    char *in, *out; /* the halves of the step in flight or last ended */
    size_t parts;   /* of the requests, in each direction */
    size_t part_max;
    MPI_Request *requests; /* the receives, then the sends */
};

/* The memory behind a set of links. */
struct endpoint_memory {
    struct stretch shared; /* inboxes that peers reach, in an arena or a pool */
    int pool;
    bool windowless; /* all have agreed to do without the pools */
    size_t reserved; /* under `ulimit -l` */
    char *private_inboxes;
    char *private_outboxes;
    MPI_Request *requests;
};

struct endpoints {
    struct endpoint *items; /* by ascending pid */
    size_t count;
    int tag;
    bool varies;   /* steps may be much shorter than the links */
    uint64_t step; /* the one in flight or last ended; they count from 1 */
    struct endpoint_memory memory;
};

/* Setting up. `grow` is collective, and needed when any process lacks room; the rest is local. */
bool rdmai_endpoints_lack(const struct network *net, const struct endpoints *endpoints);
rdma_status_t rdmai_endpoints_grow(struct network *net, struct endpoints *endpoints, bool lack);
rdma_status_t rdmai_endpoints_make_inboxes(struct network *net, struct endpoints *endpoints);
struct descriptor rdmai_endpoint_inbox_descriptor(const struct network *net,
                                                  const struct endpoint *endpoint);
rdma_status_t rdmai_endpoint_aim(struct network *net, struct endpoint *endpoint,
                                 struct descriptor inbox);
rdma_status_t rdmai_endpoints_make_outboxes(struct network *net, struct endpoints *endpoints);
void rdmai_endpoints_release(struct network *net, struct endpoints *endpoints);

/* A step: `expect`, fill the outboxes, `send`, and poll until `*awaited` is UNKNOWN_PID. */
rdma_status_t rdmai_endpoints_expect(struct network *net, struct endpoints *endpoints);
rdma_status_t rdmai_endpoints_send(struct network *net, struct endpoints *endpoints);
rdma_status_t rdmai_endpoints_poll(struct network *net, struct endpoints *endpoints, int *awaited);

/* `expect` in two and `send` link by link, for a caller that has other memory to send from or
 * receive in. It may change `in` before `listen` if the way in is by message, and `out` before
 * `send` unless the way out is mapped. */
void rdmai_endpoints_advance(struct endpoints *endpoints);
rdma_status_t rdmai_endpoints_listen(struct network *net, struct endpoints *endpoints);
rdma_status_t rdmai_endpoint_send(struct network *net, const struct endpoints *endpoints,
                                  struct endpoint *endpoint);

/* Bytes travel in parts of this size, as MPI counts are ints. */
#define ENDPOINT_PART_MAX GIB

/* Over TCP, Open MPI sends a message of 64 KiB only after a handshake. Two shorter ones are faster.
 */
#define ENDPOINT_EAGER_MAX (63 * KIB)

/* A mapped outbox up to this size is brought into the sender's cache ahead of its step. */
#define ENDPOINT_SHORT_MAX (32 * KIB)

/* A half is the step counter, on lines of its own, and then the bytes. */
#define ENDPOINT_HEAD (2 * CACHE_LINE)

/* After the halves, and zero at first: where the sender on a mapped way may leave a notice. */
#define ENDPOINT_NOTICE (3 * ENDPOINT_HEAD)

static inline size_t half_size(size_t size)
{
    return ENDPOINT_HEAD + round_up(size, ENDPOINT_HEAD);
}

static inline size_t inbox_size(size_t size)
{
    return 2 * half_size(size) + ENDPOINT_NOTICE;
}

static inline void *notice_of(char *inbox, size_t size)
{
    return inbox + 2 * half_size(size);
}

/* A byte beside the step counter that arrives with a mapped half. Zero until the sender sets it. */
static inline char *mark_of(char *half)
{
    return half - ENDPOINT_HEAD + sizeof(uint64_t);
}

static inline char *endpoint_inbox(const struct endpoint *endpoint, uint64_t step)
{
    return endpoint->inbox + (step & 1) * half_size(endpoint->receive_size) + ENDPOINT_HEAD;
}

static inline char *endpoint_outbox(const struct endpoint *endpoint, uint64_t step)
{
    const size_t half = endpoint->protocol_out == ENDPOINT_MAPPED ? step & 1 : 0;
    return endpoint->outbox + half * half_size(endpoint->send_size) + ENDPOINT_HEAD;
}

#endif
