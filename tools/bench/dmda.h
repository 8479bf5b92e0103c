/* A block's halo exchange by PETSc's DMDA. The build chooses dmda.c or dmda_absent.c. */
#ifndef BENCH_DMDA_H
#define BENCH_DMDA_H

#include "block.h"

struct dmda;

/* Starts PETSc on the running MPI. Returns NULL, or why there is no PETSc; then none of the other
 * functions may be called. All are collective. */
const char *dmda_start(void);
void dmda_stop(void);

struct dmda *dmda_open(const struct block *block);
void dmda_close(struct dmda *dmda);

/* An exchange, whose state is a struct dmda. */
void dmda_exchange(void *state);

#endif
