/* A channel's outboxes and inboxes in device memory.
 *
 * A process opens them alone, when it first has device memory to exchange. Its neighbours need not
 * know. In each step, the bytes for a neighbour go either
 *
 *   directly: a kernel writes them into the neighbour's device inbox, and an event says when, or
 *   bounced:  they pass through bounce buffers and the endpoint's buffers on the host.
 *
 * The endpoint always carries the step's signal, and the first `header_size` bytes of the message,
 * which the host writes and reads.
 *
 * Between channel_start and channel_send, the plan queues the work that fills the device's
 * outboxes on the step's stream, calls rdmai_device_buffers_fetch, and then fills the host's. After
 * rdmai_channel_finish, the host's inboxes are valid if the step is `on_host`. The device's are
 * valid for later work on that stream if it is `on_device`.
 *
 *     block:           | table | outboxes | inboxes of even steps | inboxes of odd steps |
 *     bounce buffers:  | table | outboxes | inboxes of even steps | [inboxes of odd steps] | */
#ifndef RDMAI_CHANNEL_DEVICE_BUFFERS_H
#define RDMAI_CHANNEL_DEVICE_BUFFERS_H

#include "channel/channel.h"

/* The table tells kernels where the buffers are. A row has an offset from the block for each
 * endpoint. ROW_OUT and ROW_IN are two rows each, for even and odd steps. */
typedef int64_t device_offset_t;
enum { ROW_OUT = 0, ROW_IN = 2, ROW_BOUNCED = 4, ROW_COUNT };

/* Bounced outboxes leave the device in so many chunks at most, and each is sent while the next is
 * copied. */
#define CHUNKS_MAX 8
#define CHUNK_MIN (256 * KIB)

struct device_endpoint {
    size_t in, out;   /* offsets among the inboxes and among the outboxes */
    char *targets[2]; /* the neighbour's inboxes of even and odd steps; NULL unless mapped */
    bool direct;      /* from the next step on, this process may write them */
    bool has_header;  /* the outbox on the device starts as that in the bounce buffers does */

    /* Of the step in flight. */
    size_t staged; /* how much of the message the host's outbox has, if it is copied there */
    bool sent;
    bool received; /* the endpoint has arrived, and any upload is queued */
    bool came_directly;
    bool complete; /* a poll has found the bytes on the device */
};

struct device_buffers {
    int device;
    size_t header_size;
    size_t table_size, outboxes_size, inboxes_size;
    char *block;
    struct bounce_pool bounce;
    rdma_event_t *event;   /* serves as `packed` where events are not shared */
    bool may_get_messages; /* so the bounce buffers have inboxes of odd steps too */
    bool tried_ipc;

    bool on_host, on_device; /* who reads and writes the step's bytes; one or both */
    bool mirrored;           /* the host stands in for kernels; only the statistics need this */
    rdma_stream_t *stream;   /* the step's, which packs and unpacks: the caller's or the pool's */
    bool defers;             /* channel_send may leave the sends to the progress thread */

    rdma_event_t *packed; /* recorded after this step's pack; NULL if nothing needs that */
    bool follows_pack;    /* the pool's stream waits for it */
    bool awaits_pack;     /* the host has yet to see it complete */
    bool has_uploaded;    /* in this step; `uploads` covers that once it has finished */

    /* Checkpoints of the bounce pool. */
    uint64_t uploads;  /* after the copies out of the bounce buffers */
    uint64_t followed; /* the latest that the step's stream waits for */
    size_t nchunks, nfetched;
    struct {
        uint64_t fetched;
        size_t end; /* in the block */
    } chunks[CHUNKS_MAX];

    struct device_endpoint items[];
};

/* Local, once the channel has all its endpoints. */
rdma_status_t rdmai_device_buffers_open(rdma_t *ctx, struct channel *channel, int device,
                                        size_t header_size);

/* Waits for the device, and accepts a channel without them. Neighbours unmap them before this. */
void rdmai_device_buffers_close(struct channel *channel);

/* Marks the end of the pack. If the host packs too, brings the device's bytes to its outboxes. */
rdma_status_t rdmai_device_buffers_fetch(rdma_t *ctx, struct channel *channel);

/* The narrowest counter for the bytes that the step in flight has sent to an endpoint. */
rdma_stat_t rdmai_device_buffers_path(const struct channel *channel, size_t endpoint);

/* Says where the arrays of the next step are. */
static inline void channel_set_memory(struct channel *channel, bool on_host, bool on_device)
{
    if (!channel->device_buffers)
        return;
    channel->device_buffers->on_host = on_host;
    channel->device_buffers->on_device = on_device;
    channel->device_buffers->defers = false;
}

/* Chooses the stream of the next step, or with NULL the pool's. The caller orders the work of
 * earlier steps before it. */
static inline void channel_set_stream(struct channel *channel, rdma_stream_t *stream)
{
    struct device_buffers *device = channel->device_buffers;
    if (device)
        device->stream = stream ? stream : device->bounce.stream;
}

/* Where an endpoint's outbox, and its inbox of a step, lie in the block. */
static inline size_t outbox_offset(const struct device_buffers *device, size_t endpoint)
{
    return device->table_size + device->items[endpoint].out;
}

static inline size_t inbox_offset(const struct device_buffers *device, size_t endpoint,
                                  uint64_t step)
{
    return device->table_size + device->outboxes_size + (step & 1) * device->inboxes_size +
           device->items[endpoint].in;
}

/* The device's buffers of a step, which are aligned after the header. A step that is also `on_host`
 * sends nothing directly, as the host's bytes must join the device's. */
static inline char *device_outbox(const struct device_buffers *device, size_t endpoint,
                                  uint64_t step, bool on_host)
{
    return device->items[endpoint].direct && !on_host
               ? device->items[endpoint].targets[step & 1]
               : device->block + outbox_offset(device, endpoint);
}

static inline char *device_inbox(const struct device_buffers *device, size_t endpoint,
                                 uint64_t step)
{
    return device->block + inbox_offset(device, endpoint, step);
}

/* For a kernel: where the block has the row with this step's outboxes or inboxes. */
static inline size_t device_table_row(const struct channel *channel, bool sending)
{
    const size_t parity = channel->endpoints.step & 1;
    const size_t out = channel->device_buffers->on_host ? ROW_BOUNCED : ROW_OUT + parity;
    return (sending ? out : ROW_IN + parity) * channel->endpoints.count * sizeof(device_offset_t);
}

#endif
