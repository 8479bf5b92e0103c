/* A grid plan, and the steps that build it.
 *
 * After a survey of the blocks along its grid lines, each process cuts its ghosts into boxes that
 * have one owner, and asks the owners for them. Both ends then hold lists of strided copies. */
#ifndef RDMAI_PLAN_GRID_GRID_H
#define RDMAI_PLAN_GRID_GRID_H

#include "layout/bypass.h"
#include "plan/plan.h"

struct box {
    int pid;
    size_t endpoint;
    size_t packed; /* offsets in the link's buffers, ... */
    size_t source; /* ... of the interior cells in the array, ... */
    size_t ghost;  /* ... and of the ghosts */
};

struct copy {
    int field;
    bool twins;
    struct box boxes[2]; /* the same twice, without twins */
    struct routine routines[WITHIN_ARRAY + 1];
    struct routine past_cache; /* TO_BUFFER past the cache, if that suits */
    struct shape shape;
};

struct grid_field {
    struct wire wire;
    bool used;
    size_t size; /* of the array */
    char *data;  /* of the exchange in flight; NULL if a kernel has the array */
};

/* One dimension of an arrival. Unless it wraps, `lo` and `hi` are 0. */
struct axis {
    size_t count;
    size_t stride; /* in the array */
    size_t lo, hi;
};

/* A box in an inbox, parts of which also belong in the ghosts of wrapped dimensions. A device
 * unpacks those from there, as one launch cannot copy ghosts that it has yet to write. */
struct arrival {
    int field;
    struct box box;
    int naxes;
    struct axis axes[RDMA_MAX_DIMS]; /* the fastest first */
};

/* A wrapped dimension is a periodic one with a single process. No ghost along it is ordered from
 * anyone: the array wraps round by itself, once the other ghosts are in. */
enum list {
    LIST_PACKS,   /* to other processes */
    LIST_UNPACKS, /* from them */
    LIST_LOCALS,  /* from the process to itself */
    LIST_SWEEPS,  /* in a whole exchange: all ghosts of each wrapped dimension in turn */
    LIST_FACES,   /* otherwise: those of them that copy the interior, which begin must read, ... */
    LIST_EDGES,   /* ... and those that copy other ghosts */
    LIST_COUNT
};

struct grid_plan {
    rdma_halo_t halo;
    int nfields;
    struct grid_field *fields;
    struct buffer lists[LIST_COUNT]; /* of copies */
    struct buffer arrivals;
    struct grid_launch *launches; /* on a device */
    bool may_bypass;
    struct bypass_choice bypass;
};

extern const struct halo_kind rdmai_grid_kind;

/* What the caller described, with defaults filled in and unused members zero. */
struct grid_spec {
    rdma_t *ctx;
    rdma_grid_t grid;
    unsigned flags;
    int nfields;
    rdma_field_t *fields;
    int coords[RDMA_MAX_DIMS];

    /* For each dimension, the interior of each field at each coordinate: all that the ghosts reach,
     * or all of them if a field has a parity. */
    size_t *blocks[RDMA_MAX_DIMS];
};

/* Checks the arguments on this process. The layout needs rdmai_layout_free even if it fails. */
rdma_status_t rdmai_grid_spec_read(struct grid_spec *spec, const rdma_grid_t *grid, int nfields,
                                   const rdma_field_t *fields, unsigned flags);
void rdmai_grid_spec_free(struct grid_spec *spec);

/* Checks `ndims` and `procs`, where a 0 is allowed if `open`. */
rdma_status_t rdmai_grid_check(rdma_t *ctx, const rdma_grid_t *grid, bool open);

/* Collective. Compares the layouts and fills in `blocks`. */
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
    return (d == halved_dimension(field, ndims) ? (cells + 1) / 2 : cells) + field->padding[d];
}

#endif
