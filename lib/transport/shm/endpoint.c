/* Endpoints within a node. Inboxes lie in the arenas, where the sender packs its bytes in place.
 * Its signal is the step's number, in the counter that heads each half. */
#include "transport/endpoint.h"
#include "transport/shm/shm.h"

static bool lacks(struct network *net, size_t size)
{
    return rdmai_arenas_lack(&net->arenas, size);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table fixes the signature. */
static rdma_status_t grow(struct network *net, size_t size, bool *usable)
{
    (void)usable;
    return rdmai_arenas_grow(&net->arenas, size);
}

static char *take(struct network *net, size_t size)
{
    return rdmai_arenas_claim(&net->arenas, size, size);
}

static char *take_sparse(struct network *net, size_t size)
{
    return rdmai_arenas_claim_sparse(&net->arenas, size);
}

static bool back(struct network *net, char *bytes, size_t size)
{
    return rdmai_arenas_back(&net->arenas, bytes, size);
}

static void give(struct network *net, struct stretch inboxes)
{
    rdmai_arenas_release(&net->arenas, inboxes.base, inboxes.size);
}

static void describe(const struct network *net, const struct endpoint *endpoint,
                     struct descriptor *inbox)
{
    size_t offset = 0;
    inbox->base =
        (uint64_t)rdmai_pool_find(&net->arenas.pool, (struct stretch){endpoint->inbox, 1}, &offset);
    inbox->offset = offset;
}

static bool map_inbox(struct network *net, struct endpoint *endpoint)
{
    endpoint->outbox = rdmai_arenas_map(
        &net->arenas, endpoint->target.base, node_rank_of(&net->node, endpoint->pid),
        endpoint->target.offset, inbox_size(endpoint->protocol_out, endpoint->send_size));
    return endpoint->outbox != NULL;
}

static _Atomic uint64_t *counter_of(char *half)
{
    return (_Atomic uint64_t *)(void *)(half - ENDPOINT_HEAD);
}

static rdma_status_t write_counter(struct network *net, const struct endpoints *all,
                                   struct endpoint *endpoint)
{
    (void)net;
    /* Release: the bytes are in place, and we have read those of the step before. */
    atomic_store_explicit(counter_of(endpoint->out), all->step, memory_order_release);
    return RDMA_SUCCESS;
}

/* Cache lines come much faster when asked for all at once than when a loop misses them one by one.
 * The peer's signal means that it has finished reading our next outbox, so this asks for those.
 * Where we may write past the cache, the peer probably does too, and this asks for the inbox. */
static ALWAYS_INLINE void prefetch_buffers(const struct endpoint *endpoint, uint64_t step)
{
    if (endpoint->past_cache) {
        const size_t length = min_size(endpoint->receive_length, ENDPOINT_SHORT_MAX);
        for (size_t at = 0; at < length; at += CACHE_LINE)
            prefetch_to_read((uintptr_t)endpoint->in + at);
    } else if (endpoint->protocol_out->in_place && endpoint->length <= ENDPOINT_SHORT_MAX) {
        const uintptr_t next = (uintptr_t)endpoint_outbox(endpoint, step + 1);
        for (size_t at = 0; at < endpoint->length; at += CACHE_LINE)
            prefetch_to_write(next + at);
    }
}

static rdma_status_t read_counter(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint)
{
    (void)net;
    /* Acquire: pairs with the release in write_counter. */
    endpoint->arrived =
        atomic_load_explicit(counter_of(endpoint->in), memory_order_acquire) == all->step;
    if (endpoint->arrived)
        prefetch_buffers(endpoint, all->step);
    return RDMA_SUCCESS;
}

const struct endpoint_protocol rdmai_shm_endpoint = {
    .in_place = true,
    .gap_max = 2 * KIB,
    .counter = RDMA_STAT_DIRECT,
    .lacks = lacks,
    .grow = grow,
    .take = take,
    .give = give,
    .take_sparse = take_sparse,
    .back = back,
    .describe = describe,
    .connect = map_inbox,
    .signal = write_counter,
    .poll = read_counter,
};
