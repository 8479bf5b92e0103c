/* What happens between steps. A step is a fence of any kind, or an exchange. */
#ifndef RDMAI_SUPERSTEP_SUPERSTEP_H
#define RDMAI_SUPERSTEP_SUPERSTEP_H

#include "context/context.h"

/* Buffers are trimmed once in this many steps. One that a burst has enlarged is given back after
 * one or two periods without such a burst. */
#define TRIM_PERIOD 8

void rdmai_trim_buffers(rdma_t *ctx, bool after_fence);

/* Counts a fence that has succeeded, or an exchange that begins. */
static inline void count_step(rdma_t *ctx, bool is_fence)
{
    if (UNLIKELY(++ctx->steps % TRIM_PERIOD == 0 && any_buffer_is_large()))
        rdmai_trim_buffers(ctx, is_fence);
}

/* Empties the queue. The caller may then free the memory that the transfers named and reuse its
 * addresses, so what the driver said about them expires. */
static inline void end_superstep(rdma_t *ctx, bool delivered)
{
    rdmai_queue_clear(&ctx->queue, delivered);
    ctx->memtype.epoch++;
    ctx->memtype.named.addresses.length = 0;
    ctx->memtype.allocations.used = 0;
    EACH_THREAD_QUEUE (ctx, thread)
        thread->memtype.allocations.used = 0;
    if (UNLIKELY(ctx->memtype.from_driver))
        rdmai_memtype_reset(ctx);
}

#endif
