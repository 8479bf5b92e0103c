/* The OpenCL back end: its devices, its context and its table. */
#include "device/opencl/opencl.h"

#include <stdio.h>
#include <stdlib.h>

#define PLATFORMS_MAX 16

struct opencl rdmai_cl = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The last place is kept for a device that the application brings. */
static cl_device_id devices[DEVICES_MAX];
static int device_count;

#define NAMED(code) [-(code)] = #code

/* OpenCL has no call that gives an error's text. */
static const char *const error_names[] = {
    NAMED(CL_DEVICE_NOT_FOUND),
    NAMED(CL_DEVICE_NOT_AVAILABLE),
    NAMED(CL_COMPILER_NOT_AVAILABLE),
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    NAMED(CL_OUT_OF_RESOURCES),
    NAMED(CL_OUT_OF_HOST_MEMORY),
    NAMED(CL_MEM_COPY_OVERLAP),
    NAMED(CL_BUILD_PROGRAM_FAILURE),
    NAMED(CL_MAP_FAILURE),
    NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET),
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(CL_INVALID_VALUE),
    NAMED(CL_INVALID_PLATFORM),
    NAMED(CL_INVALID_DEVICE),
    NAMED(CL_INVALID_CONTEXT),
    NAMED(CL_INVALID_COMMAND_QUEUE),
    NAMED(CL_INVALID_MEM_OBJECT),
    NAMED(CL_INVALID_KERNEL_NAME),
    NAMED(CL_INVALID_ARG_SIZE),
    NAMED(CL_INVALID_KERNEL_ARGS),
    NAMED(CL_INVALID_WORK_GROUP_SIZE),
    NAMED(CL_INVALID_EVENT_WAIT_LIST),
    NAMED(CL_INVALID_EVENT),
    NAMED(CL_INVALID_OPERATION),
    NAMED(CL_INVALID_BUFFER_SIZE),
};

rdma_status_t rdmai_cl_fail(struct job *job, const char *call, cl_int code, bool allocating)
{
    const size_t index = -(size_t)code;
    const char *name = index < COUNT_OF(error_names) ? error_names[index] : NULL;
    rdmai_set_cause(job, "%s failed: %s (%d)", call, name ? name : "OpenCL error", (int)code);
    const bool full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES ||
                      code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
    return allocating && full ? RDMA_ERR_NO_MEMORY : RDMA_ERR_DEVICE;
}

#define OPENCL_ENTRY(name) {#name, &rdmai_cl.name},

static rdma_status_t bind_calls(struct job *job, void *library)
{
    static const struct {
        const char *name;
        void *slot;
    } entries[] = {OPENCL_CALLS(OPENCL_ENTRY)};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        TRY(rdmai_bind_symbol(job, library, entries[i].name, entries[i].slot));
    return RDMA_SUCCESS;
}

/* A platform that fails has no devices. */
static void list_devices(const cl_platform_id *platforms, size_t count, cl_device_type type)
{
    for (size_t i = 0; i < count && device_count < DEVICES_MAX - 1; i++) {
        const cl_uint room = DEVICES_MAX - 1 - device_count;
        cl_uint found = 0;
        if (rdmai_cl.clGetDeviceIDs(platforms[i], type, room, devices + device_count, &found) ==
            CL_SUCCESS)
            device_count += (int)min_size(found, room);
    }
}

/* Processors count only where there is nothing else, or choosing by rank would land on them. */
static rdma_status_t count_devices(struct job *job, int *count)
{
    cl_platform_id platforms[PLATFORMS_MAX];
    cl_uint found = 0;
    device_count = 0;
    if (rdmai_cl.clGetPlatformIDs(PLATFORMS_MAX, platforms, &found) != CL_SUCCESS || found == 0)
        return FAIL(job, RDMA_ERR_UNSUPPORTED, "no platform is installed");
    found = min_size(found, PLATFORMS_MAX);
    list_devices(platforms, found, CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR);
    if (device_count == 0)
        list_devices(platforms, found, CL_DEVICE_TYPE_ALL);
    *count = device_count;
    return RDMA_SUCCESS;
}

static rdma_status_t describe(struct job *job, int device, char name[DEVICE_NAME_MAX])
{
    char whole[4096] = "";
    TRY_CL(job, clGetDeviceInfo, devices[device], CL_DEVICE_NAME, sizeof whole - 1, whole, NULL);
    snprintf(name, DEVICE_NAME_MAX, "%.*s", DEVICE_NAME_MAX - 1, whole);
    return RDMA_SUCCESS;
}

/* Takes over one reference to `context`. */
static rdma_status_t open_context(struct job *job, cl_context context, int index)
{
    cl_int code = CL_SUCCESS;
    rdmai_cl.queue = rdmai_cl.clCreateCommandQueue(context, devices[index], 0, &code);
    if (code != CL_SUCCESS) {
        rdmai_cl.clReleaseContext(context);
        if (code == CL_INVALID_DEVICE)
            return FAIL(job, RDMA_ERR_ARGUMENT, "the device is not one of the context's");
        return check_cl(job, "clCreateCommandQueue", code);
    }
    rdmai_cl.context = context;
    rdmai_cl.device = devices[index];
    rdmai_cl.index = index;
    return RDMA_SUCCESS;
}

static rdma_status_t open_device(struct job *job, int device)
{
    if (rdmai_cl.context && rdmai_cl.index == device)
        return RDMA_SUCCESS;
    if (rdmai_cl.context)
        return FAIL(job, RDMA_ERR_BUSY,
                    "OpenCL runs on device %d, and on one at a time; call rdma_device_finalize",
                    rdmai_cl.index);
    cl_platform_id platform = NULL;
    TRY_CL(job, clGetDeviceInfo, devices[device], CL_DEVICE_PLATFORM, HANDLE_SIZE, &platform, NULL);
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform, 0};
    cl_int code = CL_SUCCESS;
    cl_context context =
        rdmai_cl.clCreateContext(properties, 1, &devices[device], NULL, NULL, &code);
    TRY(check_cl(job, "clCreateContext", code));
    return open_context(job, context, device);
}

static void close_device(int device)
{
    (void)device;
    rdmai_cl_forget_freed();
    rdmai_cl.clReleaseCommandQueue(rdmai_cl.queue);
    rdmai_cl.clReleaseContext(rdmai_cl.context);
    rdmai_cl.context = NULL;
}

static rdma_status_t adopt_context(struct job *job, void *context, void *device, int *index)
{
    if (rdmai_cl.context && (rdmai_cl.context != context || rdmai_cl.device != device))
        return FAIL(job, RDMA_ERR_BUSY,
                    "the layer runs on another context or device; adopt yours before any other "
                    "call, or after rdma_device_finalize");
    if (!rdmai_cl.context) {
        int place = 0;
        while (place < device_count && devices[place] != device)
            place++;
        devices[place] = device;
        TRY_CL(job, clRetainContext, context);
        TRY(open_context(job, context, place));
    }
    *index = rdmai_cl.index;
    return RDMA_SUCCESS;
}

static rdma_status_t queue_owner(struct job *job, void *queue, void **context, void **device)
{
    cl_command_queue_properties properties = 0;
    TRY_CL(job, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
           NULL);
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the queue is out of order; a stream runs in order");
    TRY_CL(job, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, HANDLE_SIZE, context, NULL);
    return CALL_CL(job, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, HANDLE_SIZE, device, NULL);
}

static void own_context(void **context, void **device)
{
    *context = rdmai_cl.context;
    *device = rdmai_cl.device;
}

static const struct backend_handles handles = {
    .queue_owner = queue_owner,
    .adopt_context = adopt_context,
    .adopt_buffer = rdmai_cl_adopt_buffer,
    .context = own_context,
    .buffer = rdmai_cl_buffer,
};

const struct backend rdmai_opencl = {
    .id = RDMA_BACKEND_OPENCL,
    .name = "OpenCL",
    .libraries = {"libOpenCL.so.1"},
    .handles = &handles,
    .bind = bind_calls,
    .count = count_devices,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .finish = rdmai_cl_finish,
    .allocate = rdmai_cl_allocate,
    .release = rdmai_cl_release,
    .inspect = rdmai_cl_inspect,
    .copy = rdmai_cl_copy,
    .copy_rows = rdmai_cl_copy_rows,
    .fill = rdmai_cl_fill,
    .stream_create = rdmai_cl_stream_create,
    .stream_destroy = rdmai_cl_stream_destroy,
    .stream_finish = rdmai_cl_stream_finish,
    .stream_query = rdmai_cl_stream_query,
    .stream_wait = rdmai_cl_stream_wait,
    .event_create = rdmai_cl_event_create,
    .event_destroy = rdmai_cl_event_destroy,
    .event_record = rdmai_cl_event_record,
    .event_finish = rdmai_cl_event_finish,
    .event_query = rdmai_cl_event_query,
    .module_load = rdmai_cl_module_load,
    .module_unload = rdmai_cl_module_unload,
    .kernel_load = rdmai_cl_kernel_load,
    .kernel_unload = rdmai_cl_kernel_unload,
    .launch = rdmai_cl_launch,
};
