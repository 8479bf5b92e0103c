/* The strided calls. The caller gives the strides, so each side only says where its first block is.
 */
#include "fortran/binding.h"

static rdma_status_t read_dims(const CFI_cdesc_t *dims, struct copy_sides *how)
{
    const ptrdiff_t ndims = dims->rank == 0 ? 1 : dims->dim[0].extent;
    if (dims->rank > 1 || ndims < 0 || ndims > RDMA_MAX_DIMS)
        return REFUSE(RDMA_ERR_ARGUMENT, "dims must be one rdma_dim_t, or a list of 0 to %d",
                      RDMA_MAX_DIMS);
    how->ndims = (int)ndims;
    for (int d = 0; d < ndims; d++) {
        const char *at = (const char *)dims->base_addr + (dims->rank ? d * dims->dim[0].sm : 0);
        memcpy(&how->dims[d], at, sizeof *how->dims);
        if (how->dims[d].count > PTRDIFF_MAX)
            return REFUSE(RDMA_ERR_ARGUMENT, "dims(%d)%%count is %td", d + 1,
                          (ptrdiff_t)how->dims[d].count);
        if (how->dims[d].count == 0)
            how->size = 0;
    }
    return RDMA_SUCCESS;
}

/* An array on the local side must hold all the blocks. A scalar says only where they start. */
static rdma_status_t check_local(const CFI_cdesc_t *argument, bool is_src,
                                 const struct copy_sides *how)
{
    const char *role = is_src ? "src" : "dst";
    struct array array;
    struct reach reach;
    TRY(rdmai_f_contiguous(role, argument, &array));
    if (!measure_side(how, is_src, &reach))
        return REFUSE(RDMA_ERR_LIMIT,
                      "the blocks add up to, or span, 2^48 bytes or more; check the counts and "
                      "strides");
    if (argument->rank > 0 && (reach.below > 0 || reach.above > array.size))
        return REFUSE(RDMA_ERR_RANGE,
                      "the blocks cover bytes %td to %zu of %s, which passes its %s; an element "
                      "says only where they start",
                      -(ptrdiff_t)reach.below, reach.above - 1, role,
                      reach.below > 0 ? "start" : "end");
    return RDMA_SUCCESS;
}

/* `remote` is NULL where a slot names the place. */
static rdma_status_t prepare(rdma_t *ctx, bool is_put, const CFI_cdesc_t *local, int pid,
                             const CFI_cdesc_t *remote, size_t bytes, const CFI_cdesc_t *dims,
                             struct copy_sides *how)
{
    struct array there = {0};
    *how = (struct copy_sides){.size = bytes};
    TRY(rdmai_f_check_bytes(&bytes));
    TRY(read_dims(dims, how));
    if (how->size == 0)
        return RDMA_SUCCESS;
    TRY(check_local(local, is_put, how));
    if (remote) {
        TRY(rdmai_f_contiguous(is_put ? "dst" : "src", remote, &there));
        TRY(rdmai_f_check_remote(ctx, pid, remote, !is_put, NULL));
    }
    how->src = is_put ? address_of(local) : there.base;
    how->dst = is_put ? there.base : address_of(local);
    return is_put ? rdmai_f_capture(ctx, how) : RDMA_SUCCESS;
}

RDMA_API void rdma_f_put_strided(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                 const CFI_cdesc_t *dst, size_t bytes, const CFI_cdesc_t *dims,
                                 int *status)
{
    struct copy_sides how;
    const rdma_status_t own = prepare(*ctx, true, src, pid, dst, bytes, dims, &how);
    FINISH(*ctx,
           own ? own : rdma_put_strided(*ctx, how.src, pid, how.dst, how.size, how.ndims, how.dims),
           status);
}

RDMA_API void rdma_f_get_strided(rdma_t *const *ctx, int pid, const CFI_cdesc_t *src,
                                 const CFI_cdesc_t *dst, size_t bytes, const CFI_cdesc_t *dims,
                                 int *status)
{
    struct copy_sides how;
    const rdma_status_t own = prepare(*ctx, false, dst, pid, src, bytes, dims, &how);
    FINISH(*ctx,
           own ? own : rdma_get_strided(*ctx, pid, how.src, how.dst, how.size, how.ndims, how.dims),
           status);
}

RDMA_API void rdma_f_put_strided_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                    const rdma_slot_t *slot, size_t offset, size_t bytes,
                                    const CFI_cdesc_t *dims, int *status)
{
    struct copy_sides how;
    const rdma_status_t own = prepare(*ctx, true, src, pid, NULL, bytes, dims, &how);
    FINISH(
        *ctx,
        own ? own
            : rdma_put_strided_at(*ctx, how.src, pid, *slot, offset, how.size, how.ndims, how.dims),
        status);
}

RDMA_API void rdma_f_get_strided_at(rdma_t *const *ctx, int pid, const rdma_slot_t *slot,
                                    size_t offset, const CFI_cdesc_t *dst, size_t bytes,
                                    const CFI_cdesc_t *dims, int *status)
{
    struct copy_sides how;
    const rdma_status_t own = prepare(*ctx, false, dst, pid, NULL, bytes, dims, &how);
    FINISH(
        *ctx,
        own ? own
            : rdma_get_strided_at(*ctx, pid, *slot, offset, how.dst, how.size, how.ndims, how.dims),
        status);
}

/* `dst` is NULL where a slot names the place. */
static rdma_status_t accumulate(rdma_t *ctx, const CFI_cdesc_t *src, int pid,
                                const CFI_cdesc_t *dst, rdma_slot_t slot, size_t offset,
                                size_t count, const CFI_cdesc_t *dims, rdma_op_t op)
{
    const rdma_type_t type = rdmai_f_type_of(src);
    struct copy_sides how;
    TRY(rdmai_f_check_numbers(src));
    if (dst)
        TRY(rdmai_f_check_types("src and dst", src, dst));
    if (count > PTRDIFF_MAX / src->elem_len)
        return REFUSE(RDMA_ERR_ARGUMENT, "count is %td", (ptrdiff_t)count);
    TRY(prepare(ctx, true, src, pid, dst, count * src->elem_len, dims, &how));
    if (dst)
        return rdma_accumulate_strided(ctx, how.src, pid, how.dst, count, how.ndims, how.dims, type,
                                       op);
    return rdma_accumulate_strided_at(ctx, how.src, pid, slot, offset, count, how.ndims, how.dims,
                                      type, op);
}

RDMA_API void rdma_f_accumulate_strided(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                        const CFI_cdesc_t *dst, size_t count,
                                        const CFI_cdesc_t *dims, int op, int *status)
{
    FINISH(*ctx, accumulate(*ctx, src, pid, dst, 0, 0, count, dims, (rdma_op_t)op), status);
}

RDMA_API void rdma_f_accumulate_strided_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                           const rdma_slot_t *slot, size_t offset, size_t count,
                                           const CFI_cdesc_t *dims, int op, int *status)
{
    FINISH(*ctx, accumulate(*ctx, src, pid, NULL, *slot, offset, count, dims, (rdma_op_t)op),
           status);
}
