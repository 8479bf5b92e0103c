/* Finds the regions and plans that all processes have abandoned, and releases them together. */
#include "channel/channel.h"
#include "registration/abandon.h"
#include "registration/register.h"

#define WORD_BITS 64

/* Regions or plans, by an index that is the same on every process. */
struct kind {
    bool (*is_ready)(rdma_t *ctx, size_t index);
    rdma_status_t (*release)(rdma_t *ctx, size_t index);
};

/* Releases those that are ready everywhere. Here, none outside `first` to `end` is. */
static rdma_status_t reclaim(rdma_t *ctx, const struct kind *kind, size_t first, size_t end)
{
    struct job *job = &ctx->job;
    int64_t bounds[] = {-(int64_t)first, (int64_t)end};
    TRY(rdmai_allreduce(job, job->comm, bounds, 2, MPI_MIN));
    for (first = (size_t)-bounds[0], end = (size_t)bounds[1]; first < end;) {
        uint64_t ready[REDUCE_MAX] = {0};
        const size_t count = min_size(end - first, (size_t)REDUCE_MAX * WORD_BITS);
        for (size_t i = 0; i < count; i++)
            ready[i / WORD_BITS] |= (uint64_t)kind->is_ready(ctx, first + i) << i % WORD_BITS;
        TRY(rdmai_allreduce(job, job->comm, (int64_t *)ready,
                            (int)(round_up(count, WORD_BITS) / WORD_BITS), MPI_BAND));
        for (size_t i = 0; i < count; i++) {
            if (ready[i / WORD_BITS] >> i % WORD_BITS & 1)
                TRY(kind->release(ctx, first + i));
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
    return rdmai_dissociate(ctx, (struct consensus){.call = CALL_DEREGISTER}, RDMA_SUCCESS,
                            region_at(&ctx->slots.global, index));
}

/* All count the regions that remain afresh, so equal sets have equal digests again. */
static rdma_status_t reclaim_regions(rdma_t *ctx)
{
    static const struct kind kind = {region_is_ready, release_region};
    struct abandoned *abandoned = &ctx->abandoned;
    struct region **regions = BUFFER_ITEMS(&abandoned->regions, struct region *);
    const size_t count = BUFFER_COUNT(&abandoned->regions, struct region *);
    size_t first = PTRDIFF_MAX, end = 0;
    for (size_t i = 0; i < count; i++) {
        first = min_size(first, slot_index(regions[i]->slot));
        end = max_size(end, slot_index(regions[i]->slot) + 1);
    }
    TRY(reclaim(ctx, &kind, first, end));
    abandoned->regions.used = abandoned->digest = 0;
    for (size_t i = 0; i < count; i++) {
        if (regions[i]->abandoned)
            rdmai_abandoned_count(abandoned, regions[i]);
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
    static const struct kind plans = {plan_is_ready, release_plan};
    const size_t count = BUFFER_COUNT(&ctx->channels, struct channel *);
    TRY(reclaim(ctx, &plans, 0, ctx->abandoned.plans > 0 ? count : 0));
    return reclaim_regions(ctx);
}
