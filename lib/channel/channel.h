/* What plans are built on: sparse exchanges to set one up, and a channel to run it.
 *
 * A channel is a set of links (transport/endpoint.h) that all processes open and close together.
 * Its steps involve neighbours only, and have nothing to do with supersteps. */
#ifndef RDMAI_CHANNEL_CHANNEL_H
#define RDMAI_CHANNEL_CHANNEL_H

#include "context/context.h"
#include "transport/endpoint.h"

/* The most room in all of a channel's links together. */
#define CHANNEL_ROOM_MAX ((size_t)1 << REGION_SIZE_BITS)

/* Letters to send; all zeros is none. A pid's letters arrive joined, in the order in which they
 * were written. */
struct sparse_list {
    struct buffer items;
    struct buffer bytes;
    bool failed; /* a letter could not be stored; rdmai_mail_exchange reports it */
};

void rdmai_sparse_add(struct sparse_list *sparse, int pid, const void *bytes, size_t size);

/* Collective, as a step of creating a plan of this `kind` (above 0). Fails everywhere, with the
 * same cause, unless `own` is success everywhere. Otherwise `*in` has a parcel from each pid that
 * wrote to us, by ascending pid, until the context's next collective step; they may be unaligned.
 *
 * Frees `mail`, which may be NULL. `*more`, unless NULL, becomes true if it is true anywhere. */
rdma_status_t rdmai_sparse_exchange(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                    struct sparse_list *sparse, bool *more,
                                    const struct eager_list **in);

/* Frees what exchanges have left in the context, which a program without fences never trims. */
void rdmai_sparse_forget(rdma_t *ctx);

/* All zeros is a channel without links that is not open. */
struct channel {
    struct endpoints endpoints;
    struct buffer table; /* holds `links.items` */
    size_t room;
    uint64_t serial; /* counts from 1, alike on every process */
    char name[RDMA_NAME_MAX + 1];
    bool in_flight;
    bool abandoned;
    struct wait polls;
    struct device_buffers *device_buffers;    /* NULL until it carries device memory; see ports.h */
    void (*release)(struct channel *channel); /* frees whatever contains the channel */

    /* Whether an array of the step in flight starts within these bytes. */
    bool (*uses)(const struct channel *channel, const struct span *span);
};

/* Adds room to the link with `pid`, making that if need be, and gives where the room starts. Both
 * ends must add the same room in opposite directions. Adding a link shifts those of higher pids. */
rdma_status_t rdmai_channel_reserve(rdma_t *ctx, struct channel *channel, int pid, bool sending,
                                    size_t size, size_t *offset);

/* The index of the link with `pid`, which exists. O(log links). */
size_t rdmai_channel_find(const struct channel *channel, int pid);

/* Collective, as the last step of creating a plan. If it fails, it releases the channel. */
rdma_status_t rdmai_channel_open(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                 struct channel *channel);

/* The open channel with this serial number, or NULL. O(channels). */
const struct channel *rdmai_channel_with_serial(const rdma_t *ctx, uint64_t serial);

/* How messages call its plan: plan 2, or plan 2 "name". */
struct label rdmai_channel_label(const struct channel *channel);

/* Releases a channel that was never opened. Local. */
void rdmai_channel_discard(rdma_t *ctx, struct channel *channel);

/* Collective. Releases the channel unless it is in flight somewhere. */
rdma_status_t rdmai_channel_close(rdma_t *ctx, struct channel *channel);

/* For rdma_free: RDMA_ERR_BUSY if a step in flight has yet to write an array in `span`. */
rdma_status_t rdmai_channels_check_unused(rdma_t *ctx, const struct span *span);

/* For rdma_finalize. `detach` is collective, and needed if `are_shared` is true anywhere. */
rdma_status_t rdmai_channels_check_idle(rdma_t *ctx);
bool rdmai_channels_are_shared(const rdma_t *ctx);
rdma_status_t rdmai_channels_detach(rdma_t *ctx);
void rdmai_channels_release_all(rdma_t *ctx);

/* A step is `start`, filling the outboxes, `send`, and `finish`, with any polls in between. */
rdma_status_t rdmai_channel_poll(rdma_t *ctx, struct channel *channel, bool *done);
rdma_status_t rdmai_channel_finish(rdma_t *ctx, struct channel *channel);

/* Gives the status of a wait for the channel. A timeout then names the plan and all who are
 * missing. */
rdma_status_t rdmai_channel_explain(rdma_t *ctx, struct channel *channel, rdma_status_t status);

/* By tag, from the first. NULL where a tag is free. */
static inline struct channel *channel_at(const rdma_t *ctx, size_t index)
{
    return BUFFER_ITEMS(&ctx->channels, struct channel *)[index];
}

static inline struct wait channel_wait(const struct channel *channel)
{
    return (struct wait){.kind = WAIT_ENDPOINTS, .subject = channel};
}

static inline struct wait channel_tests(const struct channel *channel)
{
    return (struct wait){.kind = WAIT_TEST, .subject = channel};
}

/* One look at the links. `*awaited` is UNKNOWN_PID once the step is complete. */
static inline rdma_status_t channel_look(rdma_t *ctx, struct channel *channel, int *awaited)
{
    return rdmai_endpoints_poll(&ctx->net, &channel->endpoints, awaited);
}

static inline rdma_status_t channel_start(rdma_t *ctx, struct channel *channel)
{
    channel->in_flight = true;
    channel->polls = channel_tests(channel);
    return rdmai_endpoints_expect(&ctx->net, &channel->endpoints);
}

/* Whether the link's outbox is a long one that another core reads in place. */
static inline bool channel_is_long_and_near(const rdma_t *ctx, const struct channel *channel,
                                            size_t endpoint)
{
    const struct endpoint *item = &channel->endpoints.items[endpoint];
    return item->send_size > ENDPOINT_SHORT_MAX && item->pid != ctx->job.pid &&
           !is_far(&ctx->net, item->pid);
}

/* From now on, a step sends only this many of the link's bytes. */
static inline void channel_set_length(struct channel *channel, size_t endpoint, size_t length)
{
    channel->endpoints.items[endpoint].length = length;
}

static inline rdma_status_t channel_send(rdma_t *ctx, struct channel *channel)
{
    return rdmai_endpoints_send(&ctx->net, &channel->endpoints);
}

/* All are line-aligned, and belong to the step in flight or last finished, or to the next. */
static inline char *channel_outbox(const struct channel *channel, size_t endpoint)
{
    return channel->endpoints.items[endpoint].out;
}

static inline char *channel_next_outbox(const struct channel *channel, size_t endpoint)
{
    return endpoint_outbox(&channel->endpoints.items[endpoint], channel->endpoints.step + 1);
}

static inline char *channel_inbox(const struct channel *channel, size_t endpoint)
{
    return channel->endpoints.items[endpoint].in;
}

#endif
