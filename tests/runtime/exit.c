/* A program that leaves MPI_Init and MPI_Finalize to the library. TEST_ENDING says how it ends. */
#include "support/harness.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELD_SIZE = 100000 };
static void *held;
static rdma_hold_t *hold;

/* MPI_Finalize closes the context of this block. */
static void hold_a_block(void)
{
    rdma_t *other = NULL;
    OK(rdma_init(MPI_COMM_WORLD, &other));
    OK(rdma_alloc_array(other, HELD_SIZE, NULL, &held, NULL, &hold));
    fill(held, HELD_SIZE, 1, 0);
    OK(rdma_finalize_later(other));
}

static void report_mpi_at_exit(void)
{
    int finished = 0;
    MPI_Finalized(&finished);
    if (hold && !is_filled(held, HELD_SIZE, 1, 0))
        abort();
    rdma_release_hold(hold);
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
    if (strcmp(ending, "clean") == 0)
        hold_a_block();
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

GROUP("exit", SETUP_NOTHING, &the_library_starts_and_ends_mpi);
