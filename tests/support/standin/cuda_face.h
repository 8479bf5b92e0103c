/* What the files of the CUDA face share. */
#ifndef TESTS_STANDIN_CUDA_FACE_H
#define TESTS_STANDIN_CUDA_FACE_H

#include "engine.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#include <cudaProfiler.h>
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>

/* The forms that later headers hide, and drivers keep. */
#undef cuGetProcAddress
#undef cuMemPrefetchAsync
/* NOLINTNEXTLINE(readability-redundant-declaration): before CUDA 13 it is not hidden. */
CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev);
CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags);
CUresult cuMemPrefetchAsync(CUdeviceptr devPtr, size_t count, CUdevice dstDevice, CUstream hStream);
#pragma GCC visibility pop

#define CALL(kind, work) cuda_code(ENTER(kind, work))

CUresult cuda_code(enum result result);

/* Of this thread's context; NO_DEVICE if it has none, or if nobody retains that any more. */
int current_device(void);
CUcontext context_of(int device);
int device_of_context(CUcontext context);

#endif
