/* Threads may take turns in a context, and two at once end the job. */
#include "support/faults.h"

#include <pthread.h>

enum { CELLS = 1 << 16 };

static int64_t cells[CELLS];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *put_in_turns(void *first)
{
    for (int64_t i = *(int *)first; i < CELLS; i += 2) {
        pthread_mutex_lock(&turn);
        OK(rdma_put(ctx, &i, right, &cells[i], sizeof i));
        pthread_mutex_unlock(&turn);
    }
    return NULL;
}

START_TEST(threads_take_turns)
{
    pthread_t thread;
    int odd = 1;
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    ck_assert_int_eq(pthread_create(&thread, NULL, put_in_turns, &odd), 0);
    put_in_turns(&(int){0});
    pthread_join(thread, NULL);
    OK(rdma_fence(ctx));
    for (int64_t i = 0; i < CELLS; i++)
        EXPECT(cells[i] == i, "cell %d is wrong", (int)i);
}
END_TEST

GROUP("thread-handover", SETUP_CONTEXT, &threads_take_turns);

static void *put_for_ever(void *unused)
{
    for (int64_t i = 0;; i++)
        (void)rdma_put(ctx, &i, me, &cells[i % CELLS], sizeof i);
    return unused;
}

static void *put_late(void *unused)
{
    pause_ms(200);
    return put_for_ever(unused);
}

/* The library must end the job, so neither thread returns. The second thread calls rdma_put while
 * the first is in rdma_put too, or with TEST_IN_FENCE, in a fence that pid 1 never joins. */
START_TEST(two_threads_at_once_end_the_job)
{
    pthread_t thread;
    const bool in_fence = getenv("TEST_IN_FENCE");
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    if (me > 0)
        pause_ms(1e5);
    ck_assert_int_eq(pthread_create(&thread, NULL, in_fence ? put_late : put_for_ever, NULL), 0);
    if (in_fence)
        OK(rdma_fence(ctx));
    put_for_ever(NULL);
}
END_TEST

GROUP("thread-collision", SETUP_CONTEXT, &two_threads_at_once_end_the_job);
