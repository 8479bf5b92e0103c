/* Only memory limits the number of regions and transfers, and a small /dev/shm does not. */
#include "support/harness.h"

#include <sys/mman.h>
#include <sys/statvfs.h>

START_TEST(ten_thousand_regions)
{
    enum { COUNT = 10000 };
    static int cells[COUNT][2];
    static rdma_slot_t slots[COUNT];
    for (int i = 0; i < COUNT; i++)
        OK(rdma_register_global(ctx, cells[i * 7 % COUNT], sizeof(int), &slots[i]));
    for (int i = 0; i < COUNT; i++)
        OK(rdma_put(ctx, &(int){i + me}, right, cells[i], sizeof(int)));
    OK(rdma_fence(ctx));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(cells[i][0] == i + left && cells[i][1] == 0, "region %d is wrong", i);
        OK(rdma_deregister(ctx, slots[i]));
    }
}
END_TEST

static rdma_slot_t slot_at(const void *address)
{
    rdma_slot_t slot = 0;
    OK(rdma_find(ctx, address, &slot, NULL));
    return slot;
}

START_TEST(a_region_comes_and_goes_around_many)
{
    enum { COUNT = 100000, GLOBAL_EVERY = 100 };
    static char cells[COUNT][8];
    static rdma_slot_t slots[COUNT];
    for (int i = 0; i < COUNT; i++)
        OK((i % GLOBAL_EVERY ? rdma_register_local : rdma_register_global)(ctx, cells[i], 4,
                                                                           &slots[i]));
    for (int i = 0; i < COUNT; i += 5 * GLOBAL_EVERY) {
        rdma_slot_t outer;
        OK(rdma_register_local(ctx, cells, sizeof cells, &outer));
        EXPECT(slot_at(cells[i + 1]) == outer, "region %d shows through", i + 1);
        OK(rdma_deregister(ctx, outer));
        EXPECT(slot_at(cells[i + 1]) == slots[i + 1], "region %d is lost", i + 1);

        REFUSED(rdma_put(ctx, "1234567", right, cells[i], 8), RDMA_ERR_RANGE, "pass the end");
        OK(rdma_register_global(ctx, cells, sizeof cells, &outer));
        OK(rdma_put(ctx, "1234567", right, cells[i], 8));
        OK(rdma_fence(ctx));
        OK(rdma_deregister(ctx, outer));
        REFUSED(rdma_put(ctx, "1234567", right, cells[i], 8), RDMA_ERR_RANGE, "pass the end");
        ck_assert_str_eq(cells[i], "1234567");
    }
    for (int i = 0; i < COUNT; i++) {
        EXPECT(slot_at(cells[i]) == slots[i], "region %d is lost", i);
        OK(rdma_deregister(ctx, slots[i]));
    }
}
END_TEST

static void shift_through_blocks(int count, size_t size)
{
    char **blocks = must_allocate((size_t)count * sizeof *blocks);
    for (int i = 0; i < count; i++) {
        OK(rdma_alloc(ctx, 2 * size, RDMA_HOST, (void **)&blocks[i], NULL));
        fill(blocks[i], size, (uint64_t)i + (uint64_t)me, 0);
        OK(rdma_put(ctx, blocks[i], right, blocks[i] + size, size));
    }
    OK(rdma_fence(ctx));
    for (int i = 0; i < count; i++) {
        EXPECT(is_filled(blocks[i] + size, size, (uint64_t)i + (uint64_t)left, 0), "block %d", i);
        OK(rdma_free(ctx, blocks[i]));
    }
    free(blocks);
}

START_TEST(three_thousand_allocations)
{
    shift_through_blocks(3000, 5000);
}
END_TEST

START_TEST(millions_of_puts_to_one_process)
{
    const size_t count = 3000000;
    uint32_t *cells = me == 0 ? must_allocate(count * (size_t)nprocs * sizeof *cells) : NULL;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, cells, cells ? count * (size_t)nprocs * sizeof *cells : 0, &slot));
    for (size_t i = (size_t)me; i < count * (size_t)nprocs; i += (size_t)nprocs)
        OK(rdma_put_at(ctx, &(uint32_t){(uint32_t)i}, 0, slot, i * sizeof *cells, sizeof *cells));
    OK(rdma_fence(ctx));
    for (size_t i = 0; cells && i < count * (size_t)nprocs; i++)
        EXPECT(cells[i] == i, "put %zu is missing", i);
    OK(rdma_deregister(ctx, slot));
    free(cells);
}
END_TEST

/* A one-word record can name 2^15 regions and offsets below 16 GiB. This crosses both limits. */
START_TEST(small_transfers_reach_past_a_short_record)
{
    enum { REGIONS = (1 << 15) + 2 };
    static long cells[REGIONS];
    const size_t edge = 16 * GIB;
    long got = -1;
    char *vast = mmap(NULL, edge + MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(vast != MAP_FAILED &&
              mprotect(vast + edge - MIB, 2 * MIB, PROT_READ | PROT_WRITE) == 0);
    OK(rdma_register_global(ctx, vast, edge + MIB, NULL));
    for (size_t i = 0; i < REGIONS; i++)
        OK(rdma_register_global(ctx, &cells[i], sizeof *cells, NULL));
    for (long i = 0; i < 6; i++) {
        const long value = 10L * me + i + 1;
        OK(rdma_put(ctx, &value, right, &cells[REGIONS - 1 - i], sizeof value));
        OK(rdma_put(ctx, &value, right, vast + edge - 20 + 8 * i, sizeof value));
    }
    OK(rdma_fence(ctx));
    OK(rdma_get(ctx, right, &cells[REGIONS - 1], &got, sizeof got));
    OK(rdma_fence(ctx));
    ck_assert_int_eq(got, 10L * me + 1);
    for (long i = 0; i < 6; i++) {
        ck_assert_int_eq(cells[REGIONS - 1 - i], 10L * left + i + 1);
        ck_assert_mem_eq(vast + edge - 20 + 8 * i, &cells[REGIONS - 1 - i], sizeof(long));
    }
    OK(rdma_finalize(ctx));
    ctx = NULL;
    munmap(vast, edge + MIB);
}
END_TEST

GROUP("large-counts", SETUP_CONTEXT, &small_transfers_reach_past_a_short_record,
      &ten_thousand_regions, &a_region_comes_and_goes_around_many, &three_thousand_allocations,
      &millions_of_puts_to_one_process);

static size_t shm_in_use(void)
{
    struct statvfs shm;
    MPI_Barrier(MPI_COMM_WORLD);
    ck_assert_int_eq(statvfs("/dev/shm", &shm), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return (shm.f_blocks - shm.f_bfree) * shm.f_frsize;
}

/* The tests below have a /dev/shm of 64 MB to themselves. */

START_TEST(an_idle_context_is_small_and_freed_blocks_go_back)
{
    const size_t idle = shm_in_use();
    const long heap = spied.live_bytes;
    rdma_t *second;
    OK(rdma_init(MPI_COMM_WORLD, &second));
    ck_assert_uint_le((shm_in_use() - idle) / (size_t)nprocs + (size_t)(spied.live_bytes - heap),
                      4 * MIB);
    OK(rdma_finalize(second));

    void *block;
    const size_t before = shm_in_use();
    OK(rdma_alloc(ctx, me == 0 ? 4 * MIB : 0, RDMA_HOST, &block, NULL));
    ck_assert_uint_ge(shm_in_use(), before + 4 * MIB);
    OK(rdma_free(ctx, block));
    ck_assert_uint_lt(shm_in_use(), before + MIB);
}
END_TEST

START_TEST(allocations_outgrow_shared_memory)
{
    shift_through_blocks(1, 40 * MIB);
    shift_through_blocks(40, MIB / 2);
}
END_TEST

GROUP("small-shm", SETUP_CONTEXT, &an_idle_context_is_small_and_freed_blocks_go_back,
      &allocations_outgrow_shared_memory);
