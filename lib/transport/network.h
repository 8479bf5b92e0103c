/* The transports of a context, and which one reaches which peer. */
#ifndef RDMAI_TRANSPORT_NETWORK_H
#define RDMAI_TRANSPORT_NETWORK_H

#include "device/bounce.h"
#include "device/ipc_group.h"
#include "transport/pinning.h"
#include "transport/rma/trial.h"
#include "transport/shm/arena.h"
#include "transport/transport.h"

enum { DISTANCE_SELF, DISTANCE_NEAR, DISTANCE_FAR, DISTANCE_COUNT };

/* The tags on the context's communicator. 0 is left unused for job/wait.c. */
enum {
    TAG_HEADER = 1 /* and 2 */,
    TAG_RNDV = 3,
    TAG_PEER_MESSAGE,
    TAG_CHECK,
    TAG_PROBE,
    TAG_FIRST_CHANNEL
};

/* In place of a window, for a region that could not have one and is not tried again. */
#define REFUSED_WINDOW (-1)

/* The buffers of deferred.h. */
struct deferred {
    struct rndv_lists lists;
    struct buffer cts;
    struct buffer landed[PHASE_CTS]; /* for each lane whose parcels can be held */
};

#define INBOX_WINDOWS_MAX 48

/* The memory of rma/endpoint.c. */
struct inbox_windows {
    struct pool pool;
    struct window windows[INBOX_WINDOWS_MAX]; /* one for each chunk */
};

/* How far the phase that was posted last has come. See phase.h. */
struct phase_state {
    enum {
        STEP_ROUND, /* `round` has been posted */
        STEP_CAUSE, /* it was refused, and the process at fault is telling why */
        STEP_RNDVS, /* the rendezvous that it arranged are under way */
        STEP_DONE,
    } step;
    struct round *own_round;        /* the one that the caller posted */
    struct round *round;            /* that one, or the round of its clear-to-sends */
    const struct rndv_lists *lists; /* the caller's, or NULL */
    rdma_status_t own;              /* the caller's status in `round` */
    bool met;                       /* a poll has seen every process in the phase */
    MPI_Request request;
    char cause[CAUSE_MAX]; /* apart from the job's, as other calls may fail in a split fence */
};

struct network {
    struct job *job;
    const struct transport *transports[DISTANCE_COUNT]; /* NULL where no peer needs one */
    unsigned polling; /* a bit for each route that the round awaits */
    uint64_t rounds;  /* how many have been posted */
    uint64_t calls;   /* how many of them were on LANE_FIRST */
    struct round phases[PHASE_COUNT];
    bool sparse;        /* headers go only to the far peers that have an eager message */
    MPI_Request gather; /* of a payload that the headers do not carry */
    struct deferred deferred;
    struct phase_state phase;
    struct node node;
    struct arenas arenas;
    struct inbox_windows inboxes;
    struct bounce_pool bounce_pool; /* context/devices.c opens and closes these two */
    struct ipc_group ipc;
    struct shm *shm;
    struct msg *msg;
    struct rma *rma;
    struct pinning pinning;

    /* The user has asked for one-sided MPI. The caller's bytes then go through windows whenever
     * they can, although MPI's calls on those block and take no device memory. */
    bool one_sided_only;
    const struct endpoint_protocol *far_endpoint;      /* for far peers */
    const struct endpoint_protocol *fallback_endpoint; /* for an inbox that no pool has room for */

    bool lacks_shared_memory; /* the node would have used it, but could not get any */
    bool undecided;           /* ROUTE_FAR sends messages until rdmai_network_decide has run */
    struct trial trial;       /* zeros unless it has been run */
    const char *far_reason;   /* why ROUTE_FAR is what it is */
    char window_failure[CAUSE_MAX]; /* why MPI's windows cannot be used, or "" */
};

/* Both are collective. A failed open needs a close, unless its status is final. */
rdma_status_t rdmai_network_open(struct network *net, struct job *job);
rdma_status_t rdmai_network_close(struct network *net);

rdma_status_t rdmai_round_post(struct network *net, struct round *round);
rdma_status_t rdmai_round_poll(struct network *net, struct round *round, bool *done);
rdma_status_t rdmai_round_finish(struct network *net, struct round *round);

/* Gives the status of a wait for the round. A timeout then names all who are missing. */
rdma_status_t rdmai_round_explain(struct network *net, const struct round *round,
                                  rdma_status_t status);

/* Fills in `move->here`, and notes in `vote` what everybody must know about the move. Also fills
 * `ticket`, if the move has one. */
void rdmai_locate_rndv(struct network *net, struct rendezvous *rndv, struct consensus *consensus,
                       char *handle);

/* Collective. `finish` returns when nobody reads or writes the caller's memory any more. Moves may
 * use windows only if all say `together`, and then `finish` takes the merged vote; else NULL.
 * Without windows, `advance` can do all the work: then it leaves `*awaited` as UNKNOWN_PID. */
void rdmai_rndvs_start(struct network *net, const struct rndv_set *rndvs, bool together);
rdma_status_t rdmai_rndvs_advance(struct network *net, const struct rndv_set *rndvs, bool *progress,
                                  int *awaited);
rdma_status_t rdmai_rndvs_finish(struct network *net, const struct rndv_set *rndvs,
                                 const struct consensus *consensus);

/* The same for one pair, without waiting, until it is PAIR_DONE. Start it once both places of its
 * moves are known; `together` is for rdmai_moves_start alone. */
void rdmai_pair_start(struct network *net, struct rndv_pair *pair, bool together);
rdma_status_t rdmai_pair_advance(struct network *net, struct rndv_pair *pair, bool *progress);

/* After a failure, keeps late messages out of memory that the caller may reuse. */
void rdmai_pair_cancel(struct rndv_pair *pair);

/* Collective, between rounds and with no move under way. Under auto, the first call makes ROUTE_FAR
 * the faster of windows and messages. Only a final error is returned. */
rdma_status_t rdmai_network_decide(struct network *net);

/* Whether moves to `pid` could gain from a window on their region, and one more can be had. */
bool rdmai_network_wants_window(const struct network *net, int pid);

/* Decides, under the same conditions. Then opens a window on a region if windows are in use and one
 * is vacant. `*window` becomes REFUSED_WINDOW if any process cannot register its bytes. */
rdma_status_t rdmai_network_expose(struct network *net, char *base, size_t size, int *window);
rdma_status_t rdmai_network_conceal(struct network *net, int window);

static inline const struct transport *transport_to(const struct network *net, int pid)
{
    if (pid == net->job->pid)
        return net->transports[DISTANCE_SELF];
    return net->transports[net->transports[DISTANCE_NEAR] && node_rank_of(&net->node, pid) >= 0
                               ? DISTANCE_NEAR
                               : DISTANCE_FAR];
}

/* Up to this size, a transfer to `pid` is cheaper inside a parcel than as a move. */
size_t rdmai_eager_max(const struct network *net, int pid, bool mapped);

/* The bytes of the round's payload that each header carries: all or none. */
static inline size_t inline_payload_size(const struct network *net, const struct round *round)
{
    return round->payload.size > PAYLOAD_INLINE_MAX || net->sparse ? 0 : round->payload.size;
}

static inline bool is_far(const struct network *net, int pid)
{
    return transport_to(net, pid) == net->transports[DISTANCE_FAR];
}

/* Whether an end of a move with `pid` comes with a ticket for device IPC. Only the end that was
 * not asked for is offered, as that memory is registered and so has a known end of life. */
static inline bool has_handle(const struct network *net, int pid, bool device, bool origin)
{
    return device && !origin && transport_to(net, pid) == net->transports[DISTANCE_NEAR];
}

/* The lane's round, emptied. The caller adds its parcels and its vote, and posts it. */
static inline struct round *round_start(struct network *net, enum phase phase)
{
    struct round *round = &net->phases[phase];
    round->consensus = (struct consensus){0};
    round->payload.size = 0;
    round->out.count = 0;
    round->in.count = 0;
    return round;
}

/* The statistics' counters for the bytes of an eager message in a round or not, and for those of a
 * rendezvous that has just finished. */
rdma_stat_t rdmai_eager_counter(const struct network *net, int pid, bool in_round);
rdma_stat_t rdmai_rndv_counter(const struct network *net, const struct rendezvous *rndv);

extern const struct transport rdmai_self_transport;

#endif
