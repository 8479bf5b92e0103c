/* Runs a round over all the transports in use. */
#include "base/sort.h"
#include "base/wait.h"
#include "transport/network.h"

rdma_status_t rdmai_round_post(struct network *net, struct round *round)
{
    net->rounds++;
    net->calls += round->lane == LANE_FIRST;

    /* Every note carries the vote, so all parcels are judged before the first note leaves. */
    for (size_t i = 0; i < round->out.count; i++) {
        struct parcel *parcel = &round->out.items[i];
        parcel->held = !route_to(net, parcel->pid)->admit(net, round->lane, parcel);
        if (UNLIKELY(parcel->held))
            round->vote.flags |= VOTE_HELD;
    }
    net->polling = 0;
    for (int route = ROUTE_FAR; route > ROUTE_SELF; route--) { /* the slowest first */
        const struct transport *transport = net->routes[route];
        if (!transport)
            continue;
        net->polling |= 1U << route;
        TRY(transport->post(net, round));
    }
    return RDMA_SUCCESS;
}

static bool lower_pid(const void *a, const void *b)
{
    return ((const struct parcel *)a)->pid < ((const struct parcel *)b)->pid;
}

rdma_status_t rdmai_round_poll(struct network *net, struct round *round, bool *done)
{
    for (int route = ROUTE_FAR; route > ROUTE_SELF; route--) {
        bool finished = false;
        if (net->polling & 1U << route)
            TRY(net->routes[route]->poll(net, round, &finished));
        if (finished)
            net->polling &= ~(1U << route);
    }
    *done = net->polling == 0;
    if (*done && round->in.count > 1)
        sort_items(round->in.items, round->in.count, sizeof(struct parcel), lower_pid);
    return RDMA_SUCCESS;
}

struct unfinished {
    struct network *net;
    const struct round *round;
};

static bool is_lacking(void *data, int pid)
{
    const struct unfinished *it = data;
    const struct transport *transport = route_to(it->net, pid);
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
