/* The counters of rdma_stats_get and RDMA_STATS. */
#ifndef RDMAI_DIAG_STATS_H
#define RDMAI_DIAG_STATS_H

#include "diag/events.h"

struct stats {
    bool readable; /* the caller has asked for counting, not only for what counts on the side */
    int64_t value[STAT_COUNT];
    int64_t *blame; /* by pid: the nanoseconds of the waits that it ended */
};

void rdmai_stats_clear(struct stats *stats, int nprocs);
void rdmai_stats_wait(struct stats *stats, int pid, int64_t nanoseconds);
void rdmai_stats_superstep(struct stats *stats, int64_t sent, int64_t received);

/* Collective. Pid 0 prints a summary of all processes. */
rdma_status_t rdmai_stats_print(const struct stats *stats, struct job *job);

#endif
