/* A first-fit allocator over one stretch of memory, which it never touches. */
#ifndef RDMAI_UTIL_HEAP_H
#define RDMAI_UTIL_HEAP_H

#include "util/buffer.h"

struct stretch {
    char *base;
    size_t size;
};

/* All zeros is a heap with no room. */
struct heap {
    struct buffer holes; /* by ascending address */
    size_t blocks;
    size_t taken; /* their bytes */
};

/* Without memory for its table, the heap stays without room. */
void rdmai_heap_open(struct heap *heap, struct stretch memory);
void rdmai_heap_close(struct heap *heap);

bool rdmai_heap_has(const struct heap *heap, size_t size);

/* NULL if there is no room. */
char *rdmai_heap_take(struct heap *heap, size_t size);

/* Cannot fail. Gives the hole that the block is now part of. */
struct stretch rdmai_heap_give(struct heap *heap, struct stretch block);

#endif
