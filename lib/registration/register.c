/* Registration of the caller's own memory. */
#include "registration/register.h"

#include "job/wait.h"
#include "registration/abandon.h"
#include "registration/extents.h"

#include <stdio.h>
#include <stdlib.h>

void rdmai_emit_region(rdma_t *ctx, const struct region *region, bool live)
{
    if (!rdmai_diag_checks(ctx->diag))
        return;
    struct region_event event = {.slot = region->slot,
                                 .global = region->slot & SLOT_GLOBAL,
                                 .index = slot_index(region->slot),
                                 .base = region_base(region),
                                 .size = region_size(region),
                                 .live = live,
                                 .on_host = !region->device,
                                 .allocated = region_is_allocated(region)};
    snprintf(event.label, sizeof event.label, "%s", rdmai_label(region).text);
    rdmai_diag_region(ctx->diag, &event);
}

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

/* Only regions that differ between processes pay for a table. After a final error MPI may still
 * write to it. `extents` is NULL unless some process has leading extents. */
static rdma_status_t gather_sizes(rdma_t *ctx, enum call call, const struct extents *extents,
                                  struct region *region)
{
    struct job *job = &ctx->job;
    const size_t size = region_size(region);
    const size_t kept = extents ? 2 * (size_t)job->nprocs : 0; /* see rdmai_extents_compare */
    const size_t each = extents ? sizeof *extents : sizeof size;
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    rdma_status_t own = RDMA_SUCCESS;
    round->consensus.call = call;
    region->sizes = malloc(kept * sizeof size + (size_t)job->nprocs * each);
    if (region->sizes) {
        round->payload = (struct payload){each, (char *)(region->sizes + kept)};
        memcpy(payload_of(round, job->pid), extents ? (const void *)extents : &size, each);
    } else {
        own = FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the region's sizes");
    }
    TRY(rdmai_run_round(&ctx->net, round, own));
    if (extents)
        rdmai_extents_compare(job, region);
    return RDMA_SUCCESS;
}

/* Abandoning a region cannot fail, so the room to list it is found now. */
static rdma_status_t reserve_global(rdma_t *ctx)
{
    struct table *global = &ctx->slots.global;
    TRY(rdmai_slots_reserve(&ctx->slots, global, &ctx->job));
    if (!buffer_reserve(&ctx->abandoned.regions,
                        global->entries.used - ctx->abandoned.regions.used))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of regions");
    return RDMA_SUCCESS;
}

static rdma_status_t associate(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
                               const struct extents *extents, struct region **region)
{
    struct consensus consensus = {.call = call,
                                  .value = rdmai_extents_digest(extents),
                                  .flags = has_abandoned(&ctx->abandoned) ? CONSENSUS_MORE : 0};
    TRY(rdmai_agree(&ctx->net, &consensus, own ? own : reserve_global(ctx)));
    if (consensus.flags & CONSENSUS_MORE)
        TRY(rdmai_reclaim(ctx));
    *region = rdmai_slots_add(&ctx->slots, &ctx->slots.global, base, extents->size);
    (*region)->rank = (int)extents->rank;
    if (!(consensus.flags & CONSENSUS_VALUES_DIFFER))
        return RDMA_SUCCESS;
    const rdma_status_t status =
        gather_sizes(ctx, call, consensus.value & DIGEST_OF_EXTENTS ? extents : NULL, *region);
    if (status && !is_final(status))
        rdmai_slots_remove(&ctx->slots, *region);
    return status;
}

rdma_status_t rdmai_associate(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
                              size_t size, struct region **region)
{
    return associate(ctx, call, own, base, &(struct extents){.size = size}, region);
}

static rdma_status_t register_array(rdma_t *ctx, bool global, void *addr, size_t size,
                                    const rdma_memory_t *kind, int rank, const size_t *strides,
                                    rdma_slot_t *slot)
{
    struct extents extents = {.size = size};
    struct region *region = NULL;
    uint64_t device = 0;
    rdma_status_t own = check_region(ctx, addr, size);
    own = own ? own : rdmai_extents_read(&ctx->job, rank, strides, &extents);
    own = own ? own : rdmai_locate_region(ctx, addr, size, kind, &device);
    if (global) {
        TRY(associate(ctx, CALL_REGISTER, own, addr, &extents, &region));
    } else {
        TRY(own);
        TRY(rdmai_slots_reserve(&ctx->slots, &ctx->slots.local, &ctx->job));
        region = rdmai_slots_add(&ctx->slots, &ctx->slots.local, addr, size);
    }
    region->device = device;
    if (global)
        rdmai_slots_summarise(&ctx->slots, region, ctx->job.nprocs);
    region->held = size > 0 && devices_possible(ctx) && rdmai_device_hold(addr);
    rdmai_emit_region(ctx, region, true);
    rdmai_memtype_reset(ctx);
    if (slot)
        *slot = region->slot;
    return RDMA_SUCCESS;
}

static rdma_status_t register_region(rdma_t *ctx, bool global, void *addr, size_t size,
                                     const rdma_memory_t *kind, rdma_slot_t *slot)
{
    return register_array(ctx, global, addr, size, kind, 0, NULL, slot);
}

rdma_status_t rdma_register_array(rdma_t *ctx, void *addr, size_t size, const rdma_memory_t *kind,
                                  int rank, const size_t *strides, rdma_slot_t *slot)
{
    const char *const call = "rdma_register_global"; /* as a binding's user knows it */
    return GUARDED_CALL(
        ctx, call, is_idle(ctx), leave_resting,
        OBSERVED_AS(ctx, call, register_array(ctx, true, addr, size, kind, rank, strides, slot)));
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

rdma_status_t rdmai_find_slot(rdma_t *ctx, rdma_slot_t slot, struct region **region)
{
    *region = region_of(table_of(&ctx->slots, slot), slot);
    if (*region)
        return RDMA_SUCCESS;
    rdmai_explain_slot(&ctx->slots, &ctx->job, slot);
    return RDMA_ERR_UNREGISTERED;
}

rdma_status_t rdmai_check_unused(rdma_t *ctx, const struct region *region)
{
    const bool named =
        region->slot & SLOT_GLOBAL &&
        summary_at(&ctx->slots, slot_index(region->slot))->named_in == ctx->queue.generation;
    if (!named && !rdmai_queue_uses(&ctx->queue, &region->span))
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_BUSY, "a queued transfer %s %s; call rdma_fence first",
                named ? "names" : "uses the bytes of", rdmai_label(region).text);
}

rdma_status_t rdmai_dissociate(rdma_t *ctx, struct consensus consensus, rdma_status_t own,
                               struct region *region)
{
    consensus.flags = region && region->device ? unmap_flag(&ctx->net.ipc) : 0;
    TRY(rdmai_agree(&ctx->net, &consensus, own));
    TRY(rdmai_devices_unmap(ctx, &consensus, &ctx->net.ipc));
    if (!region)
        return RDMA_SUCCESS;
    if (region->window != NO_WINDOW)
        TRY(rdmai_network_conceal(&ctx->net, region->window));
    if (region_is_allocated(region))
        rdmai_map_remove(&ctx->slots.blocks, &region->block);
    rdmai_emit_region(ctx, region, false);
    rdmai_slots_remove(&ctx->slots, region);
    rdmai_memtype_reset(ctx);
    return RDMA_SUCCESS;
}

static rdma_status_t check_deregister(rdma_t *ctx, const struct region *region)
{
    if (region_is_allocated(region))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "%s came from rdma_alloc; release it with rdma_free", rdmai_label(region).text);
    return rdmai_check_unused(ctx, region);
}

/* The slot's own bit says whether the call is collective, so that a stale one is agreed on too. */
static rdma_status_t deregister(rdma_t *ctx, rdma_slot_t slot)
{
    struct region *region = NULL;
    rdma_status_t own = rdmai_find_slot(ctx, slot, &region);
    own = own ? own : check_deregister(ctx, region);
    if (slot & SLOT_GLOBAL)
        return rdmai_dissociate(ctx, (struct consensus){.call = CALL_DEREGISTER, .subject = slot},
                                own, region);
    TRY(own);
    rdmai_emit_region(ctx, region, false);
    rdmai_slots_remove(&ctx->slots, region);
    rdmai_memtype_reset(ctx);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_deregister(rdma_t *ctx, rdma_slot_t slot)
{
    if (is_inherited(ctx))
        return RDMA_SUCCESS;
    return PUBLIC_CALL(ctx, deregister(ctx, slot));
}

static bool needs_capture(rdma_t *ctx, const void *src, size_t size)
{
    struct device_allocation allocation;
    const struct region *region = rdmai_slots_find(&ctx->slots, src);
    return !(region && size <= region->span.end - (uintptr_t)src) &&
           !rdmai_is_device(ctx, src, &allocation);
}

int rdma_needs_capture(rdma_t *ctx, const void *src, size_t size)
{
    const bool needs = enter(ctx, __func__) && is_idle(ctx) && src && needs_capture(ctx, src, size);
    vacate(ctx, __func__, RDMA_SUCCESS);
    return needs;
}

static rdma_status_t set_elem_size(rdma_t *ctx, rdma_slot_t slot, size_t elem_size)
{
    struct region *region = NULL;
    TRY(rdmai_find_slot(ctx, slot, &region));
    region->elem_size = elem_size;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_region_elem_size(rdma_t *ctx, rdma_slot_t slot, size_t elem_size)
{
    return PUBLIC_CALL(ctx, set_elem_size(ctx, slot, elem_size));
}

static rdma_status_t find(rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    const struct region *region = rdmai_slots_find(&ctx->slots, addr);
    if (!region)
        return slot || offset ? FAIL(&ctx->job, RDMA_ERR_UNREGISTERED, "%p is in no region", addr)
                              : RDMA_ERR_UNREGISTERED;
    if (slot)
        *slot = region->slot;
    if (offset)
        *offset = (uintptr_t)addr - region->span.start;
    return RDMA_SUCCESS;
}

static rdma_status_t leave_silently(rdma_t *ctx, const char *call, rdma_status_t status)
{
    (void)ctx, (void)call;
    return status;
}

rdma_status_t rdma_find(const rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its cached hit and its message change */
    return GUARDED_CALL(changing, __func__, true, (slot || offset ? leave : leave_silently),
                        find(changing, addr, slot, offset));
}
