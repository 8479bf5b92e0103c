#include "plan/strided/reverse.h"

#include <stdlib.h>

/* ---- The tables ---- */

/* A cell of a piece, whose source the message may have more than once. */
struct repeated_cell {
    size_t source; /* its offset */
    size_t slot;
    size_t piece; /* among the peer's */

    /* The place of the copy. The owner does not know it, and has zeros. */
    int array;
    size_t target;
};

/* Works on one side of one endpoint at a time. */
struct repeat_finder {
    struct strided_plan *plan;
    size_t endpoint;
    enum piece_side side;
    size_t first_intake; /* of the endpoint's */
    struct buffer footprints, cells;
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
                     const struct repeated_cell *copies, size_t count)
{
    struct reverse_tables *tables = &finder->plan->reverse;
    struct slot_fold fold = {.first = BUFFER_COUNT(&tables->slots, uint64_t),
                             .count = count,
                             .result = UINT64_MAX,
                             .cell_size = array->cell_size,
                             .endpoint = (uint32_t)finder->endpoint,
                             .type = array->type,
                             .kind = rdmai_number_kind(array->type),
                             .number_size = (uint32_t)type_size(array->type)};
    if (!buffer_reserve(&tables->folds, sizeof fold) ||
        !buffer_reserve(&tables->slots, count * sizeof(uint64_t)))
        return false;
    for (size_t i = 0; i < count; i++) {
        *BUFFER_PUSH(&tables->slots, uint64_t) = copies[i].slot;
        fold.result = min_size(fold.result, copies[i].slot);
    }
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

/* Records what this end does about the cells that have been listed. */
static bool add_repeats(struct repeat_finder *finder, const struct strided_array *array)
{
    struct repeated_cell *cells = BUFFER_ITEMS(&finder->cells, struct repeated_cell);
    const size_t count = BUFFER_COUNT(&finder->cells, struct repeated_cell);
    qsort(cells, count, sizeof *cells, by_source_and_target);
    bool added = true;
    for (size_t first = 0, end = 1; added && first < count; first = end++) {
        for (; added && end < count && cells[end].source == cells[first].source; end++)
            added = finder->side == SIDE_TARGET || skip_cell(finder, array->cell_size, &cells[end]);
        if (finder->side == SIDE_TARGET && end - first > 1)
            added = add_fold(finder, array, &cells[first], end - first);
    }
    return added;
}

static bool search_cluster(struct repeat_finder *finder, const struct cluster *cluster)
{
    struct cell_map repeats;
    if (!rdmai_find_repeats(cluster, &repeats))
        return true;
    buffer_clear(&finder->cells);
    bool listed = true;
    for (const struct footprint *each = cluster->first; listed && each < cluster->end; each++)
        listed = list_cells(finder, each, &repeats);
    free(repeats.bits);
    return listed && add_repeats(finder, array_of(finder->plan, cluster->first->piece));
}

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
    return true;
}

void rdmai_reverse_free(struct reverse_tables *tables)
{
    rdmai_buffer_free(&tables->folds);
    rdmai_buffer_free(&tables->slots);
    rdmai_buffer_free(&tables->intakes);
    rdmai_buffer_free(&tables->masks);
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

/* ---- An exchange on the host ---- */

void rdmai_reverse_fold(const struct strided_plan *plan)
{
    BUFFER_EACH (&plan->reverse.folds, const struct slot_fold, fold) {
        const uint64_t *slots = BUFFER_ITEMS(&plan->reverse.slots, uint64_t) + fold->first;
        char *outbox = channel_outbox(&plan->halo.channel, fold->endpoint);
        for (size_t i = 1; i < fold->count; i++)
            rdmai_accumulate(outbox + slots[0], outbox + slots[i], fold->cell_size,
                             (rdma_type_t)fold->type, plan->halo.op);
        if (fold->result != slots[0])
            copy_bytes(outbox + fold->result, outbox + slots[0], fold->cell_size);
    }
}

/* Takes each run of cells whose bits are clear in one call. */
static void accumulate_masked(const struct layout *layout, char *first, const char *packed,
                              const uint64_t *mask, size_t cell_size, struct arithmetic how)
{
    const size_t cells = layout->block / cell_size;
    size_t bit = 0;
    EACH_BLOCK (layout, walk) {
        for (size_t start = 0, end = 0; start < cells; start = ++end) {
            while (end < cells && !bit_is_set(mask, bit + end))
                end++;
            if (end > start)
                rdmai_accumulate(first + walk.offset + start * cell_size,
                                 packed + (bit + start) * cell_size, (end - start) * cell_size,
                                 (rdma_type_t)how.type, (rdma_op_t)how.op);
        }
        bit += cells;
    }
}

void rdmai_reverse_accumulate(const struct strided_plan *plan)
{
    BUFFER_EACH (&plan->reverse.intakes, const struct intake, intake) {
        const struct piece_end *source = &intake->piece->source;
        const struct strided_array *array = &plan->arrays[source->array];
        const struct arithmetic how = {array->type, plan->halo.op};
        char *data = plan->halo.arrays[source->array].host;
        if (!data || intake->wanted == 0)
            continue;
        const char *packed =
            channel_inbox(&plan->halo.channel, intake->endpoint) + intake->piece->packed;
        if (intake->mask == NO_MASK)
            rdmai_accumulate_strided(&source->layout, data + source->offset, packed, how);
        else
            accumulate_masked(&source->layout, data + source->offset, packed,
                              BUFFER_ITEMS(&plan->reverse.masks, uint64_t) + intake->mask,
                              array->cell_size, how);
    }
}
