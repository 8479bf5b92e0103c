/* The description of cells that follow no stride. */
#ifndef RDMAI_LAYOUT_INDICES_H
#define RDMAI_LAYOUT_INDICES_H

#include "util/common.h"

/* Indices have 32 bits, because the bytes that the indexed loops read are what limits them. */
#define INDEX_MAX UINT32_MAX

enum index_side { SIDE_ARRAY, SIDE_PACKED };

/* The index of a cell in the caller's array, and of the same cell in a packed buffer. */
struct cell_index {
    uint32_t at[2]; /* by side */
};

struct index_list {
    const struct cell_index *items;
    size_t count;
    bool contiguous; /* both sides count up by one */
};

/* A loop over a list's cells, which have `size` bytes each. The side `written` counts in `to`, and
 * the other side in `from`. */
typedef void (*indexed_loop_t)(const struct index_list *list, enum index_side written, size_t size,
                               char *to, const char *from);

/* Runs the statement that follows with `item` at each index of a list that is not empty. */
#define EACH_INDEX(list, item)                                                                     \
    for (const struct cell_index *(item) = (list)->items, *item##_end = (item) + (list)->count;    \
         (item) < item##_end; (item)++)

#endif
