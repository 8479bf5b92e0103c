/* Draws the transfers of a step. */
#include "model.h"

enum style { STYLE_NOTHING, STYLE_SCALARS, STYLE_SWARM, STYLE_SPARSE, STYLE_DENSE, STYLES };

static uint64_t step_key(uint64_t purpose)
{
    return scramble(scramble(scramble(world.seed) + world.step) + purpose);
}

bool is_on_device(int pid, int pool)
{
    return world.device && pool < POOLS && (pid + pool + world.seed) % 4 != 0;
}

bool ends_among_peers(void)
{
    return step_key(0) % 3 == 0;
}

bool are_peers(int a, int b)
{
    return a == b || step_key(1 + ((uint64_t)1 << a | (uint64_t)1 << b)) % 3 != 0;
}

/* Near a multiple of 4 KiB half of the time, so that transfers touch or share a single byte. */
static size_t draw_offset(uint64_t *random, size_t bound)
{
    const size_t offset = draw(random, bound);
    const size_t snapped = offset / (4 * KIB) * 4 * KIB + draw(random, 3) - 1;
    return draw(random, 2) && snapped < bound ? snapped : offset;
}

static size_t draw_size(uint64_t *random, enum style style)
{
    static const size_t thresholds[] = {8,        16,        64,       72,       KIB,
                                        2 * KIB,  4 * KIB,   8 * KIB,  16 * KIB, 32 * KIB,
                                        64 * KIB, 128 * KIB, 68 * KIB, 512 * KIB};
    if (style == STYLE_SCALARS || style == STYLE_SWARM)
        return draw(random, 2) ? 8 : 1 + draw(random, 80);
    if (draw(random, 4) == 0)
        return 1 + draw(random, (size_t)1 << draw(random, 20));
    return thresholds[draw(random, COUNT_OF(thresholds))] + draw(random, 3) - 1;
}

/* A transfer by address names the latest region of `origin` that has this address. This changes the
 * remote side to that region. */
static void resolve(int origin, struct op *op)
{
    const struct pool_extent named = world.regions[op->region].on[origin];
    const size_t at = named.start + op->offset;
    for (int index = 0; index < REGIONS; index++) {
        const struct pool_extent own = world.regions[index].on[origin];
        if (own.pool == named.pool && at - own.start < own.size &&
            world.regions[index].age > world.regions[op->region].age)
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
static void draw_dims(uint64_t *random, struct op *op, size_t limit, size_t most)
{
    const size_t block = op->local.size;
    struct side local = {0, block}, remote = {0, block};
    size_t total = block;
    op->strided = true;
    for (size_t tries = draw(random, RDMA_MAX_DIMS + 1); tries > 0 && !op->refused; tries--) {
        const size_t count = 1 + draw(random, draw(random, 2) ? 3 : 40);
        ptrdiff_t here = draw_stride(random, block, local.below + local.above);
        ptrdiff_t there = draw_stride(random, block, remote.below + remote.above);
        if (draw(random, 4) == 0) /* as in a transpose */
            *(draw(random, 2) ? &here : &there) = (ptrdiff_t)block * (op->ndims ? 1 : 41);
        struct side new_local = local, new_remote = remote;
        const bool inside = extend(&new_remote, count, there, op->offset, limit);
        if (!extend(&new_local, count, here, op->local.start, POOL_SIZE) || total * count > most ||
            (!inside && draw(random, 8)))
            continue;
        op->dims[op->ndims++] =
            (rdma_dim_t){count, op->kind == GET ? there : here, op->kind == GET ? here : there};
        op->refused = !inside;
        local = new_local;
        remote = new_remote;
        total *= count;
    }
}

static size_t draw_arithmetic(uint64_t *random, struct op *op, size_t size)
{
    do {
        op->type = (rdma_type_t)draw(random, RDMA_TYPE_COMPLEX_DOUBLE + 1);
        op->arithmetic = (rdma_op_t)draw(random, RDMA_OP_XOR + 1);
    } while (!suits(op->arithmetic, op->type));
    return size - size % size_of_type(op->type);
}

/* `kinds` has a bit for each kind of transfer that the step may have. */
static struct op draw_op(uint64_t *random, int origin, enum style style, int target, size_t kinds)
{
    struct op op = {.kind = draw(random, GET + 1),
                    .pid = target >= 0 ? target : (int)draw(random, (size_t)nprocs),
                    .region = (int)draw(random, draw(random, 2) ? 2 : REGIONS)};
    op.kind = kinds >> op.kind & 1 ? op.kind : PUT;
    while (ends_among_peers() && !are_peers(origin, op.pid))
        op.pid = (op.pid + 1) % nprocs;
    const size_t own = world.regions[op.region].on[origin].size;
    op.by_slot = own == 0 || draw(random, 2);
    op.offset =
        draw_offset(random, op.by_slot ? world.regions[op.region].on[op.pid].size + 1 : own);
    if (!op.by_slot)
        resolve(origin, &op);

    const size_t limit = world.regions[op.region].on[op.pid].size;
    size_t size = draw_size(random, style);
    if (op.offset < limit && op.offset + size > limit)
        size = limit - op.offset + (draw(random, 8) == 0 && limit - op.offset < POOL_SIZE);
    if (op.kind == ACCUMULATE)
        size = draw_arithmetic(random, &op, size);
    op.refused = op.kind != SEND && size > 0 && op.offset + size > limit;
    op.local = (struct pool_extent){(int)draw(random, POOLS),
                                    draw_offset(random, POOL_SIZE - size + 1), size};
    if ((op.kind == PUT || op.kind == GET) && size > 0 &&
        draw(random, style == STYLE_SWARM ? 32 : 3) == 0) {
        if (size < 2 * KIB && draw(random, 2))
            op.local.size = min_size(size, (size_t)4 << draw(random, 5));
        op.refused = op.offset + op.local.size > limit;
        draw_dims(random, &op, limit, min_size(POOL_SIZE, op.local.size * 2000));
    }
    const bool copies = op.kind == PUT_COPY || op.kind == SEND;
    if ((copies || (op.kind != GET && !op.strided && size <= RDMA_INLINE_MAX)) && draw(random, 2))
        op.local.pool = CAPTURED;
    if (copies && is_on_device(origin, op.local.pool))
        op.local.pool = CAPTURED;
    return op;
}

size_t draw_ops(int origin)
{
    static const size_t most[STYLES] = {0, 4, SWARM_MAX, 3, 24};
    uint64_t common = scramble(world.seed) + world.step;
    const enum style style = (enum style)draw(&common, STYLES);
    const size_t kinds = draw(&common, (size_t)2 << GET) | (draw(&common, 3) ? 0 : SIZE_MAX);
    const int target = draw(&common, 3) ? -1 : (int)draw(&common, (size_t)nprocs);
    uint64_t random = scramble(common + (uint64_t)origin);
    size_t count = draw(&random, most[style] + 1);
    if (style == STYLE_SWARM && draw(&common, 8) > 0)
        count /= 64;
    for (size_t i = 0; i < count; i++)
        world.ops[i] = draw_op(&random, origin, style, target, kinds);
    return count;
}
