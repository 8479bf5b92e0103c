#include "registration/abandon.h"

#include "collective/collective.h"
#include "registration/register.h"
#include "superstep/fence.h"
#include "superstep/strays.h"

/* Adds a region to the list and to its digest. Two different sets of slots have the same digest
 * with a chance of about 2^-63. */
static void list_region(struct abandoned *abandoned, struct region *region)
{
    *BUFFER_PUSH(&abandoned->regions, struct region *) = region;
    abandoned->digest = (abandoned->digest + mix_bits(region->slot)) % DIGEST_MARK;
}

/* Frees no block from rdma_alloc. */
static void abandon_region(rdma_t *ctx, struct region *region)
{
    if (rdmai_queue_uses(&ctx->queue, &region->span))
        rdmai_queue_spoil(&ctx->queue);
    rdmai_collectives_drop(ctx, region->span.start, region->span.end);
    if (!(region->slot & SLOT_GLOBAL)) {
        rdmai_region_remove(ctx, region);
        return;
    }
    rdmai_emit_region(ctx, region, false);
    rdmai_threads_drop_views(ctx);
    rdmai_slots_abandon(&ctx->slots, region);
    list_region(&ctx->abandoned, region);
    rdmai_memtype_reset(ctx);
}

void rdmai_abandon_memory(rdma_t *ctx)
{
    const struct table *global = &ctx->slots.global;
    if (rdmai_queue_borrows(&ctx->queue))
        rdmai_queue_spoil(&ctx->queue);
    rdmai_collectives_drop(ctx, 0, UINTPTR_MAX);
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
    TRY(rdmai_region_of_slot(ctx, slot, &region));
    TRY(rdmai_fence_let_go(ctx, region->span.start, region->span.end));
    const bool block = region_is_allocated(region);
    const rdma_status_t in_use = block   ? rdmai_block_release(ctx, region)
                                 : force ? RDMA_SUCCESS
                                         : rdmai_check_unused(ctx, region);
    if (in_use && !force)
        return in_use;
    abandon_region(ctx, region);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_deregister_later(rdma_t *ctx, rdma_slot_t slot, int force)
{
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    if (force)
        return ANYTIME_CALL(ctx, deregister_later(ctx, slot, true));
    return RECOVERABLE_CALL(ctx, deregister_later(ctx, slot, false));
}

/* ---- Releasing what all processes have abandoned ---- */

#define WORD_BITS 64

/* Collective. Releases the regions or the plans that are ready on every process. They have the same
 * index everywhere, and on this process none is ready outside `first` to `end`. */
static rdma_status_t reclaim(rdma_t *ctx, size_t first, size_t end,
                             bool (*is_ready)(rdma_t *ctx, size_t index),
                             rdma_status_t (*release)(rdma_t *ctx, size_t index))
{
    struct job *job = &ctx->job;
    int64_t bounds[] = {-(int64_t)first, (int64_t)end};
    TRY(rdmai_allreduce(job, job->comm, bounds, 2, MPI_MIN));
    for (first = (size_t)-bounds[0], end = (size_t)bounds[1]; first < end;) {
        uint64_t ready[REDUCE_MAX] = {0};
        const size_t count = min_size(end - first, (size_t)REDUCE_MAX * WORD_BITS);
        for (size_t i = 0; i < count; i++)
            ready[i / WORD_BITS] |= (uint64_t)is_ready(ctx, first + i) << i % WORD_BITS;
        TRY(rdmai_allreduce(job, job->comm, (int64_t *)ready,
                            (int)(round_up(count, WORD_BITS) / WORD_BITS), MPI_BAND));
        for (size_t i = 0; i < count; i++) {
            if (ready[i / WORD_BITS] >> i % WORD_BITS & 1)
                TRY(release(ctx, first + i));
        }
        first += count;
    }
    return RDMA_SUCCESS;
}

/* A block that was in use when it was abandoned is freed here. */
static bool region_is_ready(rdma_t *ctx, size_t index)
{
    struct region *region = region_at(&ctx->slots.global, index);
    if (!region || !region->abandoned)
        return false;
    if (region_is_allocated(region) && rdmai_block_release(ctx, region) != RDMA_SUCCESS)
        return false;
    region->span = (struct span){0};
    return summary_at(&ctx->slots, index)->named_in != ctx->queue.generation;
}

static rdma_status_t release_region(rdma_t *ctx, size_t index)
{
    return rdmai_global_remove(ctx, (struct consensus){.call = CALL_DEREGISTER}, RDMA_SUCCESS,
                               region_at(&ctx->slots.global, index));
}

/* Every process then lists its remaining regions afresh, so equal sets have equal digests again. */
static rdma_status_t reclaim_regions(rdma_t *ctx)
{
    struct abandoned *abandoned = &ctx->abandoned;
    struct region **regions = BUFFER_ITEMS(&abandoned->regions, struct region *);
    const size_t count = BUFFER_COUNT(&abandoned->regions, struct region *);
    size_t first = PTRDIFF_MAX, end = 0;
    for (size_t i = 0; i < count; i++) {
        first = min_size(first, slot_index(regions[i]->slot));
        end = max_size(end, slot_index(regions[i]->slot) + 1);
    }
    TRY(reclaim(ctx, first, end, region_is_ready, release_region));
    abandoned->regions.used = abandoned->digest = 0;
    for (size_t i = 0; i < count; i++) {
        if (regions[i]->abandoned)
            list_region(abandoned, regions[i]);
    }
    return RDMA_SUCCESS;
}

static bool plan_is_ready(rdma_t *ctx, size_t index)
{
    return channel_at(ctx, index) && channel_at(ctx, index)->abandoned;
}

static rdma_status_t release_plan(rdma_t *ctx, size_t index)
{
    TRY(rdmai_channel_drain(ctx, channel_at(ctx, index)));
    TRY(rdmai_channel_close(ctx, channel_at(ctx, index)));
    ctx->abandoned.plans--;
    return RDMA_SUCCESS;
}

/* Plans come first, as an exchange in flight keeps a block in use. */
rdma_status_t rdmai_reclaim(rdma_t *ctx)
{
    TRY(reclaim(ctx, 0, ctx->abandoned.plans > 0 ? count_channels(ctx) : 0, plan_is_ready,
                release_plan));
    return reclaim_regions(ctx);
}
