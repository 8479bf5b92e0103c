/* Opening, renewing and closing channels, and a context's table of them. */
#include "channel/device_buffers.h"
#include "channel/renew.h"
#include "channel/sparse_exchange.h"
#include "job/wait.h"
#include "queue/outbox.h"
#include "transport/agree.h"
#include "transport/chunks.h"

#include <inttypes.h>
#include <stdio.h>

size_t rdmai_channel_find(const struct channel *channel, int pid)
{
    size_t low = 0;
    for (size_t high = channel->endpoints.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (channel->endpoints.items[middle].pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

rdma_status_t rdmai_channel_reserve(rdma_t *ctx, struct channel *channel, int pid, bool sending,
                                    size_t size, size_t *offset)
{
    struct endpoints *endpoints = &channel->endpoints;
    const size_t at = rdmai_channel_find(channel, pid);
    if (at == endpoints->count || endpoints->items[at].pid != pid) {
        if (!buffer_reserve(&channel->table, sizeof(struct endpoint)))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
        channel->table.used += sizeof(struct endpoint);
        endpoints->items = BUFFER_ITEMS(&channel->table, struct endpoint);
        memmove(&endpoints->items[at + 1], &endpoints->items[at],
                (endpoints->count++ - at) * sizeof(struct endpoint));
        endpoints->items[at] = (struct endpoint){.pid = pid};
    }
    if (!fits(channel->room, size, CHANNEL_ROOM_MAX))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "the size of the plan's buffers overflows with %zu bytes %s pid %d", size,
                    sending ? "for" : "from", pid);
    size_t *side = sending ? &endpoints->items[at].send_size : &endpoints->items[at].receive_size;
    *offset = *side;
    *side += size;
    channel->room += size;
    return RDMA_SUCCESS;
}

const struct channel *rdmai_channel_with_serial(const rdma_t *ctx, uint64_t serial)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        const struct channel *channel = channel_at(ctx, i);
        if (channel && channel->serial == serial)
            return channel;
    }
    return NULL;
}

struct label rdmai_channel_label(const struct channel *channel)
{
    struct label label;
    snprintf(label.text, sizeof label.text,
             channel->name[0] ? "plan %" PRIu64 " \"%s\"" : "plan %" PRIu64 "%s", channel->serial,
             channel->name);
    return label;
}

/* The lowest free tag, which is the same on every process. */
static rdma_status_t choose_tag(rdma_t *ctx, int *tag)
{
    const size_t count = count_channels(ctx);
    size_t index = 0;
    while (index < count && channel_at(ctx, index))
        index++;

    const int *largest = NULL;
    int found = 0;
    TRY_MPI(&ctx->job, MPI_Comm_get_attr, rdmai_widest_comm(&ctx->job), MPI_TAG_UB, &largest,
            &found);
    if (index > (size_t)(found ? *largest : INT16_MAX) - TAG_FIRST_CHANNEL)
        return FAIL(&ctx->job, RDMA_ERR_LIMIT, "this MPI's tags allow %zu live plans", index);
    if (index == count) {
        if (!buffer_reserve(&ctx->channels, sizeof(struct channel *)))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of plans");
        *BUFFER_PUSH(&ctx->channels, struct channel *) = NULL;
    }
    *tag = TAG_FIRST_CHANNEL + (int)index;
    return RDMA_SUCCESS;
}

static rdma_status_t connect_outboxes(rdma_t *ctx, struct endpoints *endpoints,
                                      const struct eager_list *descriptors)
{
    size_t next = 0;
    for (struct endpoint *endpoint = endpoints->items;
         endpoint < endpoints->items + endpoints->count; endpoint++) {
        const struct eager_message *eager = eager_seek(descriptors, &next, endpoint->pid);
        struct descriptor descriptor;
        if (!eager || eager->length != sizeof descriptor)
            return FAIL(&ctx->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", endpoint->pid);
        memcpy(&descriptor, eager->bytes, sizeof descriptor);
        TRY(rdmai_endpoint_connect(&ctx->net, endpoint, descriptor));
    }
    return rdmai_endpoints_make_outboxes(&ctx->net, endpoints);
}

/* Each process makes its inboxes, and tells its neighbours where they are. */
static rdma_status_t connect_endpoints(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                       struct endpoints *endpoints)
{
    struct network *net = &ctx->net;
    own = own ? own : rdmai_chunks_open(net, endpoints);
    const bool lack = !own && rdmai_endpoints_lack(net, endpoints);
    bool grow = lack;
    TRY(rdmai_sparse_exchange(ctx, kind, own, NULL, &grow, NULL));
    if (grow)
        TRY(rdmai_endpoints_grow(net, endpoints, lack));

    struct sparse_list sparse = {0};
    const struct eager_list *descriptors = NULL;
    own = rdmai_endpoints_make_inboxes(net, endpoints);
    for (size_t i = 0; !own && i < endpoints->count; i++) {
        const struct descriptor descriptor = endpoints->items[i].source;
        rdmai_sparse_add(&sparse, endpoints->items[i].pid, &descriptor, sizeof descriptor);
    }
    TRY(rdmai_sparse_exchange(ctx, kind, own, &sparse, NULL, &descriptors));
    return rdmai_sparse_exchange(ctx, kind, connect_outboxes(ctx, endpoints, descriptors), NULL,
                                 NULL, NULL);
}

static struct channel **entry_of(const rdma_t *ctx, const struct channel *channel)
{
    return &BUFFER_ITEMS(&ctx->channels,
                         struct channel *)[channel->endpoints.tag - TAG_FIRST_CHANNEL];
}

rdma_status_t rdmai_channel_open(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                 struct channel *channel)
{
    own = own ? own : choose_tag(ctx, &channel->endpoints.tag);
    const rdma_status_t status = connect_endpoints(ctx, kind, own, &channel->endpoints);
    if (status) {
        rdmai_channel_discard(ctx, channel);
        return status;
    }
    *entry_of(ctx, channel) = channel;
    channel->serial = ++ctx->channels_opened;
    return RDMA_SUCCESS;
}

/* The table has every endpoint. Where some may rest, copies of the others lie in its spare room. */
static size_t count_all_endpoints(const struct channel *channel)
{
    return BUFFER_COUNT(&channel->table, struct endpoint);
}

static void wake_all(struct channel *channel)
{
    channel->endpoints.items = BUFFER_ITEMS(&channel->table, struct endpoint);
    channel->endpoints.count = count_all_endpoints(channel);
}

static void release_endpoints(rdma_t *ctx, struct channel *channel)
{
    rdmai_device_buffers_close(channel);
    wake_all(channel);
    rdmai_endpoints_release(&ctx->net, &channel->endpoints);
    rdmai_buffer_free(&channel->table);
}

void rdmai_channel_discard(rdma_t *ctx, struct channel *channel)
{
    release_endpoints(ctx, channel);
    channel->release(channel);
}

rdma_status_t rdmai_channel_renew(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                  const struct consensus *consensus, struct channel *channel,
                                  struct channel *fresh)
{
    fresh->endpoints.tag = channel->endpoints.tag;
    fresh->endpoints.step = channel->endpoints.step;
    rdma_status_t status = connect_endpoints(ctx, kind, own, &fresh->endpoints);
    status = status ? status : rdmai_devices_unmap(ctx, consensus, &channel->ipc);
    release_endpoints(ctx, status ? fresh : channel);
    TRY(status);
    channel->endpoints = fresh->endpoints;
    channel->table = fresh->table;
    channel->room = fresh->room;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_channel_allow_resting(rdma_t *ctx, struct channel *channel)
{
    if (!buffer_reserve(&channel->table, channel->table.used))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
    wake_all(channel);
    return RDMA_SUCCESS;
}

void rdmai_channel_rest(struct channel *channel)
{
    wake_all(channel);
    if (channel->endpoints.count > 0)
        channel->endpoints.items += channel->endpoints.count;
    channel->endpoints.count = 0;
}

void rdmai_channel_wake(struct channel *channel, size_t index, size_t longest)
{
    struct endpoint *endpoint = &channel->endpoints.items[channel->endpoints.count++];
    *endpoint = BUFFER_ITEMS(&channel->table, struct endpoint)[index];
    rdmai_endpoint_cut(endpoint, longest);
}

static rdma_status_t check_idle(rdma_t *ctx, const struct channel *channel)
{
    if (!channel->in_flight)
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_BUSY, "a halo exchange is in flight; call rdma_halo_end first");
}

rdma_status_t rdmai_channel_close(rdma_t *ctx, struct channel *channel)
{
    struct consensus consensus = {
        .call = CALL_PLAN_DESTROY, .subject = channel->serial, .flags = unmap_flag(&channel->ipc)};
    TRY(rdmai_agree(&ctx->net, &consensus, check_idle(ctx, channel)));
    TRY(rdmai_devices_unmap(ctx, &consensus, &channel->ipc));
    *entry_of(ctx, channel) = NULL;
    rdmai_channel_discard(ctx, channel);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_channels_check_idle(rdma_t *ctx)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        const struct channel *channel = channel_at(ctx, i);
        if (channel && !channel->abandoned)
            TRY(check_idle(ctx, channel));
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_channels_check_unused(rdma_t *ctx, const struct span *span)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        const struct channel *channel = channel_at(ctx, i);
        if (channel && channel->in_flight && channel->uses(channel, span))
            return FAIL(&ctx->job, RDMA_ERR_BUSY,
                        "a halo exchange in flight uses the block; call rdma_halo_end first");
    }
    return RDMA_SUCCESS;
}

uint8_t rdmai_unmap_all_flag(const rdma_t *ctx)
{
    uint8_t flag = unmap_flag(&ctx->net.ipc);
    flag |= ctx->net.outbox ? unmap_flag(&ctx->net.outbox->ipc) : 0;
    for (size_t i = 0; i < count_channels(ctx); i++)
        flag |= channel_at(ctx, i) ? unmap_flag(&channel_at(ctx, i)->ipc) : 0;
    return flag;
}

/* The round for the fences' group serves the others too. */
rdma_status_t rdmai_unmap_all(rdma_t *ctx, const struct consensus *consensus)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        if (channel_at(ctx, i))
            rdmai_ipc_unmap(&channel_at(ctx, i)->ipc);
    }
    if (ctx->net.outbox)
        rdmai_ipc_unmap(&ctx->net.outbox->ipc);
    return rdmai_devices_unmap(ctx, consensus, &ctx->net.ipc);
}

void rdmai_channels_release_all(rdma_t *ctx)
{
    for (size_t i = 0; i < count_channels(ctx); i++) {
        if (channel_at(ctx, i))
            rdmai_channel_discard(ctx, channel_at(ctx, i));
    }
    buffer_clear(&ctx->channels);
}
