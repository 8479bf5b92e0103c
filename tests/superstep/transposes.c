/* Large strided transfers: they take little memory even if all of them interleave, and are refused
 * and dropped like any others. */
#include "support/harness.h"

#include <rdma_binding.h>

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
    const struct spied before = spied;
    transpose(5, true, GLOBAL);
    ck_assert_int_eq(spied.allocations, before.allocations);
    if (transport_is("rma"))
        ck_assert_uint_ge(spied.got_bytes - before.got_bytes,
                          (all - own) * height * own * sizeof(struct cell));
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

/* Under windows, they take several epochs, and few are cut between two of those. */
START_TEST(many_large_transfers_take_about_one_mpi_call_each)
{
    enum { COUNT = 128, BLOCKS = 41, BLOCK = 1001, SPAN = 2 * BLOCKS * BLOCK, SIZE = COUNT * SPAN };
    const rdma_dim_t blocks = {BLOCKS, (ptrdiff_t)2 * BLOCK, (ptrdiff_t)2 * BLOCK};
    char *array = must_allocate(SIZE);
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, array, SIZE, &slot));
    fill(array, SIZE, (uint64_t)me, 0);
    const long before = spied.accesses;
    for (char *first = array; first < array + SIZE; first += SPAN)
        OK(first < array + SIZE / 2
               ? rdma_put_strided(ctx, first, right, first + BLOCK, BLOCK, 1, &blocks)
               : rdma_get_strided(ctx, left, first, first + BLOCK, BLOCK, 1, &blocks));
    OK(rdma_fence(ctx));
    ck_assert_int_le(spied.accesses - before, COUNT + COUNT / 4);
    for (size_t at = 0; at < SIZE; at += (size_t)2 * BLOCK)
        EXPECT(is_filled(array + at, BLOCK, (uint64_t)me, at) &&
                   is_filled(array + at + BLOCK, BLOCK, (uint64_t)left, at),
               "the blocks at byte %zu", at);
    OK(rdma_deregister(ctx, slot));
    free(array);
}
END_TEST

/* The first column of a table is too large to be eager. */
enum { ROWS = 1500, WIDTH = 200 };
static char table[ROWS][2][WIDTH];
static const rdma_dim_t column = {ROWS, sizeof *table, sizeof *table};

static void fill_table(int pid)
{
    fill(table, sizeof table, (uint64_t)pid, 0);
}

/* The first column is that of pid `first`. The second is column `second_from` of pid `second`. */
static void expect_columns(int first, int second, size_t second_from)
{
    for (size_t row = 0; row < ROWS; row++)
        EXPECT(is_filled(table[row][0], WIDTH, (uint64_t)first, row * sizeof *table) &&
                   is_filled(table[row][1], WIDTH, (uint64_t)second,
                             row * sizeof *table + second_from * WIDTH),
               "row %zu", row);
}

/* The put overlaps its own source, and the get and the small put interleave with it. */
START_TEST(a_fence_that_lacks_memory_writes_nothing)
{
    OK(rdma_register_global(ctx, table, sizeof table, NULL));
    for (int step = 0; step < 2; step++) { /* grows the buffers that a fence can do without */
        OK(rdma_put(ctx, table, right, table, KIB));
        OK(rdma_get(ctx, right, table, table, KIB));
        OK(rdma_put(ctx, table, left, table, KIB));
        OK(rdma_get(ctx, left, table, table, KIB));
        OK(rdma_fence(ctx));
    }
    fill_table(me);
    OK(rdma_put_strided(ctx, table, right, table, WIDTH, 1, &column));
    OK(rdma_get_strided(ctx, right, table, table[0][1], WIDTH, 1, &column));
    OK(rdma_put_strided(ctx, table[0][0], right, table[0][0], 1, 1,
                        &(rdma_dim_t){3, sizeof *table, sizeof *table}));
    long refusals = 0;
    for (;;) { /* each try keeps one more buffer */
        spied.fail_at = me == 0 ? spied.allocations + 1 + (refusals > 0) : 0;
        const rdma_status_t status = rdma_fence(ctx);
        spied.fail_at = 0;
        if (status == RDMA_SUCCESS)
            break;
        REFUSED(status, RDMA_ERR_NO_MEMORY, "no memory");
        expect_columns(me, me, 1);
        refusals++;
    }
    ck_assert_int_gt(refusals, 2);
    expect_columns(left, right, 0);
}
END_TEST

START_TEST(only_the_blocks_of_a_large_transfer_are_in_use)
{
    rdma_slot_t slot, gap, block;
    OK(rdma_register_global(ctx, table, sizeof table, &slot));
    OK(rdma_register_local(ctx, table[ROWS / 2][1], WIDTH, &gap));
    OK(rdma_register_local(ctx, &table[ROWS - 1][0][WIDTH - 1], 1, &block));
    OK(rdma_put_strided_at(ctx, table, right, slot, WIDTH, WIDTH, 1, &column));
    OK(rdma_deregister(ctx, gap));
    REFUSED(rdma_deregister(ctx, block), RDMA_ERR_BUSY, "uses the bytes");
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, block));
}
END_TEST

START_TEST(a_peer_fence_drops_a_large_transfer_to_a_released_region)
{
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, table, sizeof table, &slot));
    fill_table(me);
    if (me == 0) {
        OK(rdma_put_strided(ctx, table, 1, table[0][1], WIDTH, 1, &column));
        OK(rdma_get_strided(ctx, 1, table, table[0][1], WIDTH, 1, &column));
    }
    if (me == 1)
        OK(rdma_deregister_later(ctx, slot, 0));
    if (me < 2)
        REFUSED(rdma_fence_peers(ctx, &(int){1 - me}, 1), RDMA_ERR_UNREGISTERED, "has released");
    if (me > 0)
        expect_columns(me, me, 1);
    if (me != 1)
        OK(rdma_deregister_later(ctx, slot, 0));
}
END_TEST

GROUP("strided-transposes", SETUP_CONTEXT, &a_transpose_takes_bounded_memory,
      &a_transpose_of_shared_memory_takes_bounded_memory,
      &many_large_transfers_take_about_one_mpi_call_each, &a_fence_that_lacks_memory_writes_nothing,
      &only_the_blocks_of_a_large_transfer_are_in_use,
      &a_peer_fence_drops_a_large_transfer_to_a_released_region);
