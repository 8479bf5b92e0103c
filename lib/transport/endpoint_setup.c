/* Finds the memory of a set of links, and the way of each. */
#include "transport/endpoint.h"

#include "job/wait.h"

#include <stdlib.h>

/* The best way into our inbox from this peer. Between nodes, auto sends messages: one of them does
 * what takes a put, a flush and a signal. */
static enum endpoint_protocol best_protocol(const struct network *net,
                                            const struct endpoint *endpoint)
{
    if (!is_far(net, endpoint->pid))
        return ENDPOINT_MAPPED;
    return net->pools.enabled ? ENDPOINT_WINDOW : ENDPOINT_MESSAGE;
}

static bool is_reached(const struct network *net, const struct endpoint *endpoint)
{
    return endpoint->pid != net->job->pid && best_protocol(net, endpoint) != ENDPOINT_MESSAGE;
}

static size_t reached_size(const struct network *net, const struct endpoints *endpoints)
{
    size_t size = 0;
    for (size_t i = 0; i < endpoints->count; i++)
        size += is_reached(net, &endpoints->items[i]) ? inbox_size(endpoints->items[i].receive_size)
                                                      : 0;
    return size;
}

/* What MPI would register of the buffers that are in no window. */
static size_t pinned_size(const struct network *net, const struct endpoints *endpoints,
                          bool windows)
{
    size_t size = 0;
    for (const struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        if (net->pinning.active && is_far(net, endpoint->pid))
            size += endpoint->send_size + (windows ? 0 : 2 * endpoint->receive_size);
    }
    return size;
}

static bool has_pin_room(const struct network *net, size_t size)
{
    return size == 0 || rdmai_check_pin_room(net->job, size) == RDMA_SUCCESS;
}

bool rdmai_endpoints_lack(const struct network *net, const struct endpoints *endpoints)
{
    const size_t size = reached_size(net, endpoints);
    if (net->pools.enabled && !has_pin_room(net, pinned_size(net, endpoints, true)))
        return true;
    return size > 0 &&
           (rdmai_pools_lack(&net->pools, size) || rdmai_arenas_lack(&net->arenas, size));
}

/* MPI_Put registers its source, so a window needs room for the outboxes as well. */
static rdma_status_t grow_pools(struct network *net, struct endpoints *endpoints, size_t size)
{
    bool possible = has_pin_room(net, size + pinned_size(net, endpoints, true));
    TRY(rdmai_all(net->job, net->job->comm, &possible));
    if (possible)
        TRY(rdmai_pools_grow(&net->pools, size, &possible));
    endpoints->memory.windowless = !possible;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoints_grow(struct network *net, struct endpoints *endpoints, bool lack)
{
    const size_t size = lack ? reached_size(net, endpoints) : 0;
    return net->pools.enabled ? grow_pools(net, endpoints, size)
                              : rdmai_arenas_grow(&net->arenas, size);
}

static rdma_status_t no_memory(struct network *net, size_t size)
{
    return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers", size);
}

rdma_status_t rdmai_endpoints_make_inboxes(struct network *net, struct endpoints *endpoints)
{
    struct endpoint_memory *memory = &endpoints->memory;
    const size_t reached = memory->windowless ? 0 : reached_size(net, endpoints);
    char *shared = NULL;
    if (reached > 0)
        shared = net->pools.enabled ? rdmai_pools_carve(&net->pools, reached, &memory->pool)
                                    : rdmai_arenas_carve(&net->arenas, reached);
    if (reached > 0 && !shared && net->pools.enabled)
        return no_memory(net, reached);
    memory->shared = (struct stretch){shared, reached};

    /* Where /dev/shm has no room or no window can be had, peers send messages. */
    size_t size = ENDPOINT_HEAD;
    for (size_t i = 0; i < endpoints->count; i++)
        size += shared && is_reached(net, &endpoints->items[i])
                    ? 0
                    : inbox_size(endpoints->items[i].receive_size);
    memory->private_inboxes = calloc(1, size);
    if (!memory->private_inboxes)
        return no_memory(net, size);

    char *own = align_up(memory->private_inboxes, ENDPOINT_HEAD);
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        const bool reachable = shared && is_reached(net, endpoint);
        char **next = reachable ? &shared : &own;
        endpoint->protocol_in = reachable || endpoint->pid == net->job->pid
                                    ? best_protocol(net, endpoint)
                                    : ENDPOINT_MESSAGE;
        endpoint->pool_in = memory->pool;
        endpoint->inbox = *next;
        *next += inbox_size(endpoint->receive_size);
    }
    return RDMA_SUCCESS;
}

/* The area is the way, and the base the arena or the pool. */
struct descriptor rdmai_endpoint_inbox_descriptor(const struct network *net,
                                                  const struct endpoint *endpoint)
{
    struct descriptor descriptor = {.area = endpoint->protocol_in};
    size_t offset = 0;
    if (endpoint->protocol_in == ENDPOINT_WINDOW) {
        descriptor.base = (uint64_t)endpoint->pool_in;
        descriptor.offset =
            window_displacement(&net->pools.items[endpoint->pool_in].window, endpoint->inbox);
    } else if (endpoint->protocol_in == ENDPOINT_MAPPED) {
        descriptor.base = (uint64_t)rdmai_arenas_find(&net->arenas, endpoint->inbox, 1, &offset);
        descriptor.offset = offset;
    }
    return descriptor;
}

rdma_status_t rdmai_endpoint_aim(struct network *net, struct endpoint *endpoint,
                                 struct descriptor inbox)
{
    endpoint->protocol_out = (enum endpoint_protocol)inbox.area;
    endpoint->target = inbox;
    bool sound = inbox.area == ENDPOINT_MESSAGE ||
                 (inbox.area == ENDPOINT_WINDOW && inbox.base < (uint64_t)net->pools.count);
    if (inbox.area == ENDPOINT_MAPPED && !is_far(net, endpoint->pid)) {
        const int rank = node_rank_of(&net->node, endpoint->pid);
        endpoint->outbox = endpoint->pid == net->job->pid
                               ? endpoint->inbox
                               : rdmai_arenas_map(&net->arenas, inbox.base, rank, inbox.offset,
                                                  inbox_size(endpoint->send_size));
        sound = endpoint->outbox != NULL;
    }
    return sound ? RDMA_SUCCESS
                 : FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", endpoint->pid);
}

/* Gives whether MPI may register the buffers of the links' messages. */
static bool reserve_pins(struct network *net, struct endpoints *endpoints)
{
    const bool windows = net->pools.enabled && !endpoints->memory.windowless;
    const size_t size = pinned_size(net, endpoints, windows);
    if (!has_pin_room(net, size))
        return false;
    endpoints->memory.reserved = size;
    rdmai_pin_reserve(size);
    return true;
}

rdma_status_t rdmai_endpoints_make_outboxes(struct network *net, struct endpoints *endpoints)
{
    struct endpoint_memory *memory = &endpoints->memory;
    size_t size = ENDPOINT_HEAD;
    size_t parts = 1;
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        const size_t longer = max_size(endpoint->send_size, endpoint->receive_size);
        const bool eager = !endpoints->varies && endpoint->protocol_in == ENDPOINT_MESSAGE &&
                           endpoint->protocol_out == ENDPOINT_MESSAGE &&
                           longer < 2 * ENDPOINT_EAGER_MAX;
        endpoint->part_max = eager ? ENDPOINT_EAGER_MAX : ENDPOINT_PART_MAX;
        endpoint->parts = 1 + longer / endpoint->part_max;
        parts += 2 * endpoint->parts;
        size += endpoint->protocol_out == ENDPOINT_MAPPED ? 0 : half_size(endpoint->send_size);
    }
    memory->private_outboxes = calloc(1, size);
    memory->requests = malloc(parts * sizeof(MPI_Request));
    if (!memory->private_outboxes || !memory->requests)
        return no_memory(net, size);
    for (size_t i = 0; i < parts; i++)
        memory->requests[i] = MPI_REQUEST_NULL;

    char *own = align_up(memory->private_outboxes, ENDPOINT_HEAD);
    MPI_Request *requests = memory->requests;
    const bool unpinned = !reserve_pins(net, endpoints);
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        endpoint->length = endpoint->send_size;
        endpoint->unpinned = unpinned;
        endpoint->requests = requests;
        requests += 2 * endpoint->parts;
        if (endpoint->protocol_out == ENDPOINT_MAPPED)
            continue;
        endpoint->outbox = own;
        own += half_size(endpoint->send_size);
    }
    return RDMA_SUCCESS;
}

void rdmai_endpoints_release(struct network *net, struct endpoints *endpoints)
{
    struct endpoint_memory *memory = &endpoints->memory;
    if (memory->shared.base && net->pools.enabled)
        rdmai_heap_give(&net->pools.items[memory->pool].heap, memory->shared);
    else if (memory->shared.base)
        rdmai_arenas_release(&net->arenas, memory->shared.base, memory->shared.size);
    rdmai_pin_release(memory->reserved);
    free(memory->private_inboxes);
    free(memory->private_outboxes);
    free(memory->requests);
}
