/* Contexts, thread queues, regions, messages, fences and statistics. */
#include "fortran/binding.h"

#include <stdlib.h>

/* A Fortran program need call no MPI routine itself. Without a reference to one here, the linker
 * would drop the MPI of the wrong compiler wrapper, and rdma_init could not see and refuse that
 * mistake. */
__attribute__((used)) static int (*const keeps_mpi_linked)(char *, int *) = MPI_Get_library_version;

RDMA_API void rdma_f_init(const int *handle, rdma_t **ctx, int *status)
{
    intptr_t comm = 0;
    *ctx = NULL;
    const rdma_status_t own = rdma_comm_from_handle(NULL, "rdma_init", handle, &comm);
    FINISH(NULL, own ? own : rdma_init((MPI_Comm)comm, ctx), status);
}

RDMA_API void rdma_f_finalize(rdma_t **ctx, int *status)
{
    const rdma_status_t result = rdma_finalize(*ctx);
    if (result == RDMA_SUCCESS)
        *ctx = NULL;
    FINISH(*ctx, result, status);
}

RDMA_API int rdma_f_pid(rdma_t *const *ctx)
{
    return rdma_pid(*ctx);
}

RDMA_API int rdma_f_nprocs(rdma_t *const *ctx)
{
    return rdma_nprocs(*ctx);
}

RDMA_API void rdma_f_set_error_handler(rdma_t *const *ctx, rdma_error_handler_t handler, void *data,
                                       int *status)
{
    FINISH(*ctx, rdma_set_error_handler(*ctx, handler, data), status);
}

RDMA_API void rdma_f_register_global(rdma_t *const *ctx, const CFI_cdesc_t *memory,
                                     rdma_slot_t *slot, const size_t *bytes, const int *kind,
                                     int *status)
{
    const rdma_memory_t stated = kind ? (rdma_memory_t)*kind : RDMA_HOST;
    size_t strides[CFI_MAX_RANK];
    struct array array;
    rdmai_f_strides(memory, strides);
    const rdma_array_t shape = {.rank = memory->rank, .strides = strides};
    const rdma_status_t own = rdmai_f_sized("the array", memory, bytes, &array);
    FINISH_COLLECTIVE(*ctx,
                      own ? own
                          : rdma_register_array(*ctx, array.base, array.size, kind ? &stated : NULL,
                                                &shape, slot),
                      status);
}

RDMA_API void rdma_f_register_local(rdma_t *const *ctx, const CFI_cdesc_t *memory,
                                    rdma_slot_t *slot, const size_t *bytes, const int *kind,
                                    int *status)
{
    struct array array;
    rdma_status_t result = rdmai_f_sized("the array", memory, bytes, &array);
    if (result == RDMA_SUCCESS)
        result =
            kind ? rdma_register_local_as(*ctx, array.base, array.size, (rdma_memory_t)*kind, slot)
                 : rdma_register_local(*ctx, array.base, array.size, slot);
    FINISH(*ctx, result, status);
}

RDMA_API void rdma_f_deregister(rdma_t *const *ctx, const rdma_slot_t *slot, int *status)
{
    FINISH(*ctx, rdma_deregister(*ctx, *slot), status);
}

RDMA_API void rdma_f_set_region_name(rdma_t *const *ctx, const rdma_slot_t *slot, const char *name,
                                     int *status)
{
    FINISH(*ctx, rdma_set_region_name(*ctx, *slot, name), status);
}

RDMA_API void rdma_f_find(rdma_t *const *ctx, const CFI_cdesc_t *memory, rdma_slot_t *slot,
                          size_t *offset, int *status)
{
    FINISH(*ctx, rdma_find(*ctx, address_of(memory), slot, offset), status);
}

RDMA_API void rdma_f_alloc(rdma_t *const *ctx, size_t bytes, void **addr, rdma_slot_t *slot,
                           const int *kind, int *status)
{
    FINISH(*ctx, rdma_alloc(*ctx, bytes, kind ? (rdma_memory_t)*kind : RDMA_HOST, addr, slot),
           status);
}

RDMA_API void rdma_f_free(rdma_t *const *ctx, const CFI_cdesc_t *memory, int *status)
{
    FINISH(*ctx, rdma_free(*ctx, address_of(memory)), status);
}

RDMA_API void rdma_f_thread_queue(rdma_t *const *ctx, int index, rdma_t **queue, int *status)
{
    *queue = NULL;
    FINISH(*ctx, rdma_thread_queue(*ctx, index, queue), status);
}

static rdma_status_t send_packed(rdma_t *ctx, const CFI_cdesc_t *src, int pid, const int *tag,
                                 const size_t *bytes)
{
    struct packed packed;
    struct array array;
    rdma_status_t result = rdmai_f_pack(ctx, "src", src, &packed);
    result = result ? result : rdmai_f_sized("src", packed.argument, bytes, &array);
    if (result == RDMA_SUCCESS)
        result = tag ? rdma_send_tagged(ctx, array.base, pid, array.size, *tag)
                     : rdma_send(ctx, array.base, pid, array.size);
    free(packed.copy);
    return result;
}

RDMA_API void rdma_f_send(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid, const size_t *bytes,
                          int *status)
{
    FINISH(*ctx, send_packed(*ctx, src, pid, NULL, bytes), status);
}

RDMA_API void rdma_f_send_tagged(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid, int tag,
                                 const size_t *bytes, int *status)
{
    FINISH(*ctx, send_packed(*ctx, src, pid, &tag, bytes), status);
}

RDMA_API void rdma_f_send_in_place(rdma_t *const *ctx, void **data, int pid, size_t bytes,
                                   const int *tag, int *status)
{
    const rdma_status_t own = rdmai_f_check_bytes(&bytes);
    *data = NULL;
    FINISH(*ctx, own ? own : rdma_send_in_place(*ctx, data, pid, bytes, tag ? *tag : 0), status);
}

RDMA_API void rdma_f_inbox(rdma_t *const *ctx, const rdma_message_t **messages, size_t *count,
                           int *status)
{
    *count = 0;
    FINISH(*ctx, rdma_inbox(*ctx, messages, count), status);
}

RDMA_API void rdma_f_discard(rdma_t *const *ctx, int *status)
{
    FINISH(*ctx, rdma_discard(*ctx), status);
}

RDMA_API void rdma_f_fence(rdma_t *const *ctx, int *status)
{
    FINISH(*ctx, rdma_fence(*ctx), status);
}

RDMA_API void rdma_f_fence_begin(rdma_t *const *ctx, int *status)
{
    FINISH(*ctx, rdma_fence_begin(*ctx), status);
}

RDMA_API void rdma_f_fence_test(rdma_t *const *ctx, int *ready, int *status)
{
    *ready = 0;
    FINISH(*ctx, rdma_fence_test(*ctx, ready), status);
}

RDMA_API void rdma_f_fence_end(rdma_t *const *ctx, int *status)
{
    FINISH(*ctx, rdma_fence_end(*ctx), status);
}

RDMA_API void rdma_f_fence_peers(rdma_t *const *ctx, const int *pids, int count, int *status)
{
    FINISH(*ctx, rdma_fence_peers(*ctx, pids, count), status);
}

RDMA_API void rdma_f_fence_peers_begin(rdma_t *const *ctx, const int *pids, int count, int *status)
{
    FINISH(*ctx, rdma_fence_peers_begin(*ctx, pids, count), status);
}

RDMA_API void rdma_f_stats_start(rdma_t *const *ctx, int *status)
{
    FINISH(*ctx, rdma_stats_start(*ctx), status);
}

RDMA_API void rdma_f_stats_get(rdma_t *const *ctx, int stat, int64_t *value, int *status)
{
    FINISH(*ctx, rdma_stats_get(*ctx, (rdma_stat_t)stat, value), status);
}
