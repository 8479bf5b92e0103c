/* Collectives and exact sums. */
#include "fortran/binding.h"

#include <stdlib.h>

/* The arguments of a collective, as C takes them. The caller frees `packed.copy`. */
struct collective_call {
    struct packed packed;
    struct copy_sides sides;
};

/* `dst` takes `copies` times the source. A source that is also the result lasts until the fence,
 * and is not captured. */
static rdma_status_t prepare(rdma_t *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                             const size_t *bytes, size_t copies, struct collective_call *call)
{
    struct array from;
    size_t total = 0;
    TRY(rdmai_f_pack(ctx, "src", src, &call->packed));
    TRY(rdmai_f_sized("src", call->packed.argument, bytes, &from));
    if (__builtin_mul_overflow(from.size, copies, &total))
        return REFUSE(RDMA_ERR_LIMIT, "%zu times %zu bytes are more than any memory has", copies,
                      from.size);
    TRY(rdmai_f_check_result("dst", dst, bytes ? NULL : src, total));
    call->sides = (struct copy_sides){.src = from.base, .dst = address_of(dst), .size = from.size};
    return call->sides.src == call->sides.dst ? RDMA_SUCCESS : rdmai_f_capture(ctx, &call->sides);
}

/* What is no number, such as a logical, counts as bytes, which have the bitwise operations. */
RDMA_API void rdma_f_allreduce(rdma_t *const *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                               int op, int *status)
{
    const rdma_type_t type = rdmai_f_type_of(src);
    const size_t unit = type == RDMA_TYPE_BYTE ? 1 : src->elem_len;
    struct collective_call call;
    const rdma_status_t own = prepare(*ctx, src, dst, NULL, 1, &call);
    FINISH(*ctx,
           own ? own
               : rdma_allreduce(*ctx, call.sides.src, call.sides.dst, call.sides.size / unit, type,
                                (rdma_op_t)op),
           status);
    free(call.packed.copy);
}

RDMA_API void rdma_f_exscan(rdma_t *const *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                            int op, int *status)
{
    struct collective_call call = {0};
    rdma_status_t own = rdmai_f_check_numbers(src);
    own = own ? own : prepare(*ctx, src, dst, NULL, 1, &call);
    FINISH(*ctx,
           own ? own
               : rdma_exscan(*ctx, call.sides.src, call.sides.dst, call.sides.size / src->elem_len,
                             rdmai_f_type_of(src), (rdma_op_t)op),
           status);
    free(call.packed.copy);
}

/* The size is that of `dst`, since only the root's source counts. */
static rdma_status_t broadcast(rdma_t *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                               int root, const size_t *bytes, struct collective_call *call)
{
    struct array to;
    TRY(rdmai_f_sized("dst", dst, bytes, &to));
    if (rdma_pid(ctx) != root)
        return rdma_broadcast(ctx, NULL, to.base, to.size, root);
    TRY(prepare(ctx, src, dst, is_address(src) ? &to.size : bytes, 1, call));
    if (call->sides.size != to.size)
        return REFUSE(RDMA_ERR_RANGE, "src has %zu bytes, but dst has %zu", call->sides.size,
                      to.size);
    return rdma_broadcast(ctx, call->sides.src, to.base, to.size, root);
}

RDMA_API void rdma_f_broadcast(rdma_t *const *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                               int root, const size_t *bytes, int *status)
{
    struct collective_call call = {0};
    FINISH(*ctx, broadcast(*ctx, src, dst, root, bytes, &call), status);
    free(call.packed.copy);
}

RDMA_API void rdma_f_allgather(rdma_t *const *ctx, const CFI_cdesc_t *src, const CFI_cdesc_t *dst,
                               const size_t *bytes, int *status)
{
    const size_t nprocs = *ctx ? (size_t)rdma_nprocs(*ctx) : 0;
    struct collective_call call;
    const rdma_status_t own = prepare(*ctx, src, dst, bytes, nprocs, &call);
    FINISH(*ctx, own ? own : rdma_allgather(*ctx, call.sides.src, call.sides.dst, call.sides.size),
           status);
    free(call.packed.copy);
}

RDMA_API void rdma_f_exact_add(rdma_exact_t *sum, const CFI_cdesc_t *x, int *status)
{
    struct elements terms;
    const rdma_status_t own = rdmai_f_elements(NULL, "x", x, &terms);
    FINISH(NULL, own ? own : rdma_exact_add(sum, terms.first, terms.count), status);
    free(terms.copy);
}

RDMA_API void rdma_f_exact_dot(rdma_exact_t *sum, const CFI_cdesc_t *x, const CFI_cdesc_t *y,
                               int *status)
{
    struct elements xs;
    struct elements ys = {0};
    rdma_status_t own = rdmai_f_elements(NULL, "x", x, &xs);
    own = own ? own : rdmai_f_elements(NULL, "y", y, &ys);
    if (own == RDMA_SUCCESS && xs.count != ys.count)
        own = REFUSE(RDMA_ERR_RANGE, "x has %zu elements, but y has %zu", xs.count, ys.count);
    FINISH(NULL, own ? own : rdma_exact_dot(sum, xs.first, ys.first, xs.count), status);
    free(xs.copy);
    free(ys.copy);
}

RDMA_API void rdma_f_allreduce_exact(rdma_t *const *ctx, const CFI_cdesc_t *sums,
                                     const CFI_cdesc_t *results, int *status)
{
    struct elements all;
    rdma_status_t own = rdmai_f_elements(*ctx, "sums", sums, &all);
    own = own ? own : rdmai_f_check_result("results", results, results, all.count * sizeof(double));
    FINISH(*ctx, own ? own : rdma_allreduce_exact(*ctx, all.first, results->base_addr, all.count),
           status);
    free(all.copy);
}
