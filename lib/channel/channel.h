/* A channel: the standing buffers through which a plan exchanges bytes with its neighbours.
 *
 * It has an endpoint (transport/endpoint.h) for each neighbour, with an outbox and an inbox. All
 * processes open and close a channel together. Its steps involve neighbours only, and have nothing
 * to do with supersteps. A step is:
 *
 *     channel_start
 *     fill the outboxes
 *     channel_send
 *     rdmai_channel_poll, any number of times
 *     rdmai_channel_finish
 *     read the inboxes
 *
 * The same calls serve device memory, once the channel has device buffers (device_buffers.h). */
#ifndef RDMAI_CHANNEL_CHANNEL_H
#define RDMAI_CHANNEL_CHANNEL_H

#include "context/context.h"
#include "transport/endpoint.h"

/* The most bytes in all of a channel's outboxes and inboxes together. */
#define CHANNEL_ROOM_MAX ((size_t)1 << REGION_SIZE_BITS)

/* All zeros is a channel that has no endpoints and is not open. */
struct channel {
    struct endpoints endpoints;
    struct device_buffers *device_buffers; /* NULL until it carries device memory */
    bool in_flight;
    bool abandoned;
    bool unattended; /* the step in flight is advanced outside the plan's calls */
    bool has_unsent; /* it has endpoints that wait for the device before they can be sent */
    struct wait polls;
    unsigned impatience; /* of pipeline.c with late neighbours */

    struct buffer table; /* holds `endpoints.items` */
    size_t room;
    uint64_t serial; /* counts from 1, alike on every process */
    char name[RDMA_NAME_MAX + 1];
    struct ipc_group ipc; /* of the device buffers; a peer's number is its endpoint's index */

    rdma_status_t failure; /* the final error that an unattended step has met, ... */
    char cause[CAUSE_MAX]; /* ... and why */

    /* Frees the plan that contains the channel. */
    void (*release)(struct channel *channel);

    /* Lets go of the caller's stream, without waiting, when the plan is abandoned. */
    void (*drop_stream)(struct channel *channel);

    /* Whether an array of the step in flight starts within these bytes. */
    bool (*uses)(const struct channel *channel, const struct span *span);
};

/* ---- Creating and destroying ---- */

/* Adds `size` bytes to the outbox or the inbox for `pid`, and gives where they start. The two ends
 * must add the same sizes in opposite directions. A new endpoint shifts those of higher pids. */
rdma_status_t rdmai_channel_reserve(rdma_t *ctx, struct channel *channel, int pid, bool sending,
                                    size_t size, size_t *offset);

/* The index of the endpoint for `pid`, or where it would be inserted. O(log endpoints). */
size_t rdmai_channel_find(const struct channel *channel, int pid);

/* The endpoint for `pid`, or NULL. */
static inline const struct endpoint *channel_endpoint(const struct channel *channel, int pid)
{
    const struct endpoints *all = &channel->endpoints;
    const size_t at = rdmai_channel_find(channel, pid);
    return at < all->count && all->items[at].pid == pid ? &all->items[at] : NULL;
}

/* Collective, as the last step of creating a plan. If it fails, it releases the channel. */
rdma_status_t rdmai_channel_open(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                 struct channel *channel);

/* Releases a channel that was never opened. Local. */
void rdmai_channel_discard(rdma_t *ctx, struct channel *channel);

/* Collective. Releases the channel unless it is in flight somewhere. */
rdma_status_t rdmai_channel_close(rdma_t *ctx, struct channel *channel);

/* How messages name its plan: plan 2, or plan 2 "name". */
struct label rdmai_channel_label(const struct channel *channel);

/* ---- A context's channels ---- */

static inline size_t count_channels(const rdma_t *ctx)
{
    return BUFFER_COUNT(&ctx->channels, struct channel *);
}

/* They are listed by their MPI tags. An entry is NULL while its tag is free. */
static inline struct channel *channel_at(const rdma_t *ctx, size_t index)
{
    return BUFFER_ITEMS(&ctx->channels, struct channel *)[index];
}

/* The open channel with this serial number, or NULL. O(channels). */
const struct channel *rdmai_channel_with_serial(const rdma_t *ctx, uint64_t serial);

/* For rdma_free: RDMA_ERR_BUSY if a step in flight has yet to write an array in `span`. */
rdma_status_t rdmai_channels_check_unused(rdma_t *ctx, const struct span *span);

/* For rdma_finalize. The second and third are unmap_flag and rdmai_devices_unmap
 * (context/devices.h) for the fences and all channels at once. */
rdma_status_t rdmai_channels_check_idle(rdma_t *ctx);
uint8_t rdmai_unmap_all_flag(const rdma_t *ctx);
rdma_status_t rdmai_unmap_all(rdma_t *ctx, const struct consensus *consensus);
void rdmai_channels_release_all(rdma_t *ctx);

/* ---- A step ---- */

/* What the device buffers do in each part of a step. Only the calls below use these. */
rdma_status_t rdmai_device_buffers_start(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_send(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_advance(rdma_t *ctx, struct channel *channel);
rdma_status_t rdmai_device_buffers_upload(rdma_t *ctx, struct channel *channel, int *awaited);
rdma_status_t rdmai_device_buffers_test(rdma_t *ctx, struct channel *channel, size_t endpoint,
                                        bool *done);
rdma_status_t rdmai_device_buffers_finish(rdma_t *ctx, struct channel *channel);

/* RDMA_ERR_NO_MEMORY means that the step has not begun. */
static inline rdma_status_t channel_start(rdma_t *ctx, struct channel *channel)
{
    if (UNLIKELY(channel->endpoints.memory.chunks))
        TRY(rdmai_endpoints_back(&ctx->net, &channel->endpoints));
    channel->in_flight = true;
    channel->polls = (struct wait){.kind = WAIT_TEST, .subject = channel};
    if (LIKELY(!channel->device_buffers))
        return rdmai_endpoints_expect(&ctx->net, &channel->endpoints);
    return as_final(rdmai_device_buffers_start(ctx, channel));
}

static inline rdma_status_t channel_send(rdma_t *ctx, struct channel *channel)
{
    return UNLIKELY(channel->device_buffers) ? as_final(rdmai_device_buffers_send(ctx, channel))
                                             : rdmai_endpoints_send(&ctx->net, &channel->endpoints);
}

/* After channel_send, in a call that leaves the step open, if there is a progress thread. */
void rdmai_channel_lend(rdma_t *ctx, struct channel *channel);

/* Takes the context's unattended steps as far as they go without waiting, and gives whether any has
 * further to go. An error is kept for the plan's next call. */
bool rdmai_channels_advance(rdma_t *ctx);

/* Waits until they have sent everything, for a process that is about to leave the context. */
rdma_status_t rdmai_channels_flush(rdma_t *ctx);

/* Sets `*done` if the bytes from one endpoint can be read, or with ALL_ENDPOINTS if
 * rdmai_channel_finish would not wait. */
#define ALL_ENDPOINTS SIZE_MAX
rdma_status_t rdmai_channel_poll(rdma_t *ctx, struct channel *channel, size_t endpoint, bool *done);

rdma_status_t rdmai_channel_finish(rdma_t *ctx, struct channel *channel);

/* For pipeline.c. The first gives the status of a wait, and makes a timeout name the plan and all
 * who are missing. The second counts a step in the statistics. */
rdma_status_t rdmai_channel_explain(rdma_t *ctx, struct channel *channel, rdma_status_t status);
void rdmai_channel_emit_step(rdma_t *ctx, const struct channel *channel, bool pipelined);

/* Collective. Completes the steps that any process has begun, and packs and unpacks nothing. */
rdma_status_t rdmai_channel_drain(rdma_t *ctx, struct channel *channel);

/* Later steps use only the first bytes of the endpoint's outbox and inbox. The channel is open, and
 * no step is in flight. */
static inline void channel_set_lengths(struct channel *channel, size_t endpoint, size_t sent,
                                       size_t received)
{
    channel->endpoints.items[endpoint].length = sent;
    channel->endpoints.items[endpoint].receive_length = received;
}

/* The host's buffers of the step that is in flight or was last finished, and the outbox of the next
 * step. All start on a cache line. */
static inline char *channel_outbox(const struct channel *channel, size_t endpoint)
{
    return channel->endpoints.items[endpoint].out;
}

static inline char *channel_inbox(const struct channel *channel, size_t endpoint)
{
    return channel->endpoints.items[endpoint].in;
}

static inline char *channel_next_outbox(const struct channel *channel, size_t endpoint)
{
    return endpoint_outbox(&channel->endpoints.items[endpoint], channel->endpoints.step + 1);
}

/* Whether `pid` is another process whose transport writes inboxes in place. It is known before a
 * channel is open. */
static inline bool may_share_memory(const rdma_t *ctx, int pid)
{
    return pid != ctx->job.pid && transport_to(&ctx->net, pid)->endpoint->in_place;
}

/* Whether the endpoint's outbox is a long one that another core reads in place. */
static inline bool channel_is_long_and_near(const rdma_t *ctx, const struct channel *channel,
                                            size_t endpoint)
{
    const struct endpoint *item = &channel->endpoints.items[endpoint];
    return item->send_size > ENDPOINT_PAST_CACHE_MIN && may_share_memory(ctx, item->pid);
}

#endif
