/* A step of an example, beside versions that do the same arithmetic and communicate by hand. Each
 * of these files includes the example's source, so that what is timed is the example itself. */
#ifndef BENCHMARKS_PROGRAMS_H
#define BENCHMARKS_PROGRAMS_H

#include "bench/timing.h"

enum { EXAMPLE, BY_ISEND, BY_MPI_ITSELF, VERSIONS };

/* Both check each variant's result, and give its microseconds a step. Collective. */
void time_heat(const struct bench *bench, size_t size, double micros[VERSIONS]);
void time_transpose(const struct bench *bench, size_t size, double micros[VERSIONS]);

#endif
