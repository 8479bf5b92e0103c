/* How far a global fence has come. */
#ifndef RDMAI_SUPERSTEP_FENCE_H
#define RDMAI_SUPERSTEP_FENCE_H

#include "job/wait.h"
#include "transport/transport.h"

enum fence_step {
    FENCE_ROUND, /* `round` has been posted */
    FENCE_CAUSE, /* it was refused, and the process at fault is telling why */
    FENCE_RNDVS, /* the moves that it arranged are under way */
    FENCE_OVER,  /* only the writes in order are left, unless `status` is an error */
};

struct fence {
    enum fence_step step;
    struct round *round;
    struct round *carrier; /* the latest round with batches or answers, not grants */
    bool entered;          /* every process is known to be in it */
    bool advancing;        /* a call further up the stack is at work on it */
    rdma_status_t status;
    struct wait tests; /* of a loop over rdma_fence_test */
    MPI_Request request;
    char cause[CAUSE_MAX]; /* apart from the job's, as other calls may fail in a split fence */
};

/* Takes the open split fence as far as it goes without waiting. Returns only a final error; the
 * rest are for rdma_fence_end. */
rdma_status_t rdmai_fence_advance(rdma_t *ctx, bool *progress);

/* For a caller that gives up these bytes inside a split fence: if moves to or from them may have
 * begun, which cannot be taken back, waits for their end. */
rdma_status_t rdmai_fence_let_go(rdma_t *ctx, uintptr_t start, uintptr_t end);

/* Whether a split fence is open that rdmai_fence_advance can take through all its rounds. */
bool rdmai_fence_runs_unattended(const rdma_t *ctx);

#endif
