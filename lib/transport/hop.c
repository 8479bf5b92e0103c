#include "transport/hop.h"

#include "transport/msg/msg.h"
#include "transport/shm/shm.h"

static rdma_status_t by_message(struct network *net, struct flow *flow, struct stretch part,
                                bool sending, bool unpinned, size_t *moved)
{
    bool done = false;
    if (flow->posted == 0) {
        const size_t size = min_size(part.size, MESSAGE_SIZE_MAX);
        TRY(post_bytes(net->job, sending, unpinned, part.base, (int)size, flow->pid, TAG_RNDV,
                       &flow->request));
        flow->posted = size;
    }
    TRY(test_request(net->job, &flow->request, &done));
    *moved = done ? flow->posted : 0;
    flow->posted -= *moved;
    return RDMA_SUCCESS;
}

static rdma_status_t advance(struct network *net, struct flow *flow, bool sending, bool unpinned,
                             bool *progress)
{
    struct stretch *part = &flow->parts[flow->parts[0].size == 0];
    size_t moved = 0;
    if (part->size == 0)
        return RDMA_SUCCESS;
    if (is_far(net, flow->pid))
        TRY(by_message(net, flow, *part, sending, unpinned, &moved));
    else if (sending)
        moved = rdmai_ring_write(net, node_rank_of(&net->node, flow->pid), part->base, part->size);
    else
        moved = rdmai_ring_read(net, node_rank_of(&net->node, flow->pid), part->base, part->size);
    part->base += moved;
    part->size -= moved;
    *progress |= moved > 0;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_hop_advance(struct network *net, struct hop *hop, bool unpinned, bool *progress)
{
    TRY(advance(net, &hop->out, true, unpinned, progress));
    return advance(net, &hop->in, false, unpinned, progress);
}

void rdmai_hop_cancel(struct hop *hop)
{
    if (hop->in.posted > 0)
        cancel_receive(&hop->in.request);
}
