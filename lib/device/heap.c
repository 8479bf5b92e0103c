#include "device/heap.h"

#define DEVICE_PAGE (2 * MIB)

struct heap_chunk {
    struct stretch memory;
    struct heap heap;
    int device;
};

static size_t count_chunks(const struct device_heap *heap)
{
    return BUFFER_COUNT(&heap->chunks, struct heap_chunk);
}

static struct heap_chunk *chunk_at(const struct device_heap *heap, size_t index)
{
    return &BUFFER_ITEMS(&heap->chunks, struct heap_chunk)[index];
}

static void free_chunk(struct heap_chunk *chunk)
{
    rdmai_heap_close(&chunk->heap);
    rdmai_device_free(chunk->memory.base);
}

rdma_status_t rdmai_device_heap_take(struct device_heap *heap, struct job *job, int device,
                                     size_t size, char **block)
{
    for (size_t i = 0; i < count_chunks(heap); i++) {
        struct heap_chunk *chunk = chunk_at(heap, i);
        if (chunk->device == device && (*block = rdmai_heap_take(&chunk->heap, size)))
            return RDMA_SUCCESS;
    }
    struct heap_chunk chunk = {.memory.size = round_up(size, DEVICE_PAGE), .device = device};
    TRY(rdmai_device_alloc(job, device, MEMORY_EXPORTABLE, chunk.memory.size,
                           (void **)&chunk.memory.base));
    rdmai_heap_open(&chunk.heap, chunk.memory);
    *block =
        buffer_reserve(&heap->chunks, sizeof chunk) ? rdmai_heap_take(&chunk.heap, size) : NULL;
    if (!*block) {
        free_chunk(&chunk);
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for a table of device memory");
    }
    *BUFFER_PUSH(&heap->chunks, struct heap_chunk) = chunk;
    return RDMA_SUCCESS;
}

void rdmai_device_heap_give(struct device_heap *heap, struct stretch block)
{
    for (size_t i = 0; i < count_chunks(heap); i++) {
        struct heap_chunk *chunk = chunk_at(heap, i);
        if ((uintptr_t)block.base - (uintptr_t)chunk->memory.base < chunk->memory.size)
            rdmai_heap_give(&chunk->heap, block);
    }
}

void rdmai_device_heap_sweep(struct device_heap *heap)
{
    for (size_t i = count_chunks(heap); i-- > 0;) {
        if (chunk_at(heap, i)->heap.blocks > 0)
            continue;
        free_chunk(chunk_at(heap, i));
        *chunk_at(heap, i) = *chunk_at(heap, count_chunks(heap) - 1);
        heap->chunks.used -= sizeof(struct heap_chunk);
    }
}

void rdmai_device_heap_close(struct device_heap *heap)
{
    for (size_t i = 0; i < count_chunks(heap); i++)
        free_chunk(chunk_at(heap, i));
    rdmai_buffer_free(&heap->chunks);
}
