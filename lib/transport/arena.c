#include "transport/arena.h"

#include "base/wait.h"

#define FIRST_ARENA_SIZE (4 * MIB)

static struct stretch local_part(const struct arenas *arenas, int index)
{
    return arenas->items[index].segment.parts[arenas->node->rank];
}

bool rdmai_arenas_lack(const struct arenas *arenas, size_t size)
{
    if (!arenas->enabled || arenas->count == ARENAS_MAX)
        return false;
    for (int i = 0; i < arenas->count; i++) {
        if (rdmai_heap_has(&arenas->items[i].heap, size))
            return false;
    }
    return size <= rdmai_shm_spare(arenas->node);
}

rdma_status_t rdmai_arenas_grow(struct arenas *arenas, size_t size)
{
    struct node *node = arenas->node;
    if (!arenas->enabled || arenas->count == ARENAS_MAX)
        return RDMA_SUCCESS;
    bool content = size == 0;
    TRY(rdmai_all(node->job, node->comm, &content));
    if (content)
        return RDMA_SUCCESS;

    /* A part costs only address space until it is carved, but MPI wants room for all of it. */
    const size_t last = arenas->count ? local_part(arenas, arenas->count - 1).size : 0;
    const size_t share = rdmai_shm_spare(node) / (size_t)node->size;
    const size_t generous = max_size(FIRST_ARENA_SIZE, 2 * max_size(last, size));
    struct arena *arena = &arenas->items[arenas->count];
    TRY(rdmai_segment_open(&arena->segment, node, max_size(size, min_size(generous, share))));
    if (!arena->segment.parts)
        return RDMA_SUCCESS;
    rdmai_heap_open(&arena->heap, local_part(arenas, arenas->count++));
    return RDMA_SUCCESS;
}

char *rdmai_arenas_carve(struct arenas *arenas, size_t size)
{
    if (arenas->count == 0 || size > rdmai_shm_spare(arenas->node))
        return NULL;
    char *block = NULL;
    for (int i = 0; i < arenas->count && !block; i++)
        block = rdmai_heap_take(&arenas->items[i].heap, size);
    if (!block || rdmai_populate(block, size))
        return block;
    rdmai_arenas_release(arenas, block, size);
    return NULL;
}

void rdmai_arenas_release(struct arenas *arenas, char *block, size_t size)
{
    size_t offset = 0;
    struct arena *arena = &arenas->items[rdmai_arenas_find(arenas, block, size, &offset)];
    const struct stretch hole = rdmai_heap_give(&arena->heap, (struct stretch){block, size});
    rdmai_depopulate(hole.base, hole.size);
}

char *rdmai_arenas_map(const struct arenas *arenas, uint64_t arena, int rank, size_t offset,
                       size_t size)
{
    if (arena >= (uint64_t)arenas->count)
        return NULL;
    const struct stretch part = arenas->items[arena].segment.parts[rank];
    return fits(offset, size, part.size) ? part.base + offset : NULL;
}

int rdmai_arenas_find(const struct arenas *arenas, const char *bytes, size_t size, size_t *offset)
{
    for (int i = 0; i < arenas->count; i++) {
        const struct stretch part = local_part(arenas, i);
        *offset = (uintptr_t)bytes - (uintptr_t)part.base;
        if (fits(*offset, size, part.size))
            return i;
    }
    return -1;
}

rdma_status_t rdmai_arenas_close(struct arenas *arenas)
{
    while (arenas->count > 0) {
        struct arena *arena = &arenas->items[--arenas->count];
        rdmai_heap_close(&arena->heap);
        TRY(rdmai_segment_close(&arena->segment, arenas->node));
    }
    return RDMA_SUCCESS;
}
