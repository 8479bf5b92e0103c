#include "transport/rma/pool.h"

#include "job/wait.h"

#include <stdlib.h>

#define FIRST_POOL_SIZE (256 * KIB)

bool rdmai_pools_lack(const struct pools *pools, size_t size)
{
    for (int i = 0; i < pools->count; i++) {
        if (rdmai_heap_has(&pools->items[i].heap, size))
            return false;
    }
    return pools->enabled;
}

static rdma_status_t allocate(struct pools *pools, size_t size)
{
    struct job *job = pools->node->job;
    if (pools->count == POOLS_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "plans have filled all %d of their windows", POOLS_MAX);

    /* At first only those who lack room grow, or a few large plans would double everybody's memory.
     * Later all do, or processes that lack room in turn would use up the windows. */
    size_t total = 0;
    for (int i = 0; (size > 0 || pools->count >= POOLS_MAX / 4) && i < pools->count; i++)
        total += pools->items[i].memory.size;
    struct pool *pool = &pools->items[pools->count];
    pool->memory.size = round_up(max_size(FIRST_POOL_SIZE, size + total), 4 * KIB);
    pool->memory.base = aligned_alloc(4 * KIB, pool->memory.size);
    if (!pool->memory.base)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers",
                    pool->memory.size);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_pools_grow(struct pools *pools, size_t size, bool *added)
{
    struct job *job = pools->node->job;
    struct pool *pool = &pools->items[pools->count];
    const rdma_status_t allocated = rdmai_share_status(job, allocate(pools, size));
    const rdma_status_t status =
        allocated ? allocated
                  : rdmai_window_open(&pool->window, pools->node, pool->memory.base,
                                      pool->memory.size, RDMA_SUCCESS);
    *added = status == RDMA_SUCCESS;
    if (is_refusal(status) && pools->count < POOLS_MAX)
        free(pool->memory.base);
    if (status)
        return allocated || is_final(status) ? status : RDMA_SUCCESS;
    pools->count++;
    rdmai_heap_open(&pool->heap, pool->memory);
    return CALL_MPI(job, MPI_Win_lock_all, MPI_MODE_NOCHECK, pool->window.handle);
}

char *rdmai_pools_carve(struct pools *pools, size_t size, int *pool)
{
    for (*pool = 0; *pool < pools->count; ++*pool) {
        char *block = rdmai_heap_take(&pools->items[*pool].heap, size);
        if (block)
            return block;
    }
    return NULL;
}

rdma_status_t rdmai_pools_close(struct pools *pools)
{
    while (pools->count > 0) {
        struct pool *pool = &pools->items[--pools->count];
        TRY_MPI(pools->node->job, MPI_Win_unlock_all, pool->window.handle);
        TRY(rdmai_window_close(&pool->window, pools->node->job));
        rdmai_heap_close(&pool->heap);
        free(pool->memory.base);
    }
    return RDMA_SUCCESS;
}
