/* Draws boxes. The sources are pieces of one domain, so that no two have a position in common. */
#include "pattern.h"

#include <inttypes.h>
#include <stdio.h>

#define PIECES_MAX 64
#define BOXES_MAX 1024
#define LANES_MAX 3
#define FAR ((int64_t)1 << 62)

enum side { SOURCE, TARGET };

/* Until number_arrays(), a box's `array` is its block, and its `offset` is from the block's start.
 */
struct entry {
    rdma_box_t box;
    enum side side;
    int pid;
};

/* A block's cells are dealt out to its lanes in turn, so boxes in different lanes interleave. Each
 * side fills a lane from its start. */
struct block_use {
    size_t lanes, end[LANES_MAX][2];
};

/* Room for boxes, from cell `start` of a lane on. */
struct spot {
    int pid, block;
    size_t lane, start;
};

static struct drawing {
    struct pattern *pattern;
    uint64_t state;
    int ndims;
    int64_t period[RDMA_MAX_DIMS];
    rdma_box_t domain;
    size_t axes[RDMA_MAX_DIMS]; /* in a random order */
    size_t cells;
    bool tidy; /* no gaps, lanes or halves, so that rows are long */
    int idle;  /* a pid without boxes, or -1 */
    struct block_use uses[PATTERN_PROCS_MAX][BLOCKS];
    struct entry entries[BOXES_MAX];
    size_t count;
} d;

static size_t below(size_t bound)
{
    return draw(&d.state, bound);
}

static bool one_in(size_t count)
{
    return below(count) == 0;
}

static int64_t between(int64_t least, int64_t most)
{
    return least + (int64_t)below((size_t)most - (size_t)least + 1);
}

static size_t cells_of(const rdma_box_t *box)
{
    size_t cells = 1;
    for (int i = 0; i < d.ndims; i++)
        cells *= box->count[i];
    return cells;
}

static int64_t modulo(int64_t position, int64_t period)
{
    const int64_t rest = position % period;
    return rest < 0 ? rest + period : rest;
}

static void draw_axis(int i)
{
    const int64_t extent = (int64_t)d.domain.count[i], margin = 8 * extent + 64;
    const int64_t periods[] = {0, 0, 0, extent, extent, extent, extent + between(1, 3), FAR};
    const int64_t period = d.period[i] = periods[below(COUNT_OF(periods))];
    const int64_t limit = (period ? FAR : INT64_MAX) - margin;
    const int64_t origins[] = {0, 0, 0, -extent / 2, between(-50, 50), 1LL << 32, limit, -limit};
    d.domain.first[i] = origins[below(COUNT_OF(origins))];
}

/* The domain has at least `least` cells along the first two of `axes`. */
static void start_drawing(uint64_t seed, size_t cells, int ndims, size_t least)
{
    d = (struct drawing){.pattern = new_pattern(seed), .state = scramble(seed), .cells = cells};
    d.ndims = ndims;
    d.tidy = one_in(3);
    d.idle = -1;
    shuffle(&d.state, d.axes, (size_t)ndims);
    for (int i = 0; i < ndims; i++)
        d.domain.count[d.axes[i]] = i < 2 ? least : 1;
    while (cells_of(&d.domain) < cells / 2) {
        size_t *count = &d.domain.count[below((size_t)ndims)];
        *count += 1 + below(*count);
    }
    for (int i = 0; i < ndims; i++)
        draw_axis(i);
    for (int pid = 0; pid < nprocs; pid++) {
        for (int block = 0; block < BLOCKS; block++)
            d.uses[pid][block].lanes = d.tidy || !one_in(3) ? 1 : 2 + below(LANES_MAX - 1);
    }
}

static int draw_pid(void)
{
    const int pid = (int)below((size_t)nprocs);
    return pid == d.idle ? (pid + 1) % nprocs : pid;
}

/* A spot that no other box of this side has. If it is not `apart`, the other side's may. */
static struct spot draw_spot(int pid, enum side side, bool apart)
{
    struct spot spot = {.pid = pid, .block = (int)below(1 + below(BLOCKS))};
    const struct block_use *use = &d.uses[pid][spot.block];
    spot.lane = below(use->lanes);
    spot.start = max_size(use->end[spot.lane][side], apart ? use->end[spot.lane][!side] : 0);
    spot.start += d.tidy ? 0 : below(3);
    return spot;
}

/* Gives a box strides and an offset at the spot. */
static void lay_out(rdma_box_t *box, struct spot spot, enum side side)
{
    struct block_use *use = &d.uses[spot.pid][spot.block];
    const bool plain = one_in(2), flips = one_in(3), gaps = !d.tidy && one_in(2);
    size_t order[RDMA_MAX_DIMS], span = 1, offset = spot.start;
    shuffle(&d.state, order, (size_t)d.ndims);
    for (size_t turn = 0; turn < (size_t)d.ndims; turn++) {
        const size_t i = plain ? turn : order[turn], step = span + (gaps && one_in(3));
        const bool flipped = flips && one_in(2);
        box->stride[i] = (flipped ? -1 : 1) * (ptrdiff_t)(step * use->lanes);
        offset += flipped ? (box->count[i] - 1) * step : 0;
        if (box->count[i] > 1)
            d.pattern->cases |= (flipped ? CASE(FLIPPED) : 0) | (i != turn ? CASE(PERMUTED) : 0) |
                                (step > span ? CASE(GAPS) : 0);
        span += (box->count[i] - 1) * step;
    }
    box->array = spot.block;
    box->offset = offset * use->lanes + spot.lane;
    use->end[spot.lane][side] = max_size(use->end[spot.lane][side], spot.start + span);
    size_t *cells = &d.pattern->processes[spot.pid].cells[spot.block];
    *cells = max_size(*cells, (spot.start + span - 1) * use->lanes + spot.lane + 1);
    if (spot.lane > 0 && spot.start < use->end[0][side] && span > 1)
        d.pattern->cases |= CASE(INTERLEAVED);
}

/* Leaves the first `count` steps along an axis in the box, and gives the others. */
static rdma_box_t cut(rdma_box_t *box, size_t axis, size_t count)
{
    rdma_box_t rest = *box;
    box->count[axis] = count;
    rest.count[axis] -= count;
    rest.first[axis] += (int64_t)count;
    rest.offset += count * (size_t)rest.stride[axis];
    return rest;
}

/* Adds a box, with what means nothing varied: whole periods, and the stride of a single step. */
static void add_whole(rdma_box_t box, int pid, enum side side)
{
    for (int i = 0; i < d.ndims; i++) {
        if (d.period[i] && one_in(3))
            box.first[i] +=
                d.period[i] * (one_in(2) ? between(-1, 1) : between(-1, 1) * (FAR / d.period[i]));
        if (box.count[i] == 1 && one_in(2))
            box.stride[i] = one_in(2) ? 0 : between(-1000, 1000);
    }
    EXPECT(d.count < BOXES_MAX, "too many boxes");
    d.entries[d.count++] = (struct entry){box, side, pid};
}

/* Some boxes become two whose rows interleave. Two such targets may have the same positions. */
static void add_box(rdma_box_t box, int pid, enum side side)
{
    const size_t axis = below((size_t)d.ndims);
    if (!d.tidy && box.count[axis] > 1 && one_in(4)) {
        rdma_box_t rest = cut(&box, axis, 1 + below(box.count[axis] - 1));
        if (side == TARGET && one_in(2))
            rest.first[axis] = box.first[axis];
        add_whole(rest, pid, side);
    }
    add_whole(box, pid, side);
}

static void place(rdma_box_t box, struct spot spot, enum side side)
{
    lay_out(&box, spot, side);
    add_box(box, spot.pid, side);
}

/* Cuts the domain into about `wanted` pieces, and gives their number. */
static size_t draw_pieces(rdma_box_t *pieces, size_t wanted)
{
    size_t count = 1;
    pieces[0] = d.domain;
    for (size_t turn = 0; turn < 8 * wanted && count < wanted; turn++) {
        rdma_box_t *piece = &pieces[below(count)];
        const size_t axis = below((size_t)d.ndims);
        if (piece->count[axis] > 1)
            pieces[count++] = cut(piece, axis, 1 + below(piece->count[axis] - 1));
    }
    return count;
}

/* The source is the interior of a block, and the target is the block with its ghosts. */
static void add_with_ghosts(rdma_box_t interior, struct spot spot)
{
    rdma_box_t whole = interior;
    const size_t depth = one_in(4) ? 5 : 1 + below(2);
    const size_t start = below((size_t)d.ndims);
    for (size_t turn = 0; turn < (size_t)d.ndims && cells_of(&whole) <= d.cells; turn++) {
        const size_t i = (start + turn) % (size_t)d.ndims, low = below(depth + 1);
        whole.first[i] -= (int64_t)low;
        whole.count[i] += low + below(depth + 1);
    }
    lay_out(&whole, spot, TARGET);
    size_t *end = d.uses[spot.pid][spot.block].end[spot.lane];
    end[SOURCE] = end[TARGET];
    interior.array = whole.array;
    interior.offset = whole.offset;
    for (int i = 0; i < d.ndims; i++) {
        interior.stride[i] = whole.stride[i];
        interior.offset += (size_t)((interior.first[i] - whole.first[i]) * whole.stride[i]);
    }
    add_box(interior, spot.pid, SOURCE);
    add_box(whole, spot.pid, TARGET);
}

enum style { ALONE, WITH_GHOSTS, REORDERED, SHIFTED, STYLES };

/* The last two styles put a target of the same shape, with other strides, on top of the source. */
static void add_source(rdma_box_t piece, enum style style)
{
    struct spot spot = draw_spot(draw_pid(), SOURCE, true);
    if (style == WITH_GHOSTS) {
        add_with_ghosts(piece, spot);
        return;
    }
    if (style == ALONE && d.pattern->forwards_only)
        spot.start = 0;
    place(piece, spot, SOURCE);
    if (style == SHIFTED)
        piece.first[below((size_t)d.ndims)] += between(-2, 2);
    if (style != ALONE)
        place(piece, spot, TARGET);
}

static void add_any_target(void)
{
    rdma_box_t box = {0};
    for (int i = 0; i < d.ndims; i++) {
        const size_t extent = d.domain.count[i];
        box.count[i] = one_in(3) ? extent : 1 + below(one_in(4) ? 2 * extent + 2 : extent);
        box.first[i] = d.domain.first[i];
        if (one_in(2))
            box.first[i] += between(1 - (int64_t)box.count[i], (int64_t)extent - 1);
    }
    while (cells_of(&box) > d.cells) {
        size_t *count = &box.count[below((size_t)d.ndims)];
        *count -= *count / 2;
    }
    place(box, draw_spot(draw_pid(), TARGET, !one_in(3)), TARGET);
}

/* Its other members would be wrong in any other box. */
static void add_empty_box(void)
{
    rdma_box_t box = d.domain;
    box.count[below((size_t)d.ndims)] = 0;
    box.offset = one_in(2) ? 0 : 1000000;
    add_whole(box, (int)below((size_t)nprocs), one_in(2) ? SOURCE : TARGET);
    d.pattern->cases |= CASE(EMPTY);
}

static size_t lowest_offset(const rdma_box_t *box)
{
    size_t offset = box->offset;
    for (int i = 0; i < d.ndims; i++)
        offset += box->stride[i] < 0 ? (box->count[i] - 1) * (size_t)box->stride[i] : 0;
    return offset;
}

/* Gives each block an index, and some a second one, in any order and with NULL in between. */
static void number_arrays(int pid)
{
    struct process *process = &d.pattern->processes[pid];
    size_t indices[ARRAYS_MAX], shifts[BLOCKS];
    const size_t aliases = one_in(4) ? BLOCKS : 0;
    shuffle(&d.state, indices, BLOCKS + aliases + below(2));
    for (int i = 0; i < ARRAYS_MAX; i++)
        process->arrays[i].block = -1;
    for (int block = 0; block < BLOCKS; block++)
        shifts[block] = one_in(2) ? 0 : below(8);
    for (struct entry *entry = d.entries; entry < d.entries + d.count; entry++) {
        rdma_box_t *box = &entry->box;
        const int block = box->array;
        if (entry->pid != pid || cells_of(box) == 0)
            continue;
        const bool alias = aliases && lowest_offset(box) >= shifts[block] && one_in(2);
        box->array = (int)indices[block + (alias ? BLOCKS : 0)];
        process->arrays[box->array] = (struct array){block, alias ? shifts[block] : 0};
        box->offset -= process->arrays[box->array].shift;
        if (process->narrays <= box->array)
            process->narrays = box->array + 1;
    }
    if (process->narrays == 0)
        d.pattern->cases |= CASE(IDLE_PROCESS);
    process->narrays += process->narrays < ARRAYS_MAX && one_in(4);
    for (int i = 0; i < process->narrays; i++) {
        for (int j = 0; j < i; j++) {
            if (process->arrays[i].block == process->arrays[j].block)
                d.pattern->cases |= process->arrays[i].block < 0 ? CASE(NULL_ARRAY) : CASE(ALIASES);
        }
    }
}

/* The model of a box plan: finds the cell of a source that has a position. */
static bool find_in(const struct entry *source, const int64_t *position, struct cell *cell)
{
    const rdma_box_t *box = &source->box;
    *cell = (struct cell){source->pid, box->array, box->offset};
    for (int i = 0; i < d.ndims; i++) {
        const int64_t period = d.period[i];
        const size_t steps =
            period ? (size_t)modulo(modulo(position[i], period) - modulo(box->first[i], period),
                                    period)
                   : (size_t)position[i] - (size_t)box->first[i];
        if (steps >= box->count[i])
            return false;
        cell->offset += steps * (size_t)box->stride[i];
    }
    return source->side == SOURCE;
}

static void link_target(const struct entry *target)
{
    const rdma_box_t *box = &target->box;
    const struct entry *source = d.entries;
    bool stays = false, moves = false;
    for (size_t index = 0, cells = cells_of(box); index < cells; index++) {
        struct cell copy = {target->pid, box->array, box->offset}, owner;
        int64_t position[RDMA_MAX_DIMS];
        for (size_t i = 0, rest = index; i < (size_t)d.ndims; rest /= box->count[i++]) {
            position[i] = box->first[i] + (int64_t)(rest % box->count[i]);
            copy.offset += rest % box->count[i] * (size_t)box->stride[i];
        }
        size_t tried = 0; /* starting with the source of the last cell */
        for (; tried < d.count && !find_in(source, position, &owner); tried++)
            source = source + 1 < d.entries + d.count ? source + 1 : d.entries;
        if (tried == d.count)
            d.pattern->cases |= CASE(NO_SOURCE);
        else if (!add_link(d.pattern, owner, copy))
            stays = true;
        else if (owner.pid == copy.pid && owner.array == copy.array)
            moves |= memcmp(source->box.stride, box->stride, sizeof box->stride) != 0 &&
                     source->box.offset == box->offset;
    }
    d.pattern->cases |= stays && moves ? CASE(DIAGONAL) : 0;
}

static void note_cases(const struct entry *entry)
{
    const rdma_box_t *box = &entry->box;
    for (int i = 0; i < d.ndims; i++) {
        const int64_t first = box->first[i], count = (int64_t)box->count[i], period = d.period[i];
        d.pattern->cases |= (first < 0 ? CASE(NEGATIVE) : 0) | (first > FAR / 2 ? CASE(HUGE) : 0);
        if (period && count > period)
            d.pattern->cases |= CASE(BEYOND_PERIOD);
        if (period && entry->side == SOURCE && modulo(first, period) + count > period)
            d.pattern->cases |= CASE(STRADDLES_PERIOD);
    }
}

static void print_entry(const struct entry *entry)
{
    const rdma_box_t *box = &entry->box;
    const struct array *array = &d.pattern->processes[entry->pid].arrays[box->array];
    printf("pid %d: %s in array %d (block %d + %zu) at %zu:", entry->pid,
           entry->side == SOURCE ? "source" : "target", box->array, array->block, array->shift,
           box->offset);
    for (int i = 0; i < d.ndims; i++)
        printf(" [first %" PRId64 " mod %" PRId64 ", count %zu, stride %td]", box->first[i],
               d.period[i], box->count[i], box->stride[i]);
    printf("\n");
    fflush(stdout);
}

/* Lists this process's boxes, in any order. */
static void describe(void)
{
    rdma_box_t *boxes = d.pattern->storage = must_allocate((d.count + 1) * sizeof *boxes);
    size_t order[BOXES_MAX], counts[2] = {0};
    shuffle(&d.state, order, d.count);
    for (enum side side = SOURCE; side <= TARGET; side++) {
        for (size_t i = 0; i < d.count; i++) {
            const struct entry *entry = &d.entries[order[i]];
            if (entry->side == side && me == 0 && getenv("TEST_PRINT"))
                print_entry(entry);
            if (entry->side == side && entry->pid == me)
                boxes[counts[SOURCE] + counts[TARGET]] = entry->box, counts[side]++;
        }
    }
    d.pattern->boxes = (rdma_boxes_t){.ndims = d.ndims,
                                      .nsources = counts[SOURCE],
                                      .ntargets = counts[TARGET],
                                      .sources = counts[SOURCE] ? boxes : NULL,
                                      .targets = counts[TARGET] ? boxes + counts[SOURCE] : NULL,
                                      .narrays = d.pattern->processes[me].narrays};
    memcpy(d.pattern->boxes.period, d.period, sizeof d.period);
}

static struct pattern *finish_drawing(void)
{
    for (int pid = 0; pid < nprocs; pid++)
        number_arrays(pid);
    for (size_t i = 0; i < d.count; i++) {
        note_cases(&d.entries[i]);
        if (d.entries[i].side == TARGET)
            link_target(&d.entries[i]);
    }
    d.pattern->cases |= CASE(ONE_DIMENSION) << (d.ndims - 1);
    d.pattern->cases |= d.count > PIECES_MAX ? CASE(MANY_BOXES) : 0;
    finish_links(d.pattern);
    describe();
    return d.pattern;
}

struct pattern *draw_boxes(uint64_t seed, size_t cells)
{
    static const int dimensions[] = {1, 2, 3, 4, 5, 6, 2, 3};
    rdma_box_t pieces[PIECES_MAX];
    start_drawing(seed, cells, dimensions[seed % COUNT_OF(dimensions)], 1);
    if (nprocs > 1 && one_in(4))
        d.idle = (int)below((size_t)nprocs);
    d.pattern->forwards_only = one_in(12);
    const size_t most = one_in(6) ? PIECES_MAX : 2 * (size_t)nprocs + 1;
    const size_t style = below(STYLES + 2), holes = one_in(3);
    for (size_t i = 0, count = draw_pieces(pieces, 1 + below(most)); i < count; i++) {
        if (!holes || !one_in(4))
            add_source(pieces[i], (enum style)(style < STYLES ? style : below(STYLES)));
    }
    if (style == ALONE || one_in(4)) {
        const bool apart = one_in(2);
        for (size_t i = 0, count = draw_pieces(pieces, 1 + below(most)); i < count; i++)
            place(pieces[i], draw_spot(draw_pid(), TARGET, apart), TARGET);
    }
    for (size_t count = one_in(2) ? 0 : below(6); count > 0; count--)
        add_any_target();
    while (one_in(3))
        add_empty_box();
    return finish_drawing();
}

struct pattern *draw_transpose(uint64_t seed, size_t cells)
{
    start_drawing(seed, cells, 2 + (int)(seed % 3), (size_t)nprocs);
    const bool in_place = one_in(4);
    for (enum side side = SOURCE; side <= TARGET; side++) {
        const size_t axis = d.axes[side];
        rdma_box_t rest = d.domain;
        for (int pid = 0; pid < nprocs; pid++) {
            rdma_box_t pencil = rest;
            rest = cut(&pencil, axis, pencil.count[axis] / (size_t)(nprocs - pid));
            place(pencil, (struct spot){.pid = pid, .block = in_place ? 0 : (int)side}, side);
        }
    }
    return finish_drawing();
}
