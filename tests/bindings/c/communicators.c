/* rdma_comm_from_handle. */
#include "support/harness.h"

#ifdef MPI_ABI_VERSION
#define HANDLE_OF MPI_Comm_toint
#else
#define HANDLE_OF MPI_Comm_c2f
#endif

/* Calls rdma_init as a foreign function interface does that does not know MPI_Comm. */
static rdma_status_t init_untyped(intptr_t comm, rdma_t **made)
{
    void (*volatile function)(void) = (void (*)(void))rdma_init;
    return ((rdma_status_t(*)(intptr_t, rdma_t **))function)(comm, made);
}

START_TEST(only_the_world_is_converted_before_mpi_starts)
{
    const int other = 1;
    intptr_t comm = 0;
    REFUSED(rdma_comm_from_handle(NULL, "Context", &other, &comm), RDMA_ERR_ARGUMENT,
            "rdma: Context: MPI is not running");
    OK(rdma_comm_from_handle(NULL, NULL, NULL, &comm));
    ck_assert((MPI_Comm)comm == MPI_COMM_WORLD);
    OK(init_untyped(comm, &ctx));
    close_context();
}
END_TEST

START_TEST(a_handle_gives_its_communicator)
{
    MPI_Comm reversed;
    rdma_t *made = NULL;
    intptr_t comm = 0;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &reversed);
    OK(rdma_comm_from_handle(ctx, NULL, &(int){HANDLE_OF(reversed)}, &comm));
    ck_assert((MPI_Comm)comm == reversed);
    OK(init_untyped(comm, &made));
    ck_assert_int_eq(rdma_pid(made), nprocs - 1 - me);
    OK(rdma_finalize(made));
    MPI_Comm_free(&reversed);

    OK(rdma_comm_from_handle(ctx, NULL, &(int){HANDLE_OF(MPI_COMM_WORLD)}, &comm));
    ck_assert((MPI_Comm)comm == MPI_COMM_WORLD);
}
END_TEST

START_TEST(a_bad_argument_goes_to_the_handler)
{
#ifdef OPEN_MPI
    const int bad = 12345;
#else
    const int bad = 0;
#endif
    intptr_t comm = 7;
    REFUSED(rdma_comm_from_handle(ctx, "Grid", &bad, &comm), RDMA_ERR_ARGUMENT,
            "is not a communicator");
    ck_assert_ptr_nonnull(strstr(error_seen, "]: Grid: "));
    ck_assert_int_eq(comm, 7);
    REFUSED(rdma_comm_from_handle(ctx, NULL, NULL, NULL), RDMA_ERR_ARGUMENT,
            "rdma_comm_from_handle: comm is NULL");
    OK(rdma_fence(ctx));
}
END_TEST

GROUP("handles-before-mpi", SETUP_NOTHING, &only_the_world_is_converted_before_mpi_starts);
GROUP("handles", SETUP_CONTEXT, &a_handle_gives_its_communicator,
      &a_bad_argument_goes_to_the_handler);

JOBS()
{
    plain("handles-before-mpi", "2", "", 0);
    plain("handles", "3", "", QUICK);
}
