/* The module's type(rdma_halo_t): a plan, with what is needed to check the arrays given to it. */
#ifndef RDMAI_FORTRAN_PLAN_H
#define RDMAI_FORTRAN_PLAN_H

#include "fortran/binding.h"

/* The most arrays that are arguments of one exchange. More come as a list of addresses. */
#define ARRAYS_MAX 8

/* The array that a plan expects. For an index plan, `extents[0]` is the bytes of a cell and `rank`
 * is the rank of the ids. */
struct expected {
    size_t size;
    size_t extents[RDMA_MAX_DIMS];
    int rank;    /* of `extents`, or 0 if only the size is known */
    int type;    /* an rdma_type_t; RDMA_TYPE_BYTE takes any */
    int indexed; /* whether the plan is an index plan, which takes longer arrays too */
};

/* It owns no memory, as rdma_finalize destroys plans without telling the binding. */
struct plan_handle {
    rdma_halo_t *halo;
    rdma_t *ctx;
    int narrays;
    int nfaces;
    struct expected arrays[ARRAYS_MAX];
};

_Static_assert(sizeof(struct plan_handle) <= 75 * sizeof(int64_t),
               "rdma_halo_t in types.fi has room");

/* Where a call on the plan leaves its message. */
static inline rdma_t *context_of(const struct plan_handle *plan)
{
    return plan->halo ? plan->ctx : NULL;
}

#endif
