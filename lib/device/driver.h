/* The operations in which CUDA and HIP differ by their names alone. Each includes this once, so all
 * is compiled with that vendor's types. Before that it defines:
 *
 *   driver   a struct of its entry points, and `names`, the same struct of their names
 *   driver_* its types, and DRIVER_* its constants
 *
 * After it, it defines the functions that are declared next. */
#ifndef RDMAI_DEVICE_DRIVER_H
#define RDMAI_DEVICE_DRIVER_H

#include "device/backend.h"
#include "job/progress_thread.h"

#define GROUP_SIZE 256
#define LAST_DEFAULT_STREAM 2 /* after NULL come the legacy stream and the thread's */

/* Makes `device` the thread's current one until `leave`, which passes `status` on. `context` is
 * that of a stream or an event, or NULL. The two do not nest. */
static rdma_status_t enter(struct job *job, int device, void *context);
static rdma_status_t leave(rdma_status_t status);

/* Whether a call that names a stream or an event of this context is worth making without `enter`.
 * `runs` says that it queues a kernel or a copy. */
static bool may_skip_entering(int device, void *context, bool runs);

/* After such a call has failed: whether the thread was in another context. */
static bool was_elsewhere(int device, void *context);

static const char *text_of(driver_result result);

/* If `result` has become the runtime's last error, clears that, so that the application does not
 * take it for its own. */
static void clear_error(driver_result result);

static rdma_status_t check(struct job *job, const char *call, driver_result result)
{
    if (LIKELY(result == DRIVER_SUCCESS))
        return RDMA_SUCCESS;
    clear_error(result);
    return FAIL(job, RDMA_ERR_DEVICE, "%s failed: %s (%d)", call, text_of(result), (int)result);
}

#define CALL(job, entry, ...) check(job, names.entry, driver.entry(__VA_ARGS__))

/* While the application captures a graph, a poll on any thread fails and spoils the capture, unless
 * that thread is in the relaxed mode. The progress thread stays in it. Another is put in it for
 * each step once it has met a capture, as a refused call may still have to answer its peers. */
static _Thread_local struct {
    bool met, relaxed;
    driver_capture_mode callers_mode;
} capture;

static void relax(void)
{
    if (capture.relaxed || !(capture.met || rdmai_is_progress_thread()) || !driver.capture_mode)
        return;
    capture.callers_mode = (unsigned)DRIVER_RELAXED;
    capture.relaxed = !CALL(UNHEARD, capture_mode, &capture.callers_mode);
}

static rdma_status_t end_relaxing(rdma_status_t status)
{
    if (capture.relaxed && !rdmai_is_progress_thread()) {
        CALL(UNHEARD, capture_mode, &capture.callers_mode);
        capture.relaxed = false;
    }
    return status;
}

#define BESIDE_CAPTURE(step) (relax(), end_relaxing(step))

/* The status of a step that runs on a device, or where a stream or an event belongs. */
#define IN_CONTEXT(job, device, context, step)                                                     \
    (enter(job, device, context) ? RDMA_ERR_DEVICE : leave(BESIDE_CAPTURE(step)))
#define ON_DEVICE(job, device, step) IN_CONTEXT(job, device, NULL, step)
#define AT_OWNER(job, owner, step) IN_CONTEXT(job, (owner)->device, (owner)->context, step)

/* The same for a single call of the driver. */
#define CALL_ON(job, device, ...) ON_DEVICE(job, device, CALL(job, __VA_ARGS__))
#define CALL_AT(job, owner, ...) AT_OWNER(job, owner, CALL(job, __VA_ARGS__))

/* The same for the steps that an exchange or a fence repeats. Asking for the thread's context
 * before each would double their calls, and an answer cannot be kept: MPI and the application's
 * hooks may change it at any time. But a handle names its context, so in another the driver either
 * does the same or refuses, and then the step is made again. Only a default stream names none. */
#define BY_HANDLE(job, owner, runs, step)                                                          \
    __extension__({                                                                                \
        const bool skips = (uintptr_t)(owner)->native > LAST_DEFAULT_STREAM &&                     \
                           may_skip_entering((owner)->device, (owner)->context, runs);             \
        const rdma_status_t first = skips ? BESIDE_CAPTURE(step) : RDMA_SUCCESS;                   \
        !skips || (first && was_elsewhere((owner)->device, (owner)->context))                      \
            ? AT_OWNER(job, owner, step)                                                           \
            : first;                                                                               \
    })
#define RUN_ON(job, stream, ...) BY_HANDLE(job, stream, true, CALL(job, __VA_ARGS__))
#define ORDER_ON(job, stream, ...) BY_HANDLE(job, stream, false, CALL(job, __VA_ARGS__))

static driver_pointer pointer_to(const void *address)
{
    return (driver_pointer)(uintptr_t)address;
}

/* ---- Devices ---- */

static rdma_status_t count_devices(struct job *job, int *count)
{
    TRY(CALL(job, init, 0));
    return CALL(job, device_count, count);
}

static rdma_status_t describe(struct job *job, int device, char name[DEVICE_NAME_MAX])
{
    int handle = 0;
    TRY(CALL(job, device_get, &handle, device));
    return CALL(job, device_name, name, DEVICE_NAME_MAX - 1, handle);
}

static rdma_status_t refuse_capture(struct job *job)
{
    return FAIL(job, RDMA_ERR_ARGUMENT,
                "a stream is being captured into a graph, which cannot hold communication or a "
                "wait on the host; end the capture first");
}

static rdma_status_t check_uncaptured(struct job *job, const char *call, driver_result result)
{
    const rdma_status_t status = check(job, call, result);
    return result == DRIVER_IN_CAPTURE || result == DRIVER_JOINS_CAPTURE ? refuse_capture(job)
                                                                         : status;
}

static rdma_status_t finish_here(struct job *job)
{
    return check_uncaptured(job, names.device_finish, driver.device_finish());
}

static rdma_status_t finish(struct job *job, int device)
{
    return ON_DEVICE(job, device, finish_here(job));
}

/* ---- Memory ---- */

static rdma_status_t allocate(struct job *job, int device, enum device_memory kind, size_t size,
                              void **address)
{
    driver_pointer start = 0;
    driver_result result;
    const char *call;
    TRY(enter(job, device, NULL));
    if (kind == MEMORY_PINNED) {
        call = names.alloc_pinned;
        result = driver.alloc_pinned(address, size, DRIVER_PINNED);
    } else {
        call = kind == MEMORY_MANAGED ? names.alloc_managed : names.alloc;
        result = kind == MEMORY_MANAGED ? driver.alloc_managed(&start, size, DRIVER_ATTACH_GLOBAL)
                                        : driver.alloc(&start, size);
        *address = (void *)(uintptr_t)start;
    }
    const rdma_status_t status = leave(check(job, call, result));
    if (result == DRIVER_UNSUPPORTED)
        return RDMA_ERR_UNSUPPORTED;
    return result == DRIVER_NO_MEMORY ? RDMA_ERR_NO_MEMORY : status;
}

static rdma_status_t release(struct job *job, int device, enum device_memory kind, void *address)
{
    return ON_DEVICE(job, device,
                     kind == MEMORY_PINNED ? CALL(job, release_pinned, address)
                                           : CALL(job, release, pointer_to(address)));
}

static rdma_status_t fill(struct job *job, rdma_stream_t *stream, void *dst, int byte, size_t size)
{
    return RUN_ON(job, stream, fill, pointer_to(dst), (unsigned char)byte, size, stream->native);
}

/* A device that cannot migrate pages on demand refuses the hint, which is no error. */
static rdma_status_t prefetch(struct job *job, rdma_stream_t *stream, const void *address,
                              size_t size, rdma_memory_t where)
{
    int target = DRIVER_HOST;
    if (where == RDMA_DEVICE)
        TRY(CALL(job, device_get, &target, stream->device));
    TRY(enter(job, stream->device, stream->context));
    const driver_result result = driver.prefetch(pointer_to(address), size, target, stream->native);
    const rdma_status_t status = leave(check(job, names.prefetch, result));
    return result == DRIVER_BAD_DEVICE || result == DRIVER_UNSUPPORTED ? RDMA_SUCCESS : status;
}

/* ---- Streams and events ---- */

static rdma_status_t stream_create(struct job *job, rdma_stream_t *stream, unsigned flags,
                                   rdma_priority_t priority)
{
    int levels[] = {[RDMA_PRIORITY_NORMAL] = 0, [RDMA_PRIORITY_HIGH] = 0, [RDMA_PRIORITY_LOW] = 0};
    driver_stream native = NULL;
    if (stream->adopted)
        return RDMA_SUCCESS;
    TRY(enter(job, stream->device, stream->context));
    rdma_status_t status =
        CALL(job, priorities, &levels[RDMA_PRIORITY_LOW], &levels[RDMA_PRIORITY_HIGH]);
    if (!status)
        status = CALL(job, stream_create, &native,
                      flags & RDMA_STREAM_NON_BLOCKING ? DRIVER_NON_BLOCKING : 0, levels[priority]);
    stream->native = native;
    return leave(status);
}

static void stream_destroy(rdma_stream_t *stream)
{
    if (!stream->adopted)
        CALL_ON(UNHEARD, stream->device, stream_destroy, stream->native);
}

static rdma_status_t stream_finish(struct job *job, rdma_stream_t *stream)
{
    return CALL_AT(job, stream, stream_finish, stream->native);
}

static rdma_status_t check_query(struct job *job, const char *call, driver_result result,
                                 bool *done)
{
    *done = result == DRIVER_SUCCESS;
    if (result != DRIVER_NOT_READY)
        return check(job, call, result);
    clear_error(result);
    return RDMA_SUCCESS;
}

static rdma_status_t stream_query(struct job *job, rdma_stream_t *stream, bool *done)
{
    return BY_HANDLE(
        job, stream, false,
        check_query(job, names.stream_query, driver.stream_query(stream->native), done));
}

static rdma_status_t stream_wait(struct job *job, rdma_stream_t *stream, rdma_event_t *event)
{
    return ORDER_ON(job, stream, stream_wait, stream->native, event->native, 0);
}

/* The NULL stream cannot be captured, but cannot be used while a blocking stream is. */
static rdma_status_t stream_check_capture(struct job *job, rdma_stream_t *stream)
{
    driver_capture state = 0;
    rdma_status_t status = BY_HANDLE(
        job, stream, false,
        check_uncaptured(job, names.stream_capture, driver.stream_capture(stream->native, &state)));
    if (!status && (int)state != DRIVER_NO_CAPTURE)
        status = refuse_capture(job);
    capture.met = status == RDMA_ERR_ARGUMENT;
    return status;
}

static rdma_status_t create_event(struct job *job, rdma_event_t *event, unsigned flags)
{
    driver_event native = NULL;
    TRY(CALL_AT(job, event, event_create, &native, flags | DRIVER_UNTIMED));
    event->native = native;
    return RDMA_SUCCESS;
}

static rdma_status_t event_create(struct job *job, rdma_event_t *event)
{
    return create_event(job, event, 0);
}

static void event_destroy(rdma_event_t *event)
{
    CALL_AT(UNHEARD, event, event_destroy, event->native);
}

static rdma_status_t event_record(struct job *job, rdma_event_t *event, rdma_stream_t *stream)
{
    return ORDER_ON(job, stream, event_record, event->native, stream->native);
}

static rdma_status_t event_finish(struct job *job, rdma_event_t *event)
{
    return CALL_AT(job, event, event_finish, event->native);
}

static rdma_status_t event_query(struct job *job, rdma_event_t *event, bool *done)
{
    return BY_HANDLE(job, event, false,
                     check_query(job, names.event_query, driver.event_query(event->native), done));
}

/* ---- Kernels ---- */

static rdma_status_t load_image(struct job *job, const void *image, void **module)
{
    driver_module native = NULL;
    TRY(CALL(job, module_load, &native, image));
    *module = native;
    return RDMA_SUCCESS;
}

static void module_unload(int device, void *module)
{
    CALL_ON(UNHEARD, device, module_unload, module);
}

static rdma_status_t kernel_load(struct job *job, int device, void *module, const char *name,
                                 void **kernel)
{
    driver_kernel native = NULL;
    TRY(CALL_ON(job, device, kernel_load, &native, module, name));
    *kernel = native;
    return RDMA_SUCCESS;
}

static rdma_status_t launch(struct job *job, rdma_stream_t *stream, void *kernel,
                            const struct kernel_call *call)
{
    struct kernel_arguments arguments = {0};
    void *parameters[] = {&arguments};
    memcpy(arguments.value, call->value, sizeof arguments.value);
    for (size_t i = 0; i < call->buffers; i++)
        arguments.buffer[i] = (uintptr_t)call->buffer[i];
    return RUN_ON(job, stream, launch, kernel, (unsigned)groups_for(call, GROUP_SIZE), 1, 1,
                  GROUP_SIZE, 1, 1, 0, stream->native, parameters, NULL);
}

#define DRIVER_OPERATIONS                                                                          \
    .count = count_devices, .describe = describe, .finish = finish, .allocate = allocate,          \
    .release = release, .fill = fill, .stream_create = stream_create,                              \
    .stream_destroy = stream_destroy, .stream_finish = stream_finish,                              \
    .stream_query = stream_query, .stream_wait = stream_wait, .event_create = event_create,        \
    .event_destroy = event_destroy, .event_record = event_record, .event_finish = event_finish,    \
    .event_query = event_query, .module_unload = module_unload, .kernel_load = kernel_load,        \
    .launch = launch, .stream_check_capture = stream_check_capture

#endif
