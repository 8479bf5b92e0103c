/* What the files of the OpenCL back end share. It drives one device, through OpenCL 1.2. */
#ifndef RDMAI_DEVICE_OPENCL_OPENCL_H
#define RDMAI_DEVICE_OPENCL_OPENCL_H

#include "device/backend.h"
#include "util/buffer.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* clang-format off */
#define OPENCL_CALLS(X)                                                                            \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo)                                       \
    X(clCreateContext) X(clRetainContext) X(clReleaseContext)                                      \
    X(clCreateCommandQueue) X(clRetainCommandQueue) X(clReleaseCommandQueue)                       \
    X(clGetCommandQueueInfo) X(clFlush) X(clFinish)                                                \
    X(clCreateBuffer) X(clRetainMemObject) X(clReleaseMemObject) X(clGetMemObjectInfo)             \
    X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clEnqueueReadBuffer)                        \
    X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer)                          \
    X(clEnqueueReadBufferRect) X(clEnqueueWriteBufferRect)                                         \
    X(clEnqueueMarkerWithWaitList) X(clEnqueueBarrierWithWaitList)                                 \
    X(clRetainEvent) X(clReleaseEvent) X(clGetEventInfo) X(clWaitForEvents)                        \
    X(clCreateProgramWithSource) X(clBuildProgram) X(clGetProgramBuildInfo) X(clReleaseProgram)    \
    X(clCreateKernel) X(clReleaseKernel) X(clSetKernelArg) X(clGetKernelWorkGroupInfo)             \
    X(clEnqueueNDRangeKernel)
/* clang-format on */

#define OPENCL_MEMBER(name) __typeof__(name) *(name);

extern struct opencl {
    OPENCL_CALLS(OPENCL_MEMBER)
    cl_context context; /* NULL while no device is open */
    cl_device_id device;
    int index;
    cl_command_queue queue; /* on which pinned memory is mapped */
    pthread_mutex_t lock;   /* covers tables, events' records and kernels' arguments */
} rdmai_cl;

/* RDMA_ERR_DEVICE, or RDMA_ERR_NO_MEMORY if `allocating` and that is the cause. */
rdma_status_t rdmai_cl_fail(struct job *job, const char *call, cl_int code, bool allocating) COLD;

static inline rdma_status_t check_cl(struct job *job, const char *call, cl_int code)
{
    if (code == CL_SUCCESS)
        return RDMA_SUCCESS;
    rdmai_cl_fail(job, call, code, false);
    return RDMA_ERR_DEVICE;
}

#define CALL_CL(job, function, ...) check_cl(job, #function, rdmai_cl.function(__VA_ARGS__))
#define TRY_CL(job, function, ...) TRY(CALL_CL(job, function, __VA_ARGS__))

/* The size of any of OpenCL's handles. */
#define HANDLE_SIZE sizeof(void *)

/* ---- queues.c ---- */

/* Flushes the queue after each command, so that the command starts. */
rdma_status_t rdmai_cl_submit(struct job *job, rdma_stream_t *stream);

rdma_status_t rdmai_cl_finish(struct job *job, int device);
rdma_status_t rdmai_cl_stream_create(struct job *job, rdma_stream_t *stream, unsigned flags,
                                     rdma_priority_t priority);
void rdmai_cl_stream_destroy(rdma_stream_t *stream);
rdma_status_t rdmai_cl_stream_finish(struct job *job, rdma_stream_t *stream);
rdma_status_t rdmai_cl_stream_query(struct job *job, rdma_stream_t *stream, bool *done);
rdma_status_t rdmai_cl_stream_wait(struct job *job, rdma_stream_t *stream, rdma_event_t *event);
rdma_status_t rdmai_cl_event_create(struct job *job, rdma_event_t *event);
void rdmai_cl_event_destroy(rdma_event_t *event);
rdma_status_t rdmai_cl_event_record(struct job *job, rdma_event_t *event, rdma_stream_t *stream);
rdma_status_t rdmai_cl_event_finish(struct job *job, rdma_event_t *event);
rdma_status_t rdmai_cl_event_query(struct job *job, rdma_event_t *event, bool *done);

/* ---- memory.c ---- */

rdma_status_t rdmai_cl_allocate(struct job *job, int device, enum device_memory kind, size_t size,
                                void **address);
rdma_status_t rdmai_cl_release(struct job *job, int device, enum device_memory kind, void *address);
rdma_status_t rdmai_cl_adopt_buffer(struct job *job, void *buffer, void **address, size_t *size);
bool rdmai_cl_inspect(const void *address, struct device_allocation *allocation);
bool rdmai_cl_buffer(const void *address, void **buffer, size_t *offset);
rdma_status_t rdmai_cl_copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                            size_t size);
rdma_status_t rdmai_cl_copy_rows(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                                 size_t size, size_t rows, size_t pitch);
rdma_status_t rdmai_cl_fill(struct job *job, rdma_stream_t *stream, void *dst, int byte,
                            size_t size);

/* Gives back the addresses of freed buffers. */
void rdmai_cl_forget_freed(void);

/* ---- kernels.c ---- */

rdma_status_t rdmai_cl_module_load(struct job *job, int device, void **module);
void rdmai_cl_module_unload(int device, void *module);
rdma_status_t rdmai_cl_kernel_load(struct job *job, int device, void *module, const char *name,
                                   void **kernel);
void rdmai_cl_kernel_unload(void *kernel);
rdma_status_t rdmai_cl_launch(struct job *job, rdma_stream_t *stream, void *kernel,
                              const struct kernel_call *call);

#endif
