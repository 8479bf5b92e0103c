#include "device/heap.h"

rdma_status_t rdmai_device_heap_take(struct device_heap *heap, struct job *job, int device,
                                     size_t size, char **block)
{
    struct pool *pool = &heap->pools[device];
    size_t number = 0;
    if (!rdmai_pool_has(pool, size) && rdmai_pool_reserve(pool, &number)) {
        const size_t pages = round_up(size, DEVICE_PAGE);
        void *chunk = NULL;
        TRY(rdmai_device_alloc(job, device, MEMORY_EXPORTABLE, pages, &chunk));
        rdmai_pool_add(pool, number, (struct stretch){chunk, pages});
    }
    *block = rdmai_pool_take(pool, size);
    return *block ? RDMA_SUCCESS
                  : FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of device memory");
}

void rdmai_device_heap_give(struct device_heap *heap, struct stretch block)
{
    size_t offset = 0;
    struct pool *pool = heap->pools;
    while (rdmai_pool_find(pool, block, &offset) < 0)
        pool++;
    rdmai_pool_give(pool, block);
}

void rdmai_device_heap_free(struct device_heap *heap, bool all)
{
    for (struct pool *pool = heap->pools; pool < heap->pools + DEVICES_MAX; pool++) {
        for (size_t i = 0; i < pool_count(pool); i++) {
            if (!all && pool_chunk(pool, i)->blocks > 0)
                continue;
            rdmai_device_free(pool_chunk(pool, i)->memory.base);
            rdmai_pool_remove(pool, i);
        }
        if (all)
            rdmai_pool_close(pool);
    }
}
