/* Loads a library to compare with at run time, so that no program has to be linked with it. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "../bench.h"

struct symbol {
    const char *name; /* NULL ends a list */
    void *pointer;    /* the address of the pointer that receives it */
};

/* Finds out whether `file` can be loaded and uses our MPI. Call it before MPI starts. */
void try_library(const char *file);

/* Says whether all processes have loaded that library and its `symbols`, and adds a line about it
 * to the description of the job. Collective. */
bool load_library(const struct bench *bench, const char *title, const struct symbol *symbols);

#endif
