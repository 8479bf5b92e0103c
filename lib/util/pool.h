/* The pool allocator. It carves blocks, first fit, from numbered chunks of memory that its owner
 * adds as it needs them: shared segments, MPI windows, device or pinned memory. It never touches
 * them. */
#ifndef RDMAI_UTIL_POOL_H
#define RDMAI_UTIL_POOL_H

#include "util/buffer.h"

/* All zeros is a vacant number. */
struct pool_chunk {
    struct stretch memory;
    struct buffer holes; /* the free stretches, by ascending address */
    size_t blocks;       /* how many are taken, ... */
    size_t taken;        /* ... and their bytes */
};

/* All zeros is an empty pool. */
struct pool {
    struct buffer chunks; /* by number */
};

static inline size_t pool_count(const struct pool *pool)
{
    return BUFFER_COUNT(&pool->chunks, struct pool_chunk);
}

static inline struct pool_chunk *pool_chunk(const struct pool *pool, size_t number)
{
    return &BUFFER_ITEMS(&pool->chunks, struct pool_chunk)[number];
}

/* Gives the lowest vacant number, and makes room for a chunk there. False if memory is short. */
bool rdmai_pool_reserve(struct pool *pool, size_t *number);
/* `memory.base` is not NULL. Neither call can fail, but a chunk has no room if there was no memory
 * to list its holes. A chunk is removed with its blocks. */
void rdmai_pool_add(struct pool *pool, size_t number, struct stretch memory);
void rdmai_pool_remove(struct pool *pool, size_t number);
/* Removes every chunk. Their memory stays the owner's to free. */
void rdmai_pool_close(struct pool *pool);

bool rdmai_pool_has(const struct pool *pool, size_t size);
/* NULL if no chunk has room. */
char *rdmai_pool_take(struct pool *pool, size_t size);
/* Cannot fail. Gives the free stretch that the block has become part of. */
struct stretch rdmai_pool_give(struct pool *pool, struct stretch block);
/* The number of the chunk that holds all of `bytes`, with their offset in it; or -1. */
int rdmai_pool_find(const struct pool *pool, struct stretch bytes, size_t *offset);

#endif
