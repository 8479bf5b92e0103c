/* Tells RDMA_CHECK which host cells an exchange will overwrite. */
#include "plan/grid/grid.h"
#include "plan/index/index.h"

static void watch_boxes(struct grid_plan *plan, enum list list)
{
    for (size_t i = 0; i < BUFFER_COUNT(&plan->lists[list], struct copy); i++) {
        const struct copy *copy = &BUFFER_ITEMS(&plan->lists[list], struct copy)[i];
        const char *array = plan->halo.arrays[copy->field].host;
        for (int k = 0; k < copy->nboxes; k++)
            rdmai_diag_ghosts(plan->halo.ctx->diag, &plan->halo.ghosts, copy->field, array,
                              copy->boxes[k].ghost, &copy->layouts.array);
    }
}

static void watch_cells(struct index_plan *plan, const struct index_list *cells)
{
    const size_t run = cells->contiguous ? cells->count : 1;
    const struct layout layout = {.block = run * plan->cell_size};
    for (size_t i = 0; i < cells->count; i += run)
        rdmai_diag_ghosts(plan->halo.ctx->diag, &plan->halo.ghosts, 0, host_array(plan),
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

void rdmai_grid_watch_ghosts(rdma_halo_t *halo)
{
    static const enum list written[] = {LIST_UNPACKS, LIST_LOCALS, LIST_FACES, LIST_EDGES};
    for (size_t i = 0; i < COUNT_OF(written); i++)
        watch_boxes((struct grid_plan *)halo, written[i]);
}

void rdmai_index_watch_ghosts(rdma_halo_t *halo)
{
    watch_index((struct index_plan *)halo, halo->kind == &rdmai_shared_kind);
}
