/* Creating, naming and destroying a plan of any kind, and choosing its operation. */
#include "plan/device.h"
#include "registration/abandon.h"
#include "transport/agree.h"

#include <inttypes.h>
#include <rdma_binding.h>
#include <stdlib.h>

static void release_plan(struct channel *channel)
{
    rdma_halo_t *halo = (rdma_halo_t *)channel;
    if (halo->kind->release)
        halo->kind->release(halo);
    rdmai_halo_device_release(halo);
    rdmai_snapshots_free(&halo->ghosts);
    free(halo->arrays);
    free(halo);
}

static bool uses(const struct channel *channel, const struct span *span)
{
    const rdma_halo_t *halo = (const rdma_halo_t *)channel;
    for (size_t i = 0; i < halo->narrays; i++) {
        const struct halo_array *array = &halo->arrays[i];
        const uintptr_t start = (uintptr_t)(array->device ? array->device : array->host);
        if (array->size > 0 && start >= span->start && start < span->end)
            return true;
    }
    return false;
}

/* `*consensus` becomes that of all processes. */
static rdma_status_t new_plan(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                              struct consensus *consensus, rdma_halo_t **result, rdma_halo_t **halo)
{
    if (result)
        *result = NULL;
    else
        own = FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "halo is NULL");
    *halo = own ? NULL : calloc(1, kind->size);
    if (!own && !*halo)
        own = FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a plan");
    consensus->call = CALL_PLAN_CREATE;
    consensus->subject = kind->id;
    consensus->flags = has_abandoned(&ctx->abandoned) ? CONSENSUS_MORE : 0;
    rdma_status_t status = rdmai_agree(&ctx->net, consensus, own);
    if (!status && consensus->flags & CONSENSUS_MORE)
        status = rdmai_reclaim(ctx);
    if (status || own) {
        free(*halo);
        return status ? status : own;
    }
    **halo = (rdma_halo_t){.channel = {.endpoints.varies = kind->lengths_vary,
                                       .release = release_plan,
                                       .drop_stream = rdmai_halo_drop_stream,
                                       .uses = uses},
                           .ctx = ctx,
                           .kind = kind};
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_new(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                             rdma_halo_t **result, rdma_halo_t **halo)
{
    return new_plan(ctx, kind, own, &(struct consensus){0}, result, halo);
}

/* A type and a width travel as one number. */
#define WIDTH_MAX (UINT64_MAX / TYPE_COUNT - 1)

rdma_status_t rdmai_halo_check_cell(struct job *job, rdma_type_t type, size_t width)
{
    if ((unsigned)type >= TYPE_COUNT)
        return FAIL(job, RDMA_ERR_ARGUMENT, "type is %d, which is no rdma_type_t", (int)type);
    if (width == 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "width is 0, but a cell has at least one number");
    if (width > WIDTH_MAX || width > PTRDIFF_MAX / type_size(type))
        return FAIL(job, RDMA_ERR_ARGUMENT, "the size of a cell of width %zu overflows", width);
    return RDMA_SUCCESS;
}

/* Collective, once it is known that the processes' values differ. Each compares its own with that
 * of the one before it, and `explain` records the cause where they differ. */
static rdma_status_t refuse_difference(rdma_t *ctx, unsigned kind, uint64_t ours,
                                       void (*explain)(struct job *, uint64_t, uint64_t))
{
    struct job *job = &ctx->job;
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    uint64_t theirs = ours;
    if (job->pid + 1 < job->nprocs)
        rdmai_sparse_add(&sparse, job->pid + 1, &ours, sizeof ours);
    TRY(rdmai_sparse_exchange(ctx, kind, RDMA_SUCCESS, &sparse, NULL, &in));
    if (in->count > 0)
        memcpy(&theirs, in->items[0].bytes, sizeof theirs);
    if (theirs != ours)
        explain(job, theirs, ours);
    const rdma_status_t own = theirs != ours ? RDMA_ERR_MISMATCH : RDMA_SUCCESS;
    const rdma_status_t status = rdmai_sparse_exchange(ctx, kind, own, NULL, NULL, NULL);
    if (!is_final(status))
        rdmai_sparse_forget(ctx);
    return status ? status : RDMA_ERR_MISMATCH;
}

static void explain_cells(struct job *job, uint64_t theirs, uint64_t ours)
{
    rdmai_set_cause(job,
                    "pid %d has type %s and width %" PRIu64 ", but pid %d has type %s and width "
                    "%" PRIu64,
                    job->pid - 1, rdmai_type_names[theirs % TYPE_COUNT], theirs / TYPE_COUNT,
                    job->pid, rdmai_type_names[ours % TYPE_COUNT], ours / TYPE_COUNT);
}

rdma_status_t rdmai_halo_new_typed(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                                   rdma_type_t type, size_t width, rdma_halo_t **result,
                                   rdma_halo_t **halo)
{
    const uint64_t cell = (uint64_t)width * TYPE_COUNT + (unsigned)type;
    struct consensus consensus = {.value = cell};
    own = own ? own : rdmai_halo_check_cell(&ctx->job, type, width);
    TRY(new_plan(ctx, kind, own, &consensus, result, halo));
    if (consensus.flags & CONSENSUS_VALUES_DIFFER) {
        free(*halo);
        return refuse_difference(ctx, kind->id, cell, explain_cells);
    }
    (*halo)->types = 1U << type;
    (*halo)->type = type;
    (*halo)->cell_size = width * type_size(type);
    (*halo)->nfields = 1;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_set_arrays(rdma_halo_t *halo, size_t count)
{
    halo->narrays = 0;
    if (count > halo->arrays_room) {
        struct halo_array *arrays = realloc(halo->arrays, count * sizeof *arrays);
        if (!arrays)
            return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY, "no memory for a list of %zu arrays", count);
        memset(arrays + halo->arrays_room, 0, (count - halo->arrays_room) * sizeof *arrays);
        halo->arrays = arrays;
        halo->arrays_room = count;
    }
    halo->narrays = count;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_open(rdma_halo_t *halo, rdma_status_t agreed, rdma_status_t own,
                              rdma_halo_t **result)
{
    rdma_t *ctx = halo->ctx;
    halo->channel.endpoints.may_pipeline = halo->kind->pipeline != NULL;
    halo->channel.endpoints.header_size = halo->kind->header_size;
    if (agreed)
        rdmai_channel_discard(ctx, &halo->channel);
    const rdma_status_t status =
        agreed ? agreed : rdmai_channel_open(ctx, halo->kind->id, own, &halo->channel);
    if (!is_final(status))
        rdmai_sparse_forget(ctx);
    if (status == RDMA_SUCCESS)
        *result = halo;
    return status;
}

static rdma_status_t check_like(const rdma_halo_t *model, int nfields)
{
    struct job *job = &model->ctx->job;
    if (!model->kind->like)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the model is no box, list, index or shared-point plan");
    if (nfields < 1)
        return FAIL(job, RDMA_ERR_ARGUMENT, "nfields is %d, but must be at least 1", nfields);
    return RDMA_SUCCESS;
}

static void explain_fields(struct job *job, uint64_t theirs, uint64_t ours)
{
    rdmai_set_cause(job, "pid %d has %" PRIu64 " fields, but pid %d has %" PRIu64, job->pid - 1,
                    theirs, job->pid, ours);
}

static rdma_status_t create_like(const rdma_halo_t *model, int nfields, rdma_type_t type,
                                 size_t width, rdma_halo_t **result)
{
    rdma_t *ctx = model->ctx;
    rdma_halo_t *halo = NULL;
    struct consensus consensus = {
        .call = CALL_PLAN_LIKE, .subject = model->channel.serial, .value = (uint64_t)nfields};
    if (result)
        *result = NULL;
    TRY(rdmai_agree(&ctx->net, &consensus, check_like(model, nfields)));
    if (consensus.flags & CONSENSUS_VALUES_DIFFER)
        return refuse_difference(ctx, model->kind->id, (uint64_t)nfields, explain_fields);
    TRY(rdmai_halo_new_typed(ctx, model->kind, RDMA_SUCCESS, type, width, result, &halo));
    halo->nfields = (size_t)nfields;
    return model->kind->like(model, halo, result);
}

rdma_status_t rdma_halo_create_like(const rdma_halo_t *model, int nfields, rdma_type_t type,
                                    size_t width, rdma_halo_t **halo)
{
    if (model)
        return PUBLIC_CALL(model->ctx, create_like(model, nfields, type, width, halo));
    if (halo)
        *halo = NULL;
    return rdmai_halo_refuse(NULL, __func__);
}

rdma_status_t rdmai_halo_op_mismatch(rdma_halo_t *halo, int pid, op_header_t theirs)
{
    return HALO_FAIL(halo, RDMA_ERR_MISMATCH,
                     "pid %d chose %s, but pid %d chose %s; nothing was written", pid,
                     theirs < OP_COUNT ? rdmai_op_names[theirs] : "no known operation",
                     halo->ctx->job.pid, rdmai_op_names[halo->op]);
}

static rdma_status_t set_op(rdma_halo_t *halo, rdma_op_t op)
{
    if (!halo->types)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "only an index plan, a box or list plan, or a grid plan with "
                         "RDMA_HALO_TYPED has an operation");
    if ((unsigned)op >= OP_COUNT)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "op is %d, which is no rdma_op_t", (int)op);
    for (unsigned type = 0; type < TYPE_COUNT; type++) {
        if (halo->types >> type & 1 && !rdmai_op_suits(op, type))
            return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "%s does not apply to the plan's %s",
                             rdmai_op_names[op], rdmai_type_names[type]);
    }
    TRY(rdmai_halo_check_idle(halo));
    if (op != halo->op && halo->kind->set_op)
        TRY(halo->kind->set_op(halo, op));
    halo->op = op;
    return halo->device.prepared ? RDMA_SUCCESS : as_final(rdmai_halo_await_tables(halo));
}

rdma_status_t rdma_halo_set_op(rdma_halo_t *halo, rdma_op_t op)
{
    return HALO_CALL(halo, set_op(halo, op));
}

rdma_status_t rdmai_halo_refuse(rdma_halo_t *halo, const char *call)
{
    return halo ? rdmai_refuse(halo->ctx, call)
                : rdmai_report_alone(-1, call, RDMA_ERR_ARGUMENT, "the plan is NULL");
}

size_t rdma_halo_array_size(const rdma_halo_t *halo, int index)
{
    return halo && index >= 0 && (size_t)index < halo->narrays ? halo->arrays[index].size : 0;
}

static rdma_status_t set_name(rdma_halo_t *halo, const char *name)
{
    size_t length = 0;
    TRY(measure_name(&halo->ctx->job, name, &length));
    memcpy(halo->channel.name, name ? name : "", length + 1);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_set_name(rdma_halo_t *halo, const char *name)
{
    return HALO_CALL(halo, set_name(halo, name));
}

rdma_status_t rdma_halo_destroy(rdma_halo_t *halo)
{
    if (!halo)
        return rdmai_halo_refuse(halo, __func__);
    rdma_t *ctx = halo->ctx;
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    return PUBLIC_CALL(ctx, rdmai_channel_close(ctx, &halo->channel));
}

/* registration/abandon.c releases the plan once all processes have abandoned it. */
static rdma_status_t destroy_later(rdma_halo_t *halo, bool force)
{
    if (!force)
        TRY(rdmai_halo_check_idle(halo));
    rdmai_halo_drop_stream(&halo->channel); /* so that the caller can destroy it */
    rdmai_abandon_channel(halo->ctx, &halo->channel);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_destroy_later(rdma_halo_t *halo, int force)
{
    if (halo && is_inherited(halo->ctx))
        return RDMA_SUCCESS;
    return HALO_CALL(halo, destroy_later(halo, force));
}
