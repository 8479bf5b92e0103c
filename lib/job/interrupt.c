#include "job/interrupt.h"

#include "job/report.h"
#include "mpi/init.h"

#include <sched.h>

/* How long a wait lasts before its first check, and the time between checks, in seconds. */
#define CHECK_PERIOD 0.1

/* How long an interrupted call waits for its messages to leave, in seconds. */
#define SEND_PATIENCE 1.0

static _Thread_local struct {
    rdma_interrupt_hook_t function;
    void *data;
} hook;

void rdma_set_interrupt_hook(rdma_interrupt_hook_t function, void *data)
{
    hook.function = function;
    hook.data = data;
}

/* The caller may not enter MPI again for long, so it drives the sends. One that needs its
 * receiver's help, as a new TCP connection does, is left to MPI after a while. */
static void tell_others(const struct job *job)
{
    const double deadline = rdmai_seconds() + SEND_PATIENCE;
    for (int pid = 0; pid < job->nprocs; pid++) {
        MPI_Request request;
        int sent = 0;
        if (pid == job->pid ||
            MPI_Isend(NULL, 0, MPI_BYTE, pid, TAG_INTERRUPTED, job->comm, &request) != MPI_SUCCESS)
            continue;
        while (MPI_Test(&request, &sent, MPI_STATUS_IGNORE) == MPI_SUCCESS && !sent &&
               rdmai_seconds() < deadline)
            sched_yield();
        if (request != MPI_REQUEST_NULL)
            MPI_Request_free(&request);
    }
}

/* MPI_Finalize would wait for processes that may be waiting for this one. */
static int end_job_in_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    int rank = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    rdmai_print(ON_ERROR_ABORT, rank, "MPI_Finalize", "",
                "the job fails, as a wait was interrupted");
    return MPI_SUCCESS;
}

/* The message is never received, as its receiver's context cannot be closed any more. */
rdma_status_t rdmai_interrupt_check(struct job *job, const struct wait *wait, bool blocked)
{
    if (wait->now < wait->since + CHECK_PERIOD || wait->now < job->next_interrupt_check)
        return RDMA_SUCCESS;
    job->next_interrupt_check = wait->now + CHECK_PERIOD;
    int found = 0;
    MPI_Status status;
    if (job->context)
        TRY_MPI(job, MPI_Iprobe, MPI_ANY_SOURCE, TAG_INTERRUPTED, job->comm, &found, &status);
    if (found)
        return FAIL(job, RDMA_ERR_INTERRUPTED, "because of pid %d: a wait was interrupted",
                    status.MPI_SOURCE);
    if (!blocked || !hook.function || !hook.function(hook.data))
        return RDMA_SUCCESS;
    if (job->context)
        tell_others(job);
    if (job->nprocs > 1 && rdmai_mpi_has_world())
        (void)rdmai_mpi_at_finalize(end_job_in_finalize);
    return FAIL(job, RDMA_ERR_INTERRUPTED, "a wait was interrupted");
}
