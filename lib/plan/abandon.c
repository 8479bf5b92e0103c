/* Giving a plan up without waiting; registration/reclaim.c releases it. */
#include "registration/abandon.h"
#include "plan/device.h"

static rdma_status_t destroy_later(rdma_halo_t *halo, bool force)
{
    if (!force)
        TRY(rdmai_halo_check_idle(halo));
    if (halo->device && halo->device->stream && !halo->channel.in_flight)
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
