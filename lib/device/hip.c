/* The HIP back end. Its structs change between major versions, so it loads only the runtime of the
 * headers' version. Kernels are compiled at run time, for whichever GPU is there. */
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ /* NOLINT(*-reserved-identifier,cert-dcl*): the headers ask for it */
#endif
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <dlfcn.h>
#include <stdlib.h>

#define HIP_ENTRIES(X)                                                                             \
    X(init, hipInit)                                                                               \
    X(error_text, hipGetErrorString)                                                               \
    X(last_error, hipGetLastError)                                                                 \
    X(device_count, hipGetDeviceCount)                                                             \
    X(device_get, hipDeviceGet)                                                                    \
    X(device_name, hipDeviceGetName)                                                               \
    X(device_finish, hipDeviceSynchronize)                                                         \
    X(current_get, hipGetDevice)                                                                   \
    X(current_set, hipSetDevice)                                                                   \
    X(alloc, hipMalloc)                                                                            \
    X(alloc_managed, hipMallocManaged)                                                             \
    X(alloc_pinned, hipHostMalloc)                                                                 \
    X(release, hipFree)                                                                            \
    X(release_pinned, hipHostFree)                                                                 \
    X(attributes, hipPointerGetAttributes)                                                         \
    X(attribute, hipPointerGetAttribute)                                                           \
    X(bounds, hipMemGetAddressRange)                                                               \
    X(copy, hipMemcpyAsync)                                                                        \
    X(copy_rows, hipMemcpy2DAsync)                                                                 \
    X(fill, hipMemsetD8Async)                                                                      \
    X(prefetch, hipMemPrefetchAsync)                                                               \
    X(priorities, hipDeviceGetStreamPriorityRange)                                                 \
    X(stream_create, hipStreamCreateWithPriority)                                                  \
    X(stream_destroy, hipStreamDestroy)                                                            \
    X(stream_finish, hipStreamSynchronize)                                                         \
    X(stream_query, hipStreamQuery)                                                                \
    X(stream_wait, hipStreamWaitEvent)                                                             \
    X(event_create, hipEventCreateWithFlags)                                                       \
    X(event_destroy, hipEventDestroy)                                                              \
    X(event_record, hipEventRecord)                                                                \
    X(event_finish, hipEventSynchronize)                                                           \
    X(event_query, hipEventQuery)                                                                  \
    X(module_load, hipModuleLoadData)                                                              \
    X(module_unload, hipModuleUnload)                                                              \
    X(kernel_load, hipModuleGetFunction)                                                           \
    X(launch, hipModuleLaunchKernel)                                                               \
    X(memory_export, hipIpcGetMemHandle)                                                           \
    X(memory_import, hipIpcOpenMemHandle)                                                          \
    X(memory_unmap, hipIpcCloseMemHandle)

#define COMPILER_ENTRIES(X)                                                                        \
    X(create, hiprtcCreateProgram)                                                                 \
    X(compile, hiprtcCompileProgram)                                                               \
    X(code_size, hiprtcGetCodeSize)                                                                \
    X(code, hiprtcGetCode)                                                                         \
    X(log_size, hiprtcGetProgramLogSize)                                                           \
    X(log, hiprtcGetProgramLog)                                                                    \
    X(destroy, hiprtcDestroyProgram)                                                               \
    X(error_text, hiprtcGetErrorString)

#define ENTRY_POINTER(entry, name) __typeof__(name) *(entry);
#define ENTRY_MEMBER(entry, name) const char *(entry);
#define ENTRY_NAME(entry, name) .entry = #name,
#define DRIVER_ROW(entry, name) {#name, &driver.entry},
#define COMPILER_ROW(entry, name) {#name, &compiler.entry},

static struct {
    HIP_ENTRIES(ENTRY_POINTER)
} driver;

static const struct {
    HIP_ENTRIES(ENTRY_MEMBER)
} names = {HIP_ENTRIES(ENTRY_NAME)};

static struct {
    COMPILER_ENTRIES(ENTRY_POINTER)
} compiler;

typedef hipError_t driver_result;
typedef hipDeviceptr_t driver_pointer;
typedef hipStream_t driver_stream;
typedef hipEvent_t driver_event;
typedef hipModule_t driver_module;
typedef hipFunction_t driver_kernel;
typedef hipIpcMemHandle_t driver_memory_handle;

#define DRIVER_SUCCESS hipSuccess
#define DRIVER_NO_MEMORY hipErrorOutOfMemory
#define DRIVER_BAD_DEVICE hipErrorInvalidDevice
#define DRIVER_NOT_READY hipErrorNotReady
#define DRIVER_UNSUPPORTED hipErrorNotSupported
#define DRIVER_HOST hipCpuDeviceId
#define DRIVER_NON_BLOCKING hipStreamNonBlocking
#define DRIVER_UNTIMED hipEventDisableTiming
#define DRIVER_ATTACH_GLOBAL hipMemAttachGlobal
#define DRIVER_PINNED (hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent)
#define DRIVER_ENABLE_PEERS hipIpcMemLazyEnablePeerAccess

#include "device/driver.h"
#include "device/driver_ipc.h"

#if HIP_VERSION_MAJOR < 6
#define MEMORY_TYPE memoryType
#else
#define MEMORY_TYPE type
#endif

#define QUOTE(text) #text
#define VERSIONED(name, major) name ".so." QUOTE(major)

struct row {
    const char *name;
    void *slot;
};

static void *runtime;

static const char *text_of(hipError_t result)
{
    return driver.error_text(result);
}

static void clear_error(void)
{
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

static rdma_status_t enter(struct job *job, int device, int *saved)
{
    TRY(CALL(job, current_get, saved));
    if (*saved != device)
        return make_current(job, device);
    *saved = -1;
    return RDMA_SUCCESS;
}

static void leave(int saved)
{
    if (saved >= 0)
        make_current(UNHEARD, saved);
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
    runtime = library;
    return bind_rows(job, library, rows, COUNT_OF(rows));
}

/* HIP 5 refuses the first question about host memory, and later versions answer it. */
static bool inspect(const void *address, struct device_allocation *allocation)
{
    hipPointerAttribute_t attributes = {0};
    hipDeviceptr_t base = NULL;
    size_t size = 0;
    uint64_t id = 0;
    if (driver.attributes(&attributes, address) != hipSuccess) {
        clear_error();
        return false;
    }
    if ((attributes.MEMORY_TYPE != hipMemoryTypeDevice && !attributes.isManaged) ||
        CALL(UNHEARD, bounds, &base, &size, pointer_to(address)))
        return false;
    /* With no id, the address has to serve, and then no peer may cache a mapping. */
    const bool has_id = !CALL(UNHEARD, attribute, &id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, base);
    *allocation = (struct device_allocation){
        .base = base,
        .size = size,
        .id = has_id ? id + 1 : (uintptr_t)base,
        .device = attributes.device,
        .managed = attributes.isManaged,
        .exportable = has_id && !attributes.isManaged,
    };
    return true;
}

static rdma_status_t copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                          size_t size)
{
    RETURN_ON(job, stream->device,
              CALL(job, copy, dst, src, size, hipMemcpyDefault, stream->native));
}

static rdma_status_t copy_rows(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                               size_t size, size_t rows, size_t pitch)
{
    RETURN_ON(
        job, stream->device,
        CALL(job, copy_rows, dst, pitch, src, pitch, size, rows, hipMemcpyDefault, stream->native));
}

/* The compiler has left the runtime for a library of its own. */
static rdma_status_t bind_compiler(struct job *job)
{
    static const struct row rows[] = {COMPILER_ENTRIES(COMPILER_ROW)};
    if (bind_rows(job, runtime, rows, COUNT_OF(rows)) == RDMA_SUCCESS)
        return RDMA_SUCCESS;
    void *library = dlopen(VERSIONED("libhiprtc", HIP_VERSION_MAJOR), RTLD_LAZY);
    if (!library)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "%s", dlerror());
    return bind_rows(job, library, rows, COUNT_OF(rows));
}

static rdma_status_t check_compiler(struct job *job, hiprtcProgram program, hiprtcResult result)
{
    if (result == HIPRTC_SUCCESS)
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
    RETURN_ON(job, device, load_module_here(job, module));
}

/* HIP's own calls to the profiler are deprecated, and fail. Its interprocess events are not used:
 * up to ROCm 7.2, a wait for one reads out of bounds from its 33rd record on, and a query can say
 * that it is complete too early. */
const struct backend rdmai_hip = {
    .id = RDMA_BACKEND_HIP,
    .name = "HIP",
    .library = VERSIONED("libamdhip64", HIP_VERSION_MAJOR),
    .mpi_queries = {"MPIX_Query_hip_support", "MPIX_Query_rocm_support"},
    .always_current = true,
    .bind = bind_entries,
    .current = current_device,
    .make_current = make_current,
    .inspect = inspect,
    .copy = copy,
    .copy_rows = copy_rows,
    .module_load = module_load,
    DRIVER_OPERATIONS,
    DRIVER_IPC_OPERATIONS,
};
