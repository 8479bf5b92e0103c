/* How a collective call succeeds or fails on all processes alike, before it changes anything. */
#ifndef RDMAI_TRANSPORT_AGREE_H
#define RDMAI_TRANSPORT_AGREE_H

#include "transport/network.h"

rdma_status_t rdmai_explain_consensus(struct job *job, const struct consensus *consensus,
                                      rdma_status_t own) COLD;

/* The status that a merged consensus gives every process. `own` is the caller's contribution. If a
 * process has failed, this call is collective, and gives all of them that process's cause. */
static inline rdma_status_t consensus_outcome(struct job *job, const struct consensus *consensus,
                                              rdma_status_t own)
{
    if (LIKELY(!own && is_accepted(consensus)))
        return RDMA_SUCCESS;
    return rdmai_explain_consensus(job, consensus, own);
}

/* Runs a whole phase (see phase.h) with the caller's status `own`, and gives its outcome. */
rdma_status_t rdmai_run_round(struct network *net, struct round *round, rdma_status_t own);

/* A round with nothing but a consensus: the caller's on entry, and the merged one on return. */
rdma_status_t rdmai_agree(struct network *net, struct consensus *consensus, rdma_status_t own);

#endif
