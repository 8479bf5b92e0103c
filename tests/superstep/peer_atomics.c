/* Whom a peer fence waits for when it carries atomics, whose results take one more step. */
#include "support/faults.h"

#include <rdma_halo.h>

/* More results than a mailbox or an eager message holds. */
#define MANY 150000

/* Side 0 is that of the lower pid. */
static struct {
    int64_t counters[2];
    char source[LARGE];
} own;
static int64_t tickets[2][MANY];
static char got[2][LARGE];

/* The processes form a chain, of which the caller's links are `peers`. Each reads its neighbours,
 * and so cannot apply an atomic before they have heard from theirs. */
static void queue_along_chain(const int peers[2], size_t atomics)
{
    own.counters[0] = own.counters[1] = 0;
    fill(own.source, LARGE, (uint64_t)me, 0);
    memset(got, 0, sizeof got);
    memset(tickets, -1, sizeof tickets);
    for (int side = 0; side < 2; side++) {
        if (peers[side] == MPI_PROC_NULL)
            continue;
        OK(rdma_get(ctx, peers[side], own.source, got[side], LARGE));
        for (size_t i = 0; i < atomics; i++)
            OK(rdma_fetch_op(ctx, &(int64_t){1}, peers[side], &own.counters[1 - side],
                             &tickets[side][i], RDMA_TYPE_INT64, RDMA_OP_SUM));
    }
}

static void check_chain(const int peers[2], size_t atomics)
{
    for (int side = 0; side < 2; side++) {
        if (peers[side] == MPI_PROC_NULL)
            continue;
        ck_assert(is_filled(got[side], LARGE, (uint64_t)peers[side], 0));
        for (size_t i = 0; i < atomics; i++)
            EXPECT(tickets[side][i] == (int64_t)i, "ticket %zu", i);
    }
}

/* Pid `late` enters only when pid 0 has left. Needs more processes than that to show anything. */
static void leave_before(int late, size_t first_atomics, size_t other_atomics)
{
    const int peers[] = {me > 0 ? me - 1 : MPI_PROC_NULL, me < nprocs - 1 ? me + 1 : MPI_PROC_NULL};
    const size_t atomics = me == 0 ? first_atomics : other_atomics;
    queue_along_chain(peers, atomics);
    if (me == late)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    OK(rdma_fence_peers(ctx, peers, 2));
    if (me == 0 && late < nprocs)
        MPI_Send(NULL, 0, MPI_INT, late, 0, MPI_COMM_WORLD);
    check_chain(peers, atomics);
}

START_TEST(a_caller_with_atomics_waits_one_list_further)
{
    OK(rdma_register_global(ctx, &own, sizeof own, NULL));
    leave_before(4, 1, 1);
    leave_before(4, MANY, MANY);
}
END_TEST

START_TEST(the_atomics_of_its_peers_do_not_make_a_caller_wait_further)
{
    OK(rdma_register_global(ctx, &own, sizeof own, NULL));
    leave_before(3, 0, 1);
    leave_before(3, 0, MANY);
}
END_TEST

/* Pid 0 waits in a swap, which the others join only once they have sent it its results. */
START_TEST(a_split_peer_fence_takes_its_results_in_any_wait)
{
    const int peers[] = {me > 0 ? me - 1 : MPI_PROC_NULL, me < nprocs - 1 ? me + 1 : MPI_PROC_NULL};
    const size_t atomics = me == 0 ? MANY : 0;
    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, 0, 0, &line));
    OK(rdma_register_global(ctx, &own, sizeof own, NULL));
    queue_along_chain(peers, atomics);
    OK(me == 0 ? rdma_fence_peers_begin(ctx, peers, 2) : rdma_fence_peers(ctx, peers, 2));
    OK(rdma_halo_swap(line, 0, 0, NULL, NULL, NULL, NULL));
    if (me == 0)
        OK(rdma_fence_end(ctx));
    check_chain(peers, atomics);
}
END_TEST

GROUP("peer-atomics", SETUP_CONTEXT, &a_caller_with_atomics_waits_one_list_further,
      &the_atomics_of_its_peers_do_not_make_a_caller_wait_further,
      &a_split_peer_fence_takes_its_results_in_any_wait);

/* The tests below need 4 processes or more, and a TEST_CLOCK_RATE that makes them short.
 *
 * Pids 0 to 3 form a chain. Pid 0 has its batch and its answer from pid 1, and waits for the result
 * of its atomic. For that, pid 1 needs the answer of pid 2, which needs the batch of pid 3. */
static rdma_status_t fence_in_chain(int peer_of_3, double seconds_late)
{
    const int peers[] = {me == 0   ? MPI_PROC_NULL
                         : me == 3 ? peer_of_3
                                   : me - 1,
                         me < 3 ? me + 1 : MPI_PROC_NULL};
    open_context();
    OK(rdma_register_global(ctx, &own, sizeof own, NULL));
    meet();
    if (me > 3)
        return RDMA_SUCCESS;
    queue_along_chain(peers, me == 0);
    if (me == 3)
        pause_ms(1000 * seconds_late / (double)number_from("TEST_CLOCK_RATE", 1));
    const rdma_status_t status = rdma_fence_peers(ctx, peers, 2);
    if (status == RDMA_SUCCESS)
        check_chain(peers, me == 0);
    return status;
}

START_TEST(a_wait_for_results_from_a_slow_chain_is_no_deadlock)
{
    OK(fence_in_chain(2, 6));
    close_context();
}
END_TEST

START_TEST(a_cycle_through_the_results_gets_its_message)
{
    const rdma_status_t status = fence_in_chain(0, 0);
    if (me <= 3) {
        REFUSED(status, RDMA_ERR_MISMATCH, ": deadlock");
        REFUSED(status, RDMA_ERR_MISMATCH, "pid 0 in rdma_fence_peers");
        REFUSED(status, RDMA_ERR_MISMATCH, "pid 3 in rdma_fence_peers");
    }
    meet();
}
END_TEST

GROUP("atomic-deadlocks", SETUP_MPI, &a_wait_for_results_from_a_slow_chain_is_no_deadlock,
      &a_cycle_through_the_results_gets_its_message);
