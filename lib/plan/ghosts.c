/* Tells RDMA_CHECK which host cells an exchange will overwrite. */
#include "diag/ghosts.h"
#include "plan/grid/grid.h"
#include "plan/index/index.h"

static void watch_boxes(struct grid_plan *plan, enum list list)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
        const struct grid_field *field = &plan->fields[copy->field];
        for (int k = 0; k < copy->nboxes; k++)
            rdmai_ghosts_watch(plan->halo.ctx, &plan->halo.ghosts, copy->field, field->data,
                               copy->boxes[k].ghost, &copy->layouts.array);
    }
}

static void watch_cells(struct index_plan *plan, const struct index_list *cells)
{
    const size_t run = cells->contiguous ? cells->count : 1;
    const struct layout layout = {.block = run * plan->cell_size};
    for (size_t i = 0; i < cells->count; i += run)
        rdmai_ghosts_watch(plan->halo.ctx, &plan->halo.ghosts, 0, plan->array,
                           cells->items[i].at[SIDE_ARRAY] * plan->cell_size, &layout);
}

/* A reduction into owners reads their cells at the end, so the caller may write those until then.
 */
static void watch_index(struct index_plan *plan, bool shared)
{
    if (!shared && plan->op != RDMA_OP_COPY)
        return;
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct operand_lists *list =
            shared ? &plan->peers[i].targets : &plan->peers[i].copies;
        watch_cells(plan, &list->firsts);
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
