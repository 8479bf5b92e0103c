/* A hop is one step of a large collective, like an MPI_Sendrecv. It allocates nothing.
 *
 * On a node its bytes pass through the sender's ring, and between nodes they are MPI messages. A
 * fence's rendezvous use the same two paths, and are over before its first hop starts. */
#ifndef RDMAI_TRANSPORT_HOP_H
#define RDMAI_TRANSPORT_HOP_H

#include "job/wait.h"
#include "transport/network.h"

/* The bytes of one direction. Both ends cut them into parts of the same sizes, which may be 0. */
struct flow {
    int pid;
    struct stretch parts[2]; /* what is left of them */
    size_t posted;           /* the size of the MPI message in flight, or 0 */
    MPI_Request request;
};

/* All zeros is a hop that is done. */
struct hop {
    struct flow out;
    struct flow in;
};

/* Starting a hop, or a round, takes about as long as moving this many bytes. It is the same on all
 * processes. */
static inline size_t hop_cost(const struct network *net)
{
    return net->transports[DISTANCE_FAR] ? 64 * KIB : 16 * KIB;
}

static inline size_t flow_size(const struct flow *flow)
{
    return flow->parts[0].size + flow->parts[1].size;
}

/* A pid that the hop is waiting for, or UNKNOWN_PID if it is done. */
static inline int hop_awaits(const struct hop *hop)
{
    if (flow_size(&hop->in) > 0)
        return hop->in.pid;
    return flow_size(&hop->out) > 0 ? hop->out.pid : UNKNOWN_PID;
}

/* Moves what it can without waiting. `unpinned` is as for post_bytes. */
rdma_status_t rdmai_hop_advance(struct network *net, struct hop *hop, bool unpinned,
                                bool *progress);

/* After a failure, keeps a late message out of memory that the caller may reuse. */
void rdmai_hop_cancel(struct hop *hop);

#endif
