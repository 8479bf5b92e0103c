/* One exchange of an index plan, on the host. */
#include "plan/index/index.h"

#include <stdlib.h>

static struct index_plan *plan_of(rdma_halo_t *halo)
{
    return (struct index_plan *)halo;
}

/* Backwards, every cell is copied. Forwards, RDMA_OP_COPY keeps a reduction's first operand. */
static void apply_lists(const struct index_plan *plan, const struct index_peer *peer,
                        enum index_side written, char *to, const char *from)
{
    const struct operand_lists *lists = lists_for(peer, runs_backwards(plan), written);
    rdmai_copy_indexed(&lists->firsts, written, plan->cell_size, to, from);
    if (runs_backwards(plan))
        rdmai_copy_indexed(&lists->others, written, plan->cell_size, to, from);
    else if (plan->halo.op != RDMA_OP_COPY)
        rdmai_accumulate_indexed(&lists->others, written, plan->cell_size, to, from, plan->type,
                                 plan->halo.op);
}

static rdma_status_t bind_array(rdma_halo_t *halo, void *const *data)
{
    struct index_plan *plan = plan_of(halo);
    halo->arrays[0].host = data ? data[0] : NULL;
    if (UNLIKELY(!host_array(plan) && plan->ncells > 0))
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "%s is NULL, but the plan has %zu cells here",
                         data ? "data[0]" : "data", plan->ncells);
    return RDMA_SUCCESS;
}

static void pack(rdma_halo_t *halo)
{
    const struct index_plan *plan = plan_of(halo);
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct index_peer *peer = &plan->peers[i];
        if (peer == plan->self)
            continue;
        char *outbox = channel_outbox(&halo->channel, peer->endpoint);
        write_op_header(halo, outbox);
        if (LIKELY(host_array(plan)))
            apply_lists(plan, peer, SIDE_PACKED, outbox + sizeof(op_header_t), host_array(plan));
    }
}

/* Even rdma_halo_exchange sends the process's own cells through a buffer, because the array must
 * stay unwritten if a neighbour turns out to have chosen another operation. */
static void overlap(rdma_halo_t *halo, bool whole)
{
    (void)whole;
    const struct index_plan *plan = plan_of(halo);
    if (plan->self && host_array(plan))
        apply_lists(plan, plan->self, SIDE_PACKED, plan->self_buffer, host_array(plan));
}

static rdma_status_t unpack(rdma_halo_t *halo, bool whole)
{
    (void)whole;
    struct index_plan *plan = plan_of(halo);
    TRY(check_op_headers(halo));
    if (UNLIKELY(!host_array(plan)))
        return RDMA_SUCCESS;
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct index_peer *peer = &plan->peers[i];
        const char *packed = peer == plan->self ? plan->self_buffer
                                                : channel_inbox(&halo->channel, peer->endpoint) +
                                                      sizeof(index_header_t);
        apply_lists(plan, peer, SIDE_ARRAY, host_array(plan), packed);
    }
    rdmai_copy_indexed(&plan->repeats, SIDE_ARRAY, plan->cell_size, host_array(plan),
                       host_array(plan));
    return RDMA_SUCCESS;
}

static void watch_cells(struct index_plan *plan, const struct index_list *cells)
{
    const size_t run = cells->contiguous ? cells->count : 1;
    const struct layout layout = {.block = run * plan->cell_size};
    for (size_t i = 0; i < cells->count; i += run)
        rdmai_diag_ghosts(plan->halo.ctx->diag, &plan->halo.ghosts, 0, host_array(plan),
                          cells->items[i].at[SIDE_ARRAY] * plan->cell_size, &layout);
}

static void snapshot_ghosts(rdma_halo_t *halo)
{
    struct index_plan *plan = plan_of(halo);
    if (reduces_into_owners(plan))
        return;
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct operand_lists *lists =
            lists_for(&plan->peers[i], runs_backwards(plan), SIDE_ARRAY);
        watch_cells(plan, &lists->firsts);
        watch_cells(plan, &lists->others);
    }
    watch_cells(plan, &plan->repeats);
}

static void release(rdma_halo_t *halo)
{
    struct index_plan *plan = plan_of(halo);
    free(plan->peers);
    free(plan->self_buffer);
    free(plan->indices);
    rdmai_buffer_free(&plan->written[false]);
    rdmai_buffer_free(&plan->written[true]);
}

static rdma_status_t set_op(rdma_halo_t *halo, rdma_op_t op)
{
    rdmai_index_set_op(plan_of(halo), op);
    return RDMA_SUCCESS;
}

/* The two kinds differ only in their lists. */
#define KIND(kind_id)                                                                              \
    {                                                                                              \
        .id = (kind_id), .size = sizeof(struct index_plan), .header_size = sizeof(index_header_t), \
        .array_noun = "array", .bind = bind_array, .pack = pack, .overlap = overlap,               \
        .unpack = unpack, .snapshot_ghosts = snapshot_ghosts, .prepare = rdmai_index_prepare,      \
        .launch = rdmai_index_launch, .mirror = rdmai_index_mirror, .set_op = set_op,              \
        .release = release                                                                         \
    }

const struct halo_kind rdmai_index_kind = KIND(PLAN_INDEX);
const struct halo_kind rdmai_shared_kind = KIND(PLAN_SHARED);

void rdmai_index_set_op(struct index_plan *plan, rdma_op_t op)
{
    plan->halo.op = op;
    plan->halo.types = 1U << plan->type;
    for (size_t i = 0; i < plan->npeers; i++) {
        const struct index_peer *peer = &plan->peers[i];
        if (peer != plan->self)
            channel_set_lengths(&plan->halo.channel, peer->endpoint,
                                message_size(plan, peer, runs_backwards(plan)),
                                message_size(plan, peer, !runs_backwards(plan)));
    }
}
