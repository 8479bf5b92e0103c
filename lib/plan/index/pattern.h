/* Which cells an index or list plan exchanges with each peer. A pattern knows nothing of types,
 * fields or buffers, so a plan for other cells can copy it.
 *
 * A cell is a target if other cells are copies of it. A pattern has moves for each peer's targets
 * and for its copies, which take cells between the array and that peer's message. */
#ifndef RDMAI_PLAN_INDEX_PATTERN_H
#define RDMAI_PLAN_INDEX_PATTERN_H

#include "layout/indices.h"
#include "layout/point_sums.h"
#include "util/buffer.h"

enum cell_role { COPIES, TARGETS };

/* A sum over shared points can leave a point to layout/point_sums.h if at most one other process
 * has it. That gives the same bits whichever pid is lower, as a + b is b + a. */
enum {
    MOVE_FOLDS = 1,  /* in a reduction, its cells follow a first operand */
    MOVE_GROUPED = 2 /* its points are in the pattern's groups too */
};

/* Cells that one loop takes. Their indices in the array count from `base`, so 32 bits suffice. */
struct index_move {
    uint64_t base;
    size_t first; /* among the pattern's indices; a contiguous move may store only this one */
    uint32_t count;
    bool contiguous;
    uint8_t flags;
};

struct move_range {
    size_t first, end;
};

#define NO_ENDPOINT SIZE_MAX

struct index_peer {
    int pid;
    size_t endpoint; /* NO_ENDPOINT for the process itself */
    size_t cells[2]; /* by role: the length of the message, in cells of one field */
    struct move_range moves[2];
    size_t first_group, ngroups, first_group_cell; /* the points that no third process has */
};

/* All zeros is an empty pattern. */
struct index_pattern {
    struct buffer peers; /* by ascending pid, with the process itself if it has work */
    struct buffer moves, indices;
    struct move_range repeats;         /* from each shared point's first cell to its later ones */
    struct buffer groups, group_cells; /* of all peers */
    size_t nendpoints;
    bool failed; /* memory ran out, and the pattern is incomplete */
};

/* ---- Building. A range of moves is finished before the next starts. ---- */

/* Keeps the memory. The pattern has no groups. */
void rdmai_pattern_clear(struct index_pattern *pattern);
void rdmai_pattern_free(struct index_pattern *pattern);

/* `to` is empty. Gives false if there is no memory. */
bool rdmai_pattern_copy(struct index_pattern *to, const struct index_pattern *from);

/* Pids ascend. The peer is valid until the next is added, and is NULL if there is no memory. */
struct index_peer *rdmai_pattern_add_peer(struct index_pattern *pattern, int pid, bool is_self);

/* Adds the cell at `position` in the array, which is cell `packed` of the message. */
void rdmai_pattern_add_cell(struct index_pattern *pattern, struct move_range *range, unsigned flags,
                            uint64_t position, uint32_t packed);

/* Adds cells that follow each other in the message. A long run becomes a contiguous move. */
void rdmai_pattern_add_cells(struct index_pattern *pattern, struct move_range *range,
                             unsigned flags, const int64_t *positions, size_t count,
                             uint32_t packed);

/* A point's cells (directory.h), and its index in the peer's message. */
struct grouped_point {
    const struct id_cell *cells;
    uint32_t packed;
};

/* Makes the peer's groups. The points are in the order of its message. */
void rdmai_pattern_group_points(struct index_pattern *pattern, struct index_peer *peer,
                                const struct grouped_point *points, size_t count);

/* ---- Reading ---- */

#define EACH_PEER(pattern, peer) BUFFER_EACH (&(pattern)->peers, const struct index_peer, peer)

#define EACH_MOVE(pattern, range, move)                                                            \
    for (size_t move##_index = (range).first; move##_index < (range).end; move##_index++)          \
        for (const struct index_move *(move) = move_at(pattern, move##_index); (move);             \
             (move) = NULL)

static inline struct index_move *move_at(const struct index_pattern *pattern, size_t index)
{
    return &BUFFER_ITEMS(&pattern->moves, struct index_move)[index];
}

static inline struct index_list list_of(const struct index_pattern *pattern,
                                        const struct index_move *move)
{
    return (struct index_list){&BUFFER_ITEMS(&pattern->indices, struct cell_index)[move->first],
                               move->count, move->contiguous};
}

/* Where the move's ith cell lies on one side. */
static inline uint64_t cell_of(const struct index_pattern *pattern, const struct index_move *move,
                               size_t i, enum index_side side)
{
    const struct cell_index *items = list_of(pattern, move).items;
    return (side == SIDE_ARRAY ? move->base : 0) +
           (move->contiguous ? items->at[side] + i : items[i].at[side]);
}

#endif
