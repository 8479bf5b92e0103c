/* A process stops between the rounds of a fence and its large collectives. Needs 2 processes. */
#include "collective/collective.h" /* before the harness declares a global `ctx` */
#include "superstep/fence.h"

#include "collective/sample.h"
#include "support/faults.h"

/* Pid 0 takes part in the rounds, but skips the hops of its broadcast. */
static void leave_out_the_hops(void)
{
    collective_at(ctx, 0)->route = ROUTE_EMPTY;
    ctx->collectives->nlarge = 0;
    OK(rdma_fence(ctx));
}

/* The timeout is set only once the rounds are over, so that none of them can meet it. */
static void wait_in_vain(void)
{
    OK(rdma_fence_begin(ctx));
    for (int ready = 0; ctx->fence->step != FENCE_COLLECTIVES;)
        OK(rdma_fence_test(ctx, &ready));
    set_timeout(0.03);
    REFUSED(rdma_fence_end(ctx), RDMA_ERR_TIMEOUT, "waited 0.03 s (RDMA_TIMEOUT) for pid 0");
    REFUSED(rdma_discard(ctx), RDMA_ERR_TIMEOUT, "unusable");
}

START_TEST(a_timeout_in_a_hop_names_the_pid_and_keeps_late_bytes_out)
{
    static char bytes[LARGE_SIZE];
    for (int far = 0; far < 2; far++) {
        open_context_with("RDMA_TRANSPORT", far ? "msg" : "auto");
        OK(rdma_broadcast(ctx, bytes, bytes, sizeof bytes, 0));
        if (me == 0)
            leave_out_the_hops();
        else
            wait_in_vain();
        meet();
        if (me == 0 && far)
            MPI_Send("late", 4, MPI_CHAR, 1, TAG_RNDV, ctx->job.comm);
        meet();
        ck_assert(is_zero(bytes, sizeof bytes));
    }
}
END_TEST

GROUP("collective-timeouts", SETUP_MPI, &a_timeout_in_a_hop_names_the_pid_and_keeps_late_bytes_out);

JOBS()
{
    launch((struct launch){"collective-timeouts abort-job", "2", "", 0, ANY_FAILURE, BROKEN_ENDING,
                           NULL});
}
