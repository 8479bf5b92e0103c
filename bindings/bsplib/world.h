/* The launched processes: starting MPI, choosing who runs the SPMD part, and leaving. */
#ifndef RDMAI_BSP_WORLD_H
#define RDMAI_BSP_WORLD_H

#include "bsplib/fail.h"

/* NULL outside the SPMD part. */
extern __attribute__((visibility("hidden"))) rdma_t *rdmai_bsp_context;

void rdmai_bsp_fail_outside(const char *call) FATAL;

static inline rdma_t *spmd_context(const char *call)
{
    if (!rdmai_bsp_context)
        rdmai_bsp_fail_outside(call);
    return rdmai_bsp_context;
}

/* Opens the context on the first `maxprocs` processes, and returns only on those. */
void rdmai_bsp_enter(int maxprocs);

/* To be called once the context is finalised. Returns only on pid 0. */
void rdmai_bsp_leave(void);

/* Replaces each value by its maximum over the SPMD part. A wait here never times out, so all
 * processes must have just been in a collective call of the context. */
void rdmai_bsp_maximum(int64_t *values, size_t count);

double rdmai_bsp_seconds(void);

#endif
