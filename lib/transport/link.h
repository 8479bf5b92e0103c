/* A link: a standing pair of buffers to and from one pid, filled and signalled once a step.
 *
 * Each inbox has two halves, used in turn. Both ends signal in every step, even with no bytes, so a
 * sender that starts step n + 2 has seen its peer start n + 1, which that does only when it is done
 * with the half of step n. */
#ifndef RDMAI_LINK_H
#define RDMAI_LINK_H

#include "transport/network.h"

/* How bytes reach an inbox. Its owner decides, and each direction may differ. */
enum way {
    WAY_MESSAGE, /* the bytes are the signal */
    WAY_MAPPED,  /* the sender writes them in place, and then a step counter */
    WAY_WINDOW,  /* MPI_Put and a flush, and then an empty message */
};

struct link {
    int pid;
    size_t send_size;
    size_t receive_size;
    size_t length; /* how much of `send_size` a step sends; at first all */

    enum way way_in, way_out;
    char *inbox;
    char *outbox;        /* the peer's inbox if that is mapped, else one private half */
    int pool_in;         /* WAY_WINDOW */
    struct place target; /* WAY_WINDOW */
    bool unpinned;       /* MPI must not register its buffers */
    bool arrived;
    char *in, *out; /* the halves of the step in flight or last ended */
    size_t parts;   /* of the requests, in each direction */
    size_t part_max;
    MPI_Request *requests; /* the receives, then the sends */
};

/* The memory behind a set of links. */
struct link_memory {
    struct stretch shared; /* inboxes that peers reach, in an arena or a pool */
    int pool;
    bool windowless; /* all have agreed to do without the pools */
    size_t reserved; /* under `ulimit -l` */
    char *private_inboxes;
    char *private_outboxes;
    MPI_Request *requests;
};

struct links {
    struct link *items; /* by ascending pid */
    size_t count;
    int tag;
    bool varies;   /* steps may be much shorter than the links */
    uint64_t step; /* the one in flight or last ended; they count from 1 */
    struct link_memory memory;
};

/* Setting up. `grow` is collective, and needed when any process lacks room; the rest is local. */
bool rdmai_links_lack(const struct network *net, const struct links *links);
rdma_status_t rdmai_links_grow(struct network *net, struct links *links, bool lack);
rdma_status_t rdmai_links_make_inboxes(struct network *net, struct links *links);
struct place rdmai_link_inbox_place(const struct network *net, const struct link *link);
rdma_status_t rdmai_link_aim(struct network *net, struct link *link, struct place inbox);
rdma_status_t rdmai_links_make_outboxes(struct network *net, struct links *links);
void rdmai_links_release(struct network *net, struct links *links);

/* A step: `expect`, fill the outboxes, `send`, and poll until `*awaited` is UNKNOWN_PID. */
rdma_status_t rdmai_links_expect(struct network *net, struct links *links);
rdma_status_t rdmai_links_send(struct network *net, struct links *links);
rdma_status_t rdmai_links_poll(struct network *net, struct links *links, int *awaited);

/* `expect` in two and `send` link by link, for a caller that has other memory to send from or
 * receive in. It may change `in` before `listen` if the way in is by message, and `out` before
 * `send` unless the way out is mapped. */
void rdmai_links_advance(struct links *links);
rdma_status_t rdmai_links_listen(struct network *net, struct links *links);
rdma_status_t rdmai_link_send(struct network *net, const struct links *links, struct link *link);

/* Bytes travel in parts of this size, as MPI counts are ints. */
#define LINK_PART_MAX GIB

/* Over TCP, Open MPI sends a message of 64 KiB only after a handshake. Two shorter ones are faster.
 */
#define LINK_EAGER_MAX (63 * KIB)

/* A mapped outbox up to this size is brought into the sender's cache ahead of its step. */
#define LINK_SHORT_MAX (32 * KIB)

/* A half is the step counter, on lines of its own, and then the bytes. */
#define LINK_HEAD (2 * CACHE_LINE)

/* After the halves, and zero at first: where the sender on a mapped way may leave a notice. */
#define LINK_NOTICE (3 * LINK_HEAD)

static inline size_t half_size(size_t size)
{
    return LINK_HEAD + round_up(size, LINK_HEAD);
}

static inline size_t inbox_size(size_t size)
{
    return 2 * half_size(size) + LINK_NOTICE;
}

static inline void *notice_of(char *inbox, size_t size)
{
    return inbox + 2 * half_size(size);
}

/* A byte beside the step counter that arrives with a mapped half. Zero until the sender sets it. */
static inline char *mark_of(char *half)
{
    return half - LINK_HEAD + sizeof(uint64_t);
}

static inline char *link_inbox(const struct link *link, uint64_t step)
{
    return link->inbox + (step & 1) * half_size(link->receive_size) + LINK_HEAD;
}

static inline char *link_outbox(const struct link *link, uint64_t step)
{
    const size_t half = link->way_out == WAY_MAPPED ? step & 1 : 0;
    return link->outbox + half * half_size(link->send_size) + LINK_HEAD;
}

#endif
