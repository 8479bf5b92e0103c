/* A run is as many blocks of a layout as follow each other without a gap, in their order. */
#ifndef RDMAI_LAYOUT_RUNS_H
#define RDMAI_LAYOUT_RUNS_H

#include "layout/layout.h"

/* The bytes of each run. */
static inline size_t run_length(const struct layout *layout)
{
    size_t length = layout->block;
    for (size_t d = 0; d < layout->levels && layout->level[d].stride == (int64_t)length; d++)
        length *= layout->level[d].count;
    return length;
}

/* A position among the bytes of a layout. */
struct run_walk {
    struct layout runs;
    struct block_walk at;
    size_t within;
};

/* Starts at byte `start` of the packed order. */
static inline void start_runs(struct run_walk *walk, const struct layout *layout, size_t start)
{
    *walk = (struct run_walk){.runs = *layout};
    rdmai_layout_simplify(&walk->runs);
    walk->within = start % walk->runs.block;
    size_t index = start / walk->runs.block;
    for (size_t d = 0; d < walk->runs.levels; index /= walk->runs.level[d++].count) {
        walk->at.index[d] = index % walk->runs.level[d].count;
        walk->at.offset += (ptrdiff_t)walk->at.index[d] * walk->runs.level[d].stride;
    }
}

static inline size_t left_in_run(const struct run_walk *walk)
{
    return walk->runs.block - walk->within;
}

/* Gives the position's offset from the first block, and steps over `size` bytes of its run. */
static inline ptrdiff_t take_from_run(struct run_walk *walk, size_t size)
{
    const ptrdiff_t offset = walk->at.offset + (ptrdiff_t)walk->within;
    walk->within += size;
    if (walk->within == walk->runs.block) {
        walk->within = 0;
        next_block(&walk->runs, 0, &walk->at);
    }
    return offset;
}

#endif
