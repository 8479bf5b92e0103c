/* Which end makes the copy of a move on a node, where either can.
 *
 * Between cores that share no cache, one way can take 1.4 times as long as the other, and which one
 * depends on the processor. Part of the cost falls on the caller's next use of the data. So the
 * node's first process times whole steps, and now and then has the node try the other way. All
 * follow it, as ends that chose for themselves would leave some processes with two copies to make.
 * While the first has no moves, the way stays as it is. The bytes are the same either way. */
#ifndef RDMAI_TRANSPORT_SHM_COPIER_H
#define RDMAI_TRANSPORT_SHM_COPIER_H

#include "util/common.h"

/* There is one trial in this many steps. */
#define COPIER_PERIOD 64U

enum { BEFORE, TRIAL, AFTER, TIMED_STEPS };

/* All zeros starts with the sender. */
struct copier {
    bool prefers_pull;
    unsigned steps;
    int64_t started;
    size_t bytes; /* of the current step; the caller adds to it */
    struct timed_step {
        size_t bytes;
        int64_t nanoseconds;
    } timed[TIMED_STEPS];
};

/* A step's first copy starts at time `now`. Gives whether receivers are to copy in the next step.
 */
bool rdmai_copier_step(struct copier *copier, int64_t now);

#endif
