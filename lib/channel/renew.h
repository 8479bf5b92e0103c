/* Changing the neighbours of an open channel. Each change needs a round before it, in which all
 * processes have agreed that no step is in flight, and both ends of an endpoint change alike. */
#ifndef RDMAI_CHANNEL_RENEW_H
#define RDMAI_CHANNEL_RENEW_H

#include "channel/channel.h"

/* Collective. Gives `channel` the endpoints that were reserved in `fresh`, which is otherwise all
 * zeros, and closes its device buffers. `consensus` is that of the round before, with unmap_flag.
 * A failure leaves `channel` as it was. Either way, nothing of `fresh` is left to free. */
rdma_status_t rdmai_channel_renew(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                  const struct consensus *consensus, struct channel *channel,
                                  struct channel *fresh);

/* An endpoint that rests keeps its buffers, but takes no part in steps and has no index. The calls
 * for that are local. The first comes after the last rdmai_channel_reserve. */
rdma_status_t rdmai_channel_allow_resting(rdma_t *ctx, struct channel *channel);
void rdmai_channel_rest(struct channel *channel);

/* Wakes the endpoint that had `index` when all were awake, for steps of up to `longest` bytes each
 * way. Indices ascend after rdmai_channel_rest. */
void rdmai_channel_wake(struct channel *channel, size_t index, size_t longest);

#endif
