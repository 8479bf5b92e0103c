/* One exchange of an index, shared-point or list plan, on the host. */
#include "plan/index/index.h"

#include "layout/copy.h"

static struct index_plan *plan_of(rdma_halo_t *halo)
{
    return (struct index_plan *)halo;
}

/* Backwards, every cell is copied. Forwards, RDMA_OP_COPY keeps a reduction's first operand. */
static void apply_moves(const struct index_plan *plan, struct move_range moves,
                        enum index_side written, char *array, char *packed)
{
    const rdma_halo_t *halo = &plan->halo;
    const bool backwards = runs_backwards(plan);
    const struct index_pattern *pattern = pattern_for(plan, backwards);
    const unsigned folding = MOVE_FOLDS | (plan->sum_in_place ? MOVE_FOLDS_IN_PLACE : 0);
    EACH_MOVE (pattern, moves, move) {
        if (move->flags & MOVE_IDLE_IN_PLACE && plan->sum_in_place)
            continue;
        const struct index_list list = list_of(pattern, move);
        char *const sides[] = {
            [SIDE_ARRAY] = array + move->base * halo->cell_size, [SIDE_PACKED] = packed};
        if (backwards || !(move->flags & folding))
            rdmai_copy_indexed(&list, written, halo->cell_size, sides[written], sides[!written]);
        else if (halo->op != RDMA_OP_COPY)
            rdmai_accumulate_indexed(&list, written, halo->cell_size, sides[written],
                                     sides[!written], halo->type, halo->op);
    }
}

/* Packs or unpacks the fields that the host has. `cells` is the message after its header. */
static void apply_to_fields(const struct index_plan *plan, const struct index_peer *peer,
                            enum index_side written, char *cells)
{
    const rdma_halo_t *halo = &plan->halo;
    const enum cell_role role = role_for(runs_backwards(plan), written);
    for (size_t field = 0; field < halo->nfields; field++) {
        if (LIKELY(halo->arrays[field].host))
            apply_moves(plan, peer->moves[role], written, halo->arrays[field].host,
                        cells + field * peer->cells[role] * halo->cell_size);
    }
}

rdma_status_t rdmai_index_bind(rdma_halo_t *halo, void *const *data)
{
    const size_t ncells = plan_of(halo)->ncells;
    if (UNLIKELY(!data && ncells > 0))
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "data is NULL, but the plan has %zu cells here",
                         ncells);
    for (size_t field = 0; field < halo->nfields; field++) {
        halo->arrays[field].host = data ? data[field] : NULL;
        if (UNLIKELY(!halo->arrays[field].host && ncells > 0))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                             "data[%zu] is NULL, but the plan has %zu cells here", field, ncells);
    }
    return RDMA_SUCCESS;
}

void rdmai_index_pack(rdma_halo_t *halo)
{
    const struct index_plan *plan = plan_of(halo);
    EACH_PEER (pattern_for(plan, runs_backwards(plan)), peer) {
        if (peer->endpoint == NO_ENDPOINT)
            continue;
        char *outbox = channel_outbox(&halo->channel, peer->endpoint);
        write_op_header(halo, outbox);
        apply_to_fields(plan, peer, SIDE_PACKED, outbox + sizeof(op_header_t));
    }
}

/* Even rdma_halo_exchange writes nothing yet, because the array must stay unwritten if a neighbour
 * turns out to have chosen another operation. But it can leave most shared points until the end,
 * and then sum them without a buffer. */
void rdmai_index_overlap(rdma_halo_t *halo, bool whole)
{
    struct index_plan *plan = plan_of(halo);
    plan->sum_in_place = whole && halo->op == RDMA_OP_SUM ? rdmai_point_sum(halo->type) : NULL;
    EACH_PEER (pattern_for(plan, runs_backwards(plan)), peer) {
        if (peer->endpoint == NO_ENDPOINT)
            apply_to_fields(plan, peer, SIDE_PACKED, plan->self_buffer.bytes);
    }
}

static void sum_points(const struct index_plan *plan)
{
    const rdma_halo_t *halo = &plan->halo;
    const struct index_pattern *pattern = &plan->pattern;
    const struct point_groups groups = {BUFFER_ITEMS(&pattern->groups, struct point_group),
                                        BUFFER_COUNT(&pattern->groups, struct point_group),
                                        BUFFER_ITEMS(&pattern->group_cells, uint32_t)};
    struct summed_arrays arrays = {.size = halo->cell_size};
    for (size_t field = 0; field < halo->nfields; field++) {
        if (LIKELY(halo->arrays[field].host))
            arrays.items[arrays.count++] = halo->arrays[field].host;
        if (arrays.count == SUMMED_ARRAYS_MAX || (arrays.count > 0 && field + 1 == halo->nfields)) {
            plan->sum_in_place(&groups, &arrays);
            arrays.count = 0;
        }
    }
}

rdma_status_t rdmai_index_unpack(rdma_halo_t *halo, bool whole)
{
    (void)whole;
    const struct index_plan *plan = plan_of(halo);
    const struct index_pattern *pattern = pattern_for(plan, runs_backwards(plan));
    TRY(check_op_headers(halo));
    if (plan->sum_in_place && pattern->groups.used > 0)
        sum_points(plan);
    EACH_PEER (pattern, peer) {
        apply_to_fields(plan, peer, SIDE_ARRAY,
                        peer->endpoint == NO_ENDPOINT
                            ? plan->self_buffer.bytes
                            : channel_inbox(&halo->channel, peer->endpoint) + sizeof(op_header_t));
    }
    for (size_t field = 0; field < halo->nfields; field++) {
        char *array = halo->arrays[field].host;
        if (array)
            apply_moves(plan, pattern->repeats, SIDE_ARRAY, array, array);
    }
    return RDMA_SUCCESS;
}

static void watch_cells(struct index_plan *plan, struct move_range moves, size_t field)
{
    rdma_halo_t *halo = &plan->halo;
    EACH_MOVE (&plan->pattern, moves, move) {
        const size_t run = move->contiguous ? move->count : 1;
        const struct layout layout = {.block = run * halo->cell_size};
        for (size_t i = 0; i < move->count; i += run)
            rdmai_diag_ghosts(halo->ctx->diag, &halo->ghosts, (int)field, halo->arrays[field].host,
                              cell_of(&plan->pattern, move, i, SIDE_ARRAY) * halo->cell_size,
                              &layout);
    }
}

void rdmai_index_snapshot(rdma_halo_t *halo)
{
    struct index_plan *plan = plan_of(halo);
    const enum cell_role role = role_for(runs_backwards(plan), SIDE_ARRAY);
    for (size_t field = 0; !reduces_into_owners(plan) && field < halo->nfields; field++) {
        EACH_PEER (&plan->pattern, peer)
            watch_cells(plan, peer->moves[role], field);
        watch_cells(plan, plan->pattern.repeats, field);
    }
}
