/* Sending events to the diagnostics. While all of them are off, an event costs one test. */
#ifndef RDMAI_CONTEXT_EVENTS_H
#define RDMAI_CONTEXT_EVENTS_H

#include "diag/events.h"
#include "job/wait.h"

#define DIAG(ctx, event) (UNLIKELY((ctx)->diag) ? (event) : (void)0)
#define DIAG_STATUS(ctx, event) (UNLIKELY((ctx)->diag) ? (event) : RDMA_SUCCESS)

/* These evaluate to the status of `work`: the body of a public call, or a wait for other processes.
 */
#define OBSERVED(ctx, work) OBSERVED_AS(ctx, __func__, work)
#define OBSERVED_AS(ctx, call, work)                                                               \
    (DIAG(ctx, rdmai_diag_enter((ctx)->diag, call)), emit_leave(&(ctx)->diag, work))
#define WAITED(ctx, work)                                                                          \
    (DIAG(ctx, emit_wait((ctx)->diag, &(ctx)->job)), emit_waited(&(ctx)->diag, &(ctx)->job, work))

static inline rdma_status_t emit_leave(struct diag *const *diag, rdma_status_t status)
{
    if (UNLIKELY(*diag))
        rdmai_diag_leave(*diag);
    return status;
}

static inline void emit_wait(struct diag *diag, struct job *job)
{
    job->last_awaited = UNKNOWN_PID;
    rdmai_diag_wait(diag);
}

static inline rdma_status_t emit_waited(struct diag *const *diag, const struct job *job,
                                        rdma_status_t status)
{
    if (UNLIKELY(*diag))
        rdmai_diag_waited(*diag, job->last_awaited);
    return status;
}

#endif
