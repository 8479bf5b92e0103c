/* One phase of a collective call, from its post until all its bytes have arrived:
 *
 *     round -> [round of clear-to-sends -> rendezvous of deferred messages] -> [caller's
 * rendezvous]
 *
 * Either round can be refused. The phase then gives every process the same status and cause. It can
 * be left and resumed between any two steps, so a split fence goes on while its thread waits for
 * other things. A network runs one phase at a time. */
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

/* Takes the phase as far as it goes without waiting. */
rdma_status_t rdmai_phase_poll(struct network *net, bool *progress, bool *done);
rdma_status_t rdmai_phase_finish(struct network *net);

/* Whether a round that has ended needs no further step, apart from its caller's rendezvous. */
static inline bool has_delivered(const struct round *round)
{
    return is_accepted(&round->consensus) && !(round->consensus.flags & CONSENSUS_DEFERRED);
}

/* MPI's calls on windows block, so a call that any process has split does without them. If the user
 * has asked for one-sided MPI, they are used all the same, and polling rests after the first round.
 */
static inline bool may_use_windows(const struct network *net)
{
    return !(net->phases[PHASE_FIRST].consensus.flags & CONSENSUS_SPLIT) || net->one_sided_only;
}

#endif
