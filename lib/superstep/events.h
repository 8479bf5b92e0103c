/* Turns what a superstep does into events for the diagnostics. Call these inside DIAG. */
#ifndef RDMAI_SUPERSTEP_EVENTS_H
#define RDMAI_SUPERSTEP_EVENTS_H

#include "context/context.h"

/* `local` is NULL unless the transfer is strided. */
void rdmai_emit_queued(rdma_t *ctx, const struct transfer *transfer, const struct layout *local);

/* The steps of a fence; see diag/events.h. */
bool rdmai_emit_posting(rdma_t *ctx);
void rdmai_emit_arrived(rdma_t *ctx);
void rdmai_emit_applied(rdma_t *ctx, bool scheduled);

/* `element` is the first of `count`. */
void rdmai_emit_indexed(rdma_t *ctx, const struct transfer *element, size_t count) COLD;

#endif
