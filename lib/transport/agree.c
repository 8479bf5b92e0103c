#include "transport/agree.h"

#include "job/wait.h"
#include "transport/phase.h"

#include <stdio.h>

static const struct {
    const char *name;
    const char *differently; /* what the processes did if their subjects differ */
} calls[CALL_COUNT] = {
    [CALL_FENCE] = {"rdma_fence", NULL},
    [CALL_REGISTER] = {"rdma_register_global", NULL},
    [CALL_DEREGISTER] = {"rdma_deregister", "named different slots"},
    [CALL_ALLOC] = {"rdma_alloc", NULL},
    [CALL_FREE] = {"rdma_free", "named different slots"},
    [CALL_FINALIZE] = {"rdma_finalize", NULL},
    [CALL_PLAN_CREATE] = {"rdma_halo_create*", "asked for different kinds of plan"},
    [CALL_PLAN_DESTROY] = {"rdma_halo_destroy", "named different plans"},
    [CALL_PLAN_LIKE] = {"rdma_halo_create_like", "named different models"},
    [CALL_PLAN_SET_LISTS] = {"rdma_halo_set_lists", "named different plans"},
};

static rdma_status_t explain_calls(struct job *job, uint64_t met)
{
    char list[CAUSE_MAX / 2] = "";
    for (enum call call = CALL_ANY + 1; call < CALL_COUNT; call++) {
        const size_t length = strlen(list);
        if (met >> call & 1)
            snprintf(list + length, sizeof list - length, "%s%s", length ? ", " : "",
                     calls[call].name);
    }
    return FAIL(job, RDMA_ERR_MISMATCH, "the processes met in different collective calls: %s",
                list);
}

rdma_status_t rdmai_explain_consensus(struct job *job, const struct consensus *consensus,
                                      rdma_status_t own)
{
    if (consensus->flags & CONSENSUS_CALLS_DIFFER)
        return explain_calls(job, consensus_calls(consensus));
    if (consensus->flags & CONSENSUS_SUBJECTS_DIFFER)
        return FAIL(job, RDMA_ERR_MISMATCH, "the processes %s%s%s",
                    calls[consensus->call].differently, own ? "; here, " : "",
                    own ? job->cause : "");
    if (payloads_differ(consensus))
        return FAIL(job, RDMA_ERR_MISMATCH, "the processes %s",
                    consensus->call == CALL_FENCE ? "queued different collectives"
                                                  : "passed arguments of different kinds");
    TRY(rdmai_share_cause(job, consensus_culprit(consensus)));
    return consensus_status(consensus);
}

rdma_status_t rdmai_run_round(struct network *net, struct round *round, rdma_status_t own)
{
    TRY(phase_post(net, round, own, NULL));
    TRY(rdmai_phase_finish(net));
    return own;
}

rdma_status_t rdmai_agree(struct network *net, struct consensus *consensus, rdma_status_t own)
{
    struct round *round = round_start(net, PHASE_FIRST);
    round->consensus = *consensus;
    const rdma_status_t status = rdmai_run_round(net, round, own);
    *consensus = round->consensus;
    return status;
}
