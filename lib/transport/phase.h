/* One phase of a collective call, from its post until all its bytes have arrived:
 *
 *     1. the caller's round
 *     2. if any eager message was deferred: a round of clear-to-sends, and then those messages
 *     3. the caller's rendezvous, if it has any
 *
 * If a process reports a failure in either round, every process gets its status and cause. A phase
 * can be left and resumed between any two steps, so a split fence goes on while its thread waits
 * for other things. A network runs one phase at a time. */
#ifndef RDMAI_TRANSPORT_PHASE_H
#define RDMAI_TRANSPORT_PHASE_H

#include "transport/network.h"

void rdmai_phase_note_failure(struct network *net, struct round *round, rdma_status_t own) COLD;

static ALWAYS_INLINE rdma_status_t phase_post_round(struct network *net, struct round *round,
                                                    rdma_status_t own)
{
    net->phase.step = STEP_ROUND;
    net->phase.round = round;
    net->phase.own = own;
    if (UNLIKELY(own))
        rdmai_phase_note_failure(net, round, own);
    return rdmai_round_post(net, round);
}

/* Starts a phase with the caller's status `own`. The round's eager messages go only if that is
 * success. `lists` is NULL, or the rendezvous whose descriptors end those messages. */
static ALWAYS_INLINE rdma_status_t phase_post(struct network *net, struct round *round,
                                              rdma_status_t own, const struct rndv_lists *lists)
{
    net->phase.own_round = round;
    net->phase.lists = lists;
    net->phase.met = false;
    return phase_post_round(net, round, own);
}

/* Makes room for the round's deferred messages, and fills in `cts`, the round of clear-to-sends. */
rdma_status_t rdmai_deferred_prepare(struct network *net, struct round *round, struct round *cts);

/* Makes that room beforehand, for `size` bytes in multiples of CACHE_LINE from so many partners. */
bool rdmai_deferred_reserve(struct network *net, enum phase phase, size_t size, size_t partners);

/* Takes the phase as far as it goes without waiting. */
rdma_status_t rdmai_phase_poll(struct network *net, bool *progress, bool *done);
rdma_status_t rdmai_phase_finish(struct network *net);

/* Whether a round that has ended needs no further step, apart from its caller's rendezvous. */
static inline bool has_delivered(const struct round *round)
{
    return is_accepted(&round->consensus) && !(round->consensus.flags & CONSENSUS_DEFERRED);
}

/* MPI's calls on windows block, so a fence that any process has split avoids them. Under
 * RDMA_TRANSPORT=rma they are used anyway: polling then stops after the first round, and
 * rdmai_phase_finish does the rest. */
static inline bool may_use_windows(const struct network *net)
{
    return !(net->round_of[PHASE_FIRST].consensus.flags & CONSENSUS_SPLIT) || net->one_sided_only;
}

#endif
