#include "plan/grid/builder.h"

/* A box may join one of this many earlier copies: the faces, edges and corners of a 4D block. */
#define JOINABLE_COPIES 81

size_t rdmai_locate_box(const struct builder *builder, size_t index, const size_t *at,
                        const size_t *count, struct box_layouts *layouts)
{
    const rdma_field_t *field = &builder->spec->fields[index];
    const int ndims = builder->spec->grid.ndims;
    const struct precision *precision = &builder->plan->fields[index].precision;
    size_t stride = field->elem_size;
    size_t offset = 0;
    *layouts = (struct box_layouts){.array.block = field->elem_size};
    for (int rank = 0; rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        const bool halved = d == halved_dimension(field, ndims);
        offset += (halved ? at[d] / 2 : at[d]) * stride;
        const size_t step = field->parity_dims >> d & 1 && !halved ? 2 * stride : stride;
        rdmai_layout_append(&layouts->array, (struct level){count[d], (int64_t)step});
        stride *= stored_extent(field, ndims, d);
    }
    const size_t packed_block = layouts->array.block / precision->size * precision->packed_size;
    layouts->packed_size = layout_packed(&layouts->array, packed_block, &layouts->packed);
    return offset;
}

rdma_status_t rdmai_reserve_box(struct builder *builder, const struct box_layouts *layouts,
                                bool sending, struct box *box)
{
    return rdmai_channel_reserve(builder->spec->ctx, &builder->plan->halo.channel, box->pid,
                                 sending, round_up(layouts->packed_size, 16), &box->packed);
}

rdma_status_t rdmai_add_copy(struct builder *builder, enum list list, size_t field,
                             const struct box_layouts *layouts, struct box box)
{
    struct grid_field *use = &builder->plan->fields[field];
    struct buffer *copies = &builder->plan->lists[list];
    const size_t count = BUFFER_COUNT(copies, struct copy);
    builder->plan->halo.arrays[field].size = use->size;
    for (size_t i = count - min_size(count - builder->settled[list], JOINABLE_COPIES); i < count;
         i++) {
        struct copy *copy = &BUFFER_ITEMS(copies, struct copy)[i];
        if (copy->nboxes == 1 && copy->field == (int)field && is_exact(&use->precision) &&
            memcmp(&copy->layouts.array, &layouts->array, sizeof layouts->array) == 0) {
            copy->boxes[copy->nboxes++] = box;
            return RDMA_SUCCESS;
        }
    }
    if (!buffer_reserve(copies, sizeof(struct copy)))
        return builder_no_memory(builder);
    *BUFFER_PUSH(copies, struct copy) =
        (struct copy){.field = (int)field, .nboxes = 1, .boxes = {box, box}, .layouts = *layouts};
    return RDMA_SUCCESS;
}

static void finish_copy(struct grid_plan *plan, struct copy *copy, bool sent)
{
    const struct channel *channel = &plan->halo.channel;
    const struct layout *array = &copy->layouts.array, *packed = &copy->layouts.packed;
    bool long_and_near = sent;
    for (struct box *box = copy->boxes; box < copy->boxes + 2; box++) {
        box->endpoint = rdmai_channel_find(channel, box->pid);
        long_and_near =
            long_and_near && channel_is_long_and_near(plan->halo.ctx, channel, box->endpoint);
    }
    if (!is_exact(&plan->fields[copy->field].precision))
        return;
    copy->loops[TO_BUFFER] = rdmai_copy_loop(packed, array, copy->nboxes);
    copy->loops[FROM_BUFFER] = rdmai_copy_loop(array, packed, copy->nboxes);
    copy->loops[WITHIN_ARRAY] = rdmai_copy_loop(array, array, copy->nboxes);
    const copy_loop_t past_cache =
        long_and_near ? rdmai_copy_loop_past_cache(array, copy->nboxes) : NULL;
    copy->pack_past_cache = past_cache ? past_cache : copy->loops[TO_BUFFER];
    plan->tuned |= past_cache != NULL;
}

void rdmai_finish_copies(struct grid_plan *plan)
{
    for (enum list list = 0; list < LIST_COUNT; list++) {
        struct copy *copies = BUFFER_ITEMS(&plan->lists[list], struct copy);
        for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++)
            finish_copy(plan, &copies[i], list == LIST_PACKS);
    }
}
