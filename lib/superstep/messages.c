/* Sends messages, and lists those that have come. */
#include "superstep/events.h"
#include "superstep/submit.h"

static rdma_status_t check_size(rdma_t *ctx, size_t size)
{
    if (size >= REGION_SIZE_LIMIT)
        return FAIL(&ctx->job, RDMA_ERR_LIMIT, "a message must be smaller than 2^%d bytes, not %zu",
                    REGION_SIZE_BITS, size);
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE struct request tagged(struct request request, int tag)
{
    request.offset = (uint32_t)tag;
    return request;
}

static ALWAYS_INLINE rdma_status_t send_message(rdma_t *ctx, struct request request)
{
    if (UNLIKELY(request.size >= REGION_SIZE_LIMIT))
        return TRANSFER_CALL(ctx, request.call, check_size(ctx, request.size));
    if (request.size != WORD)
        return submit(ctx, captured(request));
    request.size = WORD; /* the commonest size gets code of its own */
    return submit(ctx, captured(request));
}

rdma_status_t rdma_send(rdma_t *ctx, const void *src, int pid, size_t size)
{
    return send_message(ctx, BY_ADDRESS(OPERATION_SEND, src, NULL, size));
}

rdma_status_t rdma_send_tagged(rdma_t *ctx, const void *src, int pid, size_t size, int tag)
{
    return send_message(ctx, tagged(BY_ADDRESS(OPERATION_SEND, src, NULL, size), tag));
}

static rdma_status_t send_in_place(rdma_t *ctx, struct request request, void **data)
{
    if (!data)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "data is NULL");
    if (request.size == 0)
        return RDMA_SUCCESS;
    TRY(check_size(ctx, request.size));
    TRY(check_pid(&ctx->job, request.pid));
    struct transfer transfer = transfer_of_request(ctx, request);
    TRY(rdmai_queue_add_in_place(&ctx->queue, &transfer, data));
    transfer.captures = true; /* the caller may write the source */
    DIAG(ctx, rdmai_emit_queued(ctx, &transfer, NULL));
    return RDMA_SUCCESS;
}

rdma_status_t rdma_send_in_place(rdma_t *ctx, void **data, int pid, size_t size, int tag)
{
    if (data)
        *data = NULL;
    return TRANSFER_CALL(
        ctx, __func__,
        send_in_place(ctx, tagged(BY_ADDRESS(OPERATION_SEND, NULL, NULL, size), tag), data));
}

rdma_status_t rdma_inbox(const rdma_t *ctx, const rdma_message_t **messages, size_t *count)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its message changes */
    if (count)
        *count = 0;
    if (!is_usable(ctx))
        return rdmai_refuse(changing, __func__);
    if (!messages || !count)
        return rdma_report_error(changing, RDMA_ERR_ARGUMENT, __func__,
                                 count ? "messages is NULL" : "count is NULL");
    *messages = BUFFER_ITEMS(&ctx->inbox.current, rdma_message_t);
    *count = ctx->inbox.count;
    return RDMA_SUCCESS;
}
