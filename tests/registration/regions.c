/* Registration, lookup and allocation. */
#include "support/harness.h"

#include <stdio.h>

static void expect_found(const void *address, rdma_slot_t expected, size_t expected_offset)
{
    rdma_slot_t slot = 0;
    size_t offset = 0;
    OK(rdma_find(ctx, address, &slot, &offset));
    EXPECT(slot == expected && offset == expected_offset, "found the wrong region or offset");
}

START_TEST(the_latest_region_wins_until_it_goes)
{
    char bytes[100] = {0};
    rdma_slot_t outer, inner, local;
    OK(rdma_register_global(ctx, bytes, 90, &outer));
    OK(rdma_register_global(ctx, bytes + 10, 20, &inner));
    OK(rdma_register_local(ctx, bytes + 20, 20, &local));
    expect_found(bytes + 9, outer, 9);
    expect_found(bytes + 10, inner, 0);
    expect_found(bytes + 25, local, 5);
    expect_found(bytes + 89, outer, 89);
    REFUSED(rdma_find(ctx, bytes + 90, NULL, &(size_t){0}), RDMA_ERR_UNREGISTERED, "in no region");

    /* A local region hides no global one from a put. */
    OK(rdma_put(ctx, "x", right, bytes + 25, 1));
    OK(rdma_fence(ctx));
    ck_assert_int_eq(bytes[25], 'x');
    OK(rdma_deregister(ctx, local));
    expect_found(bytes + 25, inner, 15);
    OK(rdma_deregister(ctx, inner));
    expect_found(bytes + 25, outer, 25);
}
END_TEST

START_TEST(bounds_are_the_targets)
{
    char bytes[64] = {0};
    const char text[64] = "0123456789abcdefghijklmnopqrstuvwxyz";
    const size_t own = 4 * (size_t)me;
    const size_t theirs = 4 * (size_t)right;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, own ? bytes : NULL, own, &slot));
    REFUSED(rdma_put_at(ctx, text, right, slot, 0, theirs + 1), RDMA_ERR_RANGE, "pass the end");
    REFUSED(rdma_put_at(ctx, text, right, slot, SIZE_MAX, 2), RDMA_ERR_RANGE, "pass the end");
    REFUSED(rdma_get_at(ctx, right, slot, 2, bytes, SIZE_MAX), RDMA_ERR_RANGE, "pass the end");
    OK(own ? rdma_put(ctx, text, right, bytes, theirs)
           : rdma_put_at(ctx, text, right, slot, 0, theirs));
    OK(rdma_fence(ctx));
    ck_assert_mem_eq(bytes, text, own);
    ck_assert_int_eq(bytes[own], 0);
}
END_TEST

START_TEST(a_local_region_bounds_the_local_side)
{
    char remote[64] = {0}, local[64] = {0};
    OK(rdma_register_global(ctx, remote, sizeof remote, NULL));
    OK(rdma_register_local(ctx, local, 16, NULL));
    OK(rdma_put(ctx, local + 8, right, remote, 8));
    REFUSED(rdma_put(ctx, local + 8, right, remote, 9), RDMA_ERR_RANGE, "source's local region");
    REFUSED(rdma_get(ctx, right, remote, local, 17), RDMA_ERR_RANGE, "destination's local region");
    REFUSED(rdma_put(ctx, remote, right, local, 8), RDMA_ERR_UNREGISTERED, "only in a local one");
    OK(rdma_put(ctx, local + 16, right, remote, 48));
}
END_TEST

START_TEST(stale_and_foreign_slots_are_noticed)
{
    char bytes[8] = {0};
    rdma_slot_t stale, fresh, local, foreign;
    rdma_t *other;
    OK(rdma_init(MPI_COMM_WORLD, &other));
    OK(rdma_register_global(other, bytes, 8, &foreign));
    OK(rdma_register_global(ctx, bytes, 8, &stale));
    REFUSED(rdma_put_at(ctx, bytes, me, foreign, 0, 8), RDMA_ERR_UNREGISTERED, "this context's");
    OK(rdma_deregister(ctx, stale));
    REFUSED(rdma_put(ctx, bytes, me, bytes, 8), RDMA_ERR_UNREGISTERED, "in no global region");
    OK(rdma_register_global(ctx, bytes, 8, &fresh));
    OK(rdma_register_local(ctx, bytes, 8, &local));
    REFUSED(rdma_put_at(ctx, bytes, me, stale, 0, 8), RDMA_ERR_UNREGISTERED, "stale");
    REFUSED(rdma_get_at(ctx, me, local, 0, bytes, 8), RDMA_ERR_UNREGISTERED, "local slot");
    REFUSED(rdma_put_at(ctx, bytes, me, 0, 0, 8), RDMA_ERR_UNREGISTERED, "not a slot");
    REFUSED(rdma_deregister(ctx, stale), RDMA_ERR_UNREGISTERED, "stale");
    REFUSED(rdma_deregister(ctx, foreign), RDMA_ERR_UNREGISTERED, "this context's");
    OK(rdma_deregister(ctx, local));
    REFUSED(rdma_deregister(ctx, local), RDMA_ERR_UNREGISTERED, "stale");
    OK(rdma_finalize(other));

    rdma_slot_t first = fresh;
    MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    ck_assert_uint_eq(first, fresh);
}
END_TEST

START_TEST(allocations_are_zeroed_aligned_and_apart)
{
    const size_t sizes[] = {0, 0, 1, 64, 4096, 100000, 9 * MIB, 64 * (size_t)me};
    char *blocks[COUNT_OF(sizes)];
    for (int pass = 0; pass < 2; pass++) { /* the second reuses what the first dirtied */
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            OK(rdma_alloc(ctx, sizes[i], RDMA_HOST, (void **)&blocks[i], NULL));
            ck_assert(blocks[i] && (uintptr_t)blocks[i] % 64 == 0);
            ck_assert(i == 0 || blocks[i] != blocks[i - 1]);
            for (size_t at = 0; at < sizes[i]; at++)
                EXPECT(blocks[i][at] == 0, "byte %zu of block %zu is not zero", at, i);
            fill(blocks[i], sizes[i], i, 0);
        }
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            const size_t j = i * 3 % COUNT_OF(sizes);
            REFUSED(rdma_find(ctx, blocks[j] + sizes[j], NULL, NULL), RDMA_ERR_UNREGISTERED, "");
            ck_assert(is_filled(blocks[j], sizes[j], j, 0));
            OK(rdma_free(ctx, blocks[j]));
        }
    }
    OK(rdma_free(ctx, NULL));
}
END_TEST

START_TEST(a_region_in_use_cannot_be_released)
{
    static char bytes[200 * KIB];
    char *block;
    rdma_slot_t slot, local, inner;
    OK(rdma_register_global(ctx, bytes, sizeof bytes, &slot));
    OK(rdma_alloc(ctx, sizeof bytes, RDMA_HOST, (void **)&block, NULL));
    const bool last = me == nprocs - 1;
    for (size_t size = RDMA_INLINE_MAX + 1; size < sizeof bytes; size *= 40) {
        OK(rdma_put(ctx, block, 0, bytes, last ? size : 0));
        REFUSED(rdma_deregister(ctx, slot), RDMA_ERR_BUSY, "names slot");
        REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "uses the bytes");
        OK(rdma_fence(ctx));

        OK(rdma_register_local(ctx, block + size - 1, 1, &local));
        OK(rdma_get(ctx, 0, bytes, block, size));
        REFUSED(rdma_deregister(ctx, local), RDMA_ERR_BUSY, "uses the bytes");
        OK(rdma_fence(ctx));
        REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "overlaps the block");
        OK(rdma_deregister(ctx, local));
    }
    OK(rdma_register_global(ctx, block + 5, 1, &inner));
    REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "overlaps the block");
    OK(rdma_deregister(ctx, inner));

    /* A source that the put has copied is not in use. */
    OK(rdma_put(ctx, block, 0, bytes, RDMA_INLINE_MAX));
    OK(rdma_put_copy(ctx, block, 0, bytes, sizeof bytes));
    OK(rdma_free(ctx, block));
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, slot));
}
END_TEST

START_TEST(shapes_are_compared)
{
    double cells[24];
    const size_t column = me == 0 ? 32 : 48;
    rdma_remote_t remote;
    rdma_slot_t slot;
    OK(rdma_register_array(ctx, cells, sizeof cells, NULL,
                           &(rdma_array_t){.rank = 2, .strides = (size_t[]){8, column}}, &slot));
    OK(rdma_find_remote(ctx, cells + 5, right, &remote));
    EXPECT(remote.offset == 40 && remote.rank == 2 && remote.peer_size == sizeof cells,
           "the place");
    EXPECT(remote.alike == ((me == 0) == (right == 0) ? SIZE_MAX : 32), "the bytes that are alike");
    ck_assert_int_eq(rdma_find_remote(ctx, cells, -1, &remote), RDMA_ERR_ARGUMENT);
    ck_assert_int_eq(rdma_find_remote(ctx, cells + 24, right, &remote), RDMA_ERR_UNREGISTERED);
    OK(rdma_deregister(ctx, slot));

    if (me == 0)
        OK(rdma_register_array(ctx, cells, 64, NULL,
                               &(rdma_array_t){.rank = 2, .strides = (size_t[]){8, 32}}, &slot));
    else
        OK(rdma_register_global(ctx, cells, sizeof cells, &slot));
    OK(rdma_find_remote(ctx, cells, 0, &remote));
    EXPECT(remote.alike == SIZE_MAX && remote.peer_size == 64, "a peer that stated no shape");
    OK(rdma_deregister(ctx, slot));

    REFUSED(
        rdma_register_array(ctx, cells, 8, NULL, &(rdma_array_t){.rank = me == 0 ? 16 : 0}, NULL),
        RDMA_ERR_ARGUMENT, "rank is 16");
    REFUSED(rdma_register_array(ctx, cells, 8, NULL, &(rdma_array_t){.rank = 1}, NULL),
            RDMA_ERR_ARGUMENT, "strides");
}
END_TEST

START_TEST(so_are_those_of_blocks)
{
    const rdma_array_t array = {2, (size_t[]){8, me == 0 ? 32 : 48}, "float64", "C"};
    void *block = NULL;
    rdma_remote_t remote;
    OK(rdma_alloc_array(ctx, me == 0 ? 128 : 192, &array, &block, NULL, NULL));
    OK(rdma_find_remote(ctx, block, 0, &remote));
    EXPECT(remote.rank == 2 && remote.peer_size == 128 && remote.alike == (me == 0 ? SIZE_MAX : 32),
           "what is known of pid 0");
    REFUSED(rdma_alloc_array(ctx, 8, &(rdma_array_t){.rank = me == 0 ? -1 : 0}, &block, NULL, NULL),
            RDMA_ERR_ARGUMENT, "rank is -1");
}
END_TEST

/* Registers and allocates with the last pid's array `last` and the others' `usual`. From three
 * processes on, pid 0 makes the plain calls. `words` is NULL if they are to succeed. */
static void compare_arrays(rdma_array_t usual, rdma_array_t last, const char *words)
{
    static double cell;
    const rdma_array_t *array = me == nprocs - 1 ? &last : &usual;
    const bool plain = me == 0 && nprocs > 2;
    const rdma_status_t expected = words ? RDMA_ERR_MISMATCH : RDMA_SUCCESS;
    void *block = NULL;
    rdma_hold_t *hold = NULL;
    rdma_slot_t slot = 0;
    REFUSED(plain ? rdma_register_global(ctx, &cell, sizeof cell, &slot)
                  : rdma_register_array(ctx, &cell, sizeof cell, NULL, array, &slot),
            expected, words ? words : "");
    if (!words)
        OK(rdma_deregister(ctx, slot));
    EXPECT(rdma_find(ctx, &cell, NULL, NULL) == RDMA_ERR_UNREGISTERED, "a region is left");
    REFUSED(plain ? rdma_alloc(ctx, 100 * KIB, RDMA_HOST, &block, NULL)
                  : rdma_alloc_array(ctx, 100 * KIB, array, &block, NULL, &hold),
            expected, words ? words : "");
    EXPECT(!words || (!block && !hold && strstr(error_seen, " rdma_alloc: ")), "%s", error_seen);
    OK(rdma_free(ctx, block));
    rdma_release_hold(hold);
}

START_TEST(types_and_orders_must_agree)
{
    const rdma_array_t doubles = {.type = "float64", .order = "C"};
    compare_arrays(doubles, doubles, NULL);
    compare_arrays(doubles, (rdma_array_t){.type = "", .order = "C"}, NULL);
    compare_arrays((rdma_array_t){.order = "C"}, (rdma_array_t){.type = "int64"}, NULL);
    if (nprocs == 1)
        return;
    const int first = nprocs > 2, last = nprocs - 1;
    char words[200];
    snprintf(words, sizeof words, "type is float64 on pid %d, but int64 on pid %d", first, last);
    compare_arrays(doubles, (rdma_array_t){.type = "int64", .order = "C"}, words);
    snprintf(words, sizeof words, "order is C on pid %d, but Fortran on pid %d", first, last);
    compare_arrays(doubles, (rdma_array_t){.order = "Fortran"}, words);

    /* They differ only at the end, and a cut must not split a character of two bytes. */
    char one[1002] = "(", other[sizeof one];
    for (size_t i = 1; i + 1 < sizeof one; i++)
        one[i] = "\xc3\xa9"[(i - 1) % 2];
    memcpy(other, one, sizeof one);
    compare_arrays((rdma_array_t){.type = one}, (rdma_array_t){.type = other}, NULL);
    other[sizeof one - 2]++;
    compare_arrays((rdma_array_t){.type = one}, (rdma_array_t){.type = other},
                   "\xc3\xa9... on pid");
}
END_TEST

START_TEST(so_must_the_texts_of_plans)
{
    const bool last = me == nprocs - 1;
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_compare(ctx, "int64"));
    OK(rdma_halo_compare(ctx, last ? NULL : "int64"));
    if (nprocs == 1)
        return;
    REFUSED(rdma_halo_compare(ctx, last ? "float64" : "int64"), RDMA_ERR_MISMATCH,
            "rdma_halo_create: the plan is int64 on pid 0, but float64 on pid");
    REFUSED(last ? rdma_halo_compare(ctx, "int64") : rdma_fence(ctx), RDMA_ERR_MISMATCH,
            "rdma_fence, rdma_halo_create");
    REFUSED(last ? rdma_halo_compare(ctx, "int64") : rdma_halo_create_faces(ctx, 0, NULL, 0, &halo),
            RDMA_ERR_MISMATCH, "different kinds of plan");
}
END_TEST

GROUP("regions", SETUP_CONTEXT, &the_latest_region_wins_until_it_goes, &bounds_are_the_targets,
      &a_local_region_bounds_the_local_side, &stale_and_foreign_slots_are_noticed,
      &allocations_are_zeroed_aligned_and_apart, &a_region_in_use_cannot_be_released,
      &shapes_are_compared, &so_are_those_of_blocks, &types_and_orders_must_agree,
      &so_must_the_texts_of_plans);
