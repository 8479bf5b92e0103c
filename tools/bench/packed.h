/* Many small transfers as they are written by hand on MPI: their offsets and values share one
 * message, in buffers that are allocated beforehand. */
#ifndef BENCH_PACKED_H
#define BENCH_PACKED_H

#include "exchange.h"

/* Gives `x` its two messages. Each holds the values, and then an offset of 4 bytes for each. */
void packed_open(struct exchange *x);
void packed_close(const struct exchange *x);

/* A step, whose state is a struct exchange. Gets take a message of offsets and one of values. */
bool exchange_by_packing(void *state, uint64_t serial);

#endif
