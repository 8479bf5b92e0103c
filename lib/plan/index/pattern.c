#include "plan/index/pattern.h"

/* From this many cells on, a run repays a memcpy of its own. */
#define RUN_MIN 32

void rdmai_pattern_clear(struct index_pattern *pattern)
{
    *pattern = (struct index_pattern){
        .peers = pattern->peers, .moves = pattern->moves, .indices = pattern->indices};
    buffer_clear(&pattern->peers);
    buffer_clear(&pattern->moves);
    buffer_clear(&pattern->indices);
}

void rdmai_pattern_free(struct index_pattern *pattern)
{
    rdmai_buffer_free(&pattern->peers);
    rdmai_buffer_free(&pattern->moves);
    rdmai_buffer_free(&pattern->indices);
    rdmai_buffer_free(&pattern->groups);
    rdmai_buffer_free(&pattern->group_cells);
    *pattern = (struct index_pattern){0};
}

bool rdmai_pattern_copy(struct index_pattern *to, const struct index_pattern *from)
{
    to->repeats = from->repeats;
    to->nendpoints = from->nendpoints;
    return buffer_append(&to->peers, from->peers.bytes, from->peers.used) &&
           buffer_append(&to->moves, from->moves.bytes, from->moves.used) &&
           buffer_append(&to->indices, from->indices.bytes, from->indices.used) &&
           buffer_append(&to->groups, from->groups.bytes, from->groups.used) &&
           buffer_append(&to->group_cells, from->group_cells.bytes, from->group_cells.used);
}

struct index_peer *rdmai_pattern_add_peer(struct index_pattern *pattern, int pid, bool is_self)
{
    if (!buffer_reserve(&pattern->peers, sizeof(struct index_peer)))
        return NULL;
    struct index_peer *peer = BUFFER_PUSH(&pattern->peers, struct index_peer);
    *peer =
        (struct index_peer){.pid = pid, .endpoint = is_self ? NO_ENDPOINT : pattern->nendpoints++};
    return peer;
}

/* Makes room for one more move, and for `count` indices. */
static bool has_room(struct index_pattern *pattern, size_t count)
{
    pattern->failed = pattern->failed ||
                      !buffer_reserve(&pattern->moves, sizeof(struct index_move)) ||
                      !buffer_reserve(&pattern->indices, count * sizeof(struct cell_index));
    return !pattern->failed;
}

static uint64_t base_of(uint64_t position)
{
    return position & ~(uint64_t)INDEX_MAX;
}

static size_t count_indices(const struct index_pattern *pattern)
{
    return BUFFER_COUNT(&pattern->indices, struct cell_index);
}

static struct index_move *new_move(struct index_pattern *pattern, struct move_range *range,
                                   unsigned flags, uint64_t position)
{
    if (range->first == range->end)
        range->first = range->end = BUFFER_COUNT(&pattern->moves, struct index_move);
    range->end++;
    struct index_move *move = BUFFER_PUSH(&pattern->moves, struct index_move);
    *move = (struct index_move){base_of(position), count_indices(pattern), 0, true, (uint8_t)flags};
    return move;
}

/* The range's last move if it can take the position, or else a new one. */
static struct index_move *open_move(struct index_pattern *pattern, struct move_range *range,
                                    unsigned flags, uint64_t position)
{
    struct index_move *last = range->first < range->end ? move_at(pattern, range->end - 1) : NULL;
    const bool takes = last && last->flags == flags && last->base == base_of(position) &&
                       last->first + last->count == count_indices(pattern);
    return takes ? last : new_move(pattern, range, flags, position);
}

void rdmai_pattern_add_cell(struct index_pattern *pattern, struct move_range *range, unsigned flags,
                            uint64_t position, uint32_t packed)
{
    if (!has_room(pattern, 1))
        return;
    struct index_move *move = open_move(pattern, range, flags, position);
    struct cell_index *item = BUFFER_PUSH(&pattern->indices, struct cell_index);
    *item = (struct cell_index){.at = {[SIDE_ARRAY] = (uint32_t)position, [SIDE_PACKED] = packed}};
    if (move->count++ > 0 && (item->at[SIDE_ARRAY] != (uint64_t)item[-1].at[SIDE_ARRAY] + 1 ||
                              packed != item[-1].at[SIDE_PACKED] + 1))
        move->contiguous = false;
}

/* The length of the run that starts the positions, if it is long or has them all. Otherwise 0. */
static size_t measure_run(const int64_t *positions, size_t count)
{
    const size_t least = min_size(count, RUN_MIN);
    size_t length = 1;
    while (length < count && positions[length] - positions[0] == (int64_t)length)
        length++;
    return length >= least ? length : 0;
}

/* Adds RUN_MIN cells at once. Gives false, and adds none, unless they have one base. */
static bool add_block(struct index_pattern *pattern, struct move_range *range, unsigned flags,
                      const int64_t *restrict positions, uint32_t packed)
{
    struct cell_index *restrict items =
        BUFFER_ITEMS(&pattern->indices, struct cell_index) + count_indices(pattern);
    uint64_t differing = 0;
    for (uint32_t i = 0; i < RUN_MIN; i++) {
        differing |= (uint64_t)(positions[i] ^ positions[0]);
        items[i].at[SIDE_ARRAY] = (uint32_t)positions[i];
        items[i].at[SIDE_PACKED] = packed + i;
    }
    if (base_of(differing) != 0)
        return false;
    struct index_move *move = open_move(pattern, range, flags, (uint64_t)positions[0]);
    move->count += RUN_MIN;
    move->contiguous = false;
    pattern->indices.used += RUN_MIN * sizeof *items;
    return true;
}

/* Runs are looked for where a block starts, so up to a block of a run's cells go one by one. */
void rdmai_pattern_add_cells(struct index_pattern *pattern, struct move_range *range,
                             unsigned flags, const int64_t *positions, size_t count,
                             uint32_t packed)
{
    for (size_t at = 0; at < count && has_room(pattern, RUN_MIN);) {
        const size_t run = measure_run(positions + at, count - at);
        const size_t taken = run ? run : min_size(count - at, RUN_MIN);
        const uint32_t next = packed + (uint32_t)at;
        if (run > 1) {
            new_move(pattern, range, flags, (uint64_t)positions[at])->count = (uint32_t)run;
            *BUFFER_PUSH(&pattern->indices, struct cell_index) = (struct cell_index){
                .at = {[SIDE_ARRAY] = (uint32_t)positions[at], [SIDE_PACKED] = next}};
        } else if (taken < RUN_MIN || !add_block(pattern, range, flags, positions + at, next)) {
            for (uint32_t i = 0; i < taken; i++)
                rdmai_pattern_add_cell(pattern, range, flags, (uint64_t)positions[at + i],
                                       next + i);
        }
        at += taken;
    }
}
