#include "vendor.h"

#include <hip/hip_runtime_api.h>
#include <rdma_hip.h>

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(hipDeviceSynchronize) X(hipFree) X(hipGetDevice) X(hipGetDeviceCount) X(hipHostFree)         \
    X(hipHostMalloc) X(hipHostRegister) X(hipHostUnregister) X(hipIpcCloseMemHandle)               \
    X(hipIpcGetMemHandle) X(hipIpcOpenMemHandle)                                                   \
    X(hipMalloc) X(hipMallocAsync) X(hipMallocManaged) X(hipMemGetAddressRange) X(hipMemcpyAsync)  \
    X(hipPointerGetAttribute) X(hipPointerGetAttributes) X(hipSetDevice) X(hipStreamAddCallback)   \
    X(hipStreamCreateWithFlags) X(hipStreamDestroy) X(hipStreamSynchronize)                        \
    X(hipMemAddressReserve) X(hipMemAddressFree) X(hipMemCreate) X(hipMemRelease) X(hipMemMap)     \
    X(hipMemSetAccess) X(hipMemUnmap)
/* clang-format on */

static struct {
    CALLS(DECLARE)
} api;

static int start(void *library, int *devices)
{
    CALLS(BIND)
    return api.hipGetDeviceCount(devices);
}

static int current(void)
{
    int device;
    return api.hipGetDevice(&device) == hipSuccess ? device : -1;
}

static int select_device(int device)
{
    return api.hipSetDevice(device);
}

static int allocate(enum app_memory kind, size_t size, void **address)
{
    switch (kind) {
    case APP_MANAGED:
        return api.hipMallocManaged(address, size, hipMemAttachGlobal);
    case APP_POOL:
        return (int)(api.hipMallocAsync(address, size, NULL) ?: api.hipStreamSynchronize(NULL));
    case APP_PINNED:
        return api.hipHostMalloc(address, size, hipHostMallocPortable);
    default:
        return api.hipMalloc(address, size);
    }
}

static int release(enum app_memory kind, void *address)
{
    return (int)(api.hipDeviceSynchronize()
                     ?: (kind == APP_PINNED ? api.hipHostFree : api.hipFree)(address));
}

static int create_stream(void **stream)
{
    return api.hipStreamCreateWithFlags((hipStream_t *)stream, hipStreamNonBlocking);
}

static int destroy_stream(void *stream)
{
    return api.hipStreamDestroy(stream);
}

static int synchronize(void *stream)
{
    return api.hipStreamSynchronize(stream);
}

static int copy(void *stream, void *dst, const void *src, size_t size)
{
    return api.hipMemcpyAsync(dst, src, size, hipMemcpyDefault, stream);
}

static void run(hipStream_t stream, hipError_t status, void *data)
{
    (void)stream, (void)status;
    const struct callback *callback = data;
    callback->run(callback);
}

static int call_back(void *stream, const struct callback *callback)
{
    return api.hipStreamAddCallback(stream, run, (void *)callback, 0);
}

static rdma_status_t adopt(void *native, rdma_stream_t **stream)
{
    return rdma_hip_adopt_stream(native, stream);
}

static rdma_status_t native_of(rdma_stream_t *stream, void **native)
{
    return rdma_hip_stream(stream, (hipStream_t *)native);
}

/* Before HIP 6, pageable memory gives an error. */
static int classify(const void *address, bool *on_device)
{
    hipPointerAttribute_t facts = {0};
    const int code = api.hipPointerGetAttributes(&facts, address);
    *on_device = code == hipSuccess && facts.devicePointer && !facts.hostPointer;
    return code == hipErrorInvalidValue ? hipSuccess : code;
}

static int identify(const void *address, uint64_t *id)
{
    *id = 0;
    return api.hipPointerGetAttribute(id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, (void *)address);
}

static int range(const void *address, void **base, size_t *size)
{
    return api.hipMemGetAddressRange(base, size, (void *)address);
}

static int pin(void *address, size_t size)
{
    return api.hipHostRegister(address, size, 0);
}

static int unpin(void *address)
{
    return api.hipHostUnregister(address);
}

static int export_memory(struct ipc_handle *handle, void *address)
{
    return api.hipIpcGetMemHandle((hipIpcMemHandle_t *)handle, address);
}

static int open_memory(void **address, const struct ipc_handle *handle)
{
    return api.hipIpcOpenMemHandle(address, *(const hipIpcMemHandle_t *)handle,
                                   hipIpcMemLazyEnablePeerAccess);
}

static int close_memory(void *address)
{
    return api.hipIpcCloseMemHandle(address);
}

static int reserve(void **address, size_t size)
{
    return api.hipMemAddressReserve(address, size, 0, NULL, 0);
}

static int unreserve(void *address, size_t size)
{
    return api.hipMemAddressFree(address, size);
}

/* The mapping keeps the chunk. */
static int map(void *address)
{
    const hipMemLocation here = {.type = hipMemLocationTypeDevice, .id = current()};
    const hipMemAllocationProp kind = {.type = hipMemAllocationTypePinned, .location = here};
    const hipMemAccessDesc access = {.location = here, .flags = hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t chunk = NULL;
    return (int)(api.hipMemCreate(&chunk, APP_CHUNK, &kind, 0)
                 ?: api.hipMemMap(address, APP_CHUNK, 0, chunk, 0)
                 ?: api.hipMemSetAccess(address, APP_CHUNK, &access, 1)
                 ?: api.hipMemRelease(chunk));
}

static int unmap(void *address)
{
    return (int)(api.hipDeviceSynchronize() ?: api.hipMemUnmap(address, APP_CHUNK));
}

static const struct vendor_rules rules = {
    .classify = classify,
    .identify = identify,
    .range = range,
    .pin = pin,
    .unpin = unpin,
    .export_memory = export_memory,
    .open_memory = open_memory,
    .close_memory = close_memory,
    .reserve = reserve,
    .unreserve = unreserve,
    .map = map,
    .unmap = unmap,
};

const struct vendor hip_vendor = {
    "libamdhip64.so", start,       current, select_device, allocate, release,   create_stream,
    destroy_stream,   synchronize, copy,    call_back,     adopt,    native_of, &rules};
