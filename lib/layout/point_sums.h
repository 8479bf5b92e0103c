/* Sums in place over points whose cells all lie in one array: each cell gets the sum of its
 * point's. The bits are those of RDMA_OP_SUM, taken over the cells in the order listed. */
#ifndef RDMAI_LAYOUT_POINT_SUMS_H
#define RDMAI_LAYOUT_POINT_SUMS_H

#include "util/common.h"

/* Runs of points, all alike so that the processor predicts the loops. In a run of `length` points,
 * each cell of a point follows the same cell of the point before. */
struct point_group {
    uint32_t nruns, length;
    uint32_t copies; /* the cells of a point */
};

/* Arrays that take each run in turn. That reads the indices once, and lets the arrays' cache misses
 * overlap. A cell has `size` bytes. */
#define SUMMED_ARRAYS_MAX 3
struct summed_arrays {
    char *items[SUMMED_ARRAYS_MAX];
    size_t count, size;
};

struct point_groups {
    const struct point_group *items;
    size_t count;
    const uint32_t *cells; /* the indices of the first point of each run */
};

typedef void (*point_sum_t)(const struct point_groups *groups, const struct summed_arrays *arrays);

/* NULL unless the type is real or complex, and the processor has the loops' instructions. */
point_sum_t rdmai_point_sum(rdma_type_t type);

#endif
