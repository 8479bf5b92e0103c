/* The fence. Every kind takes the same steps:
 *
 *     origin                                 target
 *       | ---- batch: the records ---------->  |
 *       |                                      |  schedule
 *       | <--- answer: replies, descriptors -- |
 *       | <========== rendezvous ===========>  |
 *       | <------ large collectives ------->  |
 *     apply                                  apply
 *       | <--- results of atomics -----------  |
 *     write results                          write results
 *
 * The four steps before apply are left out unless some batch needs a schedule or a collective is
 * large, and the last message unless one has an atomic.
 *
 * A global fence sends batches and answers in rounds (transport/phase.h), and a peer fence pair by
 * pair (peers.h). A fence can be left between steps. A split fence of either kind goes on
 * whenever its thread waits, or on the progress thread, as far as apply. A peer fence that has run
 * out of memory goes on in the next rdma_fence_peers or rdma_fence_peers_begin.
 *
 * Work on the caller's stream may use any of its memory. A fence waits for that work before the
 * schedule or before apply, but only if that step reaches the memory. */
#ifndef RDMAI_SUPERSTEP_FENCE_H
#define RDMAI_SUPERSTEP_FENCE_H

#include "context/context.h"

enum fence_step {
    FENCE_BATCHES,     /* the batches have been posted */
    FENCE_SCHEDULE,    /* all batches have arrived, and one needs a schedule */
    FENCE_ANSWERS,     /* the answers have been posted; the rendezvous follow them */
    FENCE_COLLECTIVES, /* large collectives are running, or unequal ones are being compared */
    FENCE_APPLY,       /* the writes come next, unless `status` is an error */
    FENCE_RESULTS,     /* the batches have been applied, and the results of atomics are under way */
};

struct fence {
    enum fence_step step;
    bool scheduled; /* it has gone past FENCE_SCHEDULE */
    bool released;  /* the caller has let go of memory since a peer fence posted its batches */

    /* Only for a split fence. */
    bool advancing;        /* rdmai_fence_advance is running further up the stack */
    struct wait tests;     /* times a loop over rdma_fence_test as one wait */
    rdma_status_t status;  /* what stopped it while it advanced, ... */
    char cause[CAUSE_MAX]; /* ... and why */
};

/* Takes the open split fence as far as it goes without waiting. Returns only a final error; the
 * rest are for rdma_fence_end. */
rdma_status_t rdmai_fence_advance(rdma_t *ctx, bool *progress);

/* Whether a split fence is open that rdmai_fence_advance may yet take further. */
bool rdmai_fence_can_advance(const rdma_t *ctx);

/* For a caller that releases these bytes inside a split fence. A rendezvous that has begun cannot
 * be taken back, so this waits for any that may read or write them. */
rdma_status_t rdmai_fence_let_go(rdma_t *ctx, uintptr_t start, uintptr_t end);

/* Whether a split global fence is open that rdmai_fence_advance can take through all its rounds,
 * and whether a split peer fence is open that it can take through its answers. */
bool rdmai_fence_runs_unattended(const rdma_t *ctx);
bool rdmai_peer_fence_runs_unattended(const rdma_t *ctx);

/* Whether all who take part are known to have entered the open fence, or it has failed. */
bool rdmai_fence_has_met(const rdma_t *ctx);

#endif
