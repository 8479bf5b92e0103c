/* What all layers of a context share: its processes, its settings, and why the last step failed. */
#ifndef RDMAI_JOB_H
#define RDMAI_JOB_H

#include "base/settings.h"

#define CAUSE_MAX 400
#define REDUCE_MAX 32

struct job {
    MPI_Comm comm;
    int pid;
    int nprocs;
    unsigned spins;   /* polls before a wait starts to yield */
    bool crowded;     /* the node has more processes than cores */
    int last_awaited; /* the pid that a wait missed last, which is the one that came last */
    struct settings settings;
    char cause[CAUSE_MAX];
    int64_t reducing[REDUCE_MAX]; /* not on the stack: MPI may write here after a timeout */
};

void rdmai_set_cause(struct job *job, const char *format, ...) COLD PRINTF_LIKE(2, 3);
void rdmai_set_mpi_cause(struct job *job, const char *call, int code) COLD;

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

static inline bool is_final(rdma_status_t status)
{
    return status == RDMA_ERR_TIMEOUT || status == RDMA_ERR_MPI || status == RDMA_ERR_DEVICE;
}

static inline int job_choice(const struct job *job, enum setting setting)
{
    return (int)job->settings.value[setting];
}

#endif
