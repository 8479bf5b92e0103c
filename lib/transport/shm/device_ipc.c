#include "transport/shm/device_ipc.h"

#include "transport/shm/shm.h"

#define PIECES_MAX 128

static struct neighbour *neighbour_of(const struct network *net, int pid)
{
    return &net->shm->neighbours[node_rank_of(&net->node, pid)];
}

bool rdmai_ipc_offer(struct network *net, const struct rendezvous *rndv, char *handle)
{
    struct device_handle offer = {0};
    const bool exported = !neighbour_of(net, rndv->pid)->refuses_ipc &&
                          rdmai_ipc_export(net->job, rndv->bytes, &offer) &&
                          fits((uintptr_t)rndv->bytes - offer.base, rndv->size, offer.size);
    memcpy(handle, &offer, sizeof offer);
    net->bounce_pool.exported |= exported;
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
        rdmai_device_copy_pieces(net->job, net->bounce_pool.stream, copies->pieces, copies->count);
    while (copies->count > 0)
        rdmai_ipc_release(copies->mappings[--copies->count], false);
    copies->queued = true;
    return status;
}

static rdma_status_t add_copies(struct network *net, const struct pipeline *pipeline, bool sending,
                                struct copies *copies, bool *refused)
{
    for (size_t i = 0; i < pipeline->count && !*refused; i++) {
        const struct rendezvous *rndv = &pipeline->rndvs[i];
        if (rndv->protocol != RNDV_IPC || !rndv->origin)
            continue;
        struct device_handle handle = {0};
        if (rndv->handle)
            memcpy(&handle, rndv->handle, sizeof handle);
        const size_t offset = rndv->remote.offset - handle.base;
        if (!fits(offset, rndv->size, handle.size))
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
        char *mapping =
            rdmai_ipc_import(net->job, rdmai_stream_device(net->bounce_pool.stream), &handle);
        *refused = !mapping;
        if (!mapping)
            break;
        neighbour_of(net, rndv->pid)->exporter = handle.process;
        char *remote = mapping + offset;
        copies->mappings[copies->count] = mapping;
        copies->pieces[copies->count++] = (struct device_piece){
            sending ? remote : rndv->bytes, sending ? rndv->bytes : remote, rndv->size};
        if (copies->count == PIECES_MAX)
            TRY(queue_copies(net, copies));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_ipc_copy(struct network *net, const struct rndv_pair *pair, bool *refused)
{
    struct copies copies;
    copies.count = 0;
    copies.queued = false;
    TRY(add_copies(net, &pair->sends, true, &copies, refused));
    TRY(add_copies(net, &pair->receives, false, &copies, refused));
    TRY(queue_copies(net, &copies));
    return copies.queued ? rdmai_stream_await(net->job, net->bounce_pool.stream) : RDMA_SUCCESS;
}

static void reroute(struct pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        if (pipeline->rndvs[i].protocol == RNDV_IPC)
            pipeline->rndvs[i].protocol = RNDV_MESSAGES;
    }
}

void rdmai_ipc_give_up(struct network *net, struct rndv_pair *pair)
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
