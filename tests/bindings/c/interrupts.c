/* rdma_set_interrupt_hook. Pid 0's hook ends a call to which the others have not come. */
#include "support/faults.h"

#include <pthread.h>

#define ENDS_THE_JOB "rdma[0]: MPI_Finalize: the job fails, as a wait was interrupted"

/* Counts its calls, and ends the wait at the second. */
static int interrupt_second(void *calls)
{
    return ++*(int *)calls >= 2;
}

/* Lets pid 1 go on, and never ends the wait. */
static int wake_pid_1(void *calls)
{
    if ((*(int *)calls)++ == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    return 0;
}

START_TEST(a_hook_that_returns_zero_changes_nothing)
{
    int calls = 0;
    if (me == 0)
        rdma_set_interrupt_hook(wake_pid_1, &calls);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    OK(rdma_fence(ctx));
    rdma_set_interrupt_hook(NULL, NULL);
}
END_TEST

static void *set_hook(void *calls)
{
    rdma_set_interrupt_hook(interrupt_second, calls);
    return NULL;
}

START_TEST(a_removed_hook_and_another_threads_are_not_called)
{
    int calls = 0;
    pthread_t thread;
    set_hook(&calls);
    rdma_set_interrupt_hook(NULL, NULL);
    ck_assert_int_eq(pthread_create(&thread, NULL, set_hook, &calls), 0);
    pthread_join(thread, NULL);
    pause_ms(me * 300);
    OK(rdma_fence(ctx));
    ck_assert_int_eq(calls, 0);
}
END_TEST

START_TEST(a_loop_of_tests_does_not_call_the_hook)
{
    int calls = 0;
    pause_ms(me * 300);
    OK(rdma_fence_begin(ctx));
    set_hook(&calls);
    for (int ready = 0; !ready;)
        OK(rdma_fence_test(ctx, &ready));
    rdma_set_interrupt_hook(NULL, NULL);
    OK(rdma_fence_end(ctx));
    ck_assert_int_eq(calls, 0);
}
END_TEST

enum blocked_call { FENCE, FENCE_TEST, FENCE_PEERS, SWAP, ALLOC, BLOCKED_CALLS };

static rdma_status_t make(enum blocked_call call, rdma_halo_t *line)
{
    void *block = NULL;
    switch (call) {
    case FENCE:
        return rdma_fence(ctx);
    case FENCE_TEST:
        TRY(rdma_fence_begin(ctx));
        for (int ready = me == 0; !ready;) /* pid 0 has to wait, to be interrupted */
            TRY(rdma_fence_test(ctx, &ready));
        return rdma_fence_end(ctx);
    case FENCE_PEERS:
        return rdma_fence_peers(ctx, (int[]){left, right}, 2);
    case SWAP:
        return rdma_halo_swap(line, 0, 0, NULL, NULL, NULL, NULL);
    default:
        return rdma_alloc(ctx, 8, RDMA_HOST, &block, NULL);
    }
}

/* The others may complete the call that pid 0 has begun, but not the one after it. */
START_TEST(an_interruption_is_final_and_reaches_the_others)
{
    rdma_t *bystander = NULL;
    OK(rdma_init(MPI_COMM_WORLD, &bystander));
    for (enum blocked_call call = 0; call < BLOCKED_CALLS; call++) {
        int calls = 0;
        rdma_halo_t *line = NULL;
        open_context();
        OK(rdma_halo_create_line(ctx, left, right, 0, 0, &line));
        OK(make(call == ALLOC ? FENCE : call, line));
        meet();
        if (me == 0) {
            set_hook(&calls);
            REFUSED(make(call, line), RDMA_ERR_INTERRUPTED, "a wait was interrupted");
            rdma_set_interrupt_hook(NULL, NULL);
            ck_assert_int_eq(calls, 2);
        }
        meet();
        if (me > 0) {
            const rdma_status_t first = make(call, line);
            REFUSED(first ? first : make(call, line), RDMA_ERR_INTERRUPTED,
                    "because of pid 0: a wait was interrupted");
        }
        REFUSED(rdma_finalize(ctx), RDMA_ERR_INTERRUPTED, "the context is unusable");
        OK(rdma_fence(bystander));
    }
    end_broken_job();
}
END_TEST

/* The others come when pid 0 has left, and wait in a blocking call of MPI. */
static void interrupt_init(void)
{
    MPI_Comm comm;
    int calls = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    ctx = NULL;
    if (me == 0) {
        set_hook(&calls);
        REFUSED(rdma_init(comm, &ctx), RDMA_ERR_INTERRUPTED, "rdma_init: a wait was interrupted");
        rdma_set_interrupt_hook(NULL, NULL);
        ck_assert_ptr_null(ctx);
    }
    meet();
    if (me > 0) {
        rdma_init(comm, &ctx);
        ck_abort_msg("rdma_init returned without pid 0");
    }
}

START_TEST(mpi_finalize_ends_the_job_after_an_interrupted_init)
{
    interrupt_init();
    MPI_Finalize();
}
END_TEST

START_TEST(exit_ends_the_job_after_an_interrupted_init)
{
    interrupt_init();
    exit(EXIT_SUCCESS);
}
END_TEST

GROUP("interrupt-hooks", SETUP_CONTEXT, &a_hook_that_returns_zero_changes_nothing,
      &a_removed_hook_and_another_threads_are_not_called, &a_loop_of_tests_does_not_call_the_hook);
GROUP("interrupted-calls", SETUP_MPI, &an_interruption_is_final_and_reaches_the_others);
GROUP("interrupted-init-finalize", SETUP_MPI, &mpi_finalize_ends_the_job_after_an_interrupted_init);
GROUP("interrupted-init-exit", SETUP_MPI, &exit_ends_the_job_after_an_interrupted_init);

JOBS()
{
    plain("interrupt-hooks", "2", "", 0);
    launch((struct launch){"interrupted-calls", "3", "", QUICK, ANY_FAILURE, BROKEN_ENDING, NULL});
    launch((struct launch){"interrupted-calls", "3", "RDMA_TRANSPORT=msg", 0, ANY_FAILURE,
                           BROKEN_ENDING, NULL});
    launch(
        (struct launch){"interrupted-init-finalize", "2", "", 0, ANY_FAILURE, ENDS_THE_JOB, NULL});
    launch((struct launch){"interrupted-init-exit", "2", "", 0, ANY_FAILURE,
                           "a context cannot be closed: a wait was interrupted", NULL});
}
