/* Registration of the caller's own memory. */
#include "core/register.h"

#include "base/wait.h"

#include <stdlib.h>

static rdma_status_t check_region(rdma_t *ctx, const void *addr, size_t size)
{
    if (!addr && size > 0)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "the address is NULL, but the size is %zu", size);
    if (size > UINTPTR_MAX - (uintptr_t)addr)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "%zu bytes at %p pass the end of the address space", size, addr);
    if (size >> REGION_SIZE_BITS)
        return FAIL(&ctx->job, RDMA_ERR_LIMIT, "a region must be smaller than 2^%d bytes, not %zu",
                    REGION_SIZE_BITS, size);
    return RDMA_SUCCESS;
}

/* Only regions of unequal sizes pay for a table. After a final error MPI may still write to it. */
static rdma_status_t gather_sizes(rdma_t *ctx, enum call call, size_t size, size_t **sizes)
{
    struct job *job = &ctx->job;
    size_t *table = malloc((size_t)job->nprocs * sizeof *table);
    struct vote vote = {.calls = call};
    const rdma_status_t status = rdmai_agree(
        &ctx->net, &vote,
        table ? RDMA_SUCCESS : FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the region's sizes"));
    if (status || !table) {
        free(table);
        return status;
    }
    *sizes = table;
    table[job->pid] = size;
    return rdmai_allgather(job, job->comm, table, sizeof *table);
}

rdma_status_t rdmai_associate(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
                              size_t size, struct region **region)
{
    struct table *global = &ctx->slots.global;
    struct vote vote = {.calls = call, .value = size};
    TRY(rdmai_agree(&ctx->net, &vote,
                    own ? own : rdmai_slots_reserve(&ctx->slots, global, &ctx->job)));
    *region = rdmai_slots_add(&ctx->slots, global, base, size);
    if (!(vote.flags & VOTE_VALUES_DIFFER))
        return RDMA_SUCCESS;
    const rdma_status_t status = gather_sizes(ctx, call, size, &(*region)->sizes);
    if (status && !is_final(status))
        rdmai_slots_remove(&ctx->slots, *region);
    return status;
}

static rdma_status_t register_region(rdma_t *ctx, bool global, void *addr, size_t size,
                                     const rdma_memory_t *kind, rdma_slot_t *slot)
{
    struct region *region = NULL;
    uint64_t device = 0;
    rdma_status_t own = check_region(ctx, addr, size);
    own = own ? own : rdmai_locate_region(ctx, addr, size, kind, &device);
    if (global) {
        TRY(rdmai_associate(ctx, CALL_REGISTER, own, addr, size, &region));
    } else {
        TRY(own);
        TRY(rdmai_slots_reserve(&ctx->slots, &ctx->slots.local, &ctx->job));
        region = rdmai_slots_add(&ctx->slots, &ctx->slots.local, addr, size);
    }
    region->device = device;
    if (global)
        rdmai_slots_outline(&ctx->slots, region, ctx->job.nprocs);
    region->held = size > 0 && devices_possible(ctx) && rdmai_device_hold(addr);
    rdmai_residence_reset(ctx);
    if (slot)
        *slot = region->slot;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_register_global(rdma_t *ctx, void *addr, size_t size, rdma_slot_t *slot)
{
    return RESTING_CALL(ctx, OBSERVED(ctx, register_region(ctx, true, addr, size, NULL, slot)));
}

rdma_status_t rdma_register_local(rdma_t *ctx, void *addr, size_t size, rdma_slot_t *slot)
{
    return RESTING_CALL(ctx, register_region(ctx, false, addr, size, NULL, slot));
}

rdma_status_t rdma_register_global_as(rdma_t *ctx, void *addr, size_t size, rdma_memory_t kind,
                                      rdma_slot_t *slot)
{
    return RESTING_CALL(ctx, OBSERVED(ctx, register_region(ctx, true, addr, size, &kind, slot)));
}

rdma_status_t rdma_register_local_as(rdma_t *ctx, void *addr, size_t size, rdma_memory_t kind,
                                     rdma_slot_t *slot)
{
    return RESTING_CALL(ctx, register_region(ctx, false, addr, size, &kind, slot));
}

rdma_status_t rdmai_check_unused(rdma_t *ctx, const struct region *region)
{
    const bool named =
        region->slot & SLOT_GLOBAL &&
        outline_at(&ctx->slots, slot_index(region->slot))->named_in == ctx->queue.superstep;
    if (!named && !rdmai_queue_uses(&ctx->queue, &region->span))
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_BUSY, "a queued transfer %s %s; call rdma_fence first",
                named ? "names" : "uses the bytes of", rdmai_label(region).text);
}

rdma_status_t rdmai_dissociate(rdma_t *ctx, struct vote vote, rdma_status_t own,
                               struct region *region)
{
    vote.flags = region && region->device ? rdmai_devices_wish(ctx) : 0;
    TRY(rdmai_agree(&ctx->net, &vote, own));
    TRY(rdmai_devices_unmap(ctx, &vote));
    if (!region)
        return RDMA_SUCCESS;
    if (region->window != NO_WINDOW)
        TRY(rdmai_network_conceal(&ctx->net, region->window));
    if (region_is_allocated(region))
        rdmai_map_remove(&ctx->slots.blocks, &region->block);
    rdmai_slots_remove(&ctx->slots, region);
    rdmai_residence_reset(ctx);
    return RDMA_SUCCESS;
}

static rdma_status_t check_deregister(rdma_t *ctx, rdma_slot_t slot, const struct region *region)
{
    if (!region) {
        rdmai_explain_slot(&ctx->slots, &ctx->job, slot);
        return RDMA_ERR_UNREGISTERED;
    }
    if (region_is_allocated(region))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "%s came from rdma_alloc; release it with rdma_free", rdmai_label(region).text);
    return rdmai_check_unused(ctx, region);
}

/* The slot's own bit says whether the call is collective, so that a stale one is agreed on too. */
static rdma_status_t deregister(rdma_t *ctx, rdma_slot_t slot)
{
    struct region *region = region_of(table_of(&ctx->slots, slot), slot);
    const rdma_status_t own = check_deregister(ctx, slot, region);
    if (slot & SLOT_GLOBAL)
        return rdmai_dissociate(ctx, (struct vote){.calls = CALL_DEREGISTER, .subject = slot}, own,
                                region);
    TRY(own);
    rdmai_slots_remove(&ctx->slots, region);
    rdmai_residence_reset(ctx);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_deregister(rdma_t *ctx, rdma_slot_t slot)
{
    return PUBLIC_CALL(ctx, deregister(ctx, slot));
}

rdma_status_t rdma_find(const rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its cached hit and its message change */
    if (!ctx || ctx->failure)
        return rdmai_refuse(changing, __func__);
    const struct region *region = rdmai_slots_find(&changing->slots, addr);
    if (!region && !slot && !offset)
        return RDMA_ERR_UNREGISTERED;
    if (!region)
        return leave(changing, __func__,
                     FAIL(&changing->job, RDMA_ERR_UNREGISTERED, "%p is in no region", addr));
    if (slot)
        *slot = region->slot;
    if (offset)
        *offset = (uintptr_t)addr - region->span.start;
    return RDMA_SUCCESS;
}
