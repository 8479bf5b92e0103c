/* A hold is the host memory of a block that has two owners: its context, and the caller of
 * rdma_alloc_array. Each lets go with rdma_release_hold, and the last one frees the memory. */
#ifndef RDMAI_REGISTRATION_HOLD_H
#define RDMAI_REGISTRATION_HOLD_H

#include "memory/slots.h"
#include "transport/network.h"

struct rdma_hold {
    _Atomic int owners;
    pid_t process;       /* a forked child inherits the hold, but is no owner */
    struct lease *lease; /* if the memory is shared */
    void *allocation;    /* what malloc gave, if it is private */
};

/* Gives a hold with one owner and no memory, or NULL. */
rdma_hold_t *rdmai_hold_new(void);

/* Adds an owner, and gives the hold. */
rdma_hold_t *rdmai_hold_share(rdma_hold_t *hold);

/* Lets go of the holds of a context that has closed. */
void rdmai_holds_close(struct slots *slots);

#endif
