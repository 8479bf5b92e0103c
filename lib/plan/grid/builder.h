/* Collects the pieces of a grid plan. */
#ifndef RDMAI_PLAN_GRID_BUILDER_H
#define RDMAI_PLAN_GRID_BUILDER_H

#include "plan/grid/grid.h"

struct builder {
    const struct grid_spec *spec;
    struct strided_plan *plan;
    struct sparse_list sparse;
    struct buffer runs[RDMA_MAX_DIMS];
};

/* Where a field has the cells from `at` on, which counts from its first low ghost. */
struct piece_end rdmai_locate_box(const struct builder *builder, int index, const size_t *at,
                                  const size_t *count);

struct widths {
    size_t lo[RDMA_MAX_DIMS];
    size_t hi[RDMA_MAX_DIMS];
};

bool rdmai_is_wrapped(const struct builder *builder, int index, int d);

/* Records a received box of `count` cells if any dimension is wrapped, leaving out the `first`
 * fastest dimensions. */
rdma_status_t rdmai_add_wrapped_box(struct builder *builder, const struct plan_piece *piece,
                                    const size_t *count, int first);

/* Adds the copies along a field's wrapped dimensions. `filled` has the widths of the ghosts that
 * other processes fill. */
rdma_status_t rdmai_wrap_field(struct builder *builder, int index, struct widths filled);

#endif
