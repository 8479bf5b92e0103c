/* All processes send to one at the same time. */
#include "support/harness.h"

/* All at once fill the queues that lead to pid 0, so MPI has to hold transfers back. */
START_TEST(all_send_to_one_process)
{
    const size_t size = 320 * KIB;
    char *blocks = must_allocate((size_t)nprocs * size), *own = must_allocate(2 * size);
    char *const ours = blocks + (size_t)me * size;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, blocks, (size_t)nprocs * size, &slot));
    for (uint64_t step = 1; step <= 60; step++) {
        fill(own, size, step, (size_t)me * size);
        /* Small pieces travel in batches, which need several turns of the bounce window. */
        const size_t piece = step % 3 == 0 ? KIB : size;
        for (size_t at = 0; at < size; at += piece)
            OK(rdma_put(ctx, own + at, 0, ours + at, piece));
        if (step % 2 == 0)
            OK(rdma_get(ctx, 0, ours, own + size, size));
        OK(rdma_fence(ctx));
        EXPECT(me > 0 || is_filled(blocks, (size_t)nprocs * size, step, 0), "a put is late");
        EXPECT(step % 2 || is_filled(own + size, size, step - 1, (size_t)me * size),
               "a get is late");
    }
    OK(rdma_deregister(ctx, slot));
    free(own);
    free(blocks);
}
END_TEST

GROUP("incast", SETUP_CONTEXT, &all_send_to_one_process);
