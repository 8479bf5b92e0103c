/* The first half of a step through ports: from the pack to the signals. */
#include "core/ports_step.h"

static bool goes_directly(const struct ports *ports, size_t link)
{
    return ports->items[link].direct && !ports->on_host;
}

void rdmai_ports_start(rdma_t *ctx, struct channel *channel, bool on_host, bool on_device)
{
    struct ports *ports = channel->ports;
    channel->in_flight = true;
    channel->polls = channel_tests(channel);
    ports->nchunks = ports->chunks_awaited = 0;
    ports->on_host = on_host;
    ports->on_device = on_device;
    if (on_device && !ports->offered)
        rdmai_ports_offer(ctx, channel);
    rdmai_links_advance(&channel->links);
    for (size_t i = 0; i < channel->links.count; i++) {
        struct link *link = &channel->links.items[i];
        ports->items[i].landed = ports->items[i].complete = false;
        if (on_device && link->way_in == WAY_MESSAGE)
            link->in = is_for_mpi(ports, WAY_MESSAGE) ? port_inbox(ports, i, channel->links.step)
                                                      : pinned_inbox(ports, i);
    }
}

static bool is_fetched(const struct channel *channel, size_t i)
{
    const struct ports *ports = channel->ports;
    const struct link *link = &channel->links.items[i];
    return ports->on_device && link->length > ports->heading && !goes_directly(ports, i) &&
           !is_for_mpi(ports, link->way_out);
}

static rdma_status_t end_chunk(rdma_t *ctx, struct ports *ports, struct run *run, size_t end)
{
    struct chunk *chunk = &ports->chunks[ports->nchunks++];
    chunk->end = end;
    TRY(flush(ctx, ports, run));
    return rdmai_event_record(&ctx->job, chunk->fetched, ports->stream);
}

/* Waits until the pinned outbox has its bytes up to `end`, and so for all earlier work. */
static rdma_status_t await_fetched(rdma_t *ctx, struct ports *ports, size_t end)
{
    size_t *next = &ports->chunks_awaited;
    for (; *next < ports->nchunks && (*next == 0 || ports->chunks[*next - 1].end < end); ++*next) {
        TRY(rdmai_event_await(&ctx->job, ports->chunks[*next].fetched));
        ports->uploading = 0;
    }
    return RDMA_SUCCESS;
}

/* Copies what is fetched of a link into the link's own outbox. */
static rdma_status_t unpin(rdma_t *ctx, struct channel *channel, size_t i)
{
    struct ports *ports = channel->ports;
    const struct link *link = &channel->links.items[i];
    for (size_t at = ports->heading; at < link->length; at += PORT_CHUNK_MIN) {
        const size_t size = min_size(link->length - at, PORT_CHUNK_MIN);
        TRY(await_fetched(ctx, ports, outbox_offset(ports, i) + at + size));
        memcpy(link->out + at, pinned_outbox(ports, i) + at, size);
    }
    return RDMA_SUCCESS;
}

/* Each chunk but the last has `least` bytes or more, which bounds their number. */
static rdma_status_t queue_chunks(rdma_t *ctx, struct channel *channel)
{
    struct ports *ports = channel->ports;
    const size_t least = max_size(ports->outbox_size / PORT_CHUNKS + 1, PORT_CHUNK_MIN);
    struct run run = {.to = ports->pinned, .from = ports->block};
    size_t queued = 0;
    bool needed = false;
    for (size_t i = 0; i < channel->links.count; i++) {
        const struct link *link = &channel->links.items[i];
        const size_t end = outbox_offset(ports, i) + link->length;
        /* MPI knows no streams: what it reads must be complete, and what it writes no longer read.
         */
        needed |= link->way_in == WAY_MESSAGE || link->way_out == WAY_MESSAGE;
        if (!is_fetched(channel, i)) {
            TRY(flush(ctx, ports, &run));
            continue;
        }
        for (size_t at = outbox_offset(ports, i) + ports->heading; at < end;) {
            const size_t size = min_size(end - at, least - queued);
            TRY(extend(ctx, ports, &run, at, at + size));
            at += size;
            queued = (queued + size) % least;
            if (queued == 0)
                TRY(end_chunk(ctx, ports, &run, at));
        }
    }
    const bool rest = queued > 0 || (needed && ports->nchunks == 0);
    return rest ? end_chunk(ctx, ports, &run, SIZE_MAX) : RDMA_SUCCESS;
}

rdma_status_t rdmai_ports_fetch(rdma_t *ctx, struct channel *channel)
{
    const struct ports *ports = channel->ports;
    if (ports_are_shared(channel))
        TRY(rdmai_event_record(&ctx->job, ports->packed[channel->links.step & 1], ports->stream));
    if (ports->on_device)
        TRY(queue_chunks(ctx, channel));
    for (size_t i = 0; ports->on_host && i < channel->links.count; i++) {
        if (is_fetched(channel, i)) /* now, as the host packs among these bytes */
            TRY(unpin(ctx, channel, i));
    }
    return RDMA_SUCCESS;
}

/* Brings a link's heading and the device's bytes together, in memory that its way can send. */
static rdma_status_t assemble(rdma_t *ctx, struct channel *channel, size_t i)
{
    struct ports *ports = channel->ports;
    struct link *link = &channel->links.items[i];
    const bool for_mpi = is_for_mpi(ports, link->way_out);
    if (ports->on_host || (!for_mpi && !is_fetched(channel, i)))
        return RDMA_SUCCESS;
    if (link->way_out == WAY_MAPPED)
        return unpin(ctx, channel, i);
    TRY(await_fetched(ctx, ports, for_mpi ? 0 : outbox_offset(ports, i) + link->length));
    memcpy(pinned_outbox(ports, i), link->out, ports->heading);
    link->out = (for_mpi ? ports->block : ports->pinned) + outbox_offset(ports, i);
    if (!for_mpi || ports->heading == 0)
        return RDMA_SUCCESS;
    TRY(rdmai_device_copy(&ctx->job, ports->stream, link->out, pinned_outbox(ports, i),
                          ports->heading));
    return rdmai_stream_await(&ctx->job, ports->stream);
}

static rdma_status_t send_links(rdma_t *ctx, struct channel *channel, bool directly)
{
    for (size_t i = 0; i < channel->links.count; i++) {
        struct link *link = &channel->links.items[i];
        if (goes_directly(channel->ports, i) != directly)
            continue;
        TRY(assemble(ctx, channel, i));
        if (link->way_out == WAY_MAPPED)
            *mark_of(link->out) = (char)directly;
        TRY(rdmai_link_send(&ctx->net, &channel->links, link));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_ports_send(rdma_t *ctx, struct channel *channel)
{
    if (ports_are_shared(channel) && !rdmai_ipc_has_events())
        TRY(rdmai_event_await(&ctx->job, channel->ports->packed[channel->links.step & 1]));
    TRY(send_links(ctx, channel, true));
    TRY(await_fetched(ctx, channel->ports, 0));
    TRY(rdmai_links_listen(&ctx->net, &channel->links));
    return send_links(ctx, channel, false);
}
