/* Runs the steps of the model, and judges them. */
#include "model.h"

struct world world;

static uint64_t key_of(int pid, int pool)
{
    return (world.step * PROCESSES_MAX + (uint64_t)pid) * (POOLS + 1) + (uint64_t)pool;
}

static void register_region(int index, uint64_t *random)
{
    struct model_region *region = &world.regions[index];
    const bool equal = draw(random, 2);
    const size_t common = 1 + draw(random, POOL_SIZE / 2);
    for (int pid = 0; pid < nprocs; pid++) {
        const size_t size = equal ? common : draw(random, 5) ? 1 + draw(random, POOL_SIZE / 2) : 0;
        region->on[pid] =
            (struct pool_extent){(int)draw(random, 2), draw(random, POOL_SIZE - size), size};
    }
    const struct pool_extent own = region->on[me];
    OK(rdma_register_global(ctx, own.size ? world.pool[own.pool] + own.start : NULL, own.size,
                            &region->slot));
    region->age = ++world.registrations;
}

static char *allocate_pool(int pool, size_t size)
{
    uint64_t random = world.seed + (uint64_t)(me * POOLS + pool);
    return is_on_device(me, pool) ? world.device->allocate(size, &random) : must_allocate(size);
}

static void release_pool(int pool, char *bytes)
{
    (is_on_device(me, pool) ? world.device->release : free)(bytes);
}

static void open_world(uint64_t *random)
{
    world.pool[POOL_MALLOC] = allocate_pool(POOL_MALLOC, POOL_SIZE + 3) + 3;
    world.pool[POOL_UNREGISTERED] = allocate_pool(POOL_UNREGISTERED, POOL_SIZE);
    OK(rdma_alloc(ctx, POOL_SIZE, is_on_device(me, POOL_ALLOC) ? RDMA_DEVICE : RDMA_HOST,
                  (void **)&world.pool[POOL_ALLOC], &world.regions[POOL_ALLOC].slot));
    OK(rdma_register_global(ctx, world.pool[POOL_MALLOC], POOL_SIZE,
                            &world.regions[POOL_MALLOC].slot));
    for (int pool = 0; pool < POOLS; pool++)
        world.expected[pool] = must_allocate(POOL_SIZE);
    for (int pid = 0; pid < nprocs; pid++) {
        world.regions[POOL_MALLOC].on[pid] = (struct pool_extent){POOL_MALLOC, 0, POOL_SIZE};
        world.regions[POOL_ALLOC].on[pid] = (struct pool_extent){POOL_ALLOC, 0, POOL_SIZE};
    }
    for (int index = 2; index < REGIONS; index++)
        register_region(index, random);
    world.scratch = must_allocate(POOL_SIZE);
    world.ops = must_allocate(SWARM_MAX * sizeof *world.ops);
}

static void close_world(void)
{
    for (int index = 2; index < REGIONS; index++)
        OK(rdma_deregister(ctx, world.regions[index].slot));
    OK(rdma_deregister(ctx, world.regions[POOL_MALLOC].slot));
    OK(rdma_free(ctx, world.pool[POOL_ALLOC]));
    release_pool(POOL_MALLOC, world.pool[POOL_MALLOC] - 3);
    release_pool(POOL_UNREGISTERED, world.pool[POOL_UNREGISTERED]);
    for (int pool = 0; pool < POOLS; pool++)
        free(world.expected[pool]);
    free(world.scratch);
    free(world.ops);
}

static size_t count_blocks(const struct op *op)
{
    size_t count = 1;
    for (int d = 0; d < op->ndims; d++)
        count *= op->dims[d].count;
    return count;
}

/* How far a block lies from the first, modulo 2^64. */
static size_t block_offset(const struct op *op, size_t block, bool in_source)
{
    size_t offset = 0;
    for (const rdma_dim_t *dim = op->dims; dim < op->dims + op->ndims; block /= dim++->count)
        offset += block % dim->count * (size_t)(in_source ? dim->src_stride : dim->dst_stride);
    return offset;
}

static rdma_status_t call_at(const struct op *op, char *local, rdma_slot_t slot)
{
    const size_t size = op->local.size;
    if (op->strided)
        return op->kind == GET ? rdma_get_strided_at(ctx, op->pid, slot, op->offset, local, size,
                                                     op->ndims, op->dims)
                               : rdma_put_strided_at(ctx, local, op->pid, slot, op->offset, size,
                                                     op->ndims, op->dims);
    if (op->kind == GET)
        return rdma_get_at(ctx, op->pid, slot, op->offset, local, size);
    if (op->kind == ACCUMULATE)
        return rdma_accumulate_at(ctx, local, op->pid, slot, op->offset,
                                  size / size_of_type(op->type), op->type, op->arithmetic);
    return (op->kind == PUT ? rdma_put_at : rdma_put_copy_at)(ctx, local, op->pid, slot, op->offset,
                                                              size);
}

static rdma_status_t call_by_address(const struct op *op, char *local, char *remote)
{
    const size_t size = op->local.size;
    if (op->strided)
        return op->kind == GET
                   ? rdma_get_strided(ctx, op->pid, remote, local, size, op->ndims, op->dims)
                   : rdma_put_strided(ctx, local, op->pid, remote, size, op->ndims, op->dims);
    if (op->kind == GET)
        return rdma_get(ctx, op->pid, remote, local, size);
    if (op->kind == ACCUMULATE)
        return rdma_accumulate(ctx, local, op->pid, remote, size / size_of_type(op->type), op->type,
                               op->arithmetic);
    return (op->kind == PUT ? rdma_put : rdma_put_copy)(ctx, local, op->pid, remote, size);
}

static void issue(const struct op *op)
{
    const struct model_region *region = &world.regions[op->region];
    const struct pool_extent own = region->on[me];
    const size_t size = op->local.size;
    char *local =
        op->local.pool == CAPTURED ? world.scratch : world.pool[op->local.pool] + op->local.start;
    if (op->local.pool == CAPTURED)
        fill(local, size, key_of(me, CAPTURED), op->local.start);

    rdma_status_t status;
    if (op->kind == SEND)
        status = rdma_send(ctx, local, op->pid, size);
    else if (op->by_slot)
        status = call_at(op, local, region->slot);
    else
        status = call_by_address(op, local, world.pool[own.pool] + own.start + op->offset);
    REFUSED(status, op->refused ? RDMA_ERR_RANGE : RDMA_SUCCESS, "pass the ");
    memset(world.scratch, 0xee, size);
}

static void predict_write(const struct op *op, int pid, struct pool_extent source,
                          struct pool_extent target)
{
    for (size_t block = 0, count = count_blocks(op); block < count; block++) {
        char *to = world.expected[target.pool] + (target.start + block_offset(op, block, false));
        fill(op->kind == ACCUMULATE ? world.scratch : to, op->local.size, key_of(pid, source.pool),
             source.start + block_offset(op, block, true));
        if (op->kind == ACCUMULATE)
            combine(to, world.scratch, op->local.size, op->type, op->arithmetic);
    }
}

static struct pool_extent remote_side(const struct op *op)
{
    struct pool_extent side = world.regions[op->region].on[op->pid];
    side.start += op->offset;
    return side;
}

/* The model. Sources are computed from the start of the step, so all are read before any write. */
static void predict_and_read_inbox(void)
{
    const rdma_message_t *message;
    size_t unread;
    OK(rdma_inbox(ctx, &message, &unread));
    size_t count = draw_ops(me);
    for (const struct op *op = world.ops; op < world.ops + count; op++) {
        if (op->kind == GET && !op->refused)
            predict_write(op, op->pid, remote_side(op), op->local);
    }
    for (int origin = 0; origin < nprocs; origin++) {
        count = draw_ops(origin);
        for (const struct op *op = world.ops; op < world.ops + count; op++) {
            if (op->kind == GET || op->refused || op->pid != me || op->local.size == 0)
                continue;
            if (op->kind != SEND) {
                predict_write(op, origin, op->local, remote_side(op));
                continue;
            }
            EXPECT(unread-- > 0 && message->pid == origin && message->size == op->local.size &&
                       (uintptr_t)message->data % 16 == 0 &&
                       is_filled(message->data, message->size, key_of(origin, op->local.pool),
                                 op->local.start),
                   "seed %lu, step %lu: a message from pid %d is wrong", (unsigned long)world.seed,
                   (unsigned long)world.step, origin);
            message++;
        }
    }
    EXPECT(unread == 0, "%zu messages came from nowhere", unread);
}

static void compare(const char *when)
{
    for (int pool = 0; pool < POOLS; pool++) {
        const char *bytes = is_on_device(me, pool) ? world.scratch : world.pool[pool];
        if (is_on_device(me, pool))
            world.device->load(world.scratch, world.pool[pool], POOL_SIZE);
        if (memcmp(bytes, world.expected[pool], POOL_SIZE) == 0)
            continue;
        size_t at = 0;
        while (bytes[at] == world.expected[pool][at])
            at++;
        EXPECT(false, "seed %lu, step %lu: byte %zu of pool %d is wrong %s",
               (unsigned long)world.seed, (unsigned long)world.step, at, pool, when);
    }
}

/* Other collective calls, a refused fence among them, must leave the queue and the memory alone. */
static void interrupt(uint64_t *common)
{
    rdma_slot_t slot;
    char byte = 0;
    if (draw(common, 2) || nprocs == 1) {
        OK(rdma_register_global(ctx, &byte, 1, &slot));
        OK(rdma_deregister(ctx, slot));
        return;
    }
    const bool odd_one = me == (int)draw(common, (size_t)nprocs);
    REFUSED(odd_one ? rdma_register_global(ctx, &byte, 1, &slot) : rdma_fence(ctx),
            RDMA_ERR_MISMATCH, "different collective calls");
}

/* Ends the step with a peer fence. Its list is shuffled, and may have the caller, repeats and
 * MPI_PROC_NULL in it. */
static void fence_with_peers(uint64_t *own)
{
    int pids[2 * PROCESSES_MAX];
    size_t order[PROCESSES_MAX];
    int count = 0;
    shuffle(own, order, (size_t)nprocs);
    for (int i = 0; i < nprocs; i++) {
        const int pid = (int)order[i];
        if (!are_peers(me, pid) || (pid == me && draw(own, 2)))
            continue;
        pids[count++] = pid;
        if (draw(own, 4) == 0)
            pids[count++] = draw(own, 2) ? pid : MPI_PROC_NULL;
    }
    OK(rdma_fence_peers(ctx, pids, count));
}

static void fence_somehow(uint64_t *own)
{
    if (draw(own, 2)) {
        OK(rdma_fence(ctx));
        return;
    }
    OK(rdma_fence_begin(ctx));
    for (int ready = (int)draw(own, 2); !ready;)
        OK(rdma_fence_test(ctx, &ready));
    OK(rdma_fence_end(ctx));
}

static void run_step(uint64_t *common, uint64_t *own)
{
    for (int pool = 0; pool < POOLS; pool++) {
        fill(world.expected[pool], POOL_SIZE, key_of(me, pool), 0);
        if (is_on_device(me, pool))
            world.device->store(world.pool[pool], world.expected[pool], POOL_SIZE);
        else
            memcpy(world.pool[pool], world.expected[pool], POOL_SIZE);
    }
    const size_t count = draw_ops(me);
    for (size_t i = 0; i < count; i++)
        issue(&world.ops[i]);
    if (draw(common, 8) == 0)
        interrupt(common);
    if ((int)draw(common, 6 * (size_t)nprocs) == me)
        pause_ms(1.0 + nprocs);
    if (!world.device ||
        draw(own, 4) == 0) /* comparing waits for the device, and would hide a missing wait */
        compare("before the fence");
    (ends_among_peers() ? fence_with_peers : fence_somehow)(own);
    predict_and_read_inbox();
    compare("after the fence");

    if (draw(common, 6) == 0) {
        const int index = 2 + (int)draw(common, REGIONS - 2);
        OK(rdma_deregister(ctx, world.regions[index].slot));
        register_region(index, common);
    }
}

void run_model(const struct model_device *device, uint64_t steps)
{
    ck_assert_int_le(nprocs, PROCESSES_MAX);
    static uint64_t runs;
    world = (struct world){.seed = number_from("TEST_SEED", (uint64_t)nprocs) + 1001 * runs++,
                           .device = device};
    uint64_t common = world.seed;
    uint64_t own = scramble(world.seed + (uint64_t)me + 1);
    open_world(&common);
    for (steps = number_from("TEST_STEPS", steps); world.step < steps; world.step++)
        run_step(&common, &own);
    close_world();
}
