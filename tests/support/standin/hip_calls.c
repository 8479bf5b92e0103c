/* The HIP face: memory, streams, events and kernels. */
#include "hip_face.h"

#include <stdlib.h>

/* Before HIP 6, pageable memory is an error, managed memory is the host's with a flag, and the
 * types have other numbers. The type is the struct's first member, under either name. */
static enum result describe(hipPointerAttribute_t *facts, const void *address)
{
    const struct block *block = find_block(address);
    const bool in_arena = is_in_arena(block), is_new = hip_major() >= 6;
    memset(facts, 0, sizeof *facts);
    if (!block && !in_arena)
        return is_new ? DONE : BAD_VALUE;
    const bool readable = !in_arena && block->bytes == block->address;
    facts->device = in_arena ? 0 : block->device;
    facts->devicePointer = (void *)address;
    facts->hostPointer = readable ? (void *)address : NULL;
    facts->isManaged = !in_arena && block->kind == MANAGED;
    const unsigned type = is_new && facts->isManaged ? 3 : (unsigned)is_new + !readable;
    memcpy(facts, &type, sizeof type);
    return DONE;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *ptr)
{
    return CALL(STANDIN_QUERY, describe(attributes, ptr));
}

/* The header gives the identifier no type, so this writes the narrowest that it might have. */
static enum result identify(uint32_t *id, hipPointer_attribute attribute, const void *address)
{
    const struct block *block = find_block(address);
    if (attribute != HIP_POINTER_ATTRIBUTE_BUFFER_ID)
        violation("the stand-in does not know attribute %d", attribute);
    if (is_in_arena(block))
        return ANSWER(id, 0);
    return block ? ANSWER(id, (uint32_t)block->id) : BAD_VALUE;
}

hipError_t hipPointerGetAttribute(void *data, hipPointer_attribute attribute, hipDeviceptr_t ptr)
{
    return CALL(STANDIN_QUERY, identify(data, attribute, ptr));
}

static enum result bounds_of(void **base, size_t *size, const void *address)
{
    if (!is_in_arena(find_block(address)))
        return address_range(base, size, address);
    *base = ARENA_START;
    return ANSWER(size, SIZE_MAX);
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *pbase, size_t *psize, hipDeviceptr_t dptr)
{
    return CALL(STANDIN_QUERY, bounds_of(pbase, psize, dptr));
}

hipError_t hipMalloc(void **ptr, size_t size)
{
    return CALL(STANDIN_ALLOC, size ? allocate_memory(ptr, size, PLAIN, here) : ANSWER(ptr, NULL));
}

hipError_t hipMallocManaged(void **dev_ptr, size_t size, unsigned flags)
{
    return CALL(STANDIN_ALLOC, flags == hipMemAttachGlobal
                                   ? allocate_memory(dev_ptr, size, MANAGED, here)
                                   : misuse(BAD_VALUE, "the memory must be attached globally"));
}

hipError_t hipMallocAsync(void **dev_ptr, size_t size, hipStream_t stream)
{
    (void)stream;
    return CALL(STANDIN_ALLOC, allocate_memory(dev_ptr, size, POOL, here));
}

hipError_t hipFree(void *ptr)
{
    return CALL(STANDIN_RELEASE, ptr ? free_memory(ptr, false) : DONE);
}

hipError_t hipMemAddressReserve(void **ptr, size_t size, size_t alignment, void *addr,
                                unsigned long long flags)
{
    (void)alignment, (void)addr, (void)flags;
    return CALL(STANDIN_ALLOC, reserve_addresses(ptr, size));
}

hipError_t hipMemAddressFree(void *devPtr, size_t size)
{
    return CALL(STANDIN_RELEASE, free_addresses(devPtr, size));
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t size,
                        const hipMemAllocationProp *prop, unsigned long long flags)
{
    (void)flags;
    return CALL(STANDIN_ALLOC, create_chunk((void **)handle, size, prop->location.id));
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle)
{
    return CALL(STANDIN_RELEASE, release_chunk(handle));
}

hipError_t hipMemMap(void *ptr, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle,
                     unsigned long long flags)
{
    return CALL(STANDIN_ALLOC, offset || flags ? BAD_VALUE : map_chunk(ptr, size, handle));
}

hipError_t hipMemSetAccess(void *ptr, size_t size, const hipMemAccessDesc *desc, size_t count)
{
    (void)size, (void)desc, (void)count;
    return CALL(STANDIN_OTHER, need_chunk(ptr));
}

hipError_t hipMemGetAccess(unsigned long long *flags, const hipMemLocation *location, void *ptr)
{
    if (engine.quirks & STANDIN_HIDES_CHUNKS)
        return CALL(STANDIN_QUERY, NOT_SUPPORTED);
    return CALL(STANDIN_QUERY, location->type != hipMemLocationTypeDevice
                                   ? BAD_VALUE
                                   : need_chunk(ptr) ?: ANSWER(flags, hipMemAccessFlagsProtReadWrite));
}

hipError_t hipMemUnmap(void *ptr, size_t size)
{
    return CALL(STANDIN_RELEASE, unmap_chunk(ptr, size));
}

hipError_t hipHostMalloc(void **ptr, size_t size, unsigned flags)
{
    (void)flags;
    return CALL(STANDIN_ALLOC, allocate_memory(ptr, size, PINNED, here));
}

hipError_t hipHostFree(void *ptr)
{
    return CALL(STANDIN_RELEASE, free_memory(ptr, true));
}

hipError_t hipHostRegister(void *hostPtr, size_t sizeBytes, unsigned flags)
{
    (void)flags;
    return CALL(STANDIN_ALLOC, pin(hostPtr, sizeBytes, here));
}

hipError_t hipHostUnregister(void *hostPtr)
{
    return CALL(STANDIN_RELEASE, unpin(hostPtr));
}

hipError_t hipMemPrefetchAsync(const void *dev_ptr, size_t count, int device, hipStream_t stream)
{
    return CALL(STANDIN_OTHER, (device == hipCpuDeviceId ? DONE : check_ordinal(device))
                                   ?: prefetch(dev_ptr, count, stream, here));
}

static enum result check_direction(void *dst, const void *src, hipMemcpyKind kind)
{
    if (kind == hipMemcpyDefault)
        return DONE;
    STEP(expect_place(dst, kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice));
    return expect_place(src, kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice);
}

hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind,
                          hipStream_t stream)
{
    return CALL(STANDIN_COPY, check_direction(dst, src, kind)
                                  ?: copy_line(dst, src, sizeBytes, stream, ASYNCHRONOUS, here));
}

hipError_t hipMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                            size_t height, hipMemcpyKind kind, hipStream_t stream)
{
    const struct side to = {dst, dpitch}, from = {(char *)src, spitch};
    const size_t extent[2] = {width, height};
    return CALL(STANDIN_COPY, check_direction(dst, src, kind)
                                  ?: copy_rows(to, from, extent, stream, ASYNCHRONOUS, here));
}

hipError_t hipMemsetD8Async(hipDeviceptr_t dest, unsigned char value, size_t count,
                            hipStream_t stream)
{
    return CALL(STANDIN_COPY, fill_bytes(dest, value, count, stream, here));
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *devPtr)
{
    return CALL(STANDIN_EXPORT, export_memory(handle, devPtr, here));
}

hipError_t hipIpcOpenMemHandle(void **devPtr, hipIpcMemHandle_t handle, unsigned flags)
{
    const unsigned lazy_peers =
        hip_major() == HIP_VERSION_MAJOR ? hipIpcMemLazyEnablePeerAccess : hip_major() >= 6;
    return CALL(STANDIN_OPEN,
                flags == lazy_peers ? open_memory(devPtr, &handle, true, here) : BAD_VALUE);
}

hipError_t hipIpcCloseMemHandle(void *devPtr)
{
    return CALL(STANDIN_RELEASE, close_memory(devPtr));
}

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int priority)
{
    return CALL(STANDIN_CREATE,
                create_stream((void **)stream, !(flags & hipStreamNonBlocking), priority, here));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags)
{
    return hipStreamCreateWithPriority(stream, flags, 0);
}

hipError_t hipStreamDestroy(hipStream_t stream)
{
    return CALL(STANDIN_RELEASE, destroy_stream(stream));
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned *flags)
{
    struct stream_facts facts;
    return CALL(STANDIN_OTHER, describe_stream(&facts, stream, here)
                                   ?: ANSWER(flags, facts.blocking ? 0 : hipStreamNonBlocking));
}

hipError_t hipStreamGetPriority(hipStream_t stream, int *priority)
{
    struct stream_facts facts;
    return CALL(STANDIN_OTHER,
                describe_stream(&facts, stream, here) ?: ANSWER(priority, facts.priority));
}

hipError_t hipStreamQuery(hipStream_t stream)
{
    return CALL(STANDIN_SYNC, sync_stream(stream, false, here));
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
    return CALL(STANDIN_SYNC, sync_stream(stream, true, here));
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags)
{
    return CALL(STANDIN_ORDER, flags ? BAD_VALUE : wait_event(stream, event, here));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode)
{
    (void)mode;
    return CALL(STANDIN_OTHER, begin_capture(stream, here));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph)
{
    (void)stream;
    *pGraph = NULL;
    return CALL(STANDIN_OTHER, end_capture());
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode)
{
    return CALL(STANDIN_OTHER, exchange_capture_mode((int *)mode));
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *pCaptureStatus)
{
    bool captured = false;
    const hipError_t result = CALL(STANDIN_OTHER, ask_capture(&captured, stream, here));
    *pCaptureStatus = captured ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
    return result;
}

struct stream_call {
    hipStreamCallback_t callback;
    hipStream_t stream;
    void *argument;
};

static void call_back(void *argument)
{
    struct stream_call *call = argument;
    call->callback(call->stream, hipSuccess, call->argument);
    free(call);
}

static enum result add_callback(struct stream_call call)
{
    return launch_on_host(call_back, memcpy(engine_allocate(sizeof call), &call, sizeof call),
                          call.stream, here);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *userData,
                                unsigned flags)
{
    const struct stream_call call = {callback, stream, userData};
    return CALL(STANDIN_ORDER, flags ? BAD_VALUE : add_callback(call));
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags)
{
    return CALL(STANDIN_CREATE, create_event((void **)event, !(flags & hipEventDisableTiming),
                                             flags & hipEventInterprocess, here));
}

hipError_t hipEventDestroy(hipEvent_t event)
{
    return CALL(STANDIN_RELEASE, destroy_event(event));
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream)
{
    return CALL(STANDIN_ORDER, record_event(event, stream, here));
}

hipError_t hipEventQuery(hipEvent_t event)
{
    return CALL(STANDIN_SYNC, sync_event(event, false));
}

hipError_t hipEventSynchronize(hipEvent_t event)
{
    return CALL(STANDIN_SYNC, sync_event(event, true));
}

/* The image is what hip_compiler.c gave: the source. */
hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
    return CALL(STANDIN_MODULE, load_module((void **)module, image, "KERNEL(", here));
}

hipError_t hipModuleUnload(hipModule_t module)
{
    return CALL(STANDIN_RELEASE, unload_module(module));
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname)
{
    return CALL(STANDIN_OTHER, find_kernel((void **)function, module, kname));
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY,
                                 unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                 unsigned blockDimZ, unsigned sharedMemBytes, hipStream_t stream,
                                 void **kernelParams, void **extra)
{
    const struct launch_shape shape = {
        {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
    return CALL(STANDIN_LAUNCH, launch_kernel(f, shape, kernelParams, extra, stream, here));
}
