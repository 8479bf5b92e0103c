#include "channel/channel.h"

#include "channel/device_buffers.h"
#include "job/wait.h"
#include "transport/agree.h"

#include <inttypes.h>
#include <stdio.h>

/* The index of the first link whose pid is not lower. */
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

static struct channel **channels_of(const rdma_t *ctx, size_t *count)
{
    *count = BUFFER_COUNT(&ctx->channels, struct channel *);
    return BUFFER_ITEMS(&ctx->channels, struct channel *);
}

const struct channel *rdmai_channel_with_serial(const rdma_t *ctx, uint64_t serial)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (channels[i] && channels[i]->serial == serial)
            return channels[i];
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
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    size_t index = 0;
    while (index < count && channels[index])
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

static rdma_status_t aim(rdma_t *ctx, struct endpoints *endpoints,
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

static rdma_status_t connect_endpoints(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                       struct endpoints *endpoints)
{
    struct network *net = &ctx->net;
    const bool lack = !own && rdmai_endpoints_lack(net, endpoints);
    bool grow = lack;
    TRY(rdmai_sparse_exchange(ctx, kind, own ? own : choose_tag(ctx, &endpoints->tag), NULL, &grow,
                              NULL));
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
    return rdmai_sparse_exchange(ctx, kind, aim(ctx, endpoints, descriptors), NULL, NULL, NULL);
}

static struct channel **entry_of(const rdma_t *ctx, const struct channel *channel)
{
    return &BUFFER_ITEMS(&ctx->channels,
                         struct channel *)[channel->endpoints.tag - TAG_FIRST_CHANNEL];
}

rdma_status_t rdmai_channel_open(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                 struct channel *channel)
{
    const rdma_status_t status = connect_endpoints(ctx, kind, own, &channel->endpoints);
    if (status) {
        rdmai_channel_discard(ctx, channel);
        return status;
    }
    *entry_of(ctx, channel) = channel;
    channel->serial = ++ctx->channels_opened;
    return RDMA_SUCCESS;
}

void rdmai_channel_discard(rdma_t *ctx, struct channel *channel)
{
    rdmai_device_buffers_close(channel);
    rdmai_endpoints_release(&ctx->net, &channel->endpoints);
    rdmai_buffer_free(&channel->table);
    channel->release(channel);
}

static rdma_status_t check_idle(rdma_t *ctx, const struct channel *channel)
{
    if (!channel || !channel->in_flight)
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_BUSY, "a halo exchange is in flight; call rdma_halo_end first");
}

/* Device memory may be freed only once every peer has closed its mapping. */
static rdma_status_t await_detached(rdma_t *ctx, enum call call)
{
    return rdmai_agree(&ctx->net, &(struct consensus){.call = (uint8_t)call}, RDMA_SUCCESS);
}

rdma_status_t rdmai_channel_close(rdma_t *ctx, struct channel *channel)
{
    struct consensus consensus = {.call = CALL_PLAN_DESTROY,
                                  .subject = channel->serial,
                                  .flags = has_shared_device_buffers(channel) ? CONSENSUS_MORE : 0};
    TRY(rdmai_agree(&ctx->net, &consensus, check_idle(ctx, channel)));
    if (consensus.flags & CONSENSUS_MORE) {
        rdmai_device_buffers_detach(channel);
        TRY(await_detached(ctx, CALL_PLAN_DESTROY));
    }
    *entry_of(ctx, channel) = NULL;
    rdmai_channel_discard(ctx, channel);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_channels_check_idle(rdma_t *ctx)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++)
        TRY(channels[i] && channels[i]->abandoned ? RDMA_SUCCESS : check_idle(ctx, channels[i]));
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_channels_check_unused(rdma_t *ctx, const struct span *span)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (channels[i] && channels[i]->in_flight && channels[i]->uses(channels[i], span))
            return FAIL(&ctx->job, RDMA_ERR_BUSY,
                        "a halo exchange in flight uses the block; call rdma_halo_end first");
    }
    return RDMA_SUCCESS;
}

bool rdmai_channels_are_shared(const rdma_t *ctx)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (channels[i] && has_shared_device_buffers(channels[i]))
            return true;
    }
    return false;
}

rdma_status_t rdmai_channels_detach(rdma_t *ctx)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (channels[i])
            rdmai_device_buffers_detach(channels[i]);
    }
    return await_detached(ctx, CALL_FINALIZE);
}

void rdmai_channels_release_all(rdma_t *ctx)
{
    size_t count = 0;
    struct channel **channels = channels_of(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (channels[i])
            rdmai_channel_discard(ctx, channels[i]);
    }
    buffer_clear(&ctx->channels);
}

static bool is_missing(void *data, int pid)
{
    const struct endpoints *endpoints = data;
    for (size_t i = 0; i < endpoints->count; i++) {
        if (endpoints->items[i].pid == pid)
            return !endpoints->items[i].arrived;
    }
    return false;
}

rdma_status_t rdmai_channel_explain(rdma_t *ctx, struct channel *channel, rdma_status_t status)
{
    name_missing(&ctx->job, status, is_missing, &channel->endpoints);
    if (status == RDMA_ERR_TIMEOUT && channel->name[0])
        rdmai_set_cause(&ctx->job, "%s in %s", ctx->job.cause, rdmai_channel_label(channel).text);
    return status;
}

rdma_status_t rdmai_channel_poll(rdma_t *ctx, struct channel *channel, bool *done)
{
    int awaited = UNKNOWN_PID;
    TRY(channel_look(ctx, channel, &awaited));
    *done = awaited == UNKNOWN_PID;
    if (*done)
        return RDMA_SUCCESS;
    return rdmai_channel_explain(ctx, channel,
                                 rdmai_poll_missed(&ctx->job, &channel->polls, awaited));
}

static rdma_status_t await_endpoints(rdma_t *ctx, struct channel *channel)
{
    for (struct wait wait = channel_wait(channel);;) {
        int awaited = UNKNOWN_PID;
        TRY(channel_look(ctx, channel, &awaited));
        if (awaited == UNKNOWN_PID)
            return RDMA_SUCCESS;
        TRY(rdmai_channel_explain(ctx, channel, keep_waiting(&ctx->job, &wait, awaited)));
    }
}

rdma_status_t rdmai_channel_finish(rdma_t *ctx, struct channel *channel)
{
    channel->in_flight = false;
    DIAG(ctx, rdmai_diag_exchange(ctx, &channel->endpoints));
    return WAITED(ctx, await_endpoints(ctx, channel));
}
