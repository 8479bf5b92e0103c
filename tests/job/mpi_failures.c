/* Each MPI call that the library makes fails in turn. */
#include "support/faults.h"
#include "support/life_cycle.h"

/* After a final error MPI may still use the memory and the communicator, so both are kept. */
static struct life *new_life(void)
{
    MPI_Comm comm;
    struct life *life = must_allocate(sizeof *life);
    PMPI_Comm_dup(MPI_COMM_WORLD, &comm);
    life_prepare(life, comm);
    return life;
}

static bool is_any_of(const char *function, const char *functions)
{
    return strstr(functions, function) != NULL;
}

/* The call fails on all processes at once, because a blocking call of MPI would hang a process
 * whose peer has given up. */
static void live_with_failure(const char *function, long nth)
{
    struct life *life = new_life();
    fail_call(function, nth);
    const rdma_status_t status = life_run(life);
    const bool struck = call_has_failed();
    EXPECT(struck || status == RDMA_ERR_TIMEOUT, "call %ld of %s was never made", nth, function);
    fail_call(NULL, 0);
    const char *message = rdma_last_error(life->ctx);
    EXPECT(!life->wrong, "wrong data after call %ld of %s failed", nth, function);
    if (!struck) { /* a peer's call failed first, so this process timed out */
        EXPECT(is_any_of(function, "MPI_Isend MPI_Issend MPI_Irecv"), "%s", message);
    } else if (status == RDMA_ERR_MPI) {
        EXPECT(strstr(message, function), "\"%s\" does not name %s", message, function);
        EXPECT(!life->ctx || rdma_finalize(life->ctx) == status, "the error was not final");
    } else {
        /* If windows fail, the library uses messages, or reports that it cannot. */
        EXPECT(is_any_of(function, "MPI_Win_create MPI_Put MPI_Get MPI_Win_flush") &&
                   (!status || status == RDMA_ERR_UNSUPPORTED || status == RDMA_ERR_NO_MEMORY),
               "call %ld of %s failed, and that gave \"%s\" (%s)", nth, function,
               rdma_strerror(status), message);
    }
    meet();
}

START_TEST(any_mpi_call_may_fail)
{
    uint64_t random = number_from("TEST_SEED", 1);
    long counts[64] = {0};
    setenv("RDMA_ON_ERROR", "silent", 1);
    struct life *life = new_life();
    for (size_t i = 0; spied_calls[i]; i++)
        counts[i] = -calls_of(spied_calls[i]);
    ck_assert(life_run(life) == RDMA_SUCCESS && !life->wrong);
    for (size_t i = 0; spied_calls[i]; i++)
        counts[i] += calls_of(spied_calls[i]);

    int tried = 0;
    setenv("RDMA_TIMEOUT", "5", 1);
    for (size_t i = 0; spied_calls[i]; i++) {
        /* How often these two are called depends on timing. */
        const bool steady = !is_any_of(spied_calls[i], "MPI_Test MPI_Iallreduce");
        PMPI_Allreduce(MPI_IN_PLACE, &counts[i], 1, MPI_LONG, MPI_MIN, MPI_COMM_WORLD);
        for (uint64_t sample = 0; counts[i] > 0 && sample < amount(1, 4); sample++, tried++)
            live_with_failure(spied_calls[i],
                              steady ? 1 + (long)draw(&random, (size_t)counts[i]) : 1);
    }
    unsetenv("RDMA_TIMEOUT");
    unsetenv("RDMA_ON_ERROR");
    ck_assert_int_ge(tried, 9);
}
END_TEST

START_TEST(a_failure_on_one_process_times_the_others_out)
{
    const char *const functions[] = {getenv("RDMA_DENSE_MAX") ? "MPI_Issend" : "MPI_Isend",
                                     "MPI_Irecv", "MPI_Test"};
    static char bytes[COUNT_OF(functions)][LARGE];
    for (size_t i = 0; transport_is("msg") && i < COUNT_OF(functions); i++) {
        open_context();
        OK(rdma_register_global(ctx, bytes[i], LARGE, NULL));
        OK(rdma_put(ctx, bytes[i], right, bytes[i], LARGE));
        set_timeout(me == 0 ? 0 : 0.05);
        fail_call(me == 0 ? functions[i] : NULL, 1);
        REFUSED(rdma_fence(ctx), me == 0 ? RDMA_ERR_MPI : RDMA_ERR_TIMEOUT,
                me == 0 ? functions[i] : "RDMA_TIMEOUT");
        fail_call(NULL, 0);
        meet();
    }
}
END_TEST

START_TEST(the_job_ends)
{
    end_broken_job();
}
END_TEST

GROUP("abort-job", SETUP_MPI, &the_job_ends);

GROUP("mpi-failures", SETUP_MPI, &any_mpi_call_may_fail,
      &a_failure_on_one_process_times_the_others_out);
