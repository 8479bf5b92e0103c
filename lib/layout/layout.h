/* Builds, measures, walks and packs layouts. */
#ifndef RDMAI_LAYOUT_LAYOUT_H
#define RDMAI_LAYOUT_LAYOUT_H

#include "layout/description.h"

_Static_assert(LAYOUT_LEVELS == RDMA_MAX_DIMS, "a layout has a level for each dimension");

/* The bytes that a layout covers, counted from the start of its first block. */
struct reach {
    size_t below;
    size_t above;
    size_t total; /* of all blocks */
};

/* Returns false if a count is 0, or if a member of `reach` would be `limit` or more. */
bool rdmai_layout_measure(const struct layout *layout, size_t limit, struct reach *reach);

/* Adds an outermost level. If that only continues the block or the last level, it lengthens those
 * instead. Returns false, and changes nothing, if it needs a level and all are in use. */
bool rdmai_layout_append(struct layout *layout, struct level level);

/* The same for the two sides of a copy, which keep equal counts: a level is joined in both or in
 * neither. */
bool rdmai_layout_append_both(struct layout *to, struct level to_level, struct layout *from,
                              struct level from_level);

/* Makes the blocks as long and the levels as few as they can be. The bytes keep their order. */
void rdmai_layout_simplify(struct layout *layout);

/* How far the first blocks of two layouts have moved, in bytes. */
struct layout_shifts {
    ptrdiff_t to, from;
};

/* Reorders, flips and joins the levels of the two sides of a copy, so that it suits the cache
 * whether it is made directly or through a packed buffer. The two have equal blocks and counts,
 * before and after, and the same bytes correspond. The blocks of `to` must not overlap, as their
 * order changes. The result depends on nothing but the two layouts. */
struct layout_shifts rdmai_layout_order(struct layout *to, struct layout *from);

/* Copies between two layouts of equal blocks and counts that share no byte. It is in copy.c. */
void rdmai_layout_copy(const struct layout *to_layout, char *to, const struct layout *from_layout,
                       const char *from);

/* These copy between the blocks, in order, and a buffer without gaps. They are in copy.c. */
void rdmai_layout_gather(const struct layout *layout, const char *first, char *packed);
void rdmai_layout_scatter(const struct layout *layout, char *first, const char *packed);

/* The same for `size` bytes from `start` on in the packed order, which `packed` alone holds. The
 * part may start and end within blocks. */
void rdmai_layout_gather_part(const struct layout *layout, const char *first, size_t start,
                              size_t size, char *packed);
void rdmai_layout_scatter_part(const struct layout *layout, char *first, size_t start, size_t size,
                               const char *packed);
void rdmai_layout_copy_part(const struct layout *to_layout, char *to,
                            const struct layout *from_layout, const char *from, size_t start,
                            size_t size);

/* Where such a part lies if it has no gaps, or else NULL. */
char *rdmai_layout_find_part(const struct layout *layout, char *first, size_t start, size_t size);

/* The bytes of all blocks. */
static inline size_t layout_total(const struct layout *layout)
{
    size_t size = layout->block;
    for (size_t d = 0; d < layout->levels; d++)
        size *= layout->level[d].count;
    return size;
}

/* Sets `packed` to the counts of `layout` over blocks of `block` bytes that have no gaps between
 * them, and returns the bytes of all those blocks. */
static inline size_t layout_packed(const struct layout *layout, size_t block, struct layout *packed)
{
    size_t size = packed->block = block;
    packed->levels = layout->levels;
    for (size_t d = 0; d < layout->levels; size *= layout->level[d++].count)
        packed->level[d] = (struct level){layout->level[d].count, (int64_t)size};
    return size;
}

/* Level `d`, or one of count 1 if the layout has fewer. */
static inline struct level layout_level(const struct layout *layout, size_t d)
{
    return d < layout->levels ? layout->level[d] : (struct level){1, 0};
}

static inline size_t stride_length(int64_t stride)
{
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

/* The bytes of the struct that a layout with this many levels uses. */
static inline size_t layout_size(size_t levels)
{
    return offsetof(struct layout, level) + levels * sizeof(struct level);
}

/* Reads a layout of which only those bytes were stored, and returns where they end. */
static inline const char *layout_load(struct layout *layout, const char *stored)
{
    memcpy(layout, stored, layout_size(0));
    memcpy(layout, stored, layout_size(layout->levels));
    return stored + layout_size(layout->levels);
}

/* A position among the blocks. All zeros is the first block. */
struct block_walk {
    uint64_t index[LAYOUT_LEVELS];
    ptrdiff_t offset;
    bool ended;
};

/* Steps to the next block, leaving out the levels below `from`. Returns false after the last. */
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
