/* What an exchange does about device memory and streams.
 *
 * Each array of an exchange may be anywhere. The kind's `pack` and `unpack` handle those on the
 * host, and its `launch` those on the device. Where kernels do not load, the plan is mirrored: its
 * `mirror` copies the cells in question to an array on the host, which `pack` and `unpack` then
 * take for the caller's. */
#ifndef RDMAI_PLAN_DEVICE_H
#define RDMAI_PLAN_DEVICE_H

#include "channel/device_buffers.h"
#include "plan/plan.h"

static inline bool has_device_buffers(const rdma_halo_t *halo)
{
    return UNLIKELY(halo->channel.device_buffers != NULL);
}

/* The stream that packs and unpacks in the exchange in flight. It is the caller's if that can take
 * the plan's kernels, and otherwise the plan's own. The plan has device buffers. */
static inline rdma_stream_t *halo_stream(const rdma_halo_t *halo)
{
    return halo->channel.device_buffers->stream;
}

static inline rdma_stream_t *halo_own_stream(const rdma_halo_t *halo)
{
    return halo->channel.device_buffers->bounce.stream;
}

/* ---- The driver's hooks, in the order of an exchange ---- */

/* Finds where the bound arrays are, opens the device buffers if they need them, and waits for the
 * caller's work as far as the host must. If it fails, an exchange may still run with no arrays. */
rdma_status_t rdmai_halo_locate(rdma_halo_t *halo);

/* Packs on the device, before the host does. */
rdma_status_t rdmai_halo_device_pack(rdma_halo_t *halo, bool whole);

/* The last step of rdma_halo_begin, and the first of rdma_halo_end. If the second is refused, the
 * exchange stays in flight. */
rdma_status_t rdmai_halo_device_suspend(rdma_halo_t *halo);
rdma_status_t rdmai_halo_device_resume(rdma_halo_t *halo);

/* Before and after the host unpacks. `matched` is false if the host found a mismatch. */
rdma_status_t rdmai_halo_device_arrived(rdma_halo_t *halo, bool whole);
rdma_status_t rdmai_halo_device_unpack(rdma_halo_t *halo, bool matched);

/* ---- Setting up ---- */

/* Gives a face plan its buffers on the selected device, before the plan is opened. */
rdma_status_t rdmai_halo_own_device_buffers(rdma_halo_t *halo);

/* For `prepare`. The first sets `device.kernel`, or `device.mirrored`. The second gives
 * `device.tables` at least `room` bytes, which start as those of `contents`. */
void rdmai_halo_find_kernel(rdma_halo_t *halo, const char *name);
rdma_status_t rdmai_halo_upload_tables(rdma_halo_t *halo, const struct buffer *contents,
                                       size_t room);

/* Waits for the work of earlier exchanges. Whoever clears `device.prepared` calls it, so that the
 * next exchange can overwrite the tables. */
rdma_status_t rdmai_halo_await_tables(rdma_halo_t *halo);

static inline rdma_status_t no_memory_for_tables(rdma_halo_t *halo)
{
    return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY, "no memory for the plan's device tables");
}

/* For rdmai_halo_locate, in device_setup.c: sets each array's `host` and `device`, and makes the
 * plan ready for them. `*on_host` becomes true if the caller has passed host memory. */
rdma_status_t rdmai_halo_classify(rdma_halo_t *halo, int *device, bool *on_host);
rdma_status_t rdmai_halo_prepare(rdma_halo_t *halo, int device);

/* Frees the tables and mirrors of a plan that has lost its device buffers. It keeps the stream. */
void rdmai_halo_forget_device(rdma_halo_t *halo);

void rdmai_halo_drop_stream(struct channel *channel);
void rdmai_halo_device_release(rdma_halo_t *halo);

#endif
