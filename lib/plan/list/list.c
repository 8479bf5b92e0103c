/* Creating a list plan, and replacing its lists. */
#include "plan/list/list.h"

#include "channel/renew.h"
#include "plan/device.h"
#include "transport/agree.h"

static struct list_plan *plan_of(rdma_halo_t *halo)
{
    return (struct list_plan *)halo;
}

static void free_tables(struct list_tables *tables)
{
    rdmai_buffer_free(&tables->repeats[COPIES]);
    rdmai_buffer_free(&tables->repeats[TARGETS]);
    rdmai_pattern_free(&tables->folding);
    rdmai_buffer_free(&tables->links);
}

/* Frees what the lists in use do not need. */
static void free_spare_memory(struct list_plan *plan)
{
    struct list_scratch *scratch = &plan->scratch;
    rdmai_pattern_free(&plan->staged.pattern);
    rdmai_buffer_free(&plan->staged.self_buffer);
    free_tables(&plan->staged.tables);
    for (size_t i = 0; i < 2; i++) {
        rdmai_buffer_free(&scratch->sides[i]);
        rdmai_buffer_free(&scratch->positions[i]);
        rdmai_buffer_free(&scratch->entries[i]);
        rdmai_buffer_free(&scratch->search[i]);
    }
    rdmai_buffer_free(&scratch->messages);
    rdmai_index_free_device_memory(&plan->index.device);
}

static void release(rdma_halo_t *halo)
{
    free_spare_memory(plan_of(halo));
    free_tables(&plan_of(halo)->tables);
    rdmai_index_release(halo);
}

/* The plan has `folding` for its lists, if it needs that. */
static void allow_reverse(struct list_plan *plan)
{
    plan->index.reducing =
        has_repeats(&plan->tables) ? &plan->tables.folding : &plan->index.pattern;
}

static rdma_status_t set_op(rdma_halo_t *halo, rdma_op_t op)
{
    struct list_plan *plan = plan_of(halo);
    if (op != RDMA_OP_COPY && !plan->index.reducing) {
        TRY(rdmai_lists_fold_repeats(plan, &plan->index.pattern, &plan->tables));
        allow_reverse(plan);
    }
    rdmai_index_use(&plan->index, op);
    return RDMA_SUCCESS;
}

static size_t bytes_moved(const struct index_plan *plan)
{
    size_t cells = 0;
    EACH_PEER (&plan->pattern, peer)
        cells += peer->cells[COPIES] + peer->cells[TARGETS];
    return cells * (plan->halo.cell_size * plan->halo.nfields + sizeof(struct cell_index));
}

/* The lists in use and the staged ones take turns with their memory, so it takes two calls to give
 * both back. */
static void trim(struct list_plan *plan)
{
    const size_t bytes = bytes_moved(&plan->index);
    const bool small = bytes < plan->peak / 4 && plan->peak > WORTH_GIVING_BACK;
    plan->small_calls = small ? plan->small_calls + 1 : 0;
    if (plan->small_calls >= SMALL_CALLS_MAX - 1)
        free_spare_memory(plan);
    plan->peak = plan->small_calls == SMALL_CALLS_MAX ? bytes : max_size(plan->peak, bytes);
    plan->small_calls %= SMALL_CALLS_MAX;
}

/* Swaps the staged lists with those in use. The channel is open, and has the staged links. */
static void use_staged(struct list_plan *plan)
{
    struct index_plan *index = &plan->index;
    const struct staged_lists staged = plan->staged;
    plan->staged =
        (struct staged_lists){index->ncells, index->pattern, index->self_buffer, plan->tables};
    index->ncells = staged.ncells;
    index->pattern = staged.pattern;
    index->self_buffer = staged.self_buffer;
    plan->tables = staged.tables;

    index->reducing = NULL;
    if (index->halo.op != RDMA_OP_COPY)
        allow_reverse(plan);
    index->halo.device.prepared = false;
    rdmai_lists_wake(plan);
    rdmai_index_use(index, index->halo.op);
    trim(plan);
}

static rdma_status_t make_buffers(struct list_plan *plan)
{
    rdma_halo_t *halo = &plan->index.halo;
    bool renew = false;
    TRY(rdmai_lists_link(plan, &renew));
    TRY(rdmai_lists_reserve(plan, &halo->channel));
    return rdmai_halo_set_arrays(halo, halo->nfields);
}

/* The last step of creating a plan whose lists are staged. */
static rdma_status_t open_plan(struct list_plan *plan, rdma_status_t agreed, rdma_status_t own,
                               rdma_halo_t **result)
{
    TRY(rdmai_halo_open(&plan->index.halo, agreed, agreed || own ? own : make_buffers(plan),
                        result));
    use_staged(plan);
    free_spare_memory(plan);
    return RDMA_SUCCESS;
}

static rdma_status_t stage_copy(struct list_plan *plan, const struct list_plan *model)
{
    struct staged_lists *staged = &plan->staged;
    TRY(rdmai_index_check_cells(&plan->index, model->index.ncells));
    staged->ncells = model->index.ncells;
    bool enough = rdmai_pattern_copy(&staged->pattern, &model->index.pattern);
    for (enum cell_role role = COPIES; enough && role <= TARGETS; role++)
        enough = buffer_append(&staged->tables.repeats[role], model->tables.repeats[role].bytes,
                               model->tables.repeats[role].used);
    return enough ? RDMA_SUCCESS : no_memory_for_lists(plan);
}

static rdma_status_t like(const rdma_halo_t *model, rdma_halo_t *halo, rdma_halo_t **result)
{
    struct list_plan *plan = plan_of(halo);
    return open_plan(plan, RDMA_SUCCESS, stage_copy(plan, (const struct list_plan *)model), result);
}

static const struct halo_kind list_kind = {.id = PLAN_LISTS,
                                           .size = sizeof(struct list_plan),
                                           INDEX_HOOKS,
                                           .set_op = set_op,
                                           .like = like,
                                           .release = release};

static rdma_status_t create(rdma_t *ctx, int nlists, const rdma_list_t *lists, rdma_type_t type,
                            size_t width, unsigned flags, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    rdma_status_t own = check_no_flags(&ctx->job, flags);
    own = own ? own : rdmai_lists_check(&ctx->job, nlists, lists);
    TRY(rdmai_halo_new_typed(ctx, &list_kind, own, type, width, result, &halo));
    const struct consensus consensus = {.call = CALL_PLAN_CREATE, .subject = PLAN_LISTS};
    const rdma_status_t agreed = rdmai_lists_stage(plan_of(halo), nlists, lists, &consensus, &own);
    return open_plan(plan_of(halo), agreed, own, result);
}

rdma_status_t rdma_halo_create_lists(rdma_t *ctx, int nlists, const rdma_list_t *lists,
                                     rdma_type_t type, size_t width, unsigned flags,
                                     rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, nlists, lists, type, width, flags, halo));
}

static rdma_status_t check_change(rdma_halo_t *halo, int nlists, const rdma_list_t *lists)
{
    if (halo->kind != &list_kind)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "the plan is no list plan");
    TRY(rdmai_halo_check_idle(halo));
    return rdmai_lists_check(&halo->ctx->job, nlists, lists);
}

/* Does all that may fail between the rounds. Once round 2 is over, no process has device work
 * left that uses the old tables or any inbox. */
static rdma_status_t complete_staged(struct list_plan *plan, bool *renew)
{
    rdma_halo_t *halo = &plan->index.halo;
    if (halo->op != RDMA_OP_COPY)
        TRY(rdmai_lists_fold_repeats(plan, &plan->staged.pattern, &plan->staged.tables));
    TRY(rdmai_lists_link(plan, renew));
    return rdmai_halo_await_tables(halo);
}

static rdma_status_t renew_channel(struct list_plan *plan, const struct consensus *consensus)
{
    rdma_halo_t *halo = &plan->index.halo;
    struct channel fresh = {0};
    const rdma_status_t own = rdmai_lists_reserve(plan, &fresh);
    TRY(rdmai_channel_renew(halo->ctx, PLAN_LISTS, own, consensus, &halo->channel, &fresh));
    rdmai_halo_forget_device(halo);
    return RDMA_SUCCESS;
}

/* Processes that were no neighbours may have run different numbers of exchanges, so all go on from
 * the highest step. No counter in an inbox is above that. */
static rdma_status_t set_lists(rdma_halo_t *halo, int nlists, const rdma_list_t *lists)
{
    struct channel *channel = &halo->channel;
    struct consensus consensus = {.call = CALL_PLAN_SET_LISTS, .subject = channel->serial};
    rdma_status_t own = check_change(halo, nlists, lists);
    if (own)
        return rdmai_agree(&halo->ctx->net, &consensus, own);
    struct list_plan *plan = plan_of(halo);
    bool renew = false;
    TRY(rdmai_lists_stage(plan, nlists, lists, &consensus, &own));
    own = own ? own : complete_staged(plan, &renew);
    consensus.value = channel->endpoints.step;
    consensus.flags = unmap_flag(&channel->ipc) | (renew ? CONSENSUS_MORE : 0);
    TRY(rdmai_agree(&halo->ctx->net, &consensus, own));
    if (consensus.flags & CONSENSUS_MORE)
        TRY(renew_channel(plan, &consensus));
    channel->endpoints.step = consensus.value;
    plan->index.device.keeps_memory = true;
    use_staged(plan);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_set_lists(rdma_halo_t *halo, int nlists, const rdma_list_t *lists)
{
    return halo ? PUBLIC_CALL(halo->ctx, set_lists(halo, nlists, lists))
                : rdmai_halo_refuse(halo, __func__);
}
