/* What RDMA_STATS prints. */
#include "diag/diag.h"
#include "diag/neighbours.h"
#include "job/wait.h"

#include <inttypes.h>
#include <stdio.h>

#define NS_PER_S 1e9

struct summary {
    int64_t sum[STAT_COUNT];
    int64_t most[STAT_COUNT];
    int64_t least_wait;
    int slowest; /* the process that the others wait for is the one that waits least itself */
};

static rdma_status_t gather(const int64_t *counters, struct job *job, struct summary *summary)
{
    _Static_assert(STAT_COUNT <= REDUCE_MAX, "one reduction takes all counters");
    memcpy(summary->sum, counters, sizeof summary->sum);
    memcpy(summary->most, counters, sizeof summary->most);
    summary->least_wait = counters[RDMA_STAT_WAIT_NS];
    TRY(rdmai_allreduce(job, job->comm, summary->sum, STAT_COUNT, MPI_SUM));
    TRY(rdmai_allreduce(job, job->comm, summary->most, STAT_COUNT, MPI_MAX));
    TRY(rdmai_allreduce(job, job->comm, &summary->least_wait, 1, MPI_MIN));
    int64_t pid = summary->least_wait == counters[RDMA_STAT_WAIT_NS] ? job->pid : job->nprocs;
    TRY(rdmai_allreduce(job, job->comm, &pid, 1, MPI_MIN));
    summary->slowest = (int)pid;
    return RDMA_SUCCESS;
}

static void describe(FILE *out, const struct summary *summary, int nprocs)
{
    const int64_t *sum = summary->sum;
    const int64_t *most = summary->most;
    const int64_t steps = most[RDMA_STAT_SUPERSTEPS];
    fprintf(out, "rdma stats: processes %d, supersteps %" PRId64 ", halo exchanges %" PRId64 "\n",
            nprocs, steps, most[RDMA_STAT_EXCHANGES]);
    if (most[RDMA_STAT_COLLECTIVES] + sum[RDMA_STAT_ATOMICS] > 0)
        fprintf(out, "rdma stats: collectives %" PRId64 ", atomics %" PRId64 "\n",
                most[RDMA_STAT_COLLECTIVES], sum[RDMA_STAT_ATOMICS]);
    fprintf(out,
            "rdma stats: h-relation in bytes: largest %" PRId64 ", mean %" PRId64
            " on the busiest process\n",
            most[RDMA_STAT_H_MAX], steps > 0 ? most[RDMA_STAT_H_SUM] / steps : 0);
    fprintf(out,
            "rdma stats: bytes by path: direct %" PRId64 ", staged %" PRId64 ", window %" PRId64
            ", message %" PRId64 "\n",
            sum[RDMA_STAT_DIRECT], sum[RDMA_STAT_STAGED], sum[RDMA_STAT_WINDOW],
            sum[RDMA_STAT_MPI_MESSAGE]);
    const int64_t on_devices = sum[RDMA_STAT_DEVICE_IPC] + sum[RDMA_STAT_DEVICE_MPI] +
                               sum[RDMA_STAT_BOUNCED] + sum[RDMA_STAT_KERNELS];
    if (on_devices > 0)
        fprintf(out,
                "rdma stats: of those, on devices: device IPC %" PRId64 ", device MPI %" PRId64
                ", bounced %" PRId64 " (host packed %" PRId64 "); kernels %" PRId64 "\n",
                sum[RDMA_STAT_DEVICE_IPC], sum[RDMA_STAT_DEVICE_MPI], sum[RDMA_STAT_BOUNCED],
                sum[RDMA_STAT_HOST_PACKED], sum[RDMA_STAT_KERNELS]);
    if (nprocs > 1)
        fprintf(out,
                "rdma stats: waiting: mean %.6f s, most %.6f s; the slowest is pid %d, which "
                "waited %.6f s\n",
                (double)sum[RDMA_STAT_WAIT_NS] / NS_PER_S / nprocs,
                (double)most[RDMA_STAT_WAIT_NS] / NS_PER_S, summary->slowest,
                (double)summary->least_wait / NS_PER_S);
    if (sum[RDMA_STAT_CHECK_ERRORS] + sum[RDMA_STAT_CHECK_WARNINGS] > 0)
        fprintf(out, "rdma stats: RDMA_CHECK: errors %" PRId64 ", warnings %" PRId64 "\n",
                sum[RDMA_STAT_CHECK_ERRORS], sum[RDMA_STAT_CHECK_WARNINGS]);
}

rdma_status_t rdmai_stats_print(const struct diag *diag)
{
    struct job *job = diag->job;
    int64_t counters[STAT_COUNT];
    struct summary summary;
    for (rdma_stat_t counter = 0; counter < STAT_COUNT; counter++)
        counters[counter] = rdmai_diag_counter(diag, counter);
    TRY(gather(counters, job, &summary));
    if (job->pid == 0)
        describe(stderr, &summary, job->nprocs);
    return rdmai_neighbours_print(diag->neighbours, job);
}
