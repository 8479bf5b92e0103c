/* Refused calls, mismatches, failed allocations and released memory. None of them loses anything.
 */
#include "collective/collective.h" /* before the harness declares a global `ctx` */

#include "collective/sample.h"

#include <stdio.h>

START_TEST(a_bad_argument_is_refused_and_queues_nothing)
{
    double x[2] = {1, 1};
    const rdma_exact_t sum = {{0}};
    const rdma_type_t real = RDMA_TYPE_DOUBLE;
    rdma_exact_t unset[2] = {{{0}}};
    double values[2];
    rdma_slot_t slot;
    memset(&unset[1], 0x5a, sizeof unset[1]);
    OK(rdma_register_local(ctx, x, sizeof x[0], &slot));
    if (me == 0) { /* so the fence would notice anything that is left */
        REFUSED(rdma_allreduce(ctx, x, x, 1, real, RDMA_OP_COPY), RDMA_ERR_ARGUMENT,
                "no reduction");
        REFUSED(rdma_exscan(ctx, x, x, 0, real, RDMA_OP_COPY), RDMA_ERR_ARGUMENT, "no reduction");
        REFUSED(rdma_exscan(ctx, x, x, 1, real, RDMA_OP_XOR), RDMA_ERR_ARGUMENT, "not defined for");
        REFUSED(rdma_allreduce(ctx, x, x, 1, (rdma_type_t)256, RDMA_OP_SUM), RDMA_ERR_ARGUMENT,
                "type is 256");
        REFUSED(rdma_allreduce(ctx, x, x, SIZE_MAX / 4, real, RDMA_OP_SUM), RDMA_ERR_RANGE,
                "pass the end");
        REFUSED(rdma_allgather(ctx, x, x, SIZE_MAX / 2 + 1), RDMA_ERR_RANGE, "pass the end");
        REFUSED(rdma_allreduce_exact(ctx, &sum, x, SIZE_MAX), RDMA_ERR_RANGE, "sums pass the end");
        REFUSED(rdma_broadcast(ctx, x, x, 8, nprocs), RDMA_ERR_PID, "no pid");
        REFUSED(rdma_broadcast(ctx, x, x, 0, -1), RDMA_ERR_PID, "no pid -1");
        REFUSED(rdma_broadcast(ctx, NULL, x, 8, 0), RDMA_ERR_ARGUMENT, "the source is NULL");
        REFUSED(rdma_allgather(ctx, x, NULL, 8), RDMA_ERR_ARGUMENT, "the destination is NULL");
        REFUSED(rdma_allreduce_exact(ctx, unset, values, 2), RDMA_ERR_ARGUMENT,
                "sums[1] is no sum");
        REFUSED(rdma_allreduce_exact(ctx, NULL, x, 1), RDMA_ERR_ARGUMENT, "the source is NULL");
        REFUSED(rdma_allreduce(ctx, &sum, x, 2, real, RDMA_OP_SUM), RDMA_ERR_RANGE,
                "the destination's local region");
    }
    OK(rdma_allreduce(ctx, x, x, 1, real, RDMA_OP_SUM));
    OK(rdma_fence_begin(ctx));
    REFUSED(rdma_allgather(ctx, x, x, 0), RDMA_ERR_BUSY, "a split fence is open");
    REFUSED(rdma_discard(ctx), RDMA_ERR_BUSY, "a split fence is open");
    OK(rdma_fence_end(ctx));
    ck_assert(x[0] == nprocs && x[1] == 1);
}
END_TEST

/* After `before` equal collectives, the last pid queues `odd` and the others `usual`. A shape of no
 * kind is left out. */
static void expect_mismatch(size_t before, struct shape usual, struct shape odd, const char *what,
                            const char *first, const char *last)
{
    static char from[LARGE_SIZE], to[LARGE_SIZE];
    static int sums[70], got;
    char words[400];
    const struct shape own = me == nprocs - 1 ? odd : usual;
    rdma_slot_t slot;
    snprintf(words, sizeof words, "collective %zu %s: pid 0 has queued %s, and pid %d %s;",
             before + 1, what, first, nprocs - 1, last);
    memset(from, 1, sizeof from);
    OK(rdma_register_global(ctx, &got, sizeof got, &slot));
    OK(rdma_put(ctx, &nprocs, right, &got, sizeof got));
    for (size_t i = 0; i < before; i++)
        OK(rdma_allreduce(ctx, &nprocs, &sums[i], 1, RDMA_TYPE_INT32, RDMA_OP_MAX));
    if (own.kind != COLLECTIVE_NONE)
        OK(queue_between(&own, from, to));
    if (own.key)
        OK(rdma_set_collective_key(ctx, own.key));
    REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, words);
    REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, words);
    OK(rdma_discard(ctx));
    OK(rdma_fence(ctx));
    ck_assert(got == 0 && is_zero(to, sizeof to) && is_zero((char *)sums, sizeof sums));
    OK(rdma_deregister(ctx, slot));
}

START_TEST(a_mismatch_says_what_differs_and_writes_nothing)
{
    const struct shape sum = usual_shape(COLLECTIVE_ALLREDUCE, 8), none = {0};
    const char *const usual = "rdma_allreduce(count 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM)";
    struct shape type = sum, op = sum, root = usual_shape(COLLECTIVE_BROADCAST, 8), first = root;
    type.type = RDMA_TYPE_INT64;
    op.op = RDMA_OP_MAX;
    root.root = 1;
    first.root = 0;
    if (nprocs == 1) /* one process cannot disagree */
        return;
    expect_mismatch(0, sum, type, "differs in type", usual,
                    "rdma_allreduce(count 1, RDMA_TYPE_INT64, RDMA_OP_SUM)");
    expect_mismatch(1, sum, op, "differs in op", usual,
                    "rdma_allreduce(count 1, RDMA_TYPE_DOUBLE, RDMA_OP_MAX)");
    expect_mismatch(31, sum, usual_shape(COLLECTIVE_ALLREDUCE, (size_t)8 * 20000),
                    "differs in count", usual,
                    "rdma_allreduce(count 20000, RDMA_TYPE_DOUBLE, RDMA_OP_SUM)");
    expect_mismatch(70, sum, usual_shape(COLLECTIVE_EXSCAN, 8), "differs in kind", usual,
                    "rdma_exscan(count 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM)");
    expect_mismatch(0, first, root, "differs in root", "rdma_broadcast(size 8, root 0)",
                    "rdma_broadcast(size 8, root 1)");
    expect_mismatch(0, usual_shape(COLLECTIVE_ALLGATHER, 3), usual_shape(COLLECTIVE_ALLGATHER, 4),
                    "differs in size", "rdma_allgather(size 3)", "rdma_allgather(size 4)");
    expect_mismatch(0, sum, none, "is missing", usual, "none");
    expect_mismatch(0, none, usual_shape(COLLECTIVE_EXACT, 0), "is missing", "none",
                    "rdma_allreduce_exact(count 0)");
    expect_mismatch(32, none, sum, "is missing", "only 32", usual);
}
END_TEST

START_TEST(keys_must_be_equal)
{
    int sums[2] = {0};
    REFUSED(rdma_set_collective_key(ctx, 1), RDMA_ERR_ARGUMENT, "no collective is queued");
    for (uint64_t key = 0; key < 2; key++) {
        OK(rdma_allreduce(ctx, &(int){1}, &sums[key], 1, RDMA_TYPE_INT32, RDMA_OP_SUM));
        if (me == 0) /* the last key counts */
            OK(rdma_set_collective_key(ctx, 77));
        if (me == 0 || key > 0)
            OK(rdma_set_collective_key(ctx, key));
    }
    OK(rdma_fence(ctx));
    ck_assert(sums[0] == nprocs && sums[1] == nprocs);
    if (nprocs == 1)
        return;
    const char *const gather = "rdma_allgather(size 8)";
    struct shape usual = usual_shape(COLLECTIVE_ALLGATHER, 8), odd = usual;
    odd.key = (uint64_t)1 << 63;
    expect_mismatch(0, usual, odd, "differs in its array's type or shape", gather, gather);
    usual.key = 1;
    expect_mismatch(40, usual, odd, "differs in its array's type or shape", gather, gather);
}
END_TEST

/* None of these differences changes the size of the round's payload. */
START_TEST(two_differences_do_not_cancel_out)
{
    int8_t from[8] = {0}, to[8];
    const bool odd = me == nprocs - 1;
    for (size_t count = 1; count < sizeof from && nprocs > 1; count++) {
        OK(rdma_allreduce(ctx, from, to, count + odd, RDMA_TYPE_INT8, RDMA_OP_PRODUCT));
        OK(rdma_allreduce(ctx, from, to, 1, RDMA_TYPE_INT32, odd ? RDMA_OP_MIN : RDMA_OP_SUM));
        REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, "collective 1 differs in count");
        OK(rdma_discard(ctx));
    }
}
END_TEST

START_TEST(a_refused_fence_keeps_the_queue)
{
    struct sample small = sample_of(usual_shape(COLLECTIVE_EXACT, 8), 0);
    struct sample large = sample_of(usual_shape(COLLECTIVE_EXSCAN, LARGE_SIZE), 1);
    OK(queue_sample(&small));
    if (me > 0)
        OK(queue_sample(&large));
    if (nprocs > 1) {
        REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH,
                "pid 0 has queued only 1, and pid 1 rdma_exscan");
        REFUSED(me ? rdma_fence(ctx) : rdma_register_global(ctx, &me, sizeof me, NULL),
                RDMA_ERR_MISMATCH, "different collective calls");
    }
    if (me == 0)
        OK(queue_sample(&large));
    OK(rdma_fence(ctx));
    finish_sample(&small);
    finish_sample(&large);
}
END_TEST

/* Repeats a call for as long as it lacks memory, and counts those refusals. */
#define PERSIST(call)                                                                              \
    for (rdma_status_t status; (status = (call)) != RDMA_SUCCESS; refusals++) {                    \
        REFUSED(status, RDMA_ERR_NO_MEMORY, "no memory");                                          \
        ck_assert(is_zero(samples[0].dst, samples[0].dst_size));                                   \
    }

START_TEST(any_allocation_may_fail_and_be_tried_again)
{
    int refusals = 0;
    for (long turn = 1, reached = 1; reached; turn++) {
        struct sample samples[] = {sample_of(usual_shape(COLLECTIVE_ALLREDUCE, LARGE_SIZE), 0),
                                   sample_of(usual_shape(COLLECTIVE_EXSCAN, 8), 1),
                                   sample_of(usual_shape(COLLECTIVE_EXACT, 8), 2),
                                   sample_of(usual_shape(COLLECTIVE_ALLGATHER, LARGE_SIZE), 3)};
        const long fail_at = spied.allocations + turn;
        spied.fail_at = me == nprocs - 1 ? fail_at : 0;
        PERSIST(queue_sample(&samples[0]));
        PERSIST(rdma_fence_peers(ctx, NULL, 0));
        for (size_t i = 1; i < COUNT_OF(samples); i++)
            PERSIST(queue_sample(&samples[i]));
        PERSIST(queue_sample(&samples[0])); /* two results in one place need the conflict buffer */
        PERSIST(rdma_fence(ctx));
        spied.fail_at = 0;
        reached = spied.allocations >= fail_at;
        for (size_t i = 0; i < COUNT_OF(samples); i++)
            finish_sample(&samples[i]);
        OK(rdma_broadcast(ctx, &reached, &reached, sizeof reached, nprocs - 1));
        OK(rdma_fence(ctx));
        rdmai_collectives_close(ctx); /* the next turn allocates afresh */
    }
    ck_assert_int_ge(refusals, me == nprocs - 1 ? 8 : 3);
}
END_TEST

START_TEST(memory_that_a_collective_uses_cannot_be_released)
{
    double *block, sum[100];
    OK(rdma_alloc(ctx, sizeof sum, RDMA_HOST, (void **)&block, NULL));
    OK(rdma_allreduce(ctx, block, sum, COUNT_OF(sum), RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "a queued collective uses");
    OK(rdma_discard(ctx));
    OK(rdma_broadcast(ctx, sum, block, 1, 0));
    REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "a queued collective uses");
    OK(rdma_discard(ctx));
    OK(rdma_allreduce(ctx, block, sum, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM)); /* it is captured */
    OK(rdma_free(ctx, block));
    OK(rdma_fence(ctx));
}
END_TEST

/* Pid 0 releases a result by force, as a destructor does. Memory that it has released stays 0. */
START_TEST(a_result_that_was_released_is_never_written)
{
    for (int turn = 0; turn < 4; turn++) {
        const bool splits = turn % 2, large = turn / 2;
        struct sample sample =
            sample_of(usual_shape(COLLECTIVE_ALLREDUCE, large ? LARGE_SIZE : 8), 0);
        rdma_slot_t slot;
        OK(rdma_register_local(ctx, sample.dst, sample.dst_size, &slot));
        OK(queue_sample(&sample));
        if (splits)
            OK(rdma_fence_begin(ctx));
        if (me == 0)
            OK(rdma_deregister_later(ctx, slot, 1));
        const rdma_status_t status = splits ? rdma_fence_end(ctx) : rdma_fence(ctx);
        if (me > 0 && splits && !large) {
            OK(status);
            expect_result(&sample, sample.dst);
        } else {
            REFUSED(status, RDMA_ERR_BUSY, "released");
            ck_assert(is_zero(sample.dst, sample.dst_size));
        }
        OK(rdma_discard(ctx));
        OK(rdma_fence(ctx));
        if (me > 0)
            OK(rdma_deregister(ctx, slot));
        free_sample(&sample);
    }
}
END_TEST

GROUP("collective-refusals", SETUP_CONTEXT, &a_bad_argument_is_refused_and_queues_nothing,
      &a_mismatch_says_what_differs_and_writes_nothing, &keys_must_be_equal,
      &two_differences_do_not_cancel_out, &a_refused_fence_keeps_the_queue,
      &any_allocation_may_fail_and_be_tried_again,
      &memory_that_a_collective_uses_cannot_be_released,
      &a_result_that_was_released_is_never_written);
