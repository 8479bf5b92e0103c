#include "vendor.h"

#include <cuda.h>
#include <rdma_cuda.h>

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(cuCtxGetDevice) X(cuCtxSetCurrent) X(cuCtxSynchronize) X(cuDeviceGetCount)                   \
    X(cuDevicePrimaryCtxRetain) X(cuEventCreate) X(cuEventDestroy) X(cuEventQuery)                 \
    X(cuEventRecord) X(cuInit) X(cuIpcCloseMemHandle) X(cuIpcGetEventHandle) X(cuIpcGetMemHandle)  \
    X(cuIpcOpenEventHandle) X(cuIpcOpenMemHandle) X(cuLaunchHostFunc) X(cuMemAlloc)                \
    X(cuMemAllocAsync) X(cuMemAllocManaged) X(cuMemFree) X(cuMemFreeHost) X(cuMemGetAddressRange)  \
    X(cuMemHostAlloc) X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemcpyAsync)                 \
    X(cuPointerGetAttribute) X(cuPointerGetAttributes) X(cuStreamCreate) X(cuStreamDestroy)        \
    X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuMemAddressReserve) X(cuMemAddressFree)         \
    X(cuMemCreate) X(cuMemRelease) X(cuMemMap) X(cuMemSetAccess) X(cuMemUnmap)
/* clang-format on */

static struct {
    CALLS(DECLARE)
} api;

static int start(void *library, int *devices)
{
    CALLS(BIND)
    return (int)(api.cuInit(0) ?: api.cuDeviceGetCount(devices));
}

static int current(void)
{
    CUdevice device;
    return api.cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : -1;
}

/* As the CUDA runtime does, this never releases the context. */
static int select_device(int device)
{
    CUcontext context = NULL;
    return (int)(api.cuDevicePrimaryCtxRetain(&context, device) ?: api.cuCtxSetCurrent(context));
}

static int allocate(enum app_memory kind, size_t size, void **address)
{
    CUdeviceptr *pointer = (CUdeviceptr *)address;
    switch (kind) {
    case APP_MANAGED:
        return api.cuMemAllocManaged(pointer, size, CU_MEM_ATTACH_GLOBAL);
    case APP_POOL:
        return (int)(api.cuMemAllocAsync(pointer, size, NULL) ?: api.cuStreamSynchronize(NULL));
    case APP_PINNED:
        return api.cuMemHostAlloc(address, size, CU_MEMHOSTALLOC_PORTABLE);
    default:
        return api.cuMemAlloc(pointer, size);
    }
}

/* Freeing pool memory waits for nothing by itself. */
static int release(enum app_memory kind, void *address)
{
    return (int)(api.cuCtxSynchronize()
                     ?: (kind == APP_PINNED ? api.cuMemFreeHost(address)
                                            : api.cuMemFree((CUdeviceptr)address)));
}

static int create_stream(void **stream)
{
    return api.cuStreamCreate((CUstream *)stream, CU_STREAM_NON_BLOCKING);
}

static int destroy_stream(void *stream)
{
    return api.cuStreamDestroy(stream);
}

static int synchronize(void *stream)
{
    return api.cuStreamSynchronize(stream);
}

static int copy(void *stream, void *dst, const void *src, size_t size)
{
    return api.cuMemcpyAsync((CUdeviceptr)dst, (CUdeviceptr)src, size, stream);
}

static void run(void *data)
{
    const struct callback *callback = data;
    callback->run(callback);
}

static int call_back(void *stream, const struct callback *callback)
{
    return api.cuLaunchHostFunc(stream, run, (void *)callback);
}

static rdma_status_t adopt(void *native, rdma_stream_t **stream)
{
    return rdma_cuda_adopt_stream(native, stream);
}

static rdma_status_t native_of(rdma_stream_t *stream, void **native)
{
    return rdma_cuda_stream(stream, (CUstream *)native);
}

static int classify(const void *address, bool *on_device)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    const int code =
        api.cuPointerGetAttributes(1, &attribute, (void *[]){&type}, (CUdeviceptr)address);
    *on_device = type == CU_MEMORYTYPE_DEVICE;
    return code;
}

static int identify(const void *address, uint64_t *id)
{
    return api.cuPointerGetAttribute(id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (CUdeviceptr)address);
}

static int range(const void *address, void **base, size_t *size)
{
    return api.cuMemGetAddressRange((CUdeviceptr *)base, size, (CUdeviceptr)address);
}

static int pin(void *address, size_t size)
{
    return api.cuMemHostRegister(address, size, 0);
}

static int unpin(void *address)
{
    return api.cuMemHostUnregister(address);
}

static int export_memory(struct ipc_handle *handle, void *address)
{
    return api.cuIpcGetMemHandle((CUipcMemHandle *)handle, (CUdeviceptr)address);
}

static int open_memory(void **address, const struct ipc_handle *handle)
{
    return api.cuIpcOpenMemHandle((CUdeviceptr *)address, *(const CUipcMemHandle *)handle,
                                  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static int close_memory(void *address)
{
    return api.cuIpcCloseMemHandle((CUdeviceptr)address);
}

static int create_event(void **event)
{
    return api.cuEventCreate((CUevent *)event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
}

static int destroy_event(void *event)
{
    return api.cuEventDestroy(event);
}

static int export_event(struct ipc_handle *handle, void *event)
{
    return api.cuIpcGetEventHandle((CUipcEventHandle *)handle, event);
}

static int open_event(void **event, const struct ipc_handle *handle)
{
    return api.cuIpcOpenEventHandle((CUevent *)event, *(const CUipcEventHandle *)handle);
}

static int record(void *event, void *stream)
{
    return api.cuEventRecord(event, stream);
}

static int wait_for(void *stream, void *event)
{
    return api.cuStreamWaitEvent(stream, event, 0);
}

static int query(void *event)
{
    return api.cuEventQuery(event);
}

static int reserve(void **address, size_t size)
{
    return api.cuMemAddressReserve((CUdeviceptr *)address, size, 0, 0, 0);
}

static int unreserve(void *address, size_t size)
{
    return api.cuMemAddressFree((CUdeviceptr)address, size);
}

/* The mapping keeps the chunk. */
static int map(void *address)
{
    const CUmemLocation here = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = current()};
    const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = here};
    const CUmemAccessDesc access = {here, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunk = 0;
    return (int)(api.cuMemCreate(&chunk, APP_CHUNK, &kind, 0)
                 ?: api.cuMemMap((CUdeviceptr)address, APP_CHUNK, 0, chunk, 0)
                 ?: api.cuMemSetAccess((CUdeviceptr)address, APP_CHUNK, &access, 1)
                 ?: api.cuMemRelease(chunk));
}

static int unmap(void *address)
{
    return (int)(api.cuCtxSynchronize() ?: api.cuMemUnmap((CUdeviceptr)address, APP_CHUNK));
}

static const struct vendor_rules rules = {
    classify,     identify,     range,         pin,          unpin,      export_memory, open_memory,
    close_memory, create_event, destroy_event, export_event, open_event, record,        wait_for,
    query,        reserve,      unreserve,     map,          unmap};

const struct vendor cuda_vendor = {
    "libcuda.so.1", start,       current, select_device, allocate, release,   create_stream,
    destroy_stream, synchronize, copy,    call_back,     adopt,    native_of, &rules};
