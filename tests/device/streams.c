/* Streams and events, and the layer under several threads. */
#include "common.h"

#include "support/vendor.h"

#include <pthread.h>

static _Atomic bool gate_is_open, gate_was_passed;

static void await_gate(const struct callback *self)
{
    (void)self;
    while (!gate_is_open)
        pause_ms(0.1);
    gate_was_passed = true;
}

/* Holds the stream back until gate_is_open is set. */
static void shut_gate(rdma_stream_t *stream)
{
    static const struct callback callback = {await_gate};
    void *native = NULL;
    gate_is_open = gate_was_passed = false;
    OK(app_vendor()->native(stream, &native));
    ck_assert_int_eq(app_vendor()->call_back(native, &callback), 0);
}

static rdma_event_t *new_event(void)
{
    rdma_event_t *event = NULL;
    OK(rdma_event_create(&event));
    return event;
}

static int is_done(rdma_event_t *event)
{
    int done = -1;
    OK(rdma_event_query(event, &done));
    return done;
}

START_TEST(every_kind_of_stream_runs_in_order)
{
    start_layer();
    char *bytes = device_bytes(SMALL), *seen = pinned_bytes(SMALL);
    for (int kind = 0; kind < 6; kind++) {
        rdma_stream_t *stream = NULL;
        OK(rdma_stream_create(kind % 2, (rdma_priority_t)(kind / 2), &stream));
        put_key_slowly(stream, bytes, kind);
        OK(rdma_device_copy_async(seen, bytes, SMALL, stream));
        OK(rdma_stream_destroy(stream)); /* waits */
        ck_assert(is_filled(seen, SMALL, kind, 0));
    }
    OK(rdma_device_free(bytes));
    OK(rdma_device_free(seen));
}
END_TEST

START_TEST(an_event_stands_for_the_work_before_it)
{
    start_layer();
    rdma_stream_t *stream = new_stream(), *other = new_stream();
    rdma_event_t *event = new_event();
    ck_assert_int_eq(is_done(event), 1);
    OK(rdma_event_synchronize(event));
    OK(rdma_stream_wait(other, event));

    shut_gate(stream);
    OK(rdma_event_record(event, stream));
    ck_assert_int_eq(is_done(event), 0);
    OK(rdma_event_record(event, other)); /* the latest record counts */
    while (!is_done(event))
        pause_ms(0.1);
    OK(rdma_event_record(event, stream));
    gate_is_open = true;
    OK(rdma_event_synchronize(event));
    ck_assert(gate_was_passed);
    ck_assert_int_eq(is_done(event), 1);
    OK(rdma_event_destroy(event));
    OK(rdma_stream_destroy(stream));
    OK(rdma_stream_destroy(other));
}
END_TEST

START_TEST(a_wait_holds_a_stream_and_outlives_its_event)
{
    start_layer();
    rdma_stream_t *writer = new_stream(), *reader = new_stream();
    rdma_event_t *written = new_event(), *read = new_event();
    char *bytes = device_bytes(SMALL), *seen = pinned_bytes(SMALL);
    shut_gate(writer);
    OK(rdma_device_fill_async(bytes, 9, SMALL, writer));
    OK(rdma_event_record(written, writer));
    OK(rdma_stream_wait(reader, written));
    OK(rdma_event_destroy(written));
    OK(rdma_device_copy_async(seen, bytes, SMALL, reader));
    OK(rdma_event_record(read, reader));
    for (int i = 0; i < 20; i++, pause_ms(0.1))
        ck_assert_int_eq(is_done(read), 0);
    gate_is_open = true;
    OK(rdma_stream_synchronize(reader));
    ck_assert(seen[0] == 9 && seen[SMALL - 1] == 9);
    stop_layer();
}
END_TEST

START_TEST(a_join_holds_a_stream_and_a_wait_times_out)
{
    rdma_event_t *event = NULL;
    const int device = start_layer();
    rdma_stream_t *leader = new_stream(), *waiter = new_stream();
    DONE(rdmai_event_open(&layer_job, device, &event));
    DONE(rdmai_stream_await(&layer_job, waiter));
    shut_gate(leader);
    DONE(rdmai_stream_join(&layer_job, waiter, leader));
    DONE(rdmai_event_record(&layer_job, event, waiter));
    layer_job.settings.value[SETTING_TIMEOUT] = 0.003;
    ck_assert_int_eq(rdmai_stream_await(&layer_job, waiter), RDMA_ERR_TIMEOUT);
    ck_assert_int_eq(rdmai_event_await(&layer_job, event), RDMA_ERR_TIMEOUT);
    SAYS("for the device");
    layer_job.settings.value[SETTING_TIMEOUT] = 0;
    gate_is_open = true;
    DONE(rdmai_stream_await(&layer_job, waiter));
    ck_assert(gate_was_passed);
    DONE(rdmai_event_await(&layer_job, event));
    rdmai_event_close(event);
    stop_layer();
}
END_TEST

START_TEST(an_adopted_stream_stays_the_applications)
{
    char seen[SMALL];
    start_layer();
    char *bytes = device_bytes(SMALL);
    rdma_stream_t *stream = app_stream_open();
    put_key_slowly(stream, bytes, 1);
    OK(rdma_device_copy_async(seen, bytes, SMALL, stream));
    OK(rdma_stream_synchronize(stream));
    ck_assert(is_filled(seen, SMALL, 1, 0));
    app_stream_close(stream); /* uses the vendor's stream after ours is destroyed */
    OK(rdma_device_free(bytes));
}
END_TEST

START_TEST(bad_streams_and_events_are_refused)
{
    rdma_stream_t *unmade = NULL;
    void *native = NULL;
    int done = 0;
    start_layer();
    REFUSED(rdma_stream_create(2, RDMA_PRIORITY_NORMAL, &unmade), RDMA_ERR_ARGUMENT, "flags 0x2");
    REFUSED(rdma_stream_create(0, (rdma_priority_t)3, &unmade), RDMA_ERR_ARGUMENT, "priority 3");
    REFUSED(rdma_stream_create(0, RDMA_PRIORITY_NORMAL, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_event_create(NULL), RDMA_ERR_ARGUMENT, "NULL");
    OK(rdma_stream_destroy(NULL));
    OK(rdma_event_destroy(NULL));

    rdma_stream_t *stream = new_stream(), *gone_stream = new_stream();
    rdma_event_t *event = new_event(), *gone_event = new_event();
    OK(rdma_stream_destroy(gone_stream));
    OK(rdma_event_destroy(gone_event));
    REFUSED(rdma_stream_destroy(gone_stream), RDMA_ERR_ARGUMENT, "stream is not live");
    REFUSED(rdma_stream_synchronize(gone_stream), RDMA_ERR_ARGUMENT, "stream is not live");
    REFUSED(rdma_stream_wait(gone_stream, event), RDMA_ERR_ARGUMENT, "stream is not live");
    REFUSED(rdma_event_record(event, gone_stream), RDMA_ERR_ARGUMENT, "stream is not live");
    REFUSED(app_vendor()->native(gone_stream, &native), RDMA_ERR_ARGUMENT, "stream is not live");
    REFUSED(rdma_stream_wait(stream, gone_event), RDMA_ERR_ARGUMENT, "event is not live");
    REFUSED(rdma_event_record(gone_event, stream), RDMA_ERR_ARGUMENT, "event is not live");
    REFUSED(rdma_event_query(gone_event, &done), RDMA_ERR_ARGUMENT, "event is not live");
    REFUSED(rdma_event_destroy(gone_event), RDMA_ERR_ARGUMENT, "event is not live");
    REFUSED(rdma_event_synchronize(NULL), RDMA_ERR_ARGUMENT, "event is NULL");
    REFUSED(rdma_event_query(event, NULL), RDMA_ERR_ARGUMENT, "NULL");
    OK(app_vendor()->native(stream, &native));
    REFUSED(rdma_stream_synchronize(native), RDMA_ERR_ARGUMENT, "not adopted");
    stop_layer();
}
END_TEST

static void *use_the_layer(void *argument)
{
    char host[256], seen[256];
    for (uint64_t key = (uintptr_t)argument; key < (uintptr_t)argument + 10; key++) {
        void *twin = NULL;
        fill(host, sizeof host, key, 0);
        OK(rdma_device_map(host, sizeof host, NULL));
        OK(rdma_device_lookup(host, &twin));
        rdma_stream_t *stream = new_stream();
        rdma_event_t *event = new_event();
        OK(rdma_device_copy_async(twin, host, sizeof host, stream));
        OK(rdma_event_record(event, stream));
        OK(rdma_device_copy(seen, twin, sizeof seen));
        EXPECT(is_done(event) && is_filled(seen, sizeof seen, key, 0), "a thread's copy is wrong");
        OK(rdma_event_destroy(event));
        OK(rdma_stream_destroy(stream));
        OK(rdma_device_unmap(host));
    }
    return NULL;
}

START_TEST(threads_start_and_use_the_layer_at_once)
{
    pthread_t threads[4];
    stop_layer();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, use_the_layer, (void *)(100 * i)), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(rdma_device_index(), 0);
    stop_layer();
}
END_TEST

GROUP("device-streams", SETUP_MPI, &every_kind_of_stream_runs_in_order,
      &an_event_stands_for_the_work_before_it, &a_wait_holds_a_stream_and_outlives_its_event,
      &a_join_holds_a_stream_and_a_wait_times_out, &an_adopted_stream_stays_the_applications,
      &bad_streams_and_events_are_refused, &threads_start_and_use_the_layer_at_once);
