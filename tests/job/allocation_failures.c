/* Each allocation of a context's whole life fails in turn, on one process. */
#include "support/faults.h"
#include "support/life_cycle.h"

static struct life life;

static int live_through_refusals(void)
{
    int refusals = 0;
    life_prepare(&life, MPI_COMM_WORLD);
    for (const struct step *step = life_steps; step->run;) {
        const rdma_status_t status = step->run(&life);
        ctx = life.ctx;
        if (status)
            REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
        int statuses[2] = {(int)status, -(int)status};
        if (step->agreed)
            MPI_Allreduce(MPI_IN_PLACE, statuses, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        EXPECT(statuses[0] == -statuses[1], "the statuses of step %td differ", step - life_steps);
        EXPECT(!life.wrong, "step %td gave wrong data", step - life_steps);
        refusals += status != RDMA_SUCCESS;
        step += status == RDMA_SUCCESS;
    }
    return refusals;
}

/* "make soak" fails every allocation, and "make check" every fourth, starting by TEST_SEED. */
START_TEST(any_allocation_may_fail_in_any_call)
{
    const long live = spied.live_bytes;
    const long stride = (long)amount(4, 1);
    const uint64_t seed = number_from("TEST_SEED", 1);
    const int victim = (int)(seed % (uint64_t)nprocs);
    int refusals = 0;
    setenv("RDMA_ON_ERROR", "silent", 1);
    for (long turn = 1 + (long)seed % stride, reached = 1; reached; turn += stride) {
        spied.allocations = 0;
        spied.fail_at = me == victim ? turn : 0;
        refusals += live_through_refusals();
        EXPECT(spied.live_bytes == live, "memory leaks when allocation %ld fails", turn);
        reached = spied.allocations >= turn;
        MPI_Bcast(&reached, 1, MPI_LONG, victim, MPI_COMM_WORLD);
    }
    spied.fail_at = 0;
    unsetenv("RDMA_ON_ERROR");
    ck_assert_int_gt(refusals, 5);
}
END_TEST

GROUP("allocation-failures", SETUP_MPI, &any_allocation_may_fail_in_any_call);
