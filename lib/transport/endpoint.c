/* One step of a set of endpoints, each by its own protocol. */
#include "transport/endpoint.h"

#include "job/wait.h"
#include "transport/chunks.h"

rdma_status_t rdmai_endpoints_back(struct network *net, struct endpoints *all)
{
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (each->chunks)
            TRY(rdmai_chunks_back(net, each));
    }
    return RDMA_SUCCESS;
}

void rdmai_endpoints_advance(struct endpoints *all)
{
    all->step++;
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        each->arrived = false;
        each->in = endpoint_inbox(each, all->step);
        each->out = endpoint_outbox(each, all->step);
    }
}

rdma_status_t rdmai_endpoints_listen(struct network *net, struct endpoints *all)
{
    if (UNLIKELY(all->memory.chunks))
        TRY(rdmai_chunks_announce(net, all, false));
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (each->protocol_in->listen)
            TRY(each->protocol_in->listen(net, all, each));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_expect(struct network *net, struct endpoints *all)
{
    rdmai_endpoints_advance(all);
    return rdmai_endpoints_listen(net, all);
}

/* All writes start before the first signal, which may have to wait for its write. */
static ALWAYS_INLINE rdma_status_t send_some(struct network *net, const struct endpoints *all,
                                             struct endpoint *first, size_t count)
{
    for (struct endpoint *each = first; each < first + count; each++) {
        if (each->protocol_out->write)
            TRY(each->protocol_out->write(net, all, each));
    }
    for (struct endpoint *each = first; each < first + count; each++)
        TRY(each->protocol_out->signal(net, all, each));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_send(struct network *net, struct endpoints *all)
{
    return send_some(net, all, all->items, all->count);
}

rdma_status_t rdmai_endpoint_send(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint)
{
    return send_some(net, all, endpoint, 1);
}

rdma_status_t rdmai_endpoints_push(struct network *net, struct endpoints *all)
{
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        bool gone = false;
        if (each->protocol_out->by_message)
            TRY(test_parts(net, each, true, &gone));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_poll(struct network *net, struct endpoints *all, int *awaited)
{
    *awaited = UNKNOWN_PID;
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        bool complete = false;
        TRY(poll_endpoint(net, all, each, &complete));
        if (UNLIKELY(each->chunks) && !each->chunks->heard) {
            TRY(rdmai_chunks_hear(net, all, each));
            complete &= each->chunks->heard;
        }
        if (!complete)
            *awaited = each->pid;
    }
    return RDMA_SUCCESS;
}
