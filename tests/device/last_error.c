/* An application checks hipGetLastError after its launches. It must find its own error there, and
 * none of the library's. Before HIP 7, any call at all replaces the error. */
#include "common.h"

#include "support/halo_ring.h"
#include "support/vendor.h"

#define LARGE (600 * KIB)

static int last_error(void)
{
    return ((int (*)(void))vendor_symbol(NULL, "hipGetLastError"))();
}

static void use_the_device(char *pooled, char *managed, rdma_stream_t *stream)
{
    struct device_allocation found;
    rdma_event_t *event = NULL;
    OK(rdma_event_create(&event));
    OK(rdma_device_prefetch(managed, SMALL, RDMA_DEVICE, stream));
    for (int turn = 0; turn < 2; turn++) {
        OK(rdma_put(ctx, pooled, right, pooled + LARGE, LARGE)); /* whose export fails */
        OK(rdma_fence(ctx));
    }
    OK(rdma_device_fill_async(pooled, 0, LARGE, stream));
    OK(rdma_event_record(event, stream));
    for (int done = 0; !done;)
        OK(rdma_event_query(event, &done));
    OK(rdma_event_destroy(event));
    ck_assert(!rdmai_device_classify(&found, &found));
}

START_TEST(the_applications_error_survives)
{
    const int kept = app_keeps_errors() ? app_cause_error() : 0;
    last_error();
    for (int pending = 0; pending < 2; pending++) {
        struct ring ring = ring_open(RING_GRID, APP_VIRTUAL, true);
        char *pooled = app_alloc(APP_POOL, 2 * LARGE), *managed = app_alloc(APP_MANAGED, SMALL);
        OK(rdma_register_global(ctx, pooled, 2 * LARGE, NULL));
        if (pending)
            app_cause_error();
        if (standin())
            standin()->fail_nth(STANDIN_OPEN, 1);
        use_the_device(pooled, managed, ring.stream);
        for (int step = 0; step < 3; step++)
            OK(rdma_halo_exchange(ring.halo, (void *[]){ring.array}));
        ck_assert_int_eq(last_error(), pending ? kept : 0);
        if (standin())
            standin()->fail_nth(STANDIN_OPEN, 0);
        ring_close(&ring, APP_VIRTUAL);
        close_context();
        open_context();
        app_free(APP_MANAGED, managed);
        app_free(APP_POOL, pooled);
    }
}
END_TEST

START_TEST(a_poll_or_a_refusal_leaves_none)
{
    void *address = NULL;
    bool done = true;
    rdma_stream_t *stream = app_stream_open();
    struct app_gate *gate = app_shut_gate(stream);
    DONE(rdmai_stream_query(&layer_job, stream, &done));
    ck_assert(!done && last_error() == 0);
    app_open_gate(gate);
    app_stream_close(stream);
    REFUSED_BY(NULL, rdma_device_alloc((size_t)1 << 50, &address), RDMA_ERR_NO_MEMORY,
               "hipMalloc failed");
    ck_assert_int_eq(last_error(), 0);
}
END_TEST

START_TEST(a_poll_keeps_the_error_wherever_the_runtime_does)
{
    bool done = true;
    SKIP_UNLESS(standin(), "only the stand-in can change its ways");
    rdma_stream_t *stream = app_stream_open();
    struct app_gate *gate = app_shut_gate(stream);
    standin()->set_quirks(STANDIN_KEEPS_ERRORS);
    const int error = app_cause_error();
    DONE(rdmai_stream_query(&layer_job, stream, &done));
    ck_assert(!done && last_error() == error);
    standin()->set_quirks(0);
    app_open_gate(gate);
    app_stream_close(stream);
}
END_TEST

GROUP("hip-last-error", SETUP_CONTEXT, &the_applications_error_survives,
      &a_poll_or_a_refusal_leaves_none, &a_poll_keeps_the_error_wherever_the_runtime_does);
