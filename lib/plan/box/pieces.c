/* Turns a pattern's overlaps into pieces. A cell that is its own source must be in no piece, so an
 * overlap within one array is cut around such cells. */
#include "plan/box/box.h"
#include "plan/strided/strided.h"

#include <inttypes.h>

/* Cutting one overlap may look at this many blocks. A square transposed in place takes about six
 * for each row. */
#define CUT_STEPS_MAX ((size_t)1 << 21)

/* Some cells of an overlap. */
struct overlap_block {
    int64_t count[RDMA_MAX_DIMS];
    int64_t offset[2]; /* of the first, by side */
};

struct piece_maker {
    struct strided_plan *plan;
    int ndims;
    const struct box_part *parts[2]; /* by side */
    size_t steps;
};

static int64_t stride_of(const struct piece_maker *maker, enum piece_side side, int d)
{
    return maker->parts[side]->axes[d].stride;
}

static struct overlap_block whole_overlap(const struct piece_maker *maker)
{
    struct overlap_block block = {.offset = {(int64_t)maker->parts[SIDE_SOURCE]->offset,
                                             (int64_t)maker->parts[SIDE_TARGET]->offset}};
    for (int d = 0; d < maker->ndims; d++) {
        const int64_t start = overlap_start(maker->parts[0], maker->parts[1], d);
        size_t count = SIZE_MAX;
        for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++) {
            const struct part_axis *axis = &maker->parts[side]->axes[d];
            block.offset[side] += (start - axis->first) * axis->stride;
            count = min_size(count, axis->count - (size_t)(start - axis->first));
        }
        block.count[d] = (int64_t)count;
    }
    return block;
}

static void describe_end(const struct piece_maker *maker, const struct overlap_block *block,
                         enum piece_side side, struct piece_end *end)
{
    const size_t cell_size = maker->plan->halo.cell_size;
    end->pid = maker->parts[side]->pid;
    end->offset = (size_t)block->offset[side] * cell_size;
    end->layout.block = cell_size;
    for (int d = 0; d < maker->ndims; d++) {
        if (block->count[d] > 1)
            end->layout.level[end->layout.levels++] = (struct level){
                (uint64_t)block->count[d], stride_of(maker, side, d) * (int64_t)cell_size};
    }
}

/* Adds a piece for each field. */
static rdma_status_t add_block(const struct piece_maker *maker, const struct overlap_block *block)
{
    const struct box_part *source = maker->parts[SIDE_SOURCE], *target = maker->parts[SIDE_TARGET];
    struct plan_piece piece = {0};
    describe_end(maker, block, SIDE_SOURCE, &piece.source);
    describe_end(maker, block, SIDE_TARGET, &piece.target);
    const struct layout_shifts shifts =
        rdmai_layout_order(&piece.target.layout, &piece.source.layout);
    piece.source.offset += (size_t)shifts.from;
    piece.target.offset += (size_t)shifts.to;
    for (int field = 0; field < (int)maker->plan->halo.nfields; field++) {
        piece.source.array = field * source->narrays + source->array;
        piece.target.array = field * target->narrays + target->array;
        TRY(rdmai_strided_add(maker->plan, &piece));
    }
    return RDMA_SUCCESS;
}

/* ---- Cells that are their own sources ---- */

/* A cell's shift is its offset as a target less its offset as a source, so it is 0 for a cell that
 * is its own source. A step along each dimension changes the shift by a fixed amount. */
struct shift_range {
    int64_t lowest, highest;
    bool may_be_zero;
    int widest; /* the dimension that changes it most over the block, or -1 if none does */
};

static int64_t shift_step(const struct piece_maker *maker, int d)
{
    return stride_of(maker, SIDE_TARGET, d) - stride_of(maker, SIDE_SOURCE, d);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b != 0) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static struct shift_range shifts_of(const struct piece_maker *maker,
                                    const struct overlap_block *block)
{
    const int64_t first = block->offset[SIDE_TARGET] - block->offset[SIDE_SOURCE];
    struct shift_range range = {.lowest = first, .highest = first, .widest = -1};
    size_t width = 0, divisor = 0;
    for (int d = 0; d < maker->ndims; d++) {
        const int64_t change = (block->count[d] - 1) * shift_step(maker, d);
        *(change < 0 ? &range.lowest : &range.highest) += change;
        if (change != 0)
            divisor = common_divisor(divisor, stride_length(shift_step(maker, d)));
        if (stride_length(change) > width) {
            width = stride_length(change);
            range.widest = d;
        }
    }
    range.may_be_zero = range.lowest <= 0 && range.highest >= 0 &&
                        (divisor == 0 || stride_length(first) % divisor == 0);
    return range;
}

/* How many layers along the widest dimension go into the first half. Layers at either end whose
 * shifts all have one sign come off together, if they are a fair share of the block. */
static int64_t layers_to_split_off(const struct piece_maker *maker,
                                   const struct overlap_block *block, struct shift_range range)
{
    const int64_t count = block->count[range.widest], step = shift_step(maker, range.widest);
    const int64_t length = (int64_t)stride_length(step);
    const int64_t leading = count - 1 - (step > 0 ? range.highest : -range.lowest) / length;
    const int64_t trailing = count - 1 - (step > 0 ? -range.lowest : range.highest) / length;
    if (leading >= trailing && leading > count / 4)
        return leading;
    return trailing > count / 4 ? count - trailing : count / 2;
}

/* If the block has a cell that is its own source, this adds all its other cells, and sets `*cut`.
 * Halving keeps the pieces as large and as square as they can be, which suits the cache. */
/* NOLINTNEXTLINE(misc-no-recursion): a half has at most three quarters of the cells. */
static rdma_status_t cut_block(struct piece_maker *maker, const struct overlap_block *block,
                               bool *cut)
{
    const struct shift_range range = shifts_of(maker, block);
    *cut = range.may_be_zero;
    if (!range.may_be_zero || range.widest < 0)
        return RDMA_SUCCESS;
    if ((maker->steps += 2) > CUT_STEPS_MAX)
        return HALO_FAIL(&maker->plan->halo, RDMA_ERR_LIMIT,
                         "target box %" PRIu32 " and source box %" PRIu32
                         " of pid %d pass the limit "
                         "of %zu blocks around the cells that are their own sources",
                         maker->parts[SIDE_TARGET]->box, maker->parts[SIDE_SOURCE]->box,
                         maker->parts[SIDE_TARGET]->pid, CUT_STEPS_MAX);

    const int64_t layers = layers_to_split_off(maker, block, range);
    struct overlap_block halves[2] = {*block, *block};
    bool half_cut[2] = {false, false};
    halves[0].count[range.widest] = layers;
    halves[1].count[range.widest] -= layers;
    for (enum piece_side side = SIDE_SOURCE; side <= SIDE_TARGET; side++)
        halves[1].offset[side] += layers * stride_of(maker, side, range.widest);
    TRY(cut_block(maker, &halves[0], &half_cut[0]));
    TRY(cut_block(maker, &halves[1], &half_cut[1]));
    *cut = half_cut[0] || half_cut[1];
    return half_cut[0] != half_cut[1] ? add_block(maker, &halves[half_cut[0]]) : RDMA_SUCCESS;
}

static rdma_status_t add_overlap(struct strided_plan *plan, const struct box_parts *parts,
                                 uint64_t pair)
{
    const struct box_part *source = part_at(parts, low_index(pair));
    const struct box_part *target = part_at(parts, high_index(pair));
    struct piece_maker maker = {plan, parts->ndims, {source, target}, 0};
    const struct overlap_block block = whole_overlap(&maker);
    bool cut = false;
    if (source->pid == target->pid && source->array == target->array)
        TRY(cut_block(&maker, &block, &cut));
    return cut ? RDMA_SUCCESS : add_block(&maker, &block);
}

rdma_status_t rdmai_add_box_pieces(struct strided_plan *plan, const struct box_pattern *pattern)
{
    rdma_halo_t *halo = &plan->halo;
    const size_t narrays = (size_t)pattern->narrays;
    TRY(rdmai_strided_set_arrays(plan, halo->nfields * narrays));
    for (size_t i = 0; i < halo->nfields * narrays; i++)
        halo->arrays[i].size =
            BUFFER_ITEMS(&pattern->lengths, size_t)[i % narrays] * halo->cell_size;
    BUFFER_EACH (&pattern->overlaps, const uint64_t, pair)
        TRY(add_overlap(plan, &pattern->parts, *pair));
    return rdmai_strided_watch_aliases(plan);
}
