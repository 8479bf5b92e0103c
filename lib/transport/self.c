/* The transport from a process to itself. */
#include "transport/endpoint.h"

/* Admitting an eager message delivers it, so there is nothing to post or to poll. */
static bool self_admit(struct network *net, enum phase phase, const struct eager_message *eager)
{
    eager_add(&net->round_of[phase].in, eager->pid, eager->bytes, eager->length);
    return true;
}

static void start_copies(struct network *net, struct rndv_pair *pair)
{
    bool on_device = false;
    for (size_t i = 0; i < pair->receives.count; i++) {
        struct rendezvous *rndv = &pair->receives.rndvs[i];
        char *source = (char *)(uintptr_t)rndv->remote.offset;
        if (rndv->protocol != RNDV_NATIVE)
            continue;
        if (rndv->layouts) {
            rdmai_layout_copy_part(&rndv->layouts->own, rndv->bytes, &rndv->layouts->peer, source,
                                   0, rndv->size);
        } else if ((rndv->local.flags | rndv->remote.flags) & DESCRIPTOR_DEVICE) {
            rndv->other_end = source;
            on_device = true;
        } else {
            memcpy(rndv->bytes, source, rndv->size);
        }
    }
    if (on_device)
        rdmai_copies_list(net, pair);
}

static rdma_status_t self_carry(struct network *net, struct rndv_pair *pair, bool *progress)
{
    bool done = true;
    if (pair->state == PAIR_NEW)
        start_copies(net, pair);
    if (pair->state == PAIR_ON_DEVICE)
        TRY(rdmai_copies_test(net, pair, &done));
    pair->state = done ? PAIR_MESSAGES : pair->state;
    *progress |= done;
    return RDMA_SUCCESS;
}

static bool self_connect(struct network *net, struct endpoint *endpoint)
{
    (void)net;
    endpoint->outbox = endpoint->inbox;
    return true;
}

/* The bytes are written in place, so they have arrived once they are sent. */
static rdma_status_t self_arrive(struct network *net, const struct endpoints *all,
                                 struct endpoint *endpoint)
{
    (void)net, (void)all;
    endpoint->arrived = true;
    return RDMA_SUCCESS;
}

static const struct endpoint_protocol self_endpoint = {
    .in_place = true,
    .counter = RDMA_STAT_DIRECT,
    .connect = self_connect,
    .signal = self_arrive,
    .poll = self_arrive,
};

const struct transport rdmai_self_transport = {
    .name = "self",
    .eager_max = 2 * KIB,
    .eager_max_mapped = 2 * KIB,
    .admit = self_admit,
    .carry = self_carry,
    .endpoint = &self_endpoint,
    .eager_counter = RDMA_STAT_STAGED,
};
