/* The copy loops for two innermost levels that are rows on one side and columns on the other. */
#ifndef RDMAI_LAYOUT_TRANSPOSE_H
#define RDMAI_LAYOUT_TRANSPOSE_H

#include "layout/copy.h"

/* The one of the two innermost levels that has the shorter stride. */
static ALWAYS_INLINE size_t faster_level(const struct layout *layout)
{
    return stride_length(layout->level[1].stride) < stride_length(layout->level[0].stride);
}

/* Whether a copy in order would use only a part of each cache line on one side, and the order does
 * not matter because the target's rows do not overlap. */
static ALWAYS_INLINE bool is_transposition(const struct layout *to, const struct layout *from)
{
    if (from->levels < 2 || from->block > CACHE_LINE / 2 || faster_level(to) == faster_level(from))
        return false;
    const struct level row = to->level[faster_level(to)];
    return stride_length(row.stride) >= to->block &&
           stride_length(to->level[!faster_level(to)].stride) >=
               row.count * stride_length(row.stride);
}

/* A loop for one box. */
copy_loop_t rdmai_transpose_loop(size_t block);

#endif
