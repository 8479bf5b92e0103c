/* A grid plan, and the steps that build it.
 *
 * 1. Each process checks its own arguments (spec.c).
 * 2. It compares them with the others', and learns the sizes of the blocks that its ghosts reach
 *    (survey.c).
 * 3. It cuts its ghosts into boxes that have one owner each, and sends each owner a request for
 *    its boxes (setup.c).
 *
 * Both ends then hold the same pieces, which plan/strided runs. */
#ifndef RDMAI_PLAN_GRID_GRID_H
#define RDMAI_PLAN_GRID_GRID_H

#include "plan/strided/strided.h"

/* What the caller described, with defaults filled in and unused members zero. */
struct grid_spec {
    rdma_t *ctx;
    rdma_grid_t grid;
    unsigned flags;
    int nfields;
    rdma_field_t *fields;
    int coords[RDMA_MAX_DIMS];

    /* For each dimension, each field's interior extent at each coordinate. Only the coordinates
     * that the ghosts reach are filled in, or all of them if a field has a parity. */
    size_t *blocks[RDMA_MAX_DIMS];
};

/* Checks the arguments on this process. Call rdmai_grid_spec_free even if this fails. */
rdma_status_t rdmai_grid_spec_read(struct grid_spec *spec, const rdma_grid_t *grid, int nfields,
                                   const rdma_field_t *fields, unsigned flags);
void rdmai_grid_spec_free(struct grid_spec *spec);

/* Checks `ndims` and `procs`, where a 0 is allowed if `open`. */
rdma_status_t rdmai_grid_check(rdma_t *ctx, const rdma_grid_t *grid, bool open);

/* Collective. Compares the processes' specs, and fills in `blocks`. */
rdma_status_t rdmai_survey(struct grid_spec *spec);

static inline size_t block_at(const struct grid_spec *spec, int field, int d, int coord)
{
    return spec->blocks[d][(size_t)coord * (size_t)spec->nfields + (size_t)field];
}

static inline int pid_at(const rdma_grid_t *grid, const int *coords)
{
    int pid = 0;
    for (int d = 0; d < grid->ndims; d++)
        pid = pid * grid->procs[d] + coords[d];
    return pid;
}

static inline void coords_of(const rdma_grid_t *grid, int pid, int *coords)
{
    for (int d = grid->ndims; d-- > 0; pid /= grid->procs[d])
        coords[d] = pid % grid->procs[d];
}

/* The coordinate after `coord` in `direction` (1 or -1), or -1 past an edge. */
static inline int next_coord(const rdma_grid_t *grid, int d, int coord, int direction)
{
    const int next = coord + direction;
    if (next >= 0 && next < grid->procs[d])
        return next;
    return grid->periodic[d] ? next - direction * grid->procs[d] : -1;
}

/* The dimension that is `rank`th fastest in memory. */
static inline int dimension_by_speed(const rdma_field_t *field, int ndims, int rank)
{
    return field->order == RDMA_ORDER_FORTRAN ? rank : ndims - 1 - rank;
}

/* The dimension along which a compact field is stored at half length, or -1. */
static inline int halved_dimension(const rdma_field_t *field, int ndims)
{
    for (int rank = 0; field->compact && rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        if (field->parity_dims >> d & 1)
            return d;
    }
    return -1;
}

static inline size_t stored_extent(const rdma_field_t *field, int ndims, int d)
{
    const size_t cells = field->lo[d] + field->interior[d] + field->hi[d];
    return field->padding_lo[d] + (d == halved_dimension(field, ndims) ? (cells + 1) / 2 : cells) +
           field->padding[d];
}

#endif
