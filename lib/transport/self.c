/* The transport from a process to itself. */
#include "transport/network.h"

/* A parcel arrives by being admitted, so there is nothing to post or to poll. */
static bool self_admit(struct network *net, enum lane lane, const struct parcel *parcel)
{
    parcels_add(&net->lanes[lane].in, parcel->pid, parcel->bytes, parcel->length);
    return true;
}

static void self_locate(struct network *net, struct move *move, struct vote *vote)
{
    (void)net;
    (void)vote;
    move->here.offset = (uintptr_t)move->bytes;
}

static rdma_status_t self_carry(struct network *net, struct pair_moves *pair, bool *progress)
{
    bool queued = false;
    for (size_t i = 0; i < pair->receives.count; i++) {
        const struct move *move = &pair->receives.moves[i];
        const void *source = (const void *)(uintptr_t)move->there.offset;
        if (!((move->here.flags | move->there.flags) & PLACE_DEVICE)) {
            memcpy(move->bytes, source, move->size);
            continue;
        }
        TRY(rdmai_device_copy(net->job, net->staging.stream, move->bytes, source, move->size));
        queued = true;
    }
    if (queued)
        TRY(rdmai_stream_await(net->job, net->staging.stream));
    pair->stage = PAIR_MESSAGES;
    *progress = true;
    return RDMA_SUCCESS;
}

const struct transport rdmai_self_transport = {
    .name = "self",
    .eager_max = 2 * KIB,
    .eager_max_mapped = 2 * KIB,
    .admit = self_admit,
    .locate = self_locate,
    .carry = self_carry,
};
