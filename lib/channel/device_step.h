/* What the two halves of a step through ports share.
 *
 * All device work is on one stream. In step n, a process records its event of n's parity after its
 * pack, signals, and waits on the stream for the like event of each peer that it has opened. So:
 *
 * - It unpacks after the peers' packs.
 * - Its pack of n + 1 follows their unpacks of n - 1, which read the inboxes that it writes.
 * - A wait takes the right record: the peer records that event again in n + 2, for which it needs
 *   our signal of n + 1.
 *
 * Where events cannot be shared, the host waits for its own before it signals, to the same effect.
 */
#ifndef RDMAI_CHANNEL_DEVICE_STEP_H
#define RDMAI_CHANNEL_DEVICE_STEP_H

#include "channel/device_buffers.h"

/* Moving this many unused bytes costs less than starting another copy. */
#define GAP_MAX (16 * KIB)

/* Joins the copies of consecutive links, which lie alike in pinned and in device memory. */
struct run {
    char *to;
    const char *from;
    size_t start, end;
};

static inline rdma_status_t flush(rdma_t *ctx, const struct device_buffers *buffers,
                                  struct run *run)
{
    const size_t size = run->end - run->start;
    const size_t start = run->start;
    run->start = run->end = 0;
    if (size == 0)
        return RDMA_SUCCESS;
    return rdmai_device_copy(&ctx->job, buffers->stream, run->to + start, run->from + start, size);
}

static inline rdma_status_t extend(rdma_t *ctx, const struct device_buffers *buffers,
                                   struct run *run, size_t start, size_t end)
{
    if (run->end == 0 || start - run->end > GAP_MAX) {
        TRY(flush(ctx, buffers, run));
        run->start = start;
    }
    run->end = end;
    return RDMA_SUCCESS;
}

static inline char *pinned_outbox(const struct device_buffers *buffers, size_t endpoint)
{
    return buffers->pinned + outbox_offset(buffers, endpoint);
}

static inline char *pinned_inbox(const struct device_buffers *buffers, size_t endpoint)
{
    return buffers->pinned + inbox_offset(buffers, endpoint, 0);
}

static inline bool is_for_mpi(const struct device_buffers *buffers,
                              const struct endpoint_protocol *protocol)
{
    return buffers->aware && !buffers->on_host && protocol->by_message;
}

#endif
