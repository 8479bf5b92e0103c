/* Decides which strided pieces of memory share a byte, without listing their blocks.
 *
 * The answers are exact for boxes of one array, whatever the order and the direction of their axes.
 * Where an exact answer would take long, as for strides that have nothing in common, two pieces
 * count as overlapping. */
#ifndef RDMAI_LAYOUT_OVERLAP_H
#define RDMAI_LAYOUT_OVERLAP_H

#include "layout/layout.h"

/* Bytes that are read or written. */
struct access {
    uintptr_t start;             /* the lowest byte */
    uintptr_t end;               /* past the highest */
    const struct layout *layout; /* NULL if it has all the bytes between the two */
    bool *overlaps;              /* NULL if the caller need not know */
    uintptr_t low, high;         /* rdmai_mark_overlaps works in these */
};

static inline struct access range_access(uintptr_t start, size_t size)
{
    return (struct access){.start = start, .end = start + size};
}

/* The result points at `layout`. */
struct access rdmai_layout_access(const struct layout *layout, const char *first);

bool rdmai_accesses_meet(const struct access *a, const struct access *b);

/* Sets `*overlaps` of each access that meets another, and reorders the list. The time is
 * O(count log count) for contiguous accesses and for a regular grid of boxes, and otherwise stays
 * below that of copying the bytes. */
void rdmai_mark_overlaps(struct access *all, size_t count);

void rdmai_sort_accesses(struct access *all, size_t count); /* by `start` */

/* Whether each level is known to step past all that the levels of shorter strides cover. No two
 * blocks then share a byte, so they can be written in any order. */
bool rdmai_layout_is_nested(const struct layout *layout);

#endif
