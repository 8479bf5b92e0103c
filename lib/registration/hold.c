#include "registration/hold.h"

#include <stdatomic.h>
#include <stdlib.h>

rdma_hold_t *rdmai_hold_new(void)
{
    rdma_hold_t *hold = malloc(sizeof *hold);
    if (hold)
        *hold = (rdma_hold_t){.owners = 1, .process = getpid()};
    return hold;
}

rdma_hold_t *rdmai_hold_share(rdma_hold_t *hold)
{
    hold->owners++;
    return hold;
}

void rdma_release_hold(rdma_hold_t *hold)
{
    if (!hold || hold->process != getpid() || atomic_fetch_sub(&hold->owners, 1) > 1)
        return;
    if (hold->lease)
        rdmai_lease_end(hold->lease);
    free(hold->allocation);
    free(hold);
}

void rdmai_holds_close(struct slots *slots)
{
    BUFFER_EACH (&slots->global.entries, struct region *, region) {
        rdma_release_hold((*region)->hold);
        (*region)->hold = NULL;
    }
}
