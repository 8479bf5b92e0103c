/* The application's device work that a fence comes after, and how the fence's own work is ordered
 * against it.
 *
 * A fence starts by recording an event on the caller's stream. All else refers to that event, so
 * work that the caller queues later is not waited for, and the progress thread never touches the
 * stream. */
#ifndef RDMAI_DEVICE_CALLER_H
#define RDMAI_DEVICE_CALLER_H

#include "device/device.h"

struct caller_work {
    rdma_stream_t *stream; /* from rdma_set_stream; NULL stands for all work on the device */
    rdma_event_t *begun;   /* where that stream stood when the last fence began */
    rdma_stream_t *own;    /* the context's stream */
    bool pending;          /* the host has not seen the end of that work */
    bool followed;         /* `own` waits for it */
    bool handed_over;      /* `stream` waits for work on `own` that the host has not seen end */
};

/* A refusal that is not final has changed nothing. */
static inline rdma_status_t mark_caller_work(struct job *job, struct caller_work *work)
{
    if (work->stream)
        TRY(rdmai_stream_check_capture(job, work->stream));
    TRY(work->stream ? rdmai_event_record(job, work->begun, work->stream) : rdmai_device_sync(job));
    work->pending = work->stream != NULL;
    work->followed = work->handed_over = false;
    return RDMA_SUCCESS;
}

/* Waits on the host, once in a fence. The wait may advance that fence, which must go on finding the
 * work pending. */
static inline rdma_status_t await_caller_work(struct job *job, struct caller_work *work)
{
    if (!work->pending)
        return RDMA_SUCCESS;
    TRY(as_final(work->stream ? rdmai_event_await(job, work->begun) : rdmai_device_sync(job)));
    work->pending = false;
    return RDMA_SUCCESS;
}

/* The same without waiting, for a fence that has a stream. */
static inline rdma_status_t test_caller_work(struct job *job, struct caller_work *work, bool *done)
{
    *done = !work->pending;
    if (work->pending)
        TRY(as_final(rdmai_event_query(job, work->begun, done)));
    work->pending = !*done;
    return RDMA_SUCCESS;
}

/* Orders later work on the context's stream after the caller's. With a stream, the host does not
 * wait. */
static inline rdma_status_t follow_caller_work(struct job *job, struct caller_work *work)
{
    if (!work->stream || !work->pending || work->followed)
        return work->stream ? RDMA_SUCCESS : await_caller_work(job, work);
    work->followed = true;
    return as_final(rdmai_stream_wait(job, work->own, work->begun));
}

/* For a fence that the progress thread goes on with. HIP refuses an event while the stream of its
 * last record is being captured, which the caller's may be by then. */
static inline rdma_status_t move_mark_to_own(struct job *job, struct caller_work *work)
{
    if (!work->pending || !work->stream ||
        !rdmai_stream_takes_kernels(work->stream, rdmai_stream_device(work->own)))
        return RDMA_SUCCESS;
    TRY(follow_caller_work(job, work));
    return as_final(rdmai_event_record(job, work->begun, work->own));
}

/* Waits on the host for the context's stream, and so for the caller's work if that was followed. */
static inline rdma_status_t await_own_work(struct job *job, struct caller_work *work)
{
    TRY(as_final(rdmai_stream_await(job, work->own)));
    work->pending &= !work->followed;
    return RDMA_SUCCESS;
}

/* For the last work of a fence, if it uses only device memory: the caller's stream waits for it in
 * place of the host. The next fence relies on finding it there, from whichever thread. The progress
 * thread must not call this. */
static inline rdma_status_t hand_over_own_work(struct job *job, struct caller_work *work)
{
    if (!work->stream || rdmai_stream_is_per_thread(work->stream) ||
        rdmai_stream_check_capture(job, work->stream))
        return await_own_work(job, work);
    work->handed_over = true;
    return as_final(rdmai_stream_join(job, work->stream, work->own));
}

#endif
