/* Runs rendezvous. Each pair goes at its own pace, so none waits for a third process. */
#include "job/wait.h"
#include "transport/msg/msg.h"

/* A put or a get needs the origin's memory to be registered, and IPC needs devices at both ends.
 * Only messages take strided device memory. */
static enum rndv_protocol protocol_of(const struct network *net, const struct rendezvous *rndv,
                                      bool native)
{
    const uint32_t either = rndv->local.flags | rndv->remote.flags;
    if ((rndv->origin ? rndv->local.flags : rndv->remote.flags) & DESCRIPTOR_UNPINNED)
        return RNDV_MESSAGES;
    if (rndv->layouts &&
        (either & DESCRIPTOR_DEVICE || (is_far(net, rndv->pid) && !suits_windows(net, rndv))))
        return RNDV_MESSAGES;
    if (!(either & DESCRIPTOR_DEVICE) || rndv->pid == net->job->pid)
        return native ? RNDV_NATIVE : RNDV_MESSAGES;
    return either & DESCRIPTOR_EXPORTED &&
                   rndv->local.flags & rndv->remote.flags & DESCRIPTOR_DEVICE
               ? RNDV_IPC
               : RNDV_MESSAGES;
}

static void choose_protocols(const struct network *net, struct pipeline *pipeline, bool native)
{
    pipeline_rewind(pipeline);
    for (size_t i = 0; i < pipeline->count; i++)
        pipeline->rndvs[i].protocol = protocol_of(net, &pipeline->rndvs[i], native);
}

void rdmai_pair_start(struct network *net, struct rndv_pair *pair, bool together)
{
    const struct transport *transport = transport_to(net, pair->pid);
    const bool native = transport->carry || (together && transport->carry_together);
    choose_protocols(net, &pair->sends, native);
    choose_protocols(net, &pair->receives, native);
    pair->state = transport->carry ? PAIR_NEW : PAIR_MESSAGES;
}

rdma_status_t rdmai_pair_advance(struct network *net, struct rndv_pair *pair, bool *progress)
{
    if (pair->state < PAIR_MESSAGES) {
        TRY(as_final(transport_to(net, pair->pid)->carry(net, pair, progress)));
        if (pair->state < PAIR_MESSAGES)
            return RDMA_SUCCESS;
        pipeline_rewind(&pair->sends);
        pipeline_rewind(&pair->receives);
    }
    return pair->state == PAIR_MESSAGES ? as_final(rdmai_msg_carry(net, pair, progress))
                                        : RDMA_SUCCESS;
}

/* Any peer may turn out to have its end on a device, and so to need messages. */
rdma_status_t rdmai_rndvs_open_stage(struct network *net, const struct rndv_set *rndvs,
                                     struct buffer *room)
{
    bool needed = false;
    for (size_t i = 0; i < rndvs->nsends + rndvs->nreceives; i++) {
        const struct rendezvous *rndv =
            i < rndvs->nsends ? &rndvs->sends[i] : &rndvs->receives[i - rndvs->nsends];
        needed |= rndv->layouts && (rndv->pid != net->job->pid || net->bounce_pool.stream);
    }
    if (!needed)
        return RDMA_SUCCESS;
    /* One line aligns it, and each rendezvous may round up its share of an epoch; see rma/rma.c. */
    const size_t size = STAGE_SIZE + (1 + rndvs->nsends + rndvs->nreceives) * CACHE_LINE;
    if (!buffer_reserve(room, size))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes in which to pack", size);
    stage_open(&net->stage, align_up(buffer_take(room, size), CACHE_LINE));
    return RDMA_SUCCESS;
}

static rdma_status_t cancel_unless_success(const struct rndv_set *rndvs, rdma_status_t status)
{
    for (size_t i = 0; status && i < rndvs->npairs; i++)
        rdmai_pair_cancel(&rndvs->pairs[i]);
    return status;
}

/* Each process starts with the pids above its own. Otherwise all would spend their stages on pid 0
 * first. */
rdma_status_t rdmai_rndvs_advance(struct network *net, const struct rndv_set *rndvs, bool *progress,
                                  int *awaited)
{
    *awaited = UNKNOWN_PID;
    size_t first = 0;
    pairs_seek(rndvs, &first, net->job->pid + 1);
    for (size_t i = first; i < first + rndvs->npairs; i++) {
        struct rndv_pair *pair = &rndvs->pairs[i < rndvs->npairs ? i : i - rndvs->npairs];
        TRY(cancel_unless_success(rndvs, rdmai_pair_advance(net, pair, progress)));
        if (pair->state != PAIR_DONE && *awaited != AWAITED_DEVICE)
            *awaited = pair->state == PAIR_ON_DEVICE ? AWAITED_DEVICE : pair->pid;
    }
    return cancel_unless_success(rndvs, end_pass(net));
}

rdma_status_t rdmai_rndvs_finish(struct network *net, const struct rndv_set *rndvs,
                                 const struct consensus *consensus)
{
    for (struct wait wait = {0};;) {
        bool progress = false;
        int awaited = UNKNOWN_PID;
        TRY(rdmai_rndvs_advance(net, rndvs, &progress, &awaited));
        if (awaited == UNKNOWN_PID)
            break;
        if (progress)
            restart_wait(&wait);
        else
            TRY(cancel_unless_success(rndvs, keep_waiting(net->job, &wait, awaited)));
    }
    const struct transport *far = net->transports[DISTANCE_FAR];
    return consensus && far && far->carry_together ? far->carry_together(net, rndvs, consensus)
                                                   : RDMA_SUCCESS;
}
