#include "job/wait.h"

#include "job/interrupt.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* A yield is much cheaper than a turn of MPI's progress engine, and usually enough. But Linux
 * yields only within a scheduling group, and MPICH's launcher gives each process its own. Where
 * there are more processes than cores, each check therefore also sleeps. */
#define YIELDS_PER_CHECK 8U

int64_t rdmai_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

double rdmai_seconds(void)
{
    return 1e-9 * (double)rdmai_nanoseconds();
}

static _Atomic(wait_hook_t) other_work;

rdma_status_t rdmai_waits_open(struct job *job, rdma_t *context, wait_hook_t hook)
{
    /* No process sends itself this tag, so a test of the receive always runs MPI's progress. */
    TRY_MPI(job, MPI_Irecv, NULL, 0, MPI_BYTE, job->pid, TAG_INTERRUPTED, job->comm, &job->idle);
    job->context = context;
    atomic_store_explicit(&other_work, hook, memory_order_relaxed);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_waits_close(struct job *job)
{
    job->context = NULL;
    TRY_MPI(job, MPI_Cancel, &job->idle);
    return CALL_MPI(job, MPI_Wait, &job->idle, MPI_STATUS_IGNORE);
}

static rdma_status_t do_other_work(struct job *job, struct wait *wait, bool *progress)
{
    /* Relaxed: the hook only ever gets one value, and a thread with other work has seen it. */
    const wait_hook_t hook = atomic_load_explicit(&other_work, memory_order_relaxed);
    if (hook)
        TRY(hook(job, wait, progress));
    if (*progress)
        restart_wait(wait);
    return RDMA_SUCCESS;
}

static rdma_status_t check_deadline(struct job *job, struct wait *wait, int awaited)
{
    const double timeout = job->settings.value[SETTING_TIMEOUT];
    wait->now = rdmai_seconds();
    if (wait->since == 0)
        wait->since = wait->now;
    if (timeout == 0 || wait->now <= wait->since + timeout)
        return RDMA_SUCCESS;
    if (awaited == AWAITED_DEVICE)
        return FAIL(job, RDMA_ERR_TIMEOUT, "waited %g s (RDMA_TIMEOUT) for the device", timeout);
    if (awaited == UNKNOWN_PID)
        return FAIL(job, RDMA_ERR_TIMEOUT, "waited %g s (RDMA_TIMEOUT) for the other processes",
                    timeout);
    return FAIL(job, RDMA_ERR_TIMEOUT, "waited %g s (RDMA_TIMEOUT) for pid %d", timeout, awaited);
}

/* What a wait does now and then. Testing the idle receive drives MPI's progress, for the caller's
 * own messages too. MPI_Iprobe would not do that on Open MPI's PSM2. */
static rdma_status_t check(struct job *job, struct wait *wait, int awaited, bool blocked)
{
    int done = 0;
    if (job->context)
        TRY_MPI(job, MPI_Test, &job->idle, &done, MPI_STATUS_IGNORE);
    TRY(check_deadline(job, wait, awaited));
    return rdmai_interrupt_check(job, wait, blocked);
}

void rdmai_name_missing(struct job *job, pid_test_t is_missing, void *data)
{
    const struct pid_list missing = rdmai_list_pids(job->nprocs, is_missing, data);
    if (missing.count > 0)
        rdmai_set_cause(job, "waited %g s (RDMA_TIMEOUT) for %s",
                        job->settings.value[SETTING_TIMEOUT], missing.text);
}

rdma_status_t rdmai_wait_slowly(struct job *job, struct wait *wait, int awaited)
{
    bool progress = false;
    TRY(do_other_work(job, wait, &progress));
    if (progress) {
        wait->polls = job->spins;
        return RDMA_SUCCESS;
    }
    if (++wait->polls < job->spins + YIELDS_PER_CHECK) {
        sched_yield();
        return RDMA_SUCCESS;
    }
    wait->polls = job->spins;
    if (job->crowded)
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    return check(job, wait, awaited, true);
}

rdma_status_t rdmai_poll_missed(struct job *job, struct wait *wait, int awaited)
{
    bool progress = false;
    TRY(do_other_work(job, wait, &progress));
    if (job->crowded)
        sched_yield();
    return check(job, wait, awaited, false);
}

void rdmai_sleep_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

rdma_status_t rdmai_complete_as(struct job *job, MPI_Request *request, struct wait wait)
{
    for (;;) {
        int done = 0;
        TRY_MPI(job, MPI_Test, request, &done, MPI_STATUS_IGNORE);
        if (done)
            return RDMA_SUCCESS;
        TRY(keep_waiting(job, &wait, UNKNOWN_PID));
    }
}

rdma_status_t rdmai_complete(struct job *job, MPI_Request *request)
{
    return rdmai_complete_as(job, request, (struct wait){0});
}

rdma_status_t rdmai_barrier(struct job *job, MPI_Comm comm)
{
    MPI_Request request;
    TRY_MPI(job, MPI_Ibarrier, comm, &request);
    return rdmai_complete(job, &request);
}

rdma_status_t rdmai_allreduce(struct job *job, MPI_Comm comm, int64_t *values, int count, MPI_Op op)
{
    MPI_Request request;
    const size_t size = (size_t)count * sizeof *values;
    memcpy(job->reducing, values, size);
    TRY_MPI(job, MPI_Iallreduce, MPI_IN_PLACE, job->reducing, count, MPI_INT64_T, op, comm,
            &request);
    TRY(rdmai_complete(job, &request));
    memcpy(values, job->reducing, size);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_all(struct job *job, MPI_Comm comm, bool *holds)
{
    int64_t value = *holds;
    TRY(rdmai_allreduce(job, comm, &value, 1, MPI_MIN));
    *holds = *holds && value;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_allgather(struct job *job, MPI_Comm comm, void *items, size_t size)
{
    MPI_Request request;
    TRY_MPI(job, MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, items, (int)size, MPI_BYTE, comm,
            &request);
    return rdmai_complete(job, &request);
}

rdma_status_t rdmai_cause_post(struct job *job, int culprit, char cause[CAUSE_MAX],
                               MPI_Request *request)
{
    return CALL_MPI(job, MPI_Ibcast, cause, CAUSE_MAX, MPI_CHAR, culprit, job->comm, request);
}

void rdmai_cause_adopt(struct job *job, int culprit, const char *cause)
{
    if (culprit == job->pid)
        rdmai_set_cause(job, "%s", cause);
    else
        rdmai_set_cause(job, "because of pid %d: %s", culprit, cause);
}

rdma_status_t rdmai_share_cause(struct job *job, int culprit)
{
    MPI_Request request;
    TRY(rdmai_cause_post(job, culprit, job->cause, &request));
    TRY(rdmai_complete(job, &request));
    rdmai_cause_adopt(job, culprit, job->cause);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_share_status(struct job *job, rdma_status_t status)
{
    if (is_final(status))
        return status;
    int64_t first = status ? (int64_t)job->pid << 8 | status : INT64_MAX;
    TRY(rdmai_allreduce(job, job->comm, &first, 1, MPI_MIN));
    if (first == INT64_MAX)
        return status;

    TRY(rdmai_share_cause(job, (int)(first >> 8)));
    return (rdma_status_t)(first & 0xff);
}
