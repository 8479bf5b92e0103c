/* One step of a set of links. */
#include "transport/endpoint.h"

#include "job/wait.h"

#include <stdatomic.h>

static _Atomic uint64_t *counter_of(char *half)
{
    return (_Atomic uint64_t *)(void *)(half - ENDPOINT_HEAD);
}

/* Both ends cut a link into the same number of parts, so a short step sends some of them empty. */
static int part_size(const struct endpoint *endpoint, size_t size, size_t part)
{
    return (int)min_size(size - min_size(size, part * endpoint->part_max), endpoint->part_max);
}

static char *part_of(const struct endpoint *endpoint, char *bytes, size_t size, size_t part)
{
    return bytes + min_size(size, part * endpoint->part_max);
}

static ALWAYS_INLINE void turn_halves(struct endpoint *endpoint, uint64_t step)
{
    endpoint->arrived = false;
    endpoint->in = endpoint_inbox(endpoint, step);
    endpoint->out = endpoint_outbox(endpoint, step);
}

static ALWAYS_INLINE rdma_status_t post_receives(struct network *net, struct endpoint *endpoint,
                                                 int tag)
{
    const size_t size = endpoint->protocol_in == ENDPOINT_MESSAGE ? endpoint->receive_size : 0;
    for (size_t part = 0; endpoint->protocol_in != ENDPOINT_MAPPED && part < endpoint->parts;
         part++)
        TRY(post_bytes(net->job, false, endpoint->unpinned,
                       part_of(endpoint, endpoint->in, size, part), part_size(endpoint, size, part),
                       endpoint->pid, tag, &endpoint->requests[part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_expect(struct network *net, struct endpoints *endpoints)
{
    endpoints->step++;
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        turn_halves(endpoint, endpoints->step);
        TRY(post_receives(net, endpoint, endpoints->tag));
    }
    return RDMA_SUCCESS;
}

void rdmai_endpoints_advance(struct endpoints *endpoints)
{
    endpoints->step++;
    for (size_t i = 0; i < endpoints->count; i++)
        turn_halves(&endpoints->items[i], endpoints->step);
}

rdma_status_t rdmai_endpoints_listen(struct network *net, struct endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++)
        TRY(post_receives(net, &endpoints->items[i], endpoints->tag));
    return RDMA_SUCCESS;
}

static MPI_Win window_of(const struct network *net, uint64_t pool)
{
    return net->pools.items[pool].window.handle;
}

static rdma_status_t put(struct network *net, const struct endpoint *endpoint, uint64_t step)
{
    const size_t size = endpoint->length;
    const size_t half =
        endpoint->target.offset + (step & 1) * half_size(endpoint->send_size) + ENDPOINT_HEAD;
    for (size_t part = 0; part_size(endpoint, size, part) > 0; part++)
        TRY_MPI(net->job, MPI_Put, part_of(endpoint, endpoint->out, size, part),
                part_size(endpoint, size, part), MPI_BYTE, endpoint->pid,
                (MPI_Aint)(half + part * endpoint->part_max), part_size(endpoint, size, part),
                MPI_BYTE, window_of(net, endpoint->target.base));
    return RDMA_SUCCESS;
}

/* The flush may wait for the peer to enter MPI. Putting it off until the end of the step would
 * instead hang a peer that needs our bytes before it lets us get there. */
static ALWAYS_INLINE rdma_status_t signal_endpoint(struct network *net,
                                                   const struct endpoints *endpoints,
                                                   struct endpoint *endpoint)
{
    size_t size = endpoint->length;
    if (endpoint->protocol_out == ENDPOINT_MAPPED) {
        /* Release: the bytes are in place, and we have read those of the step before. */
        atomic_store_explicit(counter_of(endpoint->out), endpoints->step, memory_order_release);
        return RDMA_SUCCESS;
    }
    if (endpoint->protocol_out == ENDPOINT_WINDOW && size > 0) {
        TRY_MPI(net->job, MPI_Win_flush, endpoint->pid, window_of(net, endpoint->target.base));
        size = 0;
    }
    for (size_t part = 0; part < endpoint->parts; part++)
        TRY(post_bytes(net->job, true, endpoint->unpinned,
                       part_of(endpoint, endpoint->out, size, part),
                       part_size(endpoint, size, part), endpoint->pid, endpoints->tag,
                       &endpoint->requests[endpoint->parts + part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_send(struct network *net, struct endpoints *endpoints)
{
    struct endpoint *const end = endpoints->items + endpoints->count;
    for (struct endpoint *endpoint = endpoints->items; net->pools.enabled && endpoint < end;
         endpoint++) {
        if (endpoint->protocol_out == ENDPOINT_WINDOW)
            TRY(put(net, endpoint, endpoints->step));
    }
    for (struct endpoint *endpoint = endpoints->items; endpoint < end; endpoint++)
        TRY(signal_endpoint(net, endpoints, endpoint));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoint_send(struct network *net, const struct endpoints *endpoints,
                                  struct endpoint *endpoint)
{
    if (endpoint->protocol_out == ENDPOINT_WINDOW)
        TRY(put(net, endpoint, endpoints->step));
    return signal_endpoint(net, endpoints, endpoint);
}

static rdma_status_t test_parts(struct network *net, MPI_Request *requests, size_t parts,
                                bool *done)
{
    int flag = 1;
    for (size_t part = 0; flag && part < parts; part++) {
        if (requests[part] != MPI_REQUEST_NULL)
            TRY_MPI(net->job, MPI_Test, &requests[part], &flag, MPI_STATUS_IGNORE);
    }
    *done = flag;
    return RDMA_SUCCESS;
}

/* The peer's signal also means that it is done with the other half. Its lines come back much faster
 * when asked for all at once than as the next step's strided copy stumbles on them. */
static void reclaim_outbox(const struct endpoint *endpoint, uint64_t step)
{
    if (endpoint->protocol_out != ENDPOINT_MAPPED || endpoint->length > ENDPOINT_SHORT_MAX)
        return;
    for (size_t at = 0; at < endpoint->length; at += CACHE_LINE)
        prefetch_to_write((uintptr_t)endpoint_outbox(endpoint, step + 1) + at);
}

static rdma_status_t poll_inbox(struct network *net, struct endpoint *endpoint, uint64_t step)
{
    if (endpoint->protocol_in == ENDPOINT_MAPPED) {
        /* Acquire: pairs with the release in signal_link. */
        endpoint->arrived =
            atomic_load_explicit(counter_of(endpoint->in), memory_order_acquire) == step;
        if (endpoint->arrived && endpoint->pid != net->job->pid)
            reclaim_outbox(endpoint, step);
        return RDMA_SUCCESS;
    }
    TRY(test_parts(net, endpoint->requests, endpoint->parts, &endpoint->arrived));
    if (endpoint->arrived && endpoint->protocol_in == ENDPOINT_WINDOW)
        TRY_MPI(net->job, MPI_Win_sync, window_of(net, (uint64_t)endpoint->pool_in));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_poll(struct network *net, struct endpoints *endpoints, int *awaited)
{
    *awaited = UNKNOWN_PID;
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        bool sent = true;
        if (!endpoint->arrived)
            TRY(poll_inbox(net, endpoint, endpoints->step));
        if (endpoint->protocol_out != ENDPOINT_MAPPED)
            TRY(test_parts(net, endpoint->requests + endpoint->parts, endpoint->parts, &sent));
        if (!endpoint->arrived || !sent)
            *awaited = endpoint->pid;
    }
    return RDMA_SUCCESS;
}
