/* What the fast paths keep from one call to the next: looked-up regions, and room in batches. */
#include "support/harness.h"

#include <rdma_binding.h>

START_TEST(a_zeroed_slot_names_no_abandoned_region)
{
    static int64_t unequal[64], other;
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, unequal, (size_t)(me + 1) * sizeof *unequal, &slot));
    OK(rdma_register_global(ctx, &other, sizeof other, NULL));
    OK(rdma_put(ctx, &other, right, &other, sizeof other));
    OK(rdma_fence(ctx));
    OK(rdma_deregister_later(ctx, slot, 0));
    REFUSED(rdma_put_at(ctx, &other, right, 0, 0, sizeof other), RDMA_ERR_UNREGISTERED, "slot");
}
END_TEST

/* Room for the pids that a list does not name would be trimmed, and then reserved again. */
START_TEST(a_steady_list_for_one_pid_allocates_nothing)
{
    enum { COUNT = 1 << 20 };
    static int64_t indices[COUNT], counter;
    const int64_t one = 1;
    rdma_indices_t list = {.count = COUNT, .indices = indices};
    long allocations = 0;
    OK(rdma_register_global(ctx, &counter, sizeof counter, &list.slot));
    for (int step = 0; step < 18; step++) {
        allocations = step <= 2 ? spied.allocations : allocations;
        OK(rdma_accumulate_indexed(ctx, &one, 1, &list, RDMA_TYPE_INT64, RDMA_OP_SUM));
        OK(rdma_fence(ctx));
    }
    ck_assert_int_eq(spied.allocations, allocations);
    ck_assert_int_eq(counter, me == 0 ? 18L * COUNT * nprocs : 0);
}
END_TEST

GROUP("lookups", SETUP_CONTEXT, &a_zeroed_slot_names_no_abandoned_region,
      &a_steady_list_for_one_pid_allocates_nothing);

JOBS()
{
    plain("lookups", "2", "", ONE_MPI);
}
