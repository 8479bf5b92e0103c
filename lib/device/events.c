#include "device/layer.h"

#include "job/wait.h"

#include <stdlib.h>

static struct ranges events; /* the application's */

static rdma_status_t create(struct job *job, int device, void *context, rdma_event_t **result)
{
    rdma_event_t *event = calloc(1, sizeof *event);
    if (!event)
        return no_memory_for(job, "an event");
    event->device = device;
    event->context = context;
    const rdma_status_t status = backend()->event_create(job, event);
    if (status)
        free(event);
    else
        *result = event;
    return status;
}

static void destroy(rdma_event_t *event)
{
    backend()->event_destroy(event);
    free(event);
}

rdma_status_t rdmai_event_open(struct job *job, int device, rdma_event_t **event)
{
    TRY(rdmai_layer_open(job, RDMA_BACKEND_NONE, device));
    TRY(create(job, device, NULL, event));
    rdmai_layer.lent++;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_event_open_for(struct job *job, const rdma_stream_t *stream,
                                   rdma_event_t **event)
{
    TRY(create(job, stream->device, stream->context, event));
    rdmai_layer.lent++;
    return RDMA_SUCCESS;
}

void rdmai_event_close(rdma_event_t *event)
{
    if (!event)
        return;
    destroy(event);
    rdmai_layer.lent--;
}

void rdmai_events_reset(void)
{
    for (rdma_event_t *event; (event = rdmai_ranges_any(&events));) {
        rdmai_ranges_remove(&events, &event->listed);
        destroy(event);
    }
}

rdma_status_t rdmai_event_record(struct job *job, rdma_event_t *event, rdma_stream_t *stream)
{
    if (event->device != stream->device)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the event is on device %d, but the stream on %d",
                    event->device, stream->device);
    return backend()->event_record(job, event, stream);
}

rdma_status_t rdmai_event_query(struct job *job, rdma_event_t *event, bool *done)
{
    return backend()->event_query(job, event, done);
}

rdma_status_t rdmai_event_await(struct job *job, rdma_event_t *event)
{
    for (struct wait wait = {0};;) {
        bool done = false;
        TRY(backend()->event_query(job, event, &done));
        if (done)
            return RDMA_SUCCESS;
        TRY(keep_waiting(job, &wait, AWAITED_DEVICE));
    }
}

rdma_status_t rdmai_stream_wait(struct job *job, rdma_stream_t *stream, rdma_event_t *event)
{
    return backend()->stream_wait(job, stream, event);
}

static rdma_status_t check_live(struct job *job, const rdma_event_t *event)
{
    if (ranges_at(&events, event))
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_ARGUMENT, "the event is %s",
                event ? "not live: destroyed, or not from rdma_event_create" : "NULL");
}

static rdma_status_t create_public(struct job *job, rdma_event_t **result)
{
    int device = 0;
    rdma_event_t *event = NULL;
    TRY(need_result(job, result));
    *result = NULL;
    TRY(start_anywhere(job, &device));
    TRY(create(job, device, NULL, &event));
    event->listed = range_of(event, 1);
    lock_layer();
    const bool listed = rdmai_ranges_add(&events, &event->listed);
    unlock_layer();
    if (!listed) {
        destroy(event);
        return no_memory_for(job, "the table of events");
    }
    *result = event;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_event_create(rdma_event_t **event)
{
    return ALONE(create_public, event);
}

static rdma_status_t unlist(struct job *job, rdma_event_t *event)
{
    TRY(check_live(job, event));
    rdmai_ranges_remove(&events, &event->listed);
    return RDMA_SUCCESS;
}

static rdma_status_t destroy_public(struct job *job, rdma_event_t *event)
{
    if (!event)
        return RDMA_SUCCESS;
    TRY(LOCKED(unlist(job, event)));
    destroy(event);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_event_destroy(rdma_event_t *event)
{
    return ALONE(destroy_public, event);
}

static rdma_status_t record(struct job *job, rdma_event_t *event, rdma_stream_t *stream)
{
    TRY(LOCKED(check_live(job, event)));
    TRY(rdmai_stream_check(job, stream));
    return rdmai_event_record(job, event, stream);
}

rdma_status_t rdma_event_record(rdma_event_t *event, rdma_stream_t *stream)
{
    return ALONE(record, event, stream);
}

static rdma_status_t hold_back(struct job *job, rdma_stream_t *stream, rdma_event_t *event)
{
    TRY(rdmai_stream_check(job, stream));
    TRY(LOCKED(check_live(job, event)));
    return backend()->stream_wait(job, stream, event);
}

rdma_status_t rdma_stream_wait(rdma_stream_t *stream, rdma_event_t *event)
{
    return ALONE(hold_back, stream, event);
}

static rdma_status_t query(struct job *job, rdma_event_t *event, int *result)
{
    bool done = false;
    TRY(need_result(job, result));
    TRY(LOCKED(check_live(job, event)));
    TRY(backend()->event_query(job, event, &done));
    *result = done;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_event_query(rdma_event_t *event, int *done)
{
    return ALONE(query, event, done);
}

static rdma_status_t finish(struct job *job, rdma_event_t *event)
{
    TRY(LOCKED(check_live(job, event)));
    return backend()->event_finish(job, event);
}

rdma_status_t rdma_event_synchronize(rdma_event_t *event)
{
    return ALONE(finish, event);
}
