/* Runs a round over all the transports in use. */
#include "job/wait.h"
#include "transport/payload.h"
#include "util/sort.h"

/* In `polling`, beside the bits of the transports. */
#define FOLDING (1U << DISTANCE_COUNT)
#define GATHERING (FOLDING << 1)

static ALWAYS_INLINE rdma_status_t post_to(struct network *net, struct round *round, int distance)
{
    if (!net->transports[distance])
        return RDMA_SUCCESS;
    net->polling |= 1U << distance;
    return net->transports[distance]->post(net, round);
}

rdma_status_t rdmai_round_post(struct network *net, struct round *round)
{
    net->rounds++;
    net->calls += round->phase == PHASE_FIRST;

    /* Every header carries the consensus, which says whether any eager message is deferred. So all
     * are admitted before the first header leaves. */
    for (size_t i = 0; i < round->out.count; i++) {
        struct eager_message *eager = &round->out.items[i];
        eager->deferred = !transport_to(net, eager->pid)->admit(net, round->phase, eager);
        if (UNLIKELY(eager->deferred))
            round->consensus.flags |= CONSENSUS_DEFERRED;
    }
    net->polling = 0;
    if (round->payload.signature) {
        rdmai_payload_start(net, round);
        net->polling = FOLDING;
    }
    /* The slowest transport goes first, unless its post may join the reduction. That tells the node
     * that the caller has written all its headers. */
    TRY(post_to(net, round, net->reduction ? DISTANCE_NEAR : DISTANCE_FAR));
    TRY(post_to(net, round, net->reduction ? DISTANCE_FAR : DISTANCE_NEAR));
    return RDMA_SUCCESS;
}

static bool lower_pid(const void *a, const void *b)
{
    return ((const struct eager_message *)a)->pid < ((const struct eager_message *)b)->pid;
}

/* Gathers a payload that did not ride in the round. The collective may start only once the
 * consensus has shown that all processes have a payload of this size. */
static COLD rdma_status_t gather_payload(struct network *net, const struct round *round)
{
    bool gathered = false;
    if (net->gather == MPI_REQUEST_NULL && is_accepted(&round->consensus))
        TRY_MPI(net->job, MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, round->payload.table,
                (int)round->payload.size, MPI_BYTE, net->job->comm, &net->gather);
    TRY(test_request(net->job, &net->gather, &gathered));
    net->polling = gathered ? 0 : GATHERING;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_round_poll(struct network *net, struct round *round, bool *done)
{
    round->awaited = UNKNOWN_PID;
    for (int distance = DISTANCE_FAR; distance > DISTANCE_SELF; distance--) {
        bool finished = false;
        if (net->polling & 1U << distance)
            TRY(net->transports[distance]->poll(net, round, &finished));
        if (finished)
            net->polling &= ~(1U << distance);
    }
    if (net->polling == FOLDING) {
        rdmai_payload_finish(net, round);
        net->polling = net->payloads.gathered < round->payload.size ? GATHERING : 0;
    }
    if (UNLIKELY(net->polling == GATHERING))
        TRY(gather_payload(net, round));
    *done = net->polling == 0;
    if (*done && round->in.count > 1)
        sort_items(round->in.items, round->in.count, sizeof(struct eager_message), lower_pid);
    return RDMA_SUCCESS;
}

int rdmai_round_find_missing(struct network *net, const struct round *round)
{
    const struct transport *near = net->transports[DISTANCE_NEAR];
    const int missing = net->polling & 1U << DISTANCE_NEAR ? near->find_missing(net) : UNKNOWN_PID;
    return missing >= 0 ? missing : round->awaited;
}

struct unfinished {
    struct network *net;
    const struct round *round;
};

static bool is_lacking(void *data, int pid)
{
    const struct unfinished *it = data;
    const struct transport *transport = transport_to(it->net, pid);
    return transport->lacks && transport->lacks(it->net, it->round, pid);
}

rdma_status_t rdmai_round_explain(struct network *net, const struct round *round,
                                  rdma_status_t status)
{
    return name_missing(net->job, status, is_lacking, &(struct unfinished){net, round});
}

rdma_status_t rdmai_round_finish(struct network *net, struct round *round)
{
    for (struct wait wait = {.kind = WAIT_ROUND, .subject = round};;) {
        bool done = false;
        TRY(rdmai_round_poll(net, round, &done));
        if (done)
            return RDMA_SUCCESS;
        TRY(rdmai_round_explain(net, round, keep_waiting(net->job, &wait, round->awaited)));
    }
}
