/* Times a window against messages, between two nodes. */
#ifndef RDMAI_CONTEST_H
#define RDMAI_CONTEST_H

#include "transport/window.h"

#define CONTEST_SIZE MIB

/* The nanoseconds in which two processes exchange CONTEST_SIZE bytes twice: for the window, once by
 * puts and once by gets. */
struct contest {
    int64_t windows;
    int64_t messages;
};

/* Collective over a job that spans nodes; all get the same result. Overwrites 2 * CONTEST_SIZE
 * bytes at `base`, which is in the window. If a put or a get fails, gives RDMA_ERR_UNSUPPORTED. */
rdma_status_t rdmai_contest_run(struct contest *contest, const struct window *window,
                                struct node *node, char *base);

#endif
