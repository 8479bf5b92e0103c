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

/* `cells` has the indices of the first point of each run. A cell has `size` bytes. */
typedef void (*point_sum_t)(const struct point_group *group, const uint32_t *cells, size_t size,
                            char *array);

/* NULL unless the type is real or complex. */
point_sum_t rdmai_point_sum(rdma_type_t type);

#endif
