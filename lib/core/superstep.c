#include "core/superstep.h"

void rdmai_superstep_trim(rdma_t *ctx)
{
    rdmai_queue_trim(&ctx->queue);
    rdmai_plan_each_buffer(&ctx->plan, rdmai_buffer_trim);
    rdmai_delivery_each_buffer(&ctx->delivery, rdmai_buffer_trim);
    rdmai_inbox_trim(&ctx->inbox);
    rdmai_peers_each_buffer(&ctx->peers, rdmai_buffer_trim);
}
