/* Finds the memory of a set of endpoints, and the protocol of each. */
#include "transport/endpoint.h"

#include "job/wait.h"
#include "mpi/quirks.h"
#include "transport/chunks.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A descriptor's `area` says which protocol the inbox's owner has chosen. */
enum { AREA_FALLBACK, AREA_BEST };

/* A large endpoint avoids windows, which would need memory for all of its inbox. */
static const struct endpoint_protocol *best_protocol(const struct network *net,
                                                     const struct endpoint *endpoint)
{
    if (!is_far(net, endpoint->pid))
        return transport_to(net, endpoint->pid)->endpoint;
    return endpoint->chunks ? net->fallback_endpoint : net->far_endpoint;
}

static bool has_far_pool(const struct network *net)
{
    return net->far_endpoint->take != NULL;
}

/* At most one of a context's protocols has a pool. NULL if none has. */
static const struct endpoint_protocol *pooled_protocol(const struct network *net)
{
    const struct transport *near = net->transports[DISTANCE_NEAR];
    return has_far_pool(net) ? net->far_endpoint : near ? near->endpoint : NULL;
}

static size_t pooled_size(const struct network *net, const struct endpoints *all)
{
    size_t size = 0;
    for (const struct endpoint *each = all->items; each < all->items + all->count; each++) {
        const struct endpoint_protocol *best = best_protocol(net, each);
        size += best->take ? inbox_size(best, each->receive_size) : 0;
    }
    return size;
}

/* What MPI would register of the buffers that are in no pool. */
static size_t pinned_size(const struct network *net, const struct endpoints *all, bool pooled)
{
    size_t size = 0;
    for (const struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (net->pinning.active && is_far(net, each->pid))
            size += each->send_size + (pooled && !each->chunks ? 0 : 2 * each->receive_size);
    }
    return size;
}

static bool has_pin_room(const struct network *net, size_t size)
{
    return size == 0 || rdmai_check_pin_room(net->job, size) == RDMA_SUCCESS;
}

bool rdmai_endpoints_lack(struct network *net, const struct endpoints *all)
{
    const size_t size = pooled_size(net, all);
    if (has_far_pool(net) && !has_pin_room(net, pinned_size(net, all, true)))
        return true;
    return size > 0 && pooled_protocol(net)->lacks(net, size);
}

rdma_status_t rdmai_endpoints_grow(struct network *net, struct endpoints *all, bool lack)
{
    const size_t size = lack ? pooled_size(net, all) : 0;
    bool usable = pooled_protocol(net) != NULL;
    if (has_far_pool(net)) { /* a network card registers the pool, and the outboxes as well */
        usable = has_pin_room(net, size + pinned_size(net, all, true));
        TRY(rdmai_all(net->job, net->job->comm, &usable));
    }
    if (usable)
        TRY(pooled_protocol(net)->grow(net, size, &usable));
    all->memory.poolless = !usable;
    return RDMA_SUCCESS;
}

static rdma_status_t no_memory(struct network *net, size_t size)
{
    return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers", size);
}

/* Of a large endpoint's inbox, only the heads, the slots and the offer get their memory now. */
static bool back_inbox(struct network *net, const struct endpoints *all,
                       const struct endpoint *endpoint, char *inbox)
{
    const struct endpoint_protocol *protocol = pooled_protocol(net);
    const size_t size = endpoint->receive_size;
    if (!endpoint->chunks)
        return protocol->back(net, inbox, inbox_size(protocol, size));
    const size_t slots = min_size(size, all->header_size + CHUNK_SLOTS * endpoint->chunks->wanted);
    return protocol->back(net, inbox, ENDPOINT_HEAD + slots) &&
           protocol->back(net, inbox + half_size(protocol, size), ENDPOINT_HEAD) &&
           protocol->back(net, offer_of(protocol, inbox, size), ENDPOINT_OFFER);
}

static char *take_inboxes(struct network *net, const struct endpoints *all, size_t size)
{
    const struct endpoint_protocol *protocol = pooled_protocol(net);
    if (!all->memory.chunks || !protocol->take_sparse)
        return protocol->take(net, size);
    char *const inboxes = protocol->take_sparse(net, size);
    char *next = inboxes;
    for (const struct endpoint *each = all->items; next && each < all->items + all->count; each++) {
        if (!best_protocol(net, each)->take)
            continue;
        if (!back_inbox(net, all, each, next)) {
            protocol->give(net, (struct stretch){inboxes, size});
            return NULL;
        }
        next += inbox_size(protocol, each->receive_size);
    }
    return inboxes;
}

/* Most pages of a large box plan's buffers are never touched, and must cost nothing. calloc would
 * clear them whenever it reuses freed memory. */
static bool is_mapped(const struct endpoints *all, size_t size)
{
    return all->may_pipeline && size >= MIB;
}

/* The memory is zero. A pipeline touches a few pages in each buffer, which must not be huge. */
static struct stretch allocate_private(const struct endpoints *all, size_t size)
{
    if (!is_mapped(all, size))
        return (struct stretch){calloc(1, size), size};
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return (struct stretch){0};
    if (all->memory.chunks)
        madvise(bytes, size, MADV_NOHUGEPAGE);
    return (struct stretch){bytes, size};
}

static void free_private(const struct endpoints *all, struct stretch memory)
{
    if (is_mapped(all, memory.size))
        munmap(memory.base, memory.size);
    else
        free(memory.base);
}

rdma_status_t rdmai_endpoints_make_inboxes(struct network *net, struct endpoints *all)
{
    struct endpoint_memory *memory = &all->memory;
    const size_t wanted = memory->poolless ? 0 : pooled_size(net, all);
    char *pooled = wanted > 0 ? take_inboxes(net, all, wanted) : NULL;
    if (wanted > 0 && !pooled && has_far_pool(net))
        return no_memory(net, wanted);
    memory->pooled = (struct stretch){pooled, wanted};

    /* Where /dev/shm has no room or no window can be had, peers send messages. */
    size_t size = ENDPOINT_HEAD;
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        const struct endpoint_protocol *best = best_protocol(net, each);
        each->protocol_in = best->take && !pooled ? net->fallback_endpoint : best;
        size += each->protocol_in->take ? 0 : inbox_size(each->protocol_in, each->receive_size);
    }
    memory->private_inboxes = allocate_private(all, size);
    if (!memory->private_inboxes.base)
        return no_memory(net, size);

    char *own = align_up(memory->private_inboxes.base, ENDPOINT_HEAD);
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        char **next = each->protocol_in->take ? &pooled : &own;
        each->inbox = *next;
        *next += inbox_size(each->protocol_in, each->receive_size);
        each->source.area = each->protocol_in == net->fallback_endpoint ? AREA_FALLBACK : AREA_BEST;
        if (each->protocol_in->describe)
            each->protocol_in->describe(net, each, &each->source);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_endpoint_connect(struct network *net, struct endpoint *endpoint,
                                     struct descriptor inbox)
{
    endpoint->target = inbox;
    endpoint->protocol_out =
        inbox.area == AREA_FALLBACK ? net->fallback_endpoint : best_protocol(net, endpoint);
    if (inbox.area > AREA_BEST ||
        (endpoint->protocol_out->connect && !endpoint->protocol_out->connect(net, endpoint)))
        return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", endpoint->pid);
    return RDMA_SUCCESS;
}

/* Sets room aside under `ulimit -l`. False if MPI must not register the endpoints' buffers. */
static bool reserve_pins(struct network *net, struct endpoints *all)
{
    const bool pooled = has_far_pool(net) && !all->memory.poolless;
    const size_t size = pinned_size(net, all, pooled);
    if (!has_pin_room(net, size))
        return false;
    all->memory.reserved = size;
    rdmai_pins_reserved += size;
    return true;
}

/* Open MPI over TCP needs a handshake from 64 KiB up. Parts below that are no slower than a whole
 * message as far as 4 MiB, which is also the most that Linux lets a socket hold by default. */
static const struct cut between_nodes = {.size = 63 * KIB, .most = 66};

/* More of such short parts than this are slower than a handshake. */
static const struct cut with_early_handshake = {.size = 17 * KIB, .most = 5};

/* Here a handshake costs little. */
static const struct cut within_node = {.size = 63 * KIB, .most = 2};

static const struct cut uncut = {.size = ENDPOINT_PART_MAX};

void rdmai_endpoint_cut(struct endpoint *endpoint, size_t longest)
{
    const struct cut *cut = &endpoint->cut;
    endpoint->part_max =
        endpoint->adapts || longest < cut->most * cut->size ? cut->size : ENDPOINT_PART_MAX;
    endpoint->parts = min_size(1 + longest / endpoint->part_max, cut->room);
}

/* An endpoint that adapts cuts the start of a step of any length, as its peer may expect a short
 * one. With an early handshake, that would slow the long ones down. */
static void choose_cut(const struct network *net, const struct endpoints *all,
                       struct endpoint *endpoint)
{
    const size_t longer = max_size(endpoint->send_size, endpoint->receive_size);
    const bool remote = node_rank_of(&net->node, endpoint->pid) < 0;
    const bool early = remote && rdmai_mpi_has(QUIRK_EARLY_HANDSHAKE);
    struct cut cut = early ? with_early_handshake : remote ? between_nodes : within_node;
    const bool can_adapt = remote && longer < (early ? cut.most * cut.size : ENDPOINT_PART_MAX);
    if (!endpoint->protocol_in->by_message || !endpoint->protocol_out->by_message ||
        (all->varies && !can_adapt))
        cut = uncut;
    cut.room = max_size(min_size(1 + longer / cut.size, cut.most), 1 + longer / ENDPOINT_PART_MAX);
    endpoint->cut = cut;
    endpoint->adapts = all->varies && cut.most > 0 && cut.room > 1;
    rdmai_endpoint_cut(endpoint, longer);
}

rdma_status_t rdmai_endpoints_make_outboxes(struct network *net, struct endpoints *all)
{
    struct endpoint_memory *memory = &all->memory;
    size_t size = ENDPOINT_HEAD;
    size_t parts = 1;
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        choose_cut(net, all, each);
        parts += 2 * each->cut.room;
        size += each->protocol_out->in_place ? 0 : half_size(each->protocol_out, each->send_size);
    }
    memory->private_outboxes = allocate_private(all, size);
    memory->requests = malloc(parts * sizeof(MPI_Request));
    if (!memory->private_outboxes.base || !memory->requests)
        return no_memory(net, size);
    for (size_t i = 0; i < parts; i++)
        memory->requests[i] = MPI_REQUEST_NULL;

    char *own = align_up(memory->private_outboxes.base, ENDPOINT_HEAD);
    MPI_Request *requests = memory->requests;
    const bool unpinned = !reserve_pins(net, all);
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        each->length = each->send_size;
        each->receive_length = each->receive_size;
        each->unpinned = unpinned;
        each->requests = requests;
        requests += 2 * each->cut.room;
        if (each->protocol_out->in_place)
            continue;
        each->outbox = own;
        own += half_size(each->protocol_out, each->send_size);
    }
    return RDMA_SUCCESS;
}

void rdmai_endpoints_release(struct network *net, struct endpoints *all)
{
    struct endpoint_memory *memory = &all->memory;
    if (memory->pooled.base)
        pooled_protocol(net)->give(net, memory->pooled);
    rdmai_pins_reserved -= memory->reserved;
    free_private(all, memory->private_inboxes);
    free_private(all, memory->private_outboxes);
    free(memory->requests);
    free(memory->chunks);
}
