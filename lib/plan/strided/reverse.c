#include "plan/strided/reverse.h"

#include "layout/transpose.h"
#include "plan/strided/sweeps.h"

#include <stdlib.h>

/* ---- Cells with several copies in one message ---- */

/* A cell of a piece, whose source the message may have more than once. */
struct repeated_cell {
    size_t source; /* its offset */
    size_t slot;
    size_t piece; /* among the peer's */

    /* The place of the copy. The owner does not know it, and has zeros. */
    int array;
    size_t target;

    /* The copies of a cell are folded by rank, into the slot of the first. */
    size_t rank;
    size_t first_slot, first_piece;
    bool sent; /* its slot is the one that the owner takes */
};

/* Works on one side of one endpoint at a time. */
struct repeat_finder {
    struct strided_plan *plan;
    size_t endpoint;
    enum piece_side side;
    size_t first_intake; /* of the endpoint's */
    struct buffer footprints;
    struct buffer cells; /* those of earlier clusters that do repeat, and then this cluster's */
    struct sweep_builder sweeps;
};

struct cell_walk {
    struct block_walk blocks;
    size_t within;
};

/* Returns the offset of the walk's cell, and steps to the next. */
static size_t take_cell(const struct piece_end *end, size_t cell_size, struct cell_walk *walk)
{
    const size_t offset = end->offset + (size_t)walk->blocks.offset + walk->within;
    walk->within += cell_size;
    if (walk->within == end->layout.block) {
        walk->within = 0;
        walk->blocks.ended = !next_block(&end->layout, 0, &walk->blocks);
    }
    return offset;
}

static bool list_cells(struct repeat_finder *finder, const struct footprint *footprint,
                       const struct cell_map *repeats)
{
    const struct plan_piece *piece = footprint->piece;
    struct repeated_cell cell = {.slot = piece->packed, .piece = footprint->number};
    struct cell_walk sources = {0}, targets = {0};
    for (; !sources.blocks.ended; cell.slot += repeats->cell_size) {
        cell.source = take_cell(&piece->source, repeats->cell_size, &sources);
        if (finder->side == SIDE_TARGET) {
            cell.array = piece->target.array;
            cell.target = take_cell(&piece->target, repeats->cell_size, &targets);
        }
        if (map_has(repeats, cell.source) && !buffer_append(&finder->cells, &cell, sizeof cell))
            return false;
    }
    return true;
}

static int by_source_and_target(const void *first, const void *second)
{
    const struct repeated_cell *a = first, *b = second;
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    if (a->array != b->array)
        return a->array < b->array ? -1 : 1;
    if (a->target != b->target)
        return a->target < b->target ? -1 : 1;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

static bool add_fold(struct repeat_finder *finder, const struct strided_array *array,
                     struct repeated_cell *copies, size_t count)
{
    struct reverse_tables *tables = &finder->plan->reverse;
    struct slot_fold fold = {.first = BUFFER_COUNT(&tables->slots, uint64_t),
                             .count = count,
                             .result = UINT64_MAX,
                             .cell_size = array->cell_size,
                             .endpoint = finder->endpoint,
                             .kind = rdmai_number_kind(array->type),
                             .number_size = (uint32_t)type_size(array->type)};
    if (!buffer_reserve(&tables->folds, sizeof fold) ||
        !buffer_reserve(&tables->slots, count * sizeof(uint64_t)))
        return false;
    for (size_t i = 0; i < count; i++) {
        *BUFFER_PUSH(&tables->slots, uint64_t) = copies[i].slot;
        fold.result = min_size(fold.result, copies[i].slot);
    }
    for (size_t i = 0; i < count; i++)
        copies[i].sent = copies[i].slot == fold.result;
    *BUFFER_PUSH(&tables->folds, struct slot_fold) = fold;
    return true;
}

static bool skip_cell(struct repeat_finder *finder, size_t cell_size,
                      const struct repeated_cell *cell)
{
    struct reverse_tables *tables = &finder->plan->reverse;
    struct intake *intake =
        &BUFFER_ITEMS(&tables->intakes, struct intake)[finder->first_intake + cell->piece];
    if (intake->mask == NO_MASK) {
        const size_t size = round_up(intake->wanted, 64) / 8;
        if (!buffer_reserve(&tables->masks, size))
            return false;
        intake->mask = BUFFER_COUNT(&tables->masks, uint64_t);
        memset(buffer_take(&tables->masks, size), 0, size);
    }
    const size_t bit = (cell->slot - intake->piece->packed) / cell_size;
    BUFFER_ITEMS(&tables->masks, uint64_t)[intake->mask + bit / 64] |= (uint64_t)1 << bit % 64;
    intake->wanted--;
    return true;
}

/* Records what this end does about the copies of one cell. */
static bool add_copies(struct repeat_finder *finder, const struct strided_array *array,
                       struct repeated_cell *copies, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        copies[i].rank = i;
        copies[i].first_slot = copies->slot;
        copies[i].first_piece = copies->piece;
        if (finder->side == SIDE_SOURCE && i > 0 &&
            !skip_cell(finder, array->cell_size, &copies[i]))
            return false;
    }
    return finder->side == SIDE_SOURCE || add_fold(finder, array, copies, count);
}

/* Does that for the cells that are listed from `kept` on, and drops those that do not repeat. */
static bool add_repeats(struct repeat_finder *finder, const struct strided_array *array,
                        size_t kept)
{
    struct repeated_cell *cells = BUFFER_ITEMS(&finder->cells, struct repeated_cell);
    const size_t count = BUFFER_COUNT(&finder->cells, struct repeated_cell);
    qsort(cells + kept, count - kept, sizeof *cells, by_source_and_target);
    for (size_t first = kept, end = kept + 1; first < count; first = end++) {
        while (end < count && cells[end].source == cells[first].source)
            end++;
        if (end - first == 1)
            continue;
        if (!add_copies(finder, array, &cells[first], end - first))
            return false;
        memmove(&cells[kept], &cells[first], (end - first) * sizeof *cells);
        kept += end - first;
    }
    finder->cells.used = kept * sizeof *cells;
    return true;
}

static bool search_cluster(struct repeat_finder *finder, const struct cluster *cluster)
{
    struct cell_map repeats;
    if (!rdmai_find_repeats(cluster, &repeats))
        return true;
    const size_t kept = BUFFER_COUNT(&finder->cells, struct repeated_cell);
    bool listed = true;
    for (const struct footprint *each = cluster->first; listed && each < cluster->end; each++)
        listed = list_cells(finder, each, &repeats);
    free(repeats.bits);
    return listed && add_repeats(finder, array_of(finder->plan, cluster->first->piece), kept);
}

/* ---- The host's sweeps ---- */

static int by_slot(const void *first, const void *second)
{
    const struct repeated_cell *a = first, *b = second;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

/* The cells that are equal in all but their slots tend to form a box. */
static int by_rank_and_pieces(const void *first, const void *second)
{
    const struct repeated_cell *a = first, *b = second;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->first_piece != b->first_piece)
        return a->first_piece < b->first_piece ? -1 : 1;
    return by_slot(a, b);
}

static void sort_cells(struct repeat_finder *finder, int (*order)(const void *, const void *))
{
    if (finder->cells.used > 0)
        qsort(finder->cells.bytes, BUFFER_COUNT(&finder->cells, struct repeated_cell),
              sizeof(struct repeated_cell), order);
}

static const struct plan_piece *piece_at(const struct repeat_finder *finder, size_t number)
{
    return finder->plan->peers[finder->endpoint].pieces[finder->side][number];
}

/* Accumulates a piece, but for some of the `count` cells that are listed for it. The owner's side
 * reads the inbox, and skips the later copies. The other reads the targets, and skips all. */
static void take_piece(struct repeat_finder *finder, const struct plan_piece *piece, size_t listed,
                       size_t count)
{
    const bool directly = finder->side == SIDE_TARGET;
    const size_t cell_size = array_of(finder->plan, piece)->cell_size;
    const struct piece_end *to = &piece->source;
    struct piece_end from = piece->target;
    if (directly) {
        finder->plan->reverse.transposes |= is_transposition(&to->layout, &from.layout);
    } else {
        from = (struct piece_end){.array = to->array, .offset = piece->packed};
        layout_packed(&to->layout, to->layout.block, &from.layout);
    }
    const struct sweep_route route = {
        IN_ARRAY, directly ? IN_ARRAY : IN_INBOX, false, to->array, from.array, finder->endpoint};
    if (count == 0) {
        rdmai_sweeps_add_box(&finder->sweeps, route, to->offset, &to->layout, from.offset,
                             &from.layout);
        return;
    }
    const struct repeated_cell *next = BUFFER_ITEMS(&finder->cells, struct repeated_cell) + listed;
    const struct repeated_cell *end = next + count;
    struct cell_walk to_walk = {0}, from_walk = {0};
    for (size_t slot = piece->packed; !to_walk.blocks.ended; slot += cell_size) {
        const size_t to_cell = take_cell(to, cell_size, &to_walk);
        const size_t from_cell = take_cell(&from, cell_size, &from_walk);
        const bool repeated = next < end && next->slot == slot;
        if (!repeated || (!directly && next->rank == 0))
            rdmai_sweeps_add_cell(&finder->sweeps, to_cell, from_cell, cell_size);
        next += repeated;
    }
    rdmai_sweeps_flush(&finder->sweeps, route);
}

static void take_pieces(struct repeat_finder *finder, enum sweep_list list)
{
    const struct repeated_cell *cells = BUFFER_ITEMS(&finder->cells, struct repeated_cell);
    const size_t count = BUFFER_COUNT(&finder->cells, struct repeated_cell);
    const size_t npieces = finder->plan->peers[finder->endpoint].npieces[finder->side];
    sort_cells(finder, by_slot);
    rdmai_sweeps_settle(&finder->sweeps, &finder->plan->reverse.sweeps[list]);
    for (size_t i = 0, first = 0, end = 0; i < npieces; i++, first = end) {
        while (end < count && cells[end].piece == i)
            end++;
        take_piece(finder, piece_at(finder, i), first, end - first);
    }
}

/* What is done with a copy of a repeated cell. The total is in the slot of the first copy. */
enum fold_move {
    SLOT_TO_TOTAL,   /* accumulates each later copy */
    TOTAL_TO_SLOT,   /* then copies the total to where the owner takes it */
    TARGET_TO_TOTAL, /* without packing, copies the first copy and accumulates the others */
    TOTAL_TO_SOURCE  /* then accumulates the total */
};

/* Adds the cell if the move applies to it, and returns the route. */
static struct sweep_route add_move(struct repeat_finder *finder, const struct repeated_cell *cell,
                                   enum fold_move move)
{
    struct sweep_builder *sweeps = &finder->sweeps;
    const size_t size = finder->plan->arrays[cell->array].cell_size;
    struct sweep_route route = {IN_OUTBOX,   IN_OUTBOX,   move == TOTAL_TO_SLOT,
                                cell->array, cell->array, finder->endpoint};
    if (move == SLOT_TO_TOTAL && cell->rank > 0) {
        rdmai_sweeps_add_cell(sweeps, cell->first_slot, cell->slot, size);
    } else if (move == TOTAL_TO_SLOT && cell->rank > 0 && cell->sent) {
        rdmai_sweeps_add_cell(sweeps, cell->slot, cell->first_slot, size);
    } else if (move == TARGET_TO_TOTAL) {
        route.from = IN_ARRAY;
        route.copies = cell->rank == 0;
        rdmai_sweeps_add_cell(sweeps, cell->first_slot, cell->target, size);
    } else if (move == TOTAL_TO_SOURCE && cell->rank == 0) {
        route.to = IN_ARRAY;
        route.from = IN_INBOX;
        route.to_array = piece_at(finder, cell->piece)->source.array;
        rdmai_sweeps_add_cell(sweeps, cell->source, cell->slot, size);
    }
    return route;
}

/* The cells are sorted by rank and pieces. Each rank runs after the one before it. */
static void add_moves(struct repeat_finder *finder, enum sweep_list list, enum fold_move move)
{
    const struct repeated_cell *cells = BUFFER_ITEMS(&finder->cells, struct repeated_cell);
    const size_t count = BUFFER_COUNT(&finder->cells, struct repeated_cell);
    for (size_t i = 0; i < count; i++) {
        const struct repeated_cell *cell = &cells[i], *next = cell + 1;
        if (i == 0 || cell->rank != cells[i - 1].rank)
            rdmai_sweeps_settle(&finder->sweeps, &finder->plan->reverse.sweeps[list]);
        const struct sweep_route route = add_move(finder, cell, move);
        if (i + 1 == count || next->rank != cell->rank || next->piece != cell->piece ||
            next->first_piece != cell->first_piece)
            rdmai_sweeps_flush(&finder->sweeps, route);
    }
}

static void add_sweeps(struct repeat_finder *finder)
{
    const int pid = finder->plan->halo.channel.endpoints.items[finder->endpoint].pid;
    const int own_pid = finder->plan->halo.ctx->job.pid;
    const bool own = pid == own_pid;
    if (finder->side == SIDE_SOURCE) {
        take_pieces(finder, own ? TAKE_OWN_PACKED : pid < own_pid ? TAKE_LOWER : TAKE_HIGHER);
        return;
    }
    if (own)
        take_pieces(finder, TAKE_OWN_DIRECTLY);
    sort_cells(finder, by_rank_and_pieces);
    add_moves(finder, own ? FOLD_OWN_PACKED : FOLD_SENT, SLOT_TO_TOTAL);
    add_moves(finder, own ? FOLD_OWN_PACKED : FOLD_SENT, TOTAL_TO_SLOT);
    if (own) {
        add_moves(finder, FOLD_OWN_DIRECTLY, TARGET_TO_TOTAL);
        add_moves(finder, TAKE_OWN_DIRECTLY, TOTAL_TO_SOURCE);
    }
}

/* ---- The tables ---- */

static bool add_intake(struct repeat_finder *finder, const struct plan_piece *piece)
{
    struct buffer *intakes = &finder->plan->reverse.intakes;
    if (!buffer_reserve(intakes, sizeof(struct intake)))
        return false;
    *BUFFER_PUSH(intakes, struct intake) = (struct intake){
        piece, finder->endpoint, NO_MASK,
        layout_total(&piece->source.layout) / array_of(finder->plan, piece)->cell_size};
    return true;
}

static bool search_message(struct repeat_finder *finder)
{
    const struct strided_peer *peer = &finder->plan->peers[finder->endpoint];
    finder->first_intake = BUFFER_COUNT(&finder->plan->reverse.intakes, struct intake);
    buffer_clear(&finder->footprints);
    buffer_clear(&finder->cells);
    for (size_t i = 0; i < peer->npieces[finder->side]; i++) {
        const struct plan_piece *piece = peer->pieces[finder->side][i];
        if (!rdmai_footprints_add(&finder->footprints, piece, SIDE_SOURCE) ||
            (finder->side == SIDE_SOURCE && !add_intake(finder, piece)))
            return false;
    }
    for (struct cluster cluster = {0};
         rdmai_next_cluster(finder->plan, &finder->footprints, &cluster);) {
        if (!search_cluster(finder, &cluster))
            return false;
    }
    add_sweeps(finder);
    return !finder->sweeps.failed;
}

void rdmai_reverse_free(struct reverse_tables *tables)
{
    rdmai_buffer_free(&tables->folds);
    rdmai_buffer_free(&tables->slots);
    rdmai_buffer_free(&tables->intakes);
    rdmai_buffer_free(&tables->masks);
    for (enum sweep_list list = 0; list < SWEEP_LIST_COUNT; list++)
        rdmai_buffer_free(&tables->sweeps[list]);
    *tables = (struct reverse_tables){0};
}

static rdma_status_t make_tables(struct strided_plan *plan)
{
    struct repeat_finder finder = {.plan = plan};
    bool made = true;
    for (; made && finder.endpoint < plan->halo.channel.endpoints.count; finder.endpoint++) {
        for (finder.side = SIDE_SOURCE; made && finder.side <= SIDE_TARGET; finder.side++)
            made = search_message(&finder);
    }
    rdmai_buffer_free(&finder.footprints);
    rdmai_buffer_free(&finder.cells);
    rdmai_buffer_free(&finder.sweeps.boxes);
    plan->reverse.ready = true;
    rdma_status_t status = RDMA_SUCCESS;
    if (!made)
        status = HALO_FAIL(&plan->halo, RDMA_ERR_NO_MEMORY,
                           "no memory for the tables of a reverse exchange");
    else if (plan->halo.device.prepared)
        status = rdmai_strided_prepare(&plan->halo);
    if (status) {
        rdmai_reverse_free(&plan->reverse);
        plan->halo.device.prepared &= !made;
    }
    return status;
}

rdma_status_t rdmai_strided_set_op(rdma_halo_t *halo, rdma_op_t op)
{
    struct strided_plan *plan = (struct strided_plan *)halo;
    if (op != RDMA_OP_COPY && !plan->reverse.ready)
        TRY(make_tables(plan));
    rdmai_strided_set_lengths(plan, op != RDMA_OP_COPY);
    return RDMA_SUCCESS;
}
