/* A step of an example, beside twins that do the same arithmetic and communicate by hand. Each of
 * these files includes the example's source, so that what is timed is the example itself. */
#ifndef BENCH_TWINS_H
#define BENCH_TWINS_H

#include "timing.h"

enum { EXAMPLE, BY_ISEND, BY_MPI_ITSELF, TWINS };

/* Both check each variant's result, and give its microseconds a step. Collective. */
void time_heat(const struct bench *bench, size_t size, double micros[TWINS]);
void time_transpose(const struct bench *bench, size_t size, double micros[TWINS]);

#endif
