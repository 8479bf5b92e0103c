/* rdma_alloc and rdma_free. A block is on a device, or on the host: in a shared arena where
 * possible, and else in private memory.
 *
 * A block's footprint is its bytes and a gap behind them in which no other block lies. An address
 * that is computed for a peer's larger block falls in the gap and is refused, instead of naming the
 * next block. */
#include "channel/channel.h"
#include "job/quota.h"
#include "registration/hold.h"
#include "registration/register.h"

#include <stdlib.h>

/* The subject of the consensus in rdma_free(NULL). No slot has this value. */
#define NULL_BLOCK 1

/* A footprint is at most twice the size plus this much. */
#define FOOTPRINT_EXTRA (64 * KIB)

/* From this size on, glibc's calloc takes fresh pages and does not touch them. */
#define FRESH_PAGES_MIN (32 * MIB)

/* Freeing a block of this size is worth a search for arenas to unmap. */
#define TRIM_MIN (4 * MIB)

struct block_request {
    size_t size;
    rdma_memory_t kind;
    const rdma_array_t *array;
    rdma_hold_t **hold; /* NULL unless the caller wants one */
};

struct block {
    char *base;
    size_t footprint;
    rdma_hold_t *hold; /* may be NULL */
    void *allocation;  /* what malloc gave; NULL unless it is private host memory without a hold */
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

/* `largest` is the largest size of any process. The extra cache line keeps the address just past
 * the end out of every region. */
static size_t footprint_of(size_t size, size_t largest)
{
    return round_up(min_size(largest, 2 * size + FOOTPRINT_EXTRA), CACHE_LINE) + CACHE_LINE;
}

/* The gap is never written, so it takes no physical memory. */
static void *allocate_zeroed(size_t size, size_t footprint)
{
    if (footprint == footprint_of(size, size) || size >= FRESH_PAGES_MIN)
        return calloc(1, footprint + CACHE_LINE);
    char *allocation = malloc(footprint + CACHE_LINE);
    if (allocation)
        memset(align_up(allocation, CACHE_LINE), 0, size);
    return allocation;
}

static void obtain_private(size_t size, struct block *block)
{
    void *allocation = allocate_zeroed(size, block->footprint);
    if (!allocation || !rdmai_mpi_can_allocate()) {
        free(allocation);
        return;
    }
    *(block->hold ? &block->hold->allocation : &block->allocation) = allocation;
    block->base = align_up(allocation, CACHE_LINE);
}

static rdma_status_t obtain_on_host(rdma_t *ctx, size_t size, struct block *block)
{
    struct arenas *arenas = &ctx->net.arenas;
    if (block->hold)
        block->hold->lease = rdmai_arenas_lease(arenas, size, block->footprint, &block->base);
    else
        block->base = rdmai_arenas_claim(arenas, size, block->footprint);
    if (!block->base)
        obtain_private(size, block);
    if (block->base)
        return RDMA_SUCCESS;
    if (block->footprint == footprint_of(size, size))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu bytes", size);
    return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY,
                "no memory for %zu bytes, which take %zu of address space as a peer asks for more",
                size, block->footprint);
}

static rdma_status_t obtain_on_device(rdma_t *ctx, size_t size, struct block *block)
{
    struct job *job = &ctx->job;
    struct device_allocation allocation = {.id = UINT64_MAX};
    int device = 0;
    TRY(rdmai_device_start(job, ctx->net.node.rank, &device));
    TRY(rdmai_devices_open(ctx, device));
    TRY(rdmai_device_heap_take(&ctx->devices.heap, job, device, block->footprint, &block->base));
    rdmai_device_classify(block->base, &allocation);
    block->device = allocation.id;
    TRY(rdmai_device_fill(job, ctx->net.bounce_pool.stream, block->base, 0,
                          footprint_of(size, size)));
    return rdmai_stream_await(job, ctx->net.bounce_pool.stream);
}

static rdma_status_t obtain(rdma_t *ctx, const struct block_request *request, struct block *block)
{
    if (!rdmai_map_reserve(&ctx->slots.blocks))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of blocks");
    block->hold = request->hold ? rdmai_hold_new() : NULL;
    if (request->hold && !block->hold)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to hold a block");
    return request->kind == RDMA_DEVICE ? obtain_on_device(ctx, request->size, block)
                                        : obtain_on_host(ctx, request->size, block);
}

static void release(rdma_t *ctx, const struct block *block)
{
    if (block->device)
        rdmai_devices_give(ctx, (struct stretch){block->base, block->footprint});
    else if (block->hold)
        rdma_release_hold(block->hold);
    else if (block->allocation)
        free(block->allocation);
    else if (block->base)
        rdmai_arenas_release(&ctx->net.arenas, block->base, block->footprint);
}

/* The room that the block would take in an arena, if the arenas must grow for it; else 0. */
static size_t room_lacking(struct arenas *arenas, const struct block_request *request,
                           size_t footprint)
{
    const size_t claim = request->hold ? rdmai_lease_claim(request->size, footprint) : footprint;
    return request->kind == RDMA_HOST && claim > 0 && rdmai_arenas_lack(arenas, claim) ? claim : 0;
}

/* Collective. Agrees on the request, finds the block's footprint, and grows the arenas to hold
 * it. */
static rdma_status_t prepare(rdma_t *ctx, rdma_status_t own, const struct block_request *request,
                             size_t *footprint)
{
    struct arenas *arenas = &ctx->net.arenas;
    const size_t size = request->size;
    struct consensus consensus = {.call = CALL_ALLOC, .value = size};
    if (!own && room_lacking(arenas, request, footprint_of(size, size)) > 0)
        consensus.flags = CONSENSUS_MORE;
    TRY(rdmai_agree(&ctx->net, &consensus, own));
    *footprint = footprint_of(size, consensus.value);
    if (!(consensus.flags & (CONSENSUS_MORE | CONSENSUS_VALUES_DIFFER)))
        return RDMA_SUCCESS;
    return rdmai_arenas_grow(arenas, room_lacking(arenas, request, *footprint));
}

static rdma_status_t allocate(rdma_t *ctx, const struct block_request *request, void **addr,
                              rdma_slot_t *slot)
{
    struct block block = {0};
    struct extents extents = {.size = request->size};
    rdma_status_t own = check_request(ctx, request->size, request->kind, addr);
    own = own ? own : rdmai_extents_read(&ctx->job, request->array, &extents);
    TRY(prepare(ctx, own, request, &block.footprint));

    struct region *region = NULL;
    rdma_status_t status = obtain(ctx, request, &block);
    status = rdmai_global_add(ctx, CALL_ALLOC, status, block.base, &extents, &region);
    if (status) {
        release(ctx, &block);
        return status;
    }
    if (request->hold)
        *request->hold = rdmai_hold_share(block.hold);
    region->hold = block.hold;
    region->allocation = block.allocation;
    region->device = block.device;
    region->block.start = (uintptr_t)block.base;
    region->block.end = region->block.start + block.footprint;
    rdmai_map_add(&ctx->slots.blocks, &region->block);
    *addr = block.base;
    rdmai_region_publish(ctx, region, slot);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_alloc(rdma_t *ctx, size_t size, rdma_memory_t kind, void **addr,
                         rdma_slot_t *slot)
{
    const struct block_request request = {.size = size, .kind = kind};
    return RECOVERABLE_CALL(ctx, OBSERVED(ctx, allocate(ctx, &request, addr, slot)));
}

rdma_status_t rdma_alloc_array(rdma_t *ctx, size_t size, const rdma_array_t *array, void **addr,
                               rdma_slot_t *slot, rdma_hold_t **hold)
{
    const char *const call = "rdma_alloc"; /* as a binding's user knows it */
    const struct block_request request = {size, RDMA_HOST, array, hold};
    if (hold)
        *hold = NULL;
    return GUARDED_CALL(ctx, call, is_idle(ctx), report_recoverable,
                        OBSERVED_AS(ctx, call, allocate(ctx, &request, addr, slot)));
}

static struct region *region_of_block(rdma_t *ctx, const void *addr)
{
    struct span *block = map_find(&ctx->slots.blocks, addr);
    return block && block->start == (uintptr_t)addr ? region_of_claim(block) : NULL;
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
    /* The caller's kernels must have finished with the block before it is used again. */
    return region->device ? rdmai_device_sync(&ctx->job) : RDMA_SUCCESS;
}

static size_t largest_size(const rdma_t *ctx, const struct region *region)
{
    size_t largest = region_size(region);
    for (int pid = 0; region->sizes && pid < ctx->job.nprocs; pid++)
        largest = max_size(largest, region->sizes[pid]);
    return largest;
}

static struct block block_of(const struct region *region)
{
    return (struct block){region_base(region), region->block.end - region->block.start,
                          region->hold, region->allocation, region->device};
}

static rdma_status_t free_block(rdma_t *ctx, void *addr)
{
    struct region *region = region_of_block(ctx, addr);
    struct consensus consensus = {.call = CALL_FREE, .subject = region ? region->slot : 0};
    if (!addr)
        consensus.subject = NULL_BLOCK;
    const struct block block = region ? block_of(region) : (struct block){0};
    const bool large = region && largest_size(ctx, region) >= TRIM_MIN;
    TRY(rdmai_global_remove(ctx, consensus, addr ? check_free(ctx, addr, region) : RDMA_SUCCESS,
                            region));
    release(ctx, &block);
    return large ? rdmai_arenas_trim(&ctx->net.arenas) : RDMA_SUCCESS;
}

rdma_status_t rdmai_block_release(rdma_t *ctx, struct region *region)
{
    TRY(check_free(ctx, region_base(region), region));
    const struct block block = block_of(region);
    rdmai_map_remove(&ctx->slots.blocks, &region->block);
    release(ctx, &block);
    region->block = (struct span){0};
    region->hold = NULL;
    region->allocation = NULL;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_free(rdma_t *ctx, void *addr)
{
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    return RECOVERABLE_CALL(ctx, OBSERVED(ctx, free_block(ctx, addr)));
}
