/* Runs moves. Each pair goes at its own pace, so none waits for a third process. */
#include "base/wait.h"
#include "transport/ipc.h"
#include "transport/msg.h"

void rdmai_locate_move(struct network *net, struct move *move, struct vote *vote, char *ticket)
{
    const struct transport *transport = route_to(net, move->pid);
    move->here = (struct place){0};
    if (!move->device) {
        if (transport->locate)
            transport->locate(net, move, vote);
        return;
    }
    move->here.offset = (uintptr_t)move->bytes;
    move->here.flags = PLACE_DEVICE | (net->staging.direct ? 0 : PLACE_BOUNCES);
    if (has_ticket(net, move->pid, move->device, move->origin) &&
        rdmai_ipc_offer(net, move, ticket))
        move->here.flags |= PLACE_EXPORTED;
}

static enum path path_of(const struct network *net, const struct move *move, bool routed)
{
    const uint32_t either = move->here.flags | move->there.flags;
    if ((move->origin ? move->here.flags : move->there.flags) & PLACE_UNPINNED)
        return PATH_MESSAGES;
    if (!(either & PLACE_DEVICE) || move->pid == net->job->pid)
        return routed ? PATH_ROUTE : PATH_MESSAGES;
    return either & PLACE_EXPORTED && move->here.flags & move->there.flags & PLACE_DEVICE
               ? PATH_IPC
               : PATH_MESSAGES;
}

static void choose_paths(const struct network *net, struct flow *flow, bool routed)
{
    flow_rewind(flow);
    for (size_t i = 0; i < flow->count; i++)
        flow->moves[i].path = path_of(net, &flow->moves[i], routed);
}

void rdmai_pair_start(struct network *net, struct pair_moves *pair, bool together)
{
    const struct transport *transport = route_to(net, pair->pid);
    const bool routed = transport->carry || (together && transport->carry_together);
    choose_paths(net, &pair->sends, routed);
    choose_paths(net, &pair->receives, routed);
    pair->stage = transport->carry ? PAIR_NEW : PAIR_MESSAGES;
}

rdma_status_t rdmai_pair_advance(struct network *net, struct pair_moves *pair, bool *progress)
{
    if (pair->stage < PAIR_MESSAGES) {
        TRY(as_final(route_to(net, pair->pid)->carry(net, pair, progress)));
        if (pair->stage < PAIR_MESSAGES)
            return RDMA_SUCCESS;
        flow_rewind(&pair->sends);
        flow_rewind(&pair->receives);
    }
    return pair->stage == PAIR_MESSAGES ? as_final(rdmai_msg_carry(net, pair, progress))
                                        : RDMA_SUCCESS;
}

void rdmai_moves_start(struct network *net, const struct moves *moves, bool together)
{
    for (size_t i = 0; i < moves->npairs; i++)
        rdmai_pair_start(net, &moves->pairs[i], together);
}

static rdma_status_t cancel_unless_success(const struct moves *moves, rdma_status_t status)
{
    for (size_t i = 0; status && i < moves->npairs; i++)
        rdmai_pair_cancel(&moves->pairs[i]);
    return status;
}

rdma_status_t rdmai_moves_advance(struct network *net, const struct moves *moves, bool *progress,
                                  int *awaited)
{
    *awaited = UNKNOWN_PID;
    for (size_t i = 0; i < moves->npairs; i++) {
        struct pair_moves *pair = &moves->pairs[i];
        TRY(cancel_unless_success(moves, rdmai_pair_advance(net, pair, progress)));
        *awaited = pair->stage == PAIR_DONE ? *awaited : pair->pid;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_moves_finish(struct network *net, const struct moves *moves,
                                 const struct vote *vote)
{
    for (struct wait wait = {0};;) {
        bool progress = false;
        int awaited = UNKNOWN_PID;
        TRY(rdmai_moves_advance(net, moves, &progress, &awaited));
        if (awaited == UNKNOWN_PID)
            break;
        if (progress)
            restart_wait(&wait);
        else
            TRY(cancel_unless_success(moves, keep_waiting(net->job, &wait, awaited)));
    }
    const struct transport *far = net->routes[ROUTE_FAR];
    return vote && far && far->carry_together ? far->carry_together(net, moves, vote)
                                              : RDMA_SUCCESS;
}
