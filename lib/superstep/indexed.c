/* Indexed transfers: the checks on all but the list's entries, which queue/indexed.c reads. */
#include "superstep/events.h"
#include "superstep/request.h"

static rdma_status_t refuse_device(rdma_t *ctx, const char *name, const void *address)
{
    return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                "%s at %p is device memory, which cannot be captured at the call", name, address);
}

static rdma_status_t check_list(rdma_t *ctx, const rdma_indices_t *list, size_t elem_size)
{
    struct device_allocation allocation;
    size_t size = 0;
    if (!list->indices)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "indices is NULL");
    if (__builtin_mul_overflow(list->count, elem_size, &size) || size >= REGION_SIZE_LIMIT)
        return FAIL(&ctx->job, RDMA_ERR_LIMIT,
                    "%zu elements of %zu bytes add up to 2^%d bytes or more", list->count,
                    elem_size, REGION_SIZE_BITS);
    if (rdmai_is_device(ctx, list->indices, &allocation))
        return refuse_device(ctx, "indices", list->indices);
    if (list->pids && rdmai_is_device(ctx, list->pids, &allocation))
        return refuse_device(ctx, "pids", list->pids);
    return RDMA_SUCCESS;
}

static rdma_status_t check_sides(rdma_t *ctx, struct transfer *transfer, size_t count,
                                 size_t nvalues)
{
    const struct operation_traits traits = traits_of(transfer->operation);
    const struct reach values = {.above = nvalues * transfer->size};
    const struct reach all = {.above = count * transfer->size};
    TRY(rdmai_check_side(ctx, traits.sends ? "source" : "destination", transfer->local.bytes,
                         &values, &transfer->local.device));
    if (traits.sends && transfer->local.device)
        return refuse_device(ctx, "the source", transfer->local.bytes);
    return traits.atomic
               ? rdmai_check_side(ctx, "result", transfer->old.bytes, &all, &transfer->old.device)
               : RDMA_SUCCESS;
}

static rdma_status_t check_and_queue(rdma_t *ctx, struct transfer *transfer,
                                     const rdma_indices_t *list, size_t nvalues)
{
    TRY(check_list(ctx, list, transfer->size));
    TRY(check_sides(ctx, transfer, list->count, nvalues));
    TRY(rdmai_find_region(ctx, list->slot, transfer));
    /* The global indices of the pids after that one would change. */
    if (transfer->region->deserted && !list->pids)
        return FAIL(&ctx->job, RDMA_ERR_UNREGISTERED, "a process has released its region of %s",
                    rdmai_label(transfer->region).text);
    return rdmai_queue_add_indexed(&ctx->queue, transfer, list, nvalues < list->count);
}

/* The request's size is that of one element. `nvalues` is NULL if there is one for each. */
static rdma_status_t submit(rdma_t *ctx, struct request request, const rdma_indices_t *list,
                            const size_t *nvalues)
{
    if (!list)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "the list of indices is NULL");
    for (size_t i = 0; i < COUNT_OF(list->reserved); i++) {
        if (list->reserved[i] != 0)
            return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "reserved[%zu] of the list is not zero", i);
    }
    if (nvalues && *nvalues != list->count && *nvalues != 1)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "nvalues is %zu, but must be 1 or the list's count, %zu", *nvalues,
                    list->count);
    if (list->count == 0 || request.size == 0)
        return RDMA_SUCCESS;
    const size_t listed = ctx->memtype.allocations.used;
    struct transfer transfer = transfer_of_request(ctx, request);
    const rdma_status_t status =
        check_and_queue(ctx, &transfer, list, nvalues ? *nvalues : list->count);
    if (status)
        rdmai_withdraw_sides(ctx, listed);
    else
        DIAG(ctx, rdmai_emit_indexed(ctx, &transfer, list->count));
    return status;
}

rdma_status_t rdma_put_indexed(rdma_t *ctx, const void *src, const rdma_indices_t *dst,
                               size_t elem_size)
{
    const struct request request = {.operation = OPERATION_PUT, .local = src, .size = elem_size};
    return TRANSFER_CALL(ctx, __func__, submit(ctx, request, dst, NULL));
}

rdma_status_t rdma_get_indexed(rdma_t *ctx, const rdma_indices_t *src, void *dst, size_t elem_size)
{
    const struct request request = {.operation = OPERATION_GET, .local = dst, .size = elem_size};
    return TRANSFER_CALL(ctx, __func__, submit(ctx, request, src, NULL));
}

static rdma_status_t submit_reduction(rdma_t *ctx, struct request request, size_t nvalues,
                                      const rdma_indices_t *list, rdma_type_t type, rdma_op_t op)
{
    TRY(rdmai_check_numbers(&ctx->job, 1, type, op));
    request.size = 1;
    return submit(ctx, with_numbers(request, type, op), list, &nvalues);
}

rdma_status_t rdma_accumulate_indexed(rdma_t *ctx, const void *src, size_t nvalues,
                                      const rdma_indices_t *dst, rdma_type_t type, rdma_op_t op)
{
    const struct request request = {.operation = OPERATION_ACCUMULATE, .local = src};
    return TRANSFER_CALL(ctx, __func__, submit_reduction(ctx, request, nvalues, dst, type, op));
}

rdma_status_t rdma_fetch_op_indexed(rdma_t *ctx, const void *src, size_t nvalues,
                                    const rdma_indices_t *dst, void *old, rdma_type_t type,
                                    rdma_op_t op)
{
    const struct request request = {
        .operation = old ? OPERATION_FETCH_OP : OPERATION_ACCUMULATE, .local = src, .old = old};
    return TRANSFER_CALL(ctx, __func__, submit_reduction(ctx, request, nvalues, dst, type, op));
}
