/* Sums over the cells that each point has in one array. The bits are those of RDMA_OP_SUM, taken
 * over the cells in the order listed. */
#ifndef RDMAI_LAYOUT_POINT_SUMS_H
#define RDMAI_LAYOUT_POINT_SUMS_H

#include "util/common.h"

/* Runs of points, all alike so that the processor predicts the loops. In a run of `length` points,
 * each cell of a point follows the same cell of the point before. */
struct point_group {
    uint32_t nruns, length;
    uint32_t copies; /* the cells of a point */
};

struct point_groups {
    const struct point_group *items;
    size_t count;

    /* For the first point of each run, the indices of its cells. Its index in the message follows
     * them, unless the task is SUM_ALONE. */
    const uint32_t *cells;
};

enum sum_task {
    SUM_ALONE,       /* each cell gets the sum */
    SUM_TO_MESSAGE,  /* only the message does, and there a NaN may have any bits */
    SUM_WITH_MESSAGE /* each cell gets the sum plus what the message has */
};

/* A cell has `size` bytes. */
typedef void (*point_sum_t)(const struct point_groups *groups, enum sum_task task, size_t size,
                            char *array, char *message);

/* NULL unless the type is real or complex, and the processor has the loops' instructions. */
point_sum_t rdmai_point_sum(rdma_type_t type);

#endif
