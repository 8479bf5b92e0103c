/* The application's own OpenCL context, queues and buffers. */
#include "common.h"

#include "device/opencl/opencl.h"

#include "support/vendor.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <rdma_opencl.h>
#include <unistd.h>

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) X(clGetMemObjectInfo)             \
    X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseMemObject)
/* clang-format on */

static struct {
    CALLS(DECLARE)
} api;

static cl_device_id device;

/* Leaves the layer stopped. */
static cl_context new_context(void)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    CALLS(BIND)
    if (!device)
        OK(rdma_opencl_context(NULL, &device));
    stop_layer();
    return api.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

START_TEST(a_context_is_adopted_before_the_layer_starts)
{
    cl_context context = new_context(), other = new_context(), given = NULL;
    cl_device_id given_device = NULL;
    REFUSED(rdma_opencl_adopt_context(NULL, device), RDMA_ERR_ARGUMENT, "NULL");
    OK(rdma_opencl_adopt_context(context, device));
    OK(rdma_opencl_adopt_context(context, device));
    REFUSED(rdma_opencl_adopt_context(other, device), RDMA_ERR_BUSY, "another context");
    OK(rdma_opencl_context(&given, &given_device));
    ck_assert(given == context && given_device == device);
    api.clReleaseContext(context); /* the layer has its own reference */
    char *bytes = device_bytes(SMALL);
    put_key(bytes, SMALL, 1);
    ck_assert(has_key(bytes, SMALL, 1));
    api.clReleaseContext(other);
    stop_layer();
}
END_TEST

START_TEST(a_queue_brings_its_context)
{
    cl_context context = new_context(), other = new_context(), given = NULL;
    cl_command_queue queues[] = {
        api.clCreateCommandQueue(context, device, 0, NULL),
        api.clCreateCommandQueue(other, device, 0, NULL),
        api.clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL)};
    cl_command_queue behind = NULL;
    rdma_stream_t *stream = NULL, *refused = NULL;
    REFUSED(rdma_opencl_adopt_queue(NULL, &refused), RDMA_ERR_ARGUMENT, "NULL");
    if (queues[2]) /* not every device has them */
        REFUSED(rdma_opencl_adopt_queue(queues[2], &refused), RDMA_ERR_ARGUMENT, "out of order");
    ck_assert_int_eq(rdma_device_backend(), RDMA_BACKEND_NONE);
    OK(rdma_opencl_adopt_queue(queues[0], &stream));
    OK(rdma_opencl_context(&given, NULL));
    OK(rdma_opencl_queue(stream, &behind));
    ck_assert(given == context && behind == queues[0]);
    REFUSED(rdma_opencl_adopt_queue(queues[1], &refused), RDMA_ERR_ARGUMENT, "not of the layer's");
    for (size_t i = 0; i < COUNT_OF(queues) && queues[i]; i++)
        api.clReleaseCommandQueue(queues[i]);
    OK(rdma_device_fill_async(device_bytes(8), 0, 8, stream));
    stop_layer();
    api.clReleaseContext(context);
    api.clReleaseContext(other);
}
END_TEST

static cl_uint references_to(cl_mem buffer)
{
    cl_uint count = 0;
    api.clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

START_TEST(a_buffer_and_its_pointer_lead_to_each_other)
{
    char host[SMALL];
    cl_context other = new_context(), context = NULL;
    cl_mem found = NULL;
    void *bytes = NULL, *again = NULL;
    size_t offset = 0;
    fill(host, SMALL, 1, 0);
    OK(rdma_opencl_context(&context, NULL));
    cl_mem buffer = api.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SMALL, host, NULL);
    cl_mem foreign = api.clCreateBuffer(other, CL_MEM_READ_WRITE, SMALL, NULL, NULL);
    OK(rdma_opencl_adopt_buffer(buffer, &bytes));
    ck_assert_uint_eq(references_to(buffer), 2);
    REFUSED(rdma_opencl_adopt_buffer(buffer, &again), RDMA_ERR_ARGUMENT, "a pointer already");
    REFUSED(rdma_opencl_adopt_buffer(foreign, &again), RDMA_ERR_ARGUMENT, "another context");
    REFUSED(rdma_opencl_adopt_buffer(NULL, &again), RDMA_ERR_ARGUMENT, "NULL");
    OK(rdma_opencl_buffer((char *)bytes + 77, &found, &offset));
    ck_assert(found == buffer && offset == 77);
    REFUSED(rdma_opencl_buffer(host, &found, NULL), RDMA_ERR_UNREGISTERED, "no device pointer");
    OK(rdma_device_free(bytes));
    ck_assert_uint_eq(references_to(buffer), 1);
    REFUSED(rdma_opencl_buffer(bytes, &found, NULL), RDMA_ERR_UNREGISTERED, "no device pointer");

    OK(rdma_opencl_adopt_buffer(buffer, &bytes));
    ck_assert(has_key(bytes, SMALL, 1));
    api.clReleaseMemObject(buffer);
    api.clReleaseMemObject(foreign);
    api.clReleaseContext(other);
    stop_layer();
}
END_TEST

START_TEST(a_pointer_is_unreadable_and_a_stray_one_is_refused)
{
    char host[8] = "";
    int ends[2];
    struct device_handle handle;
    start_layer();
    char *bytes = device_bytes(SMALL);
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert(write(ends[1], bytes, 1) == -1 && errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    ck_assert(!rdmai_ipc_export(&layer_job, bytes, &handle) && !rdmai_device_mpi_aware());
    REFUSED(rdma_device_copy(host, bytes + SMALL + 8, 8), RDMA_ERR_RANGE, "pass the end");
    OK(rdma_device_free(bytes));
    REFUSED(rdma_device_copy(bytes, host, 8), RDMA_ERR_ARGUMENT, "was freed");
}
END_TEST

START_TEST(one_device_is_driven_at_a_time)
{
    int count = 0;
    OK(rdma_device_count(&count));
    const int next = (start_layer() + 1) % count;
    REFUSED(rdma_device_select(next), count > 1 ? RDMA_ERR_BUSY : RDMA_SUCCESS, "one at a time");
}
END_TEST

/* The platform as strict as the specification allows: a command's writes are the host's to read
 * only after a wait, whatever its status says. */
static struct opencl platform;
static cl_event seen_complete;

static cl_int note_status(cl_event event, cl_event_info name, size_t size, void *value,
                          size_t *used)
{
    const cl_int code = platform.clGetEventInfo(event, name, size, value, used);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)value == CL_COMPLETE)
        seen_complete = event;
    return code;
}

static cl_int note_wait(cl_uint count, const cl_event *events)
{
    seen_complete = *events == seen_complete ? NULL : seen_complete;
    return platform.clWaitForEvents(count, events);
}

START_TEST(a_poll_that_succeeds_is_a_synchronisation_point)
{
    rdma_event_t *event = NULL;
    start_layer();
    rdma_stream_t *stream = new_stream();
    platform.clGetEventInfo = rdmai_cl.clGetEventInfo;
    platform.clWaitForEvents = rdmai_cl.clWaitForEvents;
    rdmai_cl.clGetEventInfo = note_status;
    rdmai_cl.clWaitForEvents = note_wait;
    OK(rdma_event_create(&event));
    OK(rdma_event_record(event, stream));
    DONE(rdmai_event_await(&layer_job, event));
    ck_assert_ptr_null(seen_complete);
    DONE(rdmai_stream_await(&layer_job, stream));
    ck_assert_ptr_null(seen_complete);
    rdmai_cl.clGetEventInfo = platform.clGetEventInfo;
    rdmai_cl.clWaitForEvents = platform.clWaitForEvents;
    stop_layer();
}
END_TEST

GROUP("opencl", SETUP_MPI, &a_context_is_adopted_before_the_layer_starts,
      &a_queue_brings_its_context, &a_buffer_and_its_pointer_lead_to_each_other,
      &a_pointer_is_unreadable_and_a_stray_one_is_refused, &one_device_is_driven_at_a_time,
      &a_poll_that_succeeds_is_a_synchronisation_point);
