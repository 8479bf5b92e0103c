/* The state of a context's diagnostics. */
#ifndef RDMAI_DIAG_DIAG_H
#define RDMAI_DIAG_DIAG_H

#include "diag/check.h"

struct diag {
    struct job *job;
    uint64_t superstep; /* counted from 1, if a setting turned the diagnostics on */
    bool checks;
    bool profiled;
    int track; /* in the trace, or 0 */
    int rank;  /* in MPI_COMM_WORLD, which tells the processes of all contexts apart */

    /* The public call under way. */
    const char *call;
    uint64_t entered_in; /* the superstep in which it began */
    int64_t entered;
    int64_t sent_before;
    int64_t received_before;
    int64_t atomics_before;
    int64_t waits_since;

    struct check check;

    /* The bytes of the collectives that the fence under way has completed. */
    int64_t collectives_sent;
    int64_t collectives_received;

    bool readable; /* the user has asked for the counters; the trace and RDMA_CHECK count too */
    int64_t counters[STAT_COUNT];
    int64_t earlier_launches;      /* of the process, when counting began */
    struct neighbours *neighbours; /* NULL unless a summary will be printed */
    int64_t waited_for[]; /* by pid: the nanoseconds of the waits in which that pid came last */
};

/* Collective. Pid 0 prints a summary of the counters of all processes. */
rdma_status_t rdmai_stats_print(const struct diag *diag);

#endif
