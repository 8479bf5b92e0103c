#include "layout/layout.h"

static size_t magnitude(int64_t stride)
{
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

bool rdmai_layout_measure(const struct layout *layout, size_t limit, struct reach *reach)
{
    *reach = (struct reach){.above = layout->block, .total = layout->block};
    for (size_t d = 0; d < layout->levels; d++) {
        const struct level level = layout->level[d];
        size_t *side = level.stride < 0 ? &reach->below : &reach->above;
        size_t distance = 0;
        if (level.count == 0 || __builtin_mul_overflow(reach->total, level.count, &reach->total) ||
            __builtin_mul_overflow(level.count - 1, magnitude(level.stride), &distance) ||
            __builtin_add_overflow(*side, distance, side))
            return false;
    }
    return reach->total < limit && reach->below < limit && reach->above < limit;
}

void rdmai_layout_simplify(struct layout *layout)
{
    size_t kept = 0;
    for (size_t d = 0; d < layout->levels; d++) {
        const struct level level = layout->level[d];
        struct level *last = kept > 0 ? &layout->level[kept - 1] : NULL;
        if (level.count == 1)
            continue;
        if (!last && level.stride == (int64_t)layout->block)
            layout->block *= level.count;
        else if (last && level.stride == (int64_t)last->count * last->stride)
            last->count *= level.count;
        else
            layout->level[kept++] = level;
    }
    layout->levels = kept;
}

/* Blocks a line or more apart defeat the hardware's prefetching. */
#define BLOCKS_AHEAD 12

static ALWAYS_INLINE void copy_block(char *spread, char *packed, size_t size, bool gathers)
{
    memcpy(gathers ? packed : spread, gathers ? spread : packed, size);
}

static ALWAYS_INLINE void copy_row(struct level row, char *first, char *packed, size_t block,
                                   bool gathers)
{
    for (size_t i = 0; i < row.count; i++, packed += block) {
        char *spread = first + (ptrdiff_t)i * row.stride;
        const uintptr_t ahead = (uintptr_t)spread + BLOCKS_AHEAD * (uintptr_t)row.stride;
        if (i + BLOCKS_AHEAD < row.count)
            (gathers ? prefetch_to_read : prefetch_to_write)(ahead);
        copy_block(spread, packed, block, gathers);
    }
}

/* Whether the two innermost levels are a transposed matrix, so that their order does not matter. */
static bool is_transposed(const struct layout *layout)
{
    const struct level *level = layout->level;
    return layout->levels >= 2 && layout->block <= CACHE_LINE / 2 &&
           level[1].stride == (int64_t)layout->block &&
           magnitude(level[0].stride) >= level[1].count * layout->block;
}

/* Takes the blocks of one cache line together. In order, each would bring that line in again. */
static ALWAYS_INLINE void copy_transposed(const struct level *level, char *first, char *packed,
                                          size_t block, bool gathers)
{
    const size_t rows = level[0].count, columns = level[1].count;
    const ptrdiff_t stride = level[0].stride;
    const size_t width = CACHE_LINE / block;
    for (size_t column = 0; column < columns; column += width) {
        const size_t count = min_size(width, columns - column);
        for (size_t row = 0; row < rows; row++) {
            char *spread = first + (ptrdiff_t)row * stride + column * block;
            (gathers ? prefetch_to_read : prefetch_to_write)((uintptr_t)spread + CACHE_LINE);
            for (size_t i = 0; i < count; i++)
                copy_block(spread + i * block, packed + ((column + i) * rows + row) * block, block,
                           gathers);
        }
    }
}

static ALWAYS_INLINE void copy_blocks(const struct layout *layout, char *first, char *packed,
                                      size_t block, bool gathers)
{
    const struct level *level = layout->level;
    const bool transposed = is_transposed(layout);
    struct block_walk walk = {0};
    do {
        if (transposed)
            copy_transposed(level, first + walk.offset, packed, block, gathers);
        else
            copy_row(level[0], first + walk.offset, packed, block, gathers);
        packed += block * level[0].count * (transposed ? level[1].count : 1);
    } while (next_block(layout, transposed ? 2 : 1, &walk));
}

static ALWAYS_INLINE void copy(const struct layout *layout, char *first, char *packed, bool gathers)
{
    if (layout->levels == 0)
        copy_block(first, packed, layout->block, gathers);
    else if (layout->block == 4)
        copy_blocks(layout, first, packed, 4, gathers);
    else if (layout->block == 8)
        copy_blocks(layout, first, packed, 8, gathers);
    else if (layout->block == 16)
        copy_blocks(layout, first, packed, 16, gathers);
    else if (layout->block == 32)
        copy_blocks(layout, first, packed, 32, gathers);
    else if (layout->block == 64)
        copy_blocks(layout, first, packed, 64, gathers);
    else
        copy_blocks(layout, first, packed, layout->block, gathers);
}

void rdmai_layout_gather(const struct layout *layout, const char *first, char *packed)
{
    copy(layout, (char *)first, packed, true);
}

void rdmai_layout_scatter(const struct layout *layout, char *first, const char *packed)
{
    copy(layout, first, (char *)packed, false);
}
