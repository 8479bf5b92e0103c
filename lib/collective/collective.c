#include "collective/collective.h"

rdma_status_t rdmai_collectives_capture(rdma_t *ctx)
{
    (void)ctx;
    return RDMA_SUCCESS;
}
rdma_status_t rdmai_collectives_refused(rdma_t *ctx, const struct round *batches,
                                        rdma_status_t status)
{
    (void)ctx, (void)batches;
    return status;
}
rdma_status_t rdmai_collectives_schedule(rdma_t *ctx, const struct round *batches)
{
    (void)ctx, (void)batches;
    return RDMA_SUCCESS;
}
rdma_status_t rdmai_collective_complete(rdma_t *ctx, size_t index)
{
    (void)ctx, (void)index;
    return RDMA_SUCCESS;
}
void rdmai_collectives_clear(rdma_t *ctx)
{
    buffer_clear(&ctx->collectives->queued);
}
void rdmai_collectives_trim(rdma_t *ctx)
{
    rdmai_buffer_trim(&ctx->collectives->queued);
}
void rdmai_collectives_close(rdma_t *ctx)
{
    rdmai_buffer_free(&ctx->collectives->queued);
}
