#include "core/channel.h"

#include "base/wait.h"
#include "core/agree.h"
#include "core/ports.h"

#include <inttypes.h>
#include <stdio.h>

/* The index of the first link whose pid is not lower. */
size_t rdmai_channel_find(const struct channel *channel, int pid)
{
    size_t low = 0;
    for (size_t high = channel->links.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (channel->links.items[middle].pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

rdma_status_t rdmai_channel_reserve(rdma_t *ctx, struct channel *channel, int pid, bool sending,
                                    size_t size, size_t *offset)
{
    struct links *links = &channel->links;
    const size_t at = rdmai_channel_find(channel, pid);
    if (at == links->count || links->items[at].pid != pid) {
        if (!buffer_reserve(&channel->table, sizeof(struct link)))
            return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a list of neighbours");
        channel->table.used += sizeof(struct link);
        links->items = BUFFER_ITEMS(&channel->table, struct link);
        memmove(&links->items[at + 1], &links->items[at],
                (links->count++ - at) * sizeof(struct link));
        links->items[at] = (struct link){.pid = pid};
    }
    if (!fits(channel->room, size, CHANNEL_ROOM_MAX))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "the size of the plan's buffers overflows with %zu bytes %s pid %d", size,
                    sending ? "for" : "from", pid);
    size_t *side = sending ? &links->items[at].send_size : &links->items[at].receive_size;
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

static rdma_status_t aim(rdma_t *ctx, struct links *links, const struct parcels *places)
{
    size_t next = 0;
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        const struct parcel *parcel = parcels_seek(places, &next, link->pid);
        struct place place;
        if (!parcel || parcel->length != sizeof place)
            return FAIL(&ctx->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", link->pid);
        memcpy(&place, parcel->bytes, sizeof place);
        TRY(rdmai_link_aim(&ctx->net, link, place));
    }
    return rdmai_links_make_outboxes(&ctx->net, links);
}

static rdma_status_t connect_links(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                   struct links *links)
{
    struct network *net = &ctx->net;
    const bool lack = !own && rdmai_links_lack(net, links);
    bool grow = lack;
    TRY(rdmai_mail_exchange(ctx, kind, own ? own : choose_tag(ctx, &links->tag), NULL, &grow,
                            NULL));
    if (grow)
        TRY(rdmai_links_grow(net, links, lack));

    struct mail mail = {0};
    const struct parcels *places = NULL;
    own = rdmai_links_make_inboxes(net, links);
    for (size_t i = 0; !own && i < links->count; i++) {
        const struct place place = rdmai_link_inbox_place(net, &links->items[i]);
        rdmai_mail_write(&mail, links->items[i].pid, &place, sizeof place);
    }
    TRY(rdmai_mail_exchange(ctx, kind, own, &mail, NULL, &places));
    return rdmai_mail_exchange(ctx, kind, aim(ctx, links, places), NULL, NULL, NULL);
}

static struct channel **entry_of(const rdma_t *ctx, const struct channel *channel)
{
    return &BUFFER_ITEMS(&ctx->channels, struct channel *)[channel->links.tag - TAG_FIRST_CHANNEL];
}

rdma_status_t rdmai_channel_open(rdma_t *ctx, unsigned kind, rdma_status_t own,
                                 struct channel *channel)
{
    const rdma_status_t status = connect_links(ctx, kind, own, &channel->links);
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
    rdmai_ports_close(channel);
    rdmai_links_release(&ctx->net, &channel->links);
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
    return rdmai_agree(&ctx->net, &(struct vote){.calls = (uint8_t)call}, RDMA_SUCCESS);
}

rdma_status_t rdmai_channel_close(rdma_t *ctx, struct channel *channel)
{
    struct vote vote = {.calls = CALL_PLAN_DESTROY,
                        .subject = channel->serial,
                        .flags = ports_are_shared(channel) ? VOTE_MORE : 0};
    TRY(rdmai_agree(&ctx->net, &vote, check_idle(ctx, channel)));
    if (vote.flags & VOTE_MORE) {
        rdmai_ports_detach(channel);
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
        if (channels[i] && ports_are_shared(channels[i]))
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
            rdmai_ports_detach(channels[i]);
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
    const struct links *links = data;
    for (size_t i = 0; i < links->count; i++) {
        if (links->items[i].pid == pid)
            return !links->items[i].arrived;
    }
    return false;
}

rdma_status_t rdmai_channel_explain(rdma_t *ctx, struct channel *channel, rdma_status_t status)
{
    name_missing(&ctx->job, status, is_missing, &channel->links);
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

static rdma_status_t await_links(rdma_t *ctx, struct channel *channel)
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
    DIAG(ctx, rdmai_diag_exchange(ctx, &channel->links));
    return WAITED(ctx, await_links(ctx, channel));
}
