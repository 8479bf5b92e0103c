/* Which endpoints a list plan's channel has, and how large they are.
 *
 * New lists keep the endpoints if they fit. Otherwise all processes renew theirs. The two ends of a
 * link have seen the same lengths in the same calls, so they choose the same room without a word.
 */
#include "channel/renew.h"
#include "plan/device.h"
#include "plan/list/list.h"

static bool is_stale(const struct link *link)
{
    return link->small_calls == SMALL_CALLS_MAX;
}

/* Stages the link that follows `old`. Device buffers are laid out for the endpoints that are awake,
 * so with them none can wake or rest. */
static void add_link(struct list_plan *plan, struct link old, size_t needed, bool *renew)
{
    struct link link = {.pid = old.pid, .room = old.room, .needed = needed};
    if (needed < link.room / 4)
        link.small_calls = old.small_calls + !is_stale(&old);
    *renew |= needed > link.room || (is_stale(&link) && link.room > WORTH_GIVING_BACK) ||
              (has_device_buffers(&plan->index.halo) && (needed > 0) != (old.needed > 0));
    *BUFFER_PUSH(&plan->staged.tables.links, struct link) = link;
}

rdma_status_t rdmai_lists_link(struct list_plan *plan, bool *renew)
{
    struct staged_lists *staged = &plan->staged;
    const struct link *old = BUFFER_ITEMS(&plan->tables.links, struct link);
    const size_t nold = BUFFER_COUNT(&plan->tables.links, struct link);
    size_t next = 0;
    buffer_clear(&staged->tables.links);
    if (!buffer_reserve(&staged->tables.links, (nold + staged->pattern.nendpoints) * sizeof *old))
        return no_memory_for_lists(plan);
    EACH_PEER (&staged->pattern, peer) {
        size_t needed = 0;
        TRY(rdmai_index_measure(&plan->index, peer, &needed));
        while (next < nold && old[next].pid < peer->pid)
            add_link(plan, old[next++], 0, renew);
        const bool known = next < nold && old[next].pid == peer->pid;
        if (peer->endpoint != NO_ENDPOINT)
            add_link(plan, known ? old[next++] : (struct link){.pid = peer->pid}, needed, renew);
        else if (!reserve_with_slack(&staged->self_buffer, needed))
            return no_memory_for_lists(plan);
    }
    while (next < nold)
        add_link(plan, old[next++], 0, renew);
    return RDMA_SUCCESS;
}

/* Short lists vary more in proportion, so they get a constant on top. */
static size_t room_for(size_t needed)
{
    return needed > 0 ? round_up(needed + needed / 4 + KIB, CACHE_LINE) : 0;
}

rdma_status_t rdmai_lists_reserve(struct list_plan *plan, struct channel *channel)
{
    rdma_t *ctx = plan->index.halo.ctx;
    struct buffer *links = &plan->staged.tables.links;
    struct link *items = BUFFER_ITEMS(links, struct link);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(links, struct link); i++) {
        struct link link = items[i];
        if (is_stale(&link))
            link = (struct link){.pid = link.pid, .needed = link.needed};
        link.room = max_size(link.room, room_for(link.needed));
        if (link.room == 0)
            continue;
        TRY(rdmai_index_reserve(ctx, channel, link.pid, link.room));
        items[kept++] = link;
    }
    links->used = kept * sizeof *items;
    return rdmai_channel_allow_resting(ctx, channel);
}

void rdmai_lists_wake(struct list_plan *plan)
{
    struct channel *channel = &plan->index.halo.channel;
    const struct link *links = BUFFER_ITEMS(&plan->tables.links, struct link);
    rdmai_channel_rest(channel);
    for (size_t i = 0; i < BUFFER_COUNT(&plan->tables.links, struct link); i++) {
        if (links[i].needed > 0)
            rdmai_channel_wake(channel, i, links[i].needed);
    }
}
