#include "transport/shm/device_ipc.h"

/* The group numbers its peers by their ranks on the node. */
static size_t peer_of(const struct network *net, int pid)
{
    return (size_t)node_rank_of(&net->node, pid);
}

/* An export asks the driver what the address is, so a fence makes one for each allocation. */
static const struct device_handle *earlier_offer(const struct network *net,
                                                 const struct rendezvous *rndv)
{
    for (size_t i = 0; i < min_size(net->noffers, COUNT_OF(net->offers)); i++) {
        if (fits((uintptr_t)rndv->bytes - net->offers[i].base, rndv->size, net->offers[i].size))
            return &net->offers[i];
    }
    return NULL;
}

bool rdmai_shm_offer_device(struct network *net, const struct rendezvous *rndv, char *handle)
{
    const size_t peer = peer_of(net, rndv->pid);
    const struct device_handle *earlier = earlier_offer(net, rndv);
    if (earlier && !net->ipc.peers[peer].refused) {
        memcpy(handle, earlier, sizeof *earlier);
        return true;
    }
    struct device_handle offer = {0};
    const bool offered =
        rdmai_ipc_try_offer(net->job, &net->ipc, peer, rndv->bytes, rndv->size, &offer);
    if (offered)
        net->offers[net->noffers++ % COUNT_OF(net->offers)] = offer;
    memcpy(handle, &offer, sizeof offer);
    return offered;
}

/* An offer that could not be made is a fallback only if the origin has device memory too. */
static bool misses_offer(const struct pipeline *pipeline)
{
    bool missed = false;
    for (size_t i = 0; i < pipeline->count; i++) {
        const struct rendezvous *rndv = &pipeline->rndvs[i];
        missed |= !rndv->origin && !rndv->strided && !(rndv->local.flags & DESCRIPTOR_EXPORTED) &&
                  rndv->local.flags & rndv->remote.flags & DESCRIPTOR_DEVICE;
    }
    return missed;
}

/* Gives an `other_end` to each of these that the caller copies, and sets `*mapped` if one has. */
static rdma_status_t map_targets(struct network *net, const struct pipeline *pipeline, bool *mapped,
                                 bool *refused)
{
    for (size_t i = 0; i < pipeline->count && !*refused; i++) {
        struct rendezvous *rndv = &pipeline->rndvs[i];
        if (rndv->protocol != RNDV_IPC || !rndv->origin)
            continue;
        struct device_handle handle = {0};
        if (rndv->handle)
            memcpy(&handle, rndv->handle, sizeof handle);
        if (!fits(rndv->remote.offset - handle.base, rndv->size, handle.size))
            return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", rndv->pid);
        rndv->other_end = rdmai_ipc_accept(net->job, &net->ipc, peer_of(net, rndv->pid), &handle,
                                           rndv->remote.offset);
        *(rndv->other_end ? mapped : refused) = true;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_shm_list_device_copies(struct network *net, struct rndv_pair *pair,
                                           bool *refused)
{
    bool mapped = false;
    if (net->ipc.cause[0] && (misses_offer(&pair->sends) || misses_offer(&pair->receives)))
        rdmai_ipc_report_refusal(net->job, &net->ipc, peer_of(net, pair->pid));
    TRY(map_targets(net, &pair->sends, &mapped, refused));
    TRY(map_targets(net, &pair->receives, &mapped, refused));
    if (mapped)
        rdmai_copies_list(net, pair);
    return RDMA_SUCCESS;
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
