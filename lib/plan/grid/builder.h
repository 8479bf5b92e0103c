/* Collects the copies of a grid plan. */
#ifndef RDMAI_PLAN_GRID_BUILDER_H
#define RDMAI_PLAN_GRID_BUILDER_H

#include "plan/grid/grid.h"

struct builder {
    const struct grid_spec *spec;
    struct grid_plan *plan;
    struct sparse_list sparse;
    struct buffer runs[RDMA_MAX_DIMS];

    /* Later copies may read what this many copies of each list write, so no box joins those. */
    size_t settled[LIST_COUNT];
};

/* Returns the offset of a field's cell at `at`, and sets the layouts of `count` cells from it. */
size_t rdmai_locate_box(const struct builder *builder, size_t index, const size_t *at,
                        const size_t *count, struct box_layouts *layouts);

/* Makes room for a box in the buffers of the endpoint for its pid. */
rdma_status_t rdmai_reserve_box(struct builder *builder, const struct box_layouts *layouts,
                                bool sending, struct box *box);

rdma_status_t rdmai_add_copy(struct builder *builder, enum list list, size_t field,
                             const struct box_layouts *layouts, struct box box);

/* Finds each box's endpoint and chooses each copy's loops, once all endpoints exist. */
void rdmai_finish_copies(struct grid_plan *plan);

struct widths {
    size_t lo[RDMA_MAX_DIMS];
    size_t hi[RDMA_MAX_DIMS];
};

bool rdmai_is_wrapped(const struct builder *builder, int index, int d);

/* Records a received box of `count` cells if any dimension is wrapped, leaving out the `first`
 * fastest dimensions. */
rdma_status_t rdmai_add_wrapped_box(struct builder *builder, int index, struct box box,
                                    const size_t *count, int first);

/* Adds the copies along a field's wrapped dimensions. `filled` has the widths of the ghosts that
 * other processes fill. */
rdma_status_t rdmai_wrap_field(struct builder *builder, int index, struct widths filled);

static inline rdma_status_t builder_no_memory(const struct builder *builder)
{
    return HALO_FAIL(&builder->plan->halo, RDMA_ERR_NO_MEMORY, "no memory for the plan's copies");
}

#endif
