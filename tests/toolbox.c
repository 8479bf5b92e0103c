/* Strided transfers, accumulates and messages: the cases that the model does not draw. */
#include "model.h"

#include <math.h>

START_TEST(a_strided_put_is_one_record)
{
    enum { ROWS = 100000 };
    static double from[ROWS], to[ROWS][2];
    const rdma_dim_t column = {ROWS, sizeof *from, sizeof *to};
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (int i = 0; i < ROWS; i++)
        from[i] = i + me;
    const long idle = spied.live_bytes;
    OK(rdma_put_strided(ctx, from, right, &to[0][1], sizeof *from, 1, &column));
    ck_assert_int_le(spied.live_bytes - idle, (long)(sizeof from * 3 / 2));
    OK(rdma_fence(ctx));
    for (int i = 0; i < ROWS; i++)
        EXPECT(to[i][0] == 0 && to[i][1] == i + left, "row %d", i);
}
END_TEST

START_TEST(bad_strides_are_refused)
{
    char bytes[100] = {0}, local[10] = {1};
    rdma_slot_t slot;
    rdma_dim_t dims[RDMA_MAX_DIMS + 1] = {{2, 1, 99}, {0, 1, 1}};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, &slot));
    OK(rdma_register_local(ctx, local, sizeof local, NULL));
    REFUSED(rdma_put_strided(ctx, local, right, bytes, 1, -1, dims), RDMA_ERR_ARGUMENT,
            "ndims is -1");
    REFUSED(rdma_put_strided(ctx, local, right, bytes, 1, RDMA_MAX_DIMS + 1, dims),
            RDMA_ERR_ARGUMENT, "ndims");
    REFUSED(rdma_get_strided(ctx, right, bytes, local, 1, 1, NULL), RDMA_ERR_ARGUMENT,
            "dims is NULL");
    REFUSED(rdma_put_strided(ctx, local, nprocs, bytes, 1, 1, dims), RDMA_ERR_PID, "no pid");
    REFUSED(rdma_put_strided(ctx, local, right, bytes, 2, 1, dims), RDMA_ERR_RANGE,
            "span 101 bytes");
    REFUSED(rdma_get_strided(ctx, right, bytes, local, 1, 1, dims), RDMA_ERR_RANGE, "local region");
    OK(rdma_put_strided(ctx, NULL, right, NULL, 2, 2, dims));
    dims[0] = (rdma_dim_t){2, 0, -1};
    REFUSED(rdma_put_strided_at(ctx, local, right, slot, 0, 1, 1, dims), RDMA_ERR_RANGE,
            "pass the start");
    dims[0] = (rdma_dim_t){3, 0, PTRDIFF_MIN};
    REFUSED(rdma_put_strided_at(ctx, local, right, slot, 0, 1, 1, dims), RDMA_ERR_LIMIT, "strides");
    dims[0] = dims[1] = (rdma_dim_t){(size_t)1 << 32, 0, 0};
    REFUSED(rdma_put_strided_at(ctx, local, right, slot, 0, 1, 2, dims), RDMA_ERR_LIMIT, "counts");
    dims[0] = (rdma_dim_t){GIB, 0, 0};
    spied.fail_at = spied.allocations + 1;
    REFUSED(rdma_put_strided_at(ctx, local, right, slot, 0, 1, 1, dims), RDMA_ERR_NO_MEMORY,
            "to queue");
    spied.fail_at = 0;
    OK(rdma_fence(ctx));
    ck_assert_mem_eq(bytes, (char[100]){0}, sizeof bytes);
}
END_TEST

START_TEST(every_block_keeps_its_region_in_use)
{
    static char remote[200], local[1100];
    const rdma_dim_t gets = {2, 100, 1000}, puts = {2, -1000, 100};
    rdma_slot_t first, last;
    OK(rdma_register_global(ctx, remote, sizeof remote, NULL));
    OK(rdma_register_local(ctx, local + 1, 1, &first));
    OK(rdma_register_local(ctx, local + sizeof local - 1, 1, &last));
    OK(rdma_get_strided(ctx, right, remote, local, 100, 1, &gets));
    REFUSED(rdma_deregister(ctx, last), RDMA_ERR_BUSY, "uses the bytes");
    OK(rdma_fence(ctx));
    OK(rdma_put_strided(ctx, local + 1000, right, remote, 100, 1, &puts));
    REFUSED(rdma_deregister(ctx, first), RDMA_ERR_BUSY, "uses the bytes");
    OK(rdma_fence(ctx));
    OK(rdma_deregister(ctx, first));
    OK(rdma_deregister(ctx, last));
}
END_TEST

static double term(int pid, size_t turn, size_t index)
{
    const uint64_t bits = scramble(scramble((uint64_t)pid * 8 + turn) + index);
    return ldexp((double)(int32_t)bits, (int)(bits >> 58));
}

/* The terms differ so much in size that any other order gives other bits. */
START_TEST(a_floating_sum_has_the_bits_of_the_fixed_order)
{
    enum { COUNT = 20000, TURNS = 4 };
    static double sums[COUNT], terms[TURNS][COUNT];
    OK(rdma_register_global(ctx, sums, sizeof sums, NULL));
    for (size_t turn = 0; turn < TURNS; turn++) {
        for (size_t i = 0; i < COUNT; i++)
            terms[turn][i] = term(me, turn, i);
        const size_t piece = turn % 2 ? COUNT : 4;
        for (size_t i = 0; i < COUNT; i += piece)
            OK(rdma_accumulate(ctx, &terms[turn][i], 0, &sums[i], piece, RDMA_TYPE_DOUBLE,
                               RDMA_OP_SUM));
    }
    pause_ms(2.0 * (nprocs - me));
    OK(rdma_fence(ctx));
    int sensitive = 0;
    for (size_t i = 0; i < COUNT && me == 0; i++) {
        double forward = 0, backward = 0;
        for (int n = 0; n < nprocs * TURNS; n++) {
            forward += term(n / TURNS, (size_t)n % TURNS, i);
            backward += term(nprocs - 1 - n / TURNS, TURNS - 1 - (size_t)n % TURNS, i);
        }
        EXPECT(sums[i] == forward, "sum %zu", i);
        sensitive += forward != backward;
    }
    ck_assert(me > 0 || sensitive > COUNT / 20);
}
END_TEST

START_TEST(special_numbers_have_one_result)
{
    const double specials[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, -NAN, 1, 0x1p-1074};
    enum { COUNT = COUNT_OF(specials) * COUNT_OF(specials) };
    double to[COUNT], from[COUNT], expected[COUNT];
    OK(rdma_register_global(ctx, to, sizeof to, NULL));
    for (rdma_op_t op = RDMA_OP_SUM; op <= RDMA_OP_MAX; op++) {
        for (size_t i = 0; i < COUNT; i++) {
            to[i] = expected[i] = specials[i / COUNT_OF(specials)];
            from[i] = specials[i % COUNT_OF(specials)];
        }
        combine((char *)expected, (const char *)from, sizeof from, RDMA_TYPE_DOUBLE, op);
        OK(rdma_accumulate(ctx, from, right, to, COUNT, RDMA_TYPE_DOUBLE, op));
        OK(rdma_fence(ctx));
        ck_assert_mem_eq(to, expected, sizeof to);
    }
}
END_TEST

START_TEST(an_operation_must_suit_its_type)
{
    char bytes[16] = {0};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (rdma_type_t type = 0; type <= RDMA_TYPE_COMPLEX_DOUBLE; type++) {
        for (rdma_op_t op = 0; op <= RDMA_OP_XOR; op++)
            REFUSED(rdma_accumulate(ctx, bytes, right, bytes, 1, type, op),
                    suits(op, type) ? RDMA_SUCCESS : RDMA_ERR_ARGUMENT, "is not defined for");
    }
    REFUSED(rdma_accumulate(ctx, bytes, right, bytes, 1, (rdma_type_t)99, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "type is 99");
    REFUSED(rdma_accumulate(ctx, bytes, right, bytes, 1, RDMA_TYPE_INT8, (rdma_op_t)99),
            RDMA_ERR_ARGUMENT, "op is 99");
    REFUSED(rdma_accumulate(ctx, bytes, right, bytes, 3, RDMA_TYPE_DOUBLE, RDMA_OP_SUM),
            RDMA_ERR_RANGE, "24 bytes");
    REFUSED(
        rdma_accumulate(ctx, bytes, right, bytes, SIZE_MAX / 8 + 2, RDMA_TYPE_DOUBLE, RDMA_OP_SUM),
        RDMA_ERR_RANGE, "any region");
    OK(rdma_fence(ctx));
}
END_TEST

START_TEST(a_message_can_be_passed_on_from_the_inbox)
{
    static char bytes[MIB], copy[MIB];
    const rdma_message_t *inbox;
    size_t count = 1;
    OK(rdma_register_global(ctx, copy, sizeof copy, NULL));
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert_uint_eq(count, 0);
    for (size_t size = 1; size <= MIB; size *= 4) {
        fill(bytes, size, (uint64_t)me, 0);
        OK(rdma_send(ctx, bytes, right, size));
        OK(rdma_fence(ctx));
        for (int hop = 1; hop <= 3; hop++) {
            const uint64_t first = (uint64_t)((me + 3 * nprocs - hop) % nprocs);
            OK(rdma_inbox(ctx, &inbox, &count));
            ck_assert(count == 1 && inbox->size == size && is_filled(inbox->data, size, first, 0));
            OK(rdma_put(ctx, inbox->data, me, copy, size));
            OK(rdma_send(ctx, inbox->data, right, hop < 3 ? size : 0));
            OK(rdma_fence(ctx));
            ck_assert(is_filled(copy, size, first, 0));
        }
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert_uint_eq(count, 0);
    }
    REFUSED(rdma_send(ctx, NULL, right, 1), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_send(ctx, bytes, -5, 1), RDMA_ERR_PID, "no pid -5");
    REFUSED(rdma_send(ctx, bytes, right, SIZE_MAX), RDMA_ERR_LIMIT, "2^48");
    REFUSED(rdma_inbox(ctx, NULL, &count), RDMA_ERR_ARGUMENT, "messages is NULL");
}
END_TEST

static long sends_of_step(bool as_message, char *bytes)
{
    const long before = spied.sends;
    OK(as_message ? rdma_send(ctx, bytes, right, 16) : rdma_put(ctx, bytes, right, bytes, 16));
    OK(rdma_fence(ctx));
    return spied.sends - before;
}

START_TEST(steady_messages_ride_in_the_round_of_a_put)
{
    char bytes[16] = {0};
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    sends_of_step(false, bytes);
    sends_of_step(true, bytes);
    const long allocations = spied.allocations;
    EXPECT(sends_of_step(true, bytes) == sends_of_step(false, bytes), "a message cost more sends");
    EXPECT(spied.allocations == allocations, "a steady message allocated");
}
END_TEST

/* A fence of one round cannot allocate, so the room must be there before the messages are. */
START_TEST(the_inbox_keeps_up_with_growing_traffic)
{
    char bytes[1000];
    fill(bytes, sizeof bytes, (uint64_t)me, 0);
    for (size_t sent = 1; sent <= 2048; sent *= 2) {
        const rdma_message_t *inbox;
        size_t count;
        for (size_t i = 0; i < sent; i++)
            OK(rdma_send(ctx, bytes, right, sizeof bytes));
        OK(rdma_fence(ctx));
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert(count == sent &&
                  is_filled(inbox[count - 1].data, sizeof bytes, (uint64_t)left, 0));
    }
}
END_TEST

static void count_error(rdma_status_t status, const char *message, void *count)
{
    *(int *)count += status != RDMA_SUCCESS && *message;
}

START_TEST(a_binding_can_use_the_error_path)
{
    int count = 0;
    rdma_t *other;
    ck_assert_int_eq(rdma_init_with_handler(MPI_COMM_NULL, count_error, &count, &other),
                     RDMA_ERR_ARGUMENT);
    OK(rdma_init_with_handler(MPI_COMM_SELF, count_error, &count, &other));
    ck_assert_int_eq(rdma_find(other, &count, NULL, NULL), RDMA_ERR_UNREGISTERED);
    ck_assert_int_eq(count, 1);
    ck_assert_int_eq(rdma_report_error(other, RDMA_ERR_MPI, "mine", "100%s\nbad"), RDMA_ERR_MPI);
    ck_assert_int_eq(count, 2);
    ck_assert_str_eq(rdma_last_error(other), "rdma[0]: mine: 100%s bad");
    OK(rdma_finalize(other));
}
END_TEST

const struct group toolbox_group = {
    "toolbox",
    SETUP_CONTEXT,
    {&a_strided_put_is_one_record, &bad_strides_are_refused, &every_block_keeps_its_region_in_use,
     &a_floating_sum_has_the_bits_of_the_fixed_order, &special_numbers_have_one_result,
     &an_operation_must_suit_its_type, &a_message_can_be_passed_on_from_the_inbox,
     &steady_messages_ride_in_the_round_of_a_put, &the_inbox_keeps_up_with_growing_traffic,
     &a_binding_can_use_the_error_path}};
