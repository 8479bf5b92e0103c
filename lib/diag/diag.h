/* The state of a context's diagnostics. */
#ifndef RDMAI_DIAG_DIAG_H
#define RDMAI_DIAG_DIAG_H

#include "diag/check.h"
#include "diag/stats.h"

struct diag {
    struct job *job;
    uint64_t superstep; /* counted from 1, if a setting turned the diagnostics on */
    bool checks;
    bool profiled;
    int track; /* in the trace, or 0 */
    int rank;  /* in MPI_COMM_WORLD, which tells the processes of all contexts apart */

    /* The public call under way. */
    const char *call;
    uint64_t entered_in; /* this superstep */
    int64_t entered;
    int64_t sent_before;
    int64_t received_before;
    int64_t waits_since;

    struct check check;
    struct stats stats;
};

#endif
