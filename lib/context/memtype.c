#include "context/context.h"

/* No device allocation shares a page with host memory. */
#define PAGE (4 * KIB)

void rdmai_memtype_reset(rdma_t *ctx)
{
    struct memtype *memtype = &ctx->memtype;
    rdmai_watch_update(&memtype->watch);
    const bool always = memtype->no_fast_path || ctx->slots.local.map.spans > 0;
    memtype->all_host_stamp = always ? STAMP_NONE : memtype->watch.stamp;
    memtype->named.addresses = memtype->host_range = memtype->device_range = (struct byte_range){0};
    memtype->from_driver = false;
}

bool rdmai_devices_possible(rdma_t *ctx)
{
    const struct loader_watch *watch = &ctx->memtype.watch;
    if (!watch->possible && stamp_differs(watch->stamp))
        rdmai_memtype_reset(ctx);
    return watch->possible;
}

bool rdmai_is_device(rdma_t *ctx, const void *address, struct device_allocation *allocation)
{
    if (!rdmai_devices_possible(ctx))
        return false;
    const struct region *region = rdmai_slots_find(&ctx->slots, address);
    return (!region || region->device) && rdmai_device_classify(address, allocation);
}

static rdma_status_t explain_freed(rdma_t *ctx, const struct region *region, rdma_status_t status)
{
    return FAIL(&ctx->job, status, "the device memory of %s %s was freed while it was registered",
                region->slot & SLOT_GLOBAL ? "global" : "local", rdmai_label(region).text);
}

rdma_status_t rdmai_check_live(rdma_t *ctx, struct region *region, rdma_status_t status)
{
    if (region->checked_in == ctx->memtype.epoch)
        return RDMA_SUCCESS;
    struct device_allocation allocation;
    if (!rdmai_device_classify(region_base(region), &allocation) ||
        allocation.id != region->device ||
        !rdmai_device_covers(&allocation, region_base(region), region_size(region)))
        return explain_freed(ctx, region, status);
    region->checked_in = ctx->memtype.epoch;
    /* A wait for the whole device may have missed that driver context. */
    if (allocation.foreign && !ctx->devices.caller.stream)
        ctx->devices.caller.pending = true;
    return RDMA_SUCCESS;
}

static rdma_status_t check_allocation(rdma_t *ctx, struct device_allocation *allocation,
                                      const char *first, size_t size)
{
    if (rdmai_device_covers(allocation, first, size))
        return RDMA_SUCCESS;
    return FAIL(&ctx->job, RDMA_ERR_RANGE,
                "%zu bytes at %p pass an end of their device allocation (%zu bytes at %p)", size,
                (const void *)first, allocation->size, (void *)allocation->base);
}

static struct byte_range narrow(struct byte_range range, uintptr_t start, size_t length)
{
    const uintptr_t end = min_size(range.start + range.length, start + length);
    range.start = max_size(range.start, start);
    return (struct byte_range){range.start, end - range.start};
}

/* A range of the region cache would not do: far from its address, a later region may hide it. */
void rdmai_name_range(rdma_t *ctx, const void *remote, size_t index)
{
    if (ctx->memtype.sampled != index) {
        ctx->memtype.sampled = (unsigned)index;
        return;
    }
    const struct address_map *map = &ctx->slots.global.map;
    const struct region *region = region_around(&ctx->slots.global, remote);
    const size_t least = summary_at(&ctx->slots, index)->least;
    if ((uintptr_t)remote - region->span.start < least)
        ctx->memtype.named = (struct remote_range){
            narrow((struct byte_range){map->hit.start, map->hit.length}, region->span.start, least),
            region->span.start, index};
}

struct listed_allocation {
    const char *address;
    size_t size;
    uint64_t id;
    int device; /* only for a thread queue */
};

static rdma_status_t list_allocation(rdma_t *ctx, struct listed_allocation allocation)
{
    struct buffer *list = &ctx->memtype.allocations;
    if (!buffer_reserve(list, sizeof allocation))
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory to list a device allocation");
    *BUFFER_PUSH(list, struct listed_allocation) = allocation;
    return RDMA_SUCCESS;
}

void rdmai_withdraw_sides(rdma_t *ctx, size_t listed)
{
    struct memtype *memtype = &ctx->memtype;
    memtype->allocations.used = listed;
    memtype->device_range = (struct byte_range){0};
    memtype->epoch++;
}

rdma_status_t rdmai_check_sides_live(rdma_t *ctx)
{
    for (const rdma_t *queue = ctx; queue; queue = NEXT_QUEUE(queue)) {
        BUFFER_EACH (&queue->memtype.allocations, struct listed_allocation, listed) {
            if (!rdmai_device_is_live(listed->address, listed->size, listed->id))
                return FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                            "the device memory at %p was freed while a transfer that uses it was "
                            "queued; discard the queue, and in future fence first",
                            (const void *)listed->address);
            TRY(rdmai_devices_open(ctx, listed->device));
        }
    }
    return RDMA_SUCCESS;
}

static rdma_status_t ask_driver(rdma_t *ctx, const char *address, const struct reach *reach,
                                bool *device)
{
    struct memtype *memtype = &ctx->memtype;
    const char *first = address - reach->below;
    const size_t size = reach->below + reach->above;
    struct device_allocation allocation;
    *device = is_within(memtype->device_range, first, size);
    memtype->from_driver = true;
    if (*device || !(*device = rdmai_device_classify(address, &allocation)))
        return RDMA_SUCCESS;
    TRY(check_allocation(ctx, &allocation, first, size));
    if (!ctx->parent)
        TRY(rdmai_devices_open(ctx, allocation.device));
    TRY(list_allocation(ctx,
                        (struct listed_allocation){first, size, allocation.id, allocation.device}));
    if (!allocation.unbounded)
        memtype->device_range = (struct byte_range){(uintptr_t)allocation.base, allocation.size};
    return RDMA_SUCCESS;
}

static rdma_status_t locate_in_device_region(rdma_t *ctx, struct region *region,
                                             const char *address, const struct reach *reach,
                                             bool *device)
{
    if (ctx->parent) { /* a thread queue must not write to the region */
        TRY(ask_driver(ctx, address, reach, device));
        return *device ? RDMA_SUCCESS : explain_freed(ctx, region, RDMA_ERR_UNREGISTERED);
    }
    const bool is_first = region->checked_in != ctx->memtype.epoch;
    TRY(rdmai_check_live(ctx, region, RDMA_ERR_UNREGISTERED));
    *device = true;
    if (!is_within((struct byte_range){region->span.start, region_size(region)},
                   address - reach->below, reach->below + reach->above))
        return ask_driver(ctx, address, reach, device);
    return is_first
               ? list_allocation(ctx, (struct listed_allocation){.address = region_base(region),
                                                                 .size = region_size(region),
                                                                 .id = region->device})
               : RDMA_SUCCESS;
}

static rdma_status_t locate_side(rdma_t *ctx, const char *address, const struct reach *reach,
                                 bool *device)
{
    struct memtype *memtype = &ctx->memtype;
    const struct address_map *local = &ctx->slots.local.map, *global = &ctx->slots.global.map;
    *device = false;
    if (!stamp_differs(memtype->all_host_stamp))
        return RDMA_SUCCESS;
    const bool possible = rdmai_devices_possible(ctx);
    const uint64_t stamp = possible ? current_stamp() : memtype->watch.stamp;
    if (reach->below == 0 && is_known_host(memtype, address, reach->above))
        return RDMA_SUCCESS;

    /* The lookup leaves in `hit` the local region, or the gap between regions, that holds the
     * address. Either way, a transfer that stays inside it is in bounds. */
    region_around(&ctx->slots.local, address);
    struct byte_range host_range = {local->hit.start, local->hit.length};
    struct region *region = possible ? rdmai_slots_find(&ctx->slots, address) : NULL;
    if (possible)
        host_range = narrow(host_range, global->hit.start, global->hit.length);
    if (region && region->device)
        return locate_in_device_region(ctx, region, address, reach, device);
    if (possible && !region) {
        TRY(ask_driver(ctx, address, reach, device));
        host_range = narrow(host_range, (uintptr_t)address / PAGE * PAGE, PAGE);
    }
    if (!*device && !memtype->no_fast_path) {
        memtype->host_range = host_range;
        memtype->host_range_stamp = stamp;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_check_side(rdma_t *ctx, const char *name, const void *address,
                               const struct reach *reach, bool *device)
{
    if (!address)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "the %s is NULL", name);
    const struct region *region = region_around(&ctx->slots.local, address);
    const size_t offset = region ? (uintptr_t)address - region->span.start : 0;
    if (!region || is_inside(reach, offset, region_size(region)) ||
        rdmai_slots_find(&ctx->slots, address) != region)
        return locate_side(ctx, address, reach, device);
    rdmai_set_cause(&ctx->job, "the %s's local region", name);
    return rdmai_out_of_range(&ctx->job, reach, offset, region, region_size(region));
}

rdma_status_t rdmai_locate_region(rdma_t *ctx, const char *base, size_t size,
                                  const rdma_memory_t *kind, uint64_t *allocation)
{
    struct device_allocation found;
    *allocation = 0;
    if (kind && *kind != RDMA_HOST && *kind != RDMA_DEVICE)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "kind is %d, not RDMA_HOST or RDMA_DEVICE",
                    (int)*kind);
    if (size == 0 || (kind && *kind == RDMA_HOST))
        return RDMA_SUCCESS;
    if (!rdmai_devices_possible(ctx) || !rdmai_device_classify(base, &found))
        return kind ? FAIL(&ctx->job, RDMA_ERR_ARGUMENT,
                           "kind is RDMA_DEVICE, but no device back end knows the address %p",
                           (const void *)base)
                    : RDMA_SUCCESS;
    TRY(check_allocation(ctx, &found, base, size));
    TRY(rdmai_devices_open(ctx, found.device));
    *allocation = found.id;
    return RDMA_SUCCESS;
}
