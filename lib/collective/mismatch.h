/* Finds out how the processes' collectives differ, once a round has shown that they do.
 *
 * Pid 0 broadcasts its shapes, a few at a time. A reduction finds the first that differs anywhere,
 * and the lowest pid on which it does. That pid then tells all the cause. No step blocks or
 * allocates, so a split fence can take them while its thread waits for other things. */
#ifndef RDMAI_COLLECTIVE_MISMATCH_H
#define RDMAI_COLLECTIVE_MISMATCH_H

#include "collective/shape.h"
#include "job/job.h"

#define SHAPES_AT_ONCE 32

struct comparison {
    enum { COMPARE_NOTHING, COMPARE_START, COMPARE_SHAPES, COMPARE_FINDING, COMPARE_CAUSE } step;
    MPI_Request request;
    size_t first; /* the index of shapes[0] */
    struct shape shapes[SHAPES_AT_ONCE];
    int64_t finding; /* a position in `shapes`, times the number of processes, plus a pid */
    char cause[CAUSE_MAX];
};

/* Goes as far as it can without waiting. It ends with RDMA_ERR_MISMATCH, or a final error. */
rdma_status_t rdmai_compare_collectives(rdma_t *ctx, bool *progress) COLD;

#endif
