#include "plan/grid/builder.h"

/* A twin is looked for among this many earlier copies: the faces, edges and corners of a 4D box. */
#define TWIN_REACH 81

size_t rdmai_locate_box(const struct builder *builder, size_t index, const size_t *at,
                        const size_t *count, struct shape *shape)
{
    const rdma_field_t *field = &builder->spec->fields[index];
    const int ndims = builder->spec->grid.ndims;
    size_t counts[RDMA_MAX_DIMS];
    size_t strides[RDMA_MAX_DIMS];
    size_t stride = field->elem_size;
    size_t offset = 0;
    for (int rank = 0; rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        const bool halved = d == halved_dimension(field, ndims);
        offset += (halved ? at[d] / 2 : at[d]) * stride;
        counts[rank] = count[d];
        strides[rank] = field->parity_dims >> d & 1 && !halved ? 2 * stride : stride;
        stride *= stored_extent(field, ndims, d);
    }
    *shape = rdmai_shape_of(&builder->plan->fields[index].wire, ndims, counts, strides);
    return offset;
}

rdma_status_t rdmai_reserve_box(struct builder *builder, const struct shape *shape, bool sending,
                                struct box *box)
{
    const size_t top = shape->levels - 1;
    return rdmai_channel_reserve(
        builder->spec->ctx, &builder->plan->halo.channel, box->pid, sending,
        round_up(shape->packed_stride[top] * shape->count[top], 16), &box->packed);
}

rdma_status_t rdmai_add_copy(struct builder *builder, enum list list, size_t field,
                             const struct shape *shape, struct box box)
{
    struct grid_field *use = &builder->plan->fields[field];
    struct buffer *copies = &builder->plan->lists[list];
    const size_t count = BUFFER_COUNT(copies, struct copy);
    use->used = true;
    for (size_t i = count - min_size(count - builder->settled[list], TWIN_REACH); i < count; i++) {
        struct copy *copy = &BUFFER_ITEMS(copies, struct copy)[i];
        if (!copy->twins && copy->field == (int)field && use->wire.kind == RDMA_WIRE_EXACT &&
            memcmp(&copy->shape, shape, sizeof *shape) == 0) {
            copy->twins = true;
            copy->boxes[1] = box;
            return RDMA_SUCCESS;
        }
    }
    if (!buffer_reserve(copies, sizeof(struct copy)))
        return builder_no_memory(builder);
    *BUFFER_PUSH(copies, struct copy) =
        (struct copy){.field = (int)field, .boxes = {box, box}, .shape = *shape};
    return RDMA_SUCCESS;
}

static void finish_copy(struct grid_plan *plan, struct copy *copy)
{
    const struct channel *channel = &plan->halo.channel;
    for (int twin = 0; twin < 2; twin++)
        copy->boxes[twin].endpoint = rdmai_channel_find(channel, copy->boxes[twin].pid);
    for (enum direction direction = 0; direction <= WITHIN_ARRAY; direction++)
        copy->routines[direction] = rdmai_routine_for(&copy->shape, &plan->fields[copy->field].wire,
                                                      direction, copy->twins);
    copy->past_cache = copy->routines[TO_BUFFER];
}

static void allow_bypass(struct grid_plan *plan, struct copy *copy)
{
    const kernel_t kernel = rdmai_bypass_kernel(&copy->past_cache.plane, copy->twins);
    for (int twin = 0; twin < 2; twin++) {
        if (!channel_is_long_and_near(plan->halo.ctx, &plan->halo.channel,
                                      copy->boxes[twin].endpoint))
            return;
    }
    if (kernel && copy->past_cache.kernel) {
        copy->past_cache.kernel = kernel;
        plan->may_bypass = true;
    }
}

void rdmai_finish_copies(struct grid_plan *plan)
{
    for (enum list list = 0; list < LIST_COUNT; list++) {
        for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
            struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
            finish_copy(plan, copy);
            if (list == LIST_PACKS)
                allow_bypass(plan, copy);
        }
    }
}
