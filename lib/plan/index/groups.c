/* Arranges the points that are summed in place for the loops of layout/point_sums.h. */
#include "plan/index/pattern.h"
#include "util/sort.h"

/* Points are grouped within blocks of the array, so that one pass over it serves all groups. */
#define BLOCK_BITS 12
#define LENGTH_BITS 4
#define COPIES_BITS 8
#define LENGTH_MAX (1U << LENGTH_BITS)

/* A move of repeats: each item has a point's first cell, and one of its later cells. */
struct repeated_points {
    const struct cell_index *items;
    uint32_t count;
};

static uint32_t count_later_cells(struct repeated_points points, uint32_t first)
{
    uint32_t end = first + 1;
    while (end < points.count &&
           points.items[end].at[SIDE_PACKED] == points.items[first].at[SIDE_PACKED])
        end++;
    return end - first;
}

/* Whether each cell of the point at `next` follows the same cell of the point before it. */
static bool continues_run(struct repeated_points points, uint32_t next, uint32_t later)
{
    if (next == points.count || count_later_cells(points, next) != later)
        return false;
    const struct cell_index *items = points.items + next;
    const struct cell_index *before = items - later;
    bool follows = items->at[SIDE_PACKED] == before->at[SIDE_PACKED] + 1;
    for (uint32_t i = 0; follows && i < later; i++)
        follows = items[i].at[SIDE_ARRAY] == before[i].at[SIDE_ARRAY] + 1;
    return follows;
}

/* A key has a run's block, its copies and its length, and in its low half the run's first item. */
static bool list_runs(struct repeated_points points, struct buffer *keys)
{
    for (uint32_t first = 0; first < points.count;) {
        const uint32_t later = count_later_cells(points, first);
        uint32_t length = 1;
        while (length < LENGTH_MAX && continues_run(points, first + length * later, later))
            length++;
        uint64_t key = points.items[first].at[SIDE_PACKED] >> BLOCK_BITS;
        key = key << COPIES_BITS | min_size(later, (1U << COPIES_BITS) - 1);
        key = (key << LENGTH_BITS | (length - 1)) << 32 | first;
        if (!buffer_append(keys, &key, sizeof key))
            return false;
        first += length * later;
    }
    return rdmai_radix_sort(BUFFER_ITEMS(keys, uint64_t), BUFFER_COUNT(keys, uint64_t), 32);
}

static bool add_run(struct index_pattern *pattern, struct repeated_points points, uint64_t key)
{
    const uint32_t first = (uint32_t)key;
    const struct point_group run = {1, 1 + (key >> 32) % LENGTH_MAX,
                                    1 + count_later_cells(points, first)};
    if (!buffer_reserve(&pattern->group_cells, run.copies * sizeof(uint32_t)))
        return false;
    *BUFFER_PUSH(&pattern->group_cells, uint32_t) = points.items[first].at[SIDE_PACKED];
    for (uint32_t i = 0; i + 1 < run.copies; i++)
        *BUFFER_PUSH(&pattern->group_cells, uint32_t) = points.items[first + i].at[SIDE_ARRAY];

    const size_t count = BUFFER_COUNT(&pattern->groups, struct point_group);
    struct point_group *last =
        count > 0 ? &BUFFER_ITEMS(&pattern->groups, struct point_group)[count - 1] : NULL;
    if (!last || last->length != run.length || last->copies != run.copies)
        return buffer_append(&pattern->groups, &run, sizeof run);
    last->nruns++;
    return true;
}

void rdmai_pattern_group_points(struct index_pattern *pattern)
{
    struct buffer keys = {0};
    EACH_MOVE (pattern, pattern->repeats, move) {
        if (!(move->flags & MOVE_GROUPED))
            continue;
        const struct repeated_points points = {list_of(pattern, move).items, move->count};
        buffer_clear(&keys);
        pattern->failed = pattern->failed || !list_runs(points, &keys);
        BUFFER_EACH (&keys, const uint64_t, key)
            pattern->failed = pattern->failed || !add_run(pattern, points, *key);
    }
    rdmai_buffer_free(&keys);
}
