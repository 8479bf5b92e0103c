#include "transport/ipc.h"

#include "transport/shm.h"

#define PIECES_MAX 128

static struct neighbour *neighbour_of(const struct network *net, int pid)
{
    return &net->shm->neighbours[node_rank_of(&net->node, pid)];
}

bool rdmai_ipc_offer(struct network *net, const struct move *move, char *ticket)
{
    struct device_ticket offer = {0};
    const bool exported = !neighbour_of(net, move->pid)->refuses_ipc &&
                          rdmai_ipc_export(net->job, move->bytes, &offer) &&
                          fits((uintptr_t)move->bytes - offer.base, move->size, offer.size);
    memcpy(ticket, &offer, sizeof offer);
    net->staging.exported |= exported;
    return exported;
}

/* Copies that are gathered for one launch, and the mappings that they hold until then. */
struct copies {
    size_t count;
    struct device_piece pieces[PIECES_MAX];
    char *mappings[PIECES_MAX];
    bool queued;
};

static rdma_status_t queue_copies(struct network *net, struct copies *copies)
{
    if (copies->count == 0)
        return RDMA_SUCCESS;
    const rdma_status_t status =
        rdmai_device_copy_pieces(net->job, net->staging.stream, copies->pieces, copies->count);
    while (copies->count > 0)
        rdmai_ipc_release(copies->mappings[--copies->count], false);
    copies->queued = true;
    return status;
}

static rdma_status_t add_copies(struct network *net, const struct flow *flow, bool sending,
                                struct copies *copies, bool *refused)
{
    for (size_t i = 0; i < flow->count && !*refused; i++) {
        const struct move *move = &flow->moves[i];
        if (move->path != PATH_IPC || !move->origin)
            continue;
        struct device_ticket ticket = {0};
        if (move->ticket)
            memcpy(&ticket, move->ticket, sizeof ticket);
        const size_t offset = move->there.offset - ticket.base;
        if (!fits(offset, move->size, ticket.size))
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", move->pid);
        char *mapping =
            rdmai_ipc_import(net->job, rdmai_stream_device(net->staging.stream), &ticket);
        *refused = !mapping;
        if (!mapping)
            break;
        neighbour_of(net, move->pid)->exporter = ticket.process;
        char *remote = mapping + offset;
        copies->mappings[copies->count] = mapping;
        copies->pieces[copies->count++] = (struct device_piece){
            sending ? remote : move->bytes, sending ? move->bytes : remote, move->size};
        if (copies->count == PIECES_MAX)
            TRY(queue_copies(net, copies));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_ipc_copy(struct network *net, const struct pair_moves *pair, bool *refused)
{
    struct copies copies;
    copies.count = 0;
    copies.queued = false;
    TRY(add_copies(net, &pair->sends, true, &copies, refused));
    TRY(add_copies(net, &pair->receives, false, &copies, refused));
    TRY(queue_copies(net, &copies));
    return copies.queued ? rdmai_stream_await(net->job, net->staging.stream) : RDMA_SUCCESS;
}

static void reroute(struct flow *flow)
{
    for (size_t i = 0; i < flow->count; i++) {
        if (flow->moves[i].path == PATH_IPC)
            flow->moves[i].path = PATH_MESSAGES;
    }
}

void rdmai_ipc_give_up(struct network *net, struct pair_moves *pair)
{
    neighbour_of(net, pair->pid)->refuses_ipc = true;
    reroute(&pair->sends);
    reroute(&pair->receives);
}

void rdmai_ipc_close_all(struct network *net)
{
    for (int rank = 0; net->shm && rank < net->node.size; rank++) {
        struct neighbour *neighbour = &net->shm->neighbours[rank];
        if (neighbour->exporter)
            rdmai_ipc_forget(neighbour->exporter, 0);
        neighbour->exporter = 0;
    }
}
