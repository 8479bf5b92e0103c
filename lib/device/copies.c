/* Copies, fills and prefetches. */
#include "device/layer.h"

rdma_status_t rdmai_device_copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                                size_t size)
{
    return size ? backend()->copy(job, stream, dst, src, size) : RDMA_SUCCESS;
}

rdma_status_t rdmai_device_copy_rows(struct job *job, rdma_stream_t *stream, void *dst,
                                     const void *src, size_t size, size_t rows, size_t pitch)
{
    if (size == 0 || rows <= 1 || pitch == size)
        return rdmai_device_copy(job, stream, dst, src, size * rows);
    if (pitch <= INT32_MAX)
        return backend()->copy_rows(job, stream, dst, src, size, rows, pitch);
    for (size_t at = 0; at < rows * pitch; at += pitch)
        TRY(backend()->copy(job, stream, (char *)dst + at, (const char *)src + at, size));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_fill(struct job *job, rdma_stream_t *stream, void *dst, int byte,
                                size_t size)
{
    return size ? backend()->fill(job, stream, dst, byte, size) : RDMA_SUCCESS;
}

/* Sets `*device` to that of a side, if either has one. */
static rdma_status_t check_copy(struct job *job, void *dst, const void *src, size_t size,
                                int *device)
{
    struct device_allocation to;
    struct device_allocation from;
    TRY(rdmai_memory_check(job, "destination", dst, size, &to));
    TRY(rdmai_memory_check(job, "source", src, size, &from));
    if ((uintptr_t)dst - (uintptr_t)src < size || (uintptr_t)src - (uintptr_t)dst < size)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the %zu bytes at %p and at %p overlap", size, dst,
                    src);
    if (to.id || from.id)
        *device = to.id ? to.device : from.device;
    return RDMA_SUCCESS;
}

static rdma_status_t idle_stream(struct job *job, int device, rdma_stream_t **stream)
{
    TRY(rdmai_stream_of_device(job, device, stream));
    return rdmai_device_sync(job);
}

/* A blocking call has no stream of the caller's, and comes after all work on the device. */
static rdma_status_t copy(struct job *job, void *dst, const void *src, size_t size,
                          rdma_stream_t *stream, bool blocking)
{
    int device = 0;
    TRY(blocking ? start_anywhere(job, &device) : rdmai_stream_check(job, stream));
    if (size == 0)
        return RDMA_SUCCESS;
    TRY(check_copy(job, dst, src, size, &device));
    if (blocking)
        TRY(idle_stream(job, device, &stream));
    TRY(backend()->copy(job, stream, dst, src, size));
    return blocking ? backend()->stream_finish(job, stream) : RDMA_SUCCESS;
}

rdma_status_t rdma_device_copy(void *dst, const void *src, size_t size)
{
    return ALONE(copy, dst, src, size, NULL, true);
}

rdma_status_t rdma_device_copy_async(void *dst, const void *src, size_t size, rdma_stream_t *stream)
{
    return ALONE(copy, dst, src, size, stream, false);
}

static rdma_status_t fill(struct job *job, void *dst, int byte, size_t size, rdma_stream_t *stream,
                          bool blocking)
{
    int device = 0;
    struct device_allocation to;
    TRY(blocking ? start_anywhere(job, &device) : rdmai_stream_check(job, stream));
    if (size == 0)
        return RDMA_SUCCESS;
    TRY(rdmai_memory_check(job, "destination", dst, size, &to));
    if (!to.id)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%p is not device memory; use memset", dst);
    if (blocking)
        TRY(idle_stream(job, to.device, &stream));
    TRY(backend()->fill(job, stream, dst, byte, size));
    return blocking ? backend()->stream_finish(job, stream) : RDMA_SUCCESS;
}

rdma_status_t rdma_device_fill(void *dst, int byte, size_t size)
{
    return ALONE(fill, dst, byte, size, NULL, true);
}

rdma_status_t rdma_device_fill_async(void *dst, int byte, size_t size, rdma_stream_t *stream)
{
    return ALONE(fill, dst, byte, size, stream, false);
}

static rdma_status_t prefetch(struct job *job, const void *address, size_t size,
                              rdma_memory_t where, rdma_stream_t *stream)
{
    TRY(rdmai_stream_check(job, stream));
    if (where != RDMA_HOST && where != RDMA_DEVICE)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the place is %d, but must be RDMA_HOST or RDMA_DEVICE",
                    (int)where);
    if (size == 0)
        return RDMA_SUCCESS;
    struct device_allocation allocation;
    TRY(rdmai_memory_check(job, "array", address, size, &allocation));
    return allocation.managed ? backend()->prefetch(job, stream, address, size, where)
                              : RDMA_SUCCESS;
}

rdma_status_t rdma_device_prefetch(const void *addr, size_t size, rdma_memory_t where,
                                   rdma_stream_t *stream)
{
    return ALONE(prefetch, addr, size, where, stream);
}
