/* A whole step of a channel that has large endpoints, which packs, sends and unpacks them a chunk
 * at a time (transport/chunks.h). A neighbour may take the ordinary step of channel.h instead.
 *
 * A neighbour whose header differs from the caller's wants something else of the step, and then
 * nothing may be written. So the writing waits until all neighbours have been heard. But one that
 * is late must not hold up the others for good, as it may be waiting for them: after a while, the
 * writing starts without it. */
#ifndef RDMAI_CHANNEL_PIPELINE_H
#define RDMAI_CHANNEL_PIPELINE_H

#include "channel/channel.h"
#include "transport/chunks.h"

struct pipelined_step {
    struct part_hooks parts;
    uint64_t header; /* with which every message starts */

    /* Copies some more of what the process needs from itself. False once nothing is left. */
    bool (*copy_own)(void *data);

    /* The results: the first endpoint whose header differs, or NULL, and whether cells had been
     * written when that arrived. */
    const struct endpoint *differing;
    bool has_written;
};

/* The channel has no device buffers, and no cell is both read and written. */
rdma_status_t rdmai_channel_pipeline(rdma_t *ctx, struct channel *channel,
                                     struct pipelined_step *step);

#endif
