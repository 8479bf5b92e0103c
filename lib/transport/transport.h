/* The interface of a transport. A new one fills in a `struct transport` with four services:
 *
 * - A *round*: every process sends a header, with an eager message or none, to its peers, and all
 *   merge their consensus. It never allocates at the receiver: an eager message that does not fit
 *   is only announced, and deferred.c delivers it later.
 * - A *peer message*: an eager message of any length to one peer, outside any round.
 * - A *rendezvous*: a copy of any size that both ends know of. This is optional, as MPI messages
 *   serve any pair.
 * - An *endpoint* for channels.
 *
 * A transport can borrow these from msg/, as rma/ does. rdmai_network_open in network.c opens the
 * transports and chooses one for each distance, and transport_to gives the one for a pid. */
#ifndef RDMAI_TRANSPORT_TRANSPORT_H
#define RDMAI_TRANSPORT_TRANSPORT_H

#include "job/job.h"
#include "transport/consensus.h"
#include "transport/rendezvous.h"
#include "util/pool.h"

struct endpoint;
struct endpoints;
struct network;

/* A collective call starts with PHASE_FIRST. What a round delivers stays readable until the next
 * round in the same phase or in PHASE_FIRST. PHASE_RESULT carries the results of atomics, and
 * PHASE_CTS clear-to-sends. */
enum phase { PHASE_FIRST, PHASE_ANSWER, PHASE_RESULT, PHASE_CTS, PHASE_COUNT };

/* No transport defers an eager message of up to this size, unless it `has_data`. */
#define EAGER_ROOM_MIN ((size_t)88)

#define NOTE_SIZE (2 * CACHE_LINE)

struct eager_message {
    int pid;
    bool has_data; /* it has bytes of the caller's, not only control data */
    bool deferred; /* only its length went with the header */
    size_t length;
    char *bytes;
};

/* At most one eager message for each pid, in ascending order. */
struct eager_list {
    struct eager_message *items;
    size_t count;
};

/* Bytes that a round in PHASE_FIRST gathers from all processes, or folds over them, or both. The
 * round is refused unless all have the same signature and sizes, and only an accepted round has
 * results. A payload that folds must pass payload_fits (payload.h). One that only gathers takes an
 * MPI_Iallgather after the round if it does not. */
struct payload {
    uint64_t signature; /* what the bytes mean; 0 if the round has no payload */

    size_t size; /* 0 if nothing is gathered */
    char *table; /* `size` bytes for each pid, with the caller's in place */

    /* Pids 0 and 1, 2 and 3 and so on are folded, then their results in pairs. An odd one out moves
     * up unchanged. `fold` replaces `left` with the result, and may get any processes' bytes. */
    size_t fold_size;    /* 0 if nothing is folded */
    const char *operand; /* the caller's: aligned to 8, and unchanged until the round ends */
    void (*fold)(const void *plan, char *left, const char *right);
    const void *plan;
    const char *result; /* set by the round; stays until the next round that has a payload */
};

struct round {
    enum phase phase;
    struct consensus consensus; /* the caller's at the start, everybody's at the end */
    struct payload payload;
    struct eager_list out;
    struct eager_list in;
    int awaited; /* a pid that the last poll missed, or UNKNOWN_PID */
};

/* An eager message to or from one peer, outside any round. A pair's messages in one phase match in
 * order. Each end finishes them in the order of their phases, and the one in PHASE_ANSWER before
 * any rendezvous. */
struct peer_message {
    struct eager_message eager; /* only its pid is set for one that is still to come */
    enum phase phase;
    bool complete;
    bool under_way;
    size_t done;  /* bytes sent or received */
    size_t piece; /* the size of the MPI message in flight */
    MPI_Request request;
    struct buffer landed; /* holds a message that cannot be read in place */
};

/* How a transport serves a channel: it takes the bytes of one step to one peer's inbox, and
 * signals. See endpoint.h. An operation is NULL where there is nothing to do. */
struct endpoint_protocol {
    bool in_place;       /* the sender's outbox is the receiver's inbox, mapped */
    bool by_message;     /* MPI sends and receives the buffers themselves, wherever they are */
    size_t gap_max;      /* after each half of an inbox; see half_size */
    rdma_stat_t counter; /* under which the statistics count its bytes */

    /* A pool for inboxes that peers reach. `grow` is collective, and clears `*usable` on all
     * processes if the pool cannot serve this channel. */
    bool (*lacks)(struct network *net, size_t size);
    rdma_status_t (*grow)(struct network *net, size_t size, bool *usable);
    char *(*take)(struct network *net, size_t size);
    void (*give)(struct network *net, struct stretch inboxes);

    /* Takes inboxes that have no memory yet. `back` gives it to some bytes, and clears them. */
    char *(*take_sparse)(struct network *net, size_t size);
    bool (*back)(struct network *net, char *bytes, size_t size);

    /* The receiver describes its inbox, and the sender connects to that descriptor, which it has as
     * `target`. `connect` is false if the descriptor names no inbox. */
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

    /* Up to these sizes, a transfer is cheaper in an eager message than as a rendezvous. */
    size_t eager_max;
    size_t eager_max_mapped; /* for a region from rdma_alloc */

    /* Copies an eager message for the next post. False if it does not fit, and must be deferred. */
    bool (*admit)(struct network *net, enum phase phase, const struct eager_message *eager);

    /* Sends the round's headers without waiting. */
    rdma_status_t (*post)(struct network *net, struct round *round);

    /* Merges each header that has arrived into the round. Not called again once `*done`. */
    rdma_status_t (*poll)(struct network *net, struct round *round, bool *done);

    /* Whether an unfinished round is known to lack `pid`. For the message of a timeout. */
    bool (*lacks)(struct network *net, const struct round *round, int pid);

    /* A pid that an unfinished round lacks, or UNKNOWN_PID. Only needed if `poll` may not tell. */
    int (*find_missing)(struct network *net);

    /* Completes `rndv->local`, and adds to the consensus what all must know about the rendezvous.
     */
    void (*locate)(struct network *net, struct rendezvous *rndv, struct consensus *consensus);

    /* Only within a node: writes the IPC handle of a rendezvous on a device, or gives false. */
    bool (*offer_device)(struct network *net, const struct rendezvous *rndv, char *handle);

    /* Only within a node: NOTE_SIZE bytes, at first zeros, that the caller writes for `pid` if
     * `own` is set, and else those that `pid` writes for the caller. They serve queue/outbox.c. */
    void *(*note)(struct network *net, int pid, bool own);

    /* Advances the pair's RNDV_NATIVE rendezvous without waiting for the peer. Sets PAIR_MESSAGES
     * once neither end touches the other's memory any more. */
    rdma_status_t (*carry)(struct network *net, struct rndv_pair *pair, bool *progress);

    /* In place of `carry`, if that takes collective calls. All pass the merged consensus. */
    rdma_status_t (*carry_together)(struct network *net, const struct rndv_set *rndvs,
                                    const struct consensus *consensus);

    /* These advance a peer message without waiting. `receive` can be repeated after
     * RDMA_ERR_NO_MEMORY. */
    rdma_status_t (*send)(struct network *net, struct peer_message *message);
    rdma_status_t (*receive)(struct network *net, struct peer_message *message);

    /* Tells `pid` that the caller has finished reading its peer messages. */
    void (*release)(struct network *net, int pid);

    const struct endpoint_protocol *endpoint;

    /* The statistics counters for eager messages and for a finished RNDV_NATIVE rendezvous. If
     * `rndv_counter` is NULL, the endpoint's counter is used. */
    rdma_stat_t eager_counter;
    rdma_stat_t (*rndv_counter)(const struct network *net, const struct rendezvous *rndv);
};

/* Reuses `message` for the next one to or from the same pid, and keeps its buffer. */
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

/* Finds `pid`'s message, or NULL, in a walk over ascending pids that starts with `*next` at 0. */
static inline struct eager_message *eager_seek(const struct eager_list *list, size_t *next, int pid)
{
    while (*next < list->count && list->items[*next].pid < pid)
        ++*next;
    const bool found = *next < list->count && list->items[*next].pid == pid;
    return found ? &list->items[*next] : NULL;
}

/* MPI_Test, for a caller that needs no status. */
static inline rdma_status_t test_request(struct job *job, MPI_Request *request, bool *done)
{
    int flag = 0;
    TRY_MPI(job, MPI_Test, request, &flag, MPI_STATUS_IGNORE);
    *done = flag;
    return RDMA_SUCCESS;
}

#endif
