/* A driver shares whole pages of 2 MiB, so a smaller buffer would show a peer its neighbours. Runs
 * on a stand-in, on one host. */
#include "support/application.h"

#define CELLS ((size_t)30001)

static void expect_whole_pages(struct standin_counters before)
{
    const struct standin_counters now = standin()->count();
    EXPECT(now.memory_opens > before.memory_opens, "nothing was shared");
    EXPECT(now.odd_exports == before.odd_exports, "an exported buffer ends inside a page");
}

START_TEST(of_rdma_alloc)
{
    const struct standin_counters before = standin()->count();
    double *array = NULL;
    OK(rdma_alloc(ctx, 2 * CELLS * sizeof *array, RDMA_DEVICE, (void **)&array, NULL));
    OK(rdma_put(ctx, array, right, array + CELLS, CELLS * sizeof *array));
    OK(rdma_fence(ctx));
    expect_whole_pages(before);
}
END_TEST

START_TEST(of_a_plan)
{
    const struct standin_counters before = standin()->count();
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = 8, .interior = {CELLS}, .lo = {3}, .hi = {3}};
    void *array = app_alloc(APP_DEVICE, 8 * (CELLS + 6));
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create(ctx, &grid, 1, &field, 0, &halo));
    for (int step = 0; step < 4; step++)
        OK(rdma_halo_exchange(halo, &array));
    expect_whole_pages(before);
    EXPECT(standin()->count().event_opens > before.event_opens, "no event was shared");
    OK(rdma_halo_destroy(halo));
    app_free(APP_DEVICE, array);
}
END_TEST

GROUP("ipc-exports", SETUP_CONTEXT, &of_rdma_alloc, &of_a_plan);
