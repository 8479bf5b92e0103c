/* One superstep's work, set up and timed in librdma's ways and in MPI's. */
#ifndef BENCH_CONTEST_H
#define BENCH_CONTEST_H

#include "exchange.h"

enum way { MALLOC, ALLOC, ISEND, PACKED, CREATE, CREATE_1F, ALLOCATE, ALLOCATE_1F, BARE, WAYS };
enum { ALL_WAYS = (1 << WAYS) - 1 };

extern const char *const way_names[WAYS];

/* `ways` has a bit for each that is to run. Gives NAN for the others, and for those that this MPI
 * cannot do. A single transfer is not packed. Collective. */
void contest(const struct bench *bench, struct work work, unsigned ways, double micros[WAYS]);

#endif
