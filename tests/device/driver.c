/* What only CUDA and HIP have, and what only the stand-in can show. */
#include "common.h"

#include "support/vendor.h"

#include <pthread.h>

START_TEST(the_applications_memory_is_recognised_unasked)
{
    stop_layer();
    for (enum app_memory kind = APP_DEVICE; kind <= APP_PINNED; kind++) {
        struct device_allocation found = {0};
        char *bytes = app_alloc(kind, SMALL);
        ck_assert(rdmai_device_possible());
        ck_assert_int_eq(rdmai_device_classify(bytes + 100, &found), kind != APP_PINNED);
        ck_assert_int_eq(found.managed, kind == APP_MANAGED);
        ck_assert_int_eq(rdma_device_backend(), app_backend());
        ck_assert_int_eq(rdma_device_index(), -1);
        if (kind == APP_DEVICE)
            ck_assert(found.base == bytes && found.device == app_current_device());
        REFUSED(rdma_device_free(bytes), RDMA_ERR_ARGUMENT, "not allocated by the device layer");
        app_free(kind, bytes);
        ck_assert(!rdmai_device_is_live(bytes, 1, found.id));
    }
    stop_layer();
}
END_TEST

START_TEST(the_applications_device_and_null_stream_are_adopted)
{
    char seen[SMALL];
    int count = 0;
    rdma_stream_t *stream = NULL;
    void *native = &native;
    stop_layer();
    OK(rdma_device_count(&count));
    app_select(count - 1);
    OK(app_vendor()->adopt(NULL, &stream));
    OK(app_vendor()->native(stream, &native));
    ck_assert(!native && rdma_device_index() == count - 1);
    REFUSED(app_vendor()->adopt(NULL, NULL), RDMA_ERR_ARGUMENT, "NULL");
    char *bytes = app_alloc(APP_DEVICE, SMALL);
    put_key_slowly(stream, bytes, 1);
    OK(rdma_device_copy_async(seen, bytes, SMALL, stream));
    OK(rdma_stream_destroy(stream));
    ck_assert(is_filled(seen, SMALL, 1, 0));
    stop_layer();
    ck_assert(has_key(bytes, SMALL, 1)); /* the application's context has outlived the layer */
    app_free(APP_DEVICE, bytes);
    stop_layer();
}
END_TEST

GROUP("device-driver", SETUP_MPI, &the_applications_memory_is_recognised_unasked,
      &the_applications_device_and_null_stream_are_adopted);

START_TEST(two_devices_work_together_and_leave_the_thread_alone)
{
    char *bytes[2];
    rdma_stream_t *streams[2];
    rdma_event_t *event = NULL;
    struct device_allocation found;
    stop_layer();
    for (int device = 0; device < 2; device++) {
        OK(rdma_device_select(device));
        bytes[device] = device_bytes(SMALL);
        streams[device] = new_stream();
        ck_assert(rdmai_device_classify(bytes[device], &found) && found.device == device);
    }
    OK(rdma_event_create(&event));
    REFUSED(rdma_event_record(event, streams[0]), RDMA_ERR_ARGUMENT, "event is on device 1");
    put_key_slowly(streams[1], bytes[1], 1);
    OK(rdma_event_record(event, streams[1]));
    OK(rdma_stream_wait(streams[0], event));
    const struct device_piece pieces[] = {{bytes[0], bytes[1], 8}, {bytes[0] + 8, bytes[1] + 8, 8}};
    DONE(rdmai_device_copy_pieces(&layer_job, streams[0], pieces, 2));
    OK(rdma_device_synchronize());
    ck_assert_int_eq(app_current_device(), 1);
    ck_assert(has_key(bytes[0], 16, 1));
    stop_layer();
}
END_TEST

static void *queue_work(void *data)
{
    rdma_stream_t *stream = data;
    char *bytes = device_bytes(SMALL);
    struct device_piece pieces[16];
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] = (struct device_piece){bytes + 64 + 16 * i, bytes, 8};
    DONE(rdmai_device_fill(&layer_job, stream, bytes, 7, 8));
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    DONE(rdmai_stream_await(&layer_job, stream));
    ck_assert_int_eq(*(char *)standin()->bytes_of(pieces[15].dst), 7);
    return NULL;
}

START_TEST(a_context_is_entered_only_if_it_is_not_current)
{
    rdma_stream_t *stream = NULL, *other = NULL;
    pthread_t thread;
    stop_layer();
    OK(rdma_device_select(0));
    char *bytes = device_bytes(SMALL);
    DONE(rdmai_stream_open(&layer_job, 0, &stream));
    DONE(rdmai_stream_open(&layer_job, 0, &other));
    const struct standin_counters before = standin()->count();
    DONE(rdmai_stream_check_capture(&layer_job, stream));
    DONE(rdmai_device_copy(&layer_job, stream, bytes, bytes + 8, 8));
    DONE(rdmai_stream_join(&layer_job, other, stream));
    const struct standin_counters after = standin()->count();
    const long asked = app_backend() == RDMA_BACKEND_HIP;
    ck_assert_int_eq(after.context_calls - before.context_calls, asked);
    ck_assert_int_eq(after.all_calls - before.all_calls, 4 + asked);
    DONE(rdmai_stream_await(&layer_job, other));
    ck_assert_int_eq(standin()->count().waits - before.waits, 1);

    /* The thread changes its device between two calls, and another has none. */
    const struct device_piece pieces[] = {{bytes + 16, bytes, 8},
                                          {bytes + 32, bytes, 8},
                                          {bytes + 48, bytes, 8},
                                          {bytes + 64, bytes, 8}};
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    const long launches = standin()->count().launches;
    app_select(1);
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    ck_assert_int_eq(standin()->count().launches - launches, app_expects_kernels());
    ck_assert_int_eq(app_current_device(), 1);
    ck_assert(!pthread_create(&thread, NULL, queue_work, stream) && !pthread_join(thread, NULL));
    rdmai_stream_close(other);
    rdmai_stream_close(stream);
    stop_layer();
}
END_TEST

START_TEST(a_gate_holds_work_back_and_the_log_has_its_writes)
{
    struct standin_write writes[4];
    bool done = true;
    if (!app_expects_kernels())
        return;
    stop_layer();
    start_layer();
    char *bytes = device_bytes(SMALL), *pinned = pinned_bytes(SMALL);
    rdma_stream_t *stream = NULL, *callers = app_stream_open();
    DONE(rdmai_stream_open(&layer_job, rdma_device_index(), &stream));
    const struct device_piece pieces[] = {{pinned, bytes, 8},
                                          {pinned + 16, bytes, 8},
                                          {pinned + 32, bytes, 8},
                                          {pinned + 48, bytes, 8}};
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    DONE(rdmai_stream_await(&layer_job, stream));
    struct app_gate *gate = app_shut_gate(callers);
    standin()->start_log();
    DONE(rdmai_device_fill(&layer_job, callers, bytes, 1, 100));
    for (int poll = 0; poll < 5; poll++, pause_ms(1))
        DONE(rdmai_stream_query(&layer_job, callers, &done));
    ck_assert(!done);
    app_open_gate(gate);
    DONE(rdmai_stream_await(&layer_job, callers));
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, COUNT_OF(pieces)));
    DONE(rdmai_stream_await(&layer_job, stream));
    const struct standin_write *last = writes + standin()->end_log(writes, COUNT_OF(writes)) - 1;
    ck_assert(writes[0].owner == me && writes[0].allocation == bytes && writes[0].bytes == 100);
    ck_assert(last > writes && last->waits_before > writes[0].waits_before);
    ck_assert(last->owner == STANDIN_HOST && last->allocation == pinned);
    ck_assert(last->by_kernel && last->bytes == 32);
    rdmai_stream_close(stream);
    app_stream_close(callers);
    stop_layer();
}
END_TEST

START_TEST(the_driver_gets_a_streams_flags_and_priority)
{
    int (*get_flags)(void *, unsigned *) = vendor_symbol("cuStreamGetFlags", "hipStreamGetFlags");
    int (*get_priority)(void *, int *) =
        vendor_symbol("cuStreamGetPriority", "hipStreamGetPriority");
    int levels[3];
    start_layer();
    for (unsigned priority = 0; priority < COUNT_OF(levels); priority++) {
        rdma_stream_t *stream = NULL;
        void *native = NULL;
        unsigned flags = 9;
        OK(rdma_stream_create(priority % 2, (rdma_priority_t)priority, &stream));
        OK(app_vendor()->native(stream, &native));
        ck_assert(!get_flags(native, &flags) && !get_priority(native, &levels[priority]));
        ck_assert_uint_eq(flags, priority % 2);
        OK(rdma_stream_destroy(stream));
    }
    ck_assert_int_lt(levels[RDMA_PRIORITY_HIGH], levels[RDMA_PRIORITY_NORMAL]);
    ck_assert_int_le(levels[RDMA_PRIORITY_NORMAL], levels[RDMA_PRIORITY_LOW]);
}
END_TEST

START_TEST(auto_finds_the_back_end_whose_library_it_is)
{
    stop_layer();
    setenv("RDMA_DEVICE_BACKEND", "auto", true);
    start_layer();
    ck_assert_int_eq(rdma_device_backend(), app_backend());
    setenv("RDMA_DEVICE_BACKEND", app_backend() == RDMA_BACKEND_CUDA ? "cuda" : "hip", true);
}
END_TEST

/* Uses each kind of the driver's calls, and stops at the first failure. */
static rdma_status_t use_the_driver(void)
{
    void *bytes = NULL;
    rdma_stream_t *stream = NULL;
    rdma_event_t *event = NULL;
    int done = 0;
    TRY(rdma_device_alloc(16, &bytes));
    TRY(rdma_stream_create(0, RDMA_PRIORITY_HIGH, &stream));
    TRY(rdma_event_create(&event));
    TRY(rdma_device_fill_async(bytes, 1, 16, stream));
    TRY(rdma_event_record(event, stream));
    TRY(rdma_stream_wait(stream, event));
    TRY(rdma_event_query(event, &done));
    TRY(rdma_event_synchronize(event));
    TRY(rdma_stream_synchronize(stream));
    TRY(rdma_device_fill(bytes, 0, 16));
    TRY(rdma_stream_destroy(stream));
    return rdma_device_free(bytes);
}

START_TEST(each_failure_of_the_driver_is_reported_and_leaks_nothing)
{
    static const enum standin_call kinds[] = {STANDIN_ALLOC, STANDIN_COPY, STANDIN_SYNC,
                                              STANDIN_CREATE, STANDIN_ORDER};
    for (const enum standin_call *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        for (long nth = 1;; nth++) {
            OK(rdma_device_select(0)); /* local, as the number of turns may differ */
            standin()->fail_nth(*kind, nth);
            const rdma_status_t status = use_the_driver();
            const bool struck = standin()->fail_nth(*kind, 0);
            const rdma_status_t failure =
                *kind == STANDIN_ALLOC ? RDMA_ERR_NO_MEMORY : RDMA_ERR_DEVICE;
            REFUSED(status, struck ? failure : RDMA_SUCCESS, " failed: ");
            stop_layer();
            for (int object = 0; object < STANDIN_OBJECTS; object++)
                ck_assert_int_eq(standin()->count().live[object], 0);
            ck_assert(struck || nth > 1);
            if (!struck)
                break;
        }
    }
}
END_TEST

START_TEST(without_the_module_pieces_are_the_drivers_copies)
{
    rdma_stream_t *stream = NULL;
    stop_layer();
    const int device = start_layer();
    char *bytes = device_bytes(SMALL);
    put_key(bytes, 16, 1);
    standin()->fail_nth(STANDIN_MODULE, 1);
    DONE(rdmai_stream_open(&layer_job, device, &stream));
    standin()->fail_nth(STANDIN_MODULE, 0);
    ck_assert_ptr_null(rdmai_kernel_find(&layer_job, device, "copy_tiles"));
    SAYS("did not load on device");
    const struct device_piece pieces[] = {{bytes + 16, bytes, 8}, {bytes + 24, bytes + 8, 8}};
    DONE(rdmai_device_copy_pieces(&layer_job, stream, pieces, 2));
    rdmai_stream_close(stream);
    ck_assert(has_key(bytes + 16, 16, 1));
    stop_layer();
}
END_TEST

/* Needs the stand-in, with its defaults. */
GROUP("driver-calls", SETUP_MPI, &two_devices_work_together_and_leave_the_thread_alone,
      &a_context_is_entered_only_if_it_is_not_current,
      &a_gate_holds_work_back_and_the_log_has_its_writes,
      &the_driver_gets_a_streams_flags_and_priority, &auto_finds_the_back_end_whose_library_it_is,
      &each_failure_of_the_driver_is_reported_and_leaks_nothing,
      &without_the_module_pieces_are_the_drivers_copies);

START_TEST(a_faulted_device_is_reported_and_given_up)
{
    char host[8] = "";
    void *bytes = device_bytes(8);
    rdma_stream_t *stream = new_stream();
    standin()->fault();
    REFUSED(rdma_device_copy(host, bytes, 8), RDMA_ERR_DEVICE, "illegal");
    REFUSED(rdma_stream_synchronize(stream), RDMA_ERR_DEVICE, "illegal");
    REFUSED(rdma_device_free(bytes), RDMA_ERR_DEVICE, "illegal");
    REFUSED(rdma_device_finalize(), RDMA_ERR_DEVICE, "illegal");
    ck_assert_int_eq(rdma_device_backend(), RDMA_BACKEND_NONE);
}
END_TEST

/* The device stays unusable. */
GROUP("device-fault", SETUP_NOTHING, &a_faulted_device_is_reported_and_given_up);
