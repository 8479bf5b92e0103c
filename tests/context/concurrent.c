/* Threads use contexts of their own at the same time. */
#include "support/harness.h"

#include <pthread.h>
#include <unistd.h>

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

GROUP("concurrent-contexts", SETUP_THREADS, &contexts_run_concurrently);
