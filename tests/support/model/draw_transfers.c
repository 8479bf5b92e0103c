/* Draws one transfer, and says where its pieces lie. */
#include "world.h"

#define BOX_AXES 3
#define BOX_CELLS_MAX 10000

static size_t draw_member(uint64_t *random, size_t set, size_t count)
{
    size_t member = draw(random, count);
    while (!(set >> member & 1))
        member = draw(random, count);
    return member;
}

static bool is_atomic(const struct op *op)
{
    return op->kind == FETCH_OP || op->kind == COMPARE_SWAP;
}

static bool may_reach(int origin, int pid)
{
    return !ends_among_peers() || are_peers(origin, pid);
}

/* A transfer by address names the latest region of `origin` that has this address. This changes the
 * remote side to that region. */
static void resolve(int origin, struct op *op)
{
    const struct place named = world.regions[op->region].on[origin];
    const size_t at = named.start + op->offset;
    for (int index = 0; index < REGIONS; index++) {
        const struct model_region *region = &world.regions[index];
        if (region->on[origin].pool == named.pool &&
            at - region->on[origin].start < region->size[origin] &&
            region->age > world.regions[op->region].age)
            op->region = index;
    }
    op->offset = at - world.regions[op->region].on[origin].start;
}

/* A stride that follows on from the levels below, leaves a gap, overlaps, repeats or runs
 * backwards. */
static ptrdiff_t draw_stride(uint64_t *random, size_t block, size_t span)
{
    const size_t strides[] = {
        span, span, span + draw(random, 100), block, draw(random, span + 1), 3 * span, 0};
    return (ptrdiff_t)strides[draw(random, COUNT_OF(strides))] * (draw(random, 5) ? 1 : -1);
}

/* The bytes that one side covers, around its first block. */
struct side {
    size_t below, above;
};

static bool extend(struct side *side, size_t count, ptrdiff_t stride, size_t start, size_t limit)
{
    *(stride < 0 ? &side->below : &side->above) += (count - 1) * (size_t)labs(stride);
    return side->below <= start && start + side->above <= limit;
}

/* Adds dimensions to a transfer that fits. Now and then the last passes an end of the region. */
static void draw_dims(uint64_t *random, struct op *op, size_t most)
{
    const size_t block = op->size, limit = world.regions[op->region].size[op->pid];
    struct side local = {0, block}, remote = {0, block};
    for (size_t tries = draw(random, RDMA_MAX_DIMS + 1); tries > 0 && !op->refused; tries--) {
        const size_t count = 1 + draw(random, draw(random, 2) ? 3 : 40);
        ptrdiff_t here = draw_stride(random, block, local.below + local.above);
        ptrdiff_t there = draw_stride(random, block, remote.below + remote.above);
        if (draw(random, 4) == 0) /* as in a transpose */
            *(draw(random, 2) ? &here : &there) = (ptrdiff_t)block * (op->ndims ? 1 : 41);
        struct side new_local = local, new_remote = remote;
        const bool inside = extend(&new_remote, count, there, op->offset, limit);
        if (!extend(&new_local, count, here, op->local.start, POOL_SIZE) ||
            op->pieces * count > min_size(most, POOL_SIZE / block) || (!inside && draw(random, 8)))
            continue;
        op->dims[op->ndims++] =
            (rdma_dim_t){count, op->kind == GET ? there : here, op->kind == GET ? here : there};
        op->refused = !inside;
        local = new_local;
        remote = new_remote;
        op->pieces *= count;
    }
}

/* Sets the strides of an array with these extents, whose axes are in a seeded order. Gives its
 * size. */
static size_t draw_strides(uint64_t *random, size_t cell, const size_t *extent, ptrdiff_t *stride)
{
    size_t order[BOX_AXES], size = cell;
    shuffle(random, order, BOX_AXES);
    for (size_t d = 0; d < BOX_AXES; d++) {
        stride[order[d]] = (ptrdiff_t)size;
        size *= extent[order[d]];
    }
    return size;
}

/* Redraws a strided transfer as part of a transpose. All such transfers of a step see a region as
 * the same array, and each takes a slice of that, so they interleave more often than they overlap.
 */
static void draw_box(uint64_t *random, struct op *op)
{
    static const size_t cells[] = {8, 16, 16, 48, 80, 272, 4 * KIB};
    uint64_t common = scramble(world.seed + scramble(world.step));
    const size_t cell = cells[draw(&common, COUNT_OF(cells))];
    const size_t room = min_size(world.regions[op->region].size[op->pid] / cell, BOX_CELLS_MAX);
    size_t extent[BOX_AXES] = {2 + draw(&common, 30), 1 + draw(&common, 12)}, order[BOX_AXES];
    extent[2] = room / extent[0] / extent[1];
    if (extent[2] == 0 || cell % size_of_type(op->type) != 0)
        return;
    ptrdiff_t here[BOX_AXES], there[BOX_AXES];
    draw_strides(&common, cell, extent, there);
    const size_t slices = min_size(2 + draw(&common, 3), extent[0]), slice = draw(random, slices);
    const size_t low = slice * extent[0] / slices;
    extent[0] = (slice + 1) * extent[0] / slices - low;
    *op = (struct op){op->kind,
                      STRIDED,
                      .by_slot = true,
                      .pid = op->pid,
                      .region = op->region,
                      .offset = low * (size_t)there[0],
                      .pieces = extent[0] * extent[1] * extent[2],
                      .size = cell,
                      .type = op->type,
                      .arithmetic = op->arithmetic,
                      .ndims = BOX_AXES,
                      .old.pool = NOWHERE};
    const size_t padded[] = {extent[0] * (1 + draw(random, 2)), extent[1], extent[2]};
    const bool pads = op->pieces * cell <= POOL_SIZE / 2;
    op->local = draw_place(random, draw_strides(random, cell, pads ? padded : extent, here));
    shuffle(random, order, BOX_AXES);
    for (size_t d = 0; d < BOX_AXES; d++) {
        const size_t count = extent[order[d]];
        ptrdiff_t local = here[order[d]], remote = there[order[d]];
        if (draw(random, 5) == 0) {
            op->local.start += (count - 1) * (size_t)local;
            local = -local;
        }
        if (draw(random, 5) == 0) {
            op->offset += (count - 1) * (size_t)remote;
            remote = -remote;
        }
        op->dims[d] =
            (rdma_dim_t){count, op->kind == GET ? remote : local, op->kind == GET ? local : remote};
    }
}

/* A transfer that would pass the end of the region is mostly cut short, or else refused. */
static void draw_position(uint64_t *random, int origin, struct op *op, size_t unit)
{
    const struct model_region *region = &world.regions[op->region];
    op->by_slot |= region->size[origin] == 0;
    op->offset =
        draw_offset(random, op->by_slot ? region->size[op->pid] + 1 : region->size[origin]);
    if (!op->by_slot)
        resolve(origin, op);
    const size_t limit = world.regions[op->region].size[op->pid];
    if (op->offset < limit && op->offset + op->size > limit && !is_atomic(op)) {
        const size_t size = min_size(limit - op->offset + (draw(random, 8) == 0), POOL_SIZE);
        op->size = size - size % unit;
    }
    op->refused = op->size > 0 && op->offset + op->size > limit;
}

static void draw_list(uint64_t *random, int origin, struct op *op, const struct manner *manner)
{
    const bool to_one = manner->target >= 0 || draw(random, 8) == 0;
    for (int pid = 0; pid < nprocs; pid++) {
        if ((to_one ? pid == op->pid : may_reach(origin, pid)) &&
            world.regions[op->region].size[pid] >= op->size)
            op->list.pids |= (uint64_t)1 << pid;
    }
    const size_t count = 1 + draw_size(random, manner->style) / max_size(op->size, 4);
    op->pieces = op->list.pids ? min_size(min_size(count, ELEMENTS_MAX), POOL_SIZE / op->size) : 0;
    op->list.seed = scramble(*random);
    op->list.global = draw(random, 2);
    op->list.one_value = (op->kind == ACCUMULATE || op->kind == FETCH_OP) && draw(random, 3) == 0;
    op->refused = op->pieces > 0 && draw(random, 16) == 0;
}

static size_t elements_in(int region, size_t size)
{
    size_t count = 0;
    for (int pid = 0; pid < nprocs; pid++)
        count += world.regions[region].size[pid] / size;
    return count;
}

/* A sum of one integer to a small region, mostly long enough to travel as counts. */
static void draw_histogram(uint64_t *random, int origin, struct op *op, const struct manner *manner)
{
    static const rdma_type_t types[] = {RDMA_TYPE_INT8,   RDMA_TYPE_UINT8, RDMA_TYPE_INT16,
                                        RDMA_TYPE_UINT16, RDMA_TYPE_INT32, RDMA_TYPE_UINT32,
                                        RDMA_TYPE_INT64,  RDMA_TYPE_UINT64};
    op->type = types[draw(random, COUNT_OF(types))];
    op->size = size_of_type(op->type);
    op->arithmetic = RDMA_OP_SUM;
    for (int i = 0; i < REGIONS && 3 * elements_in(op->region, op->size) > ELEMENTS_MAX; i++)
        op->region = (op->region + 1) % REGIONS;
    draw_list(random, origin, op, manner);
    op->list.global = op->list.one_value = true;
    if (op->pieces > 0)
        op->pieces = min_size(2 * elements_in(op->region, op->size) + op->pieces, ELEMENTS_MAX);
}

static enum form draw_form(uint64_t *shape, enum kind kind, const struct manner *manner)
{
    const enum form form = (enum form)draw_member(shape, manner->forms, FORMS);
    const bool has_all = kind == PUT || kind == GET || kind == ACCUMULATE;
    if (draw(shape, manner->style == STYLE_SWARM ? 12 : 1) > 0)
        return SINGLE;
    return has_all || (kind == FETCH_OP && form == INDEXED) ? form : SINGLE;
}

/* The size of a piece, in whole units. */
static size_t draw_piece_size(uint64_t *shape, const struct op *op, size_t unit, enum style style)
{
    size_t size = draw_size(shape, style);
    if (op->kind == COMPARE_SWAP)
        return draw(shape, 2) ? 1 + draw(shape, 16) : (size_t)1 << draw(shape, 5);
    if (op->kind == FETCH_OP || (op->kind == ACCUMULATE && op->form == INDEXED))
        return unit;
    if (op->form == INDEXED && draw(shape, 8))
        return draw(shape, 2) ? 1 + draw(shape, 40) : (size_t)1 << draw(shape, 5);
    if (op->form == STRIDED && size < 2 * KIB && draw(shape, 2))
        size = (size_t)4 << draw(shape, 5);
    return size + -size % unit;
}

static struct op draw_shape(uint64_t *shape, int origin, const struct manner *manner)
{
    struct op op = {.kind = (enum kind)draw_member(shape, manner->kinds, COLLECTIVE),
                    .pieces = 1,
                    .type = RDMA_TYPE_BYTE,
                    .old.pool = NOWHERE};
    op.form = draw_form(shape, op.kind, manner);
    op.pid = manner->target >= 0 ? manner->target : (int)draw(shape, (size_t)nprocs);
    while (!may_reach(origin, op.pid))
        op.pid = (op.pid + 1) % nprocs;
    op.region = (int)draw(shape, draw(shape, 2) ? 2 : REGIONS);
    op.by_slot = draw(shape, 2);
    if (op.kind == ACCUMULATE || op.kind == FETCH_OP)
        draw_arithmetic(shape, &op.type, &op.arithmetic);
    op.size = draw_piece_size(shape, &op, size_of_type(op.type), manner->style);
    if (op.kind == SEND) {
        op.sending = draw(shape, IN_PLACE + 1);
        op.tag = op.sending == UNTAGGED ? 0 : (int)scramble(*shape) >> draw(shape, 32);
        op.size = draw(shape, 30) ? op.size : 0;
    }
    return op;
}

static void draw_local_sides(uint64_t *random, int origin, struct op *op)
{
    const bool copies = op->kind == PUT_COPY || op->kind == SEND || op->form == INDEXED;
    const bool small = op->form == SINGLE && op->size <= RDMA_INLINE_MAX;
    op->local = draw_place(random, op->pieces * op->size);
    if (op->kind != GET && (copies || small) &&
        (draw(random, 2) || (copies && is_on_device(origin, op->local.pool))))
        op->local.pool = CAPTURED;
    if (is_atomic(op) && draw(random, 6))
        op->old = draw_place(random, op->pieces * op->size);
    if (op->kind == COMPARE_SWAP)
        op->expected = draw(random, 3) ? (struct place){CAPTURED, 0} : draw_place(random, op->size);
}

struct op draw_transfer(uint64_t shape, uint64_t *random, int origin, const struct manner *manner)
{
    struct op op = draw_shape(&shape, origin, manner);
    if (op.form == INDEXED && op.kind == ACCUMULATE &&
        draw(random, manner->style == STYLE_SWARM ? 50 : 3) == 0)
        draw_histogram(random, origin, &op, manner);
    else if (op.form == INDEXED)
        draw_list(random, origin, &op, manner);
    else if (op.kind != SEND)
        draw_position(random, origin, &op, size_of_type(op.type));
    draw_local_sides(random, origin, &op);
    if (op.form == STRIDED && op.size > 0)
        draw_dims(random, &op, manner->style == STYLE_SWARM ? 200 : 2000);
    if (op.form == STRIDED && manner->style >= STYLE_SPARSE && draw(random, 3) == 0)
        draw_box(random, &op);
    return op;
}

/* A list is mostly scattered over the window, with the last element of a region now and then. A
 * quarter of the lists name runs of consecutive elements. */
static struct piece element_of(const struct op *op, size_t index)
{
    const size_t run = op->list.seed % 4 ? 1 : 100;
    const uint64_t bits = scramble(op->list.seed + index / run);
    int pid = (int)(bits % 1024) % nprocs;
    while (!(op->list.pids >> pid & 1))
        pid = (pid + 1) % nprocs;
    const size_t elements = world.regions[op->region].size[pid] / op->size;
    const size_t first =
        bits >> 59 == 0 ? elements - 1 : (bits >> 10) % (1 + step_window() / op->size);
    return (struct piece){pid, (first + index % run) % elements * op->size,
                          op->list.one_value ? 0 : index * op->size};
}

struct piece piece_of(const struct op *op, size_t index)
{
    if (op->form == INDEXED)
        return element_of(op, index);
    struct piece piece = {op->pid, op->offset, 0};
    for (const rdma_dim_t *dim = op->dims; dim < op->dims + op->ndims; index /= dim++->count) {
        const size_t position = index % dim->count;
        piece.remote += position * (size_t)(op->kind == GET ? dim->src_stride : dim->dst_stride);
        piece.local += position * (size_t)(op->kind == GET ? dim->dst_stride : dim->src_stride);
    }
    return piece;
}
