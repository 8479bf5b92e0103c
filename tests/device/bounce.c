/* Bounce buffers and IPC groups, which both fences and plans use. */
#include "device/bounce.h"
#include "common.h"
#include "support/halo_ring.h"

/* More than a context's bounce buffers hold for one direction. */
#define LONG (BOUNCE_BUFFERS / 2 * BOUNCE_SIZE + 1000)

static struct standin_counters counters(void)
{
    return standin() ? standin()->count() : (struct standin_counters){0};
}

START_TEST(close_copies_are_joined_unless_a_flush_parts_them)
{
    struct bounce_pool pool = {0};
    char *device = app_alloc(APP_DEVICE, SMALL);
    DONE(rdmai_bounce_open(&layer_job, &pool, start_layer(), SMALL, 1));
    for (int parted = 0; parted < 2; parted++) {
        char seen[300];
        put_key(device, SMALL, 1);
        fill(pool.bytes, SMALL, 2, 0);
        const long copies = counters().calls[STANDIN_COPY];
        DONE(rdmai_bounce_copy(&layer_job, &pool, device, pool.bytes, 100));
        if (parted)
            DONE(rdmai_bounce_flush(&layer_job, &pool));
        DONE(rdmai_bounce_copy(&layer_job, &pool, device + 200, pool.bytes + 200, 100));
        DONE(rdmai_bounce_await_all(&layer_job, &pool));
        if (standin())
            ck_assert_int_eq(counters().calls[STANDIN_COPY] - copies, 1 + parted);
        app_copy(seen, device, sizeof seen);
        ck_assert(is_filled(seen, 100, 2, 0) && is_filled(seen + 200, 100, 2, 200));
        ck_assert(is_filled(seen + 100, 100, parted ? 1 : 2, 100));
    }
    rdmai_bounce_close(&pool);
    app_free(APP_DEVICE, device);
}
END_TEST

/* There are more checkpoints than events, so the first ones have lost theirs. */
START_TEST(a_checkpoint_covers_all_earlier_ones)
{
    enum { COUNT = 5, SIZE = 100 };
    struct bounce_pool pool = {0};
    uint64_t checkpoints[COUNT];
    char *device = app_alloc(APP_DEVICE, SMALL);
    put_key(device, SMALL, 3);
    DONE(rdmai_bounce_open(&layer_job, &pool, start_layer(), SMALL, 2));
    memset(pool.bytes, 0, SMALL);
    for (size_t i = 0; i < COUNT; i++) {
        DONE(rdmai_bounce_copy(&layer_job, &pool, pool.bytes + i * SIZE, device + i * SIZE, SIZE));
        DONE(rdmai_bounce_checkpoint(&layer_job, &pool, &checkpoints[i]));
    }
    DONE(rdmai_bounce_await(&layer_job, &pool, checkpoints[1]));
    ck_assert(is_filled(pool.bytes, (size_t)2 * SIZE, 3, 0));
    DONE(rdmai_bounce_await(&layer_job, &pool, checkpoints[COUNT - 1]));
    ck_assert(is_filled(pool.bytes, (size_t)COUNT * SIZE, 3, 0));

    const long waits = counters().calls[STANDIN_SYNC];
    bool reached = false;
    DONE(rdmai_bounce_await(&layer_job, &pool, checkpoints[2]));
    DONE(rdmai_bounce_test(&layer_job, &pool, checkpoints[3], &reached));
    ck_assert(reached && counters().calls[STANDIN_SYNC] == waits);
    rdmai_bounce_close(&pool);
    app_free(APP_DEVICE, device);
}
END_TEST

/* Odd pids end the fence first, and even ones the exchanges. The fence has a transfer that needs
 * all its bounce buffers, and a small one that uses the same memory. */
START_TEST(plans_and_a_split_fence_are_in_flight_together)
{
    static char host[LONG];
    struct ring rings[RING_LINE];
    char *from = app_alloc(APP_DEVICE, LONG), *to;
    OK(rdma_alloc(ctx, LONG, RDMA_DEVICE, (void **)&to, NULL));
    for (enum ring_kind kind = 0; kind < RING_LINE; kind++)
        rings[kind] = ring_open(kind, APP_DEVICE, true);
    for (uint64_t step = 0; step < 2; step++) {
        fill(host, LONG, 100 * step + (uint64_t)me, 0);
        app_copy(from, host, LONG);
        OK(rdma_put(ctx, from, right, to, 8));
        OK(rdma_put(ctx, from + 8, right, to + 8, LONG - 8));
        for (size_t i = 0; i < COUNT_OF(rings); i++)
            ring_write(&rings[i]);
        OK(ring_begin(&rings[0]));
        OK(rdma_fence_begin(ctx));
        for (size_t i = 1; i < COUNT_OF(rings); i++)
            OK(ring_begin(&rings[i]));
        if (me % 2)
            OK(rdma_fence_end(ctx));
        for (size_t i = 0; i < COUNT_OF(rings); i++) {
            struct ring *ring = &rings[me % 2 ? i : COUNT_OF(rings) - 1 - i];
            OK(ring_end(ring));
            ring_check(ring_read(ring), ring->step);
        }
        if (me % 2 == 0)
            OK(rdma_fence_end(ctx));
        app_copy(host, to, LONG);
        ck_assert(is_filled(host, LONG, 100 * step + (uint64_t)left, 0));
    }
    for (size_t i = 0; i < COUNT_OF(rings); i++)
        ring_close(&rings[i], APP_DEVICE);
    app_free(APP_DEVICE, from);
}
END_TEST

START_TEST(destroying_a_plan_closes_its_mappings_and_none_of_the_fences)
{
    char *block;
    OK(rdma_alloc(ctx, 2 * MIB, RDMA_DEVICE, (void **)&block, NULL));
    OK(rdma_put(ctx, block, right, block + MIB, MIB));
    OK(rdma_fence(ctx));
    const long mappings = counters().live[STANDIN_MAPPING];
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    for (int step = 0; step < 3; step++)
        ring_step(&ring);
    if (standin() && nprocs > 1 && ring_is_direct())
        ck_assert_int_gt(counters().live[STANDIN_MAPPING], mappings);
    ring_close(&ring, APP_DEVICE);
    ck_assert_int_eq(counters().live[STANDIN_MAPPING], mappings);
}
END_TEST

/* Only pid 0 begins the last exchange, which creating the next plan completes everywhere. */
START_TEST(a_plan_that_is_abandoned_in_flight_gives_its_array_back)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    char *array = ring.array;
    OK(rdma_device_alloc(2 * RING_BLOCK, (void **)&ring.array));
    for (int step = 0; step < 3; step++)
        ring_step(&ring);
    if (me == 0)
        OK(ring_begin(&ring));
    OK(rdma_halo_destroy_later(ring.halo, 1));
    struct ring next = ring_open(RING_GRID, APP_DEVICE, false);
    OK(rdma_device_free(ring.array));
    ring_step(&next);
    ring_close(&next, APP_DEVICE);
    app_free(APP_DEVICE, array);
}
END_TEST

GROUP("bounce-buffers", SETUP_CONTEXT, &close_copies_are_joined_unless_a_flush_parts_them,
      &a_checkpoint_covers_all_earlier_ones, &plans_and_a_split_fence_are_in_flight_together,
      &destroying_a_plan_closes_its_mappings_and_none_of_the_fences,
      &a_plan_that_is_abandoned_in_flight_gives_its_array_back);
