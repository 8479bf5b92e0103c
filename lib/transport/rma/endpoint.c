/* Endpoints over MPI windows: a put, a flush, and then an empty message as the signal.
 *
 * Inboxes come from a pool whose chunks are windows. These stay in a passive epoch all their lives,
 * and are never fenced. A descriptor's `base` is the number of the window. */
#include "transport/endpoint.h"
#include "job/wait.h"
#include "transport/msg/msg.h"
#include "transport/rma/rma.h"

#include <stdlib.h>

#define FIRST_WINDOW_SIZE (256 * KIB)

static bool lacks(struct network *net, size_t size)
{
    return !rdmai_pool_has(&net->inboxes.pool, size);
}

static rdma_status_t allocate(struct network *net, size_t size, size_t *number,
                              struct stretch *memory)
{
    struct pool *pool = &net->inboxes.pool;
    if (pool_count(pool) == INBOX_WINDOWS_MAX)
        return FAIL(net->job, RDMA_ERR_LIMIT, "plans have filled all %d of their windows",
                    INBOX_WINDOWS_MAX);
    /* At first, only the processes that lack room grow, or a few large plans would double
     * everybody's memory. Later all do, or processes that lack room in turn would use up the
     * windows. */
    const bool doubles = size > 0 || pool_count(pool) >= INBOX_WINDOWS_MAX / 4;
    for (size_t i = 0; doubles && i < pool_count(pool); i++)
        size += pool_chunk(pool, i)->memory.size;
    memory->size = round_up(max_size(FIRST_WINDOW_SIZE, size), 4 * KIB);
    memory->base = rdmai_pool_reserve(pool, number) ? aligned_alloc(4 * KIB, memory->size) : NULL;
    if (!memory->base)
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers",
                    memory->size);
    return RDMA_SUCCESS;
}

static rdma_status_t grow(struct network *net, size_t size, bool *usable)
{
    struct stretch memory = {0};
    size_t number = 0;
    const rdma_status_t allocated =
        rdmai_share_status(net->job, allocate(net, size, &number, &memory));
    struct window *window = &net->inboxes.windows[number];
    const rdma_status_t status =
        allocated ? allocated
                  : rdmai_window_open(window, &net->node, memory.base, memory.size, RDMA_SUCCESS);
    *usable = status == RDMA_SUCCESS;
    if (is_refusal(status))
        free(memory.base);
    if (status)
        return allocated || is_final(status) ? status : RDMA_SUCCESS;
    rdmai_pool_add(&net->inboxes.pool, number, memory);
    return CALL_MPI(net->job, MPI_Win_lock_all, MPI_MODE_NOCHECK, window->handle);
}

static char *take(struct network *net, size_t size)
{
    return rdmai_pool_take(&net->inboxes.pool, size);
}

static void give(struct network *net, struct stretch inboxes)
{
    rdmai_pool_give(&net->inboxes.pool, inboxes);
}

rdma_status_t rdmai_rma_endpoints_close(struct network *net)
{
    struct pool *pool = &net->inboxes.pool;
    for (size_t i = pool_count(pool); i-- > 0;) {
        TRY_MPI(net->job, MPI_Win_unlock_all, net->inboxes.windows[i].handle);
        TRY(rdmai_window_close(&net->inboxes.windows[i], net->job));
        free(pool_chunk(pool, i)->memory.base);
    }
    rdmai_pool_close(pool);
    return RDMA_SUCCESS;
}

static void describe(const struct network *net, const struct endpoint *endpoint,
                     struct descriptor *inbox)
{
    size_t offset = 0;
    inbox->base = (uint64_t)rdmai_pool_find(&net->inboxes.pool,
                                            (struct stretch){endpoint->inbox, 1}, &offset);
    inbox->offset = window_displacement(&net->inboxes.windows[inbox->base], endpoint->inbox);
}

static bool check_target(struct network *net, struct endpoint *endpoint)
{
    return endpoint->target.base < pool_count(&net->inboxes.pool);
}

static MPI_Win window_of(const struct network *net, const struct descriptor *inbox)
{
    return net->inboxes.windows[inbox->base].handle;
}

static rdma_status_t put(struct network *net, const struct endpoints *all,
                         struct endpoint *endpoint)
{
    const size_t half = endpoint->target.offset +
                        (all->step & 1) * half_size(endpoint->protocol_out, endpoint->send_size) +
                        ENDPOINT_HEAD;
    int size = 0;
    for (size_t part = 0; (size = part_length(endpoint, endpoint->length, part)) > 0; part++) {
        const size_t at = part * endpoint->part_max;
        TRY_MPI(net->job, MPI_Put, endpoint->out + at, size, MPI_BYTE, endpoint->pid,
                (MPI_Aint)(half + at), size, MPI_BYTE, window_of(net, &endpoint->target));
    }
    return RDMA_SUCCESS;
}

/* The flush may wait for the peer to enter MPI. It cannot be put off until the end of the step, as
 * we may get there only after the peer has had our bytes. */
static rdma_status_t flush_and_signal(struct network *net, const struct endpoints *all,
                                      struct endpoint *endpoint)
{
    if (endpoint->length > 0)
        TRY_MPI(net->job, MPI_Win_flush, endpoint->pid, window_of(net, &endpoint->target));
    return rdmai_msg_endpoint_signal(net, all, endpoint);
}

static rdma_status_t test_signal(struct network *net, const struct endpoints *all,
                                 struct endpoint *endpoint)
{
    (void)all;
    TRY(test_parts(net, endpoint, false, &endpoint->arrived));
    if (endpoint->arrived)
        TRY_MPI(net->job, MPI_Win_sync, window_of(net, &endpoint->source));
    return RDMA_SUCCESS;
}

const struct endpoint_protocol rdmai_rma_endpoint = {
    .counter = RDMA_STAT_WINDOW,
    .lacks = lacks,
    .grow = grow,
    .take = take,
    .give = give,
    .describe = describe,
    .connect = check_target,
    .listen = rdmai_msg_endpoint_listen,
    .write = put,
    .signal = flush_and_signal,
    .poll = test_signal,
};
