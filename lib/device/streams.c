#include "device/layer.h"

#include "job/wait.h"

#include <stdlib.h>

static struct ranges streams; /* the application's */
static rdma_stream_t *device_streams[DEVICES_MAX];

static void destroy(rdma_stream_t *stream)
{
    rdmai_pieces_close(stream);
    backend()->event_destroy(&stream->joint);
    backend()->stream_destroy(stream);
    pthread_mutex_destroy(&stream->joining);
    free(stream);
}

/* `details` has the device, which is open, and says what is adopted. */
static rdma_status_t create(struct job *job, const rdma_stream_t *details, unsigned flags,
                            rdma_priority_t priority, rdma_stream_t **result)
{
    rdma_stream_t *stream = calloc(1, sizeof *stream);
    if (!stream)
        return no_memory_for(job, "a stream");
    stream->device = stream->joint.device = details->device;
    stream->context = stream->joint.context = details->context;
    stream->native = details->native;
    stream->adopted = details->adopted;
    rdma_status_t status = backend()->event_create(job, &stream->joint);
    if (!status && (status = backend()->stream_create(job, stream, flags, priority)))
        backend()->event_destroy(&stream->joint);
    if (status) {
        free(stream);
        return status;
    }
    pthread_mutex_init(&stream->joining, NULL);
    *result = stream;
    return RDMA_SUCCESS;
}

static rdma_status_t create_own(struct job *job, int device, rdma_stream_t **stream)
{
    return create(job, &(rdma_stream_t){.device = device}, RDMA_STREAM_NON_BLOCKING,
                  RDMA_PRIORITY_HIGH, stream);
}

rdma_status_t rdmai_stream_open(struct job *job, int device, rdma_stream_t **stream)
{
    TRY(rdmai_layer_open(job, RDMA_BACKEND_NONE, device));
    rdmai_kernels_load(device);
    TRY(create_own(job, device, stream));
    rdmai_layer.lent++;
    return RDMA_SUCCESS;
}

void rdmai_stream_close(rdma_stream_t *stream)
{
    if (!stream)
        return;
    backend()->stream_finish(UNHEARD, stream);
    destroy(stream);
    rdmai_layer.lent--;
}

rdma_status_t rdmai_stream_of_device(struct job *job, int device, rdma_stream_t **stream)
{
    TRY(rdmai_layer_open(job, RDMA_BACKEND_NONE, device));
    lock_layer();
    const rdma_status_t status =
        device_streams[device] ? RDMA_SUCCESS : create_own(job, device, &device_streams[device]);
    *stream = device_streams[device];
    return unlock_with(status);
}

void rdmai_streams_reset(void)
{
    for (rdma_stream_t *stream; (stream = rdmai_ranges_any(&streams));) {
        rdmai_ranges_remove(&streams, &stream->listed);
        destroy(stream);
    }
    for (int device = 0; device < DEVICES_MAX; device++) {
        if (device_streams[device])
            destroy(device_streams[device]);
        device_streams[device] = NULL;
    }
}

static rdma_status_t check_live(struct job *job, const rdma_stream_t *stream)
{
    if (ranges_at(&streams, stream))
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_ARGUMENT, "the stream is %s",
                stream ? "not live: destroyed, or the vendor's own and not adopted" : "NULL");
}

rdma_status_t rdmai_stream_check(struct job *job, const rdma_stream_t *stream)
{
    return LOCKED(check_live(job, stream));
}

rdma_status_t rdmai_stream_hold(struct job *job, rdma_stream_t *stream)
{
    lock_layer();
    const rdma_status_t status = check_live(job, stream);
    if (!status) {
        stream->holds++;
        rdmai_layer.lent++;
    }
    return unlock_with(status);
}

void rdmai_stream_release(rdma_stream_t *stream)
{
    if (!stream)
        return;
    lock_layer();
    stream->holds--;
    rdmai_layer.lent--;
    unlock_layer();
}

int rdmai_stream_device(const rdma_stream_t *stream)
{
    return stream->device;
}

/* Under CUDA and HIP, this handle names another stream on each thread. */
#define PER_THREAD_STREAM ((void *)2)

bool rdmai_stream_is_per_thread(const rdma_stream_t *stream)
{
    return stream->native == PER_THREAD_STREAM;
}

/* Kernels and events belong to the primary context. An OpenCL queue may run out of order. */
bool rdmai_stream_takes_kernels(const rdma_stream_t *stream, int device)
{
    return stream->device == device && !stream->context && !backend()->handles &&
           !rdmai_stream_is_per_thread(stream);
}

rdma_status_t rdmai_stream_check_capture(struct job *job, rdma_stream_t *stream)
{
    return backend()->stream_check_capture ? backend()->stream_check_capture(job, stream)
                                           : RDMA_SUCCESS;
}

rdma_status_t rdmai_stream_join(struct job *job, rdma_stream_t *waiter, rdma_stream_t *leader)
{
    if (waiter == leader)
        return RDMA_SUCCESS;
    pthread_mutex_lock(&leader->joining);
    rdma_status_t status = backend()->event_record(job, &leader->joint, leader);
    if (!status)
        status = backend()->stream_wait(job, waiter, &leader->joint);
    pthread_mutex_unlock(&leader->joining);
    return status;
}

rdma_status_t rdmai_stream_query(struct job *job, rdma_stream_t *stream, bool *done)
{
    TRY(backend()->stream_query(job, stream, done));
    if (*done)
        rdmai_pieces_ended(stream);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_stream_await(struct job *job, rdma_stream_t *stream)
{
    for (struct wait wait = {0};;) {
        bool done = false;
        TRY(rdmai_stream_query(job, stream, &done));
        if (done)
            return RDMA_SUCCESS;
        TRY(keep_waiting(job, &wait, AWAITED_DEVICE));
    }
}

static rdma_status_t create_listed(struct job *job, const rdma_stream_t *details, unsigned flags,
                                   rdma_priority_t priority, rdma_stream_t **result)
{
    rdma_stream_t *stream = NULL;
    TRY(create(job, details, flags, priority, &stream));
    stream->listed = range_of(stream, 1);
    lock_layer();
    const bool listed = rdmai_ranges_add(&streams, &stream->listed);
    unlock_layer();
    if (!listed) {
        destroy(stream);
        return no_memory_for(job, "the table of streams");
    }
    *result = stream;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_stream_adopt(struct job *job, int device, void *native, rdma_stream_t **stream)
{
    rdma_stream_t details = {.device = device, .native = native, .adopted = true};
    if (backend()->foreign_context)
        details.context = backend()->foreign_context(device);
    return create_listed(job, &details, RDMA_STREAM_BLOCKING, RDMA_PRIORITY_NORMAL, stream);
}

static rdma_status_t create_public(struct job *job, unsigned flags, rdma_priority_t priority,
                                   rdma_stream_t **stream)
{
    TRY(need_result(job, stream));
    *stream = NULL;
    if (flags & ~(unsigned)RDMA_STREAM_NON_BLOCKING)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the flags 0x%x are not a stream's", flags);
    if ((unsigned)priority > RDMA_PRIORITY_LOW)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the priority %d is no rdma_priority_t", (int)priority);
    rdma_stream_t details = {0};
    TRY(start_anywhere(job, &details.device));
    return create_listed(job, &details, flags, priority, stream);
}

rdma_status_t rdma_stream_create(unsigned flags, rdma_priority_t priority, rdma_stream_t **stream)
{
    return ALONE(create_public, flags, priority, stream);
}

static rdma_status_t claim(struct job *job, rdma_stream_t *stream, bool take)
{
    TRY(check_live(job, stream));
    if (stream->holds > 0)
        return FAIL(job, RDMA_ERR_BUSY,
                    "a context or a plan still has the stream; set its stream to NULL first");
    if (take)
        rdmai_ranges_remove(&streams, &stream->listed);
    return RDMA_SUCCESS;
}

static rdma_status_t destroy_public(struct job *job, rdma_stream_t *stream)
{
    if (!stream)
        return RDMA_SUCCESS;
    TRY(LOCKED(claim(job, stream, false))); /* a refusal waits for nothing */
    TRY(backend()->stream_finish(job, stream));
    TRY(LOCKED(claim(job, stream, true)));
    destroy(stream);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_stream_destroy(rdma_stream_t *stream)
{
    return ALONE(destroy_public, stream);
}

static rdma_status_t finish(struct job *job, rdma_stream_t *stream)
{
    TRY(rdmai_stream_check(job, stream));
    return backend()->stream_finish(job, stream);
}

rdma_status_t rdma_stream_synchronize(rdma_stream_t *stream)
{
    return ALONE(finish, stream);
}
