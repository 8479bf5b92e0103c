/* Contiguous puts, gets, accumulates and atomics. The commonest calls have code of their own for
 * one word, which needs no stack frame. */
#include "superstep/submit.h"

static __attribute__((noinline)) rdma_status_t put_any(rdma_t *ctx, const void *src, int pid,
                                                       void *dst, size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_PUT, src, dst, size);
    request.call = "rdma_put";
    return submit(ctx, request);
}

rdma_status_t rdma_put(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    if (LIKELY(size == WORD && submit_quickly(ctx, BY_ADDRESS(OPERATION_PUT, src, dst, WORD))))
        return RDMA_SUCCESS;
    return put_any(ctx, src, pid, dst, size);
}

rdma_status_t rdma_put_copy(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    return submit(ctx, captured(BY_ADDRESS(OPERATION_PUT, src, dst, size)));
}

static __attribute__((noinline)) rdma_status_t get_any(rdma_t *ctx, int pid, const void *src,
                                                       void *dst, size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_GET, dst, src, size);
    request.call = "rdma_get";
    return submit(ctx, request);
}

rdma_status_t rdma_get(rdma_t *ctx, int pid, const void *src, void *dst, size_t size)
{
    if (LIKELY(size == WORD && submit_quickly(ctx, BY_ADDRESS(OPERATION_GET, dst, src, WORD))))
        return RDMA_SUCCESS;
    return get_any(ctx, pid, src, dst, size);
}

rdma_status_t rdma_put_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot, size_t offset,
                          size_t size)
{
    return submit(ctx, BY_SLOT(OPERATION_PUT, src, size));
}

rdma_status_t rdma_put_copy_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                               size_t offset, size_t size)
{
    return submit(ctx, captured(BY_SLOT(OPERATION_PUT, src, size)));
}

rdma_status_t rdma_get_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset, void *dst,
                          size_t size)
{
    return submit(ctx, BY_SLOT(OPERATION_GET, dst, size));
}

static __attribute__((noinline)) rdma_status_t accumulate_any(rdma_t *ctx, const void *src, int pid,
                                                              void *dst, size_t count,
                                                              rdma_type_t type, rdma_op_t op)
{
    struct request request = BY_ADDRESS(OPERATION_ACCUMULATE, src, dst, count);
    request.call = "rdma_accumulate";
    return submit_numbers(ctx, request, type, op);
}

rdma_status_t rdma_accumulate(rdma_t *ctx, const void *src, int pid, void *dst, size_t count,
                              rdma_type_t type, rdma_op_t op)
{
    struct request word = BY_ADDRESS(OPERATION_ACCUMULATE, src, dst, WORD);
    word.how = (struct arithmetic){type, op};
    if (LIKELY(count == 1 && op != RDMA_OP_COPY && rdmai_op_suits(op, type) &&
               type_shift(type) == type_shift(RDMA_TYPE_INT64) && submit_quickly(ctx, word)))
        return RDMA_SUCCESS;
    return accumulate_any(ctx, src, pid, dst, count, type, op);
}

rdma_status_t rdma_accumulate_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                 size_t offset, size_t count, rdma_type_t type, rdma_op_t op)
{
    return submit_numbers(ctx, BY_SLOT(OPERATION_ACCUMULATE, src, count), type, op);
}

static ALWAYS_INLINE rdma_status_t fetch_op(rdma_t *ctx, struct request request, void *old,
                                            rdma_type_t type, rdma_op_t op)
{
    request.old = old;
    return submit_numbers(ctx, request, type, op);
}

rdma_status_t rdma_fetch_op(rdma_t *ctx, const void *src, int pid, void *dst, void *old,
                            rdma_type_t type, rdma_op_t op)
{
    return fetch_op(ctx, BY_ADDRESS(OPERATION_FETCH_OP, src, dst, 1), old, type, op);
}

rdma_status_t rdma_fetch_op_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                               size_t offset, void *old, rdma_type_t type, rdma_op_t op)
{
    return fetch_op(ctx, BY_SLOT(OPERATION_FETCH_OP, src, 1), old, type, op);
}

static ALWAYS_INLINE rdma_status_t compare_swap(rdma_t *ctx, struct request request,
                                                const void *desired, void *old)
{
    if (UNLIKELY(request.size - 1 >= ATOMIC_SIZE_MAX))
        return TRANSFER_CALL(ctx, request.call,
                             FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                                  "size is %zu, but must be from 1 to %zu", request.size,
                                  ATOMIC_SIZE_MAX));
    request.desired = desired;
    request.old = old;
    return submit(ctx, request);
}

rdma_status_t rdma_compare_swap(rdma_t *ctx, const void *expected, const void *desired, int pid,
                                void *dst, void *old, size_t size)
{
    return compare_swap(ctx, BY_ADDRESS(OPERATION_COMPARE_SWAP, expected, dst, size), desired, old);
}

rdma_status_t rdma_compare_swap_at(rdma_t *ctx, const void *expected, const void *desired, int pid,
                                   rdma_slot_t slot, size_t offset, void *old, size_t size)
{
    return compare_swap(ctx, BY_SLOT(OPERATION_COMPARE_SWAP, expected, size), desired, old);
}
