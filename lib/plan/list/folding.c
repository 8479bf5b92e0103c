/* The pattern with which a list plan runs in reverse, if it sends a cell to one pid more than once.
 *
 * The messages keep their lengths. The partial result for such a cell travels as the first of its
 * entries, and the later ones are unused. */
#include "plan/list/list.h"
#include "util/sort.h"

struct repeats {
    const struct repeat *items;
    size_t count;
};

/* Gives the repeats of `pid`, in a walk over ascending pids that starts with `*next` at 0. */
static struct repeats seek_repeats(const struct buffer *all, size_t *next, int pid)
{
    const struct repeat *items = BUFFER_ITEMS(all, struct repeat);
    const size_t first = *next;
    while (*next < BUFFER_COUNT(all, struct repeat) && items[*next].pid == pid)
        ++*next;
    return (struct repeats){*next > first ? items + first : NULL, *next - first};
}

/* A copy that is folded into the entry `first`. */
struct later_copy {
    int64_t position;
    uint32_t first;
};

static bool lies_lower(const void *a, const void *b)
{
    return ((const struct later_copy *)a)->position < ((const struct later_copy *)b)->position;
}

/* Moves the lowest copy of each cell to the cell's first entry, and lists the others in order. */
static void order_copies(int64_t *positions, struct repeats repeats, struct later_copy *later)
{
    for (size_t i = 0; i < repeats.count; i++) {
        const struct repeat *repeat = &repeats.items[i];
        const int64_t own = positions[repeat->entry];
        const int64_t first = positions[repeat->first];
        positions[repeat->first] = own < first ? own : first;
        later[i] = (struct later_copy){own < first ? first : own, repeat->first};
    }
    sort_items(later, repeats.count, sizeof *later, lies_lower);
}

static void read_positions(const struct index_pattern *pattern, struct move_range moves,
                           int64_t *positions)
{
    EACH_MOVE (pattern, moves, move) {
        for (size_t i = 0; i < move->count; i++)
            *positions++ = (int64_t)cell_of(pattern, move, i, SIDE_ARRAY);
    }
}

/* `moves` belongs to `folding`. It gets the entries that are no repeats, and then any copies that
 * are folded into them. */
static bool add_moves(struct list_scratch *scratch, const struct index_pattern *pattern,
                      const struct index_peer *peer, enum cell_role role, struct repeats repeats,
                      struct index_pattern *folding, struct move_range *moves)
{
    const size_t count = peer->cells[role];
    if (count == 0)
        return true;
    if (!reserve_with_slack(&scratch->entries[0], count * sizeof(int64_t)) ||
        !reserve_with_slack(&scratch->entries[1], repeats.count * sizeof(struct later_copy)))
        return false;
    int64_t *positions = BUFFER_ITEMS(&scratch->entries[0], int64_t);
    struct later_copy *later = BUFFER_ITEMS(&scratch->entries[1], struct later_copy);
    read_positions(pattern, peer->moves[role], positions);
    if (role == COPIES)
        order_copies(positions, repeats, later);
    for (size_t i = 0, start = 0; i <= repeats.count; i++) {
        const size_t end = i < repeats.count ? repeats.items[i].entry : count;
        rdmai_pattern_add_cells(folding, moves, role == TARGETS ? MOVE_FOLDS : 0, positions + start,
                                end - start, (uint32_t)start);
        start = end + 1;
    }
    for (size_t i = 0; role == COPIES && i < repeats.count; i++)
        rdmai_pattern_add_cell(folding, moves, MOVE_FOLDS, (uint64_t)later[i].position,
                               later[i].first);
    return !folding->failed;
}

rdma_status_t rdmai_lists_fold_repeats(struct list_plan *plan, const struct index_pattern *pattern,
                                       struct list_tables *tables)
{
    struct index_pattern *folding = &tables->folding;
    size_t next[2] = {0};
    if (!has_repeats(tables))
        return RDMA_SUCCESS;
    rdmai_pattern_clear(folding);
    EACH_PEER (pattern, peer) {
        const bool is_self = peer->endpoint == NO_ENDPOINT;
        struct repeats repeats[2];
        repeats[COPIES] = seek_repeats(&tables->repeats[COPIES], &next[COPIES], peer->pid);
        repeats[TARGETS] = is_self
                               ? repeats[COPIES]
                               : seek_repeats(&tables->repeats[TARGETS], &next[TARGETS], peer->pid);
        struct index_peer *added = rdmai_pattern_add_peer(folding, peer->pid, is_self);
        for (enum cell_role role = COPIES; role <= TARGETS; role++) {
            if (!added || !add_moves(&plan->scratch, pattern, peer, role, repeats[role], folding,
                                     &added->moves[role]))
                return no_memory_for_lists(plan);
            added->cells[role] = peer->cells[role];
        }
    }
    return RDMA_SUCCESS;
}
