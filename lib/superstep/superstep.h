/* From one step to the next, after a fence of either kind or an exchange. */
#ifndef RDMAI_SUPERSTEP_SUPERSTEP_H
#define RDMAI_SUPERSTEP_SUPERSTEP_H

#include "context/context.h"

/* Buffers that a burst enlarged are given back after one or two such periods without the like. */
#define TRIM_PERIOD 8

void rdmai_trim_buffers(rdma_t *ctx, bool after_fence);

/* Counts a fence that has succeeded, or an exchange that begins. */
static inline void count_step(rdma_t *ctx, bool is_fence)
{
    if (UNLIKELY(++ctx->steps % TRIM_PERIOD == 0 && any_buffer_is_large()))
        rdmai_trim_buffers(ctx, is_fence);
}

/* Once the queue is empty, the caller may free the memory that it named, and reuse the addresses.
 */
static inline void forget_memory_kinds(rdma_t *ctx)
{
    ctx->memtype.epoch++;
    if (UNLIKELY(ctx->memtype.asked))
        rdmai_memtype_reset(ctx);
}

static inline void superstep_next(rdma_t *ctx)
{
    rdmai_queue_clear(&ctx->queue, true);
    forget_memory_kinds(ctx);
    count_step(ctx, true);
}

#endif
