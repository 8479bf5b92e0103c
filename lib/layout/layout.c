#include "layout/layout.h"

bool rdmai_layout_measure(const struct layout *layout, size_t limit, struct reach *reach)
{
    *reach = (struct reach){.above = layout->block, .total = layout->block};
    for (size_t d = 0; d < layout->levels; d++) {
        const struct level level = layout->level[d];
        size_t *side = level.stride < 0 ? &reach->below : &reach->above;
        size_t distance = 0;
        if (level.count == 0 || __builtin_mul_overflow(reach->total, level.count, &reach->total) ||
            __builtin_mul_overflow(level.count - 1, stride_length(level.stride), &distance) ||
            __builtin_add_overflow(*side, distance, side))
            return false;
    }
    return reach->total < limit && reach->below < limit && reach->above < limit;
}

/* Whether `level` goes on where the outermost level ends, or the block if there is no level. */
static bool continues(const struct layout *layout, struct level level)
{
    if (layout->levels == 0)
        return level.count == 1 || (uint64_t)level.stride == layout->block;
    const struct level last = layout->level[layout->levels - 1];
    return level.count == 1 || (uint64_t)level.stride == last.count * (uint64_t)last.stride;
}

static ALWAYS_INLINE bool add_level(struct layout *layout, struct level level, bool joined)
{
    if (joined && layout->levels == 0)
        layout->block *= level.count;
    else if (joined)
        layout->level[layout->levels - 1].count *= level.count;
    else if (layout->levels < LAYOUT_LEVELS)
        layout->level[layout->levels++] = level;
    else
        return false;
    return true;
}

bool rdmai_layout_append(struct layout *layout, struct level level)
{
    return add_level(layout, level, continues(layout, level));
}

bool rdmai_layout_append_both(struct layout *to, struct level to_level, struct layout *from,
                              struct level from_level)
{
    const bool joined = continues(to, to_level) && continues(from, from_level);
    return add_level(to, to_level, joined) && add_level(from, from_level, joined);
}

void rdmai_layout_simplify(struct layout *layout)
{
    const size_t levels = layout->levels;
    layout->levels = 0;
    for (size_t d = 0; d < levels; d++)
        add_level(layout, layout->level[d], continues(layout, layout->level[d]));
}
