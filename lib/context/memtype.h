/* Where an address lives: on the host or on a device. */
#ifndef RDMAI_CONTEXT_MEMTYPE_H
#define RDMAI_CONTEXT_MEMTYPE_H

#include "device/loader_watch.h"
#include "layout/layout.h"
#include "memory/slots.h"

struct byte_range {
    uintptr_t start;
    size_t length;
};

/* What spares a transfer a look at its local side. */
struct memtype {
    /* Has stirred if there are local regions, if there may be device memory, or if `diverted`. */
    uint64_t alarm;
    struct byte_range plain; /* then: host memory in which any transfer is in bounds */
    uint64_t plain_stamp;    /* a runtime that is loaded later may have its memory in that range */

    bool diverted; /* every transfer takes the slow path */
    bool asked;    /* `plain` or `device` is the driver's word, which lasts for one superstep */
    struct byte_range device;
    uint64_t epoch; /* a device region is checked once in each */
    struct watch watch;

    struct buffer allocations; /* on devices, with the local sides of the queue's transfers */
    uint64_t listed_in;        /* the generation of the queue that they belong to */
    bool just_listed;          /* the last of them, for the latest side */
};

/* After a change of the regions or of `diverted`, and first of all. */
void rdmai_memtype_reset(rdma_t *ctx);

bool rdmai_devices_possible(rdma_t *ctx);

/* Goes by the regions first, and then asks the driver. */
bool rdmai_is_device(rdma_t *ctx, const void *address, struct device_allocation *allocation);

/* Finds where the local side of a transfer lives, and remembers that for the next ones. Refuses
 * device memory that is gone, or that the transfer leaves. */
rdma_status_t rdmai_locate_side(rdma_t *ctx, const char *address, const struct reach *reach,
                                bool *device);

/* Takes that back for a device side whose transfer is then refused. */
void rdmai_withdraw_side(rdma_t *ctx);

/* Refuses a fence if the device memory of a queued transfer's local side has been freed. */
rdma_status_t rdmai_check_sides_live(rdma_t *ctx);

/* Gives the id of the device allocation that holds a region-to-be, or 0 for host memory. `kind` is
 * NULL unless the caller stated it. */
rdma_status_t rdmai_locate_region(rdma_t *ctx, const char *base, size_t size,
                                  const rdma_memory_t *kind, uint64_t *allocation);

/* Fails with `status` if the region's device memory has been freed. */
rdma_status_t rdmai_check_live(rdma_t *ctx, struct region *region, rdma_status_t status);

static ALWAYS_INLINE bool is_within(struct byte_range range, const void *address, size_t size)
{
    return fits((uintptr_t)address - range.start, size, range.length);
}

/* A few instructions. */
static ALWAYS_INLINE bool is_plain(const struct memtype *memtype, const void *address, size_t size)
{
    const uint64_t stamp = current_stamp();
    return LIKELY(stamp == memtype->alarm) ||
           (stamp == memtype->plain_stamp && is_within(memtype->plain, address, size));
}

#endif
