/* The HIP back end. Kernels are compiled at run time, for whichever GPU is there. */
#include "device/hip/hip_runtime.h"
#include "device/hip/hsa.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define ENTRY_POINTER(entry, name, result, ...) result (*(entry))(__VA_ARGS__);
#define ENTRY_MEMBER(entry, ...) const char *(entry);
#define ENTRY_NAME(entry, name, ...) .entry = #name,
#define DRIVER_ROW(entry, name, ...) {#name, &driver.entry},
#define COMPILER_ROW(entry, name, ...) {#name, &compiler.entry},

static struct {
    HIP_ENTRIES(ENTRY_POINTER)
    HIP_EXTRA_ENTRIES(ENTRY_POINTER)
} driver;

static const struct {
    HIP_ENTRIES(ENTRY_MEMBER)
    HIP_EXTRA_ENTRIES(ENTRY_MEMBER)
} names = {HIP_ENTRIES(ENTRY_NAME) HIP_EXTRA_ENTRIES(ENTRY_NAME)};

static struct {
    HIP_COMPILER_ENTRIES(ENTRY_POINTER)
} compiler;

typedef hipError_t driver_result;
typedef void *driver_pointer;
typedef hipStream_t driver_stream;
typedef hipStreamCaptureStatus driver_capture;
typedef hipStreamCaptureMode driver_capture_mode;
typedef hipEvent_t driver_event;
typedef hipModule_t driver_module;
typedef hipFunction_t driver_kernel;
typedef hipIpcMemHandle_t driver_memory_handle;

#include "device/driver.h"
#include "device/driver_ipc.h"

struct row {
    const char *name;
    void *slot;
};

static void *runtime;
static hsa_system_query ask_hsa; /* or NULL */
static atomic_bool started;
static atomic_int major; /* 0 until it is known */

/* Every call of HIP's starts it, after which the process cannot fork. Until HSA has started below
 * it, there is no memory or work on a device to ask about. */
static bool may_have_started(void)
{
    uint16_t version = 0;
    if (!started && (!ask_hsa || ask_hsa(HSA_ASK_VERSION, &version) != HSA_NOT_STARTED))
        started = true;
    return started;
}

static int major_version(void)
{
    int version = 0;
    if (!major && driver.version && driver.version(&version) == DRIVER_SUCCESS)
        major = version / 10000000;
    return major;
}

static const char *text_of(hipError_t result)
{
    return driver.error_text(result);
}

/* Before HIP 7 a poll replaces the last error, and since then it does not. A peek tells which. */
static void clear_error(hipError_t result)
{
    if (driver.peek_error() == result)
        (void)driver.last_error();
}

static int current_device(void)
{
    int device = -1;
    return CALL(UNHEARD, current_get, &device) ? -1 : device;
}

static rdma_status_t make_current(struct job *job, int device)
{
    return CALL(job, current_set, device);
}

/* The device that `leave` makes current again, or -1 if `enter` changed nothing. */
static _Thread_local int callers_device;

static rdma_status_t enter(struct job *job, int device, void *context)
{
    (void)context;
    TRY(CALL(job, current_get, &callers_device));
    if (callers_device != device)
        return make_current(job, device);
    callers_device = -1;
    return RDMA_SUCCESS;
}

/* The calls on streams and events work from any device. A launch does not, and its refusal would
 * take the place of the application's pending error. */
static bool may_skip_entering(int device, void *context, bool runs)
{
    (void)device, (void)context;
    return !runs;
}

static bool was_elsewhere(int device, void *context)
{
    (void)device, (void)context;
    return false;
}

static rdma_status_t leave(rdma_status_t status)
{
    if (callers_device >= 0)
        make_current(UNHEARD, callers_device);
    return status;
}

/* HIP does not tell which other devices the application uses. */
static rdma_status_t finish_others(struct job *job, uint64_t open)
{
    const int device = may_have_started() ? current_device() : -1;
    return device < 0 || (device < DEVICES_MAX && open >> device & 1) ? RDMA_SUCCESS
                                                                      : finish_here(job);
}

static rdma_status_t bind_rows(struct job *job, void *library, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(rdmai_bind_symbol(job, library, rows[i].name, rows[i].slot));
    return RDMA_SUCCESS;
}

static rdma_status_t bind_entries(struct job *job, void *library)
{
    static const struct row rows[] = {HIP_ENTRIES(DRIVER_ROW)};
    static const struct row extras[] = {HIP_EXTRA_ENTRIES(DRIVER_ROW)};
    runtime = library;
    started = false;
    major = 0;
    memset(&driver, 0, sizeof driver);
    if (rdmai_bind_symbol(UNHEARD, library, "hsa_system_get_info", &ask_hsa))
        ask_hsa = NULL;
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        bind_rows(UNHEARD, library, &extras[i], 1);
    return bind_rows(job, library, rows, COUNT_OF(rows));
}

/* The flag for peer access was 0 until some release of HIP 5, and each refuses the other value. */
static hipError_t open_memory(void **start, hipIpcMemHandle_t handle)
{
    const hipError_t result = driver.memory_import(start, handle, major_version() > 5);
    if (result != HIP_BAD_VALUE || major_version() > 5)
        return result;
    clear_error(result);
    return driver.memory_import(start, handle, 1);
}

/* HIP describes all that it did not allocate itself as one object, its arena, on device 0. That is
 * what OpenMP has from HSA, and where the GPU can fault pages in, host memory as well. */
static bool inspect_arena(const void *address, struct device_allocation *allocation)
{
    struct hsa_allocation found = {(char *)address, UINTPTR_MAX - (uintptr_t)address, ""};
    const enum hsa_answer answer = rdmai_hsa_inspect(runtime, address, &found);
    int device = 0;
    if (answer == HSA_ON_HOST)
        return false;
    if (answer == HSA_NO_ANSWER || !driver.device_at ||
        CALL(UNHEARD, device_at, &device, found.pci_address))
        device = current_device();
    *allocation = (struct device_allocation){
        .base = found.base,
        .size = found.size,
        .id = (uintptr_t)found.base,
        .device = device,
        .unbounded = answer == HSA_NO_ANSWER,
    };
    return true;
}

/* For host memory, hipPointerGetAttributes fails in HIP 5 and gives no pointer in later versions.
 * In all of them, device memory has a device pointer and no host pointer. */
static bool inspect(const void *address, struct device_allocation *allocation)
{
    hipPointerAttribute_t attributes = {0};
    void *base = NULL;
    size_t size = 0;
    uint64_t id = 0;
    if (!may_have_started())
        return false;
    const hipError_t result = driver.attributes(&attributes, address);
    if (result != DRIVER_SUCCESS) {
        clear_error(result);
        return false;
    }
    const bool on_device = attributes.devicePointer && !attributes.hostPointer;
    if (!on_device && !attributes.isManaged)
        return false;
    if (CALL(UNHEARD, bounds, &base, &size, pointer_to(address)))
        return false;
    if (size > PTRDIFF_MAX)
        return inspect_arena(address, allocation);
    /* With no id, the address has to serve, and then no peer may cache a mapping. */
    const bool has_id = !CALL(UNHEARD, attribute, &id, HIP_ASK_ID, base);
    *allocation = (struct device_allocation){
        .base = base,
        .size = size,
        .id = has_id ? id + 1 : (uintptr_t)base,
        .device = attributes.device,
        .managed = attributes.isManaged,
        .exportable = has_id && !attributes.isManaged,
        .maybe_chunk = !attributes.isManaged,
    };
    return true;
}

/* HIP describes a chunk as it does any allocation, but only a chunk has rights of access. A runtime
 * that cannot say gets the benefit of the doubt. */
static bool is_chunk(const struct device_allocation *allocation)
{
    const hipMemLocation location = {.type = (unsigned)HIP_ON_DEVICE, .id = allocation->device};
    unsigned long long rights = 0;
    if (!driver.chunk_access)
        return true;
    const hipError_t result = driver.chunk_access(&rights, &location, allocation->base);
    check(UNHEARD, names.chunk_access, result);
    return (int)result != HIP_BAD_VALUE;
}

/* All memory in HIP's arena has the id 0, which therefore confirms nothing. */
static bool confirms(const void *address, uint64_t id)
{
    uint64_t found = 0;
    return !CALL(UNHEARD, attribute, &found, HIP_ASK_ID, (void *)address) && found != 0 &&
           found + 1 == id;
}

static rdma_status_t copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                          size_t size)
{
    return CALL_AT(job, stream, copy, dst, src, size, HIP_ANY_DIRECTION, stream->native);
}

static rdma_status_t copy_rows(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                               size_t size, size_t rows, size_t pitch)
{
    return CALL_AT(job, stream, copy_rows, dst, pitch, src, pitch, size, rows, HIP_ANY_DIRECTION,
                   stream->native);
}

/* In later versions of HIP, the compiler is a library of its own. */
static rdma_status_t bind_compiler(struct job *job)
{
    static const struct row rows[] = {HIP_COMPILER_ENTRIES(COMPILER_ROW)};
    if (bind_rows(job, runtime, rows, COUNT_OF(rows)) == RDMA_SUCCESS)
        return RDMA_SUCCESS;
    char name[32];
    snprintf(name, sizeof name, "libhiprtc.so.%d", major_version());
    void *library = dlopen(name, RTLD_LAZY);
    if (!library)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "%s", dlerror());
    return bind_rows(job, library, rows, COUNT_OF(rows));
}

static rdma_status_t check_compiler(struct job *job, hiprtcProgram program, hiprtcResult result)
{
    if (result == HIP_COMPILED)
        return RDMA_SUCCESS;
    size_t size = 0;
    char *log = program && !compiler.log_size(program, &size) ? calloc(size + 1, 1) : NULL;
    if (log)
        compiler.log(program, log);
    rdmai_set_cause(job, "hiprtc failed: %s %s", compiler.error_text(result), log ? log : "");
    free(log);
    return RDMA_ERR_DEVICE;
}

/* For the current device. */
static rdma_status_t compile_and_load(struct job *job, hiprtcProgram program, void **module)
{
    const char *options[] = {"-O3", "-ffp-contract=off"};
    size_t size = 0;
    TRY(check_compiler(job, program, compiler.compile(program, COUNT_OF(options), options)));
    TRY(check_compiler(job, program, compiler.code_size(program, &size)));
    char *code = malloc(size);
    if (!code)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no host memory for the kernels");
    rdma_status_t status = check_compiler(job, program, compiler.code(program, code));
    if (!status)
        status = load_image(job, code, module);
    free(code);
    return status;
}

static rdma_status_t load_module_here(struct job *job, void **module)
{
    hiprtcProgram program = NULL;
    const char *text = (const char *)rdmai_module_text;
    TRY(check_compiler(job, NULL, compiler.create(&program, text, "rdma.hip", 0, NULL, NULL)));
    const rdma_status_t status = compile_and_load(job, program, module);
    compiler.destroy(&program);
    return status;
}

static rdma_status_t module_load(struct job *job, int device, void **module)
{
    TRY(bind_compiler(job));
    return ON_DEVICE(job, device, load_module_here(job, module));
}

/* A step that the library can do without, so that its call succeeds even if the step fails. */
struct attempt {
    enum { EXPORT, IMPORT, LOAD, PREFETCH } kind;
    struct job *job;
    int device;
    struct device_handle *own;
    const struct device_handle *peers;
    void **result;
    rdma_stream_t *stream;
    const void *address;
    size_t size;
    rdma_memory_t where;
    rdma_status_t status;
};

static void *run_attempt(void *data)
{
    struct attempt *it = data;
    if (it->kind == EXPORT)
        it->status = memory_export(it->job, it->device, it->own);
    else if (it->kind == IMPORT)
        it->status = memory_import(it->job, it->device, it->peers, it->result);
    else if (it->kind == LOAD)
        it->status = module_load(it->job, it->device, it->result);
    else
        it->status = prefetch(it->job, it->stream, it->address, it->size, it->where);
    return NULL;
}

/* A failure would replace an error that the application has yet to fetch, and no call puts one
 * back. Each thread has its own, so in that rare case another makes the attempt. */
static rdma_status_t attempt(struct attempt it)
{
    pthread_t thread;
    if (driver.peek_error() != DRIVER_SUCCESS && !pthread_create(&thread, NULL, run_attempt, &it))
        pthread_join(thread, NULL);
    else
        run_attempt(&it);
    return it.status;
}

static rdma_status_t try_export(struct job *job, int device, struct device_handle *ipc)
{
    return attempt((struct attempt){EXPORT, job, device, .own = ipc});
}

static rdma_status_t try_import(struct job *job, int device, const struct device_handle *ipc,
                                void **base)
{
    return attempt((struct attempt){IMPORT, job, device, .peers = ipc, .result = base});
}

static rdma_status_t try_load(struct job *job, int device, void **module)
{
    return attempt((struct attempt){LOAD, job, device, .result = module});
}

static rdma_status_t try_prefetch(struct job *job, rdma_stream_t *stream, const void *address,
                                  size_t size, rdma_memory_t where)
{
    return attempt((struct attempt){PREFETCH, job, .stream = stream, .address = address,
                                    .size = size, .where = where});
}

/* HIP's own calls to the profiler are deprecated, and fail. Its interprocess events are not used:
 * up to ROCm 7.2, a wait for one reads out of bounds from its 33rd record on, and a query can say
 * that it is complete too early. */
const struct backend rdmai_hip = {
    .id = RDMA_BACKEND_HIP,
    .name = "HIP",
    .libraries = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"},
    .stem = "libamdhip64",
    .base = &rdmai_hsa,
    .mpi_queries = {"MPIX_Query_hip_support", "MPIX_Query_rocm_support"},
    .mpi_gpu_type = 2,
    .always_current = true,
    .bind = bind_entries,
    .current = current_device,
    .make_current = make_current,
    .finish_others = finish_others,
    .inspect = inspect,
    .is_chunk = is_chunk,
    .confirms = confirms,
    .copy = copy,
    .copy_rows = copy_rows,
    .prefetch = try_prefetch,
    .module_load = try_load,
    .memory_export = try_export,
    .memory_import = try_import,
    .memory_unmap = memory_unmap,
    DRIVER_OPERATIONS,
};
