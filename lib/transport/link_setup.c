/* Finds the memory of a set of links, and the way of each. */
#include "transport/link.h"

#include "base/wait.h"

#include <stdlib.h>

/* The best way into our inbox from this peer. Between nodes, auto sends messages: one of them does
 * what takes a put, a flush and a signal. */
static enum way best_way(const struct network *net, const struct link *link)
{
    if (!is_far(net, link->pid))
        return WAY_MAPPED;
    return net->pools.enabled ? WAY_WINDOW : WAY_MESSAGE;
}

static bool is_reached(const struct network *net, const struct link *link)
{
    return link->pid != net->job->pid && best_way(net, link) != WAY_MESSAGE;
}

static size_t reached_size(const struct network *net, const struct links *links)
{
    size_t size = 0;
    for (size_t i = 0; i < links->count; i++)
        size += is_reached(net, &links->items[i]) ? inbox_size(links->items[i].receive_size) : 0;
    return size;
}

/* What MPI would register of the buffers that are in no window. */
static size_t pinned_size(const struct network *net, const struct links *links, bool windows)
{
    size_t size = 0;
    for (const struct link *link = links->items; link < links->items + links->count; link++) {
        if (net->pinning.active && is_far(net, link->pid))
            size += link->send_size + (windows ? 0 : 2 * link->receive_size);
    }
    return size;
}

static bool has_pin_room(const struct network *net, size_t size)
{
    return size == 0 || rdmai_check_pin_room(net->job, size) == RDMA_SUCCESS;
}

bool rdmai_links_lack(const struct network *net, const struct links *links)
{
    const size_t size = reached_size(net, links);
    if (net->pools.enabled && !has_pin_room(net, pinned_size(net, links, true)))
        return true;
    return size > 0 &&
           (rdmai_pools_lack(&net->pools, size) || rdmai_arenas_lack(&net->arenas, size));
}

/* MPI_Put registers its source, so a window needs room for the outboxes as well. */
static rdma_status_t grow_pools(struct network *net, struct links *links, size_t size)
{
    bool possible = has_pin_room(net, size + pinned_size(net, links, true));
    TRY(rdmai_all(net->job, net->job->comm, &possible));
    if (possible)
        TRY(rdmai_pools_grow(&net->pools, size, &possible));
    links->memory.windowless = !possible;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_links_grow(struct network *net, struct links *links, bool lack)
{
    const size_t size = lack ? reached_size(net, links) : 0;
    return net->pools.enabled ? grow_pools(net, links, size)
                              : rdmai_arenas_grow(&net->arenas, size);
}

static rdma_status_t no_memory(struct network *net, size_t size)
{
    return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers", size);
}

rdma_status_t rdmai_links_make_inboxes(struct network *net, struct links *links)
{
    struct link_memory *memory = &links->memory;
    const size_t reached = memory->windowless ? 0 : reached_size(net, links);
    char *shared = NULL;
    if (reached > 0)
        shared = net->pools.enabled ? rdmai_pools_carve(&net->pools, reached, &memory->pool)
                                    : rdmai_arenas_carve(&net->arenas, reached);
    if (reached > 0 && !shared && net->pools.enabled)
        return no_memory(net, reached);
    memory->shared = (struct stretch){shared, reached};

    /* Where /dev/shm has no room or no window can be had, peers send messages. */
    size_t size = LINK_HEAD;
    for (size_t i = 0; i < links->count; i++)
        size += shared && is_reached(net, &links->items[i])
                    ? 0
                    : inbox_size(links->items[i].receive_size);
    memory->private_inboxes = calloc(1, size);
    if (!memory->private_inboxes)
        return no_memory(net, size);

    char *own = align_up(memory->private_inboxes, LINK_HEAD);
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        const bool reachable = shared && is_reached(net, link);
        char **next = reachable ? &shared : &own;
        link->way_in = reachable || link->pid == net->job->pid ? best_way(net, link) : WAY_MESSAGE;
        link->pool_in = memory->pool;
        link->inbox = *next;
        *next += inbox_size(link->receive_size);
    }
    return RDMA_SUCCESS;
}

/* The area is the way, and the base the arena or the pool. */
struct place rdmai_link_inbox_place(const struct network *net, const struct link *link)
{
    struct place place = {.area = link->way_in};
    size_t offset = 0;
    if (link->way_in == WAY_WINDOW) {
        place.base = (uint64_t)link->pool_in;
        place.offset = window_displacement(&net->pools.items[link->pool_in].window, link->inbox);
    } else if (link->way_in == WAY_MAPPED) {
        place.base = (uint64_t)rdmai_arenas_find(&net->arenas, link->inbox, 1, &offset);
        place.offset = offset;
    }
    return place;
}

rdma_status_t rdmai_link_aim(struct network *net, struct link *link, struct place inbox)
{
    link->way_out = (enum way)inbox.area;
    link->target = inbox;
    bool sound = inbox.area == WAY_MESSAGE ||
                 (inbox.area == WAY_WINDOW && inbox.base < (uint64_t)net->pools.count);
    if (inbox.area == WAY_MAPPED && !is_far(net, link->pid)) {
        const int rank = node_rank_of(&net->node, link->pid);
        link->outbox = link->pid == net->job->pid
                           ? link->inbox
                           : rdmai_arenas_map(&net->arenas, inbox.base, rank, inbox.offset,
                                              inbox_size(link->send_size));
        sound = link->outbox != NULL;
    }
    return sound ? RDMA_SUCCESS
                 : FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", link->pid);
}

/* Gives whether MPI may register the buffers of the links' messages. */
static bool reserve_pins(struct network *net, struct links *links)
{
    const bool windows = net->pools.enabled && !links->memory.windowless;
    const size_t size = pinned_size(net, links, windows);
    if (!has_pin_room(net, size))
        return false;
    links->memory.reserved = size;
    rdmai_pin_reserve(size);
    return true;
}

rdma_status_t rdmai_links_make_outboxes(struct network *net, struct links *links)
{
    struct link_memory *memory = &links->memory;
    size_t size = LINK_HEAD;
    size_t parts = 1;
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        const size_t longer = max_size(link->send_size, link->receive_size);
        const bool eager = !links->varies && link->way_in == WAY_MESSAGE &&
                           link->way_out == WAY_MESSAGE && longer < 2 * LINK_EAGER_MAX;
        link->part_max = eager ? LINK_EAGER_MAX : LINK_PART_MAX;
        link->parts = 1 + longer / link->part_max;
        parts += 2 * link->parts;
        size += link->way_out == WAY_MAPPED ? 0 : half_size(link->send_size);
    }
    memory->private_outboxes = calloc(1, size);
    memory->requests = malloc(parts * sizeof(MPI_Request));
    if (!memory->private_outboxes || !memory->requests)
        return no_memory(net, size);
    for (size_t i = 0; i < parts; i++)
        memory->requests[i] = MPI_REQUEST_NULL;

    char *own = align_up(memory->private_outboxes, LINK_HEAD);
    MPI_Request *requests = memory->requests;
    const bool unpinned = !reserve_pins(net, links);
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        link->length = link->send_size;
        link->unpinned = unpinned;
        link->requests = requests;
        requests += 2 * link->parts;
        if (link->way_out == WAY_MAPPED)
            continue;
        link->outbox = own;
        own += half_size(link->send_size);
    }
    return RDMA_SUCCESS;
}

void rdmai_links_release(struct network *net, struct links *links)
{
    struct link_memory *memory = &links->memory;
    if (memory->shared.base && net->pools.enabled)
        rdmai_heap_give(&net->pools.items[memory->pool].heap, memory->shared);
    else if (memory->shared.base)
        rdmai_arenas_release(&net->arenas, memory->shared.base, memory->shared.size);
    rdmai_pin_release(memory->reserved);
    free(memory->private_inboxes);
    free(memory->private_outboxes);
    free(memory->requests);
}
