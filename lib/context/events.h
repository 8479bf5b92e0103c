/* Sending events to the diagnostics. While all of them are off, an event costs one test. */
#ifndef RDMAI_CONTEXT_EVENTS_H
#define RDMAI_CONTEXT_EVENTS_H

#include "diag/events.h"
#include "job/wait.h"
#include "transport/endpoint.h"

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

/* TEMPORARY */
#define rdmai_diag_error(ctx) rdmai_diag_mark((ctx)->diag, "error", (ctx)->message, true)
#define rdmai_checks(ctx) rdmai_diag_checks((ctx)->diag)
#define rdmai_ghosts_watch(ctx, ...) rdmai_diag_ghosts((ctx)->diag, __VA_ARGS__)
#define rdmai_ghosts_compare(ctx, ghosts) rdmai_diag_ghosts_due((ctx)->diag, ghosts)
static inline void emit_exchange(struct diag *diag, const struct endpoints *all)
{
    rdmai_diag_count(diag, RDMA_STAT_EXCHANGES, 1);
    for (const struct endpoint *each = all->items; each < all->items + all->count; each++)
        rdmai_diag_count(diag, each->protocol_out->counter, (int64_t)each->length);
}
#define rdmai_diag_exchange(ctx, all) emit_exchange((ctx)->diag, all)

#endif
