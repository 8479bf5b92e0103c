/* Global regions whose memory is the library's: on a device, or on the host from an arena where
 * possible and else private. */
#include "core/channel.h"
#include "core/register.h"

#include <stdlib.h>

/* The subject of a vote on NULL, which is no slot. */
#define NULL_BLOCK 1

struct block {
    char *base;
    size_t size;      /* with the gap, which keeps a pointer just past the end out of any region */
    void *allocation; /* NULL unless it is private host memory */
    uint64_t device;
};

static rdma_status_t check_request(rdma_t *ctx, size_t size, rdma_memory_t kind, void **addr)
{
    struct job *job = &ctx->job;
    if (!addr)
        return FAIL(job, RDMA_ERR_ARGUMENT, "addr is NULL");
    if (kind != RDMA_HOST && kind != RDMA_DEVICE)
        return FAIL(job, RDMA_ERR_ARGUMENT, "kind is %d, not RDMA_HOST or RDMA_DEVICE", (int)kind);
    if (size >> REGION_SIZE_BITS)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes", size);
    return RDMA_SUCCESS;
}

static rdma_status_t obtain(rdma_t *ctx, size_t size, struct block *block)
{
    if (rdmai_map_reserve(&ctx->slots.blocks)) {
        block->base = rdmai_arenas_carve(&ctx->net.arenas, block->size);
        block->allocation = block->base ? NULL : calloc(1, block->size + CACHE_LINE);
    }
    if (block->allocation)
        block->base = align_up(block->allocation, CACHE_LINE);
    if (!block->base)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes", size);
    return RDMA_SUCCESS;
}

static rdma_status_t obtain_on_device(rdma_t *ctx, struct block *block)
{
    struct job *job = &ctx->job;
    struct device_allocation allocation = {.id = UINT64_MAX};
    int device = 0;
    if (!rdmai_map_reserve(&ctx->slots.blocks))
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of blocks");
    TRY(rdmai_device_start(job, ctx->net.node.rank, &device));
    TRY(rdmai_devices_open(ctx, device));
    TRY(rdmai_device_heap_take(&ctx->devices.heap, job, device, block->size, &block->base));
    rdmai_device_classify(block->base, &allocation);
    block->device = allocation.id;
    TRY(rdmai_device_fill(job, ctx->net.staging.stream, block->base, 0, block->size));
    return rdmai_stream_await(job, ctx->net.staging.stream);
}

static void release(rdma_t *ctx, const struct block *block)
{
    if (block->device) {
        rdmai_device_heap_give(&ctx->devices.heap, (struct stretch){block->base, block->size});
        if (!ctx->net.staging.exported)
            rdmai_device_heap_sweep(&ctx->devices.heap);
    } else if (block->allocation) {
        free(block->allocation);
    } else if (block->base) {
        rdmai_arenas_release(&ctx->net.arenas, block->base, block->size);
    }
}

static rdma_status_t allocate(rdma_t *ctx, size_t size, rdma_memory_t kind, void **addr,
                              rdma_slot_t *slot)
{
    const rdma_status_t own = check_request(ctx, size, kind, addr);
    struct block block = {.size = round_up(size, CACHE_LINE) + CACHE_LINE};
    const bool lack = !own && kind == RDMA_HOST && rdmai_arenas_lack(&ctx->net.arenas, block.size);
    struct vote vote = {.calls = CALL_ALLOC, .flags = lack ? VOTE_MORE : 0};
    TRY(rdmai_agree(&ctx->net, &vote, own));
    if (vote.flags & VOTE_MORE)
        TRY(rdmai_arenas_grow(&ctx->net.arenas, lack ? block.size : 0));

    struct region *region = NULL;
    rdma_status_t status =
        kind == RDMA_DEVICE ? obtain_on_device(ctx, &block) : obtain(ctx, size, &block);
    status = rdmai_associate(ctx, CALL_ALLOC, status, block.base, size, &region);
    if (status) {
        release(ctx, &block);
        return status;
    }
    region->allocation = block.allocation;
    region->device = block.device;
    region->block.start = (uintptr_t)block.base;
    region->block.end = region->block.start + block.size;
    rdmai_map_add(&ctx->slots.blocks, &region->block);
    rdmai_slots_outline(&ctx->slots, region, ctx->job.nprocs);
    rdmai_residence_reset(ctx);
    *addr = block.base;
    if (slot)
        *slot = region->slot;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_alloc(rdma_t *ctx, size_t size, rdma_memory_t kind, void **addr,
                         rdma_slot_t *slot)
{
    return RESTING_CALL(ctx, OBSERVED(ctx, allocate(ctx, size, kind, addr, slot)));
}

static struct region *region_of_block(rdma_t *ctx, const void *addr)
{
    struct span *block = map_find(&ctx->slots.blocks, addr);
    if (!block || block->start != (uintptr_t)addr)
        return NULL;
    return (struct region *)(void *)((char *)block - offsetof(struct region, block));
}

static rdma_status_t check_free(rdma_t *ctx, const void *addr, const struct region *region)
{
    if (!region)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "%p is not the start of a live block from this context's rdma_alloc", addr);
    const struct span *span = &region->span;
    const struct span *other =
        rdmai_map_other(&ctx->slots.global.map, span->start, span->end, span);
    const bool global = other != NULL;
    if (!global)
        other = rdmai_map_other(&ctx->slots.local.map, span->start, span->end, span);
    if (other)
        return FAIL(&ctx->job, RDMA_ERR_BUSY, "%s %s overlaps the block; deregister it first",
                    global ? "global" : "local", rdmai_label((const struct region *)other).text);
    TRY(rdmai_check_unused(ctx, region));
    TRY(rdmai_channels_check_unused(ctx, span));
    return region->device ? rdmai_device_sync(&ctx->job)
                          : RDMA_SUCCESS; /* its next owner comes after the caller's work */
}

static rdma_status_t free_block(rdma_t *ctx, void *addr)
{
    struct region *region = region_of_block(ctx, addr);
    struct vote vote = {.calls = CALL_FREE, .subject = region ? region->slot : 0};
    if (!addr)
        vote.subject = NULL_BLOCK;
    struct block block = {0};
    if (region)
        block = (struct block){addr, region->block.end - region->block.start, region->allocation,
                               region->device};
    TRY(rdmai_dissociate(ctx, vote, addr ? check_free(ctx, addr, region) : RDMA_SUCCESS, region));
    release(ctx, &block);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_free(rdma_t *ctx, void *addr)
{
    return RESTING_CALL(ctx, OBSERVED(ctx, free_block(ctx, addr)));
}
