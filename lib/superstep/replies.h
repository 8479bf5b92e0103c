/* Writes what has come back from other processes: the bytes of gets, or the results of atomics. */
#ifndef RDMAI_SUPERSTEP_REPLIES_H
#define RDMAI_SUPERSTEP_REPLIES_H

#include "context/context.h"

/* A position in one of the queue's two lists of replies. */
struct reply_walk {
    const struct buffer *list;
    size_t done; /* bytes of the list */
    const char *details;
};

/* Starts on the replies that `round` has brought: gets in PHASE_ANSWER, results in PHASE_RESULT. */
rdma_status_t rdmai_replies_open(rdma_t *ctx, const struct round *round, struct reply_walk *walk);

/* Writes the replies, in call order, until `end` bytes of their list are done. */
void rdmai_replies_write(rdma_t *ctx, struct reply_walk *walk, size_t end);

#endif
