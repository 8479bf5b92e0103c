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
    struct pool_chunk *chunk = pool_chunk(pool, number);
    *chunk = (struct pool_chunk){.memory = memory};
    if (buffer_reserve(&chunk->holes, sizeof memory))
        *BUFFER_PUSH(&chunk->holes, struct stretch) = memory;
}

void rdmai_pool_remove(struct pool *pool, size_t number)
{
    rdmai_buffer_free(&pool_chunk(pool, number)->holes);
    *pool_chunk(pool, number) = (struct pool_chunk){0};
}

void rdmai_pool_close(struct pool *pool)
{
    BUFFER_EACH (&pool->chunks, struct pool_chunk, chunk)
        rdmai_buffer_free(&chunk->holes);
    rdmai_buffer_free(&pool->chunks);
}

/* The chunk of the first hole that has `size` bytes, and the index of that hole; or NULL. */
static struct pool_chunk *first_fit(const struct pool *pool, size_t size, size_t *at)
{
    BUFFER_EACH (&pool->chunks, struct pool_chunk, chunk) {
        for (*at = 0; *at < BUFFER_COUNT(&chunk->holes, struct stretch); ++*at) {
            if (BUFFER_ITEMS(&chunk->holes, struct stretch)[*at].size >= size)
                return chunk;
        }
    }
    return NULL;
}

static void remove_hole(struct buffer *holes, struct stretch *hole)
{
    holes->used -= sizeof *hole;
    memmove(hole, hole + 1, holes->used - (size_t)((char *)hole - holes->bytes));
}

bool rdmai_pool_has(const struct pool *pool, size_t size)
{
    return first_fit(pool, size, &(size_t){0}) != NULL;
}

char *rdmai_pool_take(struct pool *pool, size_t size)
{
    size_t at = 0;
    struct pool_chunk *chunk = first_fit(pool, size, &at);
    /* Holes outnumber blocks by one at most. With room for that many, giving back cannot fail. */
    if (!chunk || !buffer_reserve(&chunk->holes,
                                  (chunk->blocks + 2) * sizeof(struct stretch) - chunk->holes.used))
        return NULL;
    struct stretch *hole = &BUFFER_ITEMS(&chunk->holes, struct stretch)[at];
    char *block = hole->base;
    hole->base += size;
    hole->size -= size;
    if (hole->size == 0)
        remove_hole(&chunk->holes, hole);
    chunk->blocks++;
    chunk->taken += size;
    return block;
}

struct stretch rdmai_pool_give(struct pool *pool, struct stretch block)
{
    struct pool_chunk *chunk = pool_chunk(pool, (size_t)rdmai_pool_find(pool, block, &(size_t){0}));
    struct stretch *holes = BUFFER_ITEMS(&chunk->holes, struct stretch);
    const size_t count = BUFFER_COUNT(&chunk->holes, struct stretch);
    size_t at = 0;
    while (at < count && holes[at].base < block.base)
        at++;
    memmove(&holes[at + 1], &holes[at], (count - at) * sizeof *holes);
    holes[at] = block;
    chunk->holes.used += sizeof *holes;
    chunk->blocks--;
    chunk->taken -= block.size;
    if (at < count && block.base + block.size == holes[at + 1].base) {
        holes[at].size += holes[at + 1].size;
        remove_hole(&chunk->holes, &holes[at + 1]);
    }
    if (at > 0 && holes[at - 1].base + holes[at - 1].size == block.base) {
        holes[at - 1].size += holes[at].size;
        remove_hole(&chunk->holes, &holes[at--]);
    }
    return holes[at];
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
