#include "util/pool.h"

bool rdmai_pool_reserve(struct pool *pool, size_t *number)
{
    *number = 0;
    while (*number < pool_count(pool) && pool_chunk(pool, *number)->memory.base)
        ++*number;
    return *number < pool_count(pool) || buffer_reserve(&pool->chunks, sizeof(struct pool_chunk));
}

void rdmai_pool_add(struct pool *pool, size_t number, struct stretch memory)
{
    pool->chunks.used = max_size(pool->chunks.used, (number + 1) * sizeof(struct pool_chunk));
    *pool_chunk(pool, number) = (struct pool_chunk){.memory = memory};
    rdmai_heap_open(&pool_chunk(pool, number)->heap, memory);
}

void rdmai_pool_remove(struct pool *pool, size_t number)
{
    rdmai_heap_close(&pool_chunk(pool, number)->heap);
    *pool_chunk(pool, number) = (struct pool_chunk){0};
}

void rdmai_pool_close(struct pool *pool)
{
    for (size_t i = 0; i < pool_count(pool); i++)
        rdmai_pool_remove(pool, i);
    rdmai_buffer_free(&pool->chunks);
}

bool rdmai_pool_has(const struct pool *pool, size_t size)
{
    bool has = false;
    for (size_t i = 0; i < pool_count(pool) && !has; i++)
        has = rdmai_heap_has(&pool_chunk(pool, i)->heap, size);
    return has;
}

char *rdmai_pool_take(struct pool *pool, size_t size)
{
    for (size_t i = 0; i < pool_count(pool); i++) {
        if (rdmai_heap_has(&pool_chunk(pool, i)->heap, size))
            return rdmai_heap_take(&pool_chunk(pool, i)->heap, size);
    }
    return NULL;
}

struct stretch rdmai_pool_give(struct pool *pool, struct stretch block)
{
    size_t offset = 0;
    const size_t number = (size_t)rdmai_pool_find(pool, block, &offset);
    return rdmai_heap_give(&pool_chunk(pool, number)->heap, block);
}

int rdmai_pool_find(const struct pool *pool, struct stretch bytes, size_t *offset)
{
    for (size_t i = 0; i < pool_count(pool); i++) {
        const struct stretch memory = pool_chunk(pool, i)->memory;
        *offset = (uintptr_t)bytes.base - (uintptr_t)memory.base;
        if (fits(*offset, bytes.size, memory.size))
            return (int)i;
    }
    return -1;
}
