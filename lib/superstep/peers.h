/* How a peer fence sends its batches and answers: pair by pair, with no round and no consensus.
 *
 * A process makes its schedule once it has the batches of all its peers. After that it serves each
 * peer as that one answers. So a process waits only for its peers and for their peers. The
 * results of its atomics come once a peer has all its answers, which is one list further. */
#ifndef RDMAI_SUPERSTEP_PEERS_H
#define RDMAI_SUPERSTEP_PEERS_H

#include "transport/transport.h"

struct peer {
    const struct transport *transport;
    struct peer_message out;
    struct peer_message in[PHASE_CTS];
    struct rndv_pair *pair; /* NULL if there is no rendezvous with this peer */
};

struct peers {
    struct buffer pids;    /* ascending, without the caller */
    struct buffer states;  /* a `struct peer` for each; spare ones keep their buffers */
    struct rndv_pair *own; /* the caller's rendezvous with itself, or NULL */
};

/* Takes the caller's list, which must have every pid that a transfer is queued for. */
rdma_status_t rdmai_peers_list(rdma_t *ctx, const int *pids, int count);

/* Whether `pid` is in the current list. */
bool rdmai_peers_has(const rdma_t *ctx, int pid);

/* RDMA_ERR_BUSY unless this list names the same peers as the current one. */
rdma_status_t rdmai_peers_check_same(rdma_t *ctx, const int *pids, int count);

/* The counterparts of phase_post and rdmai_phase_finish, in order. After RDMA_ERR_NO_MEMORY, each
 * can be called again. A `finish` fills the round's `in`, and sets CONSENSUS_MORE if a batch needs
 * a schedule. */
rdma_status_t rdmai_peers_post_batches(rdma_t *ctx);
rdma_status_t rdmai_peers_finish_batches(rdma_t *ctx, struct round *batches);
rdma_status_t rdmai_peers_post_answers(rdma_t *ctx, struct round *answers);
rdma_status_t rdmai_peers_finish_answers(rdma_t *ctx, struct round *answers);

/* The counterpart of rdmai_phase_poll: finishes the batches or the answers if that needs no wait.
 * At FENCE_APPLY it takes in the results of the caller's atomics, so that their senders can go on.
 */
rdma_status_t rdmai_peers_poll(rdma_t *ctx, bool *progress, bool *done);

/* Gives the status of a wait. A timeout then names all the peers that are missing. */
rdma_status_t rdmai_peers_explain(rdma_t *ctx, rdma_status_t status);

/* Fails if a peer reads a region that the caller has released since its own batch left. That batch
 * had no notice of it (strays.h), so the peer would take zeros for the region's bytes. */
rdma_status_t rdmai_peers_check_released(rdma_t *ctx, const struct round *batches);

/* Sends the round's `out`, and fills its `in`. It needs no memory. */
rdma_status_t rdmai_peers_exchange_results(rdma_t *ctx, struct round *results);

/* The phase of the peer fence that is under way. */
enum phase rdmai_peers_phase(const rdma_t *ctx);

/* The fence has ended with this status, and has read all its messages. */
void rdmai_peers_end(rdma_t *ctx, rdma_status_t status);

/* Empties the buffers of received messages, and hands each to `visit`. */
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
