/* Line plans: buffers swapped with two neighbours, in amounts given at each call.
 *
 * A link's buffer is a heading and then the fields. Where one process is both neighbours, the
 * fields for its start follow those for its end. */
#ifndef RDMAI_PLAN_LINE_H
#define RDMAI_PLAN_LINE_H

#include "plan/plan.h"

enum { START, END };

struct swap {
    int nfields;
    size_t size;
    const void *const *send[2];
    void *const *receive[2];
    rdma_status_t refusal; /* set by rdma_halo_refuse_swap, which has recorded its cause */
};

struct line_plan {
    rdma_halo_t halo;
    int pids[2];
    size_t endpoints[2];
    size_t capacity;

    /* Of the call that is running. */
    const struct swap *swap;
    rdma_status_t own;
    size_t total; /* the bytes for one side; 0 if the call is refused */
};

/* Lets a neighbour that passed other numbers be noticed. A refused call sends one too. */
struct heading {
    size_t nfields;
    size_t size;
    size_t refused;
    char rest_of_line[CACHE_LINE - 3 * sizeof(size_t)];
};

static inline bool has_side(const struct line_plan *plan, int side)
{
    return plan->pids[side] != MPI_PROC_NULL;
}

static inline bool has_one_neighbour(const struct line_plan *plan)
{
    return plan->pids[START] == plan->pids[END];
}

static inline size_t swap_length(const struct line_plan *plan)
{
    return sizeof(struct heading) + (has_one_neighbour(plan) ? 2 : 1) * plan->total;
}

/* Where a side's fields start in its link's buffer. */
static inline size_t fields_offset(const struct line_plan *plan, bool sending, int side)
{
    const bool second = has_one_neighbour(plan) && (side == END) == sending;
    return sizeof(struct heading) + (second ? plan->total : 0);
}

/* Numbers the call's buffers in the order of its arguments. */
static inline size_t buffer_number(const struct line_plan *plan, bool sending, int side, int field)
{
    return (size_t)(2 * !sending + side) * (size_t)plan->swap->nfields + (size_t)field;
}

#endif
