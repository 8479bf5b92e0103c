/* Which way a trial's bytes really went, according to the library's counters. */
#ifndef INFO_PATHS_H
#define INFO_PATHS_H

#include <rdma.h>

struct counters {
    int64_t value[RDMA_STAT_KERNELS + 1];
};

/* The context is counting. */
struct counters read_counters(const rdma_t *ctx);

/* The path that has taken the most bytes since `before`, in the words of RDMA_STATS. */
const char *path_since(const rdma_t *ctx, const struct counters *before);

#endif
