/* Where a step's arrays are, and what a plan needs once one of them is on a device. */
#include "plan/device.h"

#include <stdlib.h>

static rdma_status_t attach(rdma_halo_t *halo)
{
    if (!halo->device)
        halo->device = calloc(1, sizeof *halo->device);
    return halo->device ? RDMA_SUCCESS : no_memory_for_tables(halo);
}

static void drop_stream(struct halo_device *device)
{
    rdmai_event_close(device->passed);
    rdmai_stream_release(device->stream);
}

void rdmai_halo_device_release(rdma_halo_t *halo)
{
    struct halo_device *device = halo->device;
    if (!device)
        return;
    drop_stream(device);
    rdmai_device_free(device->tables);
    for (size_t i = 0; i < BUFFER_COUNT(&device->arrays, struct device_array); i++)
        free(device_array(halo, i)->mirror);
    rdmai_buffer_free(&device->arrays);
    free(device);
}

/* Work that the plan has queued is ordered against the old stream only, so it is finished first. */
static rdma_status_t set_stream(rdma_halo_t *halo, rdma_stream_t *stream)
{
    struct job *job = &halo->ctx->job;
    TRY(rdmai_halo_check_idle(halo));
    if (stream == callers_stream(halo))
        return RDMA_SUCCESS;
    TRY(attach(halo));
    if (halo->channel.device_buffers)
        TRY(rdmai_stream_await(job, halo->channel.device_buffers->stream));
    rdma_event_t *passed = NULL;
    if (stream) {
        TRY(rdmai_stream_hold(job, stream));
        const rdma_status_t status = rdmai_event_open_for(job, stream, &passed);
        if (status) {
            rdmai_stream_release(stream);
            return status;
        }
    }
    drop_stream(halo->device);
    halo->device->stream = stream;
    halo->device->passed = passed;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_set_stream(rdma_halo_t *halo, rdma_stream_t *stream)
{
    if (!halo)
        return rdmai_halo_refuse(halo, __func__);
    return GUARDED_CALL(halo->ctx, __func__, true, leave_resting, set_stream(halo, stream));
}

rdma_status_t rdmai_halo_own_device_buffers(rdma_halo_t *halo)
{
    rdma_t *ctx = halo->ctx;
    int device = 0;
    TRY(attach(halo));
    TRY(rdmai_device_start(&ctx->job, ctx->net.node.rank, &device));
    halo->device->owns_buffers = true;
    return rdmai_device_buffers_open(ctx, &halo->channel, device, 0);
}

void rdmai_halo_find_kernel(rdma_halo_t *halo, const char *name)
{
    struct halo_device *device = halo->device;
    device->kernel = rdmai_kernel_find(&halo->ctx->job, halo->channel.device_buffers->device, name);
    device->mirrored = !device->kernel;
}

rdma_status_t rdmai_halo_upload_tables(rdma_halo_t *halo, const struct buffer *contents,
                                       size_t room)
{
    struct job *job = &halo->ctx->job;
    const struct device_buffers *buffers = halo->channel.device_buffers;
    void *tables = NULL;
    TRY(rdmai_device_alloc(job, buffers->device, MEMORY_DEVICE, room, &tables));
    halo->device->tables = tables;
    TRY(rdmai_device_copy(job, buffers->stream, tables, contents->bytes, contents->used));
    return rdmai_stream_await(job, buffers->stream);
}

static rdma_status_t make_room(rdma_halo_t *halo, size_t count)
{
    TRY(attach(halo));
    struct buffer *arrays = &halo->device->arrays;
    const size_t more = (count - min_size(count, BUFFER_COUNT(arrays, struct device_array))) *
                        sizeof(struct device_array);
    if (!buffer_reserve(arrays, more))
        return no_memory_for_tables(halo);
    if (more > 0)
        memset(buffer_take(arrays, more), 0, more);
    return RDMA_SUCCESS;
}

/* `*index` is the plan's device, or -1 while it has none. Any device reaches managed memory. */
static rdma_status_t check_array(rdma_halo_t *halo, size_t i, const char *address, size_t size,
                                 const struct device_allocation *allocation, int *index)
{
    const char *noun = halo->kind->on_device->noun;
    const size_t offset = (size_t)(address - allocation->base);
    if (!rdmai_device_covers(allocation, address, size))
        return HALO_FAIL(halo, RDMA_ERR_RANGE,
                         "%s %zu has %zu bytes, but its device allocation ends after %zu", noun, i,
                         size, allocation->size - offset);
    if (allocation->managed)
        return RDMA_SUCCESS;
    if (*index < 0)
        *index = allocation->device;
    if (*index != allocation->device)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "%s %zu is on device %d, but the plan runs on device %d; use a plan for "
                         "each device",
                         noun, i, allocation->device, *index);
    return RDMA_SUCCESS;
}

/* The driver knows nothing of freed memory, which would then pass for the host's. */
static rdma_status_t check_not_freed(rdma_halo_t *halo, size_t i, const char *address)
{
    const struct region *region = rdmai_slots_find(&halo->ctx->slots, address);
    if (!region || !region->device)
        return RDMA_SUCCESS;
    return HALO_FAIL(halo, RDMA_ERR_UNREGISTERED,
                     "%s %zu is device memory that was freed while it was registered",
                     halo->kind->on_device->noun, i);
}

/* Leaves `halo->device` NULL while no array has been on a device. */
static rdma_status_t classify(rdma_halo_t *halo, size_t count, int *index, bool *on_host)
{
    int computing = -1;
    for (size_t i = 0; i < count; i++) {
        size_t size = 0;
        const char *address = halo->kind->on_device->array(halo, i, &size);
        struct device_allocation allocation = {0};
        const bool found = size > 0 && rdmai_is_device(halo->ctx, address, &allocation);
        *on_host |= size > 0 && !found;
        if (found)
            TRY(check_array(halo, i, address, size, &allocation, index));
        else if (size > 0)
            TRY(check_not_freed(halo, i, address));
        if (!found && !halo->device)
            continue;
        TRY(make_room(halo, count));
        device_array(halo, i)->address = found ? (char *)address : NULL;
        device_array(halo, i)->allocation = allocation.id;
        halo->device->involved |= found;
        computing = found ? allocation.device : computing;
    }
    if (*index < 0)
        *index = callers_stream(halo) ? rdmai_stream_device(callers_stream(halo)) : computing;
    return RDMA_SUCCESS;
}

/* A mirror's pages cost nothing until they are touched. */
static rdma_status_t redirect(rdma_halo_t *halo, size_t count)
{
    const struct device_kind *kind = halo->kind->on_device;
    for (size_t i = 0; i < count; i++) {
        struct device_array *array = device_array(halo, i);
        size_t size = 0;
        if (!array->address)
            continue;
        kind->array(halo, i, &size);
        if (halo->device->mirrored && !array->mirror && !(array->mirror = calloc(1, size)))
            return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY,
                             "kernels do not load, and the host has no memory for a copy of %s %zu "
                             "(%zu bytes)",
                             kind->noun, i, size);
        kind->redirect(halo, i, array->mirror);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t prepare(rdma_halo_t *halo, size_t count, int index)
{
    const struct device_kind *kind = halo->kind->on_device;
    if (!halo->channel.device_buffers)
        TRY(rdmai_device_buffers_open(halo->ctx, &halo->channel, index, kind->heading));
    if (!kind->prepare)
        return RDMA_SUCCESS;
    if (!halo->device->prepared)
        TRY(kind->prepare(halo));
    halo->device->prepared = true;
    return redirect(halo, count);
}

static rdma_status_t locate(rdma_halo_t *halo)
{
    const struct device_kind *kind = halo->kind->on_device;
    const size_t count = kind->count ? kind->count(halo) : 0;
    int index = halo->channel.device_buffers ? halo->channel.device_buffers->device : -1;
    bool on_host = false;
    TRY(rdmai_halo_check_capture(halo));
    TRY(classify(halo, count, &index, &on_host));
    if (!callers_stream(halo))
        TRY(rdmai_halo_await_caller(halo));
    struct halo_device *device = halo->device;
    if (!device)
        return RDMA_SUCCESS;
    if (device->involved)
        TRY(prepare(halo, count, index));
    device->narrays = count;
    device->involved |= device->owns_buffers;
    device->on_device = device->involved && !device->mirrored;
    device->on_host = on_host || !device->on_device;
    return device->stream && (on_host || !device->involved) ? rdmai_halo_await_caller(halo)
                                                            : RDMA_SUCCESS;
}

static void forget_arrays(struct halo_device *device)
{
    if (!device)
        return;
    device->narrays = 0;
    device->involved = device->on_device = false;
    device->on_host = true;
}

rdma_status_t rdmai_halo_locate(rdma_halo_t *halo)
{
    forget_arrays(halo->device);
    const rdma_status_t status = locate(halo);
    if (status)
        forget_arrays(halo->device);
    return status;
}
