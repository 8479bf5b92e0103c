/* Ghosts along wrapped dimensions, which are periodic and have a single process.
 *
 * Their edges and corners are copies of ghosts that have arrived already. So no other process sends
 * them, and a few long copies do the work of many short ones.
 *
 * A reverse exchange folds every ghost by itself. So a plan that takes an operation also has pieces
 * for these ghosts, which it does not run forwards. */
#include "plan/grid/builder.h"

struct cell_range {
    size_t at[RDMA_MAX_DIMS];
    size_t count[RDMA_MAX_DIMS];
};

bool rdmai_is_wrapped(const struct builder *builder, int index, int d)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    return spec->grid.procs[d] == 1 && spec->grid.periodic[d] && !(spec->flags & RDMA_HALO_STAR) &&
           field->parity == RDMA_PARITY_ALL && is_exact(&builder->plan->arrays[index].precision) &&
           field->interior[d] >= max_size(field->lo[d], field->hi[d]);
}

rdma_status_t rdmai_add_wrapped_box(struct builder *builder, const struct plan_piece *piece,
                                    const size_t *count, int first)
{
    const int index = piece->target.array;
    const rdma_field_t *field = &builder->spec->fields[index];
    const int ndims = builder->spec->grid.ndims;
    struct wrapped_box wrapped = {.pid = piece->source.pid,
                                  .array = index,
                                  .offset = piece->target.offset,
                                  .packed = piece->packed,
                                  .naxes = ndims};
    bool wraps = false;
    size_t stride = field->elem_size;
    for (int rank = 0; rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        struct wrapped_axis *axis = &wrapped.axes[rank];
        *axis = (struct wrapped_axis){.count = count[d], .stride = stride};
        stride *= stored_extent(field, ndims, d);
        if (rank < first || !rdmai_is_wrapped(builder, index, d))
            continue;
        axis->lo = field->lo[d];
        axis->hi = field->hi[d];
        wraps |= axis->lo + axis->hi > 0;
    }
    if (!wraps)
        return RDMA_SUCCESS;
    if (!buffer_reserve(&builder->plan->wrapped_boxes, sizeof wrapped))
        return no_memory_for_copies(builder->plan);
    *BUFFER_PUSH(&builder->plan->wrapped_boxes, struct wrapped_box) = wrapped;
    return RDMA_SUCCESS;
}

/* Adds the copies into both sides' ghosts along `d`, over `range` in the other dimensions. */
static rdma_status_t wrap(struct builder *builder, int index, int d, enum copy_list list,
                          struct cell_range range)
{
    const rdma_field_t *field = &builder->spec->fields[index];
    /* This mapping is its own inverse, so it also gives a dimension's rank. */
    const int rank = dimension_by_speed(field, builder->spec->grid.ndims, d);
    for (int high = 0; high < 2; high++) {
        struct plan_piece piece = {0};
        range.count[d] = high ? field->hi[d] : field->lo[d];
        bool empty = false;
        for (int e = 0; e < builder->spec->grid.ndims; e++)
            empty |= range.count[e] == 0;
        if (empty)
            continue;
        range.at[d] = high ? field->lo[d] + field->interior[d] : 0;
        piece.target = rdmai_locate_box(builder, index, range.at, range.count);
        range.at[d] = high ? field->lo[d] : field->interior[d];
        piece.source = rdmai_locate_box(builder, index, range.at, range.count);
        TRY(rdmai_strided_add_wrap(builder->plan, list, &piece));
        if (list == LIST_FACES)
            TRY(rdmai_add_wrapped_box(builder, &piece, range.count, rank + 1));
    }
    return RDMA_SUCCESS;
}

/* The copy for LIST_WRAPS spans the interior and all ghosts that are filled so far. The loop cuts
 * off the other dimensions' ghosts for LIST_EDGES, and what remains is the copy for LIST_FACES. */
static rdma_status_t wrap_dimension(struct builder *builder, int index, int d,
                                    const struct widths *filled)
{
    const rdma_field_t *field = &builder->spec->fields[index];
    const int ndims = builder->spec->grid.ndims;
    struct cell_range rest = {0};
    for (int e = 0; e < ndims; e++) {
        rest.at[e] = field->lo[e] - filled->lo[e];
        rest.count[e] = filled->lo[e] + field->interior[e] + filled->hi[e];
    }
    TRY(wrap(builder, index, d, LIST_WRAPS, rest));
    for (int rank = ndims; rank-- > 0;) {
        const int e = dimension_by_speed(field, ndims, rank);
        rest.count[e] = filled->lo[e];
        if (e != d)
            TRY(wrap(builder, index, d, LIST_EDGES, rest));
        rest.at[e] = field->lo[e] + field->interior[e];
        rest.count[e] = filled->hi[e];
        if (e != d)
            TRY(wrap(builder, index, d, LIST_EDGES, rest));
        rest.at[e] = field->lo[e];
        rest.count[e] = field->interior[e];
    }
    return wrap(builder, index, d, LIST_FACES, rest);
}

rdma_status_t rdmai_wrap_field(struct builder *builder, int index, struct widths filled)
{
    const rdma_field_t *field = &builder->spec->fields[index];
    const int ndims = builder->spec->grid.ndims;
    for (int rank = 0; rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        if (!rdmai_is_wrapped(builder, index, d))
            continue;
        struct strided_plan *plan = builder->plan;
        plan->settled[LIST_WRAPS] = BUFFER_COUNT(&plan->lists[LIST_WRAPS], struct copy);
        plan->settled[LIST_EDGES] = BUFFER_COUNT(&plan->lists[LIST_EDGES], struct copy);
        TRY(wrap_dimension(builder, index, d, &filled));
        filled.lo[d] = field->lo[d];
        filled.hi[d] = field->hi[d];
    }
    return RDMA_SUCCESS;
}
