/* Starting and ending: settings, MPI's own lifetime, final errors, threads. */
#include "harness.h"
#include "mpi/abort.h"

#include <pthread.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_init(const char *name, const char *value, rdma_status_t status,
                        const char *words)
{
    rdma_t *created = (rdma_t *)&status;
    if (value)
        setenv(name, value, 1);
    REFUSED(rdma_init(MPI_COMM_WORLD, &created), status, words);
    unsetenv(name);
    if (status)
        ck_assert_ptr_null(created);
    else
        OK(rdma_finalize(created));
}

START_TEST(settings_are_checked_on_every_process)
{
    const bool last = me == nprocs - 1;
    expect_init("RDMA_TRANSPORT", last ? " Msg\t" : "MSG", RDMA_SUCCESS, "");
    expect_init("RDMA_TRANSPORT", last ? "" : "auto", RDMA_SUCCESS, "");
    expect_init("RDMA_TIMEOUT", last ? " 50.5 " : "Off", RDMA_SUCCESS, "");
    expect_init("RDMA_TRANSPORT", last ? "tcp" : NULL, RDMA_ERR_ARGUMENT,
                "RDMA_TRANSPORT is \"tcp\", but must be auto, rma or msg");
    expect_init("RDMA_TRANSPORT", "%s\n\033[2J", RDMA_ERR_ARGUMENT, "\"%s  [2J\"");
    expect_init("RDMA_TIMEOUT", "-1", RDMA_ERR_ARGUMENT, "seconds");
    expect_init("RDMA_TRANSPORT", last ? "msg" : NULL, RDMA_ERR_MISMATCH,
                "RDMA_TRANSPORT differs between processes; give all the same value: auto, rma");
    expect_init("RDMA_DENSE_MAX", last ? "1" : NULL, RDMA_ERR_MISMATCH, "RDMA_DENSE_MAX differs");
}
END_TEST

START_TEST(bad_arguments_of_init)
{
    rdma_t *created;
    REFUSED(rdma_init(MPI_COMM_NULL, &created), RDMA_ERR_ARGUMENT, "MPI_COMM_NULL");
    REFUSED(rdma_init(MPI_COMM_WORLD, me == 1 ? NULL : &created), RDMA_ERR_ARGUMENT, "ctx is NULL");
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - me % 2, 0, &inter);
    REFUSED(rdma_init(inter, &created), RDMA_ERR_ARGUMENT, "intercommunicator");
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}
END_TEST

START_TEST(mpi_finalize_closes_a_forgotten_context)
{
    void *block;
    open_context();
    OK(rdma_alloc(ctx, 100, RDMA_HOST, &block, NULL));
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create_line(ctx, left, right, 8, me == 1, &halo), RDMA_ERR_ARGUMENT, "flags");
    OK(rdma_halo_create_line(ctx, left, right, 8, 0, &halo));
    REFUSED(rdma_halo_set_op(halo, RDMA_OP_SUM), RDMA_ERR_ARGUMENT, "only an index plan");
    if (me > 0)
        REFUSED(rdma_fence(ctx), RDMA_ERR_MISMATCH, "rdma_finalize");
    MPI_Finalize();
    REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "MPI has been finalised");
    REFUSED(rdma_halo_destroy(halo), RDMA_ERR_MPI, "MPI has been finalised");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_MPI, "MPI has been finalised");
    ctx = NULL;
    REFUSED(rdma_init(MPI_COMM_WORLD, &ctx), RDMA_ERR_MPI, "cannot start again");
}
END_TEST

const struct group init_group = {"init",
                                 SETUP_MPI,
                                 {&settings_are_checked_on_every_process, &bad_arguments_of_init,
                                  &mpi_finalize_closes_a_forgotten_context}};

START_TEST(rma_is_refused_where_windows_fail)
{
    expect_init("RDMA_TRANSPORT", "rma", RDMA_ERR_UNSUPPORTED, "set RDMA_TRANSPORT to auto or msg");
}
END_TEST

const struct group no_windows_group = {
    "no-windows", SETUP_MPI, {&rma_is_refused_where_windows_fail}};

static void report_mpi_at_exit(void)
{
    int finished = 0;
    MPI_Finalized(&finished);
    printf("MPI %s\n", finished ? "was finalised" : "is still active");
    fflush(stdout);
}

/* The launcher's status and the output show what the library did at exit. */
START_TEST(the_library_starts_and_ends_mpi)
{
    const char *ending = getenv("TEST_ENDING");
    ck_assert_ptr_nonnull(ending);
    ck_assert_int_eq(atexit(report_mpi_at_exit), 0); /* runs after the library's handler */
    OK(rdma_init(MPI_COMM_WORLD, &ctx));
    me = rdma_pid(ctx);
    nprocs = rdma_nprocs(ctx);
    if (strcmp(ending, "live") == 0) /* MPI ends only after that handler, which might use it */
        return;
    if (strcmp(ending, "mistake") == 0 && me == nprocs - 1)
        rdma_put(ctx, &me, 77, &me, 1);
    OK(rdma_finalize(ctx));
    ctx = NULL;
    if (strcmp(ending, "failure") == 0 && me == 0)
        exit(3);
    if (strcmp(ending, "fork") == 0) {
        const pid_t child = fork();
        if (child == 0)
            exit(0);
        ck_assert_int_eq(waitpid(child, NULL, 0), child);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
END_TEST

const struct group exit_group = {"exit", SETUP_NOTHING, {&the_library_starts_and_ends_mpi}};

/* A failed context keeps its windows, so these jobs end as a user's would: by MPI_Abort. */
static void expect_final(rdma_status_t status)
{
    int ready;
    REFUSED(rdma_put(ctx, &me, 0, &me, 1), status, "the context is unusable");
    REFUSED(rdma_fence(ctx), status, "the context is unusable");
    REFUSED(rdma_fence_test(ctx, &ready), status, "the context is unusable");
    REFUSED(rdma_finalize(ctx), status, "the context is unusable");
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

const struct group timeout_group = {"timeout", SETUP_MPI, {&a_missing_process_is_a_timeout}};

START_TEST(a_failure_of_mpi_is_final)
{
    spied.fail_sends = me == 0;
    REFUSED(rdma_fence(ctx), RDMA_ERR_MPI, "MPI_Isend failed: ");
    expect_final(RDMA_ERR_MPI);
}
END_TEST

const struct group mpi_failure_group = {"mpi-failure", SETUP_CONTEXT, {&a_failure_of_mpi_is_final}};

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

const struct group midway_group = {"midway", SETUP_CONTEXT, {&attach_may_be_denied_midway}};

static MPI_Comm thread_comms[2];
static _Thread_local bool lags;

/* Makes neighbours find out in opposite orders that their contexts span the world. */
static bool lag_in_comparison(const char *function)
{
    if (lags && strcmp(function, "MPI_Comm_compare") == 0)
        usleep(50000);
    return true;
}

/* Check is not thread-safe, so a thread only returns whether all went well. */
static void *shift_in_thread(void *comm)
{
    rdma_t *own;
    long cells[5000];
    lags = comm == &thread_comms[me % 2];
    bool good = !rdma_init(*(MPI_Comm *)comm, &own) &&
                !rdma_register_global(own, cells, sizeof cells, NULL);
    for (long step = 0; good && step < 200; step++) {
        cells[0] = step + me;
        good = !rdma_put(own, cells, right, cells, step % 2 ? sizeof cells : sizeof(long)) &&
               !rdma_fence(own) && cells[0] == step + left;
    }
    return good && !rdma_finalize(own) ? comm : NULL;
}

START_TEST(contexts_run_concurrently)
{
    pthread_t threads[2];
    may_call_mpi = lag_in_comparison;
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &thread_comms[i]);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, shift_in_thread, &thread_comms[i]), 0);
    for (int i = 0; i < 2; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
        MPI_Comm_free(&thread_comms[i]);
    }
}
END_TEST

const struct group threads_group = {"threads", SETUP_THREADS, {&contexts_run_concurrently}};
