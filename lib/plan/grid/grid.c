/* One exchange of a grid plan, on the host. */
#include "plan/grid/grid.h"

#include <stdlib.h>

/* A plan can pack long buffers for its node with non-temporal stores. Between cores that share no
 * cache, taking each line from the neighbour and giving it back costs twice as much as a trip
 * through memory. Between cores that share one, memory is slower. Packing past the cache must be
 * 1.3 times as fast, because it also makes the neighbour read from memory. */
const struct tuner_rules rdmai_past_cache_rules = {
    .period = 16, .settling = 1, .margin = {1 / 1.3, 1.3}};

static rdma_status_t grid_bind(rdma_halo_t *halo, void *const *data)
{
    for (size_t field = 0; field < halo->narrays; field++) {
        halo->arrays[field].host = data ? data[field] : NULL;
        if (UNLIKELY(!halo->arrays[field].host && halo->arrays[field].size > 0))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the array of field %zu is NULL", field);
    }
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE void run_copy(const struct grid_plan *plan, const struct copy *copy,
                                   enum direction direction, bool past_cache)
{
    const struct channel *channel = &plan->halo.channel;
    const struct grid_field *field = &plan->fields[copy->field];
    const struct layout *array = &copy->layouts.array, *packed = &copy->layouts.packed;
    const copy_loop_t loop = past_cache ? copy->pack_past_cache : copy->loops[direction];
    char *data = plan->halo.arrays[copy->field].host;
    struct copy_ends ends;
    if (UNLIKELY(!data))
        return;
    for (int i = 0; i < 2; i++) {
        const struct box *box = &copy->boxes[i];
        ends.to[i] = direction == TO_BUFFER ? channel_outbox(channel, box->endpoint) + box->packed
                                            : data + box->ghost;
        ends.from[i] = direction == FROM_BUFFER
                           ? channel_inbox(channel, box->endpoint) + box->packed
                           : data + box->source;
    }
    if (LIKELY(loop))
        copy_boxes(loop, direction == TO_BUFFER ? packed : array,
                   direction == FROM_BUFFER ? packed : array, ends);
    else if (direction == TO_BUFFER)
        rdmai_precision_gather(&field->precision, array, ends.from[0], ends.to[0]);
    else
        rdmai_precision_scatter(&field->precision, array, ends.to[0], ends.from[0]);
}

static ALWAYS_INLINE void run_copies(const struct grid_plan *plan, enum list list,
                                     enum direction direction, bool past_cache)
{
    const struct copy *copies = BUFFER_ITEMS(&plan->lists[list], struct copy);
    const size_t count = BUFFER_COUNT(&plan->lists[list], struct copy);
    for (size_t i = 0; i < count; i++)
        run_copy(plan, &copies[i], direction, past_cache);
}

static void grid_pack(rdma_halo_t *halo)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    if (!plan->tuned) {
        run_copies(plan, LIST_PACKS, TO_BUFFER, false);
        return;
    }
    const bool past_cache = rdmai_tuner_method(&plan->tuner, &rdmai_past_cache_rules, 0);
    tuner_start(&plan->tuner, rdmai_nanoseconds());
    run_copies(plan, LIST_PACKS, TO_BUFFER, past_cache);
    if (past_cache) /* the neighbour must see the cells before the signal that follows */
        rdmai_copy_drain();
    rdmai_tuner_stop(&plan->tuner, &rdmai_past_cache_rules, rdmai_nanoseconds());
}

static void grid_overlap(rdma_halo_t *halo, bool whole)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    if (!whole) {
        run_copies(plan, LIST_LOCALS, TO_BUFFER, false);
        run_copies(plan, LIST_FACES, TO_BUFFER, false);
        return;
    }
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[LIST_LOCALS], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[LIST_LOCALS], struct copy)[i];
        if (is_exact(&plan->fields[copy->field].precision)) {
            run_copy(plan, copy, WITHIN_ARRAY, false);
        } else {
            run_copy(plan, copy, TO_BUFFER, false);
            run_copy(plan, copy, FROM_BUFFER, false);
        }
    }
}

static rdma_status_t grid_unpack(rdma_halo_t *halo, bool whole)
{
    const struct grid_plan *plan = (struct grid_plan *)halo;
    run_copies(plan, LIST_UNPACKS, FROM_BUFFER, false);
    if (!whole) {
        run_copies(plan, LIST_LOCALS, FROM_BUFFER, false);
        run_copies(plan, LIST_FACES, FROM_BUFFER, false);
    }
    run_copies(plan, whole ? LIST_WRAPS : LIST_EDGES, WITHIN_ARRAY, false);
    return RDMA_SUCCESS;
}

static void grid_snapshot_ghosts(rdma_halo_t *halo)
{
    static const enum list written[] = {LIST_UNPACKS, LIST_LOCALS, LIST_FACES, LIST_EDGES};
    for (size_t i = 0; i < COUNT_OF(written); i++) {
        const struct buffer *copies = &((struct grid_plan *)halo)->lists[written[i]];
        for (size_t k = 0; k < BUFFER_COUNT(copies, struct copy); k++) {
            const struct copy *copy = &BUFFER_ITEMS(copies, struct copy)[k];
            for (const struct box *box = copy->boxes; box < copy->boxes + copy->nboxes; box++)
                rdmai_diag_ghosts(halo->ctx->diag, &halo->ghosts, copy->field,
                                  halo->arrays[copy->field].host, box->ghost, &copy->layouts.array);
        }
    }
}

static void grid_release(rdma_halo_t *halo)
{
    struct grid_plan *plan = (struct grid_plan *)halo;
    free(plan->fields);
    free(plan->launches);
    rdmai_buffer_free(&plan->wrapped_boxes);
    for (enum list list = 0; list < LIST_COUNT; list++)
        rdmai_buffer_free(&plan->lists[list]);
}

const struct halo_kind rdmai_grid_kind = {
    .id = PLAN_GRID,
    .size = sizeof(struct grid_plan),
    .array_noun = "field",
    .bind = grid_bind,
    .pack = grid_pack,
    .overlap = grid_overlap,
    .unpack = grid_unpack,
    .snapshot_ghosts = grid_snapshot_ghosts,
    .prepare = rdmai_grid_prepare,
    .launch = rdmai_grid_launch,
    .mirror = rdmai_grid_mirror,
    .release = grid_release,
};
