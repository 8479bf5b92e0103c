/* Strided transfers: the cases that the random supersteps do not draw. */
#include "support/harness.h"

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

/* In any other order, a 1 would be added to a large number and lost, or a large one left over. */
START_TEST(an_accumulate_folds_its_blocks_in_order)
{
    enum { WIDTH = 10000 };
    static double terms[2][3][WIDTH], sums[WIDTH];
    const double order[2][3] = {{1, 0x1p60, 1}, {-0x1p60, 1, 2}};
    const rdma_dim_t dims[] = {{3, sizeof **terms, 0}, {2, sizeof *terms, 0}};
    OK(rdma_register_global(ctx, sums, sizeof sums, NULL));
    for (size_t i = 0; i < (size_t)6 * WIDTH; i++)
        terms[i % 2][i % 3][i / 6] = order[i % 2][i % 3];
    for (size_t count = 1; count <= WIDTH; count *= 10) {
        memset(sums, 0, sizeof sums);
        OK(rdma_accumulate_strided(ctx, terms, right, sums, count, 2, dims, RDMA_TYPE_DOUBLE,
                                   RDMA_OP_SUM));
        OK(rdma_fence(ctx));
        for (size_t i = 0; i < WIDTH; i++)
            EXPECT(sums[i] == (i < count ? 3 : 0), "sum %zu of %zu is %g", i, count, sums[i]);
    }
}
END_TEST

START_TEST(an_accumulate_captures_its_dims_and_a_small_source)
{
    int32_t from[32], to[16][3] = {{0}};
    rdma_dim_t dim = {16, 2 * sizeof *from, -(ptrdiff_t)sizeof *to};
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, to, sizeof to, &slot));
    for (int i = 0; i < 32; i++)
        from[i] = me + i;
    OK(rdma_accumulate_strided_at(ctx, from, right, slot, sizeof to - sizeof *from, 1, 1, &dim,
                                  RDMA_TYPE_INT32, RDMA_OP_MAX));
    memset(from, 0, sizeof from);
    memset(&dim, 0, sizeof dim);
    OK(rdma_fence(ctx));
    for (int i = 0; i < 16; i++)
        ck_assert(to[15 - i][0] == 0 && to[15 - i][1] == 0 && to[15 - i][2] == left + 2 * i);
}
END_TEST

START_TEST(bad_strided_accumulates_are_refused)
{
    int32_t cells[10] = {0}, from[10] = {1, 1};
    const rdma_type_t type = RDMA_TYPE_INT32;
    const rdma_dim_t wide = {2, 4, 37}, none = {0, 4, 4};
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    REFUSED(rdma_accumulate_strided(ctx, from, right, cells, 1, 1, &wide, type, RDMA_OP_SUM),
            RDMA_ERR_RANGE, "span 41 bytes");
    REFUSED(rdma_accumulate_strided(ctx, from, right, cells, 1, 7, &wide, type, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "ndims is 7");
    REFUSED(rdma_accumulate_strided(ctx, from, right, cells, 1, 1, NULL, type, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "dims is NULL");
    REFUSED(
        rdma_accumulate_strided(ctx, from, right, cells, 1, 0, NULL, RDMA_TYPE_FLOAT, RDMA_OP_OR),
        RDMA_ERR_ARGUMENT, "is not defined for");
    ck_assert_int_ne(rdma_accumulate_strided(ctx, from, right, cells, SIZE_MAX / 4 + 2, 0, NULL,
                                             type, RDMA_OP_SUM),
                     RDMA_SUCCESS);
    OK(rdma_accumulate_strided(ctx, NULL, right, NULL, 1, 1, &none, type, RDMA_OP_SUM));
    OK(rdma_accumulate_strided(ctx, NULL, right, NULL, 0, 1, &wide, type, RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    ck_assert_mem_eq(cells, (int32_t[10]){0}, sizeof cells);
}
END_TEST

GROUP("strided", SETUP_CONTEXT, &a_strided_put_is_one_record, &bad_strides_are_refused,
      &every_block_keeps_its_region_in_use, &an_accumulate_folds_its_blocks_in_order,
      &an_accumulate_captures_its_dims_and_a_small_source, &bad_strided_accumulates_are_refused);
