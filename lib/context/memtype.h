/* The memory-type cache: whether an address is host or device memory.
 *
 * Asking the driver is slow, and so is finding the local region that bounds a transfer. The fast
 * path skips both while is_known_host holds. A *stamp* changes whenever the process loads a
 * library, which may be a device runtime; see device/loader_watch.h. */
#ifndef RDMAI_CONTEXT_MEMTYPE_H
#define RDMAI_CONTEXT_MEMTYPE_H

#include "device/loader_watch.h"
#include "layout/layout.h"
#include "memory/slots.h"

struct byte_range {
    uintptr_t start;
    size_t length;
};

/* Addresses of a global region that are in bounds on every pid, and within a short record's reach.
 */
struct remote_range {
    struct byte_range addresses;
    uintptr_t base;
    size_t index;
};

struct memtype {
    /* A region that the queue names already. Most transfers of a word need no other lookup. */
    struct remote_range named;
    unsigned misses;  /* those outside it */
    unsigned sampled; /* the region of the last miss that was sampled */

    /* While the stamp has this value, no local side needs a lookup. It is STAMP_NONE if there are
     * local regions, if a device runtime is loaded, or if `no_fast_path` is set. */
    uint64_t all_host_stamp;

    /* Failing that, the last host memory that was looked up. Any transfer inside it is in bounds.
     * It has a stamp of its own, as a runtime that is loaded later may have memory in that range.
     */
    struct byte_range host_range;
    uint64_t host_range_stamp;

    struct byte_range device_range; /* the last device allocation that was looked up */
    bool from_driver;  /* a range comes from the driver, and so expires with the superstep */
    bool no_fast_path; /* RDMA_CHECK must see every transfer, so none takes the fast path */
    uint64_t epoch;    /* the driver is asked once in each whether a device region still exists */
    struct loader_watch watch;

    struct buffer allocations; /* the device allocations that hold queued transfers' local sides */
};

/* Empties the cache. Call it at the start, and whenever the regions or `no_fast_path` change. */
void rdmai_memtype_reset(rdma_t *ctx);

/* Moving the named range takes a search. So one miss in this many is sampled, and the range moves
 * only if two samples in a row name the same region. */
#define MISSES_PER_NAMED_RANGE 32

/* Takes a sample: a transfer that has just been queued for the region `index`. */
void rdmai_name_range(rdma_t *ctx, const void *remote, size_t index);

bool rdmai_devices_possible(rdma_t *ctx);

/* Looks in the regions first, and then asks the driver. */
bool rdmai_is_device(rdma_t *ctx, const void *address, struct device_allocation *allocation);

/* Checks a buffer of the caller's, which messages call `name`, and finds whether it is device
 * memory. Fails if it is NULL or has been freed, or passes an end of its local region or its device
 * allocation. */
rdma_status_t rdmai_check_side(rdma_t *ctx, const char *name, const void *address,
                               const struct reach *reach, bool *device);

/* Undoes rdmai_check_side for a call that is then refused. `listed` is what `allocations.used` was
 * before it. */
void rdmai_withdraw_sides(rdma_t *ctx, size_t listed);

/* Refuses a fence if the device memory of a queued transfer's local side has been freed. Opens the
 * device for the thread queues, which cannot do so. */
rdma_status_t rdmai_check_sides_live(rdma_t *ctx);

/* For bytes that are being registered: gives the id of their device allocation, or 0 for host
 * memory. `kind` is NULL unless the caller stated it. */
rdma_status_t rdmai_locate_region(rdma_t *ctx, const char *base, size_t size,
                                  const rdma_memory_t *kind, uint64_t *allocation);

/* Fails with `status` if the region's device memory has been freed. */
rdma_status_t rdmai_check_live(rdma_t *ctx, struct region *region, rdma_status_t status);

static ALWAYS_INLINE bool is_within(struct byte_range range, const void *address, size_t size)
{
    return fits((uintptr_t)address - range.start, size, range.length);
}

/* Whether the cache says that these bytes are host memory and in bounds. A few instructions. */
static ALWAYS_INLINE bool is_known_host(const struct memtype *memtype, const void *address,
                                        size_t size)
{
    const uint64_t stamp = current_stamp();
    return LIKELY(stamp == memtype->all_host_stamp) ||
           (stamp == memtype->host_range_stamp && is_within(memtype->host_range, address, size));
}

#endif
