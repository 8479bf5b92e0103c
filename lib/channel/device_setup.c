/* The memory of a channel's ports, and how processes on a node come to map each other's.
 *
 * Each leaves an offer in the other's notice. Whoever has opened the other's offer says so there,
 * and may write directly once the other has said so too: the reader needs the writer's events to
 * know when the bytes are there, and the writer needs the reader's to know when they have gone. */
#include "channel/device_buffers.h"

#include <stdlib.h>

/* A kernel's warp then starts each buffer on a whole transaction. */
#define BUFFER_ALIGNMENT ((size_t)256)

enum { NOTICE_BLANK, NOTICE_OFFERED, NOTICE_ACCEPTED };

struct notice {
    _Atomic uint64_t state;
    uint64_t inboxes[2]; /* offsets from the base of `memory` */
    struct device_handle memory;
    struct device_handle packed[2];
};

_Static_assert(sizeof(struct notice) <= ENDPOINT_NOTICE, "a link has room for an offer");

static bool can_meet(const rdma_t *ctx, const struct endpoint *endpoint)
{
    return endpoint->pid != ctx->job.pid && endpoint->protocol_in->in_place &&
           endpoint->protocol_out->in_place;
}

rdma_status_t rdmai_device_buffers_await_uploads(rdma_t *ctx, struct device_buffers *buffers)
{
    if (!buffers->uploading)
        return RDMA_SUCCESS;
    buffers->uploading = 0;
    return rdmai_event_await(&ctx->job, buffers->uploaded);
}

rdma_status_t rdmai_device_buffers_note_upload(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    buffers->uploading = channel->endpoints.step + 1;
    return rdmai_event_record(&ctx->job, buffers->uploaded, buffers->stream);
}

rdma_status_t rdmai_device_buffers_write_table(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    const size_t count = channel->endpoints.count;
    device_offset_t *table = (device_offset_t *)(void *)buffers->pinned;
    TRY(rdmai_device_buffers_await_uploads(ctx, buffers));
    for (size_t i = 0; i < count; i++) {
        for (size_t parity = 0; parity < 2; parity++) {
            const uintptr_t outbox = (uintptr_t)device_outbox(buffers, i, parity, false);
            table[(ROW_OUT + parity) * count + i] =
                (device_offset_t)(outbox - (uintptr_t)buffers->block);
            table[(ROW_IN + parity) * count + i] =
                (device_offset_t)inbox_offset(buffers, i, parity);
        }
        table[ROW_BOUNCED * count + i] = (device_offset_t)outbox_offset(buffers, i);
    }
    TRY(rdmai_device_copy(&ctx->job, buffers->stream, buffers->block, table,
                          ROW_COUNT * count * sizeof *table));
    return rdmai_device_buffers_note_upload(ctx, channel);
}

static void lay_out(struct device_buffers *buffers, const struct endpoints *endpoints)
{
    buffers->table_size =
        round_up(ROW_COUNT * endpoints->count * sizeof(device_offset_t), BUFFER_ALIGNMENT);
    for (size_t i = 0; i < endpoints->count; i++) {
        const struct endpoint *endpoint = &endpoints->items[i];
        buffers->items[i] = (struct endpoint_buffers){.in = buffers->inbox_size,
                                                      .out = buffers->outbox_size,
                                                      .incoming = endpoint->receive_size};
        buffers->inbox_size += round_up(endpoint->receive_size, BUFFER_ALIGNMENT);
        buffers->outbox_size += round_up(endpoint->send_size, BUFFER_ALIGNMENT);
    }
}

static rdma_status_t allocate(rdma_t *ctx, struct channel *channel)
{
    struct job *job = &ctx->job;
    struct device_buffers *buffers = channel->device_buffers;
    const struct endpoints *endpoints = &channel->endpoints;
    const size_t size =
        buffers->table_size + buffers->outbox_size + buffers->inbox_size + CACHE_LINE;
    bool near = false;
    for (size_t i = 0; i < endpoints->count; i++)
        near |= endpoints->items[i].pid != job->pid && !is_far(&ctx->net, endpoints->items[i].pid);

    void *memory = NULL;
    TRY(rdmai_stream_open(job, buffers->device, &buffers->stream));
    TRY(rdmai_event_open(job, buffers->device, &buffers->uploaded));
    for (size_t i = 0; i < min_size(1 + buffers->outbox_size / BOUNCE_CHUNK_MIN, BOUNCE_CHUNKS);
         i++)
        TRY(rdmai_event_open(job, buffers->device, &buffers->chunks[i].fetched));
    TRY(rdmai_device_alloc(job, buffers->device, near ? MEMORY_EXPORTABLE : MEMORY_DEVICE,
                           size + buffers->inbox_size, &memory));
    buffers->block = memory;
    TRY(rdmai_device_alloc(job, buffers->device, MEMORY_PINNED, size, &memory));
    buffers->pinned = memory;
    memset(buffers->pinned, 0, size);

    for (size_t i = 0; i < endpoints->count; i++) {
        struct endpoint_buffers *own = &buffers->items[i];
        own->direct = endpoints->items[i].pid == job->pid;
        for (uint64_t parity = 0; own->direct && parity < 2; parity++)
            own->targets[parity] = device_inbox(buffers, i, parity);
    }
    return rdmai_device_buffers_write_table(ctx, channel);
}

rdma_status_t rdmai_device_buffers_open(rdma_t *ctx, struct channel *channel, int device,
                                        size_t heading)
{
    struct device_buffers *buffers =
        calloc(1, sizeof *buffers + channel->endpoints.count * sizeof(struct endpoint_buffers));
    if (!buffers)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    buffers->device = device;
    buffers->heading = heading;
    buffers->aware =
        job_choice(&ctx->job, SETTING_DEVICE_MPI) == SWITCH_ON && rdmai_device_mpi_aware();
    lay_out(buffers, &channel->endpoints);
    channel->device_buffers = buffers;
    const rdma_status_t status = allocate(ctx, channel);
    if (status)
        rdmai_device_buffers_close(channel);
    return status;
}

static void close_pair(rdma_event_t **events)
{
    for (int parity = 0; parity < 2; parity++) {
        rdmai_event_close(events[parity]);
        events[parity] = NULL;
    }
}

static bool export_all(struct job *job, struct device_buffers *buffers, struct notice *offer)
{
    if (!rdmai_ipc_export(job, buffers->block, &offer->memory))
        return false;
    for (int parity = 0; parity < 2; parity++) {
        rdma_event_t **event = &buffers->packed[parity];
        if (rdmai_ipc_has_events())
            *event = rdmai_ipc_event_export(job, buffers->device, &offer->packed[parity]);
        else if (rdmai_event_open(job, buffers->device, event))
            break;
    }
    if (!buffers->packed[0] || !buffers->packed[1])
        close_pair(buffers->packed);
    return buffers->packed[0] != NULL;
}

void rdmai_device_buffers_offer(rdma_t *ctx, struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    struct notice offer = {0};
    buffers->offered = true;
    for (size_t i = 0; i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        if (!can_meet(ctx, endpoint))
            continue;
        if (!has_shared_device_buffers(channel) && !export_all(&ctx->job, buffers, &offer))
            return;
        struct notice *notice = notice_of(endpoint->outbox, endpoint->send_size);
        notice->memory = offer.memory;
        for (size_t parity = 0; parity < 2; parity++) {
            notice->inboxes[parity] =
                (uintptr_t)device_inbox(buffers, i, parity) - offer.memory.base;
            notice->packed[parity] = offer.packed[parity];
        }
        /* Release: the tickets are in place. */
        atomic_store_explicit(&notice->state, NOTICE_OFFERED, memory_order_release);
    }
}

static void forget_peer(struct endpoint_buffers *own)
{
    close_pair(own->packed);
    if (own->mapping)
        rdmai_ipc_release(own->mapping, true);
    own->mapping = NULL;
    own->peer = PEER_DECLINED;
}

static bool import_all(struct job *job, int device, struct endpoint_buffers *own,
                       const struct notice *offer)
{
    own->mapping = rdmai_ipc_import(job, device, &offer->memory);
    if (!own->mapping)
        return false;
    for (int parity = 0; parity < 2; parity++)
        own->targets[parity] = own->mapping + offer->inboxes[parity];
    for (int parity = 0; rdmai_ipc_has_events() && parity < 2; parity++) {
        own->packed[parity] = rdmai_ipc_event_import(job, device, &offer->packed[parity]);
        if (!own->packed[parity])
            return false;
    }
    return true;
}

/* A refusal only means staging, so it leaves the cause of the caller's own error as it was. */
static void answer_offer(rdma_t *ctx, struct channel *channel, size_t index)
{
    const struct endpoint *endpoint = &channel->endpoints.items[index];
    struct endpoint_buffers *own = &channel->device_buffers->items[index];
    struct job job = ctx->job;
    if (!import_all(&job, channel->device_buffers->device, own,
                    notice_of(endpoint->inbox, endpoint->receive_size))) {
        forget_peer(own);
        return;
    }
    struct notice *answer = notice_of(endpoint->outbox, endpoint->send_size);
    own->peer = PEER_OPENED;
    /* Release: a peer that sees only this state reads our tickets too. */
    atomic_store_explicit(&answer->state, NOTICE_ACCEPTED, memory_order_release);
}

rdma_status_t rdmai_device_buffers_meet(rdma_t *ctx, struct channel *channel)
{
    bool changed = false;
    for (size_t i = 0; has_shared_device_buffers(channel) && i < channel->endpoints.count; i++) {
        const struct endpoint *endpoint = &channel->endpoints.items[i];
        struct endpoint_buffers *own = &channel->device_buffers->items[i];
        if (own->direct || own->peer == PEER_DECLINED || !can_meet(ctx, endpoint))
            continue;
        struct notice *notice = notice_of(endpoint->inbox, endpoint->receive_size);
        /* Acquire: pairs with the releases above. */
        const uint64_t state = atomic_load_explicit(&notice->state, memory_order_acquire);
        if (state != NOTICE_BLANK && own->peer == PEER_UNHEARD)
            answer_offer(ctx, channel, i);
        own->direct = state == NOTICE_ACCEPTED && own->peer == PEER_OPENED;
        changed |= own->direct;
    }
    return changed ? rdmai_device_buffers_write_table(ctx, channel) : RDMA_SUCCESS;
}

void rdmai_device_buffers_detach(struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    if (!buffers)
        return;
    rdmai_stream_close(buffers->stream);
    buffers->stream = NULL;
    for (size_t i = 0; i < channel->endpoints.count; i++)
        forget_peer(&buffers->items[i]);
}

void rdmai_device_buffers_close(struct channel *channel)
{
    struct device_buffers *buffers = channel->device_buffers;
    if (!buffers)
        return;
    rdmai_device_buffers_detach(channel);
    close_pair(buffers->packed);
    rdmai_event_close(buffers->uploaded);
    for (size_t i = 0; i < BOUNCE_CHUNKS; i++)
        rdmai_event_close(buffers->chunks[i].fetched);
    rdmai_device_free(buffers->block);
    rdmai_device_free(buffers->pinned);
    free(buffers);
    channel->device_buffers = NULL;
}
