#include "transport/phase.h"

#include "job/wait.h"
#include "transport/agree.h"
#include "transport/descriptors.h"

void rdmai_phase_note_failure(struct network *net, struct round *round, rdma_status_t own)
{
    memcpy(net->phase.cause, net->job->cause, CAUSE_MAX);
    round->consensus.failure = consensus_failure(net->job->pid, own);
    round->out.count = 0;
    round->payload.signature = 0;
}

static struct rndv_set arranged_rndvs(const struct network *net)
{
    return rndvs_of(net->phase.round->phase == PHASE_CTS ? &net->deferred.lists : net->phase.lists);
}

static rdma_status_t start_rndvs(struct network *net)
{
    const struct rndv_set rndvs = arranged_rndvs(net);
    net->phase.step = STEP_RNDVS;
    size_t next = 0;
    for (struct rndv_pair *pair = rndvs.pairs; pair < rndvs.pairs + rndvs.npairs; pair++) {
        TRY(rdmai_read_pair(net, pair, eager_seek(&net->phase.round->in, &next, pair->pid)));
        rdmai_pair_start(net, pair, may_use_windows(net));
    }
    return RDMA_SUCCESS;
}

/* Every eager message of the caller's round is here. */
static rdma_status_t after_eager(struct network *net)
{
    net->phase.round = net->phase.own_round;
    net->phase.step = STEP_DONE;
    return net->phase.lists ? start_rndvs(net) : RDMA_SUCCESS;
}

static COLD rdma_status_t after_refusal(struct network *net)
{
    struct phase_state *phase = &net->phase;
    const struct consensus *consensus = &phase->round->consensus;
    if (!consensus->failure ||
        consensus->flags & (CONSENSUS_CALLS_DIFFER | CONSENSUS_SUBJECTS_DIFFER))
        return rdmai_explain_consensus(net->job, consensus, phase->own);
    phase->step = STEP_CAUSE;
    return rdmai_cause_post(net->job, consensus_culprit(consensus), phase->cause, &phase->request);
}

static ALWAYS_INLINE rdma_status_t after_round(struct network *net)
{
    struct round *round = net->phase.round;
    if (UNLIKELY(!is_accepted(&round->consensus)))
        return after_refusal(net);
    if (round->phase == PHASE_CTS)
        return start_rndvs(net);
    if (LIKELY(!(round->consensus.flags & CONSENSUS_DEFERRED)))
        return after_eager(net);
    struct round *cts = round_start(net, PHASE_CTS);
    return phase_post_round(net, cts, rdmai_deferred_prepare(net, round, cts));
}

static rdma_status_t after_cause(struct network *net)
{
    const struct consensus *consensus = &net->phase.round->consensus;
    rdmai_cause_adopt(net->job, consensus_culprit(consensus), net->phase.cause);
    return consensus_status(consensus);
}

static rdma_status_t after_rndvs(struct network *net)
{
    net->phase.step = STEP_DONE;
    if (net->phase.round->phase != PHASE_CTS)
        return RDMA_SUCCESS;
    const struct eager_list *in = &net->phase.own_round->in;
    for (size_t i = 0; i < in->count; i++)
        in->items[i].deferred = false;
    return after_eager(net);
}

rdma_status_t rdmai_phase_finish(struct network *net)
{
    struct phase_state *phase = &net->phase;
    while (phase->step != STEP_DONE) {
        if (LIKELY(phase->step == STEP_ROUND)) {
            TRY(net->polling ? rdmai_round_finish(net, phase->round) : RDMA_SUCCESS);
            TRY(after_round(net));
        } else if (phase->step == STEP_CAUSE) {
            TRY(rdmai_complete(net->job, &phase->request));
            return after_cause(net);
        } else {
            const struct rndv_set rndvs = arranged_rndvs(net);
            TRY(rdmai_rndvs_finish(net, &rndvs,
                                   may_use_windows(net) ? &phase->round->consensus : NULL));
            TRY(after_rndvs(net));
        }
    }
    return RDMA_SUCCESS;
}

/* Sets `*done` if the step is over and the next has begun. */
static rdma_status_t poll_step(struct network *net, bool *progress, bool *done)
{
    struct phase_state *phase = &net->phase;
    if (phase->step == STEP_CAUSE) {
        TRY(test_request(net->job, &phase->request, done));
        return *done ? after_cause(net) : RDMA_SUCCESS;
    }
    if (phase->step == STEP_ROUND) {
        TRY(rdmai_round_poll(net, phase->round, done));
        phase->met |= *done;
        *done = *done && !(net->one_sided_only && is_accepted(&phase->round->consensus));
        return *done ? after_round(net) : RDMA_SUCCESS;
    }
    const struct rndv_set rndvs = arranged_rndvs(net);
    int awaited = UNKNOWN_PID;
    TRY(rdmai_rndvs_advance(net, &rndvs, progress, &awaited));
    *done = awaited == UNKNOWN_PID;
    return *done ? after_rndvs(net) : RDMA_SUCCESS;
}

rdma_status_t rdmai_phase_poll(struct network *net, bool *progress, bool *done)
{
    for (bool stepped = true; stepped && net->phase.step != STEP_DONE; *progress |= stepped) {
        stepped = false;
        TRY(poll_step(net, progress, &stepped));
    }
    *done = net->phase.step == STEP_DONE;
    return RDMA_SUCCESS;
}
