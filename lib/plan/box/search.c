/* Two ranges overlap exactly if one holds the other's first position. So in each dimension, the
 * parts of one list act as ranges and those of the other as points, and then the other way round.
 * The points are halved again and again. Ranges that hold all points of a half overlap those parts
 * in this dimension, which leaves a search in one dimension fewer.
 *
 * This is a segment tree that is never stored (Zomorodian and Edelsbrunner, "Fast software for box
 * intersections"). It takes a step for each pair that it finds, and for each part a number of steps
 * that grows as a power of the logarithm, whatever the shapes are. */
#include "plan/box/search.h"

/* With so few parts in either list, it is fastest to try all pairs. */
#define FEW_PARTS 6

/* A search of ranges for points in dimension `d`. If the ranges are of the second list, they do not
 * hold their own first position, so that parts which start together are found only once. */
struct range_search {
    struct overlap_search *search;
    int d;
    bool second;
};

static const struct part_axis *axis_of(const struct range_search *ranges, uint32_t part)
{
    return &part_at(ranges->search->parts, part)->axes[ranges->d];
}

static bool starts_by(const struct range_search *ranges, const struct part_axis *axis,
                      int64_t point)
{
    return ranges->second ? axis->first < point : axis->first <= point;
}

static bool holds(const struct range_search *ranges, const struct part_axis *axis, int64_t point)
{
    return starts_by(ranges, axis, point) && reaches(axis, point);
}

/* Whether two parts overlap in their first `ndims` dimensions. */
static bool meet(const struct box_part *a, const struct box_part *b, int ndims)
{
    for (int d = 0; d < ndims; d++) {
        if (!reaches(&a->axes[d], b->axes[d].first) || !reaches(&b->axes[d], a->axes[d].first))
            return false;
    }
    return true;
}

static void swap_items(uint32_t *a, uint32_t *b)
{
    const uint32_t item = *a;
    *a = *b;
    *b = item;
}

static bool try_all_points(const struct range_search *how, struct part_list ranges,
                           struct part_list points)
{
    struct overlap_search *search = how->search;
    search->steps += ranges.count * points.count;
    for (size_t i = 0; i < ranges.count; i++) {
        const struct box_part *range = part_at(search->parts, ranges.items[i]);
        for (size_t j = 0; j < points.count; j++) {
            const struct box_part *point = part_at(search->parts, points.items[j]);
            if (!holds(how, &range->axes[how->d], point->axes[how->d].first) ||
                !meet(range, point, how->d))
                continue;
            if (!(how->second ? search->found(search->data, points.items[j], ranges.items[i])
                              : search->found(search->data, ranges.items[i], points.items[j])))
                return false;
        }
    }
    return true;
}

static bool try_all_pairs(struct overlap_search *search, struct part_list a, struct part_list b,
                          int ndims)
{
    search->steps += a.count * b.count;
    for (size_t i = 0; i < a.count; i++) {
        const struct box_part *part = part_at(search->parts, a.items[i]);
        for (size_t j = 0; j < b.count; j++) {
            if (meet(part, part_at(search->parts, b.items[j]), ndims) &&
                !search->found(search->data, a.items[i], b.items[j]))
                return false;
        }
    }
    return true;
}

static void bound_points(const struct range_search *how, struct part_list points, int64_t *lowest,
                         int64_t *highest)
{
    *lowest = INT64_MAX;
    *highest = INT64_MIN;
    for (size_t i = 0; i < points.count; i++) {
        const int64_t point = axis_of(how, points.items[i])->first;
        *lowest = point < *lowest ? point : *lowest;
        *highest = point > *highest ? point : *highest;
    }
}

/* Returns the ranges that hold all points from `lowest` to `highest`, and leaves in `*ranges` those
 * that may hold some. The rest are moved behind both. */
static struct part_list take_spanning(const struct range_search *how, struct part_list *ranges,
                                      int64_t lowest, int64_t highest)
{
    uint32_t *items = ranges->items;
    size_t nspanning = 0, end = ranges->count;
    for (size_t i = 0; i < end;) {
        const struct part_axis *axis = axis_of(how, items[i]);
        if (!starts_by(how, axis, highest) || !reaches(axis, lowest))
            swap_items(&items[i], &items[--end]);
        else if (starts_by(how, axis, lowest) && reaches(axis, highest))
            swap_items(&items[i++], &items[nspanning++]);
        else
            i++;
    }
    *ranges = (struct part_list){items + nspanning, end - nspanning};
    return (struct part_list){items, nspanning};
}

/* Returns the points up to `middle`, and leaves the others in `*points`. */
static struct part_list take_lower(const struct range_search *how, struct part_list *points,
                                   int64_t middle)
{
    uint32_t *items = points->items;
    size_t nlower = 0;
    for (size_t i = 0; i < points->count; i++) {
        if (axis_of(how, items[i])->first <= middle)
            swap_items(&items[i], &items[nlower++]);
    }
    *points = (struct part_list){items + nlower, points->count - nlower};
    return (struct part_list){items, nlower};
}

static bool search_dimensions(struct overlap_search *search, struct part_list a, struct part_list b,
                              int ndims);

/* NOLINTNEXTLINE(misc-no-recursion): at most 64 deep in each dimension. */
static bool search_ranges(const struct range_search *how, struct part_list ranges,
                          struct part_list points)
{
    if (min_size(ranges.count, points.count) <= FEW_PARTS)
        return try_all_points(how, ranges, points);
    int64_t lowest = 0, highest = 0;
    how->search->steps += ranges.count + points.count;
    bound_points(how, points, &lowest, &highest);
    const struct part_list spanning = take_spanning(how, &ranges, lowest, highest);
    if (!(how->second ? search_dimensions(how->search, points, spanning, how->d)
                      : search_dimensions(how->search, spanning, points, how->d)))
        return false;
    if (ranges.count == 0) /* as it is if all points are equal */
        return true;
    const int64_t middle = lowest + (int64_t)(((uint64_t)highest - (uint64_t)lowest) / 2);
    const struct part_list lower = take_lower(how, &points, middle);
    return search_ranges(how, ranges, lower) && search_ranges(how, ranges, points);
}

/* All pairs of the two lists overlap in the dimensions from `ndims` on. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool search_dimensions(struct overlap_search *search, struct part_list a, struct part_list b,
                              int ndims)
{
    if (ndims == 0 || min_size(a.count, b.count) <= FEW_PARTS)
        return try_all_pairs(search, a, b, ndims);
    return search_ranges(&(struct range_search){search, ndims - 1, false}, a, b) &&
           search_ranges(&(struct range_search){search, ndims - 1, true}, b, a);
}

bool rdmai_search_overlaps(struct overlap_search *search, struct part_list a, struct part_list b)
{
    return search_dimensions(search, a, b, search->parts->ndims);
}

bool rdmai_search_within(struct overlap_search *search, struct part_list list,
                         struct part_list copy)
{
    return search_ranges(&(struct range_search){search, search->parts->ndims - 1, false}, list,
                         copy);
}
