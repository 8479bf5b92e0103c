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

GROUP("strided", SETUP_CONTEXT, &a_strided_put_is_one_record, &bad_strides_are_refused,
      &every_block_keeps_its_region_in_use);
