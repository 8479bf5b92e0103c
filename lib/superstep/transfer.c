/* Contiguous puts, gets, accumulates and atomics. */
#include "superstep/submit.h"

/* Defines `name`, the body of the public `call` for one word. Within the named range it needs so
 * few registers that it saves none, provided that all else is out of line. */
#define WORD_CALL(name, call, what)                                                                \
    static ALWAYS_INLINE struct request name##_request(const void *local, int pid,                 \
                                                       const void *remote, struct arithmetic how)  \
    {                                                                                              \
        return (struct request){                                                                   \
            call, what, .local = local, .pid = pid, .remote = remote, .size = WORD, .how = how};   \
    }                                                                                              \
    static NEVER_INLINE rdma_status_t name##_slowly(rdma_t *ctx, const void *local, int pid,       \
                                                    const void *remote, struct arithmetic how)     \
    {                                                                                              \
        const struct request request = name##_request(local, pid, remote, how);                    \
        return rdmai_submit(ctx, &request);                                                        \
    }                                                                                              \
    static NEVER_INLINE rdma_status_t name##_elsewhere(rdma_t *ctx, const void *local, int pid,    \
                                                       const void *remote, struct arithmetic how)  \
    {                                                                                              \
        return LIKELY(ctx && submit_quickly(ctx, name##_request(local, pid, remote, how), false))  \
                   ? RDMA_SUCCESS                                                                  \
                   : name##_slowly(ctx, local, pid, remote, how);                                  \
    }                                                                                              \
    static ALWAYS_INLINE rdma_status_t name(rdma_t *ctx, const void *local, int pid,               \
                                            const void *remote, struct arithmetic how)             \
    {                                                                                              \
        const struct request request = name##_request(local, pid, remote, how);                    \
        return LIKELY(ctx && is_in_named_range(ctx, request) &&                                    \
                      submit_quickly(ctx, request, true))                                          \
                   ? RDMA_SUCCESS                                                                  \
                   : name##_elsewhere(ctx, local, pid, remote, how);                               \
    }

WORD_CALL(put_word, "rdma_put", OPERATION_PUT)
WORD_CALL(get_word, "rdma_get", OPERATION_GET)
WORD_CALL(accumulate_word, "rdma_accumulate", OPERATION_ACCUMULATE)

static NEVER_INLINE rdma_status_t put_any(rdma_t *ctx, const void *src, int pid, void *dst,
                                          size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_PUT, src, dst, size);
    request.call = "rdma_put";
    return submit(ctx, request);
}

rdma_status_t rdma_put(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    return LIKELY(size == WORD) ? put_word(ctx, src, pid, dst, (struct arithmetic){0})
                                : put_any(ctx, src, pid, dst, size);
}

rdma_status_t rdma_put_copy(rdma_t *ctx, const void *src, int pid, void *dst, size_t size)
{
    return submit(ctx, captured(BY_ADDRESS(OPERATION_PUT, src, dst, size)));
}

static NEVER_INLINE rdma_status_t get_any(rdma_t *ctx, int pid, const void *src, void *dst,
                                          size_t size)
{
    struct request request = BY_ADDRESS(OPERATION_GET, dst, src, size);
    request.call = "rdma_get";
    return submit(ctx, request);
}

rdma_status_t rdma_get(rdma_t *ctx, int pid, const void *src, void *dst, size_t size)
{
    return LIKELY(size == WORD) ? get_word(ctx, dst, pid, src, (struct arithmetic){0})
                                : get_any(ctx, pid, src, dst, size);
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

static NEVER_INLINE rdma_status_t accumulate_any(rdma_t *ctx, const void *src, int pid, void *dst,
                                                 size_t count, rdma_type_t type, rdma_op_t op)
{
    struct request request = BY_ADDRESS(OPERATION_ACCUMULATE, src, dst, count);
    request.call = "rdma_accumulate";
    return submit_numbers(ctx, request, type, op);
}

rdma_status_t rdma_accumulate(rdma_t *ctx, const void *src, int pid, void *dst, size_t count,
                              rdma_type_t type, rdma_op_t op)
{
    if (LIKELY(count == 1 && op != RDMA_OP_COPY && rdmai_op_suits(op, type) &&
               type_shift(type) == type_shift(RDMA_TYPE_INT64)))
        return accumulate_word(ctx, src, pid, dst, (struct arithmetic){type, op});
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
