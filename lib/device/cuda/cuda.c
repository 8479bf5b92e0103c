/* The CUDA back end, on the driver's interface and each device's primary context. The CUDA runtime
 * uses that context too, so the application's streams and memory are ours to use. Others,
 * such as GCC's libgomp, make a context of their own, whose work we must wait for as well. */
#include "device/cuda/cuda_driver.h"

#define ENTRY_POINTER(entry, name, version, ...) CUresult (*(entry))(__VA_ARGS__);
#define ENTRY_MEMBER(entry, ...) const char *(entry);
#define ENTRY_NAME(entry, name, ...) .entry = #name,
#define ENTRY_ROW(entry, name, version, ...) {#name, version, &driver.entry},

static struct {
    CUDA_ENTRIES(ENTRY_POINTER)
} driver;

static const struct {
    CUDA_ENTRIES(ENTRY_MEMBER)
} names = {CUDA_ENTRIES(ENTRY_NAME)};

typedef CUresult driver_result;
typedef CUdeviceptr driver_pointer;
typedef CUstream driver_stream;
typedef CUstreamCaptureStatus driver_capture;
typedef CUstreamCaptureMode driver_capture_mode;
typedef CUevent driver_event;
typedef CUmodule driver_module;
typedef CUfunction driver_kernel;
typedef CUipcMemHandle driver_memory_handle;

#include "device/driver.h"
#include "device/driver_ipc.h"

/* The primary contexts of the open devices. They are retained and released, never reset. */
static _Atomic(CUcontext) primaries[DEVICES_MAX];

/* The other contexts whose memory we have seen. The driver can neither keep one alive nor report
 * its end. So each has a witness: an address that the driver attributes to it only while it lives.
 */
static struct {
    pthread_mutex_t lock;
    size_t count;
    struct foreign_context {
        CUcontext context;
        const void *witness;
    } items[DEVICES_MAX];
} foreign = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const char *text_of(CUresult result)
{
    const char *text = NULL;
    driver.error_text(result, &text);
    return text ? text : "unknown CUDA error";
}

/* The driver keeps no last error. */
static void clear_error(CUresult result)
{
    (void)result;
}

static _Thread_local struct {
    CUcontext last_seen; /* the thread's context, when it was last asked for */
    bool pushed;
} thread;

static bool was_last_seen(int device, void *context)
{
    return thread.last_seen == (context ? context : primaries[device]);
}

static bool may_skip_entering(int device, void *context, bool runs)
{
    (void)runs;
    return was_last_seen(device, context);
}

static bool was_elsewhere(int device, void *context)
{
    return driver.context_get(&thread.last_seen) || !was_last_seen(device, context);
}

static rdma_status_t enter(struct job *job, int device, void *context)
{
    thread.pushed = was_elsewhere(device, context);
    return thread.pushed ? CALL(job, context_push, context ? context : primaries[device])
                         : RDMA_SUCCESS;
}

static rdma_status_t leave(rdma_status_t status)
{
    CUcontext ours = NULL;
    if (thread.pushed)
        driver.context_pop(&ours);
    return status;
}

/* A plain symbol is whichever version came first, and a newer one may have other parameters. */
static rdma_status_t bind_entries(struct job *job, void *library)
{
    static const struct {
        const char *name;
        int version;
        void *slot;
    } rows[] = {CUDA_ENTRIES(ENTRY_ROW)};
    cuda_look_up look_up = NULL;
    if (rdmai_bind_symbol(job, library, "cuGetProcAddress", &look_up))
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "the library is no driver of CUDA 11.3 or later");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        void *entry = NULL;
        const CUresult result = look_up(rows[i].name, &entry, rows[i].version, CUDA_LEGACY_STREAM);
        if (result == CUDA_IS_STUB)
            return FAIL(job, RDMA_ERR_UNSUPPORTED,
                        "the library is the toolkit's stub; take it off LD_LIBRARY_PATH");
        if (result != DRIVER_SUCCESS || !entry)
            return FAIL(job, RDMA_ERR_UNSUPPORTED, "the driver gives no %s (error %u)",
                        rows[i].name, result);
        memcpy(rows[i].slot, &entry, sizeof entry);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t open_device(struct job *job, int device)
{
    CUdevice handle = 0;
    CUcontext primary = NULL;
    TRY(CALL(job, device_get, &handle, device));
    TRY(CALL(job, primary_retain, &primary, handle));
    primaries[device] = primary;
    return RDMA_SUCCESS;
}

static void close_device(int device)
{
    CUdevice handle = 0;
    CUcontext current = NULL;
    unsigned flags = 0;
    int active = 1;
    driver.device_get(&handle, device);
    driver.context_get(&current);
    driver.primary_release(handle);
    driver.primary_state(handle, &flags, &active);
    if (!active && current == primaries[device]) /* ours was the last reference */
        driver.context_set(NULL);
    primaries[device] = NULL;
}

static int current_device(void)
{
    CUcontext context = NULL;
    CUdevice current = 0;
    int count = 0;
    if (driver.context_get(&context) || !context || driver.context_device(&current) ||
        driver.device_count(&count))
        return -1;
    for (int device = 0; device < count; device++) {
        CUdevice handle = 0;
        if (driver.device_get(&handle, device) == DRIVER_SUCCESS && handle == current)
            return device;
    }
    return -1;
}

static rdma_status_t make_current(struct job *job, int device)
{
    return CALL(job, context_set, primaries[device]);
}

static void *foreign_context(int device)
{
    CUcontext context = NULL;
    if (current_device() != device || driver.context_get(&context))
        return NULL;
    return context == primaries[device] ? NULL : context;
}

static void note_foreign(CUcontext context, const void *witness)
{
    pthread_mutex_lock(&foreign.lock);
    size_t i = 0;
    while (i < foreign.count && i + 1 < DEVICES_MAX && foreign.items[i].context != context)
        i++;
    foreign.items[i] = (struct foreign_context){context, witness};
    foreign.count = max_size(foreign.count, i + 1);
    pthread_mutex_unlock(&foreign.lock);
}

/* Gives the foreign contexts that are alive, and forgets the others. */
static size_t list_foreign(CUcontext *contexts)
{
    size_t count = 0;
    pthread_mutex_lock(&foreign.lock);
    for (size_t i = 0; i < foreign.count; i++) {
        const struct foreign_context item = foreign.items[i];
        CUcontext owner = NULL;
        driver.attributes(1, &(CUpointer_attribute){(CUpointer_attribute)CUDA_ASK_CONTEXT},
                          (void *[]){&owner}, pointer_to(item.witness));
        if (owner == item.context) {
            contexts[count] = owner;
            foreign.items[count++] = item;
        }
    }
    foreign.count = count;
    pthread_mutex_unlock(&foreign.lock);
    return count;
}

static rdma_status_t finish_context(struct job *job, CUcontext context)
{
    return IN_CONTEXT(job, 0, context, finish_here(job));
}

/* Does not start a primary context that nobody uses, and then leaves `*primary` alone. */
static rdma_status_t finish_if_active(struct job *job, int device, CUcontext *primary)
{
    CUdevice handle = 0;
    unsigned flags = 0;
    int active = 0;
    if (driver.device_get(&handle, device) || driver.primary_state(handle, &flags, &active) ||
        !active)
        return RDMA_SUCCESS;
    TRY(CALL(job, primary_retain, primary, handle));
    const rdma_status_t status = finish_context(job, *primary);
    driver.primary_release(handle);
    return status;
}

static bool is_among(CUcontext context, const CUcontext *contexts, size_t count)
{
    while (count > 0 && contexts[count - 1] != context)
        count--;
    return count > 0;
}

/* Waits for the active primary contexts, the foreign ones, and the thread's. */
static rdma_status_t finish_others(struct job *job, uint64_t open)
{
    CUcontext contexts[2 * DEVICES_MAX + 1];
    CUdevice current = 0;
    int devices = 0;
    if (driver.device_count(&devices)) /* nobody has started the driver */
        return RDMA_SUCCESS;
    size_t count = 0;
    for (int device = 0; device < devices && device < DEVICES_MAX; device++, count++) {
        contexts[count] = open >> device & 1 ? primaries[device] : NULL;
        if (!contexts[count])
            TRY(finish_if_active(job, device, &contexts[count]));
    }
    const size_t finished = count;
    count += list_foreign(contexts + count);
    if (!driver.context_device(&current) && !driver.context_get(&contexts[count]))
        count++;
    for (size_t i = finished; i < count; i++) {
        if (!is_among(contexts[i], contexts, i))
            TRY(finish_context(job, contexts[i]));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t profile(struct job *job, int device, bool on)
{
    return ON_DEVICE(job, device,
                     on ? check(job, names.profiler_start, driver.profiler_start())
                        : check(job, names.profiler_stop, driver.profiler_stop()));
}

/* cuPointerGetAttributes, unlike the call for one, accepts host memory and needs no context. */
static bool inspect(const void *address, struct device_allocation *allocation)
{
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    unsigned long long id = 0;
    int device = 0;
    CUdeviceptr base = 0;
    size_t size = 0;
    CUcontext context = NULL;
    CUpointer_attribute questions[] = {CUDA_ASK_TYPE, CUDA_ASK_MANAGED, CUDA_ASK_EXPORTABLE,
                                       CUDA_ASK_ID,   CUDA_ASK_DEVICE,  CUDA_ASK_BASE,
                                       CUDA_ASK_SIZE, CUDA_ASK_CONTEXT};
    void *answers[] = {&type, &managed, &exportable, &id, &device, &base, &size, &context};
    if (driver.attributes(COUNT_OF(questions), questions, answers, pointer_to(address)))
        return false;
    const bool is_foreign =
        context && ((unsigned)device >= DEVICES_MAX || context != primaries[device]);
    if (is_foreign)
        note_foreign(context, address);
    if (type != CUDA_ON_DEVICE && !managed)
        return false;
    *allocation = (struct device_allocation){
        .base = (char *)(uintptr_t)base,
        .size = size,
        .id = id + 1,
        .device = device,
        .managed = managed,
        .exportable = !managed, /* some drivers deny it wrongly */
        .maybe_chunk = !exportable && !managed,
        .foreign = is_foreign,
    };
    return true;
}

static bool is_mapped(const void *address)
{
    unsigned mapped = 1; /* unless the driver says otherwise */
    driver.attributes(1, &(CUpointer_attribute){(CUpointer_attribute)CUDA_ASK_MAPPED},
                      (void *[]){&mapped}, pointer_to(address));
    return mapped;
}

/* The range of virtual memory is all that is reserved. cuMemGetAddressRange gives the chunk, but
 * needs a context. Where it fails for an address that is mapped, the range has to serve. */
static bool narrow_to_chunk(const void *address, struct device_allocation *allocation)
{
    const int device = allocation->device;
    CUdeviceptr base = 0;
    size_t size = 0;
    if ((unsigned)device >= DEVICES_MAX || !primaries[device])
        return is_mapped(address);
    if ((!was_last_seen(device, NULL) || driver.bounds(&base, &size, pointer_to(address))) &&
        CALL_ON(UNHEARD, device, bounds, &base, &size, pointer_to(address)))
        return is_mapped(address);
    allocation->base = (char *)(uintptr_t)base;
    allocation->size = size;
    return true;
}

static CUresult open_memory(CUdeviceptr *start, CUipcMemHandle handle)
{
    return driver.memory_import(start, handle, CUDA_ENABLE_PEERS);
}

static rdma_status_t copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                          size_t size)
{
    return RUN_ON(job, stream, copy, pointer_to(dst), pointer_to(src), size, stream->native);
}

static rdma_status_t copy_rows(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                               size_t size, size_t rows, size_t pitch)
{
    struct device_allocation allocation;
    const bool to_device = inspect(dst, &allocation);
    const bool from_device = inspect(src, &allocation);
    const CUDA_MEMCPY2D box = {
        .srcMemoryType = from_device ? CUDA_ON_DEVICE : CUDA_ON_HOST,
        .srcHost = src,
        .srcDevice = pointer_to(src),
        .srcPitch = pitch,
        .dstMemoryType = to_device ? CUDA_ON_DEVICE : CUDA_ON_HOST,
        .dstHost = dst,
        .dstDevice = pointer_to(dst),
        .dstPitch = pitch,
        .WidthInBytes = size,
        .Height = rows,
    };
    return CALL_AT(job, stream, copy_rows, &box, stream->native);
}

static rdma_status_t module_load(struct job *job, int device, void **module)
{
    if (!rdmai_module_ptx[0])
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "librdma was built without clang and nvcc");
    return ON_DEVICE(job, device, load_image(job, rdmai_module_ptx, module));
}

_Static_assert(sizeof(CUipcEventHandle) == sizeof(CUipcMemHandle), "a device_handle holds either");

static rdma_status_t event_export(struct job *job, rdma_event_t *event, struct device_handle *ipc)
{
    CUipcEventHandle handle = {0};
    TRY(create_event(job, event, DRIVER_INTERPROCESS));
    const rdma_status_t status = CALL_AT(job, event, event_export, &handle, event->native);
    if (status)
        event_destroy(event);
    memcpy(ipc->handle, &handle, sizeof handle);
    return status;
}

static rdma_status_t event_import(struct job *job, rdma_event_t *event,
                                  const struct device_handle *ipc)
{
    CUevent native = NULL;
    CUipcEventHandle handle;
    memcpy(&handle, ipc->handle, sizeof handle);
    TRY(CALL_AT(job, event, event_import, &native, handle));
    event->native = native;
    return RDMA_SUCCESS;
}

const struct backend rdmai_cuda = {
    .id = RDMA_BACKEND_CUDA,
    .name = "CUDA",
    .libraries = {"libcuda.so.1"},
    .mpi_queries = {"MPIX_Query_cuda_support"},
    .mpi_gpu_type = 0,
    .bind = bind_entries,
    .current = current_device,
    .make_current = make_current,
    .open = open_device,
    .close = close_device,
    .finish_others = finish_others,
    .foreign_context = foreign_context,
    .profile = profile,
    .inspect = inspect,
    .narrow_to_chunk = narrow_to_chunk,
    .copy = copy,
    .copy_rows = copy_rows,
    .module_load = module_load,
    .event_export = event_export,
    .event_import = event_import,
    .prefetch = prefetch,
    .memory_export = memory_export,
    .memory_import = memory_import,
    .memory_unmap = memory_unmap,
    DRIVER_OPERATIONS,
};
