/* An exchange of a grid plan. */
#include "plan/grid/grid.h"

#include "plan/device.h"

#include <stdlib.h>

static rdma_status_t grid_bind(rdma_halo_t *halo, void *const *data)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    for (int field = 0; field < plan->nfields; field++) {
        plan->fields[field].data = data ? data[field] : NULL;
        if (UNLIKELY(plan->fields[field].used && !plan->fields[field].data))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the array of field %d is NULL", field);
    }
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE void run_copy(const struct grid_plan *plan, const struct copy *copy,
                                   enum direction direction)
{
    const struct channel *channel = &plan->halo.channel;
    const struct grid_field *field = &plan->fields[copy->field];
    const struct routine *routine = direction == TO_BUFFER && plan->bypass.active
                                        ? &copy->past_cache
                                        : &copy->routines[direction];
    char *to[2];
    const char *from[2];
    if (UNLIKELY(!field->data))
        return;
    for (int twin = 0; twin < 2; twin++) {
        const struct box *box = &copy->boxes[twin];
        to[twin] = direction == TO_BUFFER ? channel_outbox(channel, box->endpoint) + box->packed
                                          : field->data + box->ghost;
        from[twin] = direction == FROM_BUFFER ? channel_inbox(channel, box->endpoint) + box->packed
                                              : field->data + box->source;
    }
    if (LIKELY(routine->flat))
        routine->kernel(&routine->plane, to[0], from[0], to[1], from[1]);
    else
        rdmai_run_routine(routine, &copy->shape, &field->wire, direction,
                          &(struct ends){{to[0], to[1]}, {from[0], from[1]}});
}

static ALWAYS_INLINE void run_copies(const struct grid_plan *plan, enum list list,
                                     enum direction direction)
{
    const struct copy *copies = BUFFER_ITEMS(&plan->lists[list], struct copy);
    const size_t count = BUFFER_COUNT(&plan->lists[list], struct copy);
    for (size_t i = 0; i < count; i++)
        run_copy(plan, &copies[i], direction);
}

static void grid_pack(rdma_halo_t *halo)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    if (plan->may_bypass)
        rdmai_bypass_begin(&plan->bypass);
    run_copies(plan, LIST_PACKS, TO_BUFFER);
    if (plan->may_bypass)
        rdmai_bypass_end(&plan->bypass);
}

static void grid_overlap(rdma_halo_t *halo, bool whole)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    if (!whole) {
        run_copies(plan, LIST_LOCALS, TO_BUFFER);
        run_copies(plan, LIST_FACES, TO_BUFFER);
        return;
    }
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[LIST_LOCALS], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[LIST_LOCALS], struct copy)[i];
        if (plan->fields[copy->field].wire.kind == RDMA_WIRE_EXACT) {
            run_copy(plan, copy, WITHIN_ARRAY);
        } else {
            run_copy(plan, copy, TO_BUFFER);
            run_copy(plan, copy, FROM_BUFFER);
        }
    }
}

static rdma_status_t grid_unpack(rdma_halo_t *halo, bool whole)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    run_copies(plan, LIST_UNPACKS, FROM_BUFFER);
    if (!whole) {
        run_copies(plan, LIST_LOCALS, FROM_BUFFER);
        run_copies(plan, LIST_FACES, FROM_BUFFER);
    }
    run_copies(plan, whole ? LIST_SWEEPS : LIST_EDGES, WITHIN_ARRAY);
    return RDMA_SUCCESS;
}

static void grid_release(rdma_halo_t *halo)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    free(plan->fields);
    free(plan->launches);
    rdmai_buffer_free(&plan->arrivals);
    for (enum list list = 0; list < LIST_COUNT; list++)
        rdmai_buffer_free(&plan->lists[list]);
}

const struct halo_kind rdmai_grid_kind = {
    .id = PLAN_GRID,
    .size = sizeof(struct grid_plan),
    .bind = grid_bind,
    .pack = grid_pack,
    .overlap = grid_overlap,
    .unpack = grid_unpack,
    .release = grid_release,
    .on_device = &rdmai_grid_on_device,
};
