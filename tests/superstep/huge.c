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
