/* Strided puts, gets and accumulates. */
#include "superstep/events.h"
#include "superstep/request.h"

static rdma_status_t describe(rdma_t *ctx, const struct request *request, int ndims,
                              const rdma_dim_t *dims, struct strided *strided)
{
    if (ndims < 0 || ndims > RDMA_MAX_DIMS)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "ndims is %d, but must be from 0 to %d", ndims,
                    RDMA_MAX_DIMS);
    if (ndims > 0 && !dims)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "dims is NULL");
    struct layout *src =
        traits_of(request->operation).reads_target ? &strided->remote : &strided->local;
    struct layout *dst =
        traits_of(request->operation).reads_target ? &strided->local : &strided->remote;
    src->block = request->size;
    src->levels = (size_t)ndims;
    for (int d = 0; d < ndims; d++) {
        src->level[d] = (struct level){dims[d].count, dims[d].src_stride};
        dst->level[d] = (struct level){dims[d].count, dims[d].dst_stride};
        if (dims[d].count == 0)
            src->block = 0;
    }
    dst->block = src->block;
    dst->levels = src->levels;
    return RDMA_SUCCESS;
}

static rdma_status_t submit(rdma_t *ctx, struct request request, int ndims, const rdma_dim_t *dims)
{
    struct strided strided;
    struct reach remote;
    TRY(describe(ctx, &request, ndims, dims, &strided));
    if (strided.local.block == 0)
        return RDMA_SUCCESS;
    if (!rdmai_layout_measure(&strided.local, REGION_SIZE_LIMIT, &strided.reach) ||
        !rdmai_layout_measure(&strided.remote, REGION_SIZE_LIMIT, &remote))
        return FAIL(
            &ctx->job, RDMA_ERR_LIMIT,
            "the blocks add up to, or span, 2^%d bytes or more; check the counts and strides",
            REGION_SIZE_BITS);
    struct transfer transfer;
    TRY(rdmai_check_request(ctx, &request, &strided.reach, &remote, &transfer));
    const size_t offset = transfer.offset;
    TRY(rdmai_queue_add_strided(&ctx->queue, &transfer, &strided));
    transfer.offset = offset; /* messages name the caller's first block */
    DIAG(ctx, rdmai_layout_simplify(&strided.local));
    DIAG(ctx, rdmai_emit_queued(ctx, &transfer, &strided.local));
    return RDMA_SUCCESS;
}

rdma_status_t rdma_put_strided(rdma_t *ctx, const void *src, int pid, void *dst, size_t size,
                               int ndims, const rdma_dim_t *dims)
{
    return TRANSFER_CALL(ctx, __func__,
                         submit(ctx, BY_ADDRESS(OPERATION_PUT, src, dst, size), ndims, dims));
}

rdma_status_t rdma_get_strided(rdma_t *ctx, int pid, const void *src, void *dst, size_t size,
                               int ndims, const rdma_dim_t *dims)
{
    return TRANSFER_CALL(ctx, __func__,
                         submit(ctx, BY_ADDRESS(OPERATION_GET, dst, src, size), ndims, dims));
}

rdma_status_t rdma_put_strided_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                  size_t offset, size_t size, int ndims, const rdma_dim_t *dims)
{
    return TRANSFER_CALL(ctx, __func__,
                         submit(ctx, BY_SLOT(OPERATION_PUT, src, size), ndims, dims));
}

rdma_status_t rdma_get_strided_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset, void *dst,
                                  size_t size, int ndims, const rdma_dim_t *dims)
{
    return TRANSFER_CALL(ctx, __func__,
                         submit(ctx, BY_SLOT(OPERATION_GET, dst, size), ndims, dims));
}

static rdma_status_t accumulate(rdma_t *ctx, struct request request, int ndims,
                                const rdma_dim_t *dims, rdma_type_t type, rdma_op_t op)
{
    TRY(rdmai_check_numbers(&ctx->job, request.size, type, op));
    return submit(ctx, with_numbers(request, type, op), ndims, dims);
}

rdma_status_t rdma_accumulate_strided(rdma_t *ctx, const void *src, int pid, void *dst,
                                      size_t count, int ndims, const rdma_dim_t *dims,
                                      rdma_type_t type, rdma_op_t op)
{
    return TRANSFER_CALL(
        ctx, __func__,
        accumulate(ctx, BY_ADDRESS(OPERATION_ACCUMULATE, src, dst, count), ndims, dims, type, op));
}

rdma_status_t rdma_accumulate_strided_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                         size_t offset, size_t count, int ndims,
                                         const rdma_dim_t *dims, rdma_type_t type, rdma_op_t op)
{
    return TRANSFER_CALL(
        ctx, __func__,
        accumulate(ctx, BY_SLOT(OPERATION_ACCUMULATE, src, count), ndims, dims, type, op));
}
