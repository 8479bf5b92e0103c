/* The application works in the layer's context. */
#include "vendor.h"

#include "device/device.h"

#include <CL/cl.h>
#include <pthread.h>
#include <rdma_opencl.h>

#define GATES_MAX 4096

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateUserEvent) X(clEnqueueBarrierWithWaitList) \
    X(clEnqueueCopyBuffer) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clFinish)              \
    X(clGetDeviceIDs) X(clGetPlatformIDs) X(clReleaseCommandQueue) X(clReleaseEvent)               \
    X(clReleaseMemObject) X(clSetUserEventStatus)
/* clang-format on */

static struct {
    CALLS(DECLARE)
} api;

static int start(void *library, int *devices)
{
    CALLS(BIND)
    cl_platform_id platform = NULL;
    return api.clGetPlatformIDs(1, &platform, NULL)
               ?: api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, (cl_uint *)devices);
}

static int select_device(int device)
{
    return rdma_device_index() < 0 ? (int)rdma_device_select(device) : 0;
}

static cl_context the_context(cl_device_id *device)
{
    cl_context context = NULL;
    OK(rdma_opencl_context(&context, device));
    return context;
}

static int allocate(enum app_memory kind, size_t size, void **address)
{
    cl_int error = 0;
    EXPECT(kind == APP_DEVICE, "OpenCL has no such memory");
    cl_mem buffer = api.clCreateBuffer(the_context(NULL), CL_MEM_READ_WRITE, size, NULL, &error);
    if (error)
        return error;
    OK(rdma_opencl_adopt_buffer(buffer, address));
    return api.clReleaseMemObject(buffer);
}

static int release(enum app_memory kind, void *address)
{
    (void)kind;
    OK(rdma_device_free(address));
    return 0;
}

static int create_stream(void **stream)
{
    cl_device_id device = NULL;
    cl_context context = the_context(&device);
    cl_int error = 0;
    *stream = api.clCreateCommandQueue(context, device, 0, &error);
    return error;
}

static int destroy_stream(void *stream)
{
    return api.clReleaseCommandQueue(stream);
}

static int synchronize(void *stream)
{
    return api.clFinish(stream);
}

static cl_mem buffer_of(const void *address, size_t *offset)
{
    struct device_allocation allocation;
    cl_mem buffer = NULL;
    if (rdmai_device_classify(address, &allocation))
        OK(rdma_opencl_buffer(address, &buffer, offset));
    return buffer;
}

/* A copy within the host's memory is not queued. */
static int copy(void *stream, void *dst, const void *src, size_t size)
{
    size_t to_at = 0, from_at = 0;
    cl_mem to = buffer_of(dst, &to_at), from = buffer_of(src, &from_at);
    if (to && from)
        return api.clEnqueueCopyBuffer(stream, from, to, from_at, to_at, size, 0, NULL, NULL);
    if (to)
        return api.clEnqueueWriteBuffer(stream, to, CL_FALSE, to_at, size, src, 0, NULL, NULL);
    if (from)
        return api.clEnqueueReadBuffer(stream, from, CL_FALSE, from_at, size, dst, 0, NULL, NULL);
    memcpy(dst, src, size);
    return 0;
}

static struct gate {
    _Atomic bool shut;
    cl_event event;
    const struct callback *callback;
} gates[GATES_MAX];

static void *open_gate(void *argument)
{
    struct gate *gate = argument;
    gate->callback->run(gate->callback);
    api.clSetUserEventStatus(gate->event, CL_COMPLETE);
    api.clReleaseEvent(gate->event);
    gate->shut = false;
    return NULL;
}

/* A user event holds the queue back. The callback starts at once. */
static int call_back(void *stream, const struct callback *callback)
{
    static size_t next;
    struct gate *gate = &gates[next++ % GATES_MAX];
    EXPECT(!gate->shut, "more than %d delays are queued", GATES_MAX);
    cl_int error = 0;
    pthread_t thread;
    gate->event = api.clCreateUserEvent(the_context(NULL), &error);
    gate->callback = callback;
    gate->shut = true;
    return error ?: api.clEnqueueBarrierWithWaitList(stream, 1, &gate->event, NULL)
                 ?: pthread_create(&thread, NULL, open_gate, gate) ?: pthread_detach(thread);
}

static rdma_status_t adopt(void *native, rdma_stream_t **stream)
{
    return rdma_opencl_adopt_queue(native, stream);
}

static rdma_status_t native_of(rdma_stream_t *stream, void **native)
{
    return rdma_opencl_queue(stream, (cl_command_queue *)native);
}

const struct vendor opencl_vendor = {"libOpenCL.so.1", start,   rdma_device_index, select_device,
                                     allocate,         release, create_stream,     destroy_stream,
                                     synchronize,      copy,    call_back,         adopt,
                                     native_of,        NULL};
