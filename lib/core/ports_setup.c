/* The memory of a channel's ports, and how processes on a node come to map each other's.
 *
 * Each leaves an offer in the other's notice. Whoever has opened the other's offer says so there,
 * and may write directly once the other has said so too: the reader needs the writer's events to
 * know when the bytes are there, and the writer needs the reader's to know when they have gone. */
#include "core/ports.h"

#include <stdlib.h>

/* A kernel's warp then starts each buffer on a whole transaction. */
#define PORT_ALIGNMENT ((size_t)256)

enum { NOTICE_BLANK, NOTICE_OFFERED, NOTICE_ACCEPTED };

struct notice {
    _Atomic uint64_t state;
    uint64_t inboxes[2]; /* offsets from the base of `memory` */
    struct device_ticket memory;
    struct device_ticket packed[2];
};

_Static_assert(sizeof(struct notice) <= LINK_NOTICE, "a link has room for an offer");

static bool can_meet(const rdma_t *ctx, const struct link *link)
{
    return link->pid != ctx->job.pid && link->way_in == WAY_MAPPED && link->way_out == WAY_MAPPED;
}

rdma_status_t rdmai_ports_await_uploads(rdma_t *ctx, struct ports *ports)
{
    if (!ports->uploading)
        return RDMA_SUCCESS;
    ports->uploading = 0;
    return rdmai_event_await(&ctx->job, ports->uploaded);
}

rdma_status_t rdmai_ports_note_upload(rdma_t *ctx, struct channel *channel)
{
    struct ports *ports = channel->ports;
    ports->uploading = channel->links.step + 1;
    return rdmai_event_record(&ctx->job, ports->uploaded, ports->stream);
}

rdma_status_t rdmai_ports_write_table(rdma_t *ctx, struct channel *channel)
{
    struct ports *ports = channel->ports;
    const size_t count = channel->links.count;
    port_offset_t *table = (port_offset_t *)(void *)ports->pinned;
    TRY(rdmai_ports_await_uploads(ctx, ports));
    for (size_t i = 0; i < count; i++) {
        for (size_t parity = 0; parity < 2; parity++) {
            const uintptr_t outbox = (uintptr_t)port_outbox(ports, i, parity, false);
            table[(ROW_OUT + parity) * count + i] =
                (port_offset_t)(outbox - (uintptr_t)ports->block);
            table[(ROW_IN + parity) * count + i] = (port_offset_t)inbox_offset(ports, i, parity);
        }
        table[ROW_STAGED * count + i] = (port_offset_t)outbox_offset(ports, i);
    }
    TRY(rdmai_device_copy(&ctx->job, ports->stream, ports->block, table,
                          ROW_COUNT * count * sizeof *table));
    return rdmai_ports_note_upload(ctx, channel);
}

static void lay_out(struct ports *ports, const struct links *links)
{
    ports->table_size = round_up(ROW_COUNT * links->count * sizeof(port_offset_t), PORT_ALIGNMENT);
    for (size_t i = 0; i < links->count; i++) {
        const struct link *link = &links->items[i];
        ports->items[i] = (struct port){
            .in = ports->inbox_size, .out = ports->outbox_size, .incoming = link->receive_size};
        ports->inbox_size += round_up(link->receive_size, PORT_ALIGNMENT);
        ports->outbox_size += round_up(link->send_size, PORT_ALIGNMENT);
    }
}

static rdma_status_t allocate(rdma_t *ctx, struct channel *channel)
{
    struct job *job = &ctx->job;
    struct ports *ports = channel->ports;
    const struct links *links = &channel->links;
    const size_t size = ports->table_size + ports->outbox_size + ports->inbox_size + CACHE_LINE;
    bool near = false;
    for (size_t i = 0; i < links->count; i++)
        near |= links->items[i].pid != job->pid && !is_far(&ctx->net, links->items[i].pid);

    void *memory = NULL;
    TRY(rdmai_stream_open(job, ports->device, &ports->stream));
    TRY(rdmai_event_open(job, ports->device, &ports->uploaded));
    for (size_t i = 0; i < min_size(1 + ports->outbox_size / PORT_CHUNK_MIN, PORT_CHUNKS); i++)
        TRY(rdmai_event_open(job, ports->device, &ports->chunks[i].fetched));
    TRY(rdmai_device_alloc(job, ports->device, near ? MEMORY_EXPORTABLE : MEMORY_DEVICE,
                           size + ports->inbox_size, &memory));
    ports->block = memory;
    TRY(rdmai_device_alloc(job, ports->device, MEMORY_PINNED, size, &memory));
    ports->pinned = memory;
    memset(ports->pinned, 0, size);

    for (size_t i = 0; i < links->count; i++) {
        struct port *port = &ports->items[i];
        port->direct = links->items[i].pid == job->pid;
        for (uint64_t parity = 0; port->direct && parity < 2; parity++)
            port->targets[parity] = port_inbox(ports, i, parity);
    }
    return rdmai_ports_write_table(ctx, channel);
}

rdma_status_t rdmai_ports_open(rdma_t *ctx, struct channel *channel, int device, size_t heading)
{
    struct ports *ports = calloc(1, sizeof *ports + channel->links.count * sizeof(struct port));
    if (!ports)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    ports->device = device;
    ports->heading = heading;
    ports->aware =
        job_choice(&ctx->job, SETTING_DEVICE_MPI) == SWITCH_ON && rdmai_device_mpi_aware();
    lay_out(ports, &channel->links);
    channel->ports = ports;
    const rdma_status_t status = allocate(ctx, channel);
    if (status)
        rdmai_ports_close(channel);
    return status;
}

static void close_pair(rdma_event_t **events)
{
    for (int parity = 0; parity < 2; parity++) {
        rdmai_event_close(events[parity]);
        events[parity] = NULL;
    }
}

static bool export_all(struct job *job, struct ports *ports, struct notice *offer)
{
    if (!rdmai_ipc_export(job, ports->block, &offer->memory))
        return false;
    for (int parity = 0; parity < 2; parity++) {
        rdma_event_t **event = &ports->packed[parity];
        if (rdmai_ipc_has_events())
            *event = rdmai_ipc_event_export(job, ports->device, &offer->packed[parity]);
        else if (rdmai_event_open(job, ports->device, event))
            break;
    }
    if (!ports->packed[0] || !ports->packed[1])
        close_pair(ports->packed);
    return ports->packed[0] != NULL;
}

void rdmai_ports_offer(rdma_t *ctx, struct channel *channel)
{
    struct ports *ports = channel->ports;
    struct notice offer = {0};
    ports->offered = true;
    for (size_t i = 0; i < channel->links.count; i++) {
        const struct link *link = &channel->links.items[i];
        if (!can_meet(ctx, link))
            continue;
        if (!ports_are_shared(channel) && !export_all(&ctx->job, ports, &offer))
            return;
        struct notice *notice = notice_of(link->outbox, link->send_size);
        notice->memory = offer.memory;
        for (size_t parity = 0; parity < 2; parity++) {
            notice->inboxes[parity] = (uintptr_t)port_inbox(ports, i, parity) - offer.memory.base;
            notice->packed[parity] = offer.packed[parity];
        }
        /* Release: the tickets are in place. */
        atomic_store_explicit(&notice->state, NOTICE_OFFERED, memory_order_release);
    }
}

static void forget_peer(struct port *port)
{
    close_pair(port->packed);
    if (port->mapping)
        rdmai_ipc_release(port->mapping, true);
    port->mapping = NULL;
    port->peer = PEER_DECLINED;
}

static bool import_all(struct job *job, int device, struct port *port, const struct notice *offer)
{
    port->mapping = rdmai_ipc_import(job, device, &offer->memory);
    if (!port->mapping)
        return false;
    for (int parity = 0; parity < 2; parity++)
        port->targets[parity] = port->mapping + offer->inboxes[parity];
    for (int parity = 0; rdmai_ipc_has_events() && parity < 2; parity++) {
        port->packed[parity] = rdmai_ipc_event_import(job, device, &offer->packed[parity]);
        if (!port->packed[parity])
            return false;
    }
    return true;
}

/* A refusal only means staging, so it leaves the cause of the caller's own error as it was. */
static void answer_offer(rdma_t *ctx, struct channel *channel, size_t index)
{
    const struct link *link = &channel->links.items[index];
    struct port *port = &channel->ports->items[index];
    struct job job = ctx->job;
    if (!import_all(&job, channel->ports->device, port,
                    notice_of(link->inbox, link->receive_size))) {
        forget_peer(port);
        return;
    }
    struct notice *answer = notice_of(link->outbox, link->send_size);
    port->peer = PEER_OPENED;
    /* Release: a peer that sees only this state reads our tickets too. */
    atomic_store_explicit(&answer->state, NOTICE_ACCEPTED, memory_order_release);
}

rdma_status_t rdmai_ports_meet(rdma_t *ctx, struct channel *channel)
{
    bool changed = false;
    for (size_t i = 0; ports_are_shared(channel) && i < channel->links.count; i++) {
        const struct link *link = &channel->links.items[i];
        struct port *port = &channel->ports->items[i];
        if (port->direct || port->peer == PEER_DECLINED || !can_meet(ctx, link))
            continue;
        struct notice *notice = notice_of(link->inbox, link->receive_size);
        /* Acquire: pairs with the releases above. */
        const uint64_t state = atomic_load_explicit(&notice->state, memory_order_acquire);
        if (state != NOTICE_BLANK && port->peer == PEER_UNHEARD)
            answer_offer(ctx, channel, i);
        port->direct = state == NOTICE_ACCEPTED && port->peer == PEER_OPENED;
        changed |= port->direct;
    }
    return changed ? rdmai_ports_write_table(ctx, channel) : RDMA_SUCCESS;
}

void rdmai_ports_detach(struct channel *channel)
{
    struct ports *ports = channel->ports;
    if (!ports)
        return;
    rdmai_stream_close(ports->stream);
    ports->stream = NULL;
    for (size_t i = 0; i < channel->links.count; i++)
        forget_peer(&ports->items[i]);
}

void rdmai_ports_close(struct channel *channel)
{
    struct ports *ports = channel->ports;
    if (!ports)
        return;
    rdmai_ports_detach(channel);
    close_pair(ports->packed);
    rdmai_event_close(ports->uploaded);
    for (size_t i = 0; i < PORT_CHUNKS; i++)
        rdmai_event_close(ports->chunks[i].fetched);
    rdmai_device_free(ports->block);
    rdmai_device_free(ports->pinned);
    free(ports);
    channel->ports = NULL;
}
