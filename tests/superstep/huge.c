/* Sizes and offsets that do not fit in 32 bits. */
#include "support/harness.h"

#include <sys/mman.h>

/* Marks only a few bytes of each MiB, so that the source is mostly the kernel's page of zeros. */
START_TEST(a_transfer_over_2_gib_at_an_offset_over_4_gib)
{
    const size_t size = 2 * GIB + 5 * MIB, offset = 4 * GIB + 3, total = offset + size + 1;
    char *bytes = mmap(NULL, total, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(bytes != MAP_FAILED);
    if (me == 1)
        madvise(bytes, total, MADV_HUGEPAGE);
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, bytes, total, &slot));
    for (size_t at = MIB - 8; me == 0 && at < size; at += MIB)
        fill(bytes + at, 8, 1, at);
    OK(rdma_put(ctx, bytes, 1, bytes + offset, me == 0 ? size : 0));
    OK(rdma_put(ctx, "!", 1, bytes + total - 1, 1));
    OK(rdma_fence(ctx));
    for (size_t at = MIB - 8; me == 1 && at < size; at += MIB)
        EXPECT(is_filled(bytes + offset + at, 8, 1, at), "offset %zu is wrong", at);

    /* The same again as a get, shifted so that the put's marks cannot pass for its own. */
    OK(rdma_get(ctx, 0, bytes + 8, bytes + offset, me == 1 ? size - 8 : 0));
    OK(rdma_fence(ctx));
    for (size_t at = MIB - 8; me == 1 && at < size; at += MIB)
        EXPECT(is_filled(bytes + offset + at - 8, 8, 1, at), "offset %zu is wrong", at);

    char tail[200 * KIB];
    OK(rdma_get_at(ctx, 1, slot, total - sizeof tail, tail, sizeof tail));
    OK(rdma_fence(ctx));
    ck_assert(tail[sizeof tail - 1] == '!' && is_filled(tail + sizeof tail - 9, 8, 1, size - 8));
    OK(rdma_deregister(ctx, slot));
    munmap(bytes, total);
}
END_TEST

GROUP("huge-transfer", SETUP_CONTEXT, &a_transfer_over_2_gib_at_an_offset_over_4_gib);

/* The regions are never touched but for a few pages. Their sizes are equal or not by turns. */
static void use_far_elements(size_t size, size_t extra)
{
    const size_t base = (size_t)36 * GIB, own = base + extra * (size_t)me;
    const size_t offsets[] = {0, 2 * GIB, 4 * GIB - 16, 4 * GIB, 32 * GIB, base - 16};
    enum { COUNT = COUNT_OF(offsets) };
    char *bytes =
        mmap(NULL, own, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(bytes != MAP_FAILED);
    const rdma_type_t type = size == 1 ? RDMA_TYPE_UINT8 : RDMA_TYPE_UINT64;
    int64_t local[COUNT], global[COUNT], first = 0;
    int pids[COUNT];
    char values[COUNT * 8], got[COUNT * 8], old[2][COUNT * 8];
    for (int pid = 0; pid < right; pid++)
        first += (int64_t)((base + extra * (size_t)pid) / size);
    for (size_t i = 0; i < COUNT; i++) {
        local[i] = (int64_t)(offsets[i] / size);
        global[i] = first + local[i];
        pids[i] = right;
    }
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, bytes, own, &slot));
    const rdma_indices_t by_pid = {slot, COUNT, local, .pids = pids};
    const rdma_indices_t by_index = {slot, COUNT, global, .pids = NULL};
    fill(values, sizeof values, (uint64_t)me, 0);
    OK(rdma_put_indexed(ctx, values, &by_index, size));
    OK(rdma_fence(ctx));
    for (size_t i = 0; i < COUNT; i++)
        EXPECT(is_filled(bytes + offsets[i], size, (uint64_t)left, i * size), "element %zu", i);

    /* Each XOR takes the value out or puts it back. */
    OK(rdma_get_indexed(ctx, &by_pid, got, size));
    OK(rdma_accumulate_indexed(ctx, values, COUNT, &by_pid, type, RDMA_OP_XOR));
    for (size_t i = 0; i < COUNT; i++) {
        char *far = bytes + offsets[i], *value = values + i * size;
        OK(rdma_accumulate(ctx, value, right, far, 1, type, RDMA_OP_XOR));
        OK(rdma_fetch_op(ctx, value, right, far, old[0] + i * size, type, RDMA_OP_XOR));
        OK(rdma_compare_swap(ctx, &(uint64_t){0}, value, right, far, NULL, size));
    }
    OK(rdma_fetch_op_indexed(ctx, values, COUNT, &by_index, old[1], type, RDMA_OP_XOR));
    OK(rdma_fence(ctx));
    ck_assert_mem_eq(got, values, COUNT * size);
    ck_assert_mem_eq(old[0], values, COUNT * size);
    ck_assert_mem_eq(old[1], values, COUNT * size);
    for (size_t i = 0; i < COUNT; i++)
        EXPECT(!memcmp(bytes + offsets[i], &(uint64_t){0}, size), "element %zu", i);
    OK(rdma_deregister(ctx, slot));
    munmap(bytes, own);
}

START_TEST(indices_and_offsets_past_32_bits)
{
    for (size_t turn = 0; turn < 4; turn++)
        use_far_elements(turn % 2 ? 8 : 1, turn / 2 * 1001);
}
END_TEST

GROUP("huge-regions", SETUP_CONTEXT, &indices_and_offsets_past_32_bits);
