#include "transport/chunks.h"

#include "mpi/quirks.h"
#include "transport/pinning.h"

#include <stdlib.h>

/* Over TCP, chunks that Open MPI sends without a handshake are the fastest. */
struct chunk_limits rdmai_chunk_limits = {.large = 128 * KIB,
                                          .shared = 2 * MIB,
                                          .least = 16 * KIB,
                                          .most_near = 128 * KIB,
                                          .most_far = 60 * KIB};

/* ---- Setup ---- */

static bool is_large(const struct network *net, const struct endpoint *endpoint)
{
    return endpoint->pid != net->job->pid &&
           max_size(endpoint->send_size, endpoint->receive_size) > rdmai_chunk_limits.large;
}

static size_t choose_size(const struct network *net, int pid, size_t nlarge)
{
    const struct chunk_limits *limits = &rdmai_chunk_limits;
    size_t size = is_far(net, pid) ? limits->most_far : limits->most_near;
    /* Where such a chunk waits for a handshake anyway, fewer and longer ones are faster. */
    if (is_far(net, pid) && rdmai_mpi_has(QUIRK_EARLY_HANDSHAKE) && size > 16 * KIB)
        size = limits->shared / CHUNK_SLOTS;
    while (size > limits->least && size * CHUNK_SLOTS * nlarge > limits->shared)
        size /= 2;
    return size;
}

rdma_status_t rdmai_chunks_open(struct network *net, struct endpoints *all)
{
    size_t nlarge = 0;
    for (size_t i = 0; all->may_pipeline && i < all->count; i++)
        nlarge += is_large(net, &all->items[i]);
    if (nlarge == 0)
        return RDMA_SUCCESS;
    struct chunks *next = all->memory.chunks = calloc(nlarge, sizeof *next);
    if (!next)
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (!is_large(net, each))
            continue;
        each->chunks = next++;
        each->chunks->wanted = choose_size(net, each->pid, nlarge);
        each->chunks->in.announcing = each->chunks->out.announcing = MPI_REQUEST_NULL;
    }
    return RDMA_SUCCESS;
}

/* Only its writer backs an inbox, as that clears it. The heads have their memory already. */
rdma_status_t rdmai_chunks_back(struct network *net, struct endpoint *endpoint)
{
    const struct endpoint_protocol *protocol = endpoint->protocol_out;
    for (uint64_t half = 0; protocol->back && !endpoint->chunks->backed && half < 2; half++) {
        if (!protocol->back(net, endpoint_outbox(endpoint, half), endpoint->send_size))
            return FAIL(net->job, RDMA_ERR_NO_MEMORY,
                        "/dev/shm has no room for the %zu bytes of buffers that pid %d needs for "
                        "an exchange that is not pipelined",
                        2 * endpoint->send_size, endpoint->pid);
    }
    endpoint->chunks->backed = true;
    return RDMA_SUCCESS;
}

/* ---- Announcements ---- */

/* In place, an announcement lies in the head of the step's half: the step's number, and above it
 * the size. The count of filled chunks lies in the even half's head, and that of taken ones in the
 * odd half's, each on a cache line of its own. */
#define STEP_BITS 32

static _Atomic uint64_t *word_of(char *half, size_t at)
{
    return (_Atomic uint64_t *)(void *)(half - ENDPOINT_HEAD + at);
}

static _Atomic uint64_t *announcement_of(char *half)
{
    return word_of(half, 2 * sizeof(uint64_t));
}

static _Atomic uint64_t *count_of(char *half)
{
    return word_of(half, CACHE_LINE);
}

static rdma_status_t announce(struct network *net, const struct endpoints *all,
                              struct endpoint *endpoint, size_t size)
{
    struct chunk_flow *in = &endpoint->chunks->in, *out = &endpoint->chunks->out;
    endpoint->chunks->heard = false;
    out->announcement = (uint64_t)size << STEP_BITS | (uint32_t)all->step;
    if (!endpoint->protocol_in->in_place)
        TRY(post_bytes(net->job, POST_RECEIVE, false, (char *)&in->announcement,
                       sizeof in->announcement, endpoint->pid, all->tag, &in->announcing));
    if (!endpoint->protocol_out->in_place)
        return post_bytes(net->job, POST_SEND, false, (char *)&out->announcement,
                          sizeof out->announcement, endpoint->pid, all->tag, &out->announcing);
    /* Release: we have read all that the earlier steps brought. */
    atomic_store_explicit(announcement_of(endpoint->out), out->announcement, memory_order_release);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_chunks_announce(struct network *net, struct endpoints *all, bool staying)
{
    for (struct endpoint *each = all->items; each < all->items + all->count; each++) {
        if (each->chunks)
            TRY(announce(net, all, each, staying ? each->chunks->wanted : 0));
    }
    return RDMA_SUCCESS;
}

static void start_flow(struct chunk_flow *flow, size_t bytes, size_t size)
{
    flow->first = flow->end;
    flow->end += size ? (bytes + size - 1) / size : 0;
}

rdma_status_t rdmai_chunks_hear(struct network *net, const struct endpoints *all,
                                struct endpoint *endpoint)
{
    struct chunks *chunks = endpoint->chunks;
    bool told = true, heard = true;
    if (chunks->out.announcing != MPI_REQUEST_NULL)
        TRY(test_request(net->job, &chunks->out.announcing, &told));
    if (chunks->in.announcing != MPI_REQUEST_NULL)
        TRY(test_request(net->job, &chunks->in.announcing, &heard));
    if (endpoint->protocol_in->in_place) /* Acquire: pairs with the release in announce. */
        chunks->in.announcement = atomic_load_explicit(
            announcement_of(endpoint_inbox(endpoint, all->step)), memory_order_acquire);
    if (!told || !heard || (uint32_t)chunks->in.announcement != (uint32_t)all->step)
        return RDMA_SUCCESS;
    chunks->heard = true;
    chunks->size =
        min_size(chunks->in.announcement >> STEP_BITS, chunks->out.announcement >> STEP_BITS);
    start_flow(&chunks->in, endpoint->receive_length - all->header_size, chunks->size);
    start_flow(&chunks->out, endpoint->length - all->header_size, chunks->size);
    return RDMA_SUCCESS;
}

/* ---- Chunks ---- */

#define SYNCHRONOUS_PERIOD 8

struct chunk {
    size_t start, size; /* in the message */
    size_t slot;
    char *packed;
};

static struct chunk locate(const struct endpoints *all, const struct endpoint *endpoint,
                           bool sending, uint64_t number)
{
    const struct chunks *chunks = endpoint->chunks;
    const size_t index = number - (sending ? chunks->out : chunks->in).first;
    const size_t start = all->header_size + index * chunks->size;
    const size_t length = sending ? endpoint->length : endpoint->receive_length;
    char *half = sending ? endpoint_outbox(endpoint, 0) : endpoint_inbox(endpoint, 0);
    return (struct chunk){start, min_size(chunks->size, length - start), index % CHUNK_SLOTS,
                          half + all->header_size + index % CHUNK_SLOTS * chunks->size};
}

static bool has_free_slot(const struct chunk_flow *flow)
{
    return flow->started < flow->end && flow->started - flow->finished < CHUNK_SLOTS;
}

static rdma_status_t test_oldest(struct network *net, struct chunk_flow *flow, bool *done)
{
    *done = false;
    if (flow->finished == flow->started)
        return RDMA_SUCCESS;
    return test_request(net->job, &flow->requests[(flow->finished - flow->first) % CHUNK_SLOTS],
                        done);
}

static void send_in_place(const struct endpoints *all, struct endpoint *endpoint,
                          const struct part_hooks *hooks, bool *progress)
{
    struct chunk_flow *flow = &endpoint->chunks->out;
    if (!has_free_slot(flow)) /* Acquire: pairs with the release in receive_in_place. */
        flow->finished =
            atomic_load_explicit(count_of(endpoint_outbox(endpoint, 1)), memory_order_acquire);
    if (!has_free_slot(flow))
        return;
    const struct chunk chunk = locate(all, endpoint, true, flow->started++);
    hooks->copy(hooks->data, (size_t)(endpoint - all->items), true, chunk.start, chunk.size,
                chunk.packed);
    /* Release: the slot is filled. */
    atomic_store_explicit(count_of(endpoint_outbox(endpoint, 0)), flow->started,
                          memory_order_release);
    *progress = true;
}

static void receive_in_place(const struct endpoints *all, struct endpoint *endpoint,
                             const struct part_hooks *hooks, bool *progress)
{
    struct chunk_flow *flow = &endpoint->chunks->in;
    if (flow->started == flow->finished) /* Acquire: pairs with the release in send_in_place. */
        flow->started =
            atomic_load_explicit(count_of(endpoint_inbox(endpoint, 0)), memory_order_acquire);
    if (flow->started == flow->finished)
        return;
    const struct chunk chunk = locate(all, endpoint, false, flow->finished++);
    hooks->copy(hooks->data, (size_t)(endpoint - all->items), false, chunk.start, chunk.size,
                chunk.packed);
    /* Release: we have read the slot. */
    atomic_store_explicit(count_of(endpoint_inbox(endpoint, 1)), flow->finished,
                          memory_order_release);
    *progress = true;
}

/* MPI sends and receives a chunk straight from an array if it lies there in one piece. A network
 * card would then register more than the endpoint has set aside under `ulimit -l`. */
static char *find_in_array(const struct network *net, const struct endpoints *all,
                           const struct endpoint *endpoint, const struct part_hooks *hooks,
                           bool sending, struct chunk chunk)
{
    return net->pinning.active ? NULL
                               : hooks->find(hooks->data, (size_t)(endpoint - all->items), sending,
                                             chunk.start, chunk.size);
}

static rdma_status_t send_message(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint, const struct part_hooks *hooks,
                                  bool *progress)
{
    struct chunk_flow *flow = &endpoint->chunks->out;
    bool done = false;
    TRY(test_oldest(net, flow, &done));
    flow->finished += done;
    *progress |= done || has_free_slot(flow);
    if (!has_free_slot(flow))
        return RDMA_SUCCESS;
    const struct chunk chunk = locate(all, endpoint, true, flow->started++);
    char *bytes = find_in_array(net, all, endpoint, hooks, true, chunk);
    if (!bytes)
        hooks->copy(hooks->data, (size_t)(endpoint - all->items), true, chunk.start, chunk.size,
                    bytes = chunk.packed);
    const bool checks = (flow->started - flow->first) % SYNCHRONOUS_PERIOD == 0 &&
                        flow->started + SYNCHRONOUS_PERIOD <= flow->end;
    return post_bytes(net->job, checks ? POST_SYNCHRONOUS : POST_SEND, endpoint->unpinned, bytes,
                      (int)chunk.size, endpoint->pid, all->tag, &flow->requests[chunk.slot]);
}

static rdma_status_t receive_message(struct network *net, const struct endpoints *all,
                                     struct endpoint *endpoint, const struct part_hooks *hooks,
                                     bool *progress)
{
    struct chunk_flow *flow = &endpoint->chunks->in;
    bool done = false;
    TRY(test_oldest(net, flow, &done));
    if (done) {
        const struct chunk chunk = locate(all, endpoint, false, flow->finished++);
        if (flow->landing[chunk.slot] == chunk.packed)
            hooks->copy(hooks->data, (size_t)(endpoint - all->items), false, chunk.start,
                        chunk.size, chunk.packed);
        *progress = true;
    }
    while (has_free_slot(flow)) {
        const struct chunk chunk = locate(all, endpoint, false, flow->started++);
        char *bytes = find_in_array(net, all, endpoint, hooks, false, chunk);
        flow->landing[chunk.slot] = bytes ? bytes : chunk.packed;
        TRY(post_bytes(net->job, POST_RECEIVE, endpoint->unpinned, flow->landing[chunk.slot],
                       (int)chunk.size, endpoint->pid, all->tag, &flow->requests[chunk.slot]));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_chunk_send(struct network *net, const struct endpoints *all,
                               struct endpoint *endpoint, const struct part_hooks *hooks,
                               bool *progress)
{
    if (!endpoint->protocol_out->in_place)
        return send_message(net, all, endpoint, hooks, progress);
    send_in_place(all, endpoint, hooks, progress);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_chunk_receive(struct network *net, const struct endpoints *all,
                                  struct endpoint *endpoint, const struct part_hooks *hooks,
                                  bool *progress)
{
    if (!endpoint->protocol_in->in_place)
        return receive_message(net, all, endpoint, hooks, progress);
    receive_in_place(all, endpoint, hooks, progress);
    return RDMA_SUCCESS;
}

void rdmai_chunks_cancel(struct endpoint *endpoint)
{
    struct chunk_flow *flow = &endpoint->chunks->in;
    for (; !endpoint->protocol_in->in_place && flow->finished < flow->started; flow->finished++)
        cancel_receive(&flow->requests[(flow->finished - flow->first) % CHUNK_SLOTS]);
}
