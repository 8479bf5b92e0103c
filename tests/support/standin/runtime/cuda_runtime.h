/* As much of the CUDA runtime as the CUDA example uses, in host C++ on the stand-in driver, which
 * the real runtime cannot use. The build rewrites kernel<<<...>>>(...) as launch(kernel, ...). */
#ifndef TESTS_STANDIN_CUDA_RUNTIME_H
#define TESTS_STANDIN_CUDA_RUNTIME_H

#include "../standin.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the names are CUDA's */
#define __host__
#define __device__
#define __global__
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

#define SYMBOL_TEXT(name) #name
#define DRIVER(name) ((decltype(&name))driver_symbol(SYMBOL_TEXT(name)))

typedef CUresult cudaError_t;
typedef CUstream cudaStream_t;
typedef CUevent cudaEvent_t;
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

#define cudaSuccess CUDA_SUCCESS
#define cudaErrorMemoryAllocation CUDA_ERROR_OUT_OF_MEMORY
#define cudaStreamNonBlocking CU_STREAM_NON_BLOCKING
#define cudaEventDisableTiming CU_EVENT_DISABLE_TIMING

/* Every call is the application's, so what it leaves for the runtime to release is no leak. */
#define AS_APPLICATION(call)                                                                       \
    [&] {                                                                                          \
        control()->as_application(true);                                                           \
        const CUresult result = (call);                                                            \
        control()->as_application(false);                                                          \
        return result;                                                                             \
    }()

#define cudaDeviceSynchronize() AS_APPLICATION(DRIVER(cuCtxSynchronize)())
#define cudaEventCreateWithFlags(...) AS_APPLICATION(DRIVER(cuEventCreate)(__VA_ARGS__))
#define cudaEventRecord(...) AS_APPLICATION(DRIVER(cuEventRecord)(__VA_ARGS__))
#define cudaFree(address) AS_APPLICATION(DRIVER(cuMemFree)((CUdeviceptr)(address)))
#define cudaGetLastError() CUDA_SUCCESS
#define cudaMalloc(place, size) AS_APPLICATION(DRIVER(cuMemAlloc)((CUdeviceptr *)(place), size))
#define cudaMemcpy(dst, src, size, kind)                                                           \
    AS_APPLICATION(DRIVER(cuMemcpy)((CUdeviceptr)(dst), (CUdeviceptr)(src), size))
#define cudaStreamCreateWithFlags(...) AS_APPLICATION(DRIVER(cuStreamCreate)(__VA_ARGS__))
#define cudaStreamWaitEvent(...) AS_APPLICATION(DRIVER(cuStreamWaitEvent)(__VA_ARGS__))

static void *driver_symbol(const char *name)
{
    static void *const driver = dlopen(getenv("RDMA_DEVICE_LIBRARY"), RTLD_NOW);
    void *symbol = driver ? dlsym(driver, name) : NULL;
    if (!symbol)
        abort();
    return symbol;
}

static const standin_control *control()
{
    return (const standin_control *)driver_symbol("standin_control");
}

static cudaError_t cudaSetDevice(int device)
{
    CUcontext context = NULL;
    const CUresult retained = AS_APPLICATION(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
    return retained ? retained : DRIVER(cuCtxSetCurrent)(context);
}

static const char *cudaGetErrorString(cudaError_t error)
{
    const char *text = NULL;
    DRIVER(cuGetErrorString)(error, &text);
    return text;
}

static thread_local struct {
    unsigned x;
} blockIdx, blockDim, threadIdx;

template <typename Value> static Value reached(Value value)
{
    return value;
}

template <typename Cell> static Cell *reached(Cell *address)
{
    return (Cell *)control()->bytes_of(address);
}

template <typename Kernel, typename... Arguments>
static void queue(Kernel kernel, unsigned groups, unsigned threads, CUstream stream,
                  Arguments... arguments)
{
    const auto work = [=] {
        blockDim.x = threads;
        for (blockIdx.x = 0; blockIdx.x < groups; blockIdx.x++) {
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
                kernel(arguments...);
        }
    };
    const CUhostFn run = [](void *queued) {
        (*(decltype(work) *)queued)();
        delete (decltype(work) *)queued;
    };
    if (AS_APPLICATION(DRIVER(cuLaunchHostFunc)(stream, run, (void *)new auto(work))))
        abort();
}

template <typename Kernel, typename... Arguments>
static void launch(Kernel kernel, unsigned groups, unsigned threads, size_t, CUstream stream,
                   Arguments... arguments)
{
    queue(kernel, groups, threads, stream, reached(arguments)...);
}

#endif
