/* Finds the cells that several pieces' ends share.
 *
 * Ends are sorted by their bounding ranges, and only those whose ranges meet are compared cell by
 * cell, in a bitmap. Where that would be far larger than the cells, the answer is "perhaps". */
#ifndef RDMAI_PLAN_STRIDED_OVERLAP_H
#define RDMAI_PLAN_STRIDED_OVERLAP_H

#include "plan/strided/strided.h"

static inline struct offset_range range_of_end(const struct piece_end *end)
{
    struct reach reach;
    rdmai_layout_measure(&end->layout, SIZE_MAX, &reach);
    return (struct offset_range){end->offset - reach.below, end->offset + reach.above};
}

/* The same cells, with strides that are positive and ascend. */
struct piece_end rdmai_in_memory_order(struct piece_end end);

/* One end of a piece. It is small, as a plan may sort millions. */
struct footprint {
    const struct plan_piece *piece;
    struct offset_range range;
    int array;
    unsigned side : 1;
    unsigned number : 31; /* how many were added before it */
};

/* All footprints in one buffer are on one process. Returns false without memory. */
bool rdmai_footprints_add(struct buffer *footprints, const struct plan_piece *piece,
                          enum piece_side side);

/* Footprints in one array, whose ranges meet each other's and no others. */
struct cluster {
    const struct footprint *first, *end;
    struct offset_range range;
    size_t cell_size;
};

/* Steps from a cluster of all zeros through all clusters. Returns false after the last. */
bool rdmai_next_cluster(const struct strided_plan *plan, struct buffer *footprints,
                        struct cluster *cluster);

/* A bit for each cell of a cluster's range. If `bits` is NULL, all count as set. */
struct cell_map {
    uint64_t *bits;
    size_t start, cell_size;
};

static inline bool bit_is_set(const uint64_t *bits, size_t bit)
{
    return bits[bit / 64] >> bit % 64 & 1;
}

static inline bool map_has(const struct cell_map *map, size_t offset)
{
    return !map->bits || bit_is_set(map->bits, (offset - map->start) / map->cell_size);
}

/* Whether a cell may be in the cluster twice. If so, `repeats` has all such cells, and the caller
 * frees its bits. */
bool rdmai_find_repeats(const struct cluster *cluster, struct cell_map *repeats);

/* Sets `plan->aliased` for the arrays that have just been bound. */
void rdmai_compare_addresses(struct strided_plan *plan);

#endif
