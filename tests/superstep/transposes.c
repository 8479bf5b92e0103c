/* Large strided transfers take little memory, even if all of them interleave. */
#include "support/harness.h"

/* Each process transposes this much. A fence may keep its stage, and a few lists. */
#define DATA (6 * MIB)
#define EXTRA_MAX (2 * MIB + 512 * KIB)

enum { SOURCE, DESTINATION };
enum fence_kind { GLOBAL, SPLIT, AMONG_PEERS };

struct cell {
    uint64_t stamp;
    char middle[24];
    uint64_t echo;
};

/* One array holds the source and the destination, cell by cell, and a spare cell for eager puts.
 * A process has [x][y][z] for all x and its own z, and gets [y][x][z] for all z and its own x. */
struct site {
    struct cell cells[2];
    uint64_t spare;
};

static struct site *sites;
static size_t own, all, height; /* the extents of x and z, and of y */

static uint64_t stamp_of(size_t x, size_t y, size_t z, uint64_t step)
{
    return ((step * all + x) * height + y) * all + z + 1;
}

static void write_sources(uint64_t step)
{
    struct site *site = sites;
    for (size_t x = 0; x < all; x++) {
        for (size_t y = 0; y < height; y++) {
            for (size_t z = (size_t)me * own; z < (size_t)(me + 1) * own; z++, site++)
                site->cells[SOURCE].stamp = site->cells[SOURCE].echo = stamp_of(x, y, z, step);
        }
    }
}

/* The destination's x runs backwards. */
static void check_destinations(uint64_t step)
{
    const struct site *site = sites;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = (size_t)(me + 1) * own; x-- > (size_t)me * own;) {
            for (size_t z = 0; z < all; z++, site++)
                EXPECT(site->cells[DESTINATION].stamp == stamp_of(x, y, z, step) &&
                           site->cells[DESTINATION].echo == stamp_of(x, y, z, step),
                       "cell (%zu, %zu, %zu) in step %d", x, y, z, (int)step);
        }
    }
}

static void queue_box(int pid, bool gets)
{
    const ptrdiff_t site = sizeof *sites;
    const rdma_dim_t dims[] = {{height, (ptrdiff_t)own * site, (ptrdiff_t)(own * all) * site},
                               {own, (ptrdiff_t)(height * own) * site, -(ptrdiff_t)all * site},
                               {own, site, site}};
    const size_t from = (size_t)(gets ? pid : me), to = (size_t)(gets ? me : pid);
    const struct cell *src = &sites[to * own * height * own].cells[SOURCE];
    struct cell *dst = &sites[(own - 1) * all + from * own].cells[DESTINATION];
    OK(gets ? rdma_get_strided(ctx, pid, src, dst, sizeof *src, 3, dims)
            : rdma_put_strided(ctx, src, pid, dst, sizeof *src, 3, dims));
}

static void end_step(enum fence_kind kind)
{
    int pids[64];
    EXPECT(nprocs <= (int)COUNT_OF(pids), "too many processes");
    for (int pid = 0; pid < nprocs; pid++)
        pids[pid] = pid;
    if (kind == SPLIT)
        OK(rdma_fence_begin(ctx));
    OK(kind == GLOBAL  ? rdma_fence(ctx)
       : kind == SPLIT ? rdma_fence_end(ctx)
                       : rdma_fence_peers(ctx, pids, nprocs));
}

static void transpose(uint64_t step, bool gets, enum fence_kind kind)
{
    write_sources(step);
    for (int pid = 0; pid < nprocs; pid++)
        queue_box(pid, gets);
    OK(rdma_put(ctx, &step, right, &sites[all].spare, sizeof step));
    OK(rdma_put_strided(ctx, &step, right, &sites[all + 1].spare, sizeof step, 1,
                        &(rdma_dim_t){8, 0, sizeof *sites}));
    end_step(kind);
    check_destinations(step);
    EXPECT(sites[all].spare == step && sites[all + 8].spare == step, "the small puts are lost");
}

static size_t choose_extents(void)
{
    own = 60 / (size_t)nprocs + 1;
    all = own * (size_t)nprocs;
    height = DATA / sizeof(struct cell) / all / own;
    return all * height * own * sizeof *sites;
}

static void transpose_in_turns(const enum fence_kind *kinds, size_t count)
{
    const long idle = spied.live_bytes;
    for (uint64_t step = 0; step < count; step++) {
        transpose(step + 1, step % 2, kinds[step]);
        ck_assert_int_le(spied.live_bytes - idle, EXTRA_MAX);
    }
}

START_TEST(a_transpose_takes_bounded_memory)
{
    const size_t size = choose_extents();
    rdma_slot_t slot;
    sites = must_allocate(size);
    OK(rdma_register_global(ctx, sites, size, &slot));
    transpose_in_turns((enum fence_kind[]){GLOBAL, SPLIT, AMONG_PEERS, GLOBAL}, 4);
    const long allocations = spied.allocations;
    transpose(5, true, GLOBAL);
    ck_assert_int_eq(spied.allocations, allocations);
    OK(rdma_deregister(ctx, slot));
    free(sites);
}
END_TEST

START_TEST(a_transpose_of_shared_memory_takes_bounded_memory)
{
    OK(rdma_alloc(ctx, choose_extents(), RDMA_HOST, (void **)&sites, NULL));
    transpose_in_turns((enum fence_kind[]){SPLIT, AMONG_PEERS}, 2);
}
END_TEST

GROUP("strided-transposes", SETUP_CONTEXT, &a_transpose_takes_bounded_memory,
      &a_transpose_of_shared_memory_takes_bounded_memory);
