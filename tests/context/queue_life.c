/* Thread queues over a long run: their memory, handlers that jumped, and the end of MPI. */
#include "support/trials.h"

#include <pthread.h>
#include <rdma_halo.h>
#include <setjmp.h>

static int64_t word;

/* In one of the two orders, every trim falls on an exchange, while the queue is open. */
START_TEST(a_queue_gives_back_a_burst_when_fences_and_exchanges_alternate)
{
    rdma_halo_t *faces;
    OK(rdma_register_global(ctx, &word, sizeof word, NULL));
    OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &faces));
    for (int order = 0; order < 2; order++) {
        const long idle = spied.live_bytes;
        for (size_t i = 0; i < 300000; i++)
            OK(rdma_put(queue_of(0), &word, right, &word, sizeof word));
        OK(rdma_fence(ctx));
        ck_assert_int_ge(spied.live_bytes - idle, (long)(8 * MIB));
        for (int step = 0; step < 18; step += 2) {
            OK(rdma_put(queue_of(0), &word, right, &word, sizeof word));
            OK(rdma_halo_exchange(faces, NULL));
            OK(rdma_fence(ctx));
        }
        ck_assert_int_le(spied.live_bytes - idle, (long)MIB);
    }
}
END_TEST

static jmp_buf out_of_handler;

static void jump(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
    longjmp(out_of_handler, 1);
}

static void count_error(rdma_status_t status, const char *message, void *count)
{
    (void)status, (void)message;
    ++*(int *)count;
}

static void *fail_on(void *queue)
{
    rdma_put(queue, &word, -1, &word, sizeof word);
    return NULL;
}

START_TEST(a_handler_that_jumped_before_there_were_queues_blocks_no_thread)
{
    static int errors;
    pthread_t thread;
    OK(rdma_set_error_handler(ctx, jump, NULL));
    if (setjmp(out_of_handler) == 0)
        fail_on(ctx);
    OK(rdma_set_error_handler(ctx, count_error, &errors));
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_on, queue_of(0)), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert_int_eq(errors, 1);
}
END_TEST

GROUP("queue-life", SETUP_CONTEXT, &a_queue_gives_back_a_burst_when_fences_and_exchanges_alternate,
      &a_handler_that_jumped_before_there_were_queues_blocks_no_thread);

START_TEST(queues_fail_once_mpi_has_ended)
{
    rdma_t *own, *open, *closed;
    MPI_Init(NULL, NULL);
    OK(rdma_init(MPI_COMM_WORLD, &own));
    OK(rdma_thread_queue(own, 0, &open));
    OK(rdma_thread_queue(own, 1, &closed));
    OK(rdma_send(open, &word, 0, sizeof word));
    MPI_Finalize();
    ck_assert_int_eq(rdma_send(open, &word, 0, sizeof word), RDMA_ERR_MPI);
    ck_assert_int_eq(rdma_send(closed, &word, 0, sizeof word), RDMA_ERR_MPI);
    ck_assert_ptr_nonnull(strstr(rdma_last_error(closed), "MPI has been finalised"));
    ck_assert_int_eq(rdma_thread_queue(own, 2, &open), RDMA_ERR_MPI);
}
END_TEST

GROUP("queues-after-mpi", SETUP_NOTHING, &queues_fail_once_mpi_has_ended);

JOBS()
{
    plain("queue-life", "alone", "", QUICK);
    plain("queues-after-mpi", "alone", "", QUICK);
}
