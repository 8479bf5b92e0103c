/* Accumulates: the order of floating-point sums, special numbers, and refused operations. */
#include "support/model.h"

#include <math.h>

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

GROUP("accumulates", SETUP_CONTEXT, &a_floating_sum_has_the_bits_of_the_fixed_order,
      &special_numbers_have_one_result, &an_operation_must_suit_its_type);
