/* The part of CUDA's driver interface that we use, so that the back end builds without a toolkit.
 *
 * The driver keeps each version of an entry point for good. tests/device/cuda_abi.c compares all
 * this with the toolkit's headers, whose types then replace ours. */
#ifndef RDMAI_DEVICE_CUDA_CUDA_DRIVER_H
#define RDMAI_DEVICE_CUDA_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#define CUDA_HANDLE_SIZE 64

struct cuda_box {
    size_t srcXInBytes, srcY;
    unsigned srcMemoryType;
    const void *srcHost;
    unsigned long long srcDevice;
    void *srcArray;
    size_t srcPitch;
    size_t dstXInBytes, dstY;
    unsigned dstMemoryType;
    void *dstHost;
    unsigned long long dstDevice;
    void *dstArray;
    size_t dstPitch;
    size_t WidthInBytes, Height;
};

#ifndef CUDA_VERSION
typedef struct cuda_box CUDA_MEMCPY2D;
typedef unsigned CUresult, CUpointer_attribute, CUstreamCaptureStatus, CUstreamCaptureMode;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct {
    char bytes[CUDA_HANDLE_SIZE];
} CUipcMemHandle, CUipcEventHandle;
#endif

/* Our name, the toolkit's, and the value. */
#define CUDA_CONSTANTS(X)                                                                          \
    X(DRIVER_SUCCESS, CUDA_SUCCESS, 0)                                                             \
    X(DRIVER_NO_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                               \
    X(DRIVER_BAD_DEVICE, CUDA_ERROR_INVALID_DEVICE, 101)                                           \
    X(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                 \
    X(DRIVER_UNSUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                                           \
    X(DRIVER_IN_CAPTURE, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                               \
    X(DRIVER_JOINS_CAPTURE, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                               \
    X(DRIVER_NO_CAPTURE, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                         \
    X(DRIVER_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                           \
    X(DRIVER_HOST, CU_DEVICE_CPU, -1)                                                              \
    X(DRIVER_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                              \
    X(DRIVER_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                                  \
    X(DRIVER_INTERPROCESS, CU_EVENT_INTERPROCESS, 4)                                               \
    X(DRIVER_ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL, 1)                                               \
    X(DRIVER_PINNED, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP, 3)                      \
    X(CUDA_ENABLE_PEERS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                    \
    X(CUDA_IS_STUB, CUDA_ERROR_STUB_LIBRARY, 34)                                                   \
    X(CUDA_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1)                                    \
    X(CUDA_ON_HOST, CU_MEMORYTYPE_HOST, 1)                                                         \
    X(CUDA_ON_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                     \
    X(CUDA_ASK_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                           \
    X(CUDA_ASK_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                          \
    X(CUDA_ASK_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                              \
    X(CUDA_ASK_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                        \
    X(CUDA_ASK_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                     \
    X(CUDA_ASK_EXPORTABLE, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                    \
    X(CUDA_ASK_BASE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                    \
    X(CUDA_ASK_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                          \
    X(CUDA_ASK_MAPPED, CU_POINTER_ATTRIBUTE_MAPPED, 13)

#define CUDA_CONSTANT(ours, theirs, value) ours = (value),
enum { CUDA_CONSTANTS(CUDA_CONSTANT) };

/* cuGetProcAddress as of CUDA 11.3, which is what the symbol of that name stays. */
typedef CUresult (*cuda_look_up)(const char *name, void **entry, int version, uint64_t flags);

/* Our name, the driver's, the version that we ask for, and its parameters. */
#define CUDA_ENTRIES(X)                                                                            \
    X(init, cuInit, 2000, unsigned)                                                                \
    X(error_text, cuGetErrorString, 6000, CUresult, const char **)                                 \
    X(device_count, cuDeviceGetCount, 2000, int *)                                                 \
    X(device_get, cuDeviceGet, 2000, CUdevice *, int)                                              \
    X(device_name, cuDeviceGetName, 2000, char *, int, CUdevice)                                   \
    X(device_finish, cuCtxSynchronize, 2000, void)                                                 \
    X(primary_retain, cuDevicePrimaryCtxRetain, 7000, CUcontext *, CUdevice)                       \
    X(primary_release, cuDevicePrimaryCtxRelease, 11000, CUdevice)                                 \
    X(primary_state, cuDevicePrimaryCtxGetState, 7000, CUdevice, unsigned *, int *)                \
    X(context_push, cuCtxPushCurrent, 4000, CUcontext)                                             \
    X(context_pop, cuCtxPopCurrent, 4000, CUcontext *)                                             \
    X(context_set, cuCtxSetCurrent, 4000, CUcontext)                                               \
    X(context_get, cuCtxGetCurrent, 4000, CUcontext *)                                             \
    X(context_device, cuCtxGetDevice, 2000, CUdevice *)                                            \
    X(profiler_start, cuProfilerStart, 4000, void)                                                 \
    X(profiler_stop, cuProfilerStop, 4000, void)                                                   \
    X(alloc, cuMemAlloc, 3020, CUdeviceptr *, size_t)                                              \
    X(alloc_managed, cuMemAllocManaged, 6000, CUdeviceptr *, size_t, unsigned)                     \
    X(alloc_pinned, cuMemHostAlloc, 2020, void **, size_t, unsigned)                               \
    X(release, cuMemFree, 3020, CUdeviceptr)                                                       \
    X(release_pinned, cuMemFreeHost, 2000, void *)                                                 \
    X(attributes, cuPointerGetAttributes, 7000, unsigned, CUpointer_attribute *, void **,          \
      CUdeviceptr)                                                                                 \
    X(bounds, cuMemGetAddressRange, 3020, CUdeviceptr *, size_t *, CUdeviceptr)                    \
    X(copy, cuMemcpyAsync, 4000, CUdeviceptr, CUdeviceptr, size_t, CUstream)                       \
    X(copy_rows, cuMemcpy2DAsync, 3020, const CUDA_MEMCPY2D *, CUstream)                           \
    X(fill, cuMemsetD8Async, 3020, CUdeviceptr, unsigned char, size_t, CUstream)                   \
    X(prefetch, cuMemPrefetchAsync, 8000, CUdeviceptr, size_t, CUdevice, CUstream)                 \
    X(priorities, cuCtxGetStreamPriorityRange, 5050, int *, int *)                                 \
    X(stream_create, cuStreamCreateWithPriority, 5050, CUstream *, unsigned, int)                  \
    X(stream_destroy, cuStreamDestroy, 4000, CUstream)                                             \
    X(stream_finish, cuStreamSynchronize, 2000, CUstream)                                          \
    X(stream_query, cuStreamQuery, 2000, CUstream)                                                 \
    X(stream_wait, cuStreamWaitEvent, 3020, CUstream, CUevent, unsigned)                           \
    X(stream_capture, cuStreamIsCapturing, 10000, CUstream, CUstreamCaptureStatus *)               \
    X(capture_mode, cuThreadExchangeStreamCaptureMode, 10010, CUstreamCaptureMode *)               \
    X(event_create, cuEventCreate, 2000, CUevent *, unsigned)                                      \
    X(event_destroy, cuEventDestroy, 4000, CUevent)                                                \
    X(event_record, cuEventRecord, 2000, CUevent, CUstream)                                        \
    X(event_finish, cuEventSynchronize, 2000, CUevent)                                             \
    X(event_query, cuEventQuery, 2000, CUevent)                                                    \
    X(module_load, cuModuleLoadData, 2000, CUmodule *, const void *)                               \
    X(module_unload, cuModuleUnload, 2000, CUmodule)                                               \
    X(kernel_load, cuModuleGetFunction, 2000, CUfunction *, CUmodule, const char *)                \
    X(launch, cuLaunchKernel, 4000, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, unsigned, CUstream, void **, void **)                                              \
    X(memory_export, cuIpcGetMemHandle, 4010, CUipcMemHandle *, CUdeviceptr)                       \
    X(memory_import, cuIpcOpenMemHandle, 11000, CUdeviceptr *, CUipcMemHandle, unsigned)           \
    X(memory_unmap, cuIpcCloseMemHandle, 4010, CUdeviceptr)                                        \
    X(event_export, cuIpcGetEventHandle, 4010, CUipcEventHandle *, CUevent)                        \
    X(event_import, cuIpcOpenEventHandle, 4010, CUevent *, CUipcEventHandle)

#endif
