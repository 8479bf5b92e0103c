/* Indexed transfers. Fortran's indices start at 1, and have 32 or 64 bits. */
#include "fortran/binding.h"

#include <inttypes.h>
#include <stdlib.h>

/* The arguments of an indexed call, as C takes them. */
struct indexed_call {
    rdma_indices_t remote;
    struct elements indices, pids, src;
};

static void release(struct indexed_call *call)
{
    free(call->indices.copy);
    free(call->pids.copy);
    free(call->src.copy);
}

/* A descriptor does not name a derived type, so any scalar of this size counts as a slot. */
static bool is_slot(const CFI_cdesc_t *argument)
{
    return argument->rank == 0 && argument->type == CFI_type_struct && !is_c_ptr(argument) &&
           argument->elem_len == sizeof(rdma_slot_t);
}

/* `region` is a slot, or a registered array whose elements are like those of `local`. */
static rdma_status_t find_slot(rdma_t *ctx, const char *role, const CFI_cdesc_t *region,
                               const CFI_cdesc_t *local, rdma_slot_t *slot)
{
    struct array array;
    size_t offset = 0;
    if (is_slot(region)) {
        *slot = *(const rdma_slot_t *)region->base_addr;
        return RDMA_SUCCESS;
    }
    TRY(rdmai_f_check_types("the region and the local side", region, local));
    TRY(rdmai_f_contiguous(role, region, &array));
    if (array.size == 0)
        return REFUSE(RDMA_ERR_UNREGISTERED, "%s is empty, and so names no region; pass its slot",
                      role);
    if (rdma_find_slot(ctx, array.base, slot, &offset) != RDMA_SUCCESS)
        return REFUSE(RDMA_ERR_UNREGISTERED, "%s is in no global region", role);
    if (offset > 0)
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "%s starts at byte %zu of its region; pass the array that was registered",
                      role, offset);
    return RDMA_SUCCESS;
}

/* Scratch memory is kept from step to step, which a large block from malloc is not. */
static rdma_status_t count_from_zero(rdma_t *ctx, const struct elements *indices, bool are_wide,
                                     const int64_t **result)
{
    void *scratch = NULL;
    TRY(rdma_scratch(ctx, indices->count * sizeof(int64_t), &scratch));
    if (rdma_is_device(ctx, indices->first))
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "indices is device memory, which cannot be captured at the call");
    int64_t *const to = scratch;
    const int64_t *const wide = indices->first;
    const int32_t *const narrow = indices->first;
    for (size_t i = 0; i < indices->count; i++) {
        const int64_t index = are_wide ? wide[i] : narrow[i];
        if (UNLIKELY(index < 1))
            return REFUSE(RDMA_ERR_RANGE, "indices(%zu) is %" PRId64 ", but indices start at 1",
                          i + 1, index);
        to[i] = index - 1;
    }
    *result = to;
    return RDMA_SUCCESS;
}

static rdma_status_t read_remote(rdma_t *ctx, const char *role, const CFI_cdesc_t *region,
                                 const CFI_cdesc_t *local, const CFI_cdesc_t *indices,
                                 const CFI_cdesc_t *pids, struct indexed_call *call)
{
    const rdma_type_t type = rdmai_f_type_of(indices);
    if (type != RDMA_TYPE_INT32 && type != RDMA_TYPE_INT64)
        return REFUSE(RDMA_ERR_ARGUMENT, "indices must be integers of 4 or 8 bytes");
    if (is_address(local))
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "the local side is a type(c_ptr), which has no elements; use c_f_pointer");
    TRY(rdmai_f_elements(ctx, "indices", indices, &call->indices));
    if (pids)
        TRY(rdmai_f_elements(ctx, "pids", pids, &call->pids));
    if (pids && call->pids.count != call->indices.count)
        return REFUSE(RDMA_ERR_RANGE, "there are %zu indices and %zu pids", call->indices.count,
                      call->pids.count);
    call->remote = (rdma_indices_t){.count = call->indices.count, .pids = call->pids.first};
    if (call->remote.count == 0)
        return RDMA_SUCCESS;
    TRY(count_from_zero(ctx, &call->indices, type == RDMA_TYPE_INT64, &call->remote.indices));
    return find_slot(ctx, role, region, local, &call->remote.slot);
}

static rdma_status_t read_width(const int *width, size_t *elements)
{
    if (width && *width < 1)
        return REFUSE(RDMA_ERR_ARGUMENT, "width is %d", *width);
    *elements = width ? (size_t)*width : 1;
    return RDMA_SUCCESS;
}

static rdma_status_t put(rdma_t *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                         const CFI_cdesc_t *indices, const CFI_cdesc_t *pids, const int *width,
                         struct indexed_call *call)
{
    size_t each = 0;
    TRY(read_width(width, &each));
    TRY(read_remote(ctx, "dst", dst, src, indices, pids, call));
    TRY(rdmai_f_elements(ctx, "src", src, &call->src));
    if (call->src.count % each != 0 || call->src.count / each != call->remote.count)
        return REFUSE(RDMA_ERR_RANGE, "src has %zu elements, not %zu for each of %zu indices",
                      call->src.count, each, call->remote.count);
    return rdma_put_indexed(ctx, call->src.first, &call->remote, each * src->elem_len);
}

RDMA_API void rdma_f_put_indexed(rdma_t *const *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                                 const CFI_cdesc_t *indices, const CFI_cdesc_t *pids,
                                 const int *width, int *status)
{
    struct indexed_call call = {0};
    FINISH(*ctx, put(*ctx, src, dst, indices, pids, width, &call), status);
    release(&call);
}

static rdma_status_t get(rdma_t *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *indices,
                         const CFI_cdesc_t *dst, const CFI_cdesc_t *pids, const int *width,
                         struct indexed_call *call)
{
    size_t each = 0;
    size_t total = 0;
    TRY(read_width(width, &each));
    TRY(read_remote(ctx, "src", src, dst, indices, pids, call));
    if (__builtin_mul_overflow(each * dst->elem_len, call->remote.count, &total))
        return REFUSE(RDMA_ERR_RANGE, "dst has no room for %zu elements for each of %zu indices",
                      each, call->remote.count);
    TRY(rdmai_f_check_result("dst", dst, dst, total));
    return rdma_get_indexed(ctx, &call->remote, dst->base_addr, each * dst->elem_len);
}

RDMA_API void rdma_f_get_indexed(rdma_t *const *ctx, const CFI_cdesc_t *src,
                                 const CFI_cdesc_t *indices, const CFI_cdesc_t *dst,
                                 const CFI_cdesc_t *pids, const int *width, int *status)
{
    struct indexed_call call = {0};
    FINISH(*ctx, get(*ctx, src, indices, dst, pids, width, &call), status);
    release(&call);
}

/* With `old`, it is a fetch-and-op. */
static rdma_status_t accumulate(rdma_t *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                                const CFI_cdesc_t *indices, const CFI_cdesc_t *old, rdma_op_t op,
                                const CFI_cdesc_t *pids, struct indexed_call *call)
{
    const rdma_type_t type = rdmai_f_type_of(src);
    TRY(rdmai_f_check_numbers(src));
    TRY(read_remote(ctx, "dst", dst, src, indices, pids, call));
    TRY(rdmai_f_elements(ctx, "src", src, &call->src));
    const size_t nvalues = call->src.count;
    if (nvalues != 1 && nvalues != call->remote.count)
        return REFUSE(RDMA_ERR_RANGE, "src has %zu elements, but there are %zu indices", nvalues,
                      call->remote.count);
    if (!old)
        return rdma_accumulate_indexed(ctx, call->src.first, nvalues, &call->remote, type, op);
    TRY(rdmai_f_check_result("old", old, src, call->remote.count * src->elem_len));
    return rdma_fetch_op_indexed(ctx, call->src.first, nvalues, &call->remote, address_of(old),
                                 type, op);
}

RDMA_API void rdma_f_accumulate_indexed(rdma_t *const *ctx, const CFI_cdesc_t *src,
                                        const CFI_cdesc_t *dst, const CFI_cdesc_t *indices, int op,
                                        const CFI_cdesc_t *pids, int *status)
{
    struct indexed_call call = {0};
    FINISH(*ctx, accumulate(*ctx, src, dst, indices, NULL, (rdma_op_t)op, pids, &call), status);
    release(&call);
}

RDMA_API void rdma_f_fetch_op_indexed(rdma_t *const *ctx, const CFI_cdesc_t *src,
                                      const CFI_cdesc_t *dst, const CFI_cdesc_t *indices,
                                      const CFI_cdesc_t *old, int op, const CFI_cdesc_t *pids,
                                      int *status)
{
    struct indexed_call call = {0};
    FINISH(*ctx, accumulate(*ctx, src, dst, indices, old, (rdma_op_t)op, pids, &call), status);
    release(&call);
}
