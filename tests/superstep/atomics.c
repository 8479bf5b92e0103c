/* Fetch-and-op and compare-and-swap: who wins, what they return, and what is refused. */
#include "support/model.h"
#include "support/operations.h"

#include <math.h>

/* The peer fence lists everybody, as all use pid 0's memory. */
static void fence_with_all(enum fence_kind kind)
{
    int *pids = must_allocate((size_t)nprocs * sizeof *pids);
    for (int pid = 0; pid < nprocs; pid++)
        pids[pid] = pid;
    OK(kind == PEER_FENCE ? rdma_fence_peers(ctx, pids, nprocs) : fence_of_kind(ctx, kind));
    free(pids);
}

/* Word w is claimed twice by each pid from w upwards, and the higher pids arrive first. */
START_TEST(the_lowest_pid_claims_a_word_with_its_first_call)
{
    enum { WORDS = 8, FREE = -1 };
    int words[WORDS], old[WORDS][2] = {{0}};
    OK(rdma_register_global(ctx, words, sizeof words, NULL));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS; kind++) {
        memset(words, FREE, sizeof words);
        for (int w = 0; w < WORDS && w <= me; w++) {
            for (int call = 0; call < 2; call++)
                OK(rdma_compare_swap(ctx, &(int){FREE}, &(int){2 * me + call}, 0, &words[w],
                                     &old[w][call], sizeof *words));
        }
        pause_ms(nprocs - 1 - me);
        fence_with_all(kind);
        for (int w = 0; w < WORDS; w++) {
            ck_assert_int_eq(words[w], me == 0 && w < nprocs ? 2 * w : FREE);
            ck_assert(w > me || (old[w][0] == (w == me ? FREE : 2 * w) && old[w][1] == 2 * w));
        }
    }
}
END_TEST

START_TEST(a_counter_gives_its_tickets_by_pid_and_call)
{
    enum { MOST = 30000 };
    static int64_t counter, tickets[MOST];
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, me == 0 ? &counter : NULL, me == 0 ? sizeof counter : 0, &slot));
    for (int turn = 0; turn < 2 * FENCE_KINDS; turn++) {
        const int64_t count = turn % 2 ? MOST : 1;
        counter = turn;
        for (int64_t i = 0; i < count; i++)
            OK(rdma_fetch_op_at(ctx, &(int64_t){1}, 0, slot, 0, &tickets[i], RDMA_TYPE_INT64,
                                RDMA_OP_SUM));
        fence_with_all((enum fence_kind)(turn / 2));
        for (int64_t i = 0; i < count; i++)
            EXPECT(tickets[i] == turn + me * count + i, "ticket %d of turn %d", (int)i, turn);
        ck_assert_int_eq(counter, turn + (me == 0 ? nprocs * count : 0));
    }
}
END_TEST

/* Cell [size][d] is at an odd address. Its expected value differs in byte d, or past its end. */
START_TEST(a_swap_compares_and_writes_just_its_1_to_16_bytes)
{
    static char cells[17][17][19], olds[17][17][19];
    char expected[17], desired[17], own[sizeof **cells], theirs[sizeof **cells];
    fill(own, sizeof own, (uint64_t)me, 0);
    fill(theirs, sizeof theirs, (uint64_t)right, 0);
    fill(desired, sizeof desired, (uint64_t)nprocs, 0);
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    for (size_t size = 1; size <= 16; size++) {
        for (size_t d = 0; d <= size; d++) {
            memcpy(cells[size][d], own, sizeof own);
            memcpy(expected, theirs + 1, sizeof expected);
            expected[d] ^= 0x40;
            OK(rdma_compare_swap(ctx, expected, desired, right, cells[size][d] + 1,
                                 olds[size][d] + 1, size));
        }
    }
    OK(rdma_fence(ctx));
    for (size_t size = 1; size <= 16; size++) {
        for (size_t d = 0; d <= size; d++) {
            char cell[sizeof own], old[sizeof own] = {0};
            memcpy(cell, own, sizeof own);
            memcpy(cell + 1, desired, d == size ? size : 0);
            memcpy(old + 1, theirs + 1, size);
            EXPECT(!memcmp(cells[size][d], cell, sizeof cell) &&
                       !memcmp(olds[size][d], old, sizeof old),
                   "%zu bytes that differ in byte %zu", size, d);
        }
    }
}
END_TEST

START_TEST(bytes_are_compared_and_swapped_as_they_are)
{
    const double odd_nan = -nan("0x123"), one = 1;
    double cells[] = {-0.0, odd_nan, 5}, old = 0;
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    OK(rdma_compare_swap(ctx, &(double){0.0}, &one, right, &cells[0], NULL, sizeof one));
    OK(rdma_compare_swap(ctx, &odd_nan, &one, right, &cells[1], NULL, sizeof one));
    OK(rdma_fetch_op(ctx, &odd_nan, right, &cells[2], NULL, RDMA_TYPE_DOUBLE, RDMA_OP_COPY));
    OK(rdma_fetch_op(ctx, &one, right, &cells[2], &old, RDMA_TYPE_DOUBLE, RDMA_OP_COPY));
    OK(rdma_fence(ctx));
    ck_assert_mem_eq(cells, ((double[]){-0.0, 1, 1}), sizeof cells);
    ck_assert_mem_eq(&old, &odd_nan, sizeof old);
}
END_TEST

START_TEST(every_operation_fetches_and_applies)
{
    char cell[17], old[17], operand[16], expected[17];
    OK(rdma_register_global(ctx, cell, sizeof cell, NULL));
    for (unsigned pair = 0; pair < (RDMA_TYPE_COMPLEX_DOUBLE + 1) * (RDMA_OP_XOR + 1); pair++) {
        const rdma_type_t type = (rdma_type_t)(pair / (RDMA_OP_XOR + 1));
        const rdma_op_t op = (rdma_op_t)(pair % (RDMA_OP_XOR + 1));
        const size_t size = size_of_type(type);
        fill(cell, sizeof cell, pair, 0);
        fill(operand, sizeof operand, pair, 100);
        memcpy(expected, cell, sizeof cell);
        memset(old, 0, sizeof old);
        REFUSED(rdma_fetch_op(ctx, operand, right, cell, old, type, op),
                suits(op, type) ? RDMA_SUCCESS : RDMA_ERR_ARGUMENT, "is not defined for");
        if (!suits(op, type))
            continue;
        combine(expected, operand, size, type, op);
        OK(rdma_fence(ctx));
        EXPECT(!memcmp(cell, expected, sizeof cell) && is_filled(old, size, pair, 0) && !old[size],
               "type %d, op %d", type, op);
    }
}
END_TEST

START_TEST(atomics_without_a_result_still_act)
{
    int cells[2];
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS; kind++) {
        cells[0] = cells[1] = 7;
        OK(rdma_fetch_op(ctx, &me, right, &cells[0], NULL, RDMA_TYPE_INT32, RDMA_OP_SUM));
        OK(rdma_compare_swap(ctx, &(int){7}, &me, right, &cells[1], NULL, sizeof me));
        OK(fence_of_kind(ctx, kind));
        ck_assert(cells[0] == 7 + left && cells[1] == left);
    }
}
END_TEST

/* The calls are made in the reverse of the order in which the rules write. */
START_TEST(results_come_after_gets_and_puts_and_in_call_order)
{
    int cells[3], seen = 0;
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS; kind++) {
        memcpy(cells, (int[]){10, 20, 30}, sizeof cells);
        for (int call = 0; call < 2; call++)
            OK(rdma_fetch_op(ctx, &(int){1}, right, &cells[0], &cells[1], RDMA_TYPE_INT32,
                             RDMA_OP_SUM));
        OK(rdma_put(ctx, &(int){99}, right, &cells[1], sizeof(int)));
        OK(rdma_get(ctx, right, &cells[2], &cells[0], sizeof(int)));
        OK(rdma_get(ctx, right, &cells[0], &seen, sizeof(int)));
        OK(fence_of_kind(ctx, kind));
        ck_assert(cells[0] == 32 && cells[1] == 31 && seen == 10);
    }
}
END_TEST

START_TEST(bad_atomics_are_refused)
{
    int64_t cells[2] = {0}, old[2] = {-1, -1}, one = 1, zero = 0;
    rdma_slot_t slot;
    const rdma_type_t type = RDMA_TYPE_INT64;
    OK(rdma_register_global(ctx, cells, sizeof cells, &slot));
    OK(rdma_register_local(ctx, old, sizeof old - 1, NULL));
    OK(rdma_fetch_op(ctx, &one, right, &cells[1], &old[0], type, RDMA_OP_SUM));

    REFUSED(rdma_fetch_op(ctx, NULL, right, cells, old, type, RDMA_OP_SUM), RDMA_ERR_ARGUMENT,
            "is NULL");
    REFUSED(rdma_fetch_op(ctx, &one, nprocs, cells, old, type, RDMA_OP_SUM), RDMA_ERR_PID,
            "no pid");
    REFUSED(rdma_fetch_op(ctx, &one, right, &zero, old, type, RDMA_OP_SUM), RDMA_ERR_UNREGISTERED,
            "in no global region");
    REFUSED(rdma_fetch_op_at(ctx, &one, right, slot, 9, old, type, RDMA_OP_SUM), RDMA_ERR_RANGE,
            "8 bytes at offset 9");
    REFUSED(rdma_fetch_op_at(ctx, &one, right, 0, 0, old, type, RDMA_OP_SUM), RDMA_ERR_UNREGISTERED,
            "not a slot");
    REFUSED(rdma_fetch_op(ctx, &one, right, cells, old, (rdma_type_t)99, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "type is 99");
    REFUSED(rdma_fetch_op(ctx, &one, right, cells, old, type, (rdma_op_t)99), RDMA_ERR_ARGUMENT,
            "op is 99");
    REFUSED(rdma_fetch_op(ctx, &one, right, cells, &old[1], type, RDMA_OP_SUM), RDMA_ERR_RANGE,
            "local region");
    REFUSED(rdma_fetch_op(ctx, &old[1], right, cells, old, type, RDMA_OP_SUM), RDMA_ERR_RANGE,
            "local region");

    REFUSED(rdma_compare_swap(ctx, &zero, &one, right, cells, old, 0), RDMA_ERR_ARGUMENT, "is 0");
    REFUSED(rdma_compare_swap(ctx, &zero, &one, right, cells, old, 17), RDMA_ERR_ARGUMENT, "is 17");
    REFUSED(rdma_compare_swap(ctx, NULL, &one, right, cells, old, 8), RDMA_ERR_ARGUMENT, "is NULL");
    REFUSED(rdma_compare_swap(ctx, &zero, NULL, right, cells, old, 8), RDMA_ERR_ARGUMENT,
            "is NULL");
    REFUSED(rdma_compare_swap(ctx, &zero, &one, -1, cells, old, 8), RDMA_ERR_PID, "no pid -1");
    REFUSED(rdma_compare_swap_at(ctx, &zero, &one, right, slot, SIZE_MAX, old, 8), RDMA_ERR_RANGE,
            "pass the end");
    REFUSED(rdma_compare_swap(ctx, &old[1], &one, right, cells, old, 8), RDMA_ERR_RANGE,
            "local region");
    REFUSED(rdma_compare_swap(ctx, &zero, &one, right, cells, &old[1], 8), RDMA_ERR_RANGE,
            "local region");
    if (nprocs > 1)
        REFUSED(rdma_fence_peers(ctx, NULL, 0), RDMA_ERR_BUSY, "not listed");
    OK(rdma_fence(ctx));
    ck_assert(cells[0] == 0 && cells[1] == 1 && old[0] == 0 && old[1] == -1);
}
END_TEST

GROUP("atomics", SETUP_CONTEXT, &the_lowest_pid_claims_a_word_with_its_first_call,
      &a_counter_gives_its_tickets_by_pid_and_call,
      &a_swap_compares_and_writes_just_its_1_to_16_bytes,
      &bytes_are_compared_and_swapped_as_they_are, &every_operation_fetches_and_applies,
      &atomics_without_a_result_still_act, &results_come_after_gets_and_puts_and_in_call_order,
      &bad_atomics_are_refused);
