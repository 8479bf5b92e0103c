/* Arranges shared points for the loops of layout/point_sums.h. */
#include "plan/index/directory.h"
#include "plan/index/pattern.h"
#include "util/sort.h"

/* Points are grouped within blocks of the message, or of the array if there is no message, so that
 * one pass over it serves all groups. */
#define BLOCK_BITS 12
#define LENGTH_BITS 4
#define COPIES_BITS 8
#define LENGTH_MAX (1U << LENGTH_BITS)

/* Whether each cell of the point follows the same cell of the point before it. */
static bool continues_run(const struct grouped_point *point, bool travels)
{
    const struct grouped_point *before = point - 1;
    bool follows = point->cells->count == before->cells->count &&
                   (!travels || point->packed == before->packed + 1);
    for (uint32_t i = 0; follows && i < point->cells->count; i++)
        follows = point->cells[i].index == before->cells[i].index + 1;
    return follows;
}

/* A key has a run's block, its copies and its length, and in its low half the run's first point. */
static bool list_runs(const struct grouped_point *points, size_t count, bool travels,
                      struct buffer *keys)
{
    for (size_t first = 0, length; first < count; first += length) {
        const struct grouped_point *point = &points[first];
        length = 1;
        while (length < min_size(LENGTH_MAX, count - first) &&
               continues_run(point + length, travels))
            length++;
        uint64_t key = (travels ? point->packed : point->cells->index) >> BLOCK_BITS;
        key = key << COPIES_BITS | min_size(point->cells->count, (1U << COPIES_BITS) - 1);
        key = (key << LENGTH_BITS | (length - 1)) << 32 | first;
        if (!buffer_append(keys, &key, sizeof key))
            return false;
    }
    return rdmai_radix_sort(BUFFER_ITEMS(keys, uint64_t), BUFFER_COUNT(keys, uint64_t), 32);
}

static bool add_run(struct index_pattern *pattern, struct index_peer *peer,
                    const struct grouped_point *point, uint32_t length)
{
    const struct point_group run = {1, length, point->cells->count};
    if (!buffer_reserve(&pattern->group_cells, ((size_t)run.copies + 1) * sizeof(uint32_t)))
        return false;
    for (uint32_t i = 0; i < run.copies; i++)
        *BUFFER_PUSH(&pattern->group_cells, uint32_t) = point->cells[i].index;
    if (peer->endpoint != NO_ENDPOINT)
        *BUFFER_PUSH(&pattern->group_cells, uint32_t) = point->packed;

    if (peer->ngroups > 0) {
        struct point_group *last = &BUFFER_ITEMS(
            &pattern->groups, struct point_group)[peer->first_group + peer->ngroups - 1];
        if (last->length == run.length && last->copies == run.copies) {
            last->nruns++;
            return true;
        }
    }
    peer->ngroups++;
    return buffer_append(&pattern->groups, &run, sizeof run);
}

void rdmai_pattern_group_points(struct index_pattern *pattern, struct index_peer *peer,
                                const struct grouped_point *points, size_t count)
{
    struct buffer keys = {0};
    peer->first_group = BUFFER_COUNT(&pattern->groups, struct point_group);
    peer->first_group_cell = BUFFER_COUNT(&pattern->group_cells, uint32_t);
    pattern->failed =
        pattern->failed || !list_runs(points, count, peer->endpoint != NO_ENDPOINT, &keys);
    BUFFER_EACH (&keys, const uint64_t, key)
        pattern->failed = pattern->failed || !add_run(pattern, peer, &points[(uint32_t)*key],
                                                      1 + (*key >> 32) % LENGTH_MAX);
    rdmai_buffer_free(&keys);
}
