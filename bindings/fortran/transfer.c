/* Puts, gets, accumulates and atomics. A section with gaps becomes a strided transfer. */
#include "fortran/binding.h"

#include <stdlib.h>

/* `dst` is NULL where a slot names the place. */
static rdma_status_t pair_put(rdma_t *ctx, const CFI_cdesc_t *src, int pid, const CFI_cdesc_t *dst,
                              const size_t *bytes, unsigned pairing, struct copy_sides *how)
{
    TRY(rdmai_f_pair(src, dst, bytes, PAIR_REMOTE_DST | pairing, how));
    return dst ? rdmai_f_check_remote(ctx, pid, dst, false, how) : RDMA_SUCCESS;
}

static rdma_status_t put(rdma_t *ctx, const CFI_cdesc_t *src, int pid, const CFI_cdesc_t *dst,
                         const size_t *bytes)
{
    struct copy_sides how;
    TRY(pair_put(ctx, src, pid, dst, bytes, PAIR_STRIDED, &how));
    if (how.ndims == 0)
        return (needs_capture(ctx, how.src, how.size) ? rdma_put_copy : rdma_put)(
            ctx, how.src, pid, how.dst, how.size);
    TRY(rdmai_f_capture(ctx, &how));
    return rdma_put_strided(ctx, how.src, pid, how.dst, how.size, how.ndims, how.dims);
}

RDMA_API void rdma_f_put(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                         const CFI_cdesc_t *dst, const size_t *bytes, int *status)
{
    FINISH(*ctx, put(*ctx, src, pid, dst, bytes), status);
}

static rdma_status_t get(rdma_t *ctx, int pid, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                         const size_t *bytes)
{
    struct copy_sides how;
    TRY(rdmai_f_pair(src, dst, bytes, PAIR_REMOTE_SRC | PAIR_STRIDED, &how));
    TRY(rdmai_f_check_remote(ctx, pid, src, true, &how));
    if (how.ndims == 0)
        return rdma_get(ctx, pid, how.src, how.dst, how.size);
    return rdma_get_strided(ctx, pid, how.src, how.dst, how.size, how.ndims, how.dims);
}

RDMA_API void rdma_f_get(rdma_t *const *ctx, int pid, const CFI_cdesc_t *src,
                         const CFI_cdesc_t *dst, const size_t *bytes, int *status)
{
    FINISH(*ctx, get(*ctx, pid, src, dst, bytes), status);
}

static rdma_status_t put_at(rdma_t *ctx, const CFI_cdesc_t *src, int pid, rdma_slot_t slot,
                            size_t offset, const size_t *bytes)
{
    struct copy_sides how;
    TRY(pair_put(ctx, src, pid, NULL, bytes, PAIR_STRIDED, &how));
    if (how.ndims == 0)
        return (needs_capture(ctx, how.src, how.size) ? rdma_put_copy_at : rdma_put_at)(
            ctx, how.src, pid, slot, offset, how.size);
    TRY(rdmai_f_capture(ctx, &how));
    return rdma_put_strided_at(ctx, how.src, pid, slot, offset, how.size, how.ndims, how.dims);
}

RDMA_API void rdma_f_put_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                            const rdma_slot_t *slot, size_t offset, const size_t *bytes,
                            int *status)
{
    FINISH(*ctx, put_at(*ctx, src, pid, *slot, offset, bytes), status);
}

static rdma_status_t get_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset,
                            const CFI_cdesc_t *dst, const size_t *bytes)
{
    struct copy_sides how;
    TRY(rdmai_f_pair(NULL, dst, bytes, PAIR_REMOTE_SRC | PAIR_STRIDED, &how));
    if (how.ndims == 0)
        return rdma_get_at(ctx, pid, slot, offset, how.dst, how.size);
    return rdma_get_strided_at(ctx, pid, slot, offset, how.dst, how.size, how.ndims, how.dims);
}

RDMA_API void rdma_f_get_at(rdma_t *const *ctx, int pid, const rdma_slot_t *slot, size_t offset,
                            const CFI_cdesc_t *dst, const size_t *bytes, int *status)
{
    FINISH(*ctx, get_at(*ctx, pid, *slot, offset, dst, bytes), status);
}

RDMA_API void rdma_f_put_copy(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                              const CFI_cdesc_t *dst, const size_t *bytes, int *status)
{
    struct packed packed;
    struct copy_sides how;
    rdma_status_t own = rdmai_f_pack(*ctx, "src", src, &packed);
    own = own ? own : pair_put(*ctx, packed.argument, pid, dst, bytes, 0, &how);
    FINISH(*ctx, own ? own : rdma_put_copy(*ctx, how.src, pid, how.dst, how.size), status);
    free(packed.copy);
}

RDMA_API void rdma_f_put_copy_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                 const rdma_slot_t *slot, size_t offset, const size_t *bytes,
                                 int *status)
{
    struct packed packed;
    struct array array;
    rdma_status_t own = rdmai_f_pack(*ctx, "src", src, &packed);
    own = own ? own : rdmai_f_sized("src", packed.argument, bytes, &array);
    FINISH(*ctx, own ? own : rdma_put_copy_at(*ctx, array.base, pid, *slot, offset, array.size),
           status);
    free(packed.copy);
}

/* `dst` is NULL where a slot names the place. */
static rdma_status_t accumulate(rdma_t *ctx, const CFI_cdesc_t *src, int pid,
                                const CFI_cdesc_t *dst, rdma_slot_t slot, size_t offset,
                                rdma_op_t op)
{
    const rdma_type_t type = rdmai_f_type_of(src);
    struct copy_sides how;
    TRY(rdmai_f_check_numbers(src));
    TRY(pair_put(ctx, src, pid, dst, NULL, PAIR_STRIDED, &how));
    TRY(rdmai_f_capture(ctx, &how));
    const size_t count = how.size / src->elem_len;
    if (how.ndims > 0)
        return dst ? rdma_accumulate_strided(ctx, how.src, pid, how.dst, count, how.ndims, how.dims,
                                             type, op)
                   : rdma_accumulate_strided_at(ctx, how.src, pid, slot, offset, count, how.ndims,
                                                how.dims, type, op);
    if (dst)
        return rdma_accumulate(ctx, how.src, pid, how.dst, count, type, op);
    return rdma_accumulate_at(ctx, how.src, pid, slot, offset, count, type, op);
}

RDMA_API void rdma_f_accumulate(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                const CFI_cdesc_t *dst, int op, int *status)
{
    FINISH(*ctx, accumulate(*ctx, src, pid, dst, 0, 0, (rdma_op_t)op), status);
}

RDMA_API void rdma_f_accumulate_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                   const rdma_slot_t *slot, size_t offset, int op, int *status)
{
    FINISH(*ctx, accumulate(*ctx, src, pid, NULL, *slot, offset, (rdma_op_t)op), status);
}

/* `dst` is NULL where a slot names the place. */
static rdma_status_t fetch_op(rdma_t *ctx, const CFI_cdesc_t *src, int pid, const CFI_cdesc_t *dst,
                              rdma_slot_t slot, size_t offset, const CFI_cdesc_t *old, rdma_op_t op)
{
    const rdma_type_t type = rdmai_f_type_of(src);
    struct copy_sides how;
    TRY(rdmai_f_check_numbers(src));
    TRY(pair_put(ctx, src, pid, dst, NULL, 0, &how));
    if (how.size != src->elem_len)
        return REFUSE(RDMA_ERR_ARGUMENT, "src has %zu numbers, and an atomic takes one",
                      how.size / src->elem_len);
    TRY(rdmai_f_check_result("old", old, src, how.size));
    if (dst)
        return rdma_fetch_op(ctx, how.src, pid, how.dst, address_of(old), type, op);
    return rdma_fetch_op_at(ctx, how.src, pid, slot, offset, address_of(old), type, op);
}

RDMA_API void rdma_f_fetch_op(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                              const CFI_cdesc_t *dst, const CFI_cdesc_t *old, int op, int *status)
{
    FINISH(*ctx, fetch_op(*ctx, src, pid, dst, 0, 0, old, (rdma_op_t)op), status);
}

RDMA_API void rdma_f_fetch_op_at(rdma_t *const *ctx, const CFI_cdesc_t *src, int pid,
                                 const rdma_slot_t *slot, size_t offset, const CFI_cdesc_t *old,
                                 int op, int *status)
{
    FINISH(*ctx, fetch_op(*ctx, src, pid, NULL, *slot, offset, old, (rdma_op_t)op), status);
}

/* `dst` is NULL where a slot names the place. */
static rdma_status_t compare_swap(rdma_t *ctx, const CFI_cdesc_t *expected,
                                  const CFI_cdesc_t *desired, int pid, const CFI_cdesc_t *dst,
                                  rdma_slot_t slot, size_t offset, const CFI_cdesc_t *old)
{
    struct array before;
    struct array after;
    struct copy_sides how;
    TRY(rdmai_f_sized("expected", expected, NULL, &before));
    TRY(rdmai_f_sized("desired", desired, NULL, &after));
    TRY(rdmai_f_check_types("expected and desired", expected, desired));
    if (before.size != after.size)
        return REFUSE(RDMA_ERR_ARGUMENT, "expected has %zu bytes, but desired has %zu", before.size,
                      after.size);
    TRY(pair_put(ctx, desired, pid, dst, NULL, 0, &how));
    if (old)
        TRY(rdmai_f_check_result("old", old, desired, how.size));
    void *result = old ? address_of(old) : NULL;
    if (dst)
        return rdma_compare_swap(ctx, before.base, how.src, pid, how.dst, result, how.size);
    return rdma_compare_swap_at(ctx, before.base, how.src, pid, slot, offset, result, how.size);
}

RDMA_API void rdma_f_compare_swap(rdma_t *const *ctx, const CFI_cdesc_t *expected,
                                  const CFI_cdesc_t *desired, int pid, const CFI_cdesc_t *dst,
                                  const CFI_cdesc_t *old, int *status)
{
    FINISH(*ctx, compare_swap(*ctx, expected, desired, pid, dst, 0, 0, old), status);
}

RDMA_API void rdma_f_compare_swap_at(rdma_t *const *ctx, const CFI_cdesc_t *expected,
                                     const CFI_cdesc_t *desired, int pid, const rdma_slot_t *slot,
                                     size_t offset, const CFI_cdesc_t *old, int *status)
{
    FINISH(*ctx, compare_swap(*ctx, expected, desired, pid, NULL, *slot, offset, old), status);
}
