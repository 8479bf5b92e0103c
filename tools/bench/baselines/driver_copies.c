#include "driver_copies.h"

#include "../bench.h"
#include "device/cuda/cuda_driver.h"

#include <dlfcn.h>
#include <rdma_cuda.h>
#include <rdma_hip.h>
#include <stdlib.h>
#include <string.h>

/* With both, the driver finds out where an address lies. */
enum { CUDA_UNIFIED = 4, HIP_DEFAULT = 4 };

static rdma_backend_t backend;

static struct {
    int (*cuda_copy)(void *to, const void *from, size_t size, void *stream);
    int (*cuda_copy_rows)(const struct cuda_box *box, void *stream);
    int (*hip_copy)(void *to, const void *from, size_t size, int kind, void *stream);
    int (*hip_copy_rows)(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width, size_t count, int kind, void *stream);
    int (*wait)(void *stream);
} driver;

/* The driver is the one that librdma has loaded. */
static void bind(void *function, const char *name)
{
    const char *const libraries[] = {getenv("RDMA_DEVICE_LIBRARY"),
                                     "libcuda.so.1",
                                     "libamdhip64.so.7",
                                     "libamdhip64.so.6",
                                     "libamdhip64.so.5",
                                     "libamdhip64.so"};
    void *symbol = NULL;
    for (int i = 0; i < COUNT(libraries) && !symbol; i++) {
        void *library = libraries[i] ? dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        symbol = library ? dlsym(library, name) : NULL;
    }
    if (!symbol)
        die(name, "the driver has no such call");
    memcpy(function, (void *)&symbol, sizeof symbol);
}

static void succeeds(int code)
{
    if (code != 0)
        die("the driver", "a call has failed");
}

struct driver_stream driver_stream_open(void)
{
    struct driver_stream on = {0};
    check(rdma_stream_create(RDMA_STREAM_NON_BLOCKING, RDMA_PRIORITY_NORMAL, &on.stream));
    backend = rdma_device_backend();
    if (backend == RDMA_BACKEND_CUDA) {
        check(rdma_cuda_stream(on.stream, (struct CUstream_st **)&on.native));
        bind((void *)&driver.cuda_copy, "cuMemcpyAsync");
        bind((void *)&driver.cuda_copy_rows, "cuMemcpy2DAsync_v2");
        bind((void *)&driver.wait, "cuStreamSynchronize");
    } else if (backend == RDMA_BACKEND_HIP) {
        check(rdma_hip_stream(on.stream, (struct ihipStream_t **)&on.native));
        bind((void *)&driver.hip_copy, "hipMemcpyAsync");
        bind((void *)&driver.hip_copy_rows, "hipMemcpy2DAsync");
        bind((void *)&driver.wait, "hipStreamSynchronize");
    }
    return on;
}

/* The driver refuses if access is on already or cannot be had, and the copies work in both cases.
 */
void driver_enable_peer(int far)
{
    if (backend == RDMA_BACKEND_CUDA) {
        int (*current)(void **context) = NULL;
        int (*enable)(void *context, unsigned flags) = NULL;
        const int own = rdma_device_index();
        void *context = NULL;
        bind((void *)&current, "cuCtxGetCurrent");
        bind((void *)&enable, "cuCtxEnablePeerAccess");
        check(rdma_device_select(far));
        succeeds(current(&context));
        check(rdma_device_select(own));
        (void)enable(context, 0);
    } else {
        int (*enable)(int device, unsigned flags) = NULL;
        bind((void *)&enable, "hipDeviceEnablePeerAccess");
        (void)enable(far, 0);
    }
}

void driver_copy(struct driver_stream on, char *to, const char *from, size_t size)
{
    if (backend == RDMA_BACKEND_CUDA)
        succeeds(driver.cuda_copy(to, from, size, on.native));
    else if (backend == RDMA_BACKEND_HIP)
        succeeds(driver.hip_copy(to, from, size, HIP_DEFAULT, on.native));
    else
        check(rdma_device_copy_async(to, from, size, on.stream));
}

void driver_copy_rows(struct driver_stream on, struct rows to, struct rows from, size_t width,
                      size_t count)
{
    if (count == 1 || backend == RDMA_BACKEND_OPENCL) {
        for (size_t i = 0; i < count; i++)
            driver_copy(on, to.first + i * to.pitch, from.first + i * from.pitch, width);
    } else if (backend == RDMA_BACKEND_CUDA) {
        const struct cuda_box box = {.srcMemoryType = CUDA_UNIFIED,
                                     .srcDevice = (uintptr_t)from.first,
                                     .srcPitch = from.pitch,
                                     .dstMemoryType = CUDA_UNIFIED,
                                     .dstDevice = (uintptr_t)to.first,
                                     .dstPitch = to.pitch,
                                     .WidthInBytes = width,
                                     .Height = count};
        succeeds(driver.cuda_copy_rows(&box, on.native));
    } else {
        succeeds(driver.hip_copy_rows(to.first, to.pitch, from.first, from.pitch, width, count,
                                      HIP_DEFAULT, on.native));
    }
}

void driver_wait(struct driver_stream on)
{
    if (backend == RDMA_BACKEND_OPENCL)
        check(rdma_stream_synchronize(on.stream));
    else
        succeeds(driver.wait(on.native));
}
