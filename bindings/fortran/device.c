/* The calls of the device layer. Their errors have no context, and go to rdma_last_error(NULL). */
#include "fortran/plan.h"

#include <rdma_cuda.h>
#include <rdma_hip.h>
#include <rdma_opencl.h>

/* A call whose arguments need no more than a cast. */
#define PLAIN(name, arguments, ...)                                                                \
    RDMA_API void rdma_f_##name(__VA_ARGS__)                                                       \
    {                                                                                              \
        FINISH(NULL, rdma_##name arguments, status);                                               \
    }

/* clang-format off */
PLAIN(device_select, (index), int index, int *status)
PLAIN(device_finalize, (), int *status)
PLAIN(device_count, (count), int *count, int *status)
PLAIN(device_name, (index, name, size), int index, char *name, size_t size, int *status)
PLAIN(device_synchronize, (), int *status)
PLAIN(device_profiler_start, (), int *status)
PLAIN(device_profiler_stop, (), int *status)

PLAIN(device_alloc, (bytes, addr), size_t bytes, void **addr, int *status)
PLAIN(device_alloc_pinned, (bytes, addr), size_t bytes, void **addr, int *status)
PLAIN(device_alloc_managed, (bytes, addr), size_t bytes, void **addr, int *status)
PLAIN(device_free, (address_of(memory)), const CFI_cdesc_t *memory, int *status)
PLAIN(device_unmap, (address_of(host)), const CFI_cdesc_t *host, int *status)
PLAIN(device_deassociate, (address_of(host)), const CFI_cdesc_t *host, int *status)
PLAIN(device_lookup, (address_of(host), device), const CFI_cdesc_t *host, void **device, int *status)

PLAIN(stream_create, (flags ? (unsigned)*flags : RDMA_STREAM_BLOCKING,
                      priority ? (rdma_priority_t)*priority : RDMA_PRIORITY_NORMAL, stream),
      rdma_stream_t **stream, const int *flags, const int *priority, int *status)
PLAIN(stream_synchronize, (*stream), rdma_stream_t *const *stream, int *status)
PLAIN(stream_wait, (*stream, *event), rdma_stream_t *const *stream, rdma_event_t *const *event, int *status)
PLAIN(event_create, (event), rdma_event_t **event, int *status)
PLAIN(event_record, (*event, *stream), rdma_event_t *const *event, rdma_stream_t *const *stream, int *status)
PLAIN(event_synchronize, (*event), rdma_event_t *const *event, int *status)

PLAIN(cuda_adopt_stream, (native, stream), struct CUstream_st *native, rdma_stream_t **stream, int *status)
PLAIN(cuda_stream, (*stream, native), rdma_stream_t *const *stream, struct CUstream_st **native, int *status)
PLAIN(hip_adopt_stream, (native, stream), struct ihipStream_t *native, rdma_stream_t **stream, int *status)
PLAIN(hip_stream, (*stream, native), rdma_stream_t *const *stream, struct ihipStream_t **native, int *status)
PLAIN(opencl_adopt_queue, (native, stream), struct _cl_command_queue *native, rdma_stream_t **stream, int *status)
PLAIN(opencl_queue, (*stream, native), rdma_stream_t *const *stream, struct _cl_command_queue **native, int *status)
PLAIN(opencl_adopt_context, (context, device), struct _cl_context *context, struct _cl_device_id *device, int *status)
PLAIN(opencl_context, (context, device), struct _cl_context **context, struct _cl_device_id **device, int *status)
PLAIN(opencl_adopt_buffer, (buffer, addr), struct _cl_mem *buffer, void **addr, int *status)
PLAIN(opencl_buffer, (address_of(memory), buffer, offset),
      const CFI_cdesc_t *memory, struct _cl_mem **buffer, size_t *offset, int *status)
/* clang-format on */

RDMA_API void rdma_f_device_init(const int *handle, int *status)
{
    intptr_t comm = 0;
    const rdma_status_t own = rdma_comm_from_handle(NULL, "rdma_device_init", handle, &comm);
    FINISH(NULL, own ? own : rdma_device_init((MPI_Comm)comm), status);
}

RDMA_API void rdma_f_device_prefetch(const CFI_cdesc_t *memory, int where,
                                     rdma_stream_t *const *stream, const size_t *bytes, int *status)
{
    struct array a;
    const rdma_status_t own = rdmai_f_sized("the array", memory, bytes, &a);
    FINISH(NULL, own ? own : rdma_device_prefetch(a.base, a.size, (rdma_memory_t)where, *stream),
           status);
}

RDMA_API void rdma_f_device_copy(const CFI_cdesc_t *dst, const CFI_cdesc_t *src,
                                 const size_t *bytes, int *status)
{
    struct copy_sides how;
    const rdma_status_t own = rdmai_f_pair(src, dst, bytes, 0, &how);
    FINISH(NULL, own ? own : rdma_device_copy(how.dst, how.src, how.size), status);
}

RDMA_API void rdma_f_device_copy_async(const CFI_cdesc_t *dst, const CFI_cdesc_t *src,
                                       rdma_stream_t *const *stream, const size_t *bytes,
                                       int *status)
{
    struct copy_sides how;
    const rdma_status_t own = rdmai_f_pair(src, dst, bytes, 0, &how);
    FINISH(NULL, own ? own : rdma_device_copy_async(how.dst, how.src, how.size, *stream), status);
}

RDMA_API void rdma_f_device_fill(const CFI_cdesc_t *dst, int byte, const size_t *bytes, int *status)
{
    struct array a;
    const rdma_status_t own = rdmai_f_sized("dst", dst, bytes, &a);
    FINISH(NULL, own ? own : rdma_device_fill(a.base, byte, a.size), status);
}

RDMA_API void rdma_f_device_fill_async(const CFI_cdesc_t *dst, int byte,
                                       rdma_stream_t *const *stream, const size_t *bytes,
                                       int *status)
{
    struct array a;
    const rdma_status_t own = rdmai_f_sized("dst", dst, bytes, &a);
    FINISH(NULL, own ? own : rdma_device_fill_async(a.base, byte, a.size, *stream), status);
}

RDMA_API void rdma_f_device_map(const CFI_cdesc_t *host, void **device, const size_t *bytes,
                                int *status)
{
    struct array a;
    const rdma_status_t own = rdmai_f_sized("host", host, bytes, &a);
    FINISH(NULL, own ? own : rdma_device_map(a.base, a.size, device), status);
}

RDMA_API void rdma_f_device_associate(const CFI_cdesc_t *host, void *device, const size_t *bytes,
                                      int *status)
{
    struct array a;
    const rdma_status_t own = rdmai_f_sized("host", host, bytes, &a);
    FINISH(NULL, own ? own : rdma_device_associate(a.base, a.size, device), status);
}

RDMA_API bool rdma_f_device_is_associated(const CFI_cdesc_t *host)
{
    return rdma_device_is_associated(address_of(host));
}

RDMA_API void rdma_f_stream_destroy(rdma_stream_t **stream, int *status)
{
    const rdma_status_t result = rdma_stream_destroy(*stream);
    if (result == RDMA_SUCCESS)
        *stream = NULL;
    FINISH(NULL, result, status);
}

RDMA_API void rdma_f_event_destroy(rdma_event_t **event, int *status)
{
    const rdma_status_t result = rdma_event_destroy(*event);
    if (result == RDMA_SUCCESS)
        *event = NULL;
    FINISH(NULL, result, status);
}

RDMA_API void rdma_f_event_query(rdma_event_t *const *event, int *done, int *status)
{
    *done = 0;
    FINISH(NULL, rdma_event_query(*event, done), status);
}

RDMA_API void rdma_f_set_stream(rdma_t *const *ctx, rdma_stream_t *const *stream, int *status)
{
    FINISH(*ctx, rdma_set_stream(*ctx, stream ? *stream : NULL), status);
}

RDMA_API void rdma_f_halo_set_stream(const struct plan_handle *plan, rdma_stream_t *const *stream,
                                     int *status)
{
    FINISH(context_of(plan), rdma_halo_set_stream(plan->halo, stream ? *stream : NULL), status);
}
