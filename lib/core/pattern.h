/* One side of a strided transfer: equal blocks at regular distances from the first. */
#ifndef RDMAI_PATTERN_H
#define RDMAI_PATTERN_H

#include "base/common.h"

/* Made of words, as it travels in batches. With no levels it is one block. */
struct pattern {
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
bool rdmai_pattern_measure(const struct pattern *pattern, size_t limit, struct reach *reach);

/* Joins blocks and levels that follow on from each other. The bytes keep their order. */
void rdmai_pattern_simplify(struct pattern *pattern);

/* Copy between the blocks, in order, and a buffer without gaps. */
void rdmai_pattern_gather(const struct pattern *pattern, const char *first, char *packed);
void rdmai_pattern_scatter(const struct pattern *pattern, char *first, const char *packed);

/* The bytes of the struct that are in use. */
static inline size_t pattern_size(size_t levels)
{
    return offsetof(struct pattern, level) + levels * sizeof(struct level);
}

/* Reads a pattern of which only those bytes were stored, and gives where they end. */
static inline const char *pattern_load(struct pattern *pattern, const char *stored)
{
    memcpy(pattern, stored, pattern_size(0));
    memcpy(pattern, stored, pattern_size(pattern->levels));
    return stored + pattern_size(pattern->levels);
}

/* A position among the blocks. All zeros is the first. */
struct block_walk {
    uint64_t index[RDMA_MAX_DIMS];
    ptrdiff_t offset;
    bool ended;
};

/* Steps on, leaving out the levels below `from`. False after the last block. */
static inline bool next_block(const struct pattern *pattern, size_t from, struct block_walk *walk)
{
    for (size_t d = from; d < pattern->levels; d++) {
        const struct level level = pattern->level[d];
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
#define EACH_BLOCK(pattern, walk)                                                                  \
    for (struct block_walk(walk) = {0}; !(walk).ended;                                             \
         (walk).ended = !next_block(pattern, 0, &(walk)))

#endif
