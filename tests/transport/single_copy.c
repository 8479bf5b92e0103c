/* Transfers still arrive when the kernel starts to deny process_vm_readv in the middle of a run. */
#include "support/harness.h"

START_TEST(attach_may_be_denied_midway)
{
    static char bytes[2][700 * KIB];
    OK(rdma_register_global(ctx, bytes, sizeof bytes, NULL));
    for (uint64_t step = 0; step < 4; step++) {
        if (step == 2 && me > 0)
            deny_attach();
        fill(bytes[0], sizeof bytes[0], step + (uint64_t)me, 0);
        OK(rdma_put(ctx, bytes[0], right, bytes[1], sizeof bytes[0]));
        OK(rdma_fence(ctx));
        ck_assert(is_filled(bytes[1], sizeof bytes[1], step + (uint64_t)left, 0));
    }
}
END_TEST

GROUP("single-copy-denied", SETUP_CONTEXT, &attach_may_be_denied_midway);
