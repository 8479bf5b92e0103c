/* The CUDA face: entry points by name and version. */
#include "cuda_face.h"

#define LATEST INT32_MAX

/* The compiler checks each function against the header's type for that version. */
/* clang-format off */
#define FORM(name, since, until) {#name, since, until, \
    (void (*)(void))_Generic(name, PFN_##name##_v##since: (name))}
/* clang-format on */

static const struct form {
    const char *name;
    int since, until; /* outside these, a driver gives a function with another signature */
    void (*function)(void);
} forms[] = {
    FORM(cuCtxGetCurrent, 4000, LATEST),
    FORM(cuCtxGetDevice, 2000, 13000),
    FORM(cuCtxGetStreamPriorityRange, 5050, LATEST),
    FORM(cuCtxPopCurrent, 4000, LATEST),
    FORM(cuCtxPushCurrent, 4000, LATEST),
    FORM(cuCtxSetCurrent, 4000, LATEST),
    FORM(cuCtxSynchronize, 2000, 13000),
    FORM(cuDeviceGet, 2000, LATEST),
    FORM(cuDeviceGetCount, 2000, LATEST),
    FORM(cuDeviceGetName, 2000, LATEST),
    FORM(cuDevicePrimaryCtxGetState, 7000, LATEST),
    FORM(cuDevicePrimaryCtxRelease, 11000, LATEST),
    FORM(cuDevicePrimaryCtxReset, 11000, LATEST),
    FORM(cuDevicePrimaryCtxRetain, 7000, LATEST),
    FORM(cuEventCreate, 2000, LATEST),
    FORM(cuEventDestroy, 4000, LATEST),
    FORM(cuEventQuery, 2000, LATEST),
    FORM(cuEventRecord, 2000, LATEST),
    FORM(cuEventSynchronize, 2000, LATEST),
    FORM(cuGetErrorString, 6000, LATEST),
    FORM(cuInit, 2000, LATEST),
    FORM(cuIpcCloseMemHandle, 4010, LATEST),
    FORM(cuIpcGetEventHandle, 4010, LATEST),
    FORM(cuIpcGetMemHandle, 4010, LATEST),
    FORM(cuIpcOpenEventHandle, 4010, LATEST),
    FORM(cuIpcOpenMemHandle, 11000, LATEST),
    FORM(cuLaunchHostFunc, 10000, LATEST),
    FORM(cuLaunchKernel, 4000, LATEST),
    FORM(cuMemAlloc, 3020, LATEST),
    FORM(cuMemAllocAsync, 11020, LATEST),
    FORM(cuMemAllocManaged, 6000, LATEST),
    FORM(cuMemFree, 3020, LATEST),
    FORM(cuMemFreeHost, 2000, LATEST),
    FORM(cuMemGetAddressRange, 3020, LATEST),
    FORM(cuMemHostAlloc, 2020, LATEST),
    FORM(cuMemHostRegister, 6050, LATEST),
    FORM(cuMemHostUnregister, 4000, LATEST),
    FORM(cuMemPrefetchAsync, 8000, 12020),
    FORM(cuMemcpy, 4000, LATEST),
    FORM(cuMemcpy2DAsync, 3020, LATEST),
    FORM(cuMemcpyAsync, 4000, LATEST),
    FORM(cuMemsetD8Async, 3020, LATEST),
    FORM(cuModuleGetFunction, 2000, LATEST),
    FORM(cuModuleLoadData, 2000, LATEST),
    FORM(cuModuleUnload, 2000, LATEST),
    FORM(cuPointerGetAttribute, 4000, LATEST),
    FORM(cuPointerGetAttributes, 7000, LATEST),
    FORM(cuProfilerStart, 4000, LATEST),
    FORM(cuProfilerStop, 4000, LATEST),
    FORM(cuStreamCreate, 2000, LATEST),
    FORM(cuStreamCreateWithPriority, 5050, LATEST),
    FORM(cuStreamDestroy, 4000, LATEST),
    FORM(cuStreamGetFlags, 5050, LATEST),
    FORM(cuStreamGetPriority, 5050, LATEST),
    FORM(cuStreamIsCapturing, 10000, LATEST),
    FORM(cuStreamQuery, 2000, LATEST),
    FORM(cuStreamSynchronize, 2000, LATEST),
    FORM(cuStreamWaitEvent, 3020, LATEST),
    FORM(cuThreadExchangeStreamCaptureMode, 10010, LATEST),
};

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags)
{
    *pfn = NULL;
    if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        violation("the stand-in has no per-thread form of %s", symbol);
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (strcmp(form->name, symbol) != 0)
            continue;
        if (cudaVersion < form->since || cudaVersion >= form->until)
            violation("%s is another function at version %d than at %d", symbol, cudaVersion,
                      form->since);
        memcpy(pfn, &form->function, sizeof *pfn);
    }
    return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
