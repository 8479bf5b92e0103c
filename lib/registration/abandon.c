#include "registration/abandon.h"

#include "channel/channel.h"
#include "registration/register.h"
#include "superstep/fence.h"
#include "superstep/strays.h"

#include <stdlib.h>

/* Two sets of slots have the same digest with a chance of about 2^-63. */
void rdmai_abandoned_count(struct abandoned *abandoned, struct region *region)
{
    *BUFFER_PUSH(&abandoned->regions, struct region *) = region;
    abandoned->digest = (abandoned->digest + mix_bits(region->slot)) % DIGEST_MARK;
}

void rdmai_abandon_region(rdma_t *ctx, struct region *region)
{
    if (rdmai_queue_uses(&ctx->queue, &region->span))
        rdmai_queue_spoil(&ctx->queue);
    rdmai_emit_region(ctx, region, false);
    if (region->slot & SLOT_GLOBAL) {
        rdmai_slots_abandon(&ctx->slots, region);
        rdmai_abandoned_count(&ctx->abandoned, region);
    } else {
        rdmai_slots_remove(&ctx->slots, region);
    }
    rdmai_memtype_reset(ctx);
}

void rdmai_abandon_channel(rdma_t *ctx, struct channel *channel)
{
    ctx->abandoned.plans += !channel->abandoned;
    channel->abandoned = true;
}

void rdmai_abandon_memory(rdma_t *ctx)
{
    const struct table *global = &ctx->slots.global;
    if (rdmai_queue_borrows(&ctx->queue))
        rdmai_queue_spoil(&ctx->queue);
    for (size_t i = 0; i < BUFFER_COUNT(&global->entries, struct region *); i++) {
        struct region *region = region_at(global, i);
        if (!region || region->abandoned)
            continue;
        rdmai_emit_region(ctx, region, false);
        rdmai_slots_abandon(&ctx->slots, region);
    }
}

static rdma_status_t deregister_later(rdma_t *ctx, rdma_slot_t slot, bool force)
{
    struct region *region = NULL;
    TRY(rdmai_find_slot(ctx, slot, &region));
    TRY(rdmai_fence_let_go(ctx, region->span.start, region->span.end));
    const bool block = region_is_allocated(region);
    const rdma_status_t in_use = block   ? rdmai_block_release(ctx, region)
                                 : force ? RDMA_SUCCESS
                                         : rdmai_check_unused(ctx, region);
    if (in_use && !force)
        return in_use;
    rdmai_abandon_region(ctx, region);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_deregister_later(rdma_t *ctx, rdma_slot_t slot, int force)
{
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    if (force)
        return ANYTIME_CALL(ctx, deregister_later(ctx, slot, true));
    return RESTING_CALL(ctx, deregister_later(ctx, slot, false));
}
