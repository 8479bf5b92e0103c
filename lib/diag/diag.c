/* Starts and ends the diagnostics, and takes the events of the trace, the profiler and the
 * counters. check*.c take those of RDMA_CHECK. */
#include "diag/diag.h"

#include "diag/device_use.h"
#include "diag/neighbours.h"
#include "diag/profiler.h"
#include "diag/trace.h"
#include "job/wait.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static rdma_status_t create(struct diag **result, struct job *job)
{
    struct diag *diag = calloc(1, sizeof *diag + (size_t)job->nprocs * sizeof *diag->waited_for);
    if (!diag)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the diagnostics");
    diag->job = job;
    pthread_mutex_init(&diag->check.lock, NULL);
    diag->superstep = 1;
    diag->counters[RDMA_STAT_SLOWEST_PID] = -1;
    diag->earlier_launches = rdmai_launches();
    *result = diag;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_diag_open(struct diag **diag, struct job *job)
{
    const bool profiled = rdmai_profiler_attached();
    if (!profiled && !job_choice(job, SETTING_CHECK) && !job_choice(job, SETTING_STATS) &&
        !job_choice(job, SETTING_TRACE))
        return RDMA_SUCCESS;
    TRY(create(diag, job));
    struct diag *opened = *diag;
    opened->checks = job_choice(job, SETTING_CHECK);
    opened->readable = job_choice(job, SETTING_STATS);
    opened->profiled = profiled;
    if (opened->readable && !(opened->neighbours = rdmai_neighbours_open()))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the diagnostics");
    TRY_MPI(job, MPI_Comm_rank, rdmai_widest_comm(job), &opened->rank);
    if (profiled)
        rdmai_profiler_name_thread(opened->rank);
    return job_choice(job, SETTING_TRACE) ? rdmai_trace_join(job, opened->rank, &opened->track)
                                          : RDMA_SUCCESS;
}

rdma_status_t rdmai_diag_start_counting(struct diag **diag, struct job *job)
{
    if (!*diag)
        TRY(create(diag, job));
    memset((*diag)->counters, 0, sizeof(*diag)->counters);
    memset((*diag)->waited_for, 0, (size_t)job->nprocs * sizeof(int64_t));
    (*diag)->counters[RDMA_STAT_SLOWEST_PID] = -1;
    (*diag)->earlier_launches = rdmai_launches();
    rdmai_neighbours_clear((*diag)->neighbours);
    (*diag)->readable = true;
    return RDMA_SUCCESS;
}

static void leave_trace(struct diag *diag)
{
    if (diag->track)
        rdmai_trace_leave();
    diag->track = 0;
}

rdma_status_t rdmai_diag_finish(struct diag *diag)
{
    diag->call = "rdma_finalize";
    rdmai_check_leftovers(diag);
    leave_trace(diag);
    return diag->neighbours ? rdmai_stats_print(diag) : RDMA_SUCCESS;
}

void rdmai_diag_close(struct diag *diag)
{
    leave_trace(diag);
    rdmai_check_free(&diag->check);
    rdmai_neighbours_close(diag->neighbours);
    free(diag);
}

bool rdmai_diag_checks(const struct diag *diag)
{
    return diag && diag->checks;
}

bool rdmai_diag_counts(const struct diag *diag)
{
    return diag && diag->readable;
}

int64_t rdmai_diag_counter(const struct diag *diag, rdma_stat_t counter)
{
    return counter == RDMA_STAT_KERNELS ? rdmai_launches() - diag->earlier_launches
                                        : diag->counters[counter];
}

void rdmai_diag_enter(struct diag *diag, const char *call)
{
    diag->call = call;
    if (diag->profiled)
        rdmai_profiler_push(diag->rank, call);
    if (!diag->track)
        return;
    diag->entered_in = diag->superstep;
    diag->sent_before = diag->counters[RDMA_STAT_SENT];
    diag->received_before = diag->counters[RDMA_STAT_RECEIVED];
    diag->atomics_before = diag->counters[RDMA_STAT_ATOMICS];
    diag->entered = rdmai_nanoseconds();
}

void rdmai_diag_leave(struct diag *diag)
{
    if (diag->profiled)
        rdmai_profiler_pop();
    if (!diag->track)
        return;
    char members[160];
    int length = snprintf(members, sizeof members, "\"superstep\":%" PRIu64, diag->entered_in);
    if (diag->entered_in != diag->superstep)
        length += snprintf(members + length, sizeof members - (size_t)length,
                           ",\"sent\":%" PRId64 ",\"received\":%" PRId64,
                           diag->counters[RDMA_STAT_SENT] - diag->sent_before,
                           diag->counters[RDMA_STAT_RECEIVED] - diag->received_before);
    if (diag->counters[RDMA_STAT_ATOMICS] > diag->atomics_before)
        snprintf(members + length, sizeof members - (size_t)length, ",\"atomics\":%" PRId64,
                 diag->counters[RDMA_STAT_ATOMICS] - diag->atomics_before);
    rdmai_trace_span(diag->track, diag->call, diag->entered, rdmai_nanoseconds(), members);
}

void rdmai_diag_wait(struct diag *diag)
{
    diag->waits_since = rdmai_nanoseconds();
}

void rdmai_diag_waited(struct diag *diag, int pid)
{
    const int64_t now = rdmai_nanoseconds();
    diag->counters[RDMA_STAT_WAIT_NS] += now - diag->waits_since;
    if (pid >= 0) {
        diag->waited_for[pid] += now - diag->waits_since;
        if (diag->waited_for[pid] > diag->counters[RDMA_STAT_SLOWEST_NS]) {
            diag->counters[RDMA_STAT_SLOWEST_PID] = pid;
            diag->counters[RDMA_STAT_SLOWEST_NS] = diag->waited_for[pid];
        }
    }
    if (!diag->track)
        return;
    char members[32] = "";
    if (pid >= 0)
        snprintf(members, sizeof members, "\"for pid\":%d", pid);
    rdmai_trace_span(diag->track, "wait", diag->waits_since, now, members);
}

void rdmai_diag_mark(struct diag *diag, const char *what, const char *text, bool urgent)
{
    if (diag->track)
        rdmai_trace_mark(diag->track, what, text, urgent);
}

void rdmai_diag_completed(struct diag *diag, const char *call, size_t size, int64_t sent,
                          int64_t received)
{
    diag->counters[RDMA_STAT_COLLECTIVES]++;
    diag->collectives_sent += sent;
    diag->collectives_received += received;
    if (!diag->track)
        return;
    char members[32];
    const int64_t now = rdmai_nanoseconds();
    snprintf(members, sizeof members, "\"bytes\":%zu", size);
    rdmai_trace_span(diag->track, call, now, now, members);
}

void rdmai_diag_applied(struct diag *diag, int64_t sent, int64_t received)
{
    int64_t *counters = diag->counters;
    sent += diag->collectives_sent;
    received += diag->collectives_received;
    diag->collectives_sent = 0;
    diag->collectives_received = 0;
    const int64_t h = sent > received ? sent : received;
    counters[RDMA_STAT_SUPERSTEPS]++;
    counters[RDMA_STAT_SENT] += sent;
    counters[RDMA_STAT_RECEIVED] += received;
    counters[RDMA_STAT_H_SUM] += h;
    if (h > counters[RDMA_STAT_H_MAX])
        counters[RDMA_STAT_H_MAX] = h;
    rdmai_check_fenced(diag);
    diag->superstep++;
}

void rdmai_diag_count(struct diag *diag, rdma_stat_t counter, int64_t amount)
{
    diag->counters[counter] += amount;
}

void rdmai_diag_moved(struct diag *diag, const struct path_event *event)
{
    static const rdma_stat_t part_of[STAT_COUNT] = {[RDMA_STAT_DEVICE_IPC] = RDMA_STAT_DIRECT,
                                                    [RDMA_STAT_DEVICE_MPI] = RDMA_STAT_MPI_MESSAGE,
                                                    [RDMA_STAT_BOUNCED] = RDMA_STAT_STAGED,
                                                    [RDMA_STAT_HOST_PACKED] = RDMA_STAT_BOUNCED};
    for (rdma_stat_t counter = event->path; counter; counter = part_of[counter])
        diag->counters[counter] += event->bytes;
    if (diag->neighbours && event->bytes > 0 && event->pid != diag->job->pid)
        rdmai_neighbours_add(diag->neighbours, event);
}

void rdmai_diag_plan(struct diag *diag, uint64_t plan, const char *name)
{
    if (diag->neighbours)
        rdmai_neighbours_name(diag->neighbours, plan, name);
}
