/* A grid plan, and the steps that build it.
 *
 * 1. Each process checks its own arguments (spec.c).
 * 2. It compares them with the others', and learns the sizes of the blocks that its ghosts reach
 *    (survey.c).
 * 3. It cuts its ghosts into boxes that have one owner each, and sends each owner a request for
 *    its boxes (setup.c).
 *
 * Both ends then hold lists of strided copies, which every exchange runs (grid.c, device.c). */
#ifndef RDMAI_PLAN_GRID_GRID_H
#define RDMAI_PLAN_GRID_GRID_H

#include "layout/copy.h"
#include "layout/precision.h"
#include "plan/plan.h"
#include "util/tuner.h"

/* Where a box of cells lies. */
struct box {
    int pid;         /* at the other end */
    size_t endpoint; /* for that pid */
    size_t packed;   /* the box's offset in the endpoint's buffers */
    size_t source;   /* the offset in the array of the interior cells that are sent */
    size_t ghost;    /* the offset in the array of the ghosts that are written */
};

/* How a box's cells lie in the array, and in an endpoint's buffer. */
struct box_layouts {
    struct layout array, packed;
    size_t packed_size;
};

enum direction { TO_BUFFER, FROM_BUFFER, WITHIN_ARRAY, DIRECTIONS };

/* One box, or two with the same layouts that one loop copies together. */
struct copy {
    int field;
    int nboxes;
    struct box boxes[2];           /* a single box is there twice */
    copy_loop_t loops[DIRECTIONS]; /* NULL unless the field's precision is exact */
    copy_loop_t pack_past_cache;   /* the same as loops[TO_BUFFER] where that does not suit */
    struct box_layouts layouts;
};

struct grid_field {
    struct precision precision;
    size_t size; /* of the array */
};

/* One dimension of a wrapped box. `lo` and `hi` are 0 unless the dimension is wrapped. */
struct axis {
    size_t count;
    size_t stride; /* in the array */
    size_t lo, hi;
};

/* A received box, parts of which also belong in the ghosts of wrapped dimensions. The host copies
 * those parts within the array. A device unpacks them from the inbox a second time, because one
 * launch cannot read ghosts that it has yet to write. */
struct wrapped_box {
    int field;
    struct box box;
    int naxes;
    struct axis axes[RDMA_MAX_DIMS]; /* the fastest first, whose stride is the size of a cell */
};

/* A wrapped dimension is a periodic one with a single process. The process requests no ghosts along
 * it, and fills them from its own array once the other ghosts have arrived (wrap.c).
 * rdma_halo_exchange does that with LIST_WRAPS. A split exchange uses LIST_FACES and LIST_EDGES
 * instead, because rdma_halo_begin must read the interior. */
enum list {
    LIST_PACKS,   /* to other processes */
    LIST_UNPACKS, /* from other processes */
    LIST_LOCALS,  /* from the process to itself */
    LIST_WRAPS,   /* all ghosts of each wrapped dimension in turn */
    LIST_FACES,   /* those of them that are copies of the interior */
    LIST_EDGES,   /* those of them that are copies of other ghosts */
    LIST_COUNT
};

struct grid_plan {
    rdma_halo_t halo;
    int nfields;
    struct grid_field *fields;
    struct buffer lists[LIST_COUNT]; /* of copies */
    struct buffer wrapped_boxes;
    struct grid_launch *launches; /* on a device */
    bool tuned;                   /* whether some copy can pack past the cache */
    struct tuner tuner;           /* its method true packs past the cache */
};

extern const struct halo_kind rdmai_grid_kind;
extern const struct tuner_rules rdmai_past_cache_rules;

/* The kind's hooks in device.c. */
rdma_status_t rdmai_grid_prepare(rdma_halo_t *halo);
rdma_status_t rdmai_grid_launch(rdma_halo_t *halo, bool packing);
rdma_status_t rdmai_grid_mirror(rdma_halo_t *halo, enum mirror_point point);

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
    return (d == halved_dimension(field, ndims) ? (cells + 1) / 2 : cells) + field->padding[d];
}

#endif
