/* Atomics, indexed transfers and thread queues on device memory: what the model does not draw. */
#include "support/application.h"
#include "support/trials.h"

#include <pthread.h>

static char host[4 * KIB];

START_TEST(what_a_call_must_capture_cannot_be_device_memory)
{
    int64_t zeros[2] = {0};
    int64_t *device = app_alloc(APP_DEVICE, sizeof zeros);
    rdma_indices_t list = {.count = 2, .indices = zeros};
    app_copy(device, zeros, sizeof zeros);
    OK(rdma_register_global(ctx, host, sizeof host, &list.slot));
    for (int turn = 0; turn < 6; turn++) {
        rdma_t *handle = turn / 3 ? queue_of(0) : ctx;
        const void *values = turn % 3 == 0 ? device : zeros;
        list.indices = turn % 3 == 1 ? device : zeros;
        list.pids = turn % 3 == 2 ? (const int *)device : NULL;
        REFUSED_BY(handle, rdma_put_indexed(handle, values, &list, 8), RDMA_ERR_ARGUMENT,
                   "device memory");
        REFUSED_BY(handle,
                   rdma_accumulate_indexed(handle, values, 1, &list, RDMA_TYPE_INT64, RDMA_OP_SUM),
                   RDMA_ERR_ARGUMENT, "device memory");
        REFUSED_BY(
            handle,
            rdma_fetch_op_indexed(handle, values, 2, &list, device, RDMA_TYPE_INT64, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "device memory");
        REFUSED_BY(handle,
                   values == zeros ? rdma_get_indexed(handle, &list, device, 8)
                                   : rdma_send_tagged(handle, device, right, 8, 1),
                   RDMA_ERR_ARGUMENT, "device memory");
    }
    app_free(APP_DEVICE, device);
    OK(rdma_fence_peers(ctx, NULL, 0));
}
END_TEST

/* The next allocation is likely to have the same address. */
START_TEST(a_result_that_was_freed_refuses_the_fence)
{
    if (app_backend() == RDMA_BACKEND_OPENCL)
        return;
    for (size_t turn = 0; turn < (size_t)2 * OPERATION_KINDS; turn++) {
        const size_t kind = turn / 2;
        if (operation_kinds[kind].outcome == NO_RESULT || (turn % 2 && kind >= TRANSFER_KINDS))
            continue;
        struct trial trial;
        open_trial(&trial, kind, 2);
        int64_t *const result = trial.result;
        trial.result = app_alloc(APP_DEVICE, KIB);
        QUEUE_TRIAL(&trial, turn % 2 ? queue_of(0) : ctx);
        app_free(APP_DEVICE, trial.result);
        trial.result = result;
        void *reborn = app_alloc(APP_DEVICE, KIB);
        REFUSED(rdma_fence(ctx), RDMA_ERR_ARGUMENT, "was freed");
        OK(rdma_discard(ctx));
        EXPECT_UNTOUCHED(&trial);
        close_trial(&trial);
        app_free(APP_DEVICE, reborn);
    }
}
END_TEST

enum { THREADS = 3, CELLS = 300 };

static void write_filled(void *device, size_t size, uint64_t key)
{
    fill(host, size, key, 0);
    app_write_slowly(NULL, device, host, size);
}

static bool holds(const void *device, size_t size, uint64_t key)
{
    app_copy(host, device, size);
    return is_filled(host, size, key, 0);
}

/* Each thread swaps its cells with the next pid's block, so it fetches those of the thread before.
 */
static struct {
    int64_t *from[THREADS], *old[THREADS], *block;
} moved;

static void *swap_cells(void *index)
{
    const int thread = *(const int *)index;
    rdma_t *queue = queue_of(thread);
    for (int i = 0; i < CELLS; i++)
        REFUSED_BY(queue,
                   rdma_fetch_op(queue, moved.from[thread] + i, right, moved.block + i,
                                 moved.old[thread] + i, RDMA_TYPE_INT64, RDMA_OP_COPY),
                   RDMA_SUCCESS, "");
    return NULL;
}

/* The threads have no current device of their own. */
START_TEST(threads_queue_transfers_of_device_memory)
{
    const size_t size = CELLS * sizeof(int64_t);
    pthread_t threads[THREADS];
    int indices[THREADS];
    OK(rdma_alloc(ctx, size, RDMA_DEVICE, (void **)&moved.block, NULL));
    write_filled(moved.block, size, 100 * (uint64_t)me);
    for (int t = 0; t < THREADS; t++) {
        moved.from[t] = app_alloc(APP_DEVICE, size);
        moved.old[t] = app_alloc(APP_DEVICE, size);
        write_filled(moved.from[t], size, 100 * (uint64_t)me + (uint64_t)t + 1);
        indices[t] = t;
    }
    for (int t = 0; t < THREADS; t++)
        ck_assert_int_eq(pthread_create(&threads[t], NULL, swap_cells, &indices[t]), 0);
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    OK(rdma_fence(ctx));
    for (int t = 0; t < THREADS; t++) {
        ck_assert(holds(moved.old[t], size, 100 * (uint64_t)(t ? me : right) + (uint64_t)t));
        app_free(APP_DEVICE, moved.from[t]);
        app_free(APP_DEVICE, moved.old[t]);
    }
}
END_TEST

/* It travels as counts, from which the target makes a few operands at a time. */
START_TEST(a_long_sum_of_one_integer_reaches_device_memory)
{
    enum { OWN = 1000 };
    int32_t *block = NULL, sums[OWN] = {0};
    int64_t *indices = calloc((size_t)nprocs * 2 * OWN, sizeof *indices);
    int32_t expected[OWN] = {0};
    rdma_indices_t list = {.count = (size_t)nprocs * 2 * OWN, .indices = indices};
    OK(rdma_alloc(ctx, sizeof sums, RDMA_DEVICE, (void **)&block, &list.slot));
    app_copy(block, sums, sizeof sums);
    for (size_t i = 0; i < list.count; i++) {
        indices[i] = (int64_t)((size_t)right * OWN + scramble(i) % OWN);
        expected[scramble(i) % OWN] -= 3;
    }
    OK(rdma_accumulate_indexed(ctx, &(int32_t){-3}, 1, &list, RDMA_TYPE_INT32, RDMA_OP_SUM));
    OK(rdma_fence(ctx));
    app_copy(sums, block, sizeof sums);
    ck_assert_mem_eq(sums, expected, sizeof sums);
    free(indices);
}
END_TEST

GROUP("device-operations", SETUP_CONTEXT, &a_long_sum_of_one_integer_reaches_device_memory,
      &what_a_call_must_capture_cannot_be_device_memory, &a_result_that_was_freed_refuses_the_fence,
      &threads_queue_transfers_of_device_memory);
