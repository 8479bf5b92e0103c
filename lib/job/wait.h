/* How the library waits: it spins briefly, and then yields, drives MPI's progress, and checks the
 * timeout and the interrupt hook.
 *
 * MPICH's own waits never yield, so with more processes than cores each takes tens of
 * milliseconds. The collectives here therefore poll MPI's non-blocking ones in this way. */
#ifndef RDMAI_JOB_WAIT_H
#define RDMAI_JOB_WAIT_H

#include "job/job.h"
#include "util/pids.h"

#define UNKNOWN_PID (-1)
#define AWAITED_DEVICE (-2)

/* What a wait is for, where that can be part of a deadlock. See runtime/dependency.h. */
enum wait_kind { WAIT_OTHER, WAIT_ROUND, WAIT_PEERS, WAIT_ENDPOINTS, WAIT_INIT, WAIT_TEST };

/* The state of one wait. It starts as all zeros, except for `kind` and `subject`. */
struct wait {
    unsigned polls;
    enum wait_kind kind;
    const void *subject; /* the round, the channel, or the communicator of rdma_init */
    double since, now;   /* the clock's first and latest readings; 0 in a short wait */
};

/* To be called when a wait has made progress, so that it spins and times out afresh. */
static inline void restart_wait(struct wait *wait)
{
    *wait = (struct wait){.kind = wait->kind, .subject = wait->subject};
}

/* Does the thread's other work, such as open split fences. Every wait that has stopped spinning
 * calls it. */
typedef rdma_status_t (*wait_hook_t)(struct job *job, struct wait *wait, bool *progress);

/* Between these two calls, the job's waits drive MPI's progress even if they poll only shared
 * memory. The hook serves all the waits of the process. */
rdma_status_t rdmai_waits_open(struct job *job, rdma_t *context, wait_hook_t hook);
rdma_status_t rdmai_waits_close(struct job *job);

/* A monotonic clock. */
double rdmai_seconds(void);
int64_t rdmai_nanoseconds(void);

/* For a call that only tests and has found nothing. Its caller is probably looping, so the timeout
 * runs from the first such call with this `wait`. */
rdma_status_t rdmai_poll_missed(struct job *job, struct wait *wait, int awaited);

rdma_status_t rdmai_wait_slowly(struct job *job, struct wait *wait, int awaited);

static inline void relax_cpu(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* To be called after each poll that found nothing. `awaited` is a pid that is missing. */
static inline rdma_status_t keep_waiting(struct job *job, struct wait *wait, int awaited)
{
    job->last_awaited = awaited;
    if (wait->polls >= job->spins)
        return rdmai_wait_slowly(job, wait, awaited);
    wait->polls++;
    relax_cpu();
    return RDMA_SUCCESS;
}

void rdmai_name_missing(struct job *job, pid_test_t is_missing, void *data) COLD;

/* Returns `status`. If that is a timeout, its cause then names all the pids that are missing. */
static inline rdma_status_t name_missing(struct job *job, rdma_status_t status,
                                         pid_test_t is_missing, void *data)
{
    if (UNLIKELY(status == RDMA_ERR_TIMEOUT))
        rdmai_name_missing(job, is_missing, data);
    return status;
}

/* MPI_Wait, the same with a given kind of wait, and MPI_Barrier. */
rdma_status_t rdmai_complete(struct job *job, MPI_Request *request);
rdma_status_t rdmai_complete_as(struct job *job, MPI_Request *request, struct wait wait);
rdma_status_t rdmai_barrier(struct job *job, MPI_Comm comm);

/* Sleeps for the whole time, even if signals arrive. */
void rdmai_sleep_ms(long ms);

/* Combines at most REDUCE_MAX values in place. */
rdma_status_t rdmai_allreduce(struct job *job, MPI_Comm comm, int64_t *values, int count,
                              MPI_Op op);

/* Leaves `*holds` true only if it is true on every process of `comm`. */
rdma_status_t rdmai_all(struct job *job, MPI_Comm comm, bool *holds);

/* `items` has `size` bytes for each process, with the caller's in place. */
rdma_status_t rdmai_allgather(struct job *job, MPI_Comm comm, void *items, size_t size);

/* Collective. Replaces every process's cause with `culprit`'s. */
rdma_status_t rdmai_share_cause(struct job *job, int culprit);

/* The same in two halves, between which `*request` completes. The culprit fills `cause`. */
rdma_status_t rdmai_cause_post(struct job *job, int culprit, char cause[CAUSE_MAX],
                               MPI_Request *request);
void rdmai_cause_adopt(struct job *job, int culprit, const char *cause);

/* Gives every process the status and cause of the lowest pid that failed. It is for rdma_init,
 * before the transports can run a consensus. */
rdma_status_t rdmai_share_status(struct job *job, rdma_status_t status);

#endif
