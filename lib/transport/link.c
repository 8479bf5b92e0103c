/* One step of a set of links. */
#include "transport/link.h"

#include "base/wait.h"

#include <stdatomic.h>

static _Atomic uint64_t *counter_of(char *half)
{
    return (_Atomic uint64_t *)(void *)(half - LINK_HEAD);
}

/* Both ends cut a link into the same number of parts, so a short step sends some of them empty. */
static int part_size(const struct link *link, size_t size, size_t part)
{
    return (int)min_size(size - min_size(size, part * link->part_max), link->part_max);
}

static char *part_of(const struct link *link, char *bytes, size_t size, size_t part)
{
    return bytes + min_size(size, part * link->part_max);
}

static ALWAYS_INLINE void turn_halves(struct link *link, uint64_t step)
{
    link->arrived = false;
    link->in = link_inbox(link, step);
    link->out = link_outbox(link, step);
}

static ALWAYS_INLINE rdma_status_t post_receives(struct network *net, struct link *link, int tag)
{
    const size_t size = link->way_in == WAY_MESSAGE ? link->receive_size : 0;
    for (size_t part = 0; link->way_in != WAY_MAPPED && part < link->parts; part++)
        TRY(post_bytes(net->job, false, link->unpinned, part_of(link, link->in, size, part),
                       part_size(link, size, part), link->pid, tag, &link->requests[part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_links_expect(struct network *net, struct links *links)
{
    links->step++;
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        turn_halves(link, links->step);
        TRY(post_receives(net, link, links->tag));
    }
    return RDMA_SUCCESS;
}

void rdmai_links_advance(struct links *links)
{
    links->step++;
    for (size_t i = 0; i < links->count; i++)
        turn_halves(&links->items[i], links->step);
}

rdma_status_t rdmai_links_listen(struct network *net, struct links *links)
{
    for (size_t i = 0; i < links->count; i++)
        TRY(post_receives(net, &links->items[i], links->tag));
    return RDMA_SUCCESS;
}

static MPI_Win window_of(const struct network *net, uint64_t pool)
{
    return net->pools.items[pool].window.handle;
}

static rdma_status_t put(struct network *net, const struct link *link, uint64_t step)
{
    const size_t size = link->length;
    const size_t half = link->target.offset + (step & 1) * half_size(link->send_size) + LINK_HEAD;
    for (size_t part = 0; part_size(link, size, part) > 0; part++)
        TRY_MPI(net->job, MPI_Put, part_of(link, link->out, size, part),
                part_size(link, size, part), MPI_BYTE, link->pid,
                (MPI_Aint)(half + part * link->part_max), part_size(link, size, part), MPI_BYTE,
                window_of(net, link->target.base));
    return RDMA_SUCCESS;
}

/* The flush may wait for the peer to enter MPI. Putting it off until the end of the step would
 * instead hang a peer that needs our bytes before it lets us get there. */
static ALWAYS_INLINE rdma_status_t signal_link(struct network *net, const struct links *links,
                                               struct link *link)
{
    size_t size = link->length;
    if (link->way_out == WAY_MAPPED) {
        /* Release: the bytes are in place, and we have read those of the step before. */
        atomic_store_explicit(counter_of(link->out), links->step, memory_order_release);
        return RDMA_SUCCESS;
    }
    if (link->way_out == WAY_WINDOW && size > 0) {
        TRY_MPI(net->job, MPI_Win_flush, link->pid, window_of(net, link->target.base));
        size = 0;
    }
    for (size_t part = 0; part < link->parts; part++)
        TRY(post_bytes(net->job, true, link->unpinned, part_of(link, link->out, size, part),
                       part_size(link, size, part), link->pid, links->tag,
                       &link->requests[link->parts + part]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_links_send(struct network *net, struct links *links)
{
    struct link *const end = links->items + links->count;
    for (struct link *link = links->items; net->pools.enabled && link < end; link++) {
        if (link->way_out == WAY_WINDOW)
            TRY(put(net, link, links->step));
    }
    for (struct link *link = links->items; link < end; link++)
        TRY(signal_link(net, links, link));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_link_send(struct network *net, const struct links *links, struct link *link)
{
    if (link->way_out == WAY_WINDOW)
        TRY(put(net, link, links->step));
    return signal_link(net, links, link);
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
static void reclaim_outbox(const struct link *link, uint64_t step)
{
    if (link->way_out != WAY_MAPPED || link->length > LINK_SHORT_MAX)
        return;
    for (size_t at = 0; at < link->length; at += CACHE_LINE)
        prefetch_to_write((uintptr_t)link_outbox(link, step + 1) + at);
}

static rdma_status_t poll_inbox(struct network *net, struct link *link, uint64_t step)
{
    if (link->way_in == WAY_MAPPED) {
        /* Acquire: pairs with the release in signal_link. */
        link->arrived = atomic_load_explicit(counter_of(link->in), memory_order_acquire) == step;
        if (link->arrived && link->pid != net->job->pid)
            reclaim_outbox(link, step);
        return RDMA_SUCCESS;
    }
    TRY(test_parts(net, link->requests, link->parts, &link->arrived));
    if (link->arrived && link->way_in == WAY_WINDOW)
        TRY_MPI(net->job, MPI_Win_sync, window_of(net, (uint64_t)link->pool_in));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_links_poll(struct network *net, struct links *links, int *awaited)
{
    *awaited = UNKNOWN_PID;
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        bool sent = true;
        if (!link->arrived)
            TRY(poll_inbox(net, link, links->step));
        if (link->way_out != WAY_MAPPED)
            TRY(test_parts(net, link->requests + link->parts, link->parts, &sent));
        if (!link->arrived || !sent)
            *awaited = link->pid;
    }
    return RDMA_SUCCESS;
}
