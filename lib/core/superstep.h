/* From one superstep to the next, after a fence of either kind. */
#ifndef RDMAI_SUPERSTEP_H
#define RDMAI_SUPERSTEP_H

#include "core/context.h"

/* Buffers that a burst enlarged are given back after one or two such periods without the like. */
#define TRIM_PERIOD 1024

void rdmai_superstep_trim(rdma_t *ctx) COLD;

static inline void superstep_next(rdma_t *ctx)
{
    rdmai_queue_clear(&ctx->queue);
    ctx->residence.epoch++;
    if (UNLIKELY(ctx->residence.asked))
        rdmai_residence_reset(ctx);
    if (UNLIKELY(ctx->queue.superstep % TRIM_PERIOD == 0))
        rdmai_superstep_trim(ctx);
}

#endif
