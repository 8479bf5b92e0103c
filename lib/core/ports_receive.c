/* The second half of a step through ports: from the signals to the unpack. */
#include "core/ports_step.h"

/* Copies part of a link's inbox to the pinned one, which an earlier step may still be reading. */
static rdma_status_t pin(rdma_t *ctx, struct channel *channel, size_t i, size_t at, size_t size)
{
    if (channel->ports->uploading <= channel->links.step)
        TRY(rdmai_ports_await_uploads(ctx, channel->ports));
    memcpy(pinned_inbox(channel->ports, i) + at, channel->links.items[i].in + at, size);
    return RDMA_SUCCESS;
}

static rdma_status_t upload(rdma_t *ctx, struct channel *channel, size_t i, struct run *run)
{
    const struct ports *ports = channel->ports;
    const size_t start = inbox_offset(ports, i, 0);
    const size_t length = ports->items[i].incoming;
    if (channel->links.items[i].way_in == WAY_MESSAGE)
        return extend(ctx, ports, run, start + ports->heading, start + length);
    for (size_t at = ports->heading; at < length; at += PORT_CHUNK_MIN) {
        const size_t size = min_size(length - at, PORT_CHUNK_MIN);
        TRY(pin(ctx, channel, i, at, size));
        TRY(extend(ctx, ports, run, start + at, start + at + size));
        if (run->end - run->start >= PORT_CHUNK_MIN)
            TRY(flush(ctx, ports, run));
    }
    return RDMA_SUCCESS;
}

static bool is_uploaded(const struct channel *channel, size_t i)
{
    const struct ports *ports = channel->ports;
    return ports->on_device && ports->items[i].incoming > ports->heading &&
           !ports->items[i].came_directly && !is_for_mpi(ports, channel->links.items[i].way_in);
}

/* Queues the uploads of the links that have just arrived, so that they overlap the others' travel.
 */
static rdma_status_t land(rdma_t *ctx, struct channel *channel)
{
    struct ports *ports = channel->ports;
    const size_t parity = channel->links.step & 1;
    struct run run = {.to = ports->block + parity * ports->inbox_size, .from = ports->pinned};
    bool any = false;
    for (size_t i = 0; i < channel->links.count; i++) {
        const struct link *link = &channel->links.items[i];
        struct port *port = &ports->items[i];
        const bool fresh = link->arrived && !port->landed;
        if (fresh) {
            port->landed = true;
            port->came_directly = link->way_in == WAY_MAPPED && *mark_of(link->in);
        }
        if (!fresh || !is_uploaded(channel, i)) {
            TRY(flush(ctx, ports, &run));
            continue;
        }
        any = true;
        TRY(upload(ctx, channel, i, &run));
    }
    if (!any)
        return RDMA_SUCCESS;
    TRY(flush(ctx, ports, &run));
    return rdmai_ports_note_upload(ctx, channel);
}

static rdma_status_t look(rdma_t *ctx, struct channel *channel, int *awaited)
{
    TRY(channel_look(ctx, channel, awaited));
    return land(ctx, channel);
}

static rdma_status_t query_link(rdma_t *ctx, struct channel *channel, size_t i, bool *done)
{
    struct port *port = &channel->ports->items[i];
    rdma_event_t *packed = port->packed[channel->links.step & 1];
    const bool from_peer = port->came_directly && port->peer == PEER_OPENED;
    port->complete |= port->landed && from_peer && !packed;
    if (port->landed && !port->complete)
        TRY(from_peer ? rdmai_event_query(&ctx->job, packed, &port->complete)
                      : rdmai_stream_query(&ctx->job, channel->ports->stream, &port->complete));
    *done = port->complete;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_ports_poll(rdma_t *ctx, struct channel *channel, size_t link, bool *done)
{
    int awaited = UNKNOWN_PID;
    TRY(look(ctx, channel, &awaited));
    *done = link != ALL_LINKS || awaited == UNKNOWN_PID;
    for (size_t i = 0; *done && i < channel->links.count; i++) {
        if (link != ALL_LINKS && link != i)
            continue;
        TRY(query_link(ctx, channel, i, done));
        awaited = channel->links.items[i].pid;
    }
    return *done ? RDMA_SUCCESS : rdmai_poll_missed(&ctx->job, &channel->polls, awaited);
}

/* Queues the copy of what the host needs and only the device has, and points the link at it. */
static rdma_status_t download(rdma_t *ctx, struct channel *channel, size_t i, bool *wait)
{
    const struct ports *ports = channel->ports;
    struct link *link = &channel->links.items[i];
    size_t start = 0;
    size_t end = ports->heading;
    if (ports->on_host && ports->items[i].came_directly) {
        TRY(pin(ctx, channel, i, 0, ports->heading));
        start = ports->heading;
        end = max_size(ports->items[i].incoming, start);
    } else if (!is_for_mpi(ports, link->way_in)) {
        return RDMA_SUCCESS;
    }
    link->in = pinned_inbox(ports, i);
    *wait |= end > start;
    return rdmai_device_copy(&ctx->job, ports->stream, link->in + start,
                             port_inbox(ports, i, channel->links.step) + start, end - start);
}

static rdma_status_t await_ports(rdma_t *ctx, struct channel *channel)
{
    for (struct wait wait = channel_wait(channel);;) {
        int awaited = UNKNOWN_PID;
        TRY(look(ctx, channel, &awaited));
        if (awaited == UNKNOWN_PID)
            return RDMA_SUCCESS;
        TRY(rdmai_channel_explain(ctx, channel, keep_waiting(&ctx->job, &wait, awaited)));
    }
}

rdma_status_t rdmai_ports_finish(rdma_t *ctx, struct channel *channel)
{
    const struct ports *ports = channel->ports;
    channel->in_flight = false;
    DIAG(ctx, rdmai_diag_exchange(ctx, &channel->links));
    TRY(WAITED(ctx, await_ports(ctx, channel)));
    TRY(rdmai_ports_meet(ctx, channel));
    bool wait = false;
    for (size_t i = 0; i < channel->links.count; i++) {
        const struct port *port = &ports->items[i];
        if (port->packed[0])
            TRY(rdmai_stream_wait(&ctx->job, ports->stream, port->packed[channel->links.step & 1]));
        TRY(download(ctx, channel, i, &wait));
    }
    return wait ? rdmai_stream_await(&ctx->job, ports->stream) : RDMA_SUCCESS;
}
