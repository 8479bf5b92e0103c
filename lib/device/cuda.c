/* The CUDA back end, on the driver's interface and each device's primary context. The CUDA runtime
 * uses that context too, so the application's streams and memory are ours to use. */
#include "device/cuda_driver.h"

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
typedef CUevent driver_event;
typedef CUmodule driver_module;
typedef CUfunction driver_kernel;
typedef CUipcMemHandle driver_memory_handle;

#include "device/driver.h"
#include "device/driver_ipc.h"

/* Of the open devices. They are retained and released, never reset. */
static CUcontext primaries[DEVICES_MAX];

static const char *text_of(CUresult result)
{
    const char *text = NULL;
    driver.error_text(result, &text);
    return text ? text : "unknown CUDA error";
}

/* The driver keeps no last error. */
static void clear_error(void)
{
}

static rdma_status_t enter(struct job *job, int device, int *saved)
{
    *saved = 0; /* the driver keeps a stack */
    return CALL(job, context_push, primaries[device]);
}

static void leave(int saved)
{
    (void)saved;
    CUcontext ours = NULL;
    driver.context_pop(&ours);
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
    TRY(CALL(job, device_get, &handle, device));
    return CALL(job, primary_retain, &primaries[device], handle);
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

static rdma_status_t profile(struct job *job, int device, bool on)
{
    RETURN_ON(job, device,
              on ? check(job, names.profiler_start, driver.profiler_start())
                 : check(job, names.profiler_stop, driver.profiler_stop()));
}

/* The plural call succeeds on host memory, and needs no context. */
static bool inspect(const void *address, struct device_allocation *allocation)
{
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    unsigned long long id = 0;
    int device = 0;
    CUdeviceptr base = 0;
    size_t size = 0;
    CUpointer_attribute questions[] = {CUDA_ASK_TYPE, CUDA_ASK_MANAGED, CUDA_ASK_EXPORTABLE,
                                       CUDA_ASK_ID,   CUDA_ASK_DEVICE,  CUDA_ASK_BASE,
                                       CUDA_ASK_SIZE};
    void *answers[] = {&type, &managed, &exportable, &id, &device, &base, &size};
    if (driver.attributes(COUNT_OF(questions), questions, answers, pointer_to(address)) ||
        (type != CUDA_ON_DEVICE && !managed))
        return false;
    *allocation = (struct device_allocation){
        .base = (char *)(uintptr_t)base,
        .size = size,
        .id = id + 1,
        .device = device,
        .managed = managed,
        .exportable = exportable && !managed,
    };
    return true;
}

static rdma_status_t copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                          size_t size)
{
    RETURN_ON(job, stream->device,
              CALL(job, copy, pointer_to(dst), pointer_to(src), size, stream->native));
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
    RETURN_ON(job, stream->device, CALL(job, copy_rows, &box, stream->native));
}

static rdma_status_t module_load(struct job *job, int device, void **module)
{
    if (!rdmai_module_ptx[0])
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "librdma was built without clang and nvcc");
    RETURN_ON(job, device, load_image(job, rdmai_module_ptx, module));
}

_Static_assert(sizeof(CUipcEventHandle) == sizeof(CUipcMemHandle), "a ticket holds either");

static rdma_status_t export_event_here(struct job *job, rdma_event_t *event,
                                       struct device_ticket *ticket)
{
    CUipcEventHandle handle = {0};
    TRY(create_event_here(job, event, DRIVER_INTERPROCESS));
    const rdma_status_t status = CALL(job, event_export, &handle, event->native);
    if (status)
        event_destroy(event);
    memcpy(ticket->handle, &handle, sizeof handle);
    return status;
}

static rdma_status_t event_export(struct job *job, rdma_event_t *event,
                                  struct device_ticket *ticket)
{
    RETURN_ON(job, event->device, export_event_here(job, event, ticket));
}

static rdma_status_t import_event_here(struct job *job, rdma_event_t *event,
                                       const struct device_ticket *ticket)
{
    CUevent native = NULL;
    CUipcEventHandle handle;
    memcpy(&handle, ticket->handle, sizeof handle);
    TRY(CALL(job, event_import, &native, handle));
    event->native = native;
    return RDMA_SUCCESS;
}

static rdma_status_t event_import(struct job *job, rdma_event_t *event,
                                  const struct device_ticket *ticket)
{
    RETURN_ON(job, event->device, import_event_here(job, event, ticket));
}

const struct backend rdmai_cuda = {
    .id = RDMA_BACKEND_CUDA,
    .name = "CUDA",
    .library = "libcuda.so.1",
    .mpi_queries = {"MPIX_Query_cuda_support"},
    .bind = bind_entries,
    .current = current_device,
    .make_current = make_current,
    .open = open_device,
    .close = close_device,
    .profile = profile,
    .inspect = inspect,
    .copy = copy,
    .copy_rows = copy_rows,
    .module_load = module_load,
    .event_export = event_export,
    .event_import = event_import,
    DRIVER_OPERATIONS,
    DRIVER_IPC_OPERATIONS,
};
