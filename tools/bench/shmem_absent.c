/* Stands in for shmem.c in a build without OpenSHMEM. */
#include "bench.h"

static const char *prepare(void)
{
    return "this build has no OpenSHMEM; configure's summary says why";
}

const struct table shmem_table = {
    .name = "shmem",
    .summary = "puts and gets beside OpenSHMEM, which this build does not have",
    .prepare = prepare,
};
