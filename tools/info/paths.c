#include "paths.h"

struct counters read_counters(const rdma_t *ctx)
{
    struct counters now = {{0}};
    for (rdma_stat_t stat = 0; stat <= RDMA_STAT_KERNELS; stat++)
        rdma_stats_get(ctx, stat, &now.value[stat]);
    return now;
}

/* A path comes after the one whose counter includes it, and wins if it has most of those bytes. */
const char *path_since(const rdma_t *ctx, const struct counters *before)
{
    static const struct {
        rdma_stat_t stat;
        const char *name;
    } paths[] = {{RDMA_STAT_DIRECT, "direct"},           {RDMA_STAT_DEVICE_IPC, "device IPC"},
                 {RDMA_STAT_STAGED, "staged"},           {RDMA_STAT_BOUNCED, "bounced"},
                 {RDMA_STAT_HOST_PACKED, "host packed"}, {RDMA_STAT_WINDOW, "window"},
                 {RDMA_STAT_MPI_MESSAGE, "message"},     {RDMA_STAT_DEVICE_MPI, "device MPI"}};
    const struct counters now = read_counters(ctx);
    const char *name = "nothing was counted";
    int64_t most = 0;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const int64_t bytes = now.value[paths[i].stat] - before->value[paths[i].stat];
        if (bytes > most / 2) {
            name = paths[i].name;
            most = bytes;
        }
    }
    return name;
}
