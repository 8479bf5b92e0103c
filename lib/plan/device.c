/* The device's part in an exchange, and its order against the caller's device work. */
#include "plan/device.h"

static rdma_status_t check_capture(rdma_halo_t *halo)
{
    rdma_stream_t *stream = halo->device.callers_stream;
    return stream ? rdmai_stream_check_capture(&halo->ctx->job, stream) : RDMA_SUCCESS;
}

/* Waits on the host for the caller's stream, or without one for the device. Kernels and copies
 * reach host memory too, so the host needs this before it packs or unpacks. */
static rdma_status_t await_caller(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    const struct halo_device *device = &halo->device;
    if (!device->callers_stream)
        return rdmai_device_sync(job);
    TRY(rdmai_event_record(job, device->callers_event, device->callers_stream));
    return rdmai_event_await(job, device->callers_event);
}

/* Makes the exchange's stream wait for the caller's, unless they are one. Without the caller's, the
 * host waits in its place. */
static rdma_status_t follow_caller(rdma_halo_t *halo)
{
    const struct halo_device *device = &halo->device;
    return device->involved && device->callers_stream
               ? rdmai_stream_join(&halo->ctx->job, halo_stream(halo), device->callers_stream)
               : RDMA_SUCCESS;
}

/* Makes the caller's stream wait for the exchange's, or without one makes the host wait. */
static rdma_status_t precede_caller(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    rdma_stream_t *stream = halo->device.callers_stream;
    return stream ? rdmai_stream_join(job, stream, halo_stream(halo))
                  : rdmai_stream_await(job, halo_stream(halo));
}

/* Leaves a mark after the exchange's work on the caller's stream, so that nothing needs that stream
 * between exchanges. A refused exchange runs on the plan's own, as the caller's may be captured. */
static rdma_status_t hand_back(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    const struct halo_device *device = &halo->device;
    if (halo_stream(halo) != device->callers_stream)
        return halo->channel.device_buffers->on_device ? precede_caller(halo) : RDMA_SUCCESS;
    TRY(rdmai_event_record(job, device->callers_event, device->callers_stream));
    return halo->kind->steps_if_refused
               ? rdmai_stream_wait(job, halo_own_stream(halo), device->callers_event)
               : RDMA_SUCCESS;
}

static rdma_status_t mirror(rdma_halo_t *halo, enum mirror_point point)
{
    if (!halo->device.involved || !halo->device.mirrored)
        return RDMA_SUCCESS;
    TRY(halo->kind->mirror(halo, point));
    return rdmai_stream_await(&halo->ctx->job, halo_stream(halo));
}

static bool has_launches(const rdma_halo_t *halo)
{
    return halo->channel.device_buffers->on_device && halo->kind->launch;
}

/* Without a stream, the wait comes after the arrays are classified, which may find another driver
 * context to wait for. */
static rdma_status_t locate(rdma_halo_t *halo, bool *on_host)
{
    const struct halo_device *device = &halo->device;
    int index = -1;
    TRY(check_capture(halo));
    /* A refused exchange could wait for nothing, and this one relies on what it should have. */
    if (device->refused && halo->kind->steps_if_refused && has_device_buffers(halo))
        TRY(rdmai_stream_await(&halo->ctx->job, halo_own_stream(halo)));
    TRY(rdmai_halo_classify(halo, &index, on_host));
    if (!device->callers_stream)
        TRY(await_caller(halo));
    if (device->involved)
        TRY(rdmai_halo_prepare(halo, index));
    return device->callers_stream && (*on_host || !device->involved) ? await_caller(halo)
                                                                     : RDMA_SUCCESS;
}

static bool runs_on_callers_stream(const rdma_halo_t *halo)
{
    const struct halo_device *device = &halo->device;
    return has_device_buffers(halo) && device->callers_stream && !device->refused &&
           !device->mirrored &&
           rdmai_stream_takes_kernels(device->callers_stream, halo->channel.device_buffers->device);
}

rdma_status_t rdmai_halo_locate(rdma_halo_t *halo)
{
    bool on_host = false;
    const rdma_status_t status = locate(halo, &on_host);
    halo->device.refused = status != RDMA_SUCCESS;
    halo->device.involved &= status == RDMA_SUCCESS;
    channel_set_stream(&halo->channel,
                       runs_on_callers_stream(halo) ? halo->device.callers_stream : NULL);
    const bool on_device = halo->device.involved && !halo->device.mirrored;
    channel_set_memory(&halo->channel, on_host || !on_device, on_device);
    if (has_device_buffers(halo))
        halo->channel.device_buffers->mirrored = halo->device.involved && halo->device.mirrored;
    return status;
}

/* Between begin and end the caller may overwrite the cells that are sent, so its stream waits for
 * the pack. It does not wait for the copies that come next. */
rdma_status_t rdmai_halo_device_pack(rdma_halo_t *halo, bool whole)
{
    struct device_buffers *buffers = halo->channel.device_buffers;
    buffers->defers = halo->ctx->job.has_progress_thread && halo->device.callers_stream && !whole &&
                      !buffers->on_host;
    TRY(follow_caller(halo));
    TRY(mirror(halo, MIRROR_BEFORE_PACK));
    if (has_launches(halo))
        TRY(halo->kind->launch(halo, true));
    if (has_launches(halo) && !whole && halo->device.callers_stream)
        TRY(precede_caller(halo));
    return rdmai_device_buffers_fetch(halo->ctx, &halo->channel);
}

/* Without a stream the host waits for the pack, but only now that it has sent. */
rdma_status_t rdmai_halo_device_suspend(rdma_halo_t *halo)
{
    if (has_launches(halo) && !halo->device.callers_stream)
        TRY(precede_caller(halo));
    for (size_t i = 0; i < halo->narrays; i++) {
        struct halo_array *array = &halo->arrays[i];
        array->held = array->device && rdmai_device_hold(array->device);
    }
    return RDMA_SUCCESS;
}

/* The holds end here: freeing waits for the device, so work that is queued needs none. */
rdma_status_t rdmai_halo_device_resume(rdma_halo_t *halo)
{
    if (!has_device_buffers(halo) && !halo->kind->unpack)
        return RDMA_SUCCESS;
    TRY(check_capture(halo));
    if (!has_device_buffers(halo))
        return await_caller(halo);
    uint64_t live = 0;
    for (size_t i = 0; i < halo->narrays; i++) {
        struct halo_array *array = &halo->arrays[i];
        if (array->held)
            rdmai_device_release(array->device);
        array->freed = array->device && !array->held &&
                       (array->allocation != live || array->spans_chunks) &&
                       !rdmai_device_is_live(array->device, array->size, array->allocation);
        live = array->device && !array->freed ? array->allocation : live;
        array->held = false;
    }
    return RDMA_SUCCESS;
}

/* The caller's work since rdma_halo_begin is waited for only now, so that it overlaps the uploads.
 */
rdma_status_t rdmai_halo_device_arrived(rdma_halo_t *halo, bool whole)
{
    for (size_t i = 0; !whole && i < halo->narrays; i++) {
        if (!halo->arrays[i].freed)
            continue;
        TRY(hand_back(halo));
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "%s %zu was freed before rdma_halo_end; nothing was written",
                         halo->kind->array_noun, i);
    }
    if (!whole && halo->kind->unpack) {
        TRY(follow_caller(halo));
        if (halo->channel.device_buffers->on_host || !halo->device.callers_stream)
            TRY(as_final(await_caller(halo)));
    }
    return mirror(halo, MIRROR_BEFORE_UNPACK);
}

/* Even after a mismatch, the caller has to wait for the pack, which may still be reading. */
rdma_status_t rdmai_halo_device_unpack(rdma_halo_t *halo, bool matched)
{
    if (matched)
        TRY(mirror(halo, MIRROR_AFTER_UNPACK));
    if (matched && has_launches(halo))
        TRY(halo->kind->launch(halo, false));
    return hand_back(halo);
}
