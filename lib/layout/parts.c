/* Packs or unpacks a part of a layout, for a pipeline. */
#include "layout/layout.h"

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

void rdmai_layout_gather_part(const struct layout *layout, const char *first, size_t start,
                              size_t size, char *packed)
{
    struct layout box;
    for (size_t done = 0; done < size; done += layout_total(&box)) {
        const ptrdiff_t offset = next_box(layout, start + done, size - done, &box);
        rdmai_layout_simplify(&box);
        rdmai_layout_gather(&box, first + offset, packed + done);
    }
}

void rdmai_layout_scatter_part(const struct layout *layout, char *first, size_t start, size_t size,
                               const char *packed)
{
    struct layout box;
    for (size_t done = 0; done < size; done += layout_total(&box)) {
        const ptrdiff_t offset = next_box(layout, start + done, size - done, &box);
        rdmai_layout_simplify(&box);
        rdmai_layout_scatter(&box, first + offset, packed + done);
    }
}

void rdmai_layout_copy_part(const struct layout *to_layout, char *to,
                            const struct layout *from_layout, const char *from, size_t start,
                            size_t size)
{
    struct layout target, source;
    for (size_t done = 0; done < size; done += layout_total(&source)) {
        const ptrdiff_t to_offset = next_box(to_layout, start + done, size - done, &target);
        const ptrdiff_t from_offset = next_box(from_layout, start + done, size - done, &source);
        rdmai_layout_copy(&target, to + to_offset, &source, from + from_offset);
    }
}

char *rdmai_layout_find_part(const struct layout *layout, char *first, size_t start, size_t size)
{
    struct layout box;
    const ptrdiff_t offset = next_box(layout, start, size, &box);
    rdmai_layout_simplify(&box);
    return box.block == size ? first + offset : NULL;
}
