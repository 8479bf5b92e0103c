/* OpenMP threads queue transfers together, with MPI_THREAD_FUNNELED. */
#include "support/trials.h"

#include <rdma_halo.h>
#include <stdatomic.h>
#include <stdio.h>

#ifdef _OPENMP
#include <omp.h>

enum { THREADS = 4, CALLS = 2000 };

/* Thread 0 keeps the context. The other threads have their queues in reverse order. */
static rdma_t *own_handle(void)
{
    const int thread = omp_get_thread_num();
    EXPECT(omp_get_num_threads() == THREADS, "OpenMP gave %d threads", omp_get_num_threads());
    return thread == 0 ? ctx : queue_of(1023 - 500 * (thread - 1));
}

static int own_place_in_order(void)
{
    return (THREADS - omp_get_thread_num()) % THREADS;
}

static struct {
    int64_t counter, last;
} cells;
static int64_t tickets[THREADS * 2 * CALLS];

/* Each call carries the position that it must have in the process's call order. */
static void queue_half(int half)
{
#pragma omp parallel num_threads(THREADS)
    {
        rdma_t *handle = own_handle();
        const int64_t first = (int64_t)(2 * own_place_in_order() + half) * CALLS;
        for (int64_t i = first; i < first + CALLS; i++) {
            OK(rdma_fetch_op(handle, &(int64_t){1}, right, &cells.counter, &tickets[i],
                             RDMA_TYPE_INT64, RDMA_OP_SUM));
            OK(rdma_put(handle, &i, right, &cells.last, sizeof i));
            OK(rdma_send(handle, &i, right, sizeof i));
        }
    }
}

static void expect_call_order(void)
{
    const rdma_message_t *inbox;
    size_t count;
    OK(rdma_inbox(ctx, &inbox, &count));
    ck_assert(count == COUNT_OF(tickets) && cells.last == (int64_t)count - 1);
    for (int64_t i = 0; i < (int64_t)count; i++)
        EXPECT(tickets[i] == i && *(const int64_t *)inbox[i].data == i, "call %d", (int)i);
    memset(&cells, 0, sizeof cells);
    memset(tickets, 0, sizeof tickets);
}

START_TEST(the_order_is_the_contexts_calls_and_then_the_queues_by_index)
{
    OK(rdma_register_global(ctx, &cells, sizeof cells, NULL));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS; kind++) {
        queue_half(0);
        queue_half(1);
        OK(fence_of_kind(ctx, kind));
        expect_call_order();
    }
}
END_TEST

START_TEST(calls_after_a_refused_fence_take_their_places_in_that_order)
{
    OK(rdma_register_global(ctx, &cells, sizeof cells, NULL));
    for (enum fence_kind kind = 0; kind < FENCE_KINDS && nprocs > 1; kind++) {
        queue_half(0);
        if (kind == PEER_FENCE)
            REFUSED(rdma_fence_peers(ctx, NULL, 0), RDMA_ERR_BUSY, "not listed");
        else
            REFUSED(me == 0 ? rdma_free(ctx, NULL) : fence_of_kind(ctx, kind), RDMA_ERR_MISMATCH,
                    "different collective calls");
        queue_half(1);
        OK(fence_of_kind(ctx, kind));
        expect_call_order();
    }
}
END_TEST

static struct trial trials[THREADS][OPERATION_KINDS];

static size_t kinds_of(int thread)
{
    return thread == 0 ? OPERATION_KINDS : TRANSFER_KINDS;
}

static void exchange_and_read_inbox(rdma_halo_t *line, int step)
{
    const rdma_message_t *inbox;
    size_t count;
    int got[2] = {-1, -1};
    OK(rdma_halo_swap(line, 1, sizeof me, (const void *[]){&me}, (const void *[]){&me},
                      (void *[]){&got[0]}, (void *[]){&got[1]}));
    OK(rdma_inbox(ctx, &inbox, &count));
    EXPECT(got[0] == left && got[1] == right && (count > 0) == (step > 0), "step %d", step);
}

START_TEST(queues_work_beside_the_contexts_transfers_collectives_and_exchanges)
{
    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, sizeof me, 0, &line));
    for (int thread = 0; thread < THREADS; thread++) {
        for (size_t kind = 0; kind < kinds_of(thread); kind++) {
            open_trial(&trials[thread][kind], kind, (kind + (size_t)thread) % 2 ? LARGE_COUNT : 5);
            trials[thread][kind].tag += 64 * thread;
        }
    }
    for (int step = 0; step < 4; step++) {
#pragma omp parallel num_threads(THREADS)
        {
            const int thread = omp_get_thread_num();
            for (size_t kind = 0; kind < kinds_of(thread); kind++) {
                trial_reset(&trials[thread][kind]);
                QUEUE_TRIAL(&trials[thread][kind], own_handle());
                if (thread == 0)
                    exchange_and_read_inbox(line, step);
            }
        }
        OK(fence_of_kind(ctx, step % 2 ? SPLIT_FENCE : PLAIN_FENCE));
        for (int thread = 0; thread < THREADS; thread++) {
            for (size_t kind = 0; kind < kinds_of(thread); kind++)
                EXPECT_DONE(&trials[thread][kind]);
        }
    }
    for (int thread = 0; thread < THREADS; thread++) {
        for (size_t kind = 0; kind < kinds_of(thread); kind++)
            close_trial(&trials[thread][kind]);
    }
}
END_TEST

static atomic_int in_handler;
static _Thread_local int errors_here;
static _Thread_local char message_here[200];

/* It sleeps, so that other threads would enter if they could. */
static void handle_slowly(rdma_status_t status, const char *message, void *count)
{
    EXPECT(in_handler++ == 0 && status == RDMA_ERR_PID, "two threads are in the handler");
    pause_ms(0.1);
    ++*(int *)count;
    errors_here++;
    snprintf(message_here, sizeof message_here, "%s", message);
    in_handler--;
}

START_TEST(handlers_run_on_the_failing_thread_one_at_a_time)
{
    enum { ERRORS = 20 };
    int count = 0;
    queue_of(1023); /* which is older than the handler */
    OK(rdma_set_error_handler(ctx, handle_slowly, &count));
#pragma omp parallel num_threads(THREADS)
    {
        rdma_t *handle = own_handle();
        char words[100];
        for (int i = 1; i <= ERRORS; i++) {
            const int pid = -100 * i - omp_get_thread_num();
            snprintf(words, sizeof words, "rdma[%d]: rdma_send: there is no pid %d;", me, pid);
            REFUSED_BY(handle, rdma_send(handle, &i, pid, sizeof i), RDMA_ERR_PID, words);
            EXPECT(errors_here == i && strstr(message_here, words), "another thread handled it");
        }
    }
    ck_assert_int_eq(count, (long)THREADS * ERRORS);
}
END_TEST

GROUP("openmp-queues", SETUP_FUNNELED,
      &the_order_is_the_contexts_calls_and_then_the_queues_by_index,
      &calls_after_a_refused_fence_take_their_places_in_that_order,
      &queues_work_beside_the_contexts_transfers_collectives_and_exchanges,
      &handlers_run_on_the_failing_thread_one_at_a_time);
#endif

JOBS()
{
#ifndef _OPENMP
    skip_reason = "the compiler has no OpenMP";
#endif
    /* The threads share their cores with other processes, and so must not spin. */
    const char *const settings = "OMP_WAIT_POLICY=passive OMP_DYNAMIC=false";
    on_one_transport("auto", "openmp-queues", "3", settings, QUICK);
    on_one_transport("msg", "openmp-queues", "2", settings, 0);
}
