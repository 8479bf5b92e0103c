/* Gives a plan with a pattern its buffers, and makes one plan like another. */
#include "plan/index/directory.h"
#include "plan/index/index.h"

rdma_status_t rdmai_index_check_type(struct job *job, const struct halo_kind *kind,
                                     rdma_type_t type)
{
    if (type == RDMA_TYPE_BYTE && kind == &rdmai_shared_kind)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "shared points start with RDMA_OP_SUM, which needs numbers, but type is "
                    "RDMA_TYPE_BYTE");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_index_check_cells(struct index_plan *plan, size_t ncells)
{
    if (ncells > PTRDIFF_MAX / plan->halo.cell_size)
        return HALO_FAIL(&plan->halo, RDMA_ERR_ARGUMENT,
                         "the size of %zu cells of %zu bytes overflows", ncells,
                         plan->halo.cell_size);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_index_measure(struct index_plan *plan, const struct index_peer *peer,
                                  size_t *size)
{
    rdma_halo_t *halo = &plan->halo;
    const size_t cells = max_size(peer->cells[COPIES], peer->cells[TARGETS]);
    if (cells > CHANNEL_ROOM_MAX / halo->cell_size / halo->nfields)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "the size of the plan's buffers overflows with %zu cells for pid %d",
                         cells, peer->pid);
    *size = sizeof(op_header_t) + cells * halo->cell_size * halo->nfields;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_index_reserve(rdma_t *ctx, struct channel *channel, int pid, size_t size)
{
    size_t offset = 0;
    TRY(rdmai_channel_reserve(ctx, channel, pid, true, size, &offset));
    return rdmai_channel_reserve(ctx, channel, pid, false, size, &offset);
}

void rdmai_index_use(struct index_plan *plan, rdma_op_t op)
{
    rdma_halo_t *halo = &plan->halo;
    const size_t size = halo->cell_size * halo->nfields;
    halo->op = op;
    plan->sum_groups = !has_owners(plan) && op == RDMA_OP_SUM ? rdmai_point_sum(halo->type) : NULL;
    const bool backwards = runs_backwards(plan);
    EACH_PEER (&plan->pattern, peer) {
        if (peer->endpoint != NO_ENDPOINT)
            channel_set_lengths(
                &halo->channel, peer->endpoint,
                sizeof(op_header_t) + peer->cells[role_for(backwards, SIDE_PACKED)] * size,
                sizeof(op_header_t) + peer->cells[role_for(backwards, SIDE_ARRAY)] * size);
    }
    for (size_t field = 0; field < halo->nfields; field++)
        halo->arrays[field].size = plan->ncells * halo->cell_size;
    halo->device.prepared &= plan->device.listed[backwards];
}

static rdma_status_t make_buffers(struct index_plan *plan)
{
    rdma_halo_t *halo = &plan->halo;
    if (plan->pattern.failed)
        return no_memory_for_ids(halo->ctx);
    EACH_PEER (&plan->pattern, peer) {
        size_t size = 0;
        TRY(rdmai_index_measure(plan, peer, &size));
        if (peer->endpoint != NO_ENDPOINT)
            TRY(rdmai_index_reserve(halo->ctx, &halo->channel, peer->pid, size));
        else if (!buffer_reserve(&plan->self_buffer, size))
            return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes of buffers", size);
    }
    return rdmai_halo_set_arrays(halo, halo->nfields);
}

rdma_status_t rdmai_index_open(struct index_plan *plan, rdma_status_t agreed, rdma_status_t own,
                               rdma_halo_t **result)
{
    TRY(rdmai_halo_open(&plan->halo, agreed, agreed || own ? own : make_buffers(plan), result));
    plan->reducing = &plan->pattern;
    rdmai_index_use(plan, has_owners(plan) ? RDMA_OP_COPY : RDMA_OP_SUM);
    return RDMA_SUCCESS;
}

static rdma_status_t copy_pattern(struct index_plan *plan, const struct index_plan *model)
{
    rdma_t *ctx = plan->halo.ctx;
    TRY(rdmai_index_check_type(&ctx->job, plan->halo.kind, plan->halo.type));
    TRY(rdmai_index_check_cells(plan, model->ncells));
    plan->ncells = model->ncells;
    return rdmai_pattern_copy(&plan->pattern, &model->pattern) ? RDMA_SUCCESS
                                                               : no_memory_for_ids(ctx);
}

static rdma_status_t like(const rdma_halo_t *model, rdma_halo_t *halo, rdma_halo_t **result)
{
    struct index_plan *plan = (struct index_plan *)halo;
    return rdmai_index_open(plan, RDMA_SUCCESS,
                            copy_pattern(plan, (const struct index_plan *)model), result);
}

static rdma_status_t set_op(rdma_halo_t *halo, rdma_op_t op)
{
    rdmai_index_use((struct index_plan *)halo, op);
    return RDMA_SUCCESS;
}

void rdmai_index_release(rdma_halo_t *halo)
{
    struct index_plan *plan = (struct index_plan *)halo;
    rdmai_pattern_free(&plan->pattern);
    rdmai_buffer_free(&plan->self_buffer);
    rdmai_buffer_free(&plan->device.written[false]);
    rdmai_buffer_free(&plan->device.written[true]);
    rdmai_index_free_device_memory(&plan->device);
}

/* The two kinds differ only in their patterns. */
#define KIND(kind_id)                                                                              \
    {                                                                                              \
        .id = (kind_id), .size = sizeof(struct index_plan), INDEX_HOOKS, .set_op = set_op,         \
        .like = like, .release = rdmai_index_release                                               \
    }

const struct halo_kind rdmai_index_kind = KIND(PLAN_INDEX);
const struct halo_kind rdmai_shared_kind = KIND(PLAN_SHARED);
