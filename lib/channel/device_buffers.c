/* Allocates a channel's device buffers, and lets neighbours on a node map each other's.
 *
 * The handshake (device/ipc_group.h) rides on the first steps, so it needs no collective call. Each
 * process leaves an offer behind its neighbour's inbox in shared memory. Once it has accepted the
 * neighbour's offer, it says so in its own. It may write directly when both have accepted: the
 * reader needs the writer's events to know when the bytes are there, and the writer needs the
 * reader's to know when they have been read. */
#include "channel/device_step.h"

#include <stdlib.h>

/* A kernel's warp then starts each buffer on a whole memory transaction. */
#define BUFFER_ALIGNMENT ((size_t)256)

enum { OFFER_NONE, OFFER_MADE, OFFER_MUTUAL /* its maker has accepted the other one */ };

struct device_offer {
    _Atomic uint64_t state;
    uint64_t inbox;  /* the address, in its maker, of the inbox of even steps */
    uint64_t stride; /* from there to that of odd steps */
    struct device_handle handles[1 + IPC_EVENTS];
};

_Static_assert(sizeof(struct device_offer) <= ENDPOINT_OFFER, "an endpoint has room for an offer");

static rdma_status_t write_table(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    const size_t count = channel->endpoints.count;
    device_offset_t *table = (device_offset_t *)(void *)device->bounce.bytes;
    TRY(rdmai_bounce_await(&ctx->job, &device->bounce, device->uploads));
    for (size_t i = 0; i < count; i++) {
        for (size_t parity = 0; parity < 2; parity++) {
            const uintptr_t outbox = (uintptr_t)device_outbox(device, i, parity, false);
            table[(ROW_OUT + parity) * count + i] =
                (device_offset_t)(outbox - (uintptr_t)device->block);
            table[(ROW_IN + parity) * count + i] = (device_offset_t)inbox_offset(device, i, parity);
        }
        table[ROW_BOUNCED * count + i] = (device_offset_t)outbox_offset(device, i);
    }
    TRY(rdmai_device_follow_pack(&ctx->job, device));
    TRY(rdmai_bounce_copy(&ctx->job, &device->bounce, device->block, device->bounce.bytes,
                          ROW_COUNT * count * sizeof *table));
    return rdmai_bounce_checkpoint(&ctx->job, &device->bounce, &device->uploads);
}

static void lay_out(struct device_buffers *device, const struct endpoints *endpoints)
{
    device->table_size =
        round_up(ROW_COUNT * endpoints->count * sizeof(device_offset_t), BUFFER_ALIGNMENT);
    /* The cells after the header must be aligned, for the kernels to move 16 bytes at a time. */
    const size_t lead = round_up(device->header_size, CACHE_LINE) - device->header_size;
    for (size_t i = 0; i < endpoints->count; i++) {
        const struct endpoint *endpoint = &endpoints->items[i];
        device->items[i].in = device->inboxes_size + lead;
        device->items[i].out = device->outboxes_size + lead;
        device->inboxes_size += round_up(lead + endpoint->receive_size, BUFFER_ALIGNMENT);
        device->outboxes_size += round_up(lead + endpoint->send_size, BUFFER_ALIGNMENT);
    }
}

static rdma_status_t allocate(rdma_t *ctx, struct channel *channel)
{
    struct job *job = &ctx->job;
    struct device_buffers *device = channel->device_buffers;
    const struct endpoints *endpoints = &channel->endpoints;
    const size_t size =
        device->table_size + device->outboxes_size + device->inboxes_size + CACHE_LINE;
    const size_t chunks = min_size(1 + device->outboxes_size / CHUNK_MIN, CHUNKS_MAX);
    bool near = false;
    for (size_t i = 0; i < endpoints->count; i++) {
        /* A channel that is not yet open has no protocols. */
        const struct endpoint_protocol *protocol = endpoints->items[i].protocol_in;
        device->may_get_messages |= !protocol || protocol->by_message;
        near |= may_share_memory(ctx, endpoints->items[i].pid);
    }
    const size_t pinned = size + (device->may_get_messages ? device->inboxes_size : 0);

    void *block = NULL;
    TRY(rdmai_bounce_open(job, &device->bounce, device->device, pinned, chunks + 1));
    memset(device->bounce.bytes, 0, pinned);
    device->stream = device->bounce.stream;
    TRY(rdmai_event_open(job, device->device, &device->event));
    TRY(rdmai_ipc_open(job, &channel->ipc, device->device, endpoints->count, true));
    TRY(rdmai_device_alloc(job, device->device, near ? MEMORY_EXPORTABLE : MEMORY_DEVICE,
                           size + device->inboxes_size, &block));
    device->block = block;

    for (size_t i = 0; i < endpoints->count; i++) {
        device->items[i].direct = endpoints->items[i].pid == job->pid;
        for (uint64_t parity = 0; device->items[i].direct && parity < 2; parity++)
            device->items[i].targets[parity] = device_inbox(device, i, parity);
    }
    return write_table(ctx, channel);
}

rdma_status_t rdmai_device_buffers_open(rdma_t *ctx, struct channel *channel, int device,
                                        size_t header_size)
{
    struct device_buffers *buffers =
        calloc(1, sizeof *buffers + channel->endpoints.count * sizeof(struct device_endpoint));
    if (!buffers)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    buffers->device = device;
    buffers->header_size = header_size;
    lay_out(buffers, &channel->endpoints);
    channel->device_buffers = buffers;
    const rdma_status_t status = allocate(ctx, channel);
    if (status)
        rdmai_device_buffers_close(channel);
    return status;
}

void rdmai_device_buffers_close(struct channel *channel)
{
    struct device_buffers *device = channel->device_buffers;
    if (!device)
        return;
    rdmai_bounce_close(&device->bounce);
    rdmai_ipc_close(&channel->ipc);
    rdmai_event_close(device->event);
    rdmai_device_free(device->block);
    free(device);
    channel->device_buffers = NULL;
}

static bool shares_memory(const rdma_t *ctx, const struct endpoint *endpoint)
{
    return endpoint->pid != ctx->job.pid && endpoint->protocol_in->in_place &&
           endpoint->protocol_out->in_place;
}

static struct device_offer *offer_to(const struct endpoint *endpoint)
{
    return offer_of(endpoint->protocol_out, endpoint->outbox, endpoint->send_size);
}

static struct device_offer *offer_from(const struct endpoint *endpoint)
{
    return offer_of(endpoint->protocol_in, endpoint->inbox, endpoint->receive_size);
}

/* All neighbours get the same handles. */
void rdmai_device_buffers_offer(rdma_t *ctx, struct channel *channel)
{
    const struct device_buffers *device = channel->device_buffers;
    struct device_handle handles[1 + IPC_EVENTS] = {0};
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        if (!shares_memory(ctx, &channel->endpoints.items[i]))
            continue;
        if (!channel->ipc.offered &&
            !rdmai_ipc_offer(&ctx->job, &channel->ipc, i, device->block, 0, handles))
            return;
        struct device_offer *offer = offer_to(&channel->endpoints.items[i]);
        offer->inbox = (uintptr_t)device_inbox(device, i, 0);
        offer->stride = device->inboxes_size;
        memcpy(offer->handles, handles, sizeof handles);
        /* Release: the rest of the offer is in place. */
        atomic_store_explicit(&offer->state, OFFER_MADE, memory_order_release);
    }
}

static void accept_offer(rdma_t *ctx, struct channel *channel, size_t i)
{
    const struct endpoint *endpoint = &channel->endpoints.items[i];
    const struct device_offer *offer = offer_from(endpoint);
    char **targets = channel->device_buffers->items[i].targets;
    struct job job = ctx->job; /* a refusal must not replace the cause of the caller's own error */
    targets[0] = rdmai_ipc_accept(&job, &channel->ipc, i, offer->handles, offer->inbox);
    if (!targets[0])
        return;
    targets[1] = targets[0] + offer->stride;
    /* Release: a neighbour that sees only this state reads the rest of the offer too. */
    atomic_store_explicit(&offer_to(endpoint)->state, OFFER_MUTUAL, memory_order_release);
}

rdma_status_t rdmai_device_buffers_accept(rdma_t *ctx, struct channel *channel)
{
    bool changed = false;
    for (size_t i = 0; channel->ipc.offered && i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        struct device_endpoint *item = &channel->device_buffers->items[i];
        if (item->direct || channel->ipc.peers[i].refused || !shares_memory(ctx, endpoint))
            continue;
        /* Acquire: pairs with the releases above. */
        const uint64_t state =
            atomic_load_explicit(&offer_from(endpoint)->state, memory_order_acquire);
        if (state != OFFER_NONE && !item->targets[0])
            accept_offer(ctx, channel, i);
        item->direct = state == OFFER_MUTUAL && item->targets[0];
        changed |= item->direct;
    }
    return changed ? write_table(ctx, channel) : RDMA_SUCCESS;
}
