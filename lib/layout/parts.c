/* Copies a part of a layout, for a pipeline. */
#include "layout/transpose.h"

/* A layout of this many bytes does not fit in a core's own cache, and one of that many would only
 * push the rest out of the shared cache. */
#define DISTANT_MIN (2 * MIB)
#define PAST_CACHE_MIN (16 * MIB)

/* The largest box that starts at byte `start` of the packed order, and has at most `size` bytes.
 * Returns the offset of its first block. */
static ptrdiff_t next_box(const struct layout *layout, size_t start, size_t size,
                          struct layout *box)
{
    size_t index = start / layout->block;
    ptrdiff_t offset = (ptrdiff_t)(start % layout->block);
    *box = (struct layout){.block = min_size(size, layout->block - (size_t)offset)};
    size_t taken = box->block;
    bool whole = taken == layout->block;
    for (size_t d = 0; d < layout->levels; d++) {
        const struct level level = layout->level[d];
        const size_t at = index % level.count;
        index /= level.count;
        offset += (ptrdiff_t)at * level.stride;
        if (!whole)
            continue;
        const size_t count = min_size(level.count - at, size / taken);
        if (count > 1)
            box->level[box->levels++] = (struct level){count, level.stride};
        taken *= count;
        whole = count == level.count;
    }
    return offset;
}

/* `total` is the size of the layout that the box is part of. */
static void copy_box(const struct layout *to_box, char *to, const struct layout *from_box,
                     const char *from, size_t total, bool packs)
{
    if (total < DISTANT_MIN)
        rdmai_layout_copy(to_box, to, from_box, from);
    else
        rdmai_copy_distant(to_box, to, from_box, from, !packs && total >= PAST_CACHE_MIN);
}

void rdmai_layout_gather_part(const struct layout *layout, const char *first, size_t start,
                              size_t size, char *packed)
{
    struct layout box, dense;
    for (size_t done = 0, taken = 0; done < size; done += taken) {
        const ptrdiff_t offset = next_box(layout, start + done, size - done, &box);
        rdmai_layout_simplify(&box);
        taken = layout_packed(&box, box.block, &dense);
        copy_box(&dense, packed + done, &box, first + offset, layout_total(layout), true);
    }
}

void rdmai_layout_scatter_part(const struct layout *layout, char *first, size_t start, size_t size,
                               const char *packed)
{
    struct layout box, dense;
    for (size_t done = 0, taken = 0; done < size; done += taken) {
        const ptrdiff_t offset = next_box(layout, start + done, size - done, &box);
        rdmai_layout_simplify(&box);
        taken = layout_packed(&box, box.block, &dense);
        copy_box(&box, first + offset, &dense, packed + done, layout_total(layout), false);
    }
}

/* Only whole rows can be written past the cache, so a large transposition first makes those. */
static NEVER_INLINE void copy_by_rows(const struct layout *to_layout, char *to,
                                      const struct layout *from_layout, const char *from,
                                      size_t start, size_t size)
{
    _Alignas(CACHE_LINE) char rows[32 * KIB];
    for (size_t done = 0; done < size; done += sizeof rows) {
        const size_t part = min_size(size - done, sizeof rows);
        rdmai_layout_gather_part(from_layout, from, start + done, part, rows);
        rdmai_layout_scatter_part(to_layout, to, start + done, part, rows);
    }
}

void rdmai_layout_copy_part(const struct layout *to_layout, char *to,
                            const struct layout *from_layout, const char *from, size_t start,
                            size_t size)
{
    if (layout_total(to_layout) >= PAST_CACHE_MIN && is_transposition(to_layout, from_layout) &&
        faster_level(to_layout) == 0) {
        copy_by_rows(to_layout, to, from_layout, from, start, size);
        return;
    }
    struct layout target, source;
    for (size_t done = 0; done < size; done += layout_total(&source)) {
        const ptrdiff_t to_offset = next_box(to_layout, start + done, size - done, &target);
        const ptrdiff_t from_offset = next_box(from_layout, start + done, size - done, &source);
        copy_box(&target, to + to_offset, &source, from + from_offset, layout_total(to_layout),
                 false);
    }
}

char *rdmai_layout_find_part(const struct layout *layout, char *first, size_t start, size_t size)
{
    struct layout box;
    const ptrdiff_t offset = next_box(layout, start, size, &box);
    rdmai_layout_simplify(&box);
    return box.block == size ? first + offset : NULL;
}
