/* Processes that wait for each other in a cycle get a message, and slow ones never do. Needs 4
 * processes or more. TEST_CLOCK_RATE makes the library's clock run that many times too fast. */
#include "support/faults.h"

#include <rdma_halo.h>
#include <stdio.h>
#include <time.h>

static char cells[2][MIB];
static rdma_halo_t *u, *v;

static void pause_seconds(double seconds)
{
    pause_ms(1000 * seconds / (double)number_from("TEST_CLOCK_RATE", 1));
}

static void prepare(void)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = 8, .interior = {1}, .lo = {1}, .hi = {1}};
    open_context();
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    OK(rdma_halo_create(ctx, &grid, 1, &field, 0, &u));
    OK(rdma_halo_create_line(ctx, left, right, 0, 0, &v));
    OK(rdma_halo_set_name(u, "u\n%s"));
    meet();
}

static rdma_status_t exchange(void)
{
    return rdma_halo_exchange(u, (void *[]){cells[1]});
}

static rdma_status_t swap(void)
{
    return rdma_halo_swap(v, 0, 0, NULL, NULL, NULL, NULL);
}

static rdma_status_t exchange_by_tests(void)
{
    rdma_status_t status = rdma_halo_begin(u, (void *[]){cells[1]});
    for (int ready = 0; !status && !ready;)
        status = rdma_halo_test(u, &ready);
    return status ? status : rdma_halo_end(u);
}

static void expect_deadlock(rdma_status_t status, const char *first, const char *second)
{
    REFUSED(status, RDMA_ERR_MISMATCH, ": deadlock");
    REFUSED(status, RDMA_ERR_MISMATCH, first);
    REFUSED(status, RDMA_ERR_MISMATCH, second);
    ck_assert_ptr_null(rdma_transport_name(ctx, me));
    REFUSED(rdma_put(ctx, cells, me, cells, 8), RDMA_ERR_MISMATCH, "unusable: deadlock");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_MISMATCH, "unusable: deadlock");
}

START_TEST(lists_that_are_not_mutual)
{
    prepare();
    const rdma_status_t status = rdma_fence_peers(ctx, &right, 1);
    for (int pid = 0; nprocs <= 8 && pid < nprocs; pid++) {
        char words[50];
        snprintf(words, sizeof words, "pid %d in rdma_fence_peers", pid);
        REFUSED(status, RDMA_ERR_MISMATCH, words);
    }
    expect_deadlock(status, "in rdma_fence_peers", nprocs > 8 ? " more" : "");
    meet();
}
END_TEST

START_TEST(a_skipped_exchange_against_a_fence)
{
    prepare();
    const rdma_status_t status = me == 1 ? RDMA_SUCCESS : exchange();
    expect_deadlock(status ? status : rdma_fence(ctx), "pid 1 in rdma_fence",
                    "in rdma_halo_exchange on plan 1 \"u %s\"");
    meet();
}
END_TEST

START_TEST(plans_in_different_orders)
{
    prepare();
    OK(rdma_halo_set_name(u, NULL));
    expect_deadlock(me % 2 ? exchange() : swap(), "in rdma_halo_swap on plan 2",
                    "in rdma_halo_exchange on plan 1");
    meet();
}
END_TEST

START_TEST(a_peer_fence_against_finalize)
{
    prepare();
    expect_deadlock(me == 2 ? rdma_fence_peers(ctx, (int[]){0}, 1) : rdma_finalize(ctx),
                    "pid 2 in rdma_fence_peers", "pid 0 in rdma_finalize");
    meet();
}
END_TEST

/* Pid 0 has its batch from pid 1, which cannot answer without pid 2's. The others are not in the
 * library, and pid 1 waits for one of them too. */
START_TEST(a_cycle_through_answers_beside_slow_processes)
{
    rdma_status_t status = RDMA_SUCCESS;
    prepare();
    if (me == 0) {
        OK(rdma_get(ctx, 1, cells[0], cells[1], MIB));
        status = rdma_fence_peers(ctx, (int[]){1}, 1);
    } else if (me == 1) {
        status = rdma_fence_peers(ctx, (int[]){0, 2, 3}, 3);
    } else if (me == 2) {
        status = rdma_fence_peers(ctx, (int[]){0}, 1);
    }
    if (me <= 2)
        expect_deadlock(status, "pid 0 in rdma_fence_peers", "pid 2 in rdma_fence_peers");
    meet();
}
END_TEST

/* Pid 0 is in a fence that the others finish, and not in their next. */
START_TEST(an_exchange_in_a_split_fence_that_no_other_makes)
{
    prepare();
    OK(rdma_put(ctx, cells[0], right, cells[0], MIB));
    rdma_status_t status = me == 0 ? rdma_fence_begin(ctx) : rdma_fence(ctx);
    if (!status)
        status = me == 0 ? swap() : rdma_fence(ctx);
    expect_deadlock(status, "pid 0 in rdma_halo_swap", "in rdma_fence");
    meet();
}
END_TEST

START_TEST(contexts_in_different_orders)
{
    SKIP_UNLESS(!getenv("RDMA_PROGRESS"), "MPI_THREAD_MULTIPLE hides such a cycle");
    prepare();
    rdma_t *first = ctx;
    prepare();
    ctx = me == 1 ? first : ctx;
    expect_deadlock(me == 1 ? rdma_register_global(ctx, NULL, 0, NULL) : rdma_fence(ctx),
                    "pid 1 in rdma_register_global", "in rdma_fence");
    meet();
}
END_TEST

/* The unfinished barrier stays on a communicator of its own. */
START_TEST(a_new_context_against_a_fence)
{
    MPI_Comm comm;
    rdma_t *second;
    SKIP_UNLESS(!getenv("RDMA_PROGRESS"), "MPI_THREAD_MULTIPLE hides such a cycle");
    prepare();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (me % 2) {
        expect_deadlock(rdma_fence(ctx), "in rdma_init", "in rdma_fence");
    } else {
        ck_assert_int_eq(rdma_init(comm, &second), RDMA_ERR_MISMATCH);
        ck_assert_ptr_nonnull(strstr(rdma_last_error(NULL), "rdma_init: deadlock"));
    }
    meet();
}
END_TEST

/* Pid 0 has left the first context, and waits in the next rdma_init. The others get there once the
 * library has told them that it has left. */
START_TEST(an_exchange_with_a_process_that_has_left)
{
    prepare();
    if (me == 0)
        OK(rdma_finalize_later(ctx));
    if (me == 1)
        expect_deadlock(swap(), "in rdma_halo_swap", "pid 0 in rdma_finalize");
    if (me > 1 && swap() == RDMA_SUCCESS)
        rdma_fence_peers(ctx, (int[]){1}, 1);
    prepare();
    OK(rdma_fence(ctx));
}
END_TEST

START_TEST(a_loop_of_tests_for_a_process_that_has_left)
{
    prepare();
    if (me == 0)
        OK(rdma_finalize_later(ctx));
    else if (left == 0 || right == 0)
        expect_deadlock(exchange_by_tests(), "in rdma_halo_test on plan 1",
                        "pid 0 in rdma_finalize");
    else
        exchange();
    prepare();
    OK(rdma_fence(ctx));
}
END_TEST

/* Pid 1 finds the probe of a wait that is over. */
START_TEST(an_old_probe_is_no_deadlock_in_init)
{
    prepare();
    if (me == 0) {
        set_timeout(5);
        ck_assert_int_eq(rdma_fence_peers(ctx, (int[]){1}, 1), RDMA_ERR_TIMEOUT);
    }
    meet();
    if (me == 0)
        pause_seconds(6);
    prepare();
    OK(rdma_fence(ctx));
}
END_TEST

/* Pid 0 waits for the answer of pid 1, whose split fence lacks the batch of pid 2. Pid 1 itself
 * waits for a process that is not in the library. */
START_TEST(a_cycle_through_a_split_peer_fence)
{
    rdma_halo_t *pair;
    rdma_status_t status = RDMA_SUCCESS;
    prepare();
    OK(rdma_halo_create_line(ctx, me == 3 ? 1 : MPI_PROC_NULL, me == 1 ? 3 : MPI_PROC_NULL, 0, 0,
                             &pair));
    if (me == 0) {
        OK(rdma_get(ctx, 1, cells[0], cells[1], 8));
        status = rdma_fence_peers(ctx, (int[]){1}, 1);
    } else if (me == 1) {
        OK(rdma_fence_peers_begin(ctx, (int[]){0, 2}, 2));
        status = rdma_halo_swap(pair, 0, 0, NULL, NULL, NULL, NULL);
    } else if (me == 2) {
        status = rdma_fence_peers(ctx, (int[]){0}, 1);
    }
    if (me <= 2)
        expect_deadlock(status, "pid 1 in rdma_fence_peers_begin", "pid 2 in rdma_fence_peers");
    meet();
}
END_TEST

/* Pid 0 applies the atomic only in rdma_fence_end. */
START_TEST(an_atomic_against_an_exchange_in_a_split_peer_fence)
{
    const int other = 1 - me;
    prepare();
    if (me == 0) {
        OK(rdma_fence_peers_begin(ctx, &other, 1));
        expect_deadlock(swap(), "pid 0 in rdma_halo_swap", "pid 1 in rdma_fence_peers");
    } else if (me == 1) {
        OK(rdma_fetch_op(ctx, cells[1], 0, cells[0], cells[1], RDMA_TYPE_INT8, RDMA_OP_SUM));
        expect_deadlock(rdma_fence_peers(ctx, &other, 1), "", "");
    }
    meet();
}
END_TEST

START_TEST(a_peer_fence_is_tested_for_a_process_that_has_left)
{
    prepare();
    if (me == 0)
        OK(rdma_finalize_later(ctx));
    if (me == 1) {
        rdma_status_t status = rdma_fence_peers_begin(ctx, (int[]){0}, 1);
        for (int ready = 0; !status && !ready;)
            status = rdma_fence_test(ctx, &ready);
        expect_deadlock(status, "pid 1 in rdma_fence_test", "pid 0 in rdma_finalize");
    }
    prepare();
    OK(rdma_fence(ctx));
}
END_TEST

/* The bytes that pid 1 asks for are gone, and it must not be given others. */
START_TEST(a_get_from_a_process_that_has_left_inside_the_peer_fence)
{
    prepare();
    if (me == 0) {
        OK(rdma_fence_peers_begin(ctx, (int[]){1}, 1));
        OK(rdma_finalize_later(ctx));
    }
    meet();
    if (me == 1) {
        OK(rdma_get(ctx, 0, cells[0], cells[1], 8));
        expect_deadlock(rdma_fence_peers(ctx, (int[]){0}, 1), "pid 1 in rdma_fence_peers",
                        "pid 0 in rdma_finalize");
    }
    rdma_t *next;
    OK(rdma_init(MPI_COMM_WORLD, &next));
    OK(rdma_finalize(next));
}
END_TEST

START_TEST(releasing_what_a_split_peer_fence_reads_is_final)
{
    static char bytes[8];
    rdma_slot_t slot;
    prepare();
    OK(rdma_register_global(ctx, bytes, sizeof bytes, &slot));
    if (me == 1)
        OK(rdma_get(ctx, 0, bytes, cells[1], 8));
    if (me < 2)
        OK(rdma_fence_peers_begin(ctx, (int[]){1 - me}, 1));
    if (me == 0) {
        OK(rdma_deregister_later(ctx, slot, 1));
        REFUSED(rdma_fence_end(ctx), RDMA_ERR_MISMATCH, "was released inside the peer fence");
        REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, "unusable");
    }
    meet();
}
END_TEST

GROUP("deadlocks", SETUP_MPI, &lists_that_are_not_mutual, &a_skipped_exchange_against_a_fence,
      &plans_in_different_orders, &a_peer_fence_against_finalize,
      &a_cycle_through_answers_beside_slow_processes,
      &an_exchange_in_a_split_fence_that_no_other_makes, &contexts_in_different_orders,
      &a_new_context_against_a_fence, &an_exchange_with_a_process_that_has_left,
      &a_loop_of_tests_for_a_process_that_has_left, &an_old_probe_is_no_deadlock_in_init,
      &a_cycle_through_a_split_peer_fence, &an_atomic_against_an_exchange_in_a_split_peer_fence,
      &a_peer_fence_is_tested_for_a_process_that_has_left,
      &a_get_from_a_process_that_has_left_inside_the_peer_fence,
      &releasing_what_a_split_peer_fence_reads_is_final);

/* A timeout would come first if the search took ten seconds. */
START_TEST(a_deadlock_is_found_within_ten_seconds)
{
    prepare();
    set_timeout(10);
    expect_deadlock(rdma_fence_peers(ctx, &right, 1), "", "");
    meet();
}
END_TEST

GROUP("prompt-deadlock", SETUP_MPI, &a_deadlock_is_found_within_ten_seconds);

static void step_through_everything(rdma_t *other, int slow)
{
    for (int kind = 0; kind < 5; kind++) {
        if (me == slow)
            pause_seconds(6);
        OK(rdma_put(ctx, cells[0], right, cells[0], MIB));
        if (kind == 0)
            OK(me % 4 ? exchange() : exchange_by_tests());
        if (kind == 1)
            OK(rdma_fence(other));
        OK(kind == 2 ? rdma_fence_begin(ctx) : rdma_fence_peers(ctx, (int[]){left, right}, 2));
        OK(swap());
        if (kind == 2)
            OK(rdma_fence_end(ctx));
        if (kind == 3 && me < 2)
            OK(rdma_fence_peers(ctx, (int[]){1 - me}, 1));
        if (kind == 3)
            OK(rdma_fence(ctx));
    }
}

/* The others queue up behind it in calls of every kind, and their probes are gone at the end. */
START_TEST(a_slow_process_is_not_reported)
{
    rdma_t *other;
    const long live = spied.live_bytes;
    prepare();
    if (me == 1)
        pause_seconds(6);
    OK(rdma_fence_peers(ctx, (int[]){left, right}, 2));
    OK(rdma_init(MPI_COMM_WORLD, &other));
    step_through_everything(other, 1);
    if (me == 0)
        pause_seconds(6);
    OK(rdma_finalize(other));
    close_context();
    ck_assert_int_eq(spied.live_bytes, live);
}
END_TEST

/* Pid 0 waits for the answer of pid 1, and pid 1 for pid 0's swap. The answer needs only pid 2. */
START_TEST(a_slow_peer_of_a_split_fence_is_not_reported)
{
    prepare();
    if (me == 0) {
        OK(rdma_get(ctx, 1, cells[0], cells[1], MIB));
        OK(rdma_fence_peers(ctx, (int[]){1}, 1));
    } else if (me == 1) {
        OK(rdma_fence_peers_begin(ctx, (int[]){0, 2}, 2));
    } else if (me == 2) {
        pause_seconds(6);
        OK(rdma_fence_peers(ctx, (int[]){1}, 1));
    }
    OK(swap());
    if (me == 1)
        OK(rdma_fence_end(ctx));
    close_context();
}
END_TEST

/* Pid 0 has left before its peer comes. Its put and message still arrive, and all can close. */
START_TEST(a_process_may_leave_inside_a_split_peer_fence)
{
    const rdma_message_t *inbox;
    size_t count;
    const long live = spied.live_bytes;
    prepare();
    fill(cells[0], MIB, (uint64_t)me, 0);
    if (me == 0) {
        OK(rdma_put(ctx, cells[0], 1, cells[0], 8));
        OK(rdma_send(ctx, cells[0], 1, 100));
        OK(rdma_fence_peers_begin(ctx, (int[]){1}, 1));
        OK(rdma_finalize_later(ctx));
    } else if (me == 1) {
        pause_seconds(6);
        OK(rdma_fence_peers(ctx, (int[]){0}, 1));
        OK(rdma_inbox(ctx, &inbox, &count));
        EXPECT(count == 1 && is_filled(inbox->data, 100, 0, 0) && is_filled(cells[0], 8, 0, 0),
               "the bytes of pid 0 are wrong");
    }
    if (me > 0)
        OK(rdma_finalize(ctx));
    open_context();
    close_context();
    ck_assert_int_eq(spied.live_bytes, live);
}
END_TEST

#define TAG_WAKE 1

static void wake_pid_0(void)
{
    PMPI_Send(NULL, 0, MPI_BYTE, 0, TAG_WAKE, MPI_COMM_WORLD);
}

static void sleep_until_woken_by(int pid)
{
    MPI_Request request;
    PMPI_Irecv(NULL, 0, MPI_BYTE, pid, TAG_WAKE, MPI_COMM_WORLD, &request);
    for (int done = 0; PMPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        pause_ms(1);
}

/* Pid 0 stays out of the library until its two neighbours have waited for 30 s by their own clocks.
 * All others have sent before anyone waits, so nobody else waits, however busy the machine is. */
START_TEST(a_long_wait_sends_few_probes)
{
    void *fields[] = {cells[1]};
    const bool waits = left == 0 || right == 0;
    prepare();
    if (me != 0)
        OK(rdma_halo_begin(u, fields));
    meet();
    hide_stalls(30, waits ? wake_pid_0 : NULL);
    if (me == 0) {
        sleep_until_woken_by(left);
        sleep_until_woken_by(right);
    }
    const long before = calls_of("MPI_Issend");
    OK(me == 0 ? rdma_halo_exchange(u, fields) : rdma_halo_end(u));
    ck_assert_int_eq(calls_of("MPI_Issend") - before, waits);
    show_stalls();
    meet(); /* a neighbour whose probe pid 0 had received could send another */
    close_context();
}
END_TEST

GROUP("slow-processes", SETUP_MPI, &a_slow_process_is_not_reported, &a_long_wait_sends_few_probes,
      &a_slow_peer_of_a_split_fence_is_not_reported,
      &a_process_may_leave_inside_a_split_peer_fence);
