#include "transport/agree.h"

#include "job/wait.h"

#include <stdio.h>

static rdma_status_t explain_calls(struct job *job, unsigned calls)
{
    static const char *const names[] = {
        "rdma_fence", "rdma_register_global", "rdma_deregister",   "rdma_alloc",
        "rdma_free",  "rdma_finalize",        "rdma_halo_create*", "rdma_halo_destroy"};
    char list[CAUSE_MAX / 2] = "";
    for (size_t bit = 0; bit < COUNT_OF(names); bit++) {
        const size_t length = strlen(list);
        if (calls >> bit & 1)
            snprintf(list + length, sizeof list - length, "%s%s", length ? ", " : "", names[bit]);
    }
    return FAIL(job, RDMA_ERR_MISMATCH, "the processes met in different collective calls: %s",
                list);
}

static const char *subject_words(unsigned call)
{
    if (call == CALL_PLAN_CREATE)
        return "asked for different kinds of plan";
    return call == CALL_PLAN_DESTROY ? "named different plans" : "named different slots";
}

rdma_status_t rdmai_explain_consensus(struct job *job, const struct consensus *consensus,
                                      rdma_status_t own)
{
    if (!is_one_call(consensus))
        return explain_calls(job, consensus->calls);
    if (consensus->flags & CONSENSUS_SUBJECTS_DIFFER)
        return FAIL(job, RDMA_ERR_MISMATCH, "the processes %s%s%s", subject_words(consensus->calls),
                    own ? "; here, " : "", own ? job->cause : "");
    TRY(rdmai_share_cause(job, consensus_culprit(consensus)));
    return consensus_status(consensus);
}

rdma_status_t rdmai_run_round(struct network *net, struct round *round, rdma_status_t own)
{
    TRY(post_consensus(net, round, own));
    TRY(rdmai_round_finish(net, round));
    const rdma_status_t status = consensus_outcome(net->job, &round->consensus, own);
    return status ? status : own;
}

rdma_status_t rdmai_agree(struct network *net, struct consensus *consensus, rdma_status_t own)
{
    struct round *round = round_start(net, PHASE_FIRST);
    round->consensus = *consensus;
    const rdma_status_t status = rdmai_run_round(net, round, own);
    *consensus = round->consensus;
    return status;
}
