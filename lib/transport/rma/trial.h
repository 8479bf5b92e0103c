/* Times a window against messages, between two nodes. */
#ifndef RDMAI_TRANSPORT_RMA_TRIAL_H
#define RDMAI_TRANSPORT_RMA_TRIAL_H

#include "transport/rma/window.h"

#define TRIAL_SIZE MIB

/* The nanoseconds in which two processes exchange CONTEST_SIZE bytes twice: for the window, once by
 * puts and once by gets. */
struct trial {
    int64_t windows;
    int64_t messages;
};

/* Collective over a job that spans nodes; all get the same result. Overwrites 2 * CONTEST_SIZE
 * bytes at `base`, which is in the window. If a put or a get fails, gives RDMA_ERR_UNSUPPORTED. */
rdma_status_t rdmai_trial_run(struct trial *trial, const struct window *window, struct node *node,
                              char *base);

#endif
