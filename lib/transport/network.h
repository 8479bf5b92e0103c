/* The transports of a context, and which one reaches which peer. */
#ifndef RDMAI_TRANSPORT_NETWORK_H
#define RDMAI_TRANSPORT_NETWORK_H

#include "device/bounce.h"
#include "device/ipc_group.h"
#include "transport/device_copies.h"
#include "transport/pinning.h"
#include "transport/rma/window.h"
#include "transport/shm/arena.h"
#include "transport/stage.h"
#include "transport/transport.h"

/* A near peer shares memory with the caller. Any other peer is far, and is reached through MPI. */
enum { DISTANCE_SELF, DISTANCE_NEAR, DISTANCE_FAR, DISTANCE_COUNT };

/* The tags on the context's communicator. Tag 0 is the job layer's TAG_INTERRUPTED. */
enum {
    TAG_HEADER = 1 /* and 2 */,
    TAG_RNDV = 3,
    TAG_PEER_MESSAGE,
    TAG_CHECK,
    TAG_PROBE,
    TAG_REDUCTION,
    TAG_FIRST_CHANNEL
};

/* The window number of a region for which opening a window has failed. It is not tried again. */
#define REFUSED_WINDOW (-1)

/* The buffers of deferred.c. */
struct deferred {
    struct rndv_lists lists;
    struct buffer cts;
    struct buffer landed[PHASE_CTS]; /* the messages received, for each phase that can defer */
};

#define REGION_WINDOWS 16 /* the bits of `windows` in a consensus */
#define INBOX_WINDOWS_MAX 48

/* The windows of rma/rma.c. The bounce window has the number NO_WINDOW. */
struct region_windows {
    char *bounce; /* the bounce window's memory; NULL unless windows are in use */
    struct window windows[1 + REGION_WINDOWS];
};

#define TRIAL_SIZE MIB

/* The nanoseconds in which two nodes exchange TRIAL_SIZE bytes twice. */
struct trial {
    int64_t windows;
    int64_t messages;
};

/* The windows in which rma/endpoint.c keeps inboxes. */
struct inbox_windows {
    struct pool pool;
    struct window windows[INBOX_WINDOWS_MAX]; /* one for each chunk */
};

/* What payload.c knows of the job, and of the payload of the current round. */
struct payloads {
    size_t capacity;         /* of a partial result, on every process */
    size_t branches_max;     /* in any partial result */
    size_t contribution_max; /* from one process */
    char *whole;             /* holds the branch of all pids */

    uint64_t key;                   /* a digest of the signature and the sizes */
    size_t folded, gathered;        /* each process's bytes that ride in the round, or 0 */
    const char **contributions;     /* by pid, for those that send the caller a header directly */
    const struct partial *combined; /* for the others; NULL if there are none */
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
    char cause[CAUSE_MAX]; /* a copy, as other calls may fail during a split fence */
};

struct network {
    struct job *job;
    const struct transport *transports[DISTANCE_COUNT]; /* NULL where no peer needs one */
    unsigned polling; /* a bit for each transport that the round awaits */
    uint64_t rounds;  /* how many have been posted */
    uint64_t calls;   /* how many of them were in PHASE_FIRST */
    struct round round_of[PHASE_COUNT];
    bool sparse;        /* headers go only to the peers that have an eager message */
    MPI_Request gather; /* of a payload that does not ride in its round */
    int *places;        /* by pid, while the network opens; MPI may write here after a timeout */
    struct payloads payloads;
    struct reducer *reduction; /* NULL unless rounds are sparse and there are far peers */
    struct deferred deferred;
    struct phase_state phase;
    struct node node;
    struct arenas arenas;
    struct inbox_windows inboxes;
    struct bounce_pool bounce_pool; /* context/devices.c opens and closes these four */
    struct ipc_group ipc;
    struct device_outbox *outbox;
    struct device_copies copies;
    size_t noffers; /* the handles that this fence has exported; `offers` has the latest */
    struct device_handle offers[8];
    struct shm *shm;
    struct msg *msg;
    struct pinning pinning;
    struct stage stage;

    /* The user has asked for one-sided MPI. The caller's bytes then go through windows whenever
     * they can, although MPI's calls on those block and take no device memory. */
    bool one_sided_only;
    const struct endpoint_protocol *far_endpoint;      /* for far peers */
    const struct endpoint_protocol *fallback_endpoint; /* for an inbox that no pool has room for */

    bool lacks_shared_memory;       /* the node would have used it, but could not get any */
    bool undecided;                 /* far peers get messages until rdmai_network_decide has run */
    struct trial trial;             /* zeros unless it has been run */
    const char *far_reason;         /* why the far transport was chosen */
    char window_failure[CAUSE_MAX]; /* why MPI's windows cannot be used, or "" */
    struct region_windows rma;
};

/* Both are collective. After a failed open, call close, unless the status is final. */
rdma_status_t rdmai_network_open(struct network *net, struct job *job);
rdma_status_t rdmai_network_close(struct network *net);

/* Empties each buffer of `net->deferred`, and hands it to `visit`. */
void rdmai_deferred_each_buffer(struct network *net, void (*visit)(struct buffer *));

/* One round over all transports. Most callers want a whole phase instead: see phase.h. */
rdma_status_t rdmai_round_post(struct network *net, struct round *round);
rdma_status_t rdmai_round_poll(struct network *net, struct round *round, bool *done);
rdma_status_t rdmai_round_finish(struct network *net, struct round *round);

/* A pid that an unfinished round lacks, or UNKNOWN_PID if none is known. For a long wait. */
int rdmai_round_find_missing(struct network *net, const struct round *round);

/* Returns `status`. If that is a timeout, its cause then names every pid that the round lacks. */
rdma_status_t rdmai_round_explain(struct network *net, const struct round *round,
                                  rdma_status_t status);

/* These advance all pairs. `advance` never waits, and sets `*awaited` to UNKNOWN_PID once all are
 * done. `finish` returns when no peer uses the caller's memory any more. If the pairs may use
 * windows, `finish` is needed, is collective, and takes the merged consensus; else NULL. */
rdma_status_t rdmai_rndvs_advance(struct network *net, const struct rndv_set *rndvs, bool *progress,
                                  int *awaited);
rdma_status_t rdmai_rndvs_finish(struct network *net, const struct rndv_set *rndvs,
                                 const struct consensus *consensus);

/* The rendezvous with one peer. Start once both descriptors of each are known, and advance, which
 * never waits, until PAIR_DONE. `together` allows windows: all processes must then pass it, and
 * call rdmai_rndvs_finish. Each pass that advances pairs ends with end_pass. */
void rdmai_pair_start(struct network *net, struct rndv_pair *pair, bool together);
rdma_status_t rdmai_pair_advance(struct network *net, struct rndv_pair *pair, bool *progress);

static inline rdma_status_t end_pass(struct network *net)
{
    return UNLIKELY(net->bounce_pool.stream) ? rdmai_copies_start(net) : RDMA_SUCCESS;
}

/* After a failure, keeps late messages out of memory that the caller may reuse. */
void rdmai_pair_cancel(struct rndv_pair *pair);

/* Opens the stage in `room`, as large as the strided ones among `rndvs` need it. */
rdma_status_t rdmai_rndvs_open_stage(struct network *net, const struct rndv_set *rndvs,
                                     struct buffer *room);

/* Collective, with no round or rendezvous under way. Under RDMA_TRANSPORT=auto, the first call
 * gives far peers the faster of windows and messages. Only a final error is returned. */
rdma_status_t rdmai_network_decide(struct network *net);

/* Whether a rendezvous with `pid` could gain from a window on its region, and one is vacant. */
bool rdmai_network_wants_window(const struct network *net, int pid);

/* Calls rdmai_network_decide, and then opens a window on a region if windows are in use and one is
 * vacant. `*window` becomes its number, or REFUSED_WINDOW if any process cannot register its bytes.
 * `conceal` closes it. Both are collective. */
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

/* Up to this size, a transfer to `pid` is cheaper in an eager message than as a rendezvous. */
size_t rdmai_eager_max(const struct network *net, int pid, bool mapped);

static inline bool is_far(const struct network *net, int pid)
{
    return transport_to(net, pid) == net->transports[DISTANCE_FAR];
}

/* Whether the bytes of a rendezvous can go through a window. A strided one does so only on request,
 * as messages let packing and sending overlap. */
static inline bool suits_windows(const struct network *net, const struct rendezvous *rndv)
{
    return !rndv->layouts || net->one_sided_only;
}

/* Empties the phase's round. The caller adds its eager messages and its consensus, and posts it. */
static inline struct round *round_start(struct network *net, enum phase phase)
{
    struct round *round = &net->round_of[phase];
    round->consensus = (struct consensus){0};
    round->payload.signature = 0;
    round->out.count = 0;
    round->in.count = 0;
    return round;
}

/* The statistics counter for the bytes of an eager message, and of a finished rendezvous. */
rdma_stat_t rdmai_eager_counter(const struct network *net, int pid, bool in_round);
rdma_stat_t rdmai_rndv_counter(const struct network *net, const struct rendezvous *rndv);

extern const struct transport rdmai_self_transport;

#endif
