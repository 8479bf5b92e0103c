/* How a peer fence sends its batches and answers: pair by pair, with no round and no consensus.
 *
 * A process schedules once it has all its peers' batches. After that it serves each peer as that
 * one answers, so nobody waits for a process that is more than two lists away. */
#ifndef RDMAI_SUPERSTEP_PEERS_H
#define RDMAI_SUPERSTEP_PEERS_H

#include "transport/transport.h"

struct peer {
    const struct transport *transport;
    struct peer_message out;
    struct peer_message in[PHASE_CTS];
    struct rndv_pair *pair; /* NULL if there are no moves with it */
};

struct peers {
    struct buffer pids;   /* ascending, without the caller */
    struct buffer states; /* one for each of them; spare ones stay, for their buffers */
};

/* Takes the caller's list, which must have every pid that a transfer is queued for. */
rdma_status_t rdmai_peers_list(rdma_t *ctx, const int *pids, int count);

/* Whether the list that was taken has `pid`. */
bool rdmai_peers_has(const rdma_t *ctx, int pid);

/* RDMA_ERR_BUSY unless this list means the same as the one taken. */
rdma_status_t rdmai_peers_check_same(rdma_t *ctx, const int *pids, int count);

/* The counterparts of phase_post and rdmai_phase_finish. After RDMA_ERR_NO_MEMORY, either can
 * be called again. `finish` fills `round->in`, and sets CONSENSUS_MORE if a batch asks for a
 * schedule. */
rdma_status_t rdmai_peers_post(rdma_t *ctx, const struct round *round);
rdma_status_t rdmai_peers_finish(rdma_t *ctx, struct round *round);
/* The fence has ended with this status, and has read all its messages. */
void rdmai_peers_end(rdma_t *ctx, rdma_status_t status);

/* Empties the buffers of the letters, and hands each to `visit`. */
void rdmai_peers_each_buffer(struct peers *peers, void (*visit)(struct buffer *));

static inline size_t count_peers(const struct peers *peers)
{
    return BUFFER_COUNT(&peers->pids, int);
}

static inline struct peer *peer_at(const struct peers *peers, size_t index)
{
    return &BUFFER_ITEMS(&peers->states, struct peer)[index];
}

static inline int pid_of(const struct peer *peer)
{
    return peer->in[PHASE_FIRST].eager.pid;
}

#endif
