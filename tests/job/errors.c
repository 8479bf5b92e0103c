/* A refused call gives the right status and message, and leaves the queue as it was. */
#include "support/harness.h"

#include <stdio.h>

START_TEST(bad_transfers_are_refused_and_reported)
{
    int cell = -1;
    char expected[200];
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    ck_assert_str_eq(rdma_last_error(ctx), "");
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));
    OK(rdma_put(ctx, NULL, -1, NULL, 0));
    OK(rdma_get_at(ctx, nprocs, 0, 99, NULL, 0));
    REFUSED(rdma_put(ctx, &me, nprocs, &cell, 1), RDMA_ERR_PID, "there is no pid");
    REFUSED(rdma_get(ctx, -1, &cell, &cell, 1), RDMA_ERR_PID, "there is no pid -1");
    REFUSED(rdma_put_copy(ctx, NULL, me, &cell, 1), RDMA_ERR_ARGUMENT, "the source is NULL");
    REFUSED(rdma_get(ctx, me, &cell, NULL, 1), RDMA_ERR_ARGUMENT, "the destination is NULL");
    REFUSED(rdma_put(ctx, &me, me, &cell + 1, 1), RDMA_ERR_UNREGISTERED, "in no global region");
    REFUSED(rdma_put(ctx, &me, right, (char *)&cell + 1, 4), RDMA_ERR_RANGE, "");
    snprintf(expected, sizeof expected,
             "rdma[%d]: rdma_put: 4 bytes at offset 1 pass the end of pid %d's region (4 bytes, "
             "slot 0)",
             me, right);
    ck_assert_str_eq(error_seen, expected);
    ck_assert_int_eq(errors_seen, 6);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(cell, left);
}
END_TEST

START_TEST(one_bad_argument_is_everybodys_error)
{
    char byte = 0;
    void *block = &byte;
    rdma_slot_t slot = 0;
    const bool last = me == nprocs - 1;
    REFUSED(rdma_register_global(ctx, last ? NULL : &byte, 1, &slot), RDMA_ERR_ARGUMENT,
            last ? "global: the address is NULL" : "because of pid");
    REFUSED(rdma_register_global(ctx, &byte, SIZE_MAX, &slot), RDMA_ERR_ARGUMENT, "address space");
    REFUSED(rdma_register_local(ctx, &byte, (size_t)1 << 48, &slot), RDMA_ERR_LIMIT, "2^48");
    REFUSED(rdma_alloc(ctx, 1, RDMA_HOST, last ? NULL : &block, &slot), RDMA_ERR_ARGUMENT, "");
    REFUSED(rdma_alloc(ctx, 1, (rdma_memory_t)9, &block, &slot), RDMA_ERR_ARGUMENT, "kind is 9");
    setenv("RDMA_DEVICE_BACKEND", "none", 1);
    REFUSED(rdma_alloc(ctx, 1, RDMA_DEVICE, &block, &slot), RDMA_ERR_UNSUPPORTED, "device");
    REFUSED(rdma_alloc(ctx, last ? SIZE_MAX : 1, RDMA_HOST, &block, &slot), RDMA_ERR_NO_MEMORY, "");
    REFUSED(rdma_alloc(ctx, me == 0 ? SIZE_MAX : 1, RDMA_HOST, me == 0 ? &block : NULL, &slot),
            RDMA_ERR_NO_MEMORY, me == 0 ? "no memory" : "because of pid 0: no memory");
    ck_assert(block == &byte && slot == 0);
    REFUSED(rdma_find(ctx, &byte, &(rdma_slot_t){0}, NULL), RDMA_ERR_UNREGISTERED, "");

    OK(rdma_alloc(ctx, 8, RDMA_HOST, &block, &slot));
    REFUSED(rdma_deregister(ctx, slot), RDMA_ERR_ARGUMENT, "rdma_free");
    REFUSED(rdma_free(ctx, (char *)block + last), RDMA_ERR_ARGUMENT, "not the start");
    OK(rdma_free(ctx, block));
    REFUSED(rdma_free(ctx, block), RDMA_ERR_ARGUMENT, "live block");
}
END_TEST

static rdma_status_t collective(int which, rdma_slot_t slot, void *block)
{
    switch (which) {
    case 0:
        return rdma_fence(ctx);
    case 1:
        return rdma_register_global(ctx, NULL, 0, NULL);
    case 2:
        return rdma_deregister(ctx, slot);
    case 3:
        return rdma_alloc(ctx, 8, RDMA_HOST, &block, NULL);
    case 4:
        return rdma_free(ctx, block);
    default:
        return rdma_finalize(ctx);
    }
}

START_TEST(different_calls_or_slots_are_a_mismatch)
{
    static char from[100 * KIB], to[100 * KIB];
    void *blocks[2];
    rdma_slot_t slots[2];
    for (int i = 0; i < 2; i++) {
        OK(rdma_register_global(ctx, NULL, 0, &slots[i]));
        OK(rdma_alloc(ctx, 8, RDMA_HOST, &blocks[i], NULL));
    }
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    fill(from, sizeof from, (uint64_t)me, 0);
    OK(rdma_put(ctx, from, right, to, 500));
    OK(rdma_put(ctx, from + 500, right, to + 500, sizeof to - 500));
    for (int pair = 0; nprocs > 1 && pair < 36; pair++) {
        if (pair / 6 != pair % 6)
            REFUSED(collective(me == 0 ? pair / 6 : pair % 6, slots[0], blocks[0]),
                    RDMA_ERR_MISMATCH, "different collective calls: rdma_");
    }
    if (nprocs > 1) {
        REFUSED(rdma_deregister(ctx, slots[me == 1]), RDMA_ERR_MISMATCH, "different slots");
        REFUSED(rdma_free(ctx, blocks[me == 1]), RDMA_ERR_MISMATCH, "different slots");
        REFUSED(rdma_free(ctx, me ? blocks[0] : NULL), RDMA_ERR_MISMATCH, "different slots");
    }
    for (size_t i = 0; i < sizeof to; i++)
        EXPECT(to[i] == 0, "a refused fence wrote byte %zu", i);
    OK(rdma_fence(ctx));
    ck_assert(is_filled(to, sizeof to, (uint64_t)left, 0));
}
END_TEST

START_TEST(a_null_context_gets_a_message)
{
    ck_assert_int_eq(rdma_put(NULL, &me, 0, &me, 1), RDMA_ERR_ARGUMENT);
    ck_assert_str_eq(rdma_last_error(NULL), "rdma: rdma_put: the context is NULL");
    ck_assert_int_eq(rdma_fence_end(NULL), RDMA_ERR_ARGUMENT);
    ck_assert_int_eq(rdma_finalize(NULL), RDMA_ERR_ARGUMENT);
    ck_assert_int_eq(rdma_pid(NULL), -1);
    for (int a = 0; a <= RDMA_ERR_INTERRUPTED; a++) {
        for (int b = -1; b < a; b++)
            ck_assert_str_ne(rdma_strerror((rdma_status_t)a), rdma_strerror((rdma_status_t)b));
    }
}
END_TEST

START_TEST(describing_needs_a_visitor)
{
    REFUSED(rdma_describe(ctx, NULL, NULL), RDMA_ERR_ARGUMENT, "visit is NULL");
    ck_assert_int_eq(rdma_describe(NULL, NULL, NULL), RDMA_ERR_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(rdma_last_error(NULL), "visit is NULL"));
}
END_TEST

GROUP("errors", SETUP_CONTEXT, &bad_transfers_are_refused_and_reported,
      &one_bad_argument_is_everybodys_error, &different_calls_or_slots_are_a_mismatch,
      &a_null_context_gets_a_message, &describing_needs_a_visitor);
