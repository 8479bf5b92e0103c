/* The exchange driver: one sequence for every kind of plan, on the host and on a device. */
#include "plan/device.h"
#include "superstep/superstep.h"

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

/* The part of an exchange that can be refused, and has then sent nothing. */
static ALWAYS_INLINE rdma_status_t bind(rdma_halo_t *halo, void *const *data)
{
    TRY(rdmai_halo_check_idle(halo));
    TRY(halo->kind->bind(halo, data));
    return devices_possible(halo->ctx) ? rdmai_halo_locate(halo) : RDMA_SUCCESS;
}

/* A mirror gets only the cells that a split exchange reads, so a mirrored plan always takes the
 * split steps. */
static ALWAYS_INLINE bool runs_whole(const rdma_halo_t *halo, bool whole)
{
    return whole && !halo->device.mirrored;
}

static ALWAYS_INLINE rdma_status_t start(rdma_halo_t *halo, bool whole)
{
    const struct halo_kind *kind = halo->kind;
    count_step(halo->ctx, false);
    TRY(channel_start(halo->ctx, &halo->channel));
    if (has_device_buffers(halo))
        TRY(as_final(rdmai_halo_device_pack(halo, whole)));
    if (kind->pack)
        kind->pack(halo);
    TRY(channel_send(halo->ctx, &halo->channel));
    if (kind->overlap)
        kind->overlap(halo, runs_whole(halo, whole));
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t finish(rdma_halo_t *halo, bool whole)
{
    const struct halo_kind *kind = halo->kind;
    TRY(rdmai_channel_finish(halo->ctx, &halo->channel));
    if (has_device_buffers(halo))
        TRY(rdmai_halo_device_arrived(halo, whole));
    const rdma_status_t status =
        kind->unpack ? kind->unpack(halo, runs_whole(halo, whole)) : RDMA_SUCCESS;
    if (has_device_buffers(halo))
        TRY(rdmai_halo_device_unpack(halo, status == RDMA_SUCCESS));
    return status;
}

rdma_status_t rdmai_halo_run(rdma_halo_t *halo)
{
    TRY(start(halo, true));
    return finish(halo, true);
}

static rdma_status_t exchange(rdma_halo_t *halo, void *const *data)
{
    TRY(bind(halo, data));
    if (UNLIKELY(halo->channel.endpoints.memory.chunks)) {
        bool ran = false;
        TRY(halo->kind->pipeline(halo, &ran));
        if (ran) {
            count_step(halo->ctx, false);
            return RDMA_SUCCESS;
        }
    }
    TRY(start(halo, true));
    return finish(halo, true);
}

static void snapshot_ghosts(rdma_halo_t *halo)
{
    if (halo->kind->snapshot_ghosts && rdmai_diag_checks(halo->ctx->diag))
        halo->kind->snapshot_ghosts(halo);
}

rdma_status_t rdmai_halo_start(rdma_halo_t *halo)
{
    TRY(start(halo, false));
    if (has_device_buffers(halo))
        TRY(as_final(rdmai_halo_device_suspend(halo)));
    else
        DIAG(halo->ctx, snapshot_ghosts(halo));
    if (UNLIKELY(halo->ctx->job.has_progress_thread))
        rdmai_channel_lend(halo->ctx, &halo->channel);
    else
        TRY(rdmai_endpoints_push(&halo->ctx->net, &halo->channel.endpoints));
    return RDMA_SUCCESS;
}

static rdma_status_t begin(rdma_halo_t *halo, void *const *data)
{
    TRY(bind(halo, data));
    return rdmai_halo_start(halo);
}

static rdma_status_t test(rdma_halo_t *halo, int *ready)
{
    if (!ready)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT, "ready is NULL");
    bool done = false;
    *ready = 0;
    TRY(rdmai_halo_check_in_flight(halo));
    TRY(rdmai_channel_poll(halo->ctx, &halo->channel, ALL_ENDPOINTS, &done));
    *ready = done;
    return RDMA_SUCCESS;
}

static rdma_status_t end(rdma_halo_t *halo)
{
    TRY(rdmai_halo_check_in_flight(halo));
    if (devices_possible(halo->ctx))
        TRY(rdmai_halo_device_resume(halo));
    DIAG(halo->ctx, rdmai_diag_ghosts_due(halo->ctx->diag, &halo->ghosts));
    return finish(halo, false);
}

rdma_status_t rdma_halo_exchange(rdma_halo_t *halo, void *const *data)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, exchange(halo, data)));
}

rdma_status_t rdma_halo_begin(rdma_halo_t *halo, void *const *data)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, begin(halo, data)));
}

rdma_status_t rdma_halo_test(rdma_halo_t *halo, int *ready)
{
    return HALO_CALL(halo, test(halo, ready));
}

rdma_status_t rdma_halo_end(rdma_halo_t *halo)
{
    return HALO_CALL(halo, OBSERVED(halo->ctx, end(halo)));
}
