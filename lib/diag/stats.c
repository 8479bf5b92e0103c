#include "diag/stats.h"

void rdmai_stats_clear(struct stats *stats, int nprocs)
{
    memset(stats->value, 0, sizeof stats->value);
    memset(stats->blame, 0, (size_t)nprocs * sizeof *stats->blame);
    stats->value[RDMA_STAT_SLOWEST_PID] = -1;
}

void rdmai_stats_wait(struct stats *stats, int pid, int64_t nanoseconds)
{
    stats->value[RDMA_STAT_WAIT_NS] += nanoseconds;
    if (pid < 0)
        return;
    stats->blame[pid] += nanoseconds;
    if (stats->blame[pid] > stats->value[RDMA_STAT_SLOWEST_NS]) {
        stats->value[RDMA_STAT_SLOWEST_PID] = pid;
        stats->value[RDMA_STAT_SLOWEST_NS] = stats->blame[pid];
    }
}

void rdmai_stats_superstep(struct stats *stats, int64_t sent, int64_t received)
{
    const int64_t h = sent > received ? sent : received;
    stats->value[RDMA_STAT_SUPERSTEPS]++;
    stats->value[RDMA_STAT_SENT] += sent;
    stats->value[RDMA_STAT_RECEIVED] += received;
    stats->value[RDMA_STAT_H_SUM] += h;
    if (h > stats->value[RDMA_STAT_H_MAX])
        stats->value[RDMA_STAT_H_MAX] = h;
}
