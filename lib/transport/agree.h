/* How a collective call reaches one verdict on every process before it changes anything. */
#ifndef RDMAI_TRANSPORT_AGREE_H
#define RDMAI_TRANSPORT_AGREE_H

#include "transport/network.h"

enum call {
    CALL_FENCE = 1 << 0,
    CALL_REGISTER = 1 << 1,
    CALL_DEREGISTER = 1 << 2,
    CALL_ALLOC = 1 << 3,
    CALL_FREE = 1 << 4,
    CALL_FINALIZE = 1 << 5,
    CALL_PLAN_CREATE = 1 << 6,
    CALL_PLAN_DESTROY = 1 << 7,
};

rdma_status_t rdmai_explain_consensus(struct job *job, const struct consensus *consensus,
                                      rdma_status_t own) COLD;

static inline bool is_one_call(const struct consensus *consensus)
{
    return !(consensus->calls & (consensus->calls - 1));
}

static inline bool is_accepted(const struct consensus *consensus)
{
    return !consensus->failure && is_one_call(consensus) &&
           !(consensus->flags & CONSENSUS_SUBJECTS_DIFFER);
}

/* The status that a merged vote gives everybody. `own` is the one that the caller voted. */
static inline rdma_status_t consensus_outcome(struct job *job, const struct consensus *consensus,
                                              rdma_status_t own)
{
    if (LIKELY(!own && is_accepted(consensus)))
        return RDMA_SUCCESS;
    return rdmai_explain_consensus(job, consensus, own);
}

/* Posts a round in which the caller votes `own`, and sends its parcels only if that is success. */
static inline rdma_status_t post_consensus(struct network *net, struct round *round,
                                           rdma_status_t own)
{
    if (UNLIKELY(own)) {
        round->consensus.failure = consensus_failure(net->job->pid, own);
        round->out.count = 0;
    }
    return rdmai_round_post(net, round);
}

/* The same, and waits for the verdict. */
rdma_status_t rdmai_run_round(struct network *net, struct round *round, rdma_status_t own);

/* A round without parcels. `*vote` is the caller's on entry and everybody's on return. */
rdma_status_t rdmai_agree(struct network *net, struct consensus *consensus, rdma_status_t own);

#endif
