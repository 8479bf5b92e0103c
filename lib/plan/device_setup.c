/* Finds where an exchange's arrays are, and sets up what a plan needs for a device or a stream. */
#include "plan/device.h"

#include <stdlib.h>

void rdmai_halo_drop_stream(struct channel *channel)
{
    struct halo_device *device = &((rdma_halo_t *)channel)->device;
    channel_set_stream(channel, NULL);
    rdmai_event_close(device->callers_event);
    rdmai_stream_release(device->callers_stream);
    device->callers_event = NULL;
    device->callers_stream = NULL;
}

void rdmai_halo_forget_device(rdma_halo_t *halo)
{
    struct halo_device *device = &halo->device;
    rdmai_device_free(device->tables);
    rdmai_device_free(device->outgrown);
    *device = (struct halo_device){.callers_stream = device->callers_stream,
                                   .callers_event = device->callers_event};
    for (size_t i = 0; i < halo->arrays_room; i++) {
        free(halo->arrays[i].mirror);
        halo->arrays[i].mirror = NULL;
    }
}

/* An array is still held if the plan was abandoned in flight. */
void rdmai_halo_device_release(rdma_halo_t *halo)
{
    rdmai_halo_drop_stream(&halo->channel);
    rdmai_halo_forget_device(halo);
    for (size_t i = 0; i < halo->arrays_room; i++) {
        if (halo->arrays[i].held)
            rdmai_device_release(halo->arrays[i].device);
    }
}

static rdma_status_t await_exchanges(rdma_halo_t *halo)
{
    struct job *job = &halo->ctx->job;
    if (!has_device_buffers(halo))
        return RDMA_SUCCESS;
    if (halo->device.callers_event)
        TRY(rdmai_event_await(job, halo->device.callers_event));
    return rdmai_stream_await(job, halo_own_stream(halo));
}

rdma_status_t rdmai_halo_await_tables(rdma_halo_t *halo)
{
    TRY(await_exchanges(halo));
    rdmai_device_free(halo->device.outgrown);
    halo->device.outgrown = NULL;
    return RDMA_SUCCESS;
}

/* Work that the plan has queued is ordered against the old stream only, so it is finished first. */
static rdma_status_t set_stream(rdma_halo_t *halo, rdma_stream_t *stream)
{
    struct job *job = &halo->ctx->job;
    TRY(rdmai_halo_check_idle(halo));
    if (stream == halo->device.callers_stream)
        return RDMA_SUCCESS;
    TRY(await_exchanges(halo));
    rdma_event_t *event = NULL;
    if (stream) {
        TRY(rdmai_stream_hold(job, stream));
        const rdma_status_t status = rdmai_event_open_for(job, stream, &event);
        if (status) {
            rdmai_stream_release(stream);
            return status;
        }
    }
    rdmai_halo_drop_stream(&halo->channel);
    halo->device.callers_stream = stream;
    halo->device.callers_event = event;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_set_stream(rdma_halo_t *halo, rdma_stream_t *stream)
{
    if (!halo)
        return rdmai_halo_refuse(halo, __func__);
    return GUARDED_CALL(halo->ctx, __func__, true, report_recoverable, set_stream(halo, stream));
}

rdma_status_t rdmai_halo_own_device_buffers(rdma_halo_t *halo)
{
    rdma_t *ctx = halo->ctx;
    int device = 0;
    TRY(rdmai_device_start(&ctx->job, ctx->net.node.rank, &device));
    halo->device.owns_buffers = true;
    return rdmai_halo_prepare(halo, device);
}

void rdmai_halo_find_kernel(rdma_halo_t *halo, const char *name)
{
    struct halo_device *device = &halo->device;
    device->kernel = rdmai_kernel_find(&halo->ctx->job, halo->channel.device_buffers->device, name);
    device->mirrored = !device->kernel;
}

rdma_status_t rdmai_halo_upload_tables(rdma_halo_t *halo, const struct buffer *contents,
                                       size_t room)
{
    struct job *job = &halo->ctx->job;
    struct halo_device *device = &halo->device;
    if (room > device->tables_room) {
        void *tables = NULL;
        room += device->tables ? room / 4 : 0; /* tables that have grown may grow again */
        TRY(rdmai_device_alloc(job, halo->channel.device_buffers->device, MEMORY_DEVICE, room,
                               &tables));
        rdmai_device_free(device->outgrown);
        device->outgrown = device->tables;
        device->tables = tables;
        device->tables_room = room;
    }
    rdma_stream_t *stream = halo_own_stream(halo);
    TRY(rdmai_device_copy(job, stream, device->tables, contents->bytes, contents->used));
    return rdmai_stream_await(job, stream);
}

/* `*device` is the plan's, or -1 while it has none. Any device reaches managed memory. */
static rdma_status_t check_array(rdma_halo_t *halo, size_t i, struct device_allocation *allocation,
                                 int *device)
{
    const char *noun = halo->kind->array_noun;
    const struct halo_array *array = &halo->arrays[i];
    if (!rdmai_device_covers(allocation, array->device, array->size))
        return HALO_FAIL(
            halo, RDMA_ERR_RANGE, "%s %zu has %zu bytes, but its device allocation ends after %zu",
            noun, i, array->size, allocation->size - (size_t)(array->device - allocation->base));
    if (allocation->managed)
        return RDMA_SUCCESS;
    if (*device < 0)
        *device = allocation->device;
    if (*device != allocation->device)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "%s %zu is on device %d, but the plan runs on device %d; use a plan for "
                         "each device",
                         noun, i, allocation->device, *device);
    return RDMA_SUCCESS;
}

/* The driver knows nothing of freed memory, which would then pass for the host's. */
static rdma_status_t check_not_freed(rdma_halo_t *halo, size_t i)
{
    const struct region *region = rdmai_slots_find(&halo->ctx->slots, halo->arrays[i].host);
    if (!region || !region->device)
        return RDMA_SUCCESS;
    return HALO_FAIL(halo, RDMA_ERR_UNREGISTERED,
                     "%s %zu is device memory that was freed while it was registered",
                     halo->kind->array_noun, i);
}

/* `*allocation` is that of the array before, and saves asking the driver if it has this one too. */
static bool find_allocation(rdma_t *ctx, const struct halo_array *array,
                            struct device_allocation *allocation)
{
    if (allocation->id && !allocation->managed && !allocation->unbounded &&
        !allocation->spans_chunks &&
        fits((uintptr_t)array->host - (uintptr_t)allocation->base, array->size, allocation->size))
        return true;
    const bool found = rdmai_is_device(ctx, array->host, allocation);
    allocation->id = found ? allocation->id : 0;
    return found;
}

rdma_status_t rdmai_halo_classify(rdma_halo_t *halo, int *device, bool *on_host)
{
    int of_managed = -1;
    struct device_allocation allocation = {0};
    *device = has_device_buffers(halo) ? halo->channel.device_buffers->device : -1;
    halo->device.involved = halo->device.owns_buffers;
    for (size_t i = 0; i < halo->narrays; i++) {
        struct halo_array *array = &halo->arrays[i];
        const bool found = array->size > 0 && find_allocation(halo->ctx, array, &allocation);
        array->device = found ? array->host : NULL;
        array->allocation = allocation.id;
        if (found) {
            TRY(check_array(halo, i, &allocation, device));
            array->spans_chunks = allocation.spans_chunks;
            halo->device.involved = true;
            of_managed = allocation.device;
        } else if (array->size > 0) {
            TRY(check_not_freed(halo, i));
            *on_host = true;
        }
    }
    if (*device < 0)
        *device = halo->device.callers_stream ? rdmai_stream_device(halo->device.callers_stream)
                                              : of_managed;
    return RDMA_SUCCESS;
}

/* A mirror's pages cost nothing until they are touched. One that has to grow gets room to spare. */
static bool fit_mirror(struct halo_array *array)
{
    if (array->mirror && array->size <= array->mirror_size)
        return true;
    array->mirror_size = array->size + (array->mirror ? array->size / 4 : 0);
    free(array->mirror);
    array->mirror = calloc(1, array->mirror_size);
    return array->mirror != NULL;
}

static rdma_status_t use_mirrors(rdma_halo_t *halo)
{
    for (size_t i = 0; i < halo->narrays; i++) {
        struct halo_array *array = &halo->arrays[i];
        if (!array->device)
            continue;
        if (halo->device.mirrored && !fit_mirror(array))
            return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY,
                             "kernels do not load, and the host has no memory for a copy of %s %zu "
                             "(%zu bytes)",
                             halo->kind->array_noun, i, array->size);
        array->host = array->mirror;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_prepare(rdma_halo_t *halo, int device)
{
    const struct halo_kind *kind = halo->kind;
    if (!has_device_buffers(halo))
        TRY(rdmai_device_buffers_open(halo->ctx, &halo->channel, device, kind->header_size));
    if (kind->prepare && !halo->device.prepared)
        TRY(kind->prepare(halo));
    halo->device.prepared = true;
    return use_mirrors(halo);
}
