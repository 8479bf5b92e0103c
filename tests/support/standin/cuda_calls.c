/* The CUDA face: memory, streams, events and kernels. */
#include "cuda_face.h"

#define HERE current_device()

static enum result put(void *place, const void *value, size_t size)
{
    memcpy(place, value, size);
    return DONE;
}

#define PUT(type, value) put(data, &(type){value}, sizeof(type))

/* Of memory that the driver does not know, the answers are zeros, or are left out. A gap in
 * virtual memory has the range of its reservation, and nothing promises that it has no type. */
static enum result describe(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    const struct block *block = find_block((void *)address);
    const CUmemorytype type =
        block && is_on_host(block) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    const struct reservation *whole = reservation_of((void *)address);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return PUT(void *, block && block->kind != POOL && !whole
                               ? block->context ?: context_of(block->device)
                               : NULL);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return PUT(unsigned, block || whole ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return PUT(CUdeviceptr, block ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return PUT(unsigned long long, block ? block->id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return PUT(unsigned, block && block->kind == MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return PUT(int, block ? block->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return PUT(unsigned,
                   block && block->kind == PLAIN && !(engine.quirks & STANDIN_DENIES_IPC));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return block || whole ? PUT(void *, whole ? whole->address : block->address) : DONE;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return block || whole ? PUT(size_t, whole ? whole->size : block->size) : DONE;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return PUT(unsigned, block != NULL);
    default:
        violation("the stand-in does not know attribute %d", attribute);
    }
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    return CALL(STANDIN_QUERY,
                find_block((void *)ptr) ? describe(data, attribute, ptr) : BAD_VALUE);
}

static enum result describe_all(unsigned count, const CUpointer_attribute *attributes, void **data,
                                CUdeviceptr address)
{
    for (unsigned i = 0; i < count; i++)
        STEP(describe(data[i], attributes[i], address));
    return DONE;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    return CALL(STANDIN_QUERY, describe_all(numAttributes, attributes, data, ptr));
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    return CALL(STANDIN_QUERY, need_context(HERE)
                                   ?: engine.quirks & STANDIN_HIDES_CHUNKS
                                      ? NOT_FOUND
                                      : address_range((void **)pbase, psize, (void *)dptr));
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    return CALL(STANDIN_ALLOC, allocate_memory((void **)dptr, bytesize, PLAIN, HERE));
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    return CALL(STANDIN_ALLOC, flags == CU_MEM_ATTACH_GLOBAL
                                   ? allocate_memory((void **)dptr, bytesize, MANAGED, HERE)
                                   : misuse(BAD_VALUE, "the memory must be attached globally"));
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    (void)hStream;
    return CALL(STANDIN_ALLOC, allocate_memory((void **)dptr, bytesize, POOL, HERE));
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return CALL(STANDIN_RELEASE, need_context(HERE) ?: free_memory((void *)dptr, false));
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    (void)alignment, (void)addr, (void)flags;
    return CALL(STANDIN_ALLOC, reserve_addresses((void **)ptr, size));
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    return CALL(STANDIN_RELEASE, free_addresses((void *)ptr, size));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    (void)flags;
    return CALL(STANDIN_ALLOC, create_chunk((void **)handle, size, prop->location.id));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return CALL(STANDIN_RELEASE, release_chunk((void *)handle));
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    return CALL(STANDIN_ALLOC,
                offset || flags ? BAD_VALUE : map_chunk((void *)ptr, size, (void *)handle));
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    (void)size, (void)desc, (void)count;
    return CALL(STANDIN_OTHER, need_chunk((void *)ptr));
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    return CALL(STANDIN_RELEASE, unmap_chunk((void *)ptr, size));
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    (void)Flags;
    return CALL(STANDIN_ALLOC, allocate_memory(pp, bytesize, PINNED, HERE));
}

CUresult cuMemFreeHost(void *p)
{
    return CALL(STANDIN_RELEASE, need_context(HERE) ?: free_memory(p, true));
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    (void)Flags;
    return CALL(STANDIN_ALLOC, pin(p, bytesize, HERE));
}

CUresult cuMemHostUnregister(void *p)
{
    return CALL(STANDIN_RELEASE, need_context(HERE) ?: unpin(p));
}

CUresult cuMemPrefetchAsync(CUdeviceptr devPtr, size_t count, CUdevice dstDevice, CUstream hStream)
{
    return CALL(STANDIN_OTHER, (dstDevice == CU_DEVICE_CPU ? DONE : check_ordinal(dstDevice))
                                   ?: prefetch((void *)devPtr, count, hStream, HERE));
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
    return CALL(STANDIN_COPY,
                copy_line((void *)dst, (void *)src, ByteCount, NULL, SYNCHRONOUS, HERE));
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    return CALL(STANDIN_COPY,
                copy_line((void *)dst, (void *)src, ByteCount, hStream, ASYNCHRONOUS, HERE));
}

static enum result side_of(struct side *side, CUmemorytype type, const void *host,
                           CUdeviceptr device, size_t x, size_t y)
{
    char *base = type == CU_MEMORYTYPE_HOST ? (char *)host : (char *)device;
    side->address = base + y * side->pitch + x;
    return type == CU_MEMORYTYPE_UNIFIED ? DONE : expect_place(base, type == CU_MEMORYTYPE_DEVICE);
}

static enum result copy_2d(const CUDA_MEMCPY2D *p, CUstream stream)
{
    struct side to = {.pitch = p->dstPitch}, from = {.pitch = p->srcPitch};
    STEP(side_of(&to, p->dstMemoryType, p->dstHost, p->dstDevice, p->dstXInBytes, p->dstY));
    STEP(side_of(&from, p->srcMemoryType, p->srcHost, p->srcDevice, p->srcXInBytes, p->srcY));
    return copy_rows(to, from, (size_t[]){p->WidthInBytes, p->Height}, stream, ASYNCHRONOUS, HERE);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    return CALL(STANDIN_COPY, copy_2d(pCopy, hStream));
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    return CALL(STANDIN_COPY, fill_bytes((void *)dstDevice, uc, N, hStream, HERE));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    return CALL(STANDIN_EXPORT, export_memory(pHandle, (void *)dptr, HERE));
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    return CALL(STANDIN_OPEN, open_memory((void **)pdptr, &handle,
                                          Flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, HERE));
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    return CALL(STANDIN_RELEASE, need_context(HERE) ?: close_memory((void *)dptr));
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *pHandle, CUevent event)
{
    return CALL(STANDIN_EXPORT, export_event(pHandle, event));
}

CUresult cuIpcOpenEventHandle(CUevent *phEvent, CUipcEventHandle handle)
{
    return CALL(STANDIN_OPEN, open_event((void **)phEvent, &handle, HERE));
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    return CALL(STANDIN_CREATE, create_stream((void **)phStream, !(flags & CU_STREAM_NON_BLOCKING),
                                              priority, HERE));
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    return cuStreamCreateWithPriority(phStream, Flags, 0);
}

CUresult cuStreamDestroy(CUstream hStream)
{
    return CALL(STANDIN_RELEASE, destroy_stream(hStream));
}

CUresult cuStreamGetFlags(CUstream hStream, unsigned *flags)
{
    struct stream_facts facts;
    return CALL(STANDIN_OTHER, describe_stream(&facts, hStream, HERE)
                                   ?: ANSWER(flags, facts.blocking ? 0 : CU_STREAM_NON_BLOCKING));
}

CUresult cuStreamGetPriority(CUstream hStream, int *priority)
{
    struct stream_facts facts;
    return CALL(STANDIN_OTHER,
                describe_stream(&facts, hStream, HERE) ?: ANSWER(priority, facts.priority));
}

CUresult cuStreamQuery(CUstream hStream)
{
    return CALL(STANDIN_SYNC, sync_stream(hStream, false, HERE));
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    return CALL(STANDIN_SYNC, sync_stream(hStream, true, HERE));
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    return CALL(STANDIN_ORDER, Flags ? BAD_VALUE : wait_event(hStream, hEvent, HERE));
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    (void)mode;
    return CALL(STANDIN_OTHER, begin_capture(hStream, HERE));
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    (void)hStream;
    *phGraph = NULL;
    return CALL(STANDIN_OTHER, end_capture());
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    return CALL(STANDIN_OTHER, exchange_capture_mode((int *)mode));
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    bool captured = false;
    const CUresult result = CALL(STANDIN_OTHER, ask_capture(&captured, hStream, HERE));
    *captureStatus = captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return result;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    return CALL(STANDIN_CREATE, create_event((void **)phEvent, !(Flags & CU_EVENT_DISABLE_TIMING),
                                             Flags & CU_EVENT_INTERPROCESS, HERE));
}

CUresult cuEventDestroy(CUevent hEvent)
{
    return CALL(STANDIN_RELEASE, destroy_event(hEvent));
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    return CALL(STANDIN_ORDER, record_event(hEvent, hStream, HERE));
}

CUresult cuEventQuery(CUevent hEvent)
{
    return CALL(STANDIN_SYNC, sync_event(hEvent, false));
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    return CALL(STANDIN_SYNC, sync_event(hEvent, true));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return CALL(STANDIN_MODULE, load_module((void **)module, image, ".entry ", HERE));
}

CUresult cuModuleUnload(CUmodule hmod)
{
    return CALL(STANDIN_RELEASE, need_context(HERE) ?: unload_module(hmod));
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    return CALL(STANDIN_OTHER, find_kernel((void **)hfunc, hmod, name));
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    const struct launch_shape shape = {
        {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
    return CALL(STANDIN_LAUNCH, launch_kernel(f, shape, kernelParams, extra, hStream, HERE));
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    return CALL(STANDIN_ORDER, launch_on_host(fn, userData, hStream, HERE));
}
