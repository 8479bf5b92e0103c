/* The calls of the vendors' opt-in headers. */
#include "device/layer.h"

#include <rdma_cuda.h>
#include <rdma_hip.h>
#include <rdma_opencl.h>

static rdma_status_t adopt_stream(struct job *job, rdma_backend_t vendor, void *native,
                                  rdma_stream_t **stream)
{
    int selected = 0;
    TRY(need_result(job, stream));
    *stream = NULL;
    TRY(rdmai_layer_start(job, vendor, 0, &selected));
    lock_layer();
    const int current = backend()->current();
    unlock_layer();
    const int device = current == NO_DEVICE ? selected : current;
    TRY(rdmai_layer_open(job, vendor, device));
    return rdmai_stream_adopt(job, device, native, stream);
}

/* `result` points to one of the vendor's handles, which are all pointers. */
static void hand_out(void *result, void *handle)
{
    if (result)
        memcpy(result, &handle, sizeof handle);
}

static rdma_status_t unwrap(struct job *job, rdma_backend_t vendor, rdma_stream_t *stream,
                            void *native)
{
    TRY(need_result(job, native));
    TRY(rdmai_stream_check(job, stream));
    TRY(rdmai_layer_open(job, vendor, stream->device));
    hand_out(native, stream->native);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_cuda_adopt_stream(struct CUstream_st *native, rdma_stream_t **stream)
{
    return ALONE(adopt_stream, RDMA_BACKEND_CUDA, native, stream);
}

rdma_status_t rdma_cuda_stream(rdma_stream_t *stream, struct CUstream_st **native)
{
    return ALONE(unwrap, RDMA_BACKEND_CUDA, stream, native);
}

rdma_status_t rdma_hip_adopt_stream(struct ihipStream_t *native, rdma_stream_t **stream)
{
    return ALONE(adopt_stream, RDMA_BACKEND_HIP, native, stream);
}

rdma_status_t rdma_hip_stream(rdma_stream_t *stream, struct ihipStream_t **native)
{
    return ALONE(unwrap, RDMA_BACKEND_HIP, stream, native);
}

rdma_status_t rdma_opencl_queue(rdma_stream_t *stream, struct _cl_command_queue **queue)
{
    return ALONE(unwrap, RDMA_BACKEND_OPENCL, stream, queue);
}

static rdma_status_t start_on(struct job *job, const struct backend *found, void *context,
                              void *device)
{
    int index = 0;
    TRY(found->handles->adopt_context(job, context, device, &index));
    if (index >= rdmai_layer.count)
        rdmai_layer.count = index + 1;
    return rdmai_layer_select(job, found, index);
}

static rdma_status_t find_and_start_on(struct job *job, void *context, void *device)
{
    const struct backend *found = NULL;
    TRY(rdmai_runtime_find(job, RDMA_BACKEND_OPENCL, &found));
    return start_on(job, found, context, device);
}

static rdma_status_t adopt_context(struct job *job, void *context, void *device)
{
    if (!context || !device)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the context or the device is NULL");
    return LOCKED(find_and_start_on(job, context, device));
}

rdma_status_t rdma_opencl_adopt_context(struct _cl_context *context, struct _cl_device_id *device)
{
    return ALONE(adopt_context, context, device);
}

static rdma_status_t start_on_queue(struct job *job, void *queue)
{
    const struct backend *found = NULL;
    void *context = NULL;
    void *device = NULL;
    TRY(rdmai_runtime_find(job, RDMA_BACKEND_OPENCL, &found));
    TRY(found->handles->queue_owner(job, queue, &context, &device));
    const rdma_status_t status = start_on(job, found, context, device);
    if (status == RDMA_ERR_BUSY)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the queue is not of the layer's context and device");
    return status;
}

static rdma_status_t adopt_queue(struct job *job, void *queue, rdma_stream_t **stream)
{
    TRY(need_result(job, stream));
    *stream = NULL;
    if (!queue)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the queue is NULL");
    TRY(LOCKED(start_on_queue(job, queue)));
    return rdmai_stream_adopt(job, rdmai_layer.selected, queue, stream);
}

rdma_status_t rdma_opencl_adopt_queue(struct _cl_command_queue *queue, rdma_stream_t **stream)
{
    return ALONE(adopt_queue, queue, stream);
}

static rdma_status_t adopt_buffer(struct job *job, void *buffer, void **result)
{
    int device = 0;
    void *address = NULL;
    size_t size = 0;
    TRY(need_result(job, result));
    *result = NULL;
    if (!buffer)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the buffer is NULL");
    TRY(rdmai_layer_start(job, RDMA_BACKEND_OPENCL, 0, &device));
    TRY(backend()->handles->adopt_buffer(job, buffer, &address, &size));
    TRY(rdmai_memory_list(job, device, MEMORY_DEVICE, address, size));
    *result = address;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_opencl_adopt_buffer(struct _cl_mem *buffer, void **addr)
{
    return ALONE(adopt_buffer, buffer, addr);
}

static rdma_status_t give_context(struct job *job, void *context_result, void *device_result)
{
    int index = 0;
    void *context = NULL;
    void *device = NULL;
    TRY(rdmai_layer_start(job, RDMA_BACKEND_OPENCL, 0, &index));
    backend()->handles->context(&context, &device);
    hand_out(context_result, context);
    hand_out(device_result, device);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_opencl_context(struct _cl_context **context, struct _cl_device_id **device)
{
    return ALONE(give_context, context, device);
}

static rdma_status_t give_buffer(struct job *job, const void *address, void *result, size_t *offset)
{
    int device = 0;
    void *buffer = NULL;
    size_t found = 0;
    TRY(need_result(job, result));
    TRY(rdmai_layer_start(job, RDMA_BACKEND_OPENCL, 0, &device));
    if (!backend()->handles->buffer(address, &buffer, &found))
        return FAIL(job, RDMA_ERR_UNREGISTERED, "%p is no device pointer", address);
    hand_out(result, buffer);
    if (offset)
        *offset = found;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_opencl_buffer(const void *addr, struct _cl_mem **buffer, size_t *offset)
{
    return ALONE(give_buffer, addr, buffer, offset);
}
