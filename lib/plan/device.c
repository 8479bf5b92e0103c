/* One exchange of a plan that has ports, and its order against the caller's device work. */
#include "plan/device.h"

static rdma_stream_t *own_stream(const rdma_halo_t *halo)
{
    return halo->channel.device_buffers->stream;
}

rdma_status_t rdmai_halo_check_capture(rdma_halo_t *halo)
{
    rdma_stream_t *stream = callers_stream(halo);
    return stream ? rdmai_stream_check_capture(&halo->ctx->job, stream) : RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_await_caller(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    rdma_stream_t *stream = callers_stream(halo);
    if (!stream)
        return rdmai_device_sync(job);
    TRY(rdmai_stream_check_capture(job, stream));
    TRY(rdmai_event_record(job, halo->device->passed, stream));
    return rdmai_event_await(job, halo->device->passed);
}

/* Orders the plan's stream after the caller's. Without that one, the host has to wait. */
static rdma_status_t follow_caller(rdma_halo_t *halo)
{
    const struct halo_device *device = halo->device;
    return device->involved && device->stream
               ? rdmai_stream_join(&halo->ctx->job, own_stream(halo), device->stream)
               : RDMA_SUCCESS;
}

static rdma_status_t lead_caller(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    rdma_stream_t *stream = halo->device->stream;
    return stream ? rdmai_stream_join(job, stream, own_stream(halo))
                  : rdmai_stream_await(job, own_stream(halo));
}

static rdma_status_t mirror(rdma_halo_t *halo, enum mirror_phase phase)
{
    if (!halo->device->involved || !halo->device->mirrored)
        return RDMA_SUCCESS;
    TRY(halo->kind->on_device->mirror(halo, phase));
    return rdmai_stream_await(&halo->ctx->job, own_stream(halo));
}

static bool has_launches(const rdma_halo_t *halo)
{
    return halo->device->on_device && halo->kind->on_device->launch;
}

static rdma_status_t begin(rdma_halo_t *halo, bool whole)
{
    const struct halo_kind *kind = halo->kind;
    const struct halo_device *device = halo->device;
    TRY(follow_caller(halo));
    TRY(mirror(halo, MIRROR_BEFORE_PACK));
    rdmai_device_buffers_start(halo->ctx, &halo->channel, device->on_host, device->on_device);
    if (kind->on_device->measure)
        kind->on_device->measure(halo);
    if (has_launches(halo))
        TRY(kind->on_device->launch(halo, true));

    /* The caller's stream waits for the pack alone. Without one we wait, but not before sending. */
    const bool lead = has_launches(halo) && !whole;
    if (lead && device->stream)
        TRY(lead_caller(halo));
    TRY(rdmai_device_buffers_fetch(halo->ctx, &halo->channel));
    if (kind->pack)
        kind->pack(halo);
    TRY(rdmai_device_buffers_send(halo->ctx, &halo->channel));
    if (kind->overlap)
        kind->overlap(halo, whole && !device->mirrored);
    if (lead && !device->stream)
        TRY(lead_caller(halo));

    for (size_t i = 0; !whole && i < device->narrays; i++) {
        struct device_array *array = device_array(halo, i);
        array->held = array->address && rdmai_device_hold(array->address);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_device_begin(rdma_halo_t *halo, bool whole)
{
    return as_final(begin(halo, whole));
}

/* Freeing waits for the device, so queued work needs no hold. Gives the number of an array that the
 * application has freed behind the layer's back, or `narrays`. */
static size_t release_arrays(rdma_halo_t *halo)
{
    size_t freed = halo->device->narrays;
    for (size_t i = freed; i-- > 0;) {
        const struct device_array *array = device_array(halo, i);
        if (array->held)
            rdmai_device_release(array->address);
        else if (array->address && !rdmai_device_is_live(array->address, array->allocation))
            freed = i;
    }
    return freed;
}

rdma_status_t rdmai_halo_device_end(rdma_halo_t *halo, bool whole)
{
    const struct halo_kind *kind = halo->kind;
    const struct halo_device *device = halo->device;
    if (!whole)
        TRY(rdmai_halo_check_capture(halo));
    const size_t freed = whole ? device->narrays : release_arrays(halo);
    TRY(as_final(rdmai_device_buffers_finish(halo->ctx, &halo->channel)));
    if (freed < device->narrays)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "%s %zu was freed before rdma_halo_end; nothing was written",
                         kind->on_device->noun, freed);
    if (!whole && !device->owns_buffers) {
        TRY(follow_caller(halo));
        if (device->on_host || !device->stream)
            TRY(as_final(rdmai_halo_await_caller(halo)));
    }
    TRY(mirror(halo, MIRROR_BEFORE_UNPACK));
    const rdma_status_t status =
        kind->unpack ? kind->unpack(halo, whole && !device->mirrored) : RDMA_SUCCESS;
    if (!status)
        TRY(mirror(halo, MIRROR_AFTER_UNPACK));
    if (!status && has_launches(halo))
        TRY(kind->on_device->launch(halo, false));
    if (device->on_device) /* even after a mismatch, the pack may still be reading */
        TRY(lead_caller(halo));
    return status;
}
