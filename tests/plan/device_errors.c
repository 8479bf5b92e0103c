/* Halos on a device: lifetimes, refusals and failures. */
#include "support/halo_ring.h"

#include <stdio.h>
#include <unistd.h>

START_TEST(what_an_exchange_uses_cannot_be_released)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
    char *array = ring.array;
    OK(rdma_device_alloc(2 * RING_BLOCK, (void **)&ring.array));
    ring_write(&ring);
    OK(ring_begin(&ring));
    ck_assert_int_eq(rdma_device_free(ring.array), RDMA_ERR_BUSY);
    ck_assert_int_eq(rdma_stream_destroy(ring.stream), RDMA_ERR_BUSY);
    ck_assert_int_eq(rdma_device_finalize(), RDMA_ERR_BUSY);
    REFUSED(rdma_halo_set_stream(ring.halo, NULL), RDMA_ERR_BUSY, "in flight");
    OK(ring_end(&ring));
    ring_check(ring_read(&ring), ring.step);

    /* The unpack is still queued. */
    ring_write(&ring);
    OK(ring_begin(&ring));
    OK(ring_end(&ring));
    OK(rdma_device_free(ring.array));
    ring.array = array;
    ring_close(&ring, APP_DEVICE);
}
END_TEST

START_TEST(a_block_of_the_context_outlives_its_exchange)
{
    for (rdma_memory_t memory = RDMA_HOST; memory <= RDMA_DEVICE; memory++) {
        struct ring ring = ring_open(RING_INDEX, APP_DEVICE, true);
        void *block, *other;
        OK(rdma_alloc(ctx, 2 * RING_BLOCK, memory, &block, NULL));
        OK(rdma_alloc(ctx, 8, memory, &other, NULL));
        OK(rdma_halo_begin(ring.halo, &block));
        REFUSED(rdma_free(ctx, block), RDMA_ERR_BUSY, "a halo exchange in flight uses the block");
        OK(rdma_free(ctx, other));
        OK(rdma_halo_end(ring.halo));
        OK(rdma_free(ctx, block));
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

START_TEST(a_refused_stream_leaves_the_plan_usable)
{
    struct ring ring = ring_open(RING_INDEX, APP_DEVICE, true);
    rdma_stream_t *dead = app_stream_open();
    app_stream_close(dead);
    REFUSED(rdma_halo_set_stream(ring.halo, dead), RDMA_ERR_ARGUMENT, "stream");
    if (standin()) {
        rdma_stream_t *live = app_stream_open();
        standin()->fail_nth(STANDIN_CREATE, 1);
        REFUSED(rdma_halo_set_stream(ring.halo, live), RDMA_ERR_DEVICE, "");
        app_stream_close(live);
    }
    ring_step(&ring);
    ring_close(&ring, APP_DEVICE);
}
END_TEST

/* With OpenCL, the library keeps an adopted buffer alive, so it cannot be freed unnoticed. */
START_TEST(an_array_freed_behind_the_librarys_back_is_noticed)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    for (int step = 0; step < 3; step++) {
        ring_write(&ring);
        OK(ring_begin(&ring));
        if (me == 0 && app_backend() != RDMA_BACKEND_OPENCL) {
            app_free(APP_DEVICE, ring.array);
            ring.array = app_alloc(APP_DEVICE, 3 * RING_BLOCK);
            REFUSED(ring_end(&ring), RDMA_ERR_ARGUMENT, "field 0 was freed before rdma_halo_end");
        } else {
            OK(ring_end(&ring));
            ring_check(ring_read(&ring), ring.step);
        }
    }
    if (app_backend() != RDMA_BACKEND_OPENCL) {
        void *gone = app_alloc(APP_DEVICE, 2 * RING_BLOCK);
        OK(rdma_register_local(ctx, gone, 2 * RING_BLOCK, NULL));
        app_free(APP_DEVICE, gone);
        REFUSED(rdma_halo_begin(ring.halo, &gone), RDMA_ERR_UNREGISTERED,
                "while it was registered");
    }
    ring_step(&ring);
    ring_close(&ring, APP_DEVICE);
}
END_TEST

START_TEST(an_array_must_fit_its_allocation)
{
    for (enum ring_kind kind = 0; kind < RING_KINDS; kind++) {
        if (kind == RING_FACES)
            continue;
        struct ring ring = ring_open(kind, APP_DEVICE, false);
        struct ring shifted = ring;
        shifted.array += RING_BLOCK + 1;
        if (kind == RING_LINE)
            shifted.array = ring.array + 1;
        REFUSED(kind == RING_LINE ? ring_end(&shifted) : ring_begin(&shifted), RDMA_ERR_RANGE,
                "its device allocation ends after");
        ring_step(&ring);
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

START_TEST(a_plan_stays_on_its_device)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    const int own = app_current_device();
    int count = 0;
    ring_step(&ring);
    OK(rdma_device_count(&count));
    if (count > 1 && app_backend() != RDMA_BACKEND_OPENCL) {
        void *other = NULL;
        OK(rdma_device_select((own + 1) % count));
        OK(rdma_device_alloc(2 * RING_BLOCK, &other));
        OK(rdma_device_select(own));
        REFUSED(rdma_halo_begin(ring.halo, &other), RDMA_ERR_ARGUMENT, "the plan runs on device");
        OK(rdma_device_free(other));
    }
    ring_step(&ring);
    ring_close(&ring, APP_DEVICE);
}
END_TEST

/* Fails each allocation of a plan's first device step in turn, of the host or of the driver. */
static void begin_despite_shortage(enum ring_kind kind, bool of_driver)
{
    struct ring ring = ring_open(kind, APP_DEVICE, false);
    long turn = 1;
    ring_write(&ring);
    for (;; turn++) {
        spied.allocations = 0;
        spied.fail_at = of_driver ? 0 : turn;
        if (of_driver)
            standin()->fail_nth(STANDIN_ALLOC, turn);
        const rdma_status_t status = ring_begin(&ring);
        spied.fail_at = 0;
        if (of_driver)
            standin()->fail_nth(STANDIN_ALLOC, 0);
        if (status == RDMA_SUCCESS)
            break;
        REFUSED(status, RDMA_ERR_NO_MEMORY, "");
    }
    ck_assert_int_gt(turn, 2);
    OK(ring_end(&ring));
    ring_check(ring_read(&ring), ring.step);
    for (int step = 0; step < 3; step++)
        ring_step(&ring);
    ring_close(&ring, APP_DEVICE);
}

START_TEST(a_step_without_memory_is_refused_and_can_be_made_again)
{
    for (enum ring_kind kind = RING_GRID; kind <= RING_INDEX; kind++) {
        begin_despite_shortage(kind, false);
        if (standin())
            begin_despite_shortage(kind, true);
    }
}
END_TEST

/* Whichever handle the last process fails to open or to export, its messages are bounced. */
START_TEST(a_refusal_of_ipc_on_one_side_means_bounce_buffers)
{
    for (long turn = 0; turn < (standin() ? 6 : 1); turn++) {
        const enum standin_call call = turn % 2 ? STANDIN_EXPORT : STANDIN_OPEN;
        struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
        if (standin() && me == nprocs - 1)
            standin()->fail_nth(call, 1 + turn / 2);
        for (int step = 0; step < 4; step++)
            ring_step(&ring);
        if (standin())
            standin()->fail_nth(call, 0);
        ring_close(&ring, APP_DEVICE);
    }
}
END_TEST

/* The stand-in objects if memory is freed while a peer has it mapped. */
START_TEST(finalize_destroys_plans_that_have_mapped_each_other)
{
    struct ring ring = ring_open(RING_FACES, APP_DEVICE, false);
    for (int step = 0; step < 3; step++)
        ring_step(&ring);
    app_free(APP_DEVICE, ring.array);
    if (me == 0)
        pause_ms(2);
}
END_TEST

GROUP("device-halo-errors", SETUP_CONTEXT, &what_an_exchange_uses_cannot_be_released,
      &a_block_of_the_context_outlives_its_exchange, &a_refused_stream_leaves_the_plan_usable,
      &an_array_freed_behind_the_librarys_back_is_noticed, &an_array_must_fit_its_allocation,
      &a_plan_stays_on_its_device, &a_step_without_memory_is_refused_and_can_be_made_again,
      &a_refusal_of_ipc_on_one_side_means_bounce_buffers,
      &finalize_destroys_plans_that_have_mapped_each_other);

START_TEST(a_fault_of_the_device_is_final)
{
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, true);
    ring_step(&ring);
    ring_write(&ring);
    OK(ring_begin(&ring));
    standin()->fault();
    REFUSED(ring_end(&ring), RDMA_ERR_DEVICE, "an illegal address");
    REFUSED(ring_begin(&ring), RDMA_ERR_DEVICE, "the context is unusable");
    REFUSED(rdma_finalize(ctx), RDMA_ERR_DEVICE, "an illegal address");
    puts("the error was final");
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
END_TEST

GROUP("device-halo-fault", SETUP_CONTEXT, &a_fault_of_the_device_is_final);

START_TEST(device_buffers_need_a_device)
{
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create_faces(ctx, 0, NULL, me == 0 ? RDMA_HALO_DEVICE : 0, &halo),
            RDMA_ERR_UNSUPPORTED, "device");
}
END_TEST

GROUP("halo-without-device", SETUP_CONTEXT, &device_buffers_need_a_device);
