/* One side of a strided transfer: equal blocks at regular distances from the first. */
#ifndef RDMAI_LAYOUT_LAYOUT_H
#define RDMAI_LAYOUT_LAYOUT_H

#include "util/common.h"

/* Made of words, as it travels in batches. With no levels it is one block. */
struct layout {
    uint64_t block;
    uint64_t levels;
    struct level {
        uint64_t count; /* above 0 */
        int64_t stride;
    } level[RDMA_MAX_DIMS]; /* the innermost first */
};

/* The bytes that a pattern covers, counted from the start of its first block. */
struct reach {
    size_t below;
    size_t above;
    size_t total; /* of all blocks */
};

/* False if a count is 0, or a figure would be `limit` or more. */
bool rdmai_layout_measure(const struct layout *layout, size_t limit, struct reach *reach);

/* Joins blocks and levels that follow on from each other. The bytes keep their order. */
void rdmai_layout_simplify(struct layout *layout);

/* Copy between the blocks, in order, and a buffer without gaps. */
void rdmai_layout_gather(const struct layout *layout, const char *first, char *packed);
void rdmai_layout_scatter(const struct layout *layout, char *first, const char *packed);

/* The bytes of the struct that are in use. */
static inline size_t layout_size(size_t levels)
{
    return offsetof(struct layout, level) + levels * sizeof(struct level);
}

/* Reads a pattern of which only those bytes were stored, and gives where they end. */
static inline const char *layout_load(struct layout *layout, const char *stored)
{
    memcpy(layout, stored, layout_size(0));
    memcpy(layout, stored, layout_size(layout->levels));
    return stored + layout_size(layout->levels);
}

/* A position among the blocks. All zeros is the first. */
struct block_walk {
    uint64_t index[RDMA_MAX_DIMS];
    ptrdiff_t offset;
    bool ended;
};

/* Steps on, leaving out the levels below `from`. False after the last block. */
static inline bool next_block(const struct layout *layout, size_t from, struct block_walk *walk)
{
    for (size_t d = from; d < layout->levels; d++) {
        const struct level level = layout->level[d];
        if (++walk->index[d] < level.count) {
            walk->offset += level.stride;
            return true;
        }
        walk->index[d] = 0;
        walk->offset -= (ptrdiff_t)(level.count - 1) * level.stride;
    }
    return false;
}

/* Runs the statement that follows with `walk` at each block. */
#define EACH_BLOCK(layout, walk)                                                                   \
    for (struct block_walk(walk) = {0}; !(walk).ended;                                             \
         (walk).ended = !next_block(layout, 0, &(walk)))

#endif
