/* Creating, naming and destroying a plan of any kind. */
#include "plan/device.h"
#include "registration/abandon.h"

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

rdma_status_t rdmai_halo_new(rdma_t *ctx, const struct halo_kind *kind, rdma_status_t own,
                             rdma_halo_t **result, rdma_halo_t **halo)
{
    if (result)
        *result = NULL;
    else
        own = FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "halo is NULL");
    *halo = own ? NULL : calloc(1, kind->size);
    if (!own && !*halo)
        own = FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a plan");
    bool reclaim = has_abandoned(&ctx->abandoned);
    rdma_status_t status = rdmai_sparse_exchange(ctx, kind->id, own, NULL, &reclaim, NULL);
    if (!status && reclaim)
        status = rdmai_reclaim(ctx);
    if (status || own) {
        free(*halo);
        return status ? status : own;
    }
    **halo = (rdma_halo_t){
        .channel = {.endpoints.varies = kind->lengths_vary, .release = release_plan, .uses = uses},
        .ctx = ctx,
        .kind = kind};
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

rdma_status_t rdmai_halo_refuse(rdma_halo_t *halo, const char *call)
{
    return halo ? rdmai_refuse(halo->ctx, call)
                : rdmai_report_alone(-1, call, RDMA_ERR_ARGUMENT, "the plan is NULL");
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
    if (halo->device.callers_stream && !halo->channel.in_flight)
        rdma_halo_set_stream(halo, NULL); /* so that the caller can destroy it */
    rdmai_abandon_channel(halo->ctx, &halo->channel);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_destroy_later(rdma_halo_t *halo, int force)
{
    if (halo && is_inherited(halo->ctx))
        return RDMA_SUCCESS;
    return HALO_CALL(halo, destroy_later(halo, force));
}
