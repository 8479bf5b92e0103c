/* How a round folds and gathers the processes' payloads, and merges their consensus with them.
 *
 * The order of a fold is a binary tree over the pids. A *branch* is a subtree of it: the folded and
 * the gathered bytes of an aligned range of pids. Any set of processes can reduce its payloads to a
 * few branches, and two sets merge by joining the branches that are siblings. So the result has the
 * same bits in whatever groups the processes meet. */
#ifndef RDMAI_TRANSPORT_PAYLOAD_H
#define RDMAI_TRANSPORT_PAYLOAD_H

#include "transport/network.h"

#define PAYLOAD_ALIGNMENT ((size_t)8)
#define BRANCH_OVERHEAD ((size_t)16) /* a branch's head and padding, at most */
#define PARTIALS_MAX 4               /* in one merge */

/* The result of a round for a set of processes. Its branches follow it, by ascending pid. */
struct partial {
    struct consensus consensus;
    uint64_t key;    /* of their payloads, or 0 if they have none */
    uint64_t length; /* of the branches, which are dropped once the round is known to be refused */
};

/* The most bytes of a partial result with its branches; fewer if shared memory is short. */
#define PARTIAL_CAPACITY (32 * KIB - 4 * CACHE_LINE)

/* Local. `capacity` is the least that any process has for a partial result. `gaps` is the number of
 * processes whose predecessor on their node is not the previous pid. */
rdma_status_t rdmai_payloads_open(struct network *net, size_t capacity, size_t gaps);
void rdmai_payloads_close(struct network *net);

/* Whether a payload with these sizes rides in the round. All processes get the same answer. */
static inline bool payload_fits(const struct network *net, size_t fold_size, size_t size)
{
    const struct payloads *all = &net->payloads;
    if (fold_size > all->contribution_max || size > all->contribution_max)
        return false;
    const size_t folded = round_up(fold_size, PAYLOAD_ALIGNMENT);
    return folded + size <= all->contribution_max &&
           all->branches_max * (BRANCH_OVERHEAD + folded) + (size_t)net->job->nprocs * size <=
               all->capacity - sizeof(struct partial);
}

/* Prepares a round that has a payload, before any transport posts it. */
void rdmai_payload_start(struct network *net, struct round *round);

/* Sets the payload's result and table, once an accepted round has all its contributions. */
void rdmai_payload_finish(struct network *net, struct round *round);

/* A *contribution* is what one process sends straight to another: its operand, padded, and then its
 * entry of the table. */
static inline size_t contribution_size(const struct network *net)
{
    return net->payloads.folded + net->payloads.gathered;
}

static inline void write_contribution(const struct network *net, const struct round *round,
                                      char *to)
{
    const struct payloads *all = &net->payloads;
    if (all->folded > 0)
        copy_bytes(to, round->payload.operand, round->payload.fold_size);
    if (all->gathered > 0)
        copy_bytes(to + all->folded, payload_of(round, net->job->pid), all->gathered);
}

/* Notes where the contribution of `pid` lies. It must be aligned, and stay until the round ends. */
static inline void receive_contribution(struct network *net, struct round *round, int pid,
                                        uint64_t key, const char *bytes)
{
    net->payloads.contributions[pid] = bytes;
    if (key != net->payloads.key)
        round->consensus.flags |= CONSENSUS_PAYLOADS_DIFFER;
}

/* Writes the caller's own partial result. */
void rdmai_partial_start(const struct network *net, const struct round *round,
                         struct partial *partial);

static inline size_t partial_size(const struct partial *partial)
{
    return sizeof *partial + partial->length;
}

/* Merges the partial results of disjoint sets of processes, one of which holds the caller. */
void rdmai_partials_merge(const struct network *net, const struct round *round,
                          struct partial *merged, const struct partial *const *parts, int count);

/* Takes a partial result into the round. It must stay until the round ends. */
static inline void adopt_partial(struct network *net, struct round *round,
                                 const struct partial *partial)
{
    consensus_merge(&round->consensus, &partial->consensus);
    net->payloads.combined = partial;
}

#endif
