/* Registering the caller's own memory, and the calls that name and find regions. */
#include "registration/register.h"

#include "collective/collective.h"
#include "registration/abandon.h"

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

void rdmai_region_publish(rdma_t *ctx, struct region *region, rdma_slot_t *slot)
{
    if (region->slot & SLOT_GLOBAL)
        rdmai_slots_summarise(&ctx->slots, region, ctx->job.nprocs);
    rdmai_emit_region(ctx, region, true);
    rdmai_memtype_reset(ctx);
    if (slot)
        *slot = region->slot;
}

void rdmai_region_remove(rdma_t *ctx, struct region *region)
{
    rdmai_emit_region(ctx, region, false);
    rdmai_threads_drop_views(ctx);
    rdmai_slots_remove(&ctx->slots, region);
    rdmai_memtype_reset(ctx);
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

/* Abandoning a region must not fail, so this also reserves its entry in the list of abandoned
 * ones. */
static rdma_status_t reserve_global(rdma_t *ctx)
{
    struct table *global = &ctx->slots.global;
    rdmai_threads_drop_views(ctx);
    TRY(rdmai_slots_reserve(&ctx->slots, global, &ctx->job));
    if (!buffer_reserve(&ctx->abandoned.regions,
                        global->entries.used - ctx->abandoned.regions.used))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to extend the table of regions");
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_global_add(rdma_t *ctx, enum call call, rdma_status_t own, void *base,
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
    const rdma_status_t status = rdmai_gather_sizes(
        ctx, call, consensus.value & DIGEST_OF_EXTENTS ? extents : NULL, *region);
    if (status && !is_final(status))
        rdmai_slots_remove(&ctx->slots, *region);
    return status;
}

static rdma_status_t register_array(rdma_t *ctx, bool global, void *addr, size_t size,
                                    const rdma_memory_t *kind, const rdma_array_t *array,
                                    rdma_slot_t *slot)
{
    struct extents extents = {.size = size};
    struct region *region = NULL;
    uint64_t device = 0;
    rdma_status_t own = check_region(ctx, addr, size);
    own = own ? own : rdmai_extents_read(&ctx->job, array, &extents);
    own = own ? own : rdmai_locate_region(ctx, addr, size, kind, &device);
    if (global) {
        TRY(rdmai_global_add(ctx, CALL_REGISTER, own, addr, &extents, &region));
    } else {
        TRY(own);
        rdmai_threads_drop_views(ctx);
        TRY(rdmai_slots_reserve(&ctx->slots, &ctx->slots.local, &ctx->job));
        region = rdmai_slots_add(&ctx->slots, &ctx->slots.local, addr, size);
    }
    region->device = device;
    region->held = size > 0 && devices_possible(ctx) && rdmai_device_hold(addr);
    rdmai_region_publish(ctx, region, slot);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_register_array(rdma_t *ctx, void *addr, size_t size, const rdma_memory_t *kind,
                                  const rdma_array_t *array, rdma_slot_t *slot)
{
    const char *const call = "rdma_register_global"; /* as a binding's user knows it */
    return GUARDED_CALL(
        ctx, call, is_idle(ctx), report_recoverable,
        OBSERVED_AS(ctx, call, register_array(ctx, true, addr, size, kind, array, slot)));
}

rdma_status_t rdma_register_global(rdma_t *ctx, void *addr, size_t size, rdma_slot_t *slot)
{
    return RECOVERABLE_CALL(ctx,
                            OBSERVED(ctx, register_array(ctx, true, addr, size, NULL, NULL, slot)));
}

rdma_status_t rdma_register_local(rdma_t *ctx, void *addr, size_t size, rdma_slot_t *slot)
{
    return RECOVERABLE_CALL(ctx, register_array(ctx, false, addr, size, NULL, NULL, slot));
}

rdma_status_t rdma_register_global_as(rdma_t *ctx, void *addr, size_t size, rdma_memory_t kind,
                                      rdma_slot_t *slot)
{
    return RECOVERABLE_CALL(
        ctx, OBSERVED(ctx, register_array(ctx, true, addr, size, &kind, NULL, slot)));
}

rdma_status_t rdma_register_local_as(rdma_t *ctx, void *addr, size_t size, rdma_memory_t kind,
                                     rdma_slot_t *slot)
{
    return RECOVERABLE_CALL(ctx, register_array(ctx, false, addr, size, &kind, NULL, slot));
}

rdma_status_t rdmai_region_of_slot(rdma_t *ctx, rdma_slot_t slot, struct region **region)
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
    if (rdmai_collectives_use(ctx, region->span.start, region->span.end))
        return FAIL(&ctx->job, RDMA_ERR_BUSY,
                    "a queued collective uses the bytes of %s; call rdma_fence first",
                    rdmai_label(region).text);
    if (!named && !rdmai_queue_uses(&ctx->queue, &region->span))
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_BUSY, "a queued transfer %s %s; call rdma_fence first",
                named ? "names" : "uses the bytes of", rdmai_label(region).text);
}

rdma_status_t rdmai_global_remove(rdma_t *ctx, struct consensus consensus, rdma_status_t own,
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
    rdmai_region_remove(ctx, region);
    return RDMA_SUCCESS;
}

static rdma_status_t check_deregister(rdma_t *ctx, const struct region *region)
{
    if (region_is_allocated(region))
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                    "%s came from rdma_alloc; release it with rdma_free", rdmai_label(region).text);
    return rdmai_check_unused(ctx, region);
}

/* SLOT_GLOBAL alone decides whether the call is collective, so a stale global slot is refused on
 * all processes. */
static rdma_status_t deregister(rdma_t *ctx, rdma_slot_t slot)
{
    struct region *region = NULL;
    rdma_status_t own = rdmai_region_of_slot(ctx, slot, &region);
    own = own ? own : check_deregister(ctx, region);
    if (slot & SLOT_GLOBAL)
        return rdmai_global_remove(
            ctx, (struct consensus){.call = CALL_DEREGISTER, .subject = slot}, own, region);
    TRY(own);
    rdmai_region_remove(ctx, region);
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
    const bool needs = enter_to_queue(ctx, __func__) && src && needs_capture(ctx, src, size);
    leave(ctx, __func__, RDMA_SUCCESS);
    return needs;
}

int rdma_is_device(rdma_t *ctx, const void *addr)
{
    struct device_allocation allocation;
    if (!ctx)
        return addr && rdmai_device_possible() && rdmai_device_classify(addr, &allocation);
    const bool device =
        enter_to_queue(ctx, __func__) && addr && rdmai_is_device(ctx, addr, &allocation);
    leave(ctx, __func__, RDMA_SUCCESS);
    return device;
}

static rdma_status_t set_name(rdma_t *ctx, rdma_slot_t slot, const char *name)
{
    struct region *region = NULL;
    TRY(rdmai_region_of_slot(ctx, slot, &region));
    size_t length = 0;
    TRY(measure_name(&ctx->job, name, &length));
    char *copy = length > 0 ? malloc(length + 1) : NULL;
    if (length > 0 && !copy)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a name");
    free(region->name);
    region->name = copy ? memcpy(copy, name, length + 1) : NULL;
    rdmai_emit_region(ctx, region, true);
    DIAG(ctx, rdmai_diag_mark(ctx->diag, "rdma_set_region_name", rdmai_label(region).text, false));
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_region_name(rdma_t *ctx, rdma_slot_t slot, const char *name)
{
    return PUBLIC_CALL(ctx, set_name(ctx, slot, name));
}

static rdma_status_t set_elem_size(rdma_t *ctx, rdma_slot_t slot, size_t elem_size)
{
    struct region *region = NULL;
    TRY(rdmai_region_of_slot(ctx, slot, &region));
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

static rdma_status_t report_nothing(rdma_t *ctx, const char *call, rdma_status_t status)
{
    (void)ctx, (void)call;
    return status;
}

rdma_status_t rdma_find(const rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    rdma_t *changing = (rdma_t *)ctx; /* only its cached hit and its message change */
    return GUARDED_CALL(changing, __func__, true, (slot || offset ? report_status : report_nothing),
                        find(changing, addr, slot, offset));
}
