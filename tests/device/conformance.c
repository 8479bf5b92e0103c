/* The rules that the stand-in keeps and the library relies on, tried on the driver itself. A rule
 * that does not hold is reported and the others are still tried. Needs 2 processes on one host. */
#include "support/vendor.h"

#include "device/backend.h"

#include <stdio.h>

#define SIZE (2 * MIB)
#define PIECE ((size_t)4096)
#define RELAXED_MODE 2
#define PATIENCE_MS 20000
#define MUST(call) EXPECT((call) == 0, "%s failed", #call)

static const struct vendor *vendor;
static const struct vendor_rules *driver;
static int differences;
static _Atomic int gates_passed, gates_opened;

static void rule(bool holds, const char *text)
{
    printf("pid %d: %s: %s\n", me, holds ? "holds" : "DIFFERS", text);
    differences += !holds;
}

/* Says whether it works on every process. The library does without it, but is then not tested. */
static bool ipc_works(int code)
{
    int works = code == 0;
    MPI_Allreduce(MPI_IN_PLACE, &works, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (!works) {
        char text[64];
        snprintf(text, sizeof text, "IPC works (the code here is %d)", code);
        rule(false, text);
    }
    return works;
}

static struct ipc_handle from_left(struct ipc_handle handle)
{
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, right, 0, left, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return handle;
}

static bool holds_key(const void *address, uint64_t key)
{
    char seen[PIECE];
    app_copy(seen, address, PIECE);
    return is_filled(seen, PIECE, key, 0);
}

/* Gives up in the end, so that a driver that blocks the host behind a gate breaks a rule, and does
 * not hang. */
static void await_gate(const struct callback *self)
{
    (void)self;
    for (int ms = 0; ms < 2 * PATIENCE_MS && gates_opened <= gates_passed; ms++)
        pause_ms(1);
    gates_passed++;
}

static void shut_gate(void *stream)
{
    static const struct callback callback = {await_gate};
    MUST(vendor->call_back(stream, &callback));
}

static bool has_started(void)
{
    int (*count)(int *) = vendor_symbol("cuDeviceGetCount", "hipGetDeviceCount");
    if (app_backend() == RDMA_BACKEND_CUDA)
        return count(&(int){0}) == 0;
    int (*ask_hsa)(int, uint16_t *) = vendor_symbol(NULL, "hsa_system_get_info");
    return ask_hsa(0, &(uint16_t){0}) == 0;
}

/* A process whose driver has started cannot fork. A GPU-aware MPI may have started it already. */
START_TEST(host_memory_does_not_start_the_driver)
{
    static double cell;
    const bool before = has_started();
    rule(!before || !standin(), "loading the driver does not start it");
    open_context();
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    OK(rdma_put(ctx, &(double){1}, right, &cell, sizeof cell));
    OK(rdma_fence(ctx));
    OK(rdma_exact_add(&(rdma_exact_t){0}, &cell, 1));
    close_context();
    ck_assert(rdmai_device_possible());
    rule(has_started() == before, "a superstep on host memory does not start the driver");
}
END_TEST

START_TEST(the_driver_starts)
{
    app_copy((char[1]){0}, "", 1);
    vendor = app_vendor();
    driver = vendor->rules;
    EXPECT(nprocs > 1, "there is no peer");
    if (standin())
        standin()->be_lenient(true);
}
END_TEST

START_TEST(addresses_are_known)
{
    uint64_t first = 0, inside = 0, second = 0;
    void *base = NULL;
    size_t size = 0;
    bool on_device = true;
    rule(driver->classify(&size, &on_device) == 0 && !on_device, "host memory can be asked about");
    rule(driver->identify(&size, &first) != 0, "host memory has no buffer identifier");

    char *array = app_alloc(APP_DEVICE, SIZE);
    rule(driver->classify(array + 5, &on_device) == 0 && on_device, "device memory is recognised");
    rule(driver->range(array + SIZE - 1, &base, &size) == 0 && base == array && size == SIZE,
         "an interior address gives its allocation");
    MUST(driver->identify(array, &first) ?: driver->identify(array + 77, &inside));
    rule(first != 0 && first == inside, "an allocation has one identifier, and that is not 0");
    app_free(APP_DEVICE, array);
    rule(driver->identify(array, &second) != 0, "a freed address has no identifier");
    array = app_alloc(APP_DEVICE, SIZE);
    rule(driver->identify(array, &second) == 0 && second != first, "identifiers are not reused");
    app_free(APP_DEVICE, array);
}
END_TEST

struct inquiry {
    const char *address;
    struct device_allocation allocation;
    bool found;
};

static void *inquire(void *data)
{
    struct inquiry *inquiry = data;
    inquiry->found = rdmai_device_classify(inquiry->address, &inquiry->allocation);
    return NULL;
}

/* The library's own question, from a thread that has no context, as under OpenMP. */
START_TEST(any_thread_learns_an_allocations_bounds)
{
    enum { ODD = 3001 };
    char *array = app_alloc(APP_DEVICE, ODD);
    struct inquiry inquiry = {.address = array + ODD - 1};
    const struct device_allocation *seen = &inquiry.allocation;
    pthread_t thread;
    OK(rdma_device_select(app_current_device()));
    MUST(pthread_create(&thread, NULL, inquire, &inquiry) ?: pthread_join(thread, NULL));
    rule(inquiry.found && seen->device == app_current_device() && !seen->managed,
         "a thread without a context learns an address's device");
    rule(seen->base == array && seen->size == ODD, "an allocation's size is not rounded");
    app_free(APP_DEVICE, array);
}
END_TEST

static bool is_chunk(const char *start)
{
    struct device_allocation found;
    return rdmai_device_classify(start + APP_CHUNK / 2, &found) && found.base == start &&
           found.size == APP_CHUNK && found.device == app_current_device();
}

START_TEST(virtual_memory_is_known_by_its_chunks)
{
    char *first = app_reserve(3), *second = first + APP_CHUNK, bytes[PIECE];
    struct device_allocation found = {0};
    struct ipc_handle handle;
    app_map(first);
    rdmai_device_classify(first, &found);
    app_map(second);
    rule(is_chunk(first) && is_chunk(second), "each chunk of virtual memory has its own bounds");
    rule(rdmai_device_is_live(first, 1, found.id), "a chunk keeps its identifier beside a new one");
    rule(rdmai_device_covers(&found, first, 2 * APP_CHUNK), "chunks are known to be chunks");
    rule(!rdmai_device_classify(second + APP_CHUNK, &found), "a gap is not device memory");
    rule(driver->export_memory(&handle, first) != 0, "virtual memory is not exported");
    fill(bytes, PIECE, 3, 0);
    const bool copies = vendor->copy(NULL, second - 8, bytes, PIECE) == 0;
    MUST(vendor->synchronize(NULL));
    rule(copies && holds_key(second - 8, 3), "a copy goes from one chunk into the next");
    app_unmap(second);
    rule(!rdmai_device_classify(second, &found), "an unmapped chunk is not device memory");
    app_unmap(first);
    app_unreserve(first, 3);
}
END_TEST

START_TEST(other_memory_is_not_in_chunks)
{
    enum { LARGE = 70 * MIB };
    struct device_allocation found;
    char *pooled = app_alloc(APP_POOL, standin() ? PIECE : LARGE);
    rule(rdmai_device_classify(pooled, &found) &&
             rdmai_device_covers(&found, pooled, standin() ? PIECE : LARGE),
         "all of a pool's array is known");
    app_free(APP_POOL, pooled);
    char *array = app_alloc(APP_DEVICE, SIZE), *next = app_alloc(APP_DEVICE, SIZE);
    rule(rdmai_device_classify(array, &found) && !rdmai_device_covers(&found, array, SIZE + 1),
         "an allocation does not go on into the next");
    app_free(APP_DEVICE, next);
    app_free(APP_DEVICE, array);
}
END_TEST

START_TEST(hip_keeps_the_last_error)
{
    if (app_backend() != RDMA_BACKEND_HIP) /* CUDA's driver has none */
        return;
    int (*last_error)(void) = vendor_symbol(NULL, "hipGetLastError");
    int (*query)(void *) = vendor_symbol(NULL, "hipStreamQuery");
    const bool keeps = app_keeps_errors();
    void *stream = NULL;
    MUST(vendor->create_stream(&stream));
    shut_gate(stream);
    const int error = app_cause_error(), not_ready = query(stream);
    rule(last_error() == (keeps ? error : not_ready), "only before HIP 7 is a poll an error");
    gates_opened++;
    app_cause_error();
    MUST(vendor->synchronize(stream) ?: vendor->destroy_stream(stream));
    rule(last_error() == (keeps ? error : 0), "only before HIP 7 does a success erase an error");
}
END_TEST

struct errand {
    rdma_stream_t *stream;
    char *array;
    bool done;
};

/* Each call finds that the thread has lost the context that it had for the one before. */
static void *work_without_a_context(void *data)
{
    struct errand *errand = data;
    struct job job = {0};
    struct device_piece pieces[16];
    int (*set_context)(void *) = vendor_symbol("cuCtxSetCurrent", "hipSetDevice");
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] = (struct device_piece){errand->array + 2 * PIECE + i * PIECE / 16,
                                          errand->array + PIECE + i * PIECE / 16, PIECE / 16};
    errand->done = true;
    for (int call = 0; call < 5; call++) {
        rdma_stream_t *stream = errand->stream;
        as_application(true);
        MUST(vendor->select(stream->device));
        as_application(false);
        MUST((int)rdmai_stream_check_capture(&job, stream) ?: set_context(NULL));
        const rdma_status_t status =
            call == 0 ? rdmai_stream_check_capture(&job, stream)
            : call == 1
                ? rdmai_device_copy(&job, stream, errand->array + PIECE, errand->array, PIECE)
            : call == 2 ? rdmai_device_copy_pieces(&job, stream, pieces, COUNT_OF(pieces))
            : call == 3 ? rdmai_event_record(&job, &stream->joint, stream)
                        : rdmai_event_await(&job, &stream->joint);
        errand->done &= status == RDMA_SUCCESS;
        errand->done &= vendor->current() == (app_backend() == RDMA_BACKEND_CUDA ? -1 : 0);
    }
    return NULL;
}

START_TEST(a_handle_names_its_context)
{
    struct job job = {0};
    struct errand errand = {.array = app_alloc(APP_DEVICE, SIZE)};
    char bytes[PIECE];
    pthread_t thread;
    fill(bytes, PIECE, 4, 0);
    app_copy(errand.array, bytes, PIECE);
    MUST(rdmai_stream_open(&job, app_current_device(), &errand.stream));
    MUST(pthread_create(&thread, NULL, work_without_a_context, &errand)
             ?: pthread_join(thread, NULL));
    rule(errand.done && holds_key(errand.array + 2 * PIECE, 4),
         "outside its context, a call on a stream works, or is refused and can be made again");

    void *native = errand.stream->native;
    app_capture(native, true);
    rule(rdmai_stream_check_capture(&job, errand.stream) == RDMA_ERR_ARGUMENT,
         "a stream says that it is being captured");
    app_capture(native, false);
    rdmai_stream_close(errand.stream);
    app_free(APP_DEVICE, errand.array);
}
END_TEST

struct poller {
    rdma_stream_t *stream;
    rdma_event_t *event;
    bool succeeded;
};

static void *poll_beside_a_capture(void *data)
{
    struct poller *it = data;
    struct job job = {0};
    bool done = false;
    int (*exchange)(int *) =
        vendor_symbol("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode");
    MUST(exchange(&(int){RELAXED_MODE}));
    it->succeeded = !rdmai_event_query(&job, it->event, &done) && done &&
                    !rdmai_stream_wait(&job, it->stream, it->event) &&
                    !rdmai_stream_query(&job, it->stream, &done);
    return NULL;
}

/* As the progress thread does, with an event that the captured stream has recorded before. */
START_TEST(a_relaxed_thread_may_poll_during_a_capture)
{
    struct job job = {0};
    struct poller poller = {0};
    pthread_t thread;
    rdma_stream_t *callers = app_stream_open();
    MUST(rdmai_stream_open(&job, callers->device, &poller.stream)
         ?: rdmai_event_open_for(&job, callers, &poller.event)
         ?: rdmai_event_record(&job, poller.event, callers)
         ?: rdmai_event_await(&job, poller.event));
    app_capture(callers->native, true);
    MUST(pthread_create(&thread, NULL, poll_beside_a_capture, &poller)
             ?: pthread_join(thread, NULL));
    int (*end)(void *, void **) = vendor_symbol("cuStreamEndCapture", "hipStreamEndCapture");
    rule(end(callers->native, &(void *){NULL}) == 0 && poller.succeeded,
         "a relaxed thread polls and waits for an earlier record, and the capture stays valid");
    rdmai_event_close(poller.event);
    rdmai_stream_close(poller.stream);
    app_stream_close(callers);
}
END_TEST

/* As a fence does with the caller's stream, which here is the NULL stream. */
START_TEST(an_event_can_be_recorded_again_before_it_is_complete)
{
    struct job job = {0};
    rdma_stream_t *callers = NULL, *own = NULL;
    rdma_event_t *event = NULL;
    bool event_done = true, own_done = true;
    OK(vendor->adopt(NULL, &callers));
    MUST(rdmai_stream_open(&job, callers->device, &own)
             ?: rdmai_event_open_for(&job, callers, &event));
    for (int turn = 0; turn < 2; turn++) {
        shut_gate(NULL);
        MUST(rdmai_event_record(&job, event, callers));
        MUST(turn == 0 ? rdmai_stream_wait(&job, own, event) : RDMA_SUCCESS);
    }
    MUST(rdmai_stream_query(&job, own, &own_done));
    rule(!own_done, "a stream waits for a record on the NULL stream");
    gates_opened++;
    MUST(rdmai_stream_await(&job, own) ?: rdmai_event_query(&job, event, &event_done));
    rule(!event_done, "a wait keeps its record, and a poll takes the latest");
    gates_opened++;
    rdmai_event_close(event);
    rdmai_stream_close(own);
    OK(rdma_stream_destroy(callers));
}
END_TEST

START_TEST(copies_are_queued)
{
    char *array = app_alloc(APP_DEVICE, SIZE), *pinned = app_alloc(APP_PINNED, PIECE);
    void *stream = NULL;
    MUST(vendor->create_stream(&stream));
    fill(pinned, PIECE, 1, 0);
    app_copy(array, pinned, PIECE);

    shut_gate(stream);
    MUST(vendor->copy(stream, array, pinned, PIECE));
    rule(holds_key(array, 1), "streams are not ordered against each other");
    fill(pinned, PIECE, 2, 0);
    gates_opened++;
    MUST(vendor->synchronize(stream));
    rule(holds_key(array, 2), "a copy from pinned memory reads its source when it runs");

    char *pageable = aligned_alloc(64 * KIB, SIZE);
    EXPECT(pageable, "no memory");
    memset(pageable, 0, SIZE);
    MUST(driver->pin(pageable, SIZE / 2));
    rule(vendor->copy(stream, array, pageable, SIZE) != 0, "a partly pinned array is not copied");
    MUST(vendor->synchronize(stream) ?: driver->unpin(pageable) ?: vendor->destroy_stream(stream));
    free(pageable);
    app_free(APP_PINNED, pinned);
    app_free(APP_DEVICE, array);
}
END_TEST

START_TEST(some_memory_is_not_exported)
{
    struct ipc_handle handle;
    void *managed = app_alloc(APP_MANAGED, SIZE), *pooled = app_alloc(APP_POOL, SIZE);
    rule(driver->export_memory(&handle, managed) != 0, "managed memory is not exported");
    rule(driver->export_memory(&handle, pooled) != 0, "pool memory is not exported");
    app_free(APP_POOL, pooled);
    app_free(APP_MANAGED, managed);
}
END_TEST

/* Gives the left peer's array, or NULL. */
static char *map_left(char *array, struct ipc_handle *own, struct ipc_handle *far)
{
    void *mapping = NULL;
    if (!ipc_works(driver->export_memory(own, array)))
        return NULL;
    *far = from_left(*own);
    return ipc_works(driver->open_memory(&mapping, far)) ? mapping : NULL;
}

/* A kernel writes on one stream and a copy on a second, which the first then waits for. */
static void try_writing(char *array, char *mapping)
{
    struct job job = {0};
    struct device_piece pieces[16];
    rdma_stream_t *first = NULL, *second = NULL;
    const size_t size = PIECE / COUNT_OF(pieces);
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] =
            (struct device_piece){mapping + 2 * PIECE + i * size, array + PIECE + i * size, size};
    MUST(rdmai_stream_open(&job, app_current_device(), &first)
             ?: rdmai_stream_open(&job, app_current_device(), &second));
    shut_gate(second->native);
    MUST(rdmai_device_copy_pieces(&job, first, pieces, COUNT_OF(pieces))
         ?: rdmai_device_copy(&job, second, mapping + 3 * PIECE, array + PIECE, PIECE)
         ?: rdmai_stream_join(&job, first, second));
    gates_opened++;
    MUST(rdmai_stream_await(&job, first));
    MPI_Barrier(MPI_COMM_WORLD);
    rule(holds_key(array + 2 * PIECE, right),
         "after a poll, the exporter sees what a kernel wrote");
    rule(holds_key(array + 3 * PIECE, right), "it also sees the copy of a stream that was joined");
    rdmai_stream_close(second);
    rdmai_stream_close(first);
}

START_TEST(memory_is_shared)
{
    char *array = app_alloc(APP_DEVICE, SIZE), bytes[PIECE];
    struct ipc_handle own, far;
    fill(bytes, PIECE, me, 0);
    app_copy(array + PIECE, bytes, PIECE);
    char *mapping = map_left(array, &own, &far);
    if (mapping) {
        void *again = NULL;
        rule(holds_key(mapping + PIECE, left), "a mapping shows the exporter's bytes");
        try_writing(array, mapping);
        rule(driver->open_memory(&again, &own) != 0, "a process cannot open its own handle");
        const bool twice = driver->open_memory(&again, &far) == 0;
        rule(twice && again == mapping, "a second open gives the same address");
        rule(twice && driver->close_memory(again) == 0 && holds_key(mapping + PIECE, left),
             "opens are counted");
        MUST(driver->close_memory(mapping));
        rule(driver->close_memory(mapping) != 0, "a mapping is gone after its last close");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    app_free(APP_DEVICE, array);
}
END_TEST

static bool reader_finishes(void)
{
    int finished = 0;
    for (int ms = 0; ms < PATIENCE_MS && !finished; ms++) {
        MPI_Iprobe(1, 1, MPI_COMM_WORLD, &finished, MPI_STATUS_IGNORE);
        pause_ms(1);
    }
    return finished;
}

static void try_own_event(char *array, void *event)
{
    char *pinned = app_alloc(APP_PINNED, 2 * PIECE);
    void *writer = NULL, *reader = NULL;
    MUST(vendor->create_stream(&writer) ?: vendor->create_stream(&reader));
    fill(pinned, PIECE, 20, 0);
    shut_gate(writer);
    MUST(vendor->copy(writer, array, pinned, PIECE) ?: driver->record(event, writer));
    MUST(driver->wait(reader, event) ?: vendor->copy(reader, pinned + PIECE, array, PIECE));
    const bool pending = driver->query(event) != 0;
    gates_opened++;
    MUST(vendor->synchronize(reader));
    rule(pending && is_filled(pinned + PIECE, PIECE, 20, 0) && driver->query(event) == 0,
         "a shared event also serves its own process");
    MUST(vendor->destroy_stream(writer) ?: vendor->destroy_stream(reader));
    app_free(APP_PINNED, pinned);
}

/* Pid 0 writes its array behind a shut gate, and pid 1 reads it after the event. */
static void try_event(char *array, const char *mapping, void *event, void *far_event)
{
    char *pinned = app_alloc(APP_PINNED, PIECE);
    void *stream = NULL;
    MUST(vendor->create_stream(&stream));
    rule(driver->query(far_event) == 0, "an event that was never recorded is complete");
    MPI_Barrier(MPI_COMM_WORLD);
    fill(pinned, PIECE, 10 + me, 0);
    if (me == 0) {
        shut_gate(stream);
        MUST(vendor->copy(stream, array, pinned, PIECE) ?: driver->record(event, stream));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1) {
        rule(driver->query(far_event) != 0, "a peer sees that a record is pending");
        MUST(driver->wait(stream, far_event) ?: vendor->copy(stream, pinned, mapping, PIECE));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0) {
        shut_gate(stream);
        MUST(driver->record(event, stream));
        pause_ms(5);
        gates_opened++;
        rule(reader_finishes(), "a wait takes the record that exists at the call, not a later one");
        gates_opened++;
    }
    MUST(vendor->synchronize(stream) ?: vendor->destroy_stream(stream));
    if (me == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
        rule(is_filled(pinned, PIECE, 10, 0), "a wait for a peer's event orders the two streams");
    }
    if (me == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    app_free(APP_PINNED, pinned);
}

START_TEST(events_are_shared)
{
    if (!driver->create_event) /* the library shares none on this back end */
        return;
    char *array = app_alloc(APP_DEVICE, SIZE);
    struct ipc_handle own, far;
    void *event = NULL, *far_event = NULL;
    char *mapping = map_left(array, &own, &far);
    if (mapping && ipc_works(driver->create_event(&event) ?: driver->export_event(&own, event))) {
        far = from_left(own);
        if (ipc_works(driver->open_event(&far_event, &far)))
            try_event(array, mapping, event, far_event);
    }
    MUST(far_event ? driver->destroy_event(far_event) : 0);
    MUST(mapping ? driver->close_memory(mapping) : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (event)
        try_own_event(array, event);
    MUST(event ? driver->destroy_event(event) : 0);
    app_free(APP_DEVICE, array);
}
END_TEST

/* Without them the library still works, but slowly. */
START_TEST(the_kernels_load)
{
    struct job job = {0};
    rdma_stream_t *stream = NULL;
    const int device = app_current_device();
    OK(rdma_device_select(device));
    EXPECT(rdmai_stream_open(&job, device, &stream) == RDMA_SUCCESS, "%s", job.cause);
    for (const char *const *name = rdmai_kernel_names; *name; name++) {
        char text[CAUSE_MAX + 100];
        const bool loads = rdmai_kernel_find(&job, device, *name);
        snprintf(text, sizeof text, "kernel %s loads%s%s", *name, loads ? "" : ": ",
                 loads ? "" : job.cause);
        rule(loads || (standin() && !app_expects_kernels()), text);
    }
    rdmai_stream_close(stream);
}
END_TEST

START_TEST(no_rule_differs)
{
    if (standin())
        standin()->be_lenient(false);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(differences == 0, "the driver differs from the stand-in in %d rules", differences);
}
END_TEST

GROUP("driver-conformance", SETUP_MPI, &host_memory_does_not_start_the_driver, &the_driver_starts,
      &addresses_are_known, &any_thread_learns_an_allocations_bounds,
      &virtual_memory_is_known_by_its_chunks, &other_memory_is_not_in_chunks,
      &hip_keeps_the_last_error, &a_handle_names_its_context,
      &a_relaxed_thread_may_poll_during_a_capture,
      &an_event_can_be_recorded_again_before_it_is_complete, &copies_are_queued,
      &some_memory_is_not_exported, &memory_is_shared, &events_are_shared, &the_kernels_load,
      &no_rule_differs);
