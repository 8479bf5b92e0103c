/* One exchange of an index, shared-point or list plan, on the host. */
#include "plan/index/index.h"

#include "layout/copy.h"

static struct index_plan *plan_of(rdma_halo_t *halo)
{
    return (struct index_plan *)halo;
}

/* What the moves of one pack or unpack have in common, in locals that no copy can change. */
struct index_pass {
    const rdma_halo_t *halo;
    const struct index_pattern *pattern;
    enum index_side written;
    enum cell_role role;
    unsigned folded, skipped; /* the flags of the moves that are no plain copies */
};

/* Backwards, every cell is copied. Forwards, RDMA_OP_COPY keeps a reduction's first operand. */
static ALWAYS_INLINE struct index_pass pass_of(const struct index_plan *plan,
                                               enum index_side written, bool sums_groups)
{
    const bool backwards = runs_backwards(plan);
    struct index_pass pass = {
        &plan->halo, pattern_for(plan, backwards), written, role_for(backwards, written), 0, 0};
    if (plan->halo.op == RDMA_OP_COPY) {
        pass.skipped = backwards ? 0 : MOVE_FOLDS;
    } else {
        pass.folded = MOVE_FOLDS;
        pass.skipped = sums_groups ? MOVE_GROUPED : 0;
    }
    return pass;
}

static ALWAYS_INLINE void apply_moves(struct index_pass pass, struct move_range moves, char *array,
                                      char *packed)
{
    const size_t size = pass.halo->cell_size;
    EACH_MOVE (pass.pattern, moves, move) {
        if (move->flags & pass.skipped)
            continue;
        const struct index_list list = list_of(pass.pattern, move);
        char *cells = array + move->base * size;
        char *to = pass.written == SIDE_ARRAY ? cells : packed;
        const char *from = pass.written == SIDE_ARRAY ? packed : cells;
        if (move->flags & pass.folded)
            rdmai_accumulate_indexed(&list, pass.written, size, to, from, pass.halo->type,
                                     pass.halo->op);
        else
            rdmai_copy_indexed(&list, pass.written, size, to, from);
    }
}

/* Packs or unpacks the fields that the host has. `cells` is the message after its header. */
static ALWAYS_INLINE void apply_to_fields(struct index_pass pass, const struct index_peer *peer,
                                          char *cells)
{
    const struct move_range moves = peer->moves[pass.role];
    const struct halo_array *array = pass.halo->arrays;
    for (size_t left = pass.halo->nfields;; array++) {
        if (LIKELY(array->host))
            apply_moves(pass, moves, array->host, cells);
        if (LIKELY(--left == 0))
            return;
        cells += peer->cells[pass.role] * pass.halo->cell_size;
    }
}

/* Does the work of the moves with MOVE_GROUPED for one field. */
static void sum_field(const struct index_plan *plan, size_t field, enum index_side written)
{
    const rdma_halo_t *halo = &plan->halo;
    char *array = halo->arrays[field].host;
    EACH_PEER (&plan->pattern, peer) {
        if (peer->ngroups == 0)
            continue;
        const struct point_groups groups = {
            BUFFER_ITEMS(&plan->pattern.groups, struct point_group) + peer->first_group,
            peer->ngroups,
            BUFFER_ITEMS(&plan->pattern.group_cells, uint32_t) + peer->first_group_cell};
        const size_t start = sizeof(op_header_t) + field * peer->cells[COPIES] * halo->cell_size;
        if (peer->endpoint == NO_ENDPOINT) {
            if (written == SIDE_ARRAY)
                plan->sum_groups(&groups, SUM_ALONE, halo->cell_size, array, NULL);
        } else if (written == SIDE_ARRAY) {
            plan->sum_groups(&groups, SUM_WITH_MESSAGE, halo->cell_size, array,
                             channel_inbox(&halo->channel, peer->endpoint) + start);
        } else {
            plan->sum_groups(&groups, SUM_TO_MESSAGE, halo->cell_size, array,
                             channel_outbox(&halo->channel, peer->endpoint) + start);
        }
    }
}

static NEVER_INLINE void sum_fields(const struct index_plan *plan, enum index_side written)
{
    for (size_t field = 0; field < plan->halo.nfields; field++) {
        if (LIKELY(plan->halo.arrays[field].host))
            sum_field(plan, field, written);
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
    const struct index_pass pass = pass_of(plan, SIDE_PACKED, plan->sum_groups != NULL);
    if (plan->sum_groups)
        sum_fields(plan, SIDE_PACKED);
    EACH_PEER (pass.pattern, peer) {
        if (peer->endpoint == NO_ENDPOINT)
            continue;
        char *outbox = channel_outbox(&halo->channel, peer->endpoint);
        write_op_header(halo, outbox);
        apply_to_fields(pass, peer, outbox + sizeof(op_header_t));
    }
}

/* Even rdma_halo_exchange writes nothing yet, because the array must stay unwritten if a neighbour
 * turns out to have chosen another operation. But it can leave the grouped points until the end,
 * and then sum them without a buffer. */
void rdmai_index_overlap(rdma_halo_t *halo, bool whole)
{
    const struct index_plan *plan = plan_of(halo);
    if (BUFFER_COUNT(&plan->pattern.peers, struct index_peer) == plan->pattern.nendpoints)
        return;
    const struct index_pass pass = pass_of(plan, SIDE_PACKED, whole && plan->sum_groups);
    EACH_PEER (pass.pattern, peer) {
        if (peer->endpoint == NO_ENDPOINT)
            apply_to_fields(pass, peer, plan->self_buffer.bytes);
    }
}

static NEVER_INLINE void repeat_points(const struct index_plan *plan, bool whole)
{
    const struct index_pass pass = pass_of(plan, SIDE_ARRAY, whole && plan->sum_groups);
    for (size_t field = 0; field < plan->halo.nfields; field++) {
        char *array = plan->halo.arrays[field].host;
        if (array)
            apply_moves(pass, plan->pattern.repeats, array, array);
    }
}

rdma_status_t rdmai_index_unpack(rdma_halo_t *halo, bool whole)
{
    const struct index_plan *plan = plan_of(halo);
    const struct index_pass pass = pass_of(plan, SIDE_ARRAY, whole && plan->sum_groups);
    TRY(check_op_headers(halo));
    if (whole && plan->sum_groups)
        sum_fields(plan, SIDE_ARRAY);
    EACH_PEER (pass.pattern, peer) {
        apply_to_fields(pass, peer,
                        peer->endpoint == NO_ENDPOINT
                            ? plan->self_buffer.bytes
                            : channel_inbox(&halo->channel, peer->endpoint) + sizeof(op_header_t));
    }
    if (plan->pattern.repeats.first < plan->pattern.repeats.end)
        repeat_points(plan, whole);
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
