/* What the files that construct a box plan share. */
#ifndef RDMAI_PLAN_BOX_BOX_H
#define RDMAI_PLAN_BOX_BOX_H

#include "plan/plan.h"

/* An array or a box has fewer bytes than this, so that sums of a few offsets cannot overflow. */
#define BOX_SIZE_LIMIT ((size_t)1 << 60)

static inline rdma_status_t check_ndims(struct job *job, int ndims)
{
    return ndims >= 1 && ndims <= RDMA_MAX_DIMS
               ? RDMA_SUCCESS
               : FAIL(job, RDMA_ERR_ARGUMENT, "ndims is %d, not 1 to %d", ndims, RDMA_MAX_DIMS);
}

#endif
