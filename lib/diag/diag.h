/* The state of a context's diagnostics. */
#ifndef RDMAI_DIAG_DIAG_H
#define RDMAI_DIAG_DIAG_H

#include "context/context.h"
#include "diag/check.h"
#include "diag/stats.h"

struct diag {
    rdma_t *ctx;
    bool checks;
    bool profiled;
    int track; /* in the trace, or 0 */
    int rank;  /* in MPI_COMM_WORLD, which tells the processes of all contexts apart */

    /* The public call under way. */
    const char *call;
    uint64_t superstep;
    int64_t entered;
    int64_t sent_before;
    int64_t received_before;
    int64_t waits_since;

    struct check check;
    struct stats stats;
};

/* Makes `ctx->diag` if there is none yet. */
rdma_status_t rdmai_diag_create(rdma_t *ctx);

#endif
