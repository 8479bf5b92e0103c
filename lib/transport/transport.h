/* The interface of a transport. It does three things:
 *
 * - In a *round*, every process sends short notes to a few peers and all merge their votes. A round
 *   cannot fail for want of memory: a parcel that does not fit its note is only announced.
 * - A *letter* takes a parcel of any length to one peer, whatever the others are doing.
 * - A *move* copies any number of bytes between two processes that both know about it. */
#ifndef RDMAI_TRANSPORT_TRANSPORT_H
#define RDMAI_TRANSPORT_TRANSPORT_H

#include "job/job.h"
#include "transport/consensus.h"
#include "transport/rendezvous.h"
#include "util/buffer.h"
#include "util/pool.h"

struct endpoint;
struct endpoints;
struct network;

/* What a round delivers stays readable until the next round on the same lane or on LANE_FIRST,
 * with which every collective call starts. */
enum phase { PHASE_FIRST, PHASE_ANSWER, PHASE_CTS, PHASE_COUNT };

/* Every transport delivers a parcel of this many bytes that has no payload. */
#define EAGER_ROOM_MIN ((size_t)88)

struct eager_message {
    int pid;
    bool has_data; /* it has bytes of the caller's, not only control data */
    bool deferred; /* only its length went with the note */
    size_t length;
    char *bytes;
};

/* At most one parcel for each pid, in ascending order. */
struct eager_list {
    struct eager_message *items;
    size_t count;
};

/* A payload of up to this size travels in the headers, if these reach every process. */
#define PAYLOAD_INLINE_MAX ((size_t)64)

/* Bytes that every process gives to every other along with its consensus. All whose call and
 * subject agree must have the same size. The table is complete only if the round is accepted. */
struct payload {
    size_t size; /* 0 if the round has none */
    char *table; /* `size` bytes for each pid, with the caller's in place */
};

struct round {
    enum phase phase;
    struct consensus consensus; /* the caller's at the start, everybody's at the end */
    struct payload payload;
    struct eager_list out;
    struct eager_list in;
    int awaited; /* a pid that the last poll missed, or UNKNOWN_PID */
};

/* A parcel on its way to or from one peer. A pair's letters on a lane match in order; each end
 * finishes one on LANE_FIRST before the next on LANE_ANSWER, and both before any move. */
struct peer_message {
    struct eager_message eager; /* only its pid is set for one that is still to come */
    enum phase phase;
    bool complete;
    bool under_way;
    size_t done;  /* bytes sent or received */
    size_t piece; /* of the message in flight */
    MPI_Request request;
    struct buffer landed; /* for one that cannot be read in place */
};

/* How a transport serves a channel: it takes the bytes of one step to one peer's inbox, and
 * signals. See endpoint.h. An operation is NULL where there is nothing to do. */
struct endpoint_protocol {
    bool in_place;       /* the sender's outbox is the receiver's inbox, mapped */
    bool by_message;     /* MPI sends and receives the buffers themselves, wherever they are */
    rdma_stat_t counter; /* under which the statistics count its bytes */

    /* A pool for inboxes that peers reach. `grow` is collective, and clears `*usable` on all
     * processes if the pool cannot serve this channel. */
    bool (*lacks)(const struct network *net, size_t size);
    rdma_status_t (*grow)(struct network *net, size_t size, bool *usable);
    char *(*take)(struct network *net, size_t size);
    void (*give)(struct network *net, struct stretch inboxes);

    /* The receiver says where its inbox is, and the sender gets ready to write to that `target`.
     * `connect` is false if there is no such place. */
    void (*describe)(const struct network *net, const struct endpoint *endpoint,
                     struct descriptor *inbox);
    bool (*connect)(struct network *net, struct endpoint *endpoint);

    /* A step. None of these waits for the peer's step. `poll` sets `arrived`. */
    rdma_status_t (*listen)(struct network *net, const struct endpoints *all,
                            struct endpoint *endpoint);
    rdma_status_t (*write)(struct network *net, const struct endpoints *all,
                           struct endpoint *endpoint);
    rdma_status_t (*signal)(struct network *net, const struct endpoints *all,
                            struct endpoint *endpoint);
    rdma_status_t (*poll)(struct network *net, const struct endpoints *all,
                          struct endpoint *endpoint);
};

struct transport {
    const char *name;

    /* Up to these sizes, a transfer is cheaper inside a parcel than as a move. */
    size_t eager_max;
    size_t eager_max_mapped; /* for a region from rdma_alloc */

    /* Takes a copy of the parcel for the next post, if it fits. */
    bool (*admit)(struct network *net, enum phase phase, const struct eager_message *eager);

    /* Sends the round's notes without waiting. */
    rdma_status_t (*post)(struct network *net, struct round *round);

    /* Merges the votes and appends the parcels that have arrived. Not called again once `*done`. */
    rdma_status_t (*poll)(struct network *net, struct round *round, bool *done);

    /* Whether an unfinished round is known to lack `pid`. For the message of a timeout. */
    bool (*lacks)(struct network *net, const struct round *round, int pid);

    /* Fills in `move->here`, and notes in `vote` what everybody must know about the move. */
    void (*locate)(struct network *net, struct rendezvous *rndv, struct consensus *consensus);

    /* Advances the pair's moves that take PATH_ROUTE without waiting for its peer, and sets
     * PAIR_MESSAGES once neither touches the other's memory any more. */
    rdma_status_t (*carry)(struct network *net, struct rndv_pair *pair, bool *progress);

    /* For a transport that cannot do that pair by pair. Every process calls it with the merged
     * vote. */
    rdma_status_t (*carry_together)(struct network *net, const struct rndv_set *rndvs,
                                    const struct consensus *consensus);

    /* Advance a letter without waiting. After RDMA_ERR_NO_MEMORY, `receive` can be called again. */
    rdma_status_t (*send)(struct network *net, struct peer_message *message);
    rdma_status_t (*receive)(struct network *net, struct peer_message *message);

    /* The letters from `pid` have been read. */
    void (*release)(struct network *net, int pid);

    const struct endpoint_protocol *endpoint;

    /* For the statistics: how the bytes of an eager message travel, and those of a finished
     * rendezvous that took RNDV_NATIVE; without `rndv_counter`, as those of an endpoint do. */
    rdma_stat_t eager_counter;
    rdma_stat_t (*rndv_counter)(const struct network *net, const struct rendezvous *rndv);
};

/* Keeps the pid and the buffer of the last letter that had this place. */
static inline void peer_message_start(struct peer_message *message, enum phase phase, char *bytes,
                                      size_t length)
{
    message->eager.bytes = bytes;
    message->eager.length = length;
    message->phase = phase;
    message->complete = message->under_way = false;
    message->done = 0;
    if (message->landed.used > 0)
        buffer_clear(&message->landed);
}

static inline rdma_status_t peer_message_reserve(struct peer_message *message, struct job *job,
                                                 size_t more)
{
    if (!buffer_reserve(&message->landed, more))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes from pid %d",
                    message->landed.used + more, message->eager.pid);
    message->eager.bytes = message->landed.bytes;
    return RDMA_SUCCESS;
}

static inline char *payload_of(const struct round *round, int pid)
{
    return round->payload.table + (size_t)pid * round->payload.size;
}

static inline struct eager_message *eager_add(struct eager_list *list, int pid, char *bytes,
                                              size_t length)
{
    struct eager_message *eager = &list->items[list->count++];
    *eager = (struct eager_message){.pid = pid, .length = length};
    eager->bytes = bytes;
    return eager;
}

/* Finds `pid`'s parcel, or NULL, in a walk over ascending pids that starts with `*next` at 0. */
static inline struct eager_message *eager_seek(const struct eager_list *list, size_t *next, int pid)
{
    while (*next < list->count && list->items[*next].pid < pid)
        ++*next;
    const bool found = *next < list->count && list->items[*next].pid == pid;
    return found ? &list->items[*next] : NULL;
}

#endif
