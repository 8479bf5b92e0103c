/* The loops that copy strided and indexed cells on the host. For a single strided copy, use
 * rdmai_layout_gather or rdmai_layout_scatter, which run the same loops. */
#ifndef RDMAI_LAYOUT_COPY_H
#define RDMAI_LAYOUT_COPY_H

#include "layout/indices.h"
#include "layout/layout.h"

/* A caller that repeats a copy chooses its loop once, and passes that to copy_boxes each time.
 *
 * A box is a layout at an address. A loop copies one box, or two of the same layout together. The
 * two faces across an array's fastest dimension have short blocks in neighbouring cache lines, so
 * copying them together saves a pass over the array. */
typedef void (*copy_loop_t)(const struct layout *to_layout, const struct layout *from_layout,
                            char *to, const char *from, char *second_to, const char *second_from);

/* The two layouts have equal blocks and counts, and `nboxes` is 1 or 2. Blocks are written in
 * order, unless the copy is a transposition (transpose.h), in which they do not overlap. */
copy_loop_t rdmai_copy_loop(const struct layout *to, const struct layout *from, int nboxes);

/* A loop that packs with non-temporal stores, or NULL if the layout or the processor has none. Its
 * buffer is aligned to 16 bytes. rdmai_copy_drain orders its stores before any later store. */
copy_loop_t rdmai_copy_loop_past_cache(const struct layout *from, int nboxes);
void rdmai_copy_drain(void);

/* As rdmai_layout_copy, for blocks that are in no cache. With `past_cache`, it leaves the target
 * out of the cache too, where it can. It is in distant.c. */
void rdmai_copy_distant(const struct layout *to_layout, char *to, const struct layout *from_layout,
                        const char *from, bool past_cache);

/* The first block of each box. For a loop of one box, the second is the same as the first. */
struct copy_ends {
    char *to[2];
    const char *from[2];
};

/* A loop covers the two innermost levels. This runs it at each step of the others. */
void rdmai_copy_outer_levels(copy_loop_t loop, const struct layout *to, const struct layout *from,
                             const struct copy_ends *ends);

static ALWAYS_INLINE void copy_boxes(copy_loop_t loop, const struct layout *to,
                                     const struct layout *from, struct copy_ends ends)
{
    if (LIKELY(from->levels <= 2))
        loop(to, from, ends.to[0], ends.from[0], ends.to[1], ends.from[1]);
    else
        rdmai_copy_outer_levels(
            loop, to, from,
            &(struct copy_ends){{ends.to[0], ends.to[1]}, {ends.from[0], ends.from[1]}});
}

/* As copy_boxes with a loop for two boxes, from the last block to the first. */
void rdmai_copy_backwards(copy_loop_t loop, struct layout to, struct layout from,
                          struct copy_ends ends);

/* Copies each cell of the list, in order, into `to` on the side `written`. A cell has `size` bytes,
 * and none is both read and written. */
void rdmai_copy_indexed(const struct index_list *list, enum index_side written, size_t size,
                        char *to, const char *from);

#endif
