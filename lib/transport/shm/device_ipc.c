#include "transport/shm/device_ipc.h"

#define PIECES_MAX 128

/* The group numbers its peers by their ranks on the node. */
static size_t peer_of(const struct network *net, int pid)
{
    return (size_t)node_rank_of(&net->node, pid);
}

bool rdmai_shm_offer_device(struct network *net, const struct rendezvous *rndv, char *handle)
{
    struct device_handle offer = {0};
    const bool offered = rdmai_ipc_offer(net->job, &net->ipc, peer_of(net, rndv->pid), rndv->bytes,
                                         rndv->size, &offer);
    memcpy(handle, &offer, sizeof offer);
    return offered;
}

/* Copies that are gathered for one launch. */
struct ipc_copies {
    size_t count;
    struct device_piece pieces[PIECES_MAX];
    bool queued;
};

static rdma_status_t queue_copies(struct network *net, struct ipc_copies *copies)
{
    if (copies->count == 0)
        return RDMA_SUCCESS;
    const rdma_status_t status =
        rdmai_device_copy_pieces(net->job, net->bounce_pool.stream, copies->pieces, copies->count);
    rdmai_ipc_cache(&net->ipc);
    copies->count = 0;
    copies->queued = true;
    return status;
}

static rdma_status_t add_copies(struct network *net, const struct pipeline *pipeline, bool sending,
                                struct ipc_copies *copies, bool *refused)
{
    for (size_t i = 0; i < pipeline->count && !*refused; i++) {
        const struct rendezvous *rndv = &pipeline->rndvs[i];
        if (rndv->protocol != RNDV_IPC || !rndv->origin)
            continue;
        struct device_handle handle = {0};
        if (rndv->handle)
            memcpy(&handle, rndv->handle, sizeof handle);
        if (!fits(rndv->remote.offset - handle.base, rndv->size, handle.size))
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
        char *remote = rdmai_ipc_accept(net->job, &net->ipc, peer_of(net, rndv->pid), &handle,
                                        rndv->remote.offset);
        *refused = !remote;
        if (remote)
            copies->pieces[copies->count++] = (struct device_piece){
                sending ? remote : rndv->bytes, sending ? rndv->bytes : remote, rndv->size};
        if (copies->count == PIECES_MAX)
            TRY(queue_copies(net, copies));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_shm_copy_device(struct network *net, const struct rndv_pair *pair,
                                    bool *refused)
{
    struct ipc_copies copies;
    copies.count = 0;
    copies.queued = false;
    TRY(add_copies(net, &pair->sends, true, &copies, refused));
    TRY(add_copies(net, &pair->receives, false, &copies, refused));
    TRY(queue_copies(net, &copies));
    return copies.queued ? rdmai_stream_await(net->job, net->bounce_pool.stream) : RDMA_SUCCESS;
}

static void use_messages(struct pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        if (pipeline->rndvs[i].protocol == RNDV_IPC)
            pipeline->rndvs[i].protocol = RNDV_MESSAGES;
    }
}

void rdmai_shm_give_up_ipc(struct network *net, struct rndv_pair *pair)
{
    net->ipc.peers[peer_of(net, pair->pid)].refused = true;
    use_messages(&pair->sends);
    use_messages(&pair->receives);
}
