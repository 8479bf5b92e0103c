/* Streams are in-order queues. An event is its latest marker, or NULL before the first. */
#include "device/opencl/opencl.h"

/* OpenCL cannot wait for a device, so all queues are listed. */
static struct buffer queues;

static void drop(cl_event event)
{
    if (event)
        rdmai_cl.clReleaseEvent(event);
}

rdma_status_t rdmai_cl_submit(struct job *job, rdma_stream_t *stream)
{
    drop(atomic_exchange(&stream->marker, NULL)); /* it is no longer the last command */
    return CALL_CL(job, clFlush, stream->native);
}

/* From the end, so that a queue that moves into a gap meanwhile is not missed. */
rdma_status_t rdmai_cl_finish(struct job *job, int device)
{
    (void)device;
    for (size_t left = SIZE_MAX;;) {
        pthread_mutex_lock(&rdmai_cl.lock);
        left = min_size(left, BUFFER_COUNT(&queues, void *));
        cl_command_queue queue = left ? BUFFER_ITEMS(&queues, void *)[--left] : NULL;
        if (queue)
            rdmai_cl.clRetainCommandQueue(queue);
        pthread_mutex_unlock(&rdmai_cl.lock);
        if (!queue)
            return RDMA_SUCCESS;
        const rdma_status_t status = CALL_CL(job, clFinish, queue);
        rdmai_cl.clReleaseCommandQueue(queue);
        TRY(status);
    }
}

rdma_status_t rdmai_cl_stream_create(struct job *job, rdma_stream_t *stream, unsigned flags,
                                     rdma_priority_t priority)
{
    (void)flags;
    (void)priority;
    if (stream->adopted) {
        TRY_CL(job, clRetainCommandQueue, stream->native);
    } else {
        cl_int code = CL_SUCCESS;
        stream->native = rdmai_cl.clCreateCommandQueue(rdmai_cl.context, rdmai_cl.device, 0, &code);
        TRY(check_cl(job, "clCreateCommandQueue", code));
    }
    pthread_mutex_lock(&rdmai_cl.lock);
    const bool listed = buffer_reserve(&queues, HANDLE_SIZE);
    if (listed)
        *BUFFER_PUSH(&queues, void *) = stream->native;
    pthread_mutex_unlock(&rdmai_cl.lock);
    if (listed)
        return RDMA_SUCCESS;
    rdmai_cl.clReleaseCommandQueue(stream->native);
    return FAIL(job, RDMA_ERR_NO_MEMORY, "no host memory for the table of queues");
}

void rdmai_cl_stream_destroy(rdma_stream_t *stream)
{
    pthread_mutex_lock(&rdmai_cl.lock);
    void **place = BUFFER_ITEMS(&queues, void *);
    while (*place != stream->native)
        place++;
    queues.used -= HANDLE_SIZE;
    *place = BUFFER_ITEMS(&queues, void *)[BUFFER_COUNT(&queues, void *)];
    if (queues.used == 0)
        rdmai_buffer_free(&queues);
    pthread_mutex_unlock(&rdmai_cl.lock);
    drop(stream->marker);
    rdmai_cl.clReleaseCommandQueue(stream->native);
}

rdma_status_t rdmai_cl_stream_finish(struct job *job, rdma_stream_t *stream)
{
    return CALL_CL(job, clFinish, stream->native);
}

/* The marker is flushed. Otherwise the host and other queues might never see it complete. */
static rdma_status_t mark(struct job *job, rdma_stream_t *stream, cl_event *marker)
{
    TRY_CL(job, clEnqueueMarkerWithWaitList, stream->native, 0, NULL, marker);
    const rdma_status_t status = CALL_CL(job, clFlush, stream->native);
    if (status)
        drop(*marker);
    return status;
}

/* A complete marker is also waited for: only that lets the host see what the commands wrote. */
static rdma_status_t poll_marker(struct job *job, cl_event marker, bool *done)
{
    cl_int state = CL_COMPLETE;
    if (marker)
        TRY_CL(job, clGetEventInfo, marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
               NULL);
    if (marker && state == CL_COMPLETE)
        TRY_CL(job, clWaitForEvents, 1, &marker);
    *done = state == CL_COMPLETE;
    return check_cl(job, "a queued command", state < 0 ? state : CL_SUCCESS);
}

/* One marker serves a whole loop of queries. */
rdma_status_t rdmai_cl_stream_query(struct job *job, rdma_stream_t *stream, bool *done)
{
    cl_event marker = atomic_exchange(&stream->marker, NULL);
    if (!marker)
        TRY(mark(job, stream, &marker));
    const rdma_status_t status = poll_marker(job, marker, done);
    drop(status || *done ? marker : atomic_exchange(&stream->marker, marker));
    return status;
}

/* Retained, as another thread may record the event again. */
static cl_event latest(rdma_event_t *event)
{
    pthread_mutex_lock(&rdmai_cl.lock);
    cl_event marker = event->native;
    if (marker)
        rdmai_cl.clRetainEvent(marker);
    pthread_mutex_unlock(&rdmai_cl.lock);
    return marker;
}

rdma_status_t rdmai_cl_stream_wait(struct job *job, rdma_stream_t *stream, rdma_event_t *event)
{
    cl_event marker = latest(event);
    if (!marker)
        return RDMA_SUCCESS;
    const rdma_status_t status =
        CALL_CL(job, clEnqueueBarrierWithWaitList, stream->native, 1, &marker, NULL);
    drop(marker);
    return status ? status : rdmai_cl_submit(job, stream);
}

rdma_status_t rdmai_cl_event_create(struct job *job, rdma_event_t *event)
{
    (void)job;
    event->native = NULL;
    return RDMA_SUCCESS;
}

void rdmai_cl_event_destroy(rdma_event_t *event)
{
    drop(event->native);
}

rdma_status_t rdmai_cl_event_record(struct job *job, rdma_event_t *event, rdma_stream_t *stream)
{
    cl_event marker = NULL;
    TRY(mark(job, stream, &marker));
    pthread_mutex_lock(&rdmai_cl.lock);
    cl_event earlier = event->native;
    event->native = marker;
    pthread_mutex_unlock(&rdmai_cl.lock);
    drop(earlier);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_cl_event_finish(struct job *job, rdma_event_t *event)
{
    cl_event marker = latest(event);
    const rdma_status_t status = marker ? CALL_CL(job, clWaitForEvents, 1, &marker) : RDMA_SUCCESS;
    drop(marker);
    return status;
}

rdma_status_t rdmai_cl_event_query(struct job *job, rdma_event_t *event, bool *done)
{
    cl_event marker = latest(event);
    const rdma_status_t status = poll_marker(job, marker, done);
    drop(marker);
    return status;
}
