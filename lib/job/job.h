/* What all layers of a context share: its processes, its settings, and why the last step failed. */
#ifndef RDMAI_JOB_JOB_H
#define RDMAI_JOB_JOB_H

#include "util/settings.h"

#define CAUSE_MAX 400
#define REDUCE_MAX 32

struct job {
    MPI_Comm comm;
    int pid;
    int nprocs;
    unsigned spins;           /* polls before a wait starts to yield */
    bool crowded;             /* the node has more processes than cores */
    int last_awaited;         /* the pid that the latest wait was for: the last to arrive */
    rdma_t *context;          /* NULL except between rdmai_waits_open and rdmai_waits_close */
    MPI_Request idle;         /* meanwhile, a receive that nothing matches */
    bool drives_departures;   /* its waits also end the split fences of contexts that were left */
    bool has_progress_thread; /* see progress_thread.h */
    double next_interrupt_check; /* by rdmai_seconds */
    struct settings settings;
    char cause[CAUSE_MAX];
    int64_t reducing[REDUCE_MAX]; /* off the stack, as MPI may write here after a timeout */
};

void rdmai_set_cause(struct job *job, const char *format, ...) COLD PRINTF_LIKE(2, 3);
void rdmai_set_mpi_cause(struct job *job, const char *call, int code) COLD;

/* Records the cause of a binding's refusal, which may be NULL. Returns `status` if that is an error
 * that is not final, and else RDMA_ERR_ARGUMENT. */
rdma_status_t rdmai_record_refusal(struct job *job, rdma_status_t status, const char *cause) COLD;

/* MPI_COMM_WORLD, or the job's own communicator in a program that has only MPI sessions. */
MPI_Comm rdmai_widest_comm(const struct job *job);

/* Refuses a program that was built with another MPI. Comes before any call that takes a handle. */
rdma_status_t rdmai_check_mpi_family(struct job *job, MPI_Comm comm);

/* Records a cause and evaluates to `status`. The public call reports both when it returns. */
#define FAIL(job, status, ...) (rdmai_set_cause(job, __VA_ARGS__), (status))

static inline rdma_status_t check_mpi(struct job *job, const char *call, int code)
{
    if (LIKELY(code == MPI_SUCCESS))
        return RDMA_SUCCESS;
    rdmai_set_mpi_cause(job, call, code);
    return RDMA_ERR_MPI;
}

#define CALL_MPI(job, function, ...) check_mpi(job, #function, function(__VA_ARGS__))
#define TRY_MPI(job, function, ...) TRY(CALL_MPI(job, function, __VA_ARGS__))

static inline rdma_status_t check_pid(struct job *job, int pid)
{
    if (pid >= 0 && pid < job->nprocs)
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_PID, "there is no pid %d; pids run from 0 to %d", pid,
                job->nprocs - 1);
}

/* Checks the length of the name of a region or a plan. NULL counts as "". */
static inline rdma_status_t measure_name(struct job *job, const char *name, size_t *length)
{
    *length = name ? strnlen(name, RDMA_NAME_MAX + 1) : 0;
    if (*length > RDMA_NAME_MAX)
        return FAIL(job, RDMA_ERR_LIMIT, "a name has at most %d bytes", RDMA_NAME_MAX);
    return RDMA_SUCCESS;
}

#define LAST_STATUS RDMA_ERR_INTERRUPTED

/* A deadlock. It is reported as RDMA_ERR_MISMATCH, but unlike other mismatches it is final. */
#define ERR_DEADLOCK ((rdma_status_t)15)

static inline rdma_status_t public_status(rdma_status_t status)
{
    return status == ERR_DEADLOCK ? RDMA_ERR_MISMATCH : status;
}

static inline bool is_final(rdma_status_t status)
{
    return status == RDMA_ERR_TIMEOUT || status == RDMA_ERR_MPI || status == RDMA_ERR_DEVICE ||
           status == RDMA_ERR_INTERRUPTED || status == ERR_DEADLOCK;
}

static inline int job_choice(const struct job *job, enum setting setting)
{
    return (int)job->settings.value[setting];
}

#endif
