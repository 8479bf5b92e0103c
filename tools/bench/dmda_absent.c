/* Stands in for dmda.c in a build without PETSc. */
#include "dmda.h"

const char *dmda_start(void)
{
    return "rdma-bench was built without it; configure's summary says why";
}

void dmda_stop(void)
{
}

struct dmda *dmda_open(const struct block *block)
{
    (void)block;
    return NULL;
}

void dmda_close(struct dmda *dmda)
{
    (void)dmda;
}

void dmda_exchange(void *state)
{
    (void)state;
}
