/* Allocations, and what an address is. */
#include "device/layer.h"

#include <stdlib.h>

static struct ranges allocations;

/* The highest id of a chunk from which an array has crossed into another. With a higher id, an
 * array's first byte shows whether it lives. */
static _Atomic uint64_t last_crossed;

struct allocation *rdmai_memory_find(const void *address)
{
    return ranges_at(&allocations, address);
}

struct range rdmai_memory_bounds(const void *address)
{
    lock_layer();
    const struct allocation *allocation = rdmai_memory_find(address);
    const struct range bounds = allocation ? allocation->range : (struct range){0};
    unlock_layer();
    return bounds;
}

/* The driver names the device that was current at the allocation, which need not compute on it. */
static int device_for_managed(const struct backend *owner, int allocated_on)
{
    int device = rdmai_layer.selected;
    if (device != NO_DEVICE)
        return device;
    lock_layer();
    device = rdmai_runtime_current(owner);
    unlock_layer();
    if (device == NO_DEVICE || rdmai_layer_open(rdmai_layer_job(), owner->id, device))
        return allocated_on;
    return device;
}

bool rdmai_device_classify(const void *address, struct device_allocation *allocation)
{
    if (!rdmai_device_active)
        return false;
    const struct backend *owner = backend();
    if (owner) {
        if (!owner->inspect(address, allocation))
            return false;
    } else {
        lock_layer();
        owner = backend() ? NULL : rdmai_runtime_owner(address, allocation);
        unlock_layer();
        if (!owner && (!(owner = backend()) || !owner->inspect(address, allocation)))
            return false;
    }
    /* From now on, waiting for the devices includes this one. If it does not open, the first use
     * says why. */
    rdmai_layer_open(rdmai_layer_job(), owner->id, allocation->device);
    if (allocation->managed)
        allocation->device = device_for_managed(owner, allocation->device);
    return !allocation->maybe_chunk || !owner->narrow_to_chunk ||
           owner->narrow_to_chunk(address, allocation);
}

static bool is_chunk(const struct device_allocation *allocation)
{
    const struct backend *owner = backend();
    return allocation->maybe_chunk && owner && (!owner->is_chunk || owner->is_chunk(allocation));
}

static bool find_chunk(const char *address, struct device_allocation *chunk)
{
    return rdmai_device_classify(address, chunk) && is_chunk(chunk) &&
           (uintptr_t)address - (uintptr_t)chunk->base < chunk->size;
}

static bool contains(const struct device_allocation *allocation, const char *first, size_t size)
{
    return fits((uintptr_t)first - (uintptr_t)allocation->base, size, allocation->size);
}

bool rdmai_device_covers(struct device_allocation *allocation, const char *first, size_t size)
{
    struct device_allocation chunk;
    if (contains(allocation, first, size))
        return true;
    if (!is_chunk(allocation))
        return false;
    if (!contains(allocation, first, 1)) {
        if (!find_chunk(first, &chunk))
            return false;
        *allocation = chunk;
    }
    while (!contains(allocation, first, size)) {
        if (!find_chunk(allocation->base + allocation->size, &chunk))
            return false;
        allocation->size = (size_t)(chunk.base - allocation->base) + chunk.size;
        allocation->spans_chunks = true;
    }
    for (uint64_t last = last_crossed;
         last < allocation->id &&
         !atomic_compare_exchange_weak(&last_crossed, &last, allocation->id);)
        continue;
    return true;
}

bool rdmai_device_is_live(const void *address, size_t size, uint64_t id)
{
    const struct backend *owner = backend();
    struct device_allocation allocation;
    if (id > last_crossed && owner && owner->confirms && owner->confirms(address, id))
        return true;
    return rdmai_device_classify(address, &allocation) && allocation.id == id &&
           rdmai_device_covers(&allocation, address, size);
}

rdma_status_t rdmai_memory_check(struct job *job, const char *role, const void *address,
                                 size_t size, struct device_allocation *on_device)
{
    if (!address || size > UINTPTR_MAX - (uintptr_t)address)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the %s is NULL, or its size wraps around", role);
    struct device_allocation found;
    if (!rdmai_device_classify(address, &found))
        found = (struct device_allocation){0};
    if (on_device)
        *on_device = found;

    struct range bounds = rdmai_memory_bounds(address);
    if (bounds.size == 0 && found.id && !rdmai_device_covers(&found, address, size))
        bounds = range_of(found.base, found.size);
    const size_t offset = (uintptr_t)address - bounds.start;
    if (bounds.size == 0 || fits(offset, size, bounds.size))
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_RANGE,
                "%zu bytes at offset %zu pass the end of the %s's allocation (%zu bytes)", size,
                offset, role, bounds.size);
}

bool rdmai_device_hold(const void *address)
{
    lock_layer();
    struct allocation *allocation = rdmai_memory_find(address);
    if (allocation) {
        allocation->holds++;
        rdmai_layer.lent++;
    }
    unlock_layer();
    return allocation != NULL;
}

void rdmai_device_release(const void *address)
{
    lock_layer();
    struct allocation *allocation = rdmai_memory_find(address);
    if (allocation && allocation->holds > 0) {
        allocation->holds--;
        rdmai_layer.lent--;
    }
    unlock_layer();
}

static void unlist(struct allocation *allocation)
{
    rdmai_twins_end(allocation);
    rdmai_ranges_remove(&allocations, &allocation->range);
    rdmai_layer.lent -= (long)allocation->holds + allocation->lent;
}

static rdma_status_t list(struct job *job, struct allocation details)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    bool listed = false;
    if (allocation) {
        *allocation = details;
        lock_layer();
        /* An entry that overlaps the new one was freed with the vendor's own call. */
        for (struct allocation *gone; (gone = rdmai_ranges_find(&allocations, details.range));) {
            unlist(gone);
            free(gone);
        }
        listed = rdmai_ranges_add(&allocations, &allocation->range);
        rdmai_layer.lent += listed && details.lent;
        unlock_layer();
    }
    if (listed)
        return RDMA_SUCCESS;
    free(allocation);
    backend()->release(UNHEARD, details.device, details.kind, (void *)details.range.start);
    return no_memory_for(job, "the table of allocations");
}

rdma_status_t rdmai_memory_list(struct job *job, int device, enum device_memory kind, void *address,
                                size_t size)
{
    return list(job, (struct allocation){range_of(address, size), .kind = kind, .device = device});
}

static rdma_status_t allocate(struct job *job, struct allocation details, void **address)
{
    void *start = NULL;
    const size_t size = details.range.size;
    if (size > PTRDIFF_MAX)
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no room for %zu bytes; is the size negative?", size);
    if (details.kind == MEMORY_EXPORTABLE && backend()->memory_export)
        details.range.size = round_up(size, DEVICE_PAGE);
    const rdma_status_t status =
        backend()->allocate(job, details.device, details.kind, details.range.size, &start);
    if (status == RDMA_ERR_NO_MEMORY)
        rdmai_set_cause(job, "no room for %zu bytes of %s memory: %s", size,
                        details.kind == MEMORY_PINNED ? "pinned" : "device", job->cause);
    TRY(status);
    details.range.start = (uintptr_t)start;
    TRY(list(job, details));
    *address = start;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_device_alloc(struct job *job, int device, enum device_memory kind, size_t size,
                                 void **address)
{
    TRY(rdmai_layer_open(job, RDMA_BACKEND_NONE, device));
    const struct allocation details = {
        .range.size = max_size(size, 1), .kind = kind, .device = device, .lent = true};
    return allocate(job, details, address);
}

static rdma_status_t give_back(struct job *job, struct allocation *allocation)
{
    const rdma_status_t status = backend()->release(job, allocation->device, allocation->kind,
                                                    (void *)allocation->range.start);
    free(allocation);
    return status;
}

void rdmai_device_free(void *address)
{
    if (!address)
        return;
    rdmai_device_sync(UNHEARD);
    lock_layer();
    struct allocation *allocation = rdmai_memory_find(address);
    if (allocation)
        unlist(allocation);
    unlock_layer();
    if (allocation)
        give_back(UNHEARD, allocation);
}

void rdmai_memory_reset(void)
{
    for (struct allocation *allocation; (allocation = rdmai_ranges_any(&allocations));) {
        unlist(allocation);
        give_back(UNHEARD, allocation);
    }
}

rdma_status_t rdmai_memory_allocate(struct job *job, enum device_memory kind, size_t size,
                                    void **address)
{
    TRY(need_result(job, address));
    *address = NULL;
    struct allocation details = {.range.size = size, .kind = kind};
    TRY(start_anywhere(job, &details.device));
    return size ? allocate(job, details, address) : RDMA_SUCCESS;
}

/* Checks that the application may free `address`. Takes it off the table if `taken` is given. */
static rdma_status_t claim(struct job *job, void *address, struct allocation **taken)
{
    struct allocation *allocation = rdmai_memory_find(address);
    if (!allocation)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "%p was not allocated by the device layer, or was freed already", address);
    if (allocation->lent)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%p belongs to a context; use rdma_free", address);
    if (allocation->range.start != (uintptr_t)address)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%p lies %zu bytes into an allocation; give its start",
                    address, (size_t)((uintptr_t)address - allocation->range.start));
    if (allocation->holds > 0)
        return FAIL(job, RDMA_ERR_BUSY,
                    "a context or a plan still uses the memory at %p; deregister it, or end the "
                    "fence or the exchange, first",
                    address);
    if (taken) {
        unlist(allocation);
        *taken = allocation;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_memory_free(struct job *job, void *address)
{
    if (!address)
        return RDMA_SUCCESS;
    struct allocation *allocation = NULL;
    TRY(LOCKED(claim(job, address, NULL))); /* a refusal waits for nothing */
    TRY(rdmai_device_sync(job));
    TRY(LOCKED(claim(job, address, &allocation)));
    return give_back(job, allocation);
}

rdma_status_t rdma_device_alloc(size_t size, void **addr)
{
    return ALONE(rdmai_memory_allocate, MEMORY_DEVICE, size, addr);
}

rdma_status_t rdma_device_alloc_pinned(size_t size, void **addr)
{
    return ALONE(rdmai_memory_allocate, MEMORY_PINNED, size, addr);
}

rdma_status_t rdma_device_alloc_managed(size_t size, void **addr)
{
    return ALONE(rdmai_memory_allocate, MEMORY_MANAGED, size, addr);
}

rdma_status_t rdma_device_free(void *addr)
{
    return ALONE(rdmai_memory_free, addr);
}
