/* Hands each hook on to the diagnostics that are in use. */
#include "diag/diag.h"

#include "diag/profiler.h"
#include "diag/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

rdma_status_t rdmai_diag_create(rdma_t *ctx)
{
    if (ctx->diag)
        return RDMA_SUCCESS;
    struct diag *diag = calloc(1, sizeof *diag);
    int64_t *blame = calloc((size_t)ctx->job.nprocs, sizeof *blame);
    if (!diag || !blame) {
        free(diag);
        free(blame);
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for the diagnostics");
    }
    diag->ctx = ctx;
    diag->stats.blame = blame;
    rdmai_stats_clear(&diag->stats, ctx->job.nprocs);
    ctx->diag = diag;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_diag_open(rdma_t *ctx)
{
    struct job *job = &ctx->job;
    const bool profiled = rdmai_profiler_attached();
    if (!profiled && !job_choice(job, SETTING_CHECK) && !job_choice(job, SETTING_STATS) &&
        !job_choice(job, SETTING_TRACE))
        return RDMA_SUCCESS;
    TRY(rdmai_diag_create(ctx));
    struct diag *diag = ctx->diag;
    diag->checks = job_choice(job, SETTING_CHECK);
    diag->stats.readable = job_choice(job, SETTING_STATS);
    diag->profiled = profiled;
    ctx->memtype.diverted = diag->checks;
    rdmai_memtype_reset(ctx);
    TRY_MPI(job, MPI_Comm_rank, rdmai_widest_comm(job), &diag->rank);
    if (profiled)
        rdmai_profiler_name_thread(diag->rank);
    if (!job_choice(job, SETTING_TRACE))
        return RDMA_SUCCESS;
    return rdmai_trace_join(job, diag->rank, &diag->track);
}

static void leave_trace(struct diag *diag)
{
    if (diag->track)
        rdmai_trace_leave();
    diag->track = 0;
}

rdma_status_t rdmai_diag_finish(rdma_t *ctx)
{
    struct diag *diag = ctx->diag;
    diag->call = "rdma_finalize";
    if (diag->checks)
        rdmai_check_leftovers(diag);
    leave_trace(diag);
    return job_choice(&ctx->job, SETTING_STATS) ? rdmai_stats_print(&diag->stats, &ctx->job)
                                                : RDMA_SUCCESS;
}

void rdmai_diag_close(rdma_t *ctx)
{
    struct diag *diag = ctx->diag;
    leave_trace(diag);
    rdmai_check_free(&diag->check);
    free(diag->stats.blame);
    free(diag);
    ctx->diag = NULL;
}

void rdmai_diag_enter(rdma_t *ctx, const char *call)
{
    struct diag *diag = ctx->diag;
    diag->call = call;
    if (diag->profiled)
        rdmai_profiler_push(diag->rank, call);
    if (!diag->track)
        return;
    diag->superstep = ctx->queue.superstep;
    diag->sent_before = diag->stats.value[RDMA_STAT_SENT];
    diag->received_before = diag->stats.value[RDMA_STAT_RECEIVED];
    diag->entered = rdmai_nanoseconds();
}

void rdmai_diag_leave(struct diag *diag)
{
    if (diag->profiled)
        rdmai_profiler_pop();
    if (!diag->track)
        return;
    char members[128];
    const int length = snprintf(members, sizeof members, "\"superstep\":%" PRIu64, diag->superstep);
    if (diag->superstep != diag->ctx->queue.superstep)
        snprintf(members + length, sizeof members - (size_t)length,
                 ",\"sent\":%" PRId64 ",\"received\":%" PRId64,
                 diag->stats.value[RDMA_STAT_SENT] - diag->sent_before,
                 diag->stats.value[RDMA_STAT_RECEIVED] - diag->received_before);
    rdmai_trace_span(diag->track, diag->call, diag->entered, rdmai_nanoseconds(), members);
}

void rdmai_diag_wait(rdma_t *ctx)
{
    ctx->job.last_awaited = UNKNOWN_PID;
    ctx->diag->waits_since = rdmai_nanoseconds();
}

void rdmai_diag_waited(struct diag *diag)
{
    const int64_t now = rdmai_nanoseconds();
    const int pid = diag->ctx->job.last_awaited;
    rdmai_stats_wait(&diag->stats, pid, now - diag->waits_since);
    if (!diag->track)
        return;
    char members[32] = "";
    if (pid >= 0)
        snprintf(members, sizeof members, "\"for pid\":%d", pid);
    rdmai_trace_span(diag->track, "wait", diag->waits_since, now, members);
}

void rdmai_diag_error(rdma_t *ctx)
{
    if (ctx->diag->track)
        rdmai_trace_mark(ctx->diag->track, "error", ctx->message, true);
}

void rdmai_diag_queued(rdma_t *ctx, const struct transfer *transfer, const struct layout *local)
{
    if (ctx->diag->checks)
        rdmai_check_queued(ctx->diag, transfer, local);
}

void rdmai_diag_discarded(rdma_t *ctx)
{
    if (ctx->diag->checks)
        rdmai_check_clear(&ctx->diag->check);
}

void rdmai_diag_post(rdma_t *ctx, struct consensus *consensus)
{
    /* Only a fence with a plan can still be refused once it is known what the batches touch. */
    if (ctx->diag->checks && !rdmai_check_departure(ctx->diag) && consensus)
        consensus->flags |= CONSENSUS_MORE;
}

void rdmai_diag_arrived(rdma_t *ctx, const struct round *batches)
{
    if (ctx->diag->checks)
        rdmai_check_arrival(ctx->diag, batches);
}

rdma_status_t rdmai_diag_schedule(rdma_t *ctx, const struct round *batches)
{
    return ctx->diag->checks ? rdmai_check_reachable(ctx->diag, batches) : RDMA_SUCCESS;
}

void rdmai_diag_moved(rdma_t *ctx)
{
    if (ctx->diag->checks)
        rdmai_check_moved(ctx->diag);
}

void rdmai_diag_resumed(rdma_t *ctx, const struct round *batches)
{
    if (ctx->diag->checks)
        rdmai_check_resumption(ctx->diag, batches);
}

void rdmai_diag_applied(rdma_t *ctx, const struct round *batches, bool scheduled)
{
    rdmai_stats_superstep(&ctx->diag->stats, ctx, batches, scheduled);
    if (ctx->diag->checks)
        rdmai_check_clear(&ctx->diag->check);
}

void rdmai_diag_exchange(rdma_t *ctx, const struct endpoints *endpoints)
{
    rdmai_stats_exchange(&ctx->diag->stats, endpoints);
}
