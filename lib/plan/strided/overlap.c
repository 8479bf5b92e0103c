#include "plan/strided/overlap.h"

#include "layout/overlap.h"
#include "util/sort.h"

#include <stdlib.h>

/* A bitmap may have this many bits for each cell that moves, and so many more. */
#define BITS_PER_CELL 512
#define FREE_BITS ((size_t)1 << 14)

/* The search for aliases comes before a plan gets its buffers. So it must not fill the memory for
 * boxes that are about to be refused as too large. */
#define ALIAS_BITS_MAX ((size_t)1 << 30)

static bool has_shorter_stride(const void *a, const void *b)
{
    return ((const struct level *)a)->stride < ((const struct level *)b)->stride;
}

struct piece_end rdmai_in_memory_order(struct piece_end end)
{
    struct layout *layout = &end.layout;
    end.offset = range_of_end(&end).start;
    for (size_t d = 0; d < layout->levels; d++)
        layout->level[d].stride = (int64_t)stride_length(layout->level[d].stride);
    sort_items(layout->level, layout->levels, sizeof *layout->level, has_shorter_stride);
    rdmai_layout_simplify(layout);
    return end;
}

/* ---- Clusters ---- */

static const struct piece_end *footprint_end(const struct footprint *footprint)
{
    return end_of(footprint->piece, footprint->side);
}

bool rdmai_footprints_add(struct buffer *footprints, const struct plan_piece *piece,
                          enum piece_side side)
{
    const size_t number = BUFFER_COUNT(footprints, struct footprint);
    const struct piece_end *end = end_of(piece, side);
    const struct footprint footprint = {piece, range_of_end(end), end->array, side,
                                        (unsigned)number};
    return number < INT32_MAX && buffer_append(footprints, &footprint, sizeof footprint);
}

static int by_array_and_start(const void *first, const void *second)
{
    const struct footprint *a = first, *b = second;
    if (a->array != b->array)
        return a->array < b->array ? -1 : 1;
    return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

bool rdmai_next_cluster(const struct strided_plan *plan, struct buffer *footprints,
                        struct cluster *cluster)
{
    const size_t count = BUFFER_COUNT(footprints, struct footprint);
    const struct footprint *all = BUFFER_ITEMS(footprints, struct footprint);
    if (count == 0 || cluster->end == all + count)
        return false;
    if (!cluster->end)
        qsort(footprints->bytes, count, sizeof *all, by_array_and_start);
    const struct footprint *first = cluster->end ? cluster->end : all;
    *cluster =
        (struct cluster){first, first + 1, first->range, array_of(plan, first->piece)->cell_size};
    for (; cluster->end < all + count && cluster->end->array == first->array &&
           cluster->end->range.start < cluster->range.end;
         cluster->end++)
        cluster->range.end = max_size(cluster->range.end, cluster->end->range.end);
    return true;
}

/* ---- Bitmaps ---- */

/* The map has no bits if they would cost too much, or there is no memory for them. */
static struct cell_map empty_map(const struct cluster *cluster)
{
    struct cell_map map = {.start = cluster->range.start, .cell_size = cluster->cell_size};
    const size_t bits = (cluster->range.end - map.start) / map.cell_size;
    size_t moved = 0;
    for (const struct footprint *each = cluster->first; each < cluster->end; each++)
        moved += layout_total(&footprint_end(each)->layout) / map.cell_size;
    if (bits <= FREE_BITS || (bits - FREE_BITS) / BITS_PER_CELL <= moved)
        map.bits = calloc(bits / 64 + 1, sizeof *map.bits);
    return map;
}

/* Returns whether the map has any of the footprint's cells. Adds them to it if `adding`, and adds
 * those that it had to `repeats` unless that is NULL. */
static bool probe(const struct cell_map *map, const struct footprint *footprint, bool adding,
                  uint64_t *repeats)
{
    const struct piece_end end = rdmai_in_memory_order(*footprint_end(footprint));
    const size_t first = (end.offset - map->start) / map->cell_size;
    struct layout cells = end.layout;
    cells.block /= map->cell_size;
    for (size_t d = 0; d < cells.levels; d++)
        cells.level[d].stride /= (int64_t)map->cell_size;

    uint64_t found = 0;
    EACH_BLOCK (&cells, walk) {
        for (size_t bit = first + (size_t)walk.offset, left = cells.block; left > 0;) {
            const size_t count = min_size(left, 64 - bit % 64);
            const uint64_t mask = UINT64_MAX >> (64 - count) << bit % 64;
            const uint64_t had = map->bits[bit / 64] & mask;
            found |= had;
            if (had && repeats)
                repeats[bit / 64] |= had;
            if (adding)
                map->bits[bit / 64] |= mask;
            bit += count;
            left -= count;
        }
    }
    return found != 0;
}

bool rdmai_find_repeats(const struct cluster *cluster, struct cell_map *repeats)
{
    if (cluster->first + 1 == cluster->end &&
        rdmai_layout_is_nested(&footprint_end(cluster->first)->layout))
        return false;
    const struct cell_map seen = empty_map(cluster);
    *repeats = seen.bits ? empty_map(cluster) : seen;
    bool found = !repeats->bits;
    for (const struct footprint *each = cluster->first; repeats->bits && each < cluster->end;
         each++)
        found |= probe(&seen, each, true, repeats->bits);
    free(seen.bits);
    if (!found) {
        free(repeats->bits);
        repeats->bits = NULL;
    }
    return found;
}

/* ---- Cells that are both read and written ---- */

static bool may_write_sources(const struct cluster *cluster)
{
    unsigned sides = 0;
    for (const struct footprint *each = cluster->first; each < cluster->end; each++)
        sides |= 1U << each->side;
    if (sides != (1U << SIDE_SOURCE | 1U << SIDE_TARGET))
        return false;
    if ((cluster->range.end - cluster->range.start) / cluster->cell_size > ALIAS_BITS_MAX)
        return true;
    const struct cell_map written = empty_map(cluster);
    bool found = !written.bits;
    for (const struct footprint *each = cluster->first; !found && each < cluster->end; each++) {
        if (each->side == SIDE_TARGET)
            probe(&written, each, true, NULL);
    }
    for (const struct footprint *each = cluster->first; !found && each < cluster->end; each++)
        found = each->side == SIDE_SOURCE && probe(&written, each, false, NULL);
    free(written.bits);
    return found;
}

static bool has_sides_that_meet(const struct strided_array *array)
{
    const struct offset_range *used = array->used;
    return max_size(used[0].start, used[1].start) < min_size(used[0].end, used[1].end);
}

/* The addresses that bound one side's cells in one array. */
struct array_range {
    uintptr_t start, end;
    size_t array;
    enum piece_side side;
};

rdma_status_t rdmai_strided_watch_aliases(struct strided_plan *plan)
{
    struct buffer footprints = {0};
    plan->ranges = calloc(2 * plan->halo.narrays + 1, sizeof *plan->ranges);
    bool listed = plan->ranges != NULL;
    BUFFER_EACH (&plan->pieces, const struct plan_piece, piece) {
        for (enum piece_side side = SIDE_SOURCE; listed && side <= SIDE_TARGET; side++) {
            if (is_here(plan, piece, side) &&
                has_sides_that_meet(&plan->arrays[end_of(piece, side)->array]))
                listed = rdmai_footprints_add(&footprints, piece, side);
        }
    }
    for (struct cluster cluster = {0};
         listed && !plan->aliased_within && rdmai_next_cluster(plan, &footprints, &cluster);)
        plan->aliased_within = may_write_sources(&cluster);
    plan->aliased = plan->aliased_within;
    rdmai_buffer_free(&footprints);
    return listed ? RDMA_SUCCESS : no_memory_for_copies(plan);
}

static bool starts_before(const void *a, const void *b)
{
    return ((const struct array_range *)a)->start < ((const struct array_range *)b)->start;
}

/* An array has one range on each side. So of the two earlier ranges that reach furthest on the
 * other side, at least one is another array's. */
static bool ranges_meet(const struct array_range *ranges, size_t count)
{
    struct array_range furthest[2][2] = {0};
    for (const struct array_range *range = ranges; range < ranges + count; range++) {
        const struct array_range *others = furthest[!range->side];
        if (others[others[0].array == range->array].end > range->start)
            return true;
        struct array_range *own = furthest[range->side];
        if (range->end > own[0].end) {
            own[1] = own[0];
            own[0] = *range;
        } else if (range->end > own[1].end) {
            own[1] = *range;
        }
    }
    return false;
}

void rdmai_compare_addresses(struct strided_plan *plan)
{
    bool moved = false;
    for (size_t i = 0; i < plan->halo.narrays; i++) {
        moved |= plan->arrays[i].checked != plan->halo.arrays[i].host;
        plan->arrays[i].checked = plan->halo.arrays[i].host;
    }
    if (!moved || plan->aliased_within)
        return;
    size_t count = 0;
    for (size_t i = 0; i < plan->halo.narrays; i++) {
        const uintptr_t base = (uintptr_t)plan->arrays[i].checked;
        for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
            const struct offset_range used = plan->arrays[i].used[side];
            if (used.end > 0)
                plan->ranges[count++] =
                    (struct array_range){base + used.start, base + used.end, i, side};
        }
    }
    sort_items(plan->ranges, count, sizeof *plan->ranges, starts_before);
    plan->aliased = ranges_meet(plan->ranges, count);
}
