/* After a timeout or a failed MPI call, the context refuses every call. */
#include "mpi/abort.h"

#include "support/harness.h"

#include <rdma_halo.h>
#include <stdio.h>

static char *held;
static rdma_hold_t *hold;

/* A failed context keeps its windows, so these jobs end as a user's would: by MPI_Abort. */
static void expect_final(rdma_status_t status)
{
    int ready;
    REFUSED(rdma_put(ctx, &me, 0, &me, 1), status, "the context is unusable");
    REFUSED(rdma_fence(ctx), status, "the context is unusable");
    REFUSED(rdma_fence_test(ctx, &ready), status, "the context is unusable");
    REFUSED(rdma_finalize(ctx), status, "the context is unusable");
    if (hold) {
        REFUSED(rdma_free(ctx, held), status, "the context is unusable");
        EXPECT(is_filled(held, 64 * KIB, 1, 0), "a block with a hold has changed");
        rdma_release_hold(hold);
    }
    printf("the error was final\n");
    rdmai_end_job(7);
}

START_TEST(a_missing_process_is_a_timeout)
{
    setenv("RDMA_TIMEOUT", me == 0 ? "1.5" : "off", 1);
    MPI_Barrier(MPI_COMM_WORLD);
    open_context();
    rdma_halo_t *halo;
    OK(rdma_halo_create_line(ctx, left, right, 0, 0, &halo));
    OK(rdma_alloc_array(ctx, 64 * KIB, NULL, (void **)&held, NULL, &hold));
    fill(held, 64 * KIB, 1, 0);
    if (me == 1)
        pause_ms(1e6);
    const bool split = getenv("TEST_SPLIT");
    rdma_status_t status = getenv("TEST_HALO") ? rdma_halo_swap(halo, 0, 0, NULL, NULL, NULL, NULL)
                           : split             ? rdma_fence_begin(ctx)
                                               : rdma_fence(ctx);
    for (int ready = 0; split && !status && !ready;)
        status = rdma_fence_test(ctx, &ready);
    REFUSED(status, RDMA_ERR_TIMEOUT,
            getenv("RDMA_DENSE_MAX") ? "waited 1.5 s" : "waited 1.5 s (RDMA_TIMEOUT) for pid 1");
    expect_final(RDMA_ERR_TIMEOUT);
}
END_TEST

GROUP("final-timeout", SETUP_MPI, &a_missing_process_is_a_timeout);

START_TEST(a_failure_of_mpi_is_final)
{
    spied.fail_sends = me == 0;
    REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "MPI_Isend failed: ");
    expect_final(RDMA_ERR_MPI);
}
END_TEST

GROUP("final-mpi-failure", SETUP_CONTEXT, &a_failure_of_mpi_is_final);
