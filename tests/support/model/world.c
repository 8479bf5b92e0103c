/* The model's memory and its regions. */
#include "world.h"

struct world world;

bool is_on_device(int pid, int pool)
{
    return world.device && pool < POOLS && (pid + pool + world.seed) % 4 != 0;
}

/* Leaves each byte one of four values. Reals at any alignment are then of like size, so the order
 * of a sum shows in its bits, and short words are often equal. */
static void tame(char *bytes, size_t size)
{
    const uint64_t ones = 0x0101010101010101U;
    size_t at = 0;
    for (uint64_t word; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        word = (word & 0x81 * ones) + 0x3f * ones;
        memcpy(bytes + at, &word, sizeof word);
    }
    for (; at < size; at++)
        bytes[at] = (char)((bytes[at] & 0x81) + 0x3f);
}

void contents(char *to, size_t size, uint64_t step, int pid, struct place place)
{
    const uint64_t process = step * PROCESSES_MAX + (uint64_t)pid;
    fill(to, size, process * NOWHERE + (uint64_t)place.pool, place.start);
    if (step % 4 == 3)
        tame(to, size);
}

void reset_image(int pid)
{
    for (int pool = 0; pool < POOLS; pool++) {
        if (!world.image[pid][pool])
            world.image[pid][pool] = must_allocate(POOL_SIZE);
        contents(world.image[pid][pool], POOL_SIZE, world.step, pid, (struct place){pool, 0});
    }
}

void reset_pools(void)
{
    reset_image(me);
    for (int pool = 0; pool < POOLS; pool++) {
        if (is_on_device(me, pool))
            world.device->store(world.pool[pool], world.image[me][pool], POOL_SIZE);
        else
            memcpy(world.pool[pool], world.image[me][pool], POOL_SIZE);
    }
}

struct place first_difference(void)
{
    for (int pool = 0; pool < POOLS; pool++) {
        const char *bytes = is_on_device(me, pool) ? world.scratch : world.pool[pool];
        if (is_on_device(me, pool))
            world.device->load(world.scratch, world.pool[pool], POOL_SIZE);
        if (memcmp(bytes, world.image[me][pool], POOL_SIZE) == 0)
            continue;
        size_t at = 0;
        while (bytes[at] == world.image[me][pool][at])
            at++;
        return (struct place){pool, at};
    }
    return (struct place){NOWHERE, 0};
}

/* Half of the regions start near the start of a pool, where a small window reaches them. Some
 * are so small that a list can name each element several times. */
static void register_region(struct model_region *region, uint64_t *random)
{
    const bool equal = draw(random, 2), early = draw(random, 2);
    const size_t most = draw(random, 5) ? POOL_SIZE / 2 : 2 * KIB, common = 1 + draw(random, most);
    for (int pid = 0; pid < nprocs; pid++) {
        const size_t size = equal ? common : draw(random, 5) ? 1 + draw(random, most) : 0;
        region->size[pid] = size;
        region->on[pid].pool = (int)draw(random, 2);
        region->on[pid].start = draw(random, early ? 48 : POOL_SIZE - size);
    }
    char *start = world.pool[region->on[me].pool] + region->on[me].start;
    OK(rdma_register_global(ctx, region->size[me] ? start : NULL, region->size[me], &region->slot));
    region->age = ++world.registrations;
}

/* A peer fence has captured the sources of the collectives, so only their results count. */
static bool is_in_use(const struct model_region *region)
{
    for (size_t i = 0; i < world.ncarried; i++) {
        const struct model_collective *collective = &world.collectives[i];
        for (int pid = 0; pid < nprocs; pid++) {
            const struct place a = collective->result[pid], b = region->on[pid];
            const size_t end =
                min_size(a.start + collective->result_size, b.start + region->size[pid]);
            if (a.pool == b.pool && max_size(a.start, b.start) < end)
                return true;
        }
    }
    return false;
}

void replace_a_region(uint64_t *random)
{
    struct model_region *region = &world.regions[2 + draw(random, REGIONS - 2)];
    const bool in_use = is_in_use(region);
    REFUSED(rdma_deregister(ctx, region->slot), in_use ? RDMA_ERR_BUSY : RDMA_SUCCESS, "queued");
    if (!in_use)
        register_region(region, random);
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

void open_world(uint64_t *random)
{
    world.pool[POOL_MALLOC] = allocate_pool(POOL_MALLOC, POOL_SIZE + 3) + 3;
    world.pool[POOL_UNREGISTERED] = allocate_pool(POOL_UNREGISTERED, POOL_SIZE);
    OK(rdma_alloc(ctx, POOL_SIZE, is_on_device(me, POOL_ALLOC) ? RDMA_DEVICE : RDMA_HOST,
                  (void **)&world.pool[POOL_ALLOC], &world.regions[POOL_ALLOC].slot));
    OK(rdma_register_global(ctx, world.pool[POOL_MALLOC], POOL_SIZE,
                            &world.regions[POOL_MALLOC].slot));
    for (int pool = POOL_MALLOC; pool <= POOL_ALLOC; pool++) {
        for (int pid = 0; pid < nprocs; pid++) {
            world.regions[pool].on[pid] = (struct place){pool, 0};
            world.regions[pool].size[pid] = POOL_SIZE;
        }
    }
    for (int index = 2; index < REGIONS; index++)
        register_region(&world.regions[index], random);
    world.scratch = must_allocate(POOL_SIZE);
    world.own.first = must_allocate((SWARM_MAX + COLLECTIVES_MAX) * sizeof(struct op));
    world.other.first = must_allocate((SWARM_MAX + COLLECTIVES_MAX) * sizeof(struct op));
}

void close_world(void)
{
    OK(rdma_discard(ctx));
    for (int index = 2; index < REGIONS; index++)
        OK(rdma_deregister(ctx, world.regions[index].slot));
    OK(rdma_deregister(ctx, world.regions[POOL_MALLOC].slot));
    OK(rdma_free(ctx, world.pool[POOL_ALLOC]));
    release_pool(POOL_MALLOC, world.pool[POOL_MALLOC] - 3);
    release_pool(POOL_UNREGISTERED, world.pool[POOL_UNREGISTERED]);
    for (int pid = 0; pid < nprocs; pid++) {
        for (int pool = 0; pool < POOLS; pool++)
            free(world.image[pid][pool]);
    }
    free(world.scratch);
    free(world.own.first);
    free(world.other.first);
}
