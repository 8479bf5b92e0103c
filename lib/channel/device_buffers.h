/* Ports: the ends of a channel's links in device memory.
 *
 * A process opens them alone, when it first has device memory to exchange, and from then on takes
 * every step through them. Its neighbours need not know. In each step, a link's bytes go either
 *
 *   directly: a kernel writes them into the peer's device inbox, and an event says when, or
 *   staged:   they pass through pinned memory and the link's own buffers.
 *
 * The step's signal always takes the link's way, and so do the first `heading` bytes, which are the
 * host's to write and read. */
#ifndef RDMAI_CHANNEL_DEVICE_BUFFERS_H
#define RDMAI_CHANNEL_DEVICE_BUFFERS_H

#include "channel/channel.h"
#include "device/device.h"

/* The table at the start of the block has a row of these for each use: a link's buffer as an offset
 * from the block. Where there are two rows, the step's parity picks one. */
typedef int64_t device_offset_t;
enum { ROW_OUT = 0, ROW_IN = 2, ROW_BOUNCED = 4, ROW_COUNT };

/* What we have of a peer's ports. */
enum acquaintance { PEER_UNHEARD, PEER_OPENED, PEER_DECLINED };

struct endpoint_buffers {
    size_t in, out;  /* offsets in an inbox and in the outbox */
    size_t incoming; /* how much of `receive_size` a step brings; at first all */
    bool direct;     /* from the next step on, we may write into `targets` */
    bool landed;     /* the link has arrived, and any upload is queued */
    bool complete;   /* a poll has found its bytes on the device */
    bool came_directly;

    enum acquaintance peer;
    char *mapping;
    char *targets[2];
    rdma_event_t *packed[2]; /* the peer's, if the back end shares events */
};

/* The staged outboxes come from the device in so many chunks at most, and each moves on while the
 * next is copied. */
#define BOUNCE_CHUNKS 8
#define BOUNCE_CHUNK_MIN (256 * KIB)

struct chunk {
    rdma_event_t *fetched;
    size_t end; /* in the block */
};

struct device_buffers {
    int device;
    rdma_stream_t *stream;
    size_t heading;
    size_t table_size, outbox_size, inbox_size;
    char *block;  /* the table, the outbox, and an inbox for each parity */
    char *pinned; /* the table, the outbox, and one inbox */
    bool aware;   /* messages may name device memory */

    rdma_event_t *uploaded; /* after the latest copy out of the pinned table or inbox */
    uint64_t uploading;     /* the step of that copy plus 1, or 0 once it is complete */

    struct chunk chunks[BOUNCE_CHUNKS];
    size_t nchunks, chunks_awaited; /* of this step */

    bool offered;
    rdma_event_t *packed[2]; /* by parity, after all earlier work; NULL unless peers may write */

    bool on_host, on_device; /* who reads and writes this step's bytes; one or both */
    struct endpoint_buffers items[];
};

/* Local, once the channel has all its links. */
rdma_status_t rdmai_device_buffers_open(rdma_t *ctx, struct channel *channel, int device,
                                        size_t heading);

/* Both wait for the device, and accept a channel without ports. If ports are shared, every peer
 * detaches from them before they close. */
void rdmai_device_buffers_detach(struct channel *channel);
void rdmai_device_buffers_close(struct channel *channel);

/* A step is `start`, work on the stream that fills the device's outboxes, `fetch`, filling the
 * host's, `send`, and `finish`, with any polls in between. After that, the host's inboxes are valid
 * if the step is `on_host`, and the device's for later work on the stream if it is `on_device`.
 *
 * `send` waits for the stream if any link is staged: a neighbour must never have to wait until we
 * call the library again. */
void rdmai_device_buffers_start(rdma_t *ctx, struct channel *channel, bool on_host, bool on_device);
rdma_status_t rdmai_device_buffers_fetch(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_send(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_finish(rdma_t *ctx, struct channel *channel);

/* Sets `*done` once the bytes of `link`, or with ALL_LINKS of each, are complete on the device. */
#define ALL_ENDPOINTS SIZE_MAX
rdma_status_t rdmai_device_buffers_poll(rdma_t *ctx, struct channel *channel, size_t endpoint,
                                        bool *done);

/* Between the files of this module. */
void rdmai_device_buffers_offer(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_meet(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_write_table(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_await_uploads(rdma_t *ctx, struct device_buffers *buffers);
rdma_status_t rdmai_device_buffers_note_upload(rdma_t *ctx, struct channel *channel);

static inline bool has_shared_device_buffers(const struct channel *channel)
{
    return channel->device_buffers && channel->device_buffers->packed[0];
}

/* Where a link's outbox and its inbox of a parity lie in the block. The pinned one has parity 0. */
static inline size_t outbox_offset(const struct device_buffers *buffers, size_t endpoint)
{
    return buffers->table_size + buffers->items[endpoint].out;
}

static inline size_t inbox_offset(const struct device_buffers *buffers, size_t endpoint,
                                  uint64_t step)
{
    return buffers->table_size + buffers->outbox_size + (step & 1) * buffers->inbox_size +
           buffers->items[endpoint].in;
}

/* The device's buffers of a step, which are line-aligned. */
static inline char *device_outbox(const struct device_buffers *buffers, size_t endpoint,
                                  uint64_t step, bool on_host)
{
    const struct endpoint_buffers *own = &buffers->items[endpoint];
    return own->direct && !on_host ? own->targets[step & 1]
                                   : buffers->block + outbox_offset(buffers, endpoint);
}

static inline char *device_inbox(const struct device_buffers *buffers, size_t endpoint,
                                 uint64_t step)
{
    return buffers->block + inbox_offset(buffers, endpoint, step);
}

/* For a kernel: where the block has the row with this step's outboxes or inboxes. */
static inline size_t device_table_row(const struct channel *channel, bool sending)
{
    const size_t parity = channel->endpoints.step & 1;
    const size_t out = channel->device_buffers->on_host ? ROW_BOUNCED : ROW_OUT + parity;
    return (sending ? out : ROW_IN + parity) * channel->endpoints.count * sizeof(device_offset_t);
}

#endif
