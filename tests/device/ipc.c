/* Memory and events between processes. Needs two or more on one host, and the stand-in. */
#include "common.h"

/* Trades handles round the ring. */
static struct device_handle from_left(struct device_handle handle)
{
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, right, 0, left, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return handle;
}

static struct device_handle share(char *bytes, uint64_t key)
{
    struct device_handle handle;
    put_key(bytes + 100, 100, key + me);
    EXPECT(rdmai_ipc_export(&layer_job, bytes + 100, &handle), "%s", layer_job.cause);
    ck_assert_uint_eq(handle.base, (uintptr_t)bytes);
    return from_left(handle);
}

START_TEST(mappings_are_cached_and_never_stale)
{
    const int device = start_layer();
    const struct standin_counters before = standin()->count();
    char *bytes = app_alloc(APP_DEVICE, 2 * MIB);
    struct device_handle first = {0};
    for (int round = 0; round < 3; round++) {
        first = share(bytes, 0);
        char *far = rdmai_ipc_import(&layer_job, device, &first);
        EXPECT(far && has_key(far + 100, 100, left), "%s", layer_job.cause);
        REFUSED(rdma_device_finalize(), RDMA_ERR_BUSY, "still uses");
        rdmai_ipc_release(far, false);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    ck_assert_int_eq(standin()->count().memory_opens - before.memory_opens, 1);
    ck_assert_int_eq(standin()->count().calls[STANDIN_EXPORT] - before.calls[STANDIN_EXPORT], 1);

    char *held = rdmai_ipc_import(&layer_job, device, &first);
    MPI_Barrier(MPI_COMM_WORLD);
    app_free(APP_DEVICE, bytes);
    bytes = app_alloc(APP_DEVICE, 2 * MIB);
    const struct device_handle second = share(bytes, 10);
    ck_assert_uint_eq(second.base, first.base);
    ck_assert_ptr_null(rdmai_ipc_import(&layer_job, device, &second));
    SAYS("earlier allocation");
    rdmai_ipc_release(held, false);
    char *far = rdmai_ipc_import(&layer_job, device, &second);
    ck_assert(far && has_key(far + 100, 100, 10 + left));
    rdmai_ipc_forget(second.process);
    ck_assert_int_eq(standin()->count().live[STANDIN_MAPPING], 1);
    rdmai_ipc_release(far, false);
    rdmai_ipc_forget(second.process);
    ck_assert_int_eq(standin()->count().live[STANDIN_MAPPING], 0);
    MPI_Barrier(MPI_COMM_WORLD);
    app_free(APP_DEVICE, bytes);
}
END_TEST

START_TEST(what_cannot_be_shared_says_why)
{
    struct device_handle handle;
    const int device = start_layer();
    ck_assert(!rdmai_ipc_export(&layer_job, &handle, &handle));
    SAYS("not device memory");
    for (enum app_memory kind = APP_MANAGED; kind <= APP_VIRTUAL; kind++) {
        void *bytes = app_alloc(kind, SMALL);
        const long exports = standin()->count().calls[STANDIN_EXPORT];
        for (int turn = 0; turn < 3; turn++)
            ck_assert(!rdmai_ipc_export(&layer_job, bytes, &handle));
        SAYS("pool and virtual memory");
        ck_assert_int_eq(standin()->count().calls[STANDIN_EXPORT] - exports, kind != APP_MANAGED);
        app_free(kind, bytes);
    }
    char *bytes = device_bytes(2 * MIB);
    ck_assert(rdmai_ipc_export(&layer_job, bytes, &handle));
    ck_assert_ptr_null(rdmai_ipc_import(&layer_job, device, &handle));
    SAYS("its own handle");
    handle = from_left(handle);
    standin()->fail_nth(STANDIN_OPEN, 1);
    ck_assert_ptr_null(rdmai_ipc_import(&layer_job, device, &handle));
    SAYS("IpcOpenMemHandle failed");
    layer_job.settings.value[SETTING_DEVICE_IPC] = SWITCH_OFF;
    ck_assert(!rdmai_ipc_export(&layer_job, bytes, &handle));
    SAYS("RDMA_DEVICE_IPC is off");
    OK(rdma_device_free(bytes));
}
END_TEST

START_TEST(memory_is_shared_whatever_the_driver_says_of_it)
{
    start_layer();
    for (unsigned quirks = 1; quirks <= (STANDIN_DENIES_IPC | STANDIN_HIDES_CHUNKS); quirks++) {
        struct device_handle handle;
        char *bytes = app_alloc(APP_DEVICE, SMALL);
        standin()->set_quirks(quirks);
        EXPECT(rdmai_ipc_export(&layer_job, bytes + 8, &handle), "%s", layer_job.cause);
        standin()->set_quirks(0);
        ck_assert(handle.base == (uintptr_t)bytes && handle.size == SMALL);
        app_free(APP_DEVICE, bytes);
    }
}
END_TEST

START_TEST(a_peers_event_orders_its_memory)
{
    struct device_handle handle;
    const int device = start_layer();
    ck_assert_int_eq(rdmai_ipc_has_events(), app_backend() == RDMA_BACKEND_CUDA);
    if (!rdmai_ipc_has_events()) {
        stop_layer();
        return;
    }
    char *bytes = device_bytes(2 * MIB), *seen = pinned_bytes(SMALL);
    rdma_stream_t *writer = new_stream(), *reader = new_stream();
    rdma_event_t *own = rdmai_ipc_event_export(&layer_job, device, &handle);
    handle = from_left(handle);
    rdma_event_t *peers = rdmai_ipc_event_import(&layer_job, device, &handle);
    handle = share(bytes, 0);
    char *far = rdmai_ipc_import(&layer_job, device, &handle);
    EXPECT(own && peers && far, "%s", layer_job.cause);
    put_key_slowly(writer, bytes, 50 + me);
    DONE(rdmai_event_record(&layer_job, own, writer));
    MPI_Barrier(MPI_COMM_WORLD);
    DONE(rdmai_stream_wait(&layer_job, reader, peers));
    DONE(rdmai_device_copy(&layer_job, reader, seen, far, SMALL));
    rdmai_ipc_release(far, true); /* waits for the copy */
    ck_assert(is_filled(seen, SMALL, 50 + left, 0));
    rdmai_event_close(peers);
    MPI_Barrier(MPI_COMM_WORLD);
    rdmai_event_close(own);
    stop_layer();
}
END_TEST

GROUP("device-ipc", SETUP_MPI, &mappings_are_cached_and_never_stale,
      &what_cannot_be_shared_says_why, &memory_is_shared_whatever_the_driver_says_of_it,
      &a_peers_event_orders_its_memory);
