/* Collectives in the superstep: the four rules, their cost in rounds, and split and peer fences. */
#include "collective/collective.h" /* before the harness declares a global `ctx` */

#include "collective/sample.h"

static uint64_t rounds_of_a_fence(void)
{
    const uint64_t before = ctx->net.rounds;
    OK(rdma_fence(ctx));
    return ctx->net.rounds - before;
}

START_TEST(small_ones_share_the_round_of_a_put)
{
    static int got;
    struct sample samples[2 * COLLECTIVE_EXACT];
    OK(rdma_register_global(ctx, &got, sizeof got, NULL));
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const size_t kind = COLLECTIVE_ALLREDUCE + i % COLLECTIVE_EXACT;
        samples[i] = sample_of(usual_shape((enum collective_kind)kind, 8), i);
        OK(queue_sample(&samples[i]));
    }
    OK(rdma_put(ctx, &me, right, &got, sizeof got));
    /* Under RDMA_TRANSPORT=rma, any put to another process takes a second round. */
    ck_assert_uint_eq(rounds_of_a_fence(), transport_is("rma") && nprocs > 1 ? 2 : 1);
    ck_assert_int_eq(got, left);
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        finish_sample(&samples[i]);
}
END_TEST

START_TEST(large_ones_share_one_more_round_and_a_steady_step_allocates_nothing)
{
    struct sample samples[USUAL_SHAPES];
    size_t count = 0;
    for (size_t n = 0; n < USUAL_SHAPES; n++) {
        const struct shape shape = nth_shape(n);
        samples[count] = sample_of(shape, count);
        count++;
    }
    long allocations = 0;
    for (int step = 0; step < 20; step++) {
        allocations = step <= 2 ? spied.allocations : allocations;
        for (size_t i = 0; i < count; i++)
            OK(queue_sample(&samples[i]));
        EXPECT(rounds_of_a_fence() == 2, "step %d takes another number of rounds", step);
    }
    ck_assert_int_eq(spied.allocations, allocations);
    while (count > 0)
        finish_sample(&samples[--count]);
}
END_TEST

START_TEST(only_results_that_cost_more_to_copy_take_a_schedule)
{
    for (size_t beyond = 0; beyond < 2; beyond++) {
        const size_t size = 2 * hop_cost(&ctx->net) + beyond;
        struct sample sample = sample_of(usual_shape(COLLECTIVE_EXSCAN, size), beyond);
        OK(queue_sample(&sample));
        ck_assert_uint_eq(rounds_of_a_fence(), 1 + beyond);
        finish_sample(&sample);
    }
}
END_TEST

START_TEST(a_large_one_makes_no_copy_of_its_array)
{
    struct sample sample = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, 16 * MIB), 0);
    const long before = spied.live_bytes;
    OK(rdma_register_global(ctx, sample.src, sample.src_size, NULL));
    OK(rdma_allreduce(ctx, sample.src, sample.src, sample.shape.count, RDMA_TYPE_DOUBLE,
                      RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    ck_assert(getenv("RDMA_CHECK") || spied.live_bytes - before < (long)(8 * MIB));
    expect_result(&sample, sample.src);
    free_sample(&sample);
}
END_TEST

START_TEST(a_short_source_and_exact_sums_are_captured_at_the_call)
{
    struct sample filler = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, LARGE_SIZE), 9);
    for (enum collective_kind kind = COLLECTIVE_ALLREDUCE; kind <= COLLECTIVE_EXACT; kind++) {
        const size_t size = kind == COLLECTIVE_EXACT ? LARGE_SIZE : RDMA_INLINE_MAX;
        struct sample sample = sample_of(usual_shape(kind, size), 0);
        OK(queue_sample(&filler));
        OK(queue_sample(&sample));
        memset(sample.src, 0, sample.src_size);
        OK(rdma_fence(ctx));
        finish_sample(&sample);
    }
    finish_sample(&filler);
}
END_TEST

START_TEST(a_count_of_zero_touches_no_memory)
{
    for (enum collective_kind kind = COLLECTIVE_ALLREDUCE; kind <= COLLECTIVE_EXACT; kind++) {
        const struct shape shape = usual_shape(kind, 0);
        OK(queue_between(&shape, NULL, NULL));
    }
    ck_assert_uint_eq(rounds_of_a_fence(), 1);
}
END_TEST

/* Puts and gets of either protocol cover both sides. The source is read first, and the result is
 * written last. */
START_TEST(transfers_come_between_the_source_and_the_result)
{
    uint64_t key = 0;
    for (size_t n = 0; n < USUAL_SHAPES; n++) {
        const struct shape shape = nth_shape(n);
        struct sample sample = sample_of(shape, key++);
        const size_t size = max_size(sample.src_size, sample.dst_size);
        const size_t covered = key % 3 ? sample.src_size : 8;
        char *noise = must_allocate(size), *old = must_allocate(size);
        rdma_slot_t slots[2];
        fill(noise, size, key, 0);
        fill(sample.dst, sample.dst_size, 77, 0);
        OK(rdma_register_global(ctx, sample.src, sample.src_size, &slots[0]));
        OK(rdma_register_global(ctx, sample.dst, sample.dst_size, &slots[1]));
        OK(queue_sample(&sample));
        OK(rdma_put(ctx, noise, right, sample.src, covered));
        if (key % 2)
            OK(rdma_put(ctx, noise, right, sample.dst, key % 3 ? sample.dst_size : 8));
        else
            OK(rdma_get(ctx, left, sample.dst, old, sample.dst_size));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(sample.src, covered, key, 0));
        ck_assert(key % 2 || is_filled(old, sample.dst_size, 77, 0));
        OK(rdma_deregister(ctx, slots[0]));
        OK(rdma_deregister(ctx, slots[1]));
        finish_sample(&sample);
        free(noise);
        free(old);
    }
}
END_TEST

START_TEST(results_are_written_in_call_order_after_all_sources_are_read)
{
    for (size_t i = 0; i < COUNT_OF(usual_sizes) * COUNT_OF(usual_sizes); i++) {
        const size_t sizes[] = {usual_sizes[i % COUNT_OF(usual_sizes)],
                                usual_sizes[i / COUNT_OF(usual_sizes)]};
        struct sample first = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, sizes[0]), i);
        struct sample second = sample_of(usual_shape(COLLECTIVE_EXSCAN, sizes[1]), i + 100);
        char *both = must_allocate(LARGE_SIZE + 8);

        /* The first result covers the second source. */
        memcpy(both, second.src, sizes[1]);
        OK(queue_between(&first.shape, first.src, both));
        OK(queue_between(&second.shape, both, second.dst));
        OK(rdma_fence(ctx));
        expect_result(&first, both);
        expect_result(&second, second.dst);

        /* The second result covers the first, and is shifted against its own source. */
        memcpy(both + 8, second.src, sizes[1]);
        OK(queue_between(&first.shape, first.src, both));
        OK(queue_between(&second.shape, both + 8, both));
        OK(rdma_fence(ctx));
        expect_result(&second, both);
        free(both);
        free_sample(&first);
        free_sample(&second);
    }
}
END_TEST

START_TEST(the_results_of_atomics_take_their_turn_among_them)
{
    static double cell = 0.5;
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    for (size_t i = 0; i < COUNT_OF(usual_sizes); i++) {
        struct sample sample = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, usual_sizes[i]), i);
        double zero = 0, *result = (double *)(void *)sample.dst;
        OK(rdma_fetch_op(ctx, &zero, right, &cell, &result[1], RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
        OK(queue_sample(&sample));
        OK(rdma_fence(ctx));
        expect_result(&sample, sample.dst);
        OK(queue_sample(&sample));
        OK(rdma_fetch_op(ctx, &zero, right, &cell, &result[1], RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
        OK(rdma_fence(ctx));
        ck_assert(result[1] == cell);
        free_sample(&sample);
    }
}
END_TEST

/* The first few fill the round. Each result covers that of the atomic before it. */
START_TEST(more_than_a_round_holds_share_a_fence_with_atomics)
{
    enum { COUNT = 40, LENGTH = 64 };
    static int64_t cell, results[COUNT][LENGTH], old[COUNT];
    int64_t ones[LENGTH];
    for (size_t i = 0; i < LENGTH; i++)
        ones[i] = 1;
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    for (size_t i = 0; i < COUNT; i++) {
        OK(rdma_fetch_op(ctx, ones, right, &cell, &old[i], RDMA_TYPE_INT64, RDMA_OP_SUM));
        OK(rdma_fetch_op(ctx, ones, right, &cell, &results[i][i], RDMA_TYPE_INT64, RDMA_OP_SUM));
        OK(rdma_exscan(ctx, ones, results[i], LENGTH, RDMA_TYPE_INT64, RDMA_OP_SUM));
    }
    ck_assert(ctx->collectives->nlarge > 0);
    OK(rdma_fence(ctx));
    for (int i = 0; i < COUNT; i++)
        ck_assert(old[i] == (int64_t)2 * i && results[i][i] == me && results[i][LENGTH - 1] == me);
}
END_TEST

/* The fence that reads the last messages also replaces them, with longer ones. */
START_TEST(a_source_may_lie_in_the_inbox)
{
    static char next[2 * LARGE_SIZE];
    for (size_t i = 0; i < 2 * COUNT_OF(usual_sizes); i++) {
        struct sample sample = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, usual_sizes[i / 2]), i);
        const rdma_message_t *inbox;
        size_t count;
        OK(rdma_send(ctx, sample.src, me, sample.src_size));
        OK(rdma_fence(ctx));
        OK(rdma_inbox(ctx, &inbox, &count));
        OK(queue_between(&sample.shape, inbox->data, sample.dst));
        for (size_t at = 0; at < 2 * sample.src_size; at += i % 2 ? 500 : SIZE_MAX)
            OK(rdma_send(ctx, next, right, i % 2 ? 500 : 2 * sample.src_size));
        OK(rdma_fence(ctx));
        finish_sample(&sample);
    }
}
END_TEST

START_TEST(a_peer_fence_captures_the_sources_and_leaves_them_queued)
{
    for (size_t n = 0; n < USUAL_SHAPES; n++) {
        const struct shape shape = nth_shape(n);
        struct sample sample = sample_of(shape, 0);
        rdma_slot_t src, dst;
        OK(rdma_register_local(ctx, sample.src, sample.src_size, &src));
        OK(rdma_register_local(ctx, sample.dst, sample.dst_size, &dst));
        OK(queue_sample(&sample));
        if (me % 2 == 0) { /* the others still have theirs in place */
            OK(rdma_fence_peers(ctx, NULL, 0));
            OK(rdma_deregister(ctx, src));
            memset(sample.src, 0, sample.src_size);
            OK(rdma_fence_peers(ctx, NULL, 0));
        }
        ck_assert(is_zero(sample.dst, sample.dst_size));
        REFUSED(rdma_deregister(ctx, dst), RDMA_ERR_BUSY, "a queued collective uses");
        OK(rdma_fence(ctx));
        OK(rdma_deregister(ctx, dst));
        if (me % 2)
            OK(rdma_deregister(ctx, src));
        finish_sample(&sample);
    }
}
END_TEST

/* Odd pids reach the second context only after their fence, which the even ones serve from there.
 * Under RDMA_TRANSPORT=rma a split fence does not do that. */
static rdma_status_t fence_around(rdma_t *second)
{
    const bool splits = me % 2 == 0;
    const rdma_status_t status = splits ? rdma_fence_begin(ctx) : rdma_fence(ctx);
    if (!transport_is("rma"))
        OK(rdma_fence(second));
    return splits && !status ? rdma_fence_end(ctx) : status;
}

START_TEST(a_split_fence_serves_the_others_from_any_wait)
{
    rdma_t *second;
    OK(rdma_init(MPI_COMM_WORLD, &second));
    for (size_t n = 0; n < USUAL_SHAPES; n++) {
        const struct shape shape = nth_shape(n);
        struct sample sample = sample_of(shape, 0);
        OK(queue_sample(&sample));
        OK(fence_around(second));
        finish_sample(&sample);
    }
    if (nprocs > 1) {
        OK(rdma_broadcast(ctx, NULL, NULL, 0, me));
        REFUSED(fence_around(second), RDMA_ERR_MISMATCH, "differs in root");
        OK(rdma_discard(ctx));
    }
    OK(rdma_finalize(second));
}
END_TEST

START_TEST(the_statistics_count_each_one_and_its_bytes)
{
    int64_t count = 0, sent = 0, received = 0;
    struct sample small = sample_of(usual_shape(COLLECTIVE_ALLGATHER, 5), 0);
    struct sample large = sample_of(usual_shape(COLLECTIVE_BROADCAST, LARGE_SIZE), 1);
    OK(rdma_stats_start(ctx));
    OK(queue_sample(&small));
    OK(queue_sample(&large));
    OK(rdma_fence(ctx));
    OK(rdma_stats_get(ctx, RDMA_STAT_COLLECTIVES, &count));
    OK(rdma_stats_get(ctx, RDMA_STAT_SENT, &sent));
    OK(rdma_stats_get(ctx, RDMA_STAT_RECEIVED, &received));
    const bool root = me == nprocs - 1;
    ck_assert_int_eq(count, 2);
    ck_assert_int_eq(sent, nprocs > 1 ? 5 + root * (int)LARGE_SIZE : 0);
    ck_assert_int_eq(received, 5 * (nprocs - 1) + !root * (int)LARGE_SIZE);
    finish_sample(&small);
    finish_sample(&large);
}
END_TEST

GROUP("collective-fences", SETUP_CONTEXT, &small_ones_share_the_round_of_a_put,
      &large_ones_share_one_more_round_and_a_steady_step_allocates_nothing,
      &only_results_that_cost_more_to_copy_take_a_schedule, &a_large_one_makes_no_copy_of_its_array,
      &a_short_source_and_exact_sums_are_captured_at_the_call, &a_count_of_zero_touches_no_memory,
      &transfers_come_between_the_source_and_the_result,
      &results_are_written_in_call_order_after_all_sources_are_read,
      &the_results_of_atomics_take_their_turn_among_them,
      &more_than_a_round_holds_share_a_fence_with_atomics, &a_source_may_lie_in_the_inbox,
      &a_peer_fence_captures_the_sources_and_leaves_them_queued,
      &a_split_fence_serves_the_others_from_any_wait, &the_statistics_count_each_one_and_its_bytes);
