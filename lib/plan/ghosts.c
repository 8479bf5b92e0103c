/* Tells RDMA_CHECK which host cells an exchange will overwrite. */
#include "diag/ghosts.h"
#include "plan/grid/grid.h"
#include "plan/index/index.h"

static void watch_boxes(struct grid_plan *plan, enum list list)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
        const struct grid_field *field = &plan->fields[copy->field];
        struct layout layout = {copy->shape.row * field->wire.cell_size, copy->shape.levels, {{0}}};
        for (size_t d = 0; d < layout.levels; d++)
            layout.level[d] = (struct level){copy->shape.count[d], (int64_t)copy->shape.stride[d]};
        for (int twin = 0; twin <= copy->twins; twin++)
            rdmai_ghosts_watch(plan->halo.ctx, &plan->halo.ghosts, copy->field, field->data,
                               copy->boxes[twin].ghost, &layout);
    }
}

static void watch_cells(struct index_plan *plan, const struct pairs *cells)
{
    const size_t run = cells->is_run ? cells->count : 1;
    const struct layout layout = {.block = run * plan->cell.size};
    for (size_t i = 0; i < cells->count; i += run)
        rdmai_ghosts_watch(plan->halo.ctx, &plan->halo.ghosts, 0, plan->array,
                           cells->items[i].at[SIDE_ARRAY] * plan->cell.size, &layout);
}

/* A fold into owners takes their cells as they are at the end, so those may be written. */
static void watch_index(struct index_plan *plan, bool shared)
{
    if (!shared && plan->op != RDMA_OP_COPY)
        return;
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct fold_list *list = shared ? &plan->peers[i].targets : &plan->peers[i].copies;
        watch_cells(plan, &list->starts);
        watch_cells(plan, &list->others);
    }
    watch_cells(plan, &plan->repeats);
}

void rdmai_halo_watch_ghosts(rdma_halo_t *halo)
{
    static const enum list written[] = {LIST_UNPACKS, LIST_LOCALS, LIST_FACES, LIST_EDGES};
    if (!rdmai_checks(halo->ctx))
        return;
    for (size_t i = 0; halo->kind == &rdmai_grid_kind && i < COUNT_OF(written); i++)
        watch_boxes((struct grid_plan *)halo, written[i]);
    if (halo->kind == &rdmai_index_kind || halo->kind == &rdmai_shared_kind)
        watch_index((struct index_plan *)halo, halo->kind == &rdmai_shared_kind);
}
