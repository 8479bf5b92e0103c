/* The life of a plan, and the calls that run any kind. */
#include "plan/device.h"
#include "registration/abandon.h"
#include "superstep/superstep.h"

#include <stdlib.h>

static void release_plan(struct channel *channel)
{
    rdma_halo_t *halo = (rdma_halo_t *)channel;
    if (halo->kind->release)
        halo->kind->release(halo);
    rdmai_halo_device_release(halo);
    rdmai_snapshots_free(&halo->ghosts);
    free(halo);
}

static bool uses(const struct channel *channel, const struct span *span)
{
    const rdma_halo_t *halo = (const rdma_halo_t *)channel;
    const struct device_kind *kind = halo->kind->on_device;
    for (size_t i = 0; kind->count && i < kind->count(halo); i++) {
        size_t size = 0;
        uintptr_t start = (uintptr_t)kind->array(halo, i, &size);
        if (halo->device && device_array(halo, i)->address)
            start = (uintptr_t)device_array(halo, i)->address;
        if (size > 0 && start >= span->start && start < span->end)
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
    **halo =
        (rdma_halo_t){.channel = {.release = release_plan, .uses = uses}, .ctx = ctx, .kind = kind};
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

rdma_status_t rdmai_halo_check_idle(rdma_halo_t *halo)
{
    if (UNLIKELY(halo->channel.in_flight))
        return HALO_FAIL(halo, RDMA_ERR_BUSY,
                         "the plan has an exchange in flight; call rdma_halo_end first");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_halo_check_in_flight(rdma_halo_t *halo)
{
    if (UNLIKELY(!halo->channel.in_flight))
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "the plan has no exchange in flight; call rdma_halo_begin first");
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t begin(rdma_halo_t *halo, void *const *data, bool whole)
{
    const struct halo_kind *kind = halo->kind;
    TRY(rdmai_halo_check_idle(halo));
    if (kind->bind)
        TRY(kind->bind(halo, data));
    count_step(halo->ctx, false);
    if (may_use_device(halo)) {
        TRY(rdmai_halo_locate(halo));
        if (halo->channel.device_buffers)
            return rdmai_halo_device_begin(halo, whole);
    }
    TRY(channel_start(halo->ctx, &halo->channel));
    if (kind->pack)
        kind->pack(halo);
    TRY(channel_send(halo->ctx, &halo->channel));
    if (kind->overlap)
        kind->overlap(halo, whole);
    if (!whole)
        DIAG(halo->ctx, rdmai_halo_watch_ghosts(halo));
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t end(rdma_halo_t *halo, bool whole)
{
    TRY(rdmai_halo_check_in_flight(halo));
    if (UNLIKELY(halo->channel.device_buffers))
        return rdmai_halo_device_end(halo, whole);
    if (!whole && may_use_device(halo) && halo->kind->unpack)
        TRY(rdmai_halo_await_caller(halo));
    DIAG(halo->ctx, rdmai_ghosts_compare(halo->ctx, &halo->ghosts));
    TRY(rdmai_channel_finish(halo->ctx, &halo->channel));
    return halo->kind->unpack ? halo->kind->unpack(halo, whole) : RDMA_SUCCESS;
}

static rdma_status_t exchange(rdma_halo_t *halo, void *const *data)
{
    TRY(begin(halo, data, true));
    return end(halo, true);
}

static rdma_status_t test(rdma_halo_t *halo, int *ready)
{
    if (!ready)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "ready is NULL");
    bool done = false;
    *ready = 0;
    TRY(rdmai_halo_check_in_flight(halo));
    TRY(halo->channel.device_buffers
            ? rdmai_device_buffers_poll(halo->ctx, &halo->channel, ALL_ENDPOINTS, &done)
            : rdmai_channel_poll(halo->ctx, &halo->channel, &done));
    *ready = done;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_halo_exchange(rdma_halo_t *halo, void *const *data)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, exchange(halo, data)));
}

rdma_status_t rdma_halo_begin(rdma_halo_t *halo, void *const *data)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, begin(halo, data, false)));
}

rdma_status_t rdma_halo_test(rdma_halo_t *halo, int *ready)
{
    return HALO_CALL(halo, test(halo, ready));
}

rdma_status_t rdma_halo_end(rdma_halo_t *halo)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, end(halo, false)));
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
