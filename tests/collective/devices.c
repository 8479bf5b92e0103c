/* Collectives on device memory. */
#include "collective/sample.h"
#include "support/application.h"

enum { FROM_DEVICE = 1, TO_DEVICE = 2, PAST_PEER_FENCE = 4 };

static void try_sides(struct shape shape, uint64_t key, unsigned how)
{
    struct sample sample = sample_of(shape, key);
    const bool from_device = how & FROM_DEVICE && shape.kind != COLLECTIVE_EXACT;
    char *src = app_alloc(APP_DEVICE, sample.src_size),
         *dst = app_alloc(APP_DEVICE, sample.dst_size);
    OK(queue_between(&shape, from_device ? src : sample.src, how & TO_DEVICE ? dst : sample.dst));
    app_write_slowly(NULL, src, sample.src, sample.src_size); /* the fence waits for this */
    if (how & PAST_PEER_FENCE) {
        OK(rdma_fence_peers(ctx, NULL, 0));
        app_free(APP_DEVICE, src);
    }
    if (key % 2)
        OK(rdma_fence_begin(ctx));
    OK(key % 2 ? rdma_fence_end(ctx) : rdma_fence(ctx));
    if (how & TO_DEVICE)
        app_copy(sample.dst, dst, sample.dst_size);
    finish_sample(&sample);
    if (!(how & PAST_PEER_FENCE))
        app_free(APP_DEVICE, src);
    app_free(APP_DEVICE, dst);
}

/* Neighbours have their sides in different kinds of memory. */
START_TEST(either_side_may_be_on_a_device)
{
    unsigned turn = (unsigned)me;
    for (enum collective_kind kind = COLLECTIVE_ALLREDUCE; kind <= COLLECTIVE_EXACT; kind++) {
        for (size_t i = 0; i < 3 * COUNT_OF(usual_sizes); i++, turn++) {
            const struct shape shape = usual_shape(kind, usual_sizes[i / 3]);
            try_sides(shape, i, 1 + turn % 7);
        }
    }
}
END_TEST

START_TEST(a_result_on_a_device_follows_puts_and_earlier_results)
{
    for (size_t i = 0; i < COUNT_OF(usual_sizes); i++) {
        struct sample first = sample_of(usual_shape(COLLECTIVE_BROADCAST, LARGE_SIZE), 0);
        struct sample last = sample_of(usual_shape(COLLECTIVE_ALLREDUCE, usual_sizes[i]), 1);
        char *array;
        OK(rdma_alloc(ctx, LARGE_SIZE, RDMA_DEVICE, (void **)&array, NULL));
        app_write_slowly(NULL, array, last.src, last.src_size);
        OK(rdma_broadcast(ctx, first.src, array, i % 2 ? LARGE_SIZE : 8, 0));
        OK(queue_between(&last.shape, array, array));
        OK(rdma_put(ctx, first.src, right, array, i / 2 ? LARGE_SIZE : 8));
        OK(rdma_fence(ctx));
        app_copy(last.dst, array, last.dst_size);
        OK(rdma_free(ctx, array));
        finish_sample(&last);
        free_sample(&first);
    }
}
END_TEST

START_TEST(device_memory_that_is_short_or_freed_is_refused)
{
    double x = 1;
    char *device = app_alloc(APP_DEVICE, sizeof(rdma_exact_t));
    REFUSED(rdma_allreduce_exact(ctx, (rdma_exact_t *)(void *)device, &x, 1), RDMA_ERR_ARGUMENT,
            "is host memory");
    REFUSED(rdma_allgather(ctx, device, NULL, 8), RDMA_ERR_ARGUMENT, "NULL");
    if (standin())
        REFUSED(rdma_broadcast(ctx, &x, device + 8, sizeof(rdma_exact_t), nprocs - 1),
                RDMA_ERR_RANGE, "device allocation");
    app_free(APP_DEVICE, device);
    OK(rdma_fence(ctx)); /* the refused calls have left no trace of it */

    for (int peer_fences = 0; peer_fences < 2; peer_fences++) {
        device = app_alloc(APP_DEVICE, sizeof x);
        OK(rdma_allreduce(ctx, &x, device, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
        if (peer_fences)
            OK(rdma_fence_peers(ctx, NULL, 0));
        app_free(APP_DEVICE, device);
        REFUSED(rdma_fence(ctx), RDMA_ERR_ARGUMENT, "was freed");
        OK(rdma_discard(ctx));
    }
    OK(rdma_fence(ctx));
}
END_TEST

GROUP("device-collectives", SETUP_CONTEXT, &either_side_may_be_on_a_device,
      &a_result_on_a_device_follows_puts_and_earlier_results,
      &device_memory_that_is_short_or_freed_is_refused);
