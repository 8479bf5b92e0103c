/* The fence. Every kind takes the same steps:
 *
 *     batches -> [schedule -> answers and rendezvous] -> apply
 *
 * The steps in brackets are needed only if a batch asks for a schedule. A global fence sends
 * batches and answers in rounds (transport/phase.h), and a peer fence pair by pair (peers.h). A
 * fence can be left between steps: a split one goes on in its thread's waits, and a peer fence that
 * has run out of memory in the next call of rdma_fence_peers. */
#ifndef RDMAI_SUPERSTEP_FENCE_H
#define RDMAI_SUPERSTEP_FENCE_H

#include "context/context.h"

enum fence_step {
    FENCE_BATCHES,  /* they have been posted */
    FENCE_SCHEDULE, /* they have all arrived */
    FENCE_ANSWERS,  /* these have been posted, and the rendezvous follow them */
    FENCE_APPLY,    /* only the writes in order are left, unless `status` is an error */
};

struct fence {
    enum fence_step step;
    bool scheduled; /* it has gone past FENCE_SCHEDULE */

    /* Only for a split fence. */
    bool advancing;        /* a call further up the stack is at work on it */
    struct wait tests;     /* of a loop over rdma_fence_test */
    rdma_status_t status;  /* what stopped it while it advanced, ... */
    char cause[CAUSE_MAX]; /* ... and why */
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
