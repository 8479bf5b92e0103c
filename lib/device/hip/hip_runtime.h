/* The part of HIP's interface that we use, so that the back end builds without its headers and
 * serves every version from 5 on. What differs between versions is left out, or marked.
 *
 * tests/device/hip_abi.c compares all this with the headers, whose types then replace ours. */
#ifndef RDMAI_DEVICE_HIP_HIP_RUNTIME_H
#define RDMAI_DEVICE_HIP_HIP_RUNTIME_H

#include <stddef.h>

#define HIP_HANDLE_SIZE 64

struct hip_attributes {
    unsigned type; /* its values changed in HIP 6 */
    int device;
    void *devicePointer;
    void *hostPointer;
    int isManaged;
    unsigned allocationFlags;
};

struct hip_location {
    unsigned type;
    int id;
};

#ifndef HIP_VERSION
typedef struct hip_location hipMemLocation;
typedef struct hip_attributes hipPointerAttribute_t;
typedef unsigned hipError_t, hipPointer_attribute, hipMemcpyKind, hipStreamCaptureStatus;
typedef unsigned hipStreamCaptureMode, hiprtcResult;
typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
typedef struct hip_program *hiprtcProgram;
typedef struct {
    char bytes[HIP_HANDLE_SIZE];
} hipIpcMemHandle_t;
#endif

/* Our name, HIP's, and the value. */
#define HIP_CONSTANTS(X)                                                                           \
    X(DRIVER_SUCCESS, hipSuccess, 0)                                                               \
    X(DRIVER_NO_MEMORY, hipErrorOutOfMemory, 2)                                                    \
    X(DRIVER_BAD_DEVICE, hipErrorInvalidDevice, 101)                                               \
    X(DRIVER_NOT_READY, hipErrorNotReady, 600)                                                     \
    X(DRIVER_UNSUPPORTED, hipErrorNotSupported, 801)                                               \
    X(DRIVER_IN_CAPTURE, hipErrorStreamCaptureUnsupported, 900)                                    \
    X(DRIVER_JOINS_CAPTURE, hipErrorStreamCaptureImplicit, 906)                                    \
    X(DRIVER_NO_CAPTURE, hipStreamCaptureStatusNone, 0)                                            \
    X(DRIVER_RELAXED, hipStreamCaptureModeRelaxed, 2)                                              \
    X(DRIVER_HOST, hipCpuDeviceId, -1)                                                             \
    X(DRIVER_NON_BLOCKING, hipStreamNonBlocking, 1)                                                \
    X(DRIVER_UNTIMED, hipEventDisableTiming, 2)                                                    \
    X(DRIVER_ATTACH_GLOBAL, hipMemAttachGlobal, 1)                                                 \
    X(DRIVER_PINNED, hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent,          \
      0x40000003)                                                                                  \
    X(HIP_BAD_VALUE, hipErrorInvalidValue, 1)                                                      \
    X(HIP_ON_DEVICE, hipMemLocationTypeDevice, 1)                                                  \
    X(HIP_ANY_DIRECTION, hipMemcpyDefault, 4)                                                      \
    X(HIP_ASK_ID, HIP_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                              \
    X(HIP_COMPILED, HIPRTC_SUCCESS, 0)

#define HIP_CONSTANT(ours, theirs, value) ours = (value),
enum { HIP_CONSTANTS(HIP_CONSTANT) };

/* Our name, the runtime's, its result and its parameters. */
#define HIP_ENTRIES(X)                                                                             \
    X(init, hipInit, hipError_t, unsigned)                                                         \
    X(error_text, hipGetErrorString, const char *, hipError_t)                                     \
    X(last_error, hipGetLastError, hipError_t, void)                                               \
    X(peek_error, hipPeekAtLastError, hipError_t, void)                                            \
    X(device_count, hipGetDeviceCount, hipError_t, int *)                                          \
    X(device_get, hipDeviceGet, hipError_t, int *, int)                                            \
    X(device_name, hipDeviceGetName, hipError_t, char *, int, int)                                 \
    X(device_finish, hipDeviceSynchronize, hipError_t, void)                                       \
    X(current_get, hipGetDevice, hipError_t, int *)                                                \
    X(current_set, hipSetDevice, hipError_t, int)                                                  \
    X(alloc, hipMalloc, hipError_t, void **, size_t)                                               \
    X(alloc_managed, hipMallocManaged, hipError_t, void **, size_t, unsigned)                      \
    X(alloc_pinned, hipHostMalloc, hipError_t, void **, size_t, unsigned)                          \
    X(release, hipFree, hipError_t, void *)                                                        \
    X(release_pinned, hipHostFree, hipError_t, void *)                                             \
    X(attributes, hipPointerGetAttributes, hipError_t, hipPointerAttribute_t *, const void *)      \
    X(attribute, hipPointerGetAttribute, hipError_t, void *, hipPointer_attribute, void *)         \
    X(bounds, hipMemGetAddressRange, hipError_t, void **, size_t *, void *)                        \
    X(copy, hipMemcpyAsync, hipError_t, void *, const void *, size_t, hipMemcpyKind, hipStream_t)  \
    X(copy_rows, hipMemcpy2DAsync, hipError_t, void *, size_t, const void *, size_t, size_t,       \
      size_t, hipMemcpyKind, hipStream_t)                                                          \
    X(fill, hipMemsetD8Async, hipError_t, void *, unsigned char, size_t, hipStream_t)              \
    X(prefetch, hipMemPrefetchAsync, hipError_t, const void *, size_t, int, hipStream_t)           \
    X(priorities, hipDeviceGetStreamPriorityRange, hipError_t, int *, int *)                       \
    X(stream_create, hipStreamCreateWithPriority, hipError_t, hipStream_t *, unsigned, int)        \
    X(stream_destroy, hipStreamDestroy, hipError_t, hipStream_t)                                   \
    X(stream_finish, hipStreamSynchronize, hipError_t, hipStream_t)                                \
    X(stream_query, hipStreamQuery, hipError_t, hipStream_t)                                       \
    X(stream_wait, hipStreamWaitEvent, hipError_t, hipStream_t, hipEvent_t, unsigned)              \
    X(stream_capture, hipStreamIsCapturing, hipError_t, hipStream_t, hipStreamCaptureStatus *)     \
    X(event_create, hipEventCreateWithFlags, hipError_t, hipEvent_t *, unsigned)                   \
    X(event_destroy, hipEventDestroy, hipError_t, hipEvent_t)                                      \
    X(event_record, hipEventRecord, hipError_t, hipEvent_t, hipStream_t)                           \
    X(event_finish, hipEventSynchronize, hipError_t, hipEvent_t)                                   \
    X(event_query, hipEventQuery, hipError_t, hipEvent_t)                                          \
    X(module_load, hipModuleLoadData, hipError_t, hipModule_t *, const void *)                     \
    X(module_unload, hipModuleUnload, hipError_t, hipModule_t)                                     \
    X(kernel_load, hipModuleGetFunction, hipError_t, hipFunction_t *, hipModule_t, const char *)   \
    X(launch, hipModuleLaunchKernel, hipError_t, hipFunction_t, unsigned, unsigned, unsigned,      \
      unsigned, unsigned, unsigned, unsigned, hipStream_t, void **, void **)                       \
    X(memory_export, hipIpcGetMemHandle, hipError_t, hipIpcMemHandle_t *, void *)                  \
    X(memory_import, hipIpcOpenMemHandle, hipError_t, void **, hipIpcMemHandle_t, unsigned)        \
    X(memory_unmap, hipIpcCloseMemHandle, hipError_t, void *)

/* The back end works without these, but not as well. */
#define HIP_EXTRA_ENTRIES(X)                                                                       \
    X(version, hipRuntimeGetVersion, hipError_t, int *)                                            \
    X(chunk_access, hipMemGetAccess, hipError_t, unsigned long long *, const hipMemLocation *,     \
      void *)                                                                                      \
    X(capture_mode, hipThreadExchangeStreamCaptureMode, hipError_t, hipStreamCaptureMode *)        \
    X(device_at, hipDeviceGetByPCIBusId, hipError_t, int *, const char *)

/* Later headers add `const` to the lists of strings. */
#define HIP_COMPILER_ENTRIES(X)                                                                    \
    X(create, hiprtcCreateProgram, hiprtcResult, hiprtcProgram *, const char *, const char *, int, \
      const char **, const char **)                                                                \
    X(compile, hiprtcCompileProgram, hiprtcResult, hiprtcProgram, int, const char **)              \
    X(code_size, hiprtcGetCodeSize, hiprtcResult, hiprtcProgram, size_t *)                         \
    X(code, hiprtcGetCode, hiprtcResult, hiprtcProgram, char *)                                    \
    X(log_size, hiprtcGetProgramLogSize, hiprtcResult, hiprtcProgram, size_t *)                    \
    X(log, hiprtcGetProgramLog, hiprtcResult, hiprtcProgram, char *)                               \
    X(destroy, hiprtcDestroyProgram, hiprtcResult, hiprtcProgram *)                                \
    X(error_text, hiprtcGetErrorString, const char *, hiprtcResult)

#endif
