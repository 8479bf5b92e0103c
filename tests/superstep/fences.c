/* What a fence guarantees, case by case; split fences; and fences beside the caller's own MPI
 * calls. */
#include "support/harness.h"

START_TEST(a_put_onto_its_own_source_is_a_shift)
{
    for (size_t size = 3; size < 8 * MIB; size *= 11) {
        char *bytes = must_allocate(size);
        rdma_slot_t slot;
        OK(rdma_register_global(ctx, bytes, size, &slot));
        fill(bytes, size, (uint64_t)me, 0);
        OK(rdma_put(ctx, bytes, right, bytes, size));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(bytes, size, (uint64_t)left, 0));
        OK(rdma_get(ctx, right, bytes, bytes, size));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(bytes, size, (uint64_t)me, 0));
        OK(rdma_deregister(ctx, slot));
        free(bytes);
    }
}
END_TEST

/* Puts `size` bytes of the pattern `key` at `at` on the right neighbour. The left neighbour does
 * the same here, so they go into `expected` too. */
static void put_pattern(char *bytes, char *expected, size_t at, size_t size, uint64_t key)
{
    fill(expected + at, size, key, 0);
    OK(rdma_put_copy(ctx, expected + at, right, bytes + at, size));
}

/* If the fence missed an overlap, it would write a large transfer straight to its target. That
 * would land before a small put, and a large put before a large get, which is the wrong order. */
START_TEST(one_shared_byte_is_an_overlap)
{
    enum { LARGE = 80000, SPAN = 4 * LARGE };
    static char bytes[SPAN], expected[SPAN], source[LARGE], read[LARGE];
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, bytes, SPAN, NULL));
    OK(rdma_register_global(ctx, source, LARGE, &slot));
    fill(source, LARGE, 1, 0);
    for (uint64_t turn = 0; turn < 18; turn++) {
        const size_t size = turn % 3 == 0 ? 8 : LARGE;
        const size_t shared = turn / 3 % 3;
        const size_t at = turn < 9 ? LARGE - size + shared : (size_t)2 * LARGE - shared;
        fill(bytes, SPAN, turn + 100, 0);
        memcpy(expected, bytes, SPAN);
        if (turn % 3 == 0) {
            put_pattern(bytes, expected, at, size, turn + 200);
        } else if (turn % 3 == 1) {
            OK(rdma_get_at(ctx, left, slot, 0, bytes + at, size));
            memcpy(expected + at, source, size);
        } else {
            OK(rdma_get(ctx, left, bytes + at, read, size));
        }
        put_pattern(bytes, expected, LARGE, LARGE, turn + 300);
        OK(rdma_fence(ctx));
        EXPECT(memcmp(bytes, expected, SPAN) == 0, "turn %d wrote wrongly", (int)turn);
        EXPECT(turn % 3 < 2 || is_filled(read, size, turn + 100, at), "turn %d read late",
               (int)turn);
    }
}
END_TEST

START_TEST(a_large_put_ends_after_answers_that_overflow)
{
    const size_t size = 16 * MIB, small = MIB;
    char *bytes = must_allocate(2 * (size + small));
    char *to = bytes + size + small;
    OK(rdma_register_global(ctx, bytes, 2 * (size + small), NULL));
    for (uint64_t turn = 0; turn < 3; turn++) {
        fill(bytes, size + small, turn, 0);
        for (size_t at = size; at < size + small; at += KIB)
            OK(rdma_get(ctx, right, bytes + at, to + at, KIB));
        OK(rdma_put(ctx, bytes, right, to, me == 0 ? size : 0));
        OK(rdma_fence(ctx));
        bytes[size - 1] ^= 1; /* too soon, if the put is still being read */
        ck_assert(is_filled(to + size, small, turn, size));
        ck_assert(left != 0 || is_filled(to, size, turn, 0));
    }
    OK(rdma_finalize(ctx));
    ctx = NULL;
    free(bytes);
}
END_TEST

START_TEST(one_buffer_and_one_fence_are_enough)
{
    long *cell;
    OK(rdma_alloc(ctx, sizeof *cell, RDMA_HOST, (void **)&cell, NULL));
    for (long step = 1; step <= 2500; step++) {
        OK(rdma_put(ctx, &step, right, cell, sizeof step));
        EXPECT(*cell == step - 1, "step %ld landed early", step);
        OK(rdma_fence(ctx));
        EXPECT(*cell == step, "step %ld did not land", step);
    }
}
END_TEST

START_TEST(begin_waits_for_nobody)
{
    int cell = -1, ready = 1, token = 0;
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));

    /* Each process enters the fence only when the one before it is inside. */
    if (me > 0)
        MPI_Recv(&token, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    OK(rdma_fence_begin(ctx));
    OK(rdma_fence_test(ctx, &ready));
    if (me < nprocs - 1) {
        ck_assert_int_eq(ready, 0);
        MPI_Send(&token, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
    }
    while (!ready)
        OK(rdma_fence_test(ctx, &ready));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(cell, left);
}
END_TEST

START_TEST(an_open_fence_refuses_other_calls)
{
    int cell = -1, ready;
    void *block;
    rdma_slot_t slot, local;
    OK(rdma_register_global(ctx, &cell, sizeof cell, &slot));
    OK(rdma_register_local(ctx, &ready, sizeof ready, &local));
    REFUSED(rdma_fence_end(ctx), RDMA_ERR_ARGUMENT, "no fence is open");
    REFUSED(rdma_fence_test(ctx, &ready), RDMA_ERR_ARGUMENT, "no fence is open");
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));
    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_put(ctx, &me, right, &cell, sizeof me), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_get_at(ctx, right, slot, 0, &ready, 1), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_fence(ctx), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_fence_begin(ctx), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_register_global(ctx, NULL, 0, NULL), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_register_local(ctx, NULL, 0, NULL), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_deregister(ctx, local), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_alloc(ctx, 1, RDMA_HOST, &block, NULL), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_BUSY, "rdma_fence_end");
    REFUSED(rdma_fence_test(ctx, NULL), RDMA_ERR_ARGUMENT, "ready is NULL");
    OK(rdma_find(ctx, &cell, NULL, NULL));
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(cell, left);
}
END_TEST

START_TEST(the_callers_messages_move_during_a_fence)
{
    /* Pid 1 reaches the fence only if pid 0 receives while it waits there. */
    const int size = 4 << 20;
    char *bytes = must_allocate((size_t)size);
    MPI_Request request = MPI_REQUEST_NULL;
    if (me == 0 && nprocs > 1)
        MPI_Irecv(bytes, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    if (me == 1) {
        fill(bytes, (size_t)size, 7, 0);
        pause_ms(20);
        MPI_Ssend(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    OK(rdma_fence(ctx));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ck_assert(me > 1 || nprocs == 1 || is_filled(bytes, (size_t)size, 7, 0));
    free(bytes);
}
END_TEST

START_TEST(contexts_on_sibling_communicators_are_independent)
{
    static char from[100 * KIB], to[100 * KIB];
    int cell = -1;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, -me, &half);
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    OK(rdma_put(ctx, &me, right, &cell, sizeof me));
    for (uint64_t turn = 0; turn < (transport_is("rma") ? 30U : 4U); turn++) {
        rdma_t *sibling;
        MPI_Barrier(MPI_COMM_WORLD); /* so that both create their windows at the same moment */
        OK(rdma_init(half, &sibling));
        OK(rdma_register_global(sibling, to, sizeof to, NULL));
        fill(from, sizeof from, 2 * turn + (uint64_t)me % 2, 0);
        OK(rdma_put(sibling, from, (rdma_pid(sibling) + 1) % rdma_nprocs(sibling), to, sizeof to));
        OK(rdma_fence(sibling));
        ck_assert(memcmp(from, to, sizeof to) == 0);
        OK(rdma_put(sibling, &me, 0, to, sizeof me));
        OK(rdma_finalize(sibling));
        ck_assert(memcmp(from, to, sizeof to) == 0);
    }
    MPI_Comm_free(&half);
    ck_assert_int_eq(cell, -1);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(cell, left);
}
END_TEST

GROUP("fences", SETUP_CONTEXT, &a_put_onto_its_own_source_is_a_shift,
      &one_shared_byte_is_an_overlap, &a_large_put_ends_after_answers_that_overflow,
      &one_buffer_and_one_fence_are_enough, &begin_waits_for_nobody,
      &an_open_fence_refuses_other_calls, &the_callers_messages_move_during_a_fence,
      &contexts_on_sibling_communicators_are_independent);
