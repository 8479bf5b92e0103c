/* Exchanges that involve device memory or a stream.
 *
 * Each array of a step may be anywhere. Those on the host go through the kind's usual code, and
 * those on the device through one launch in each direction. Where kernels do not load, the cells in
 * question are copied to a mirror on the host, which the usual code then takes for the array. */
#ifndef RDMAI_PLAN_DEVICE_H
#define RDMAI_PLAN_DEVICE_H

#include "channel/device_buffers.h"
#include "layout/kernel_bytes.h"
#include "plan/plan.h"

/* One of the step's arrays. */
struct device_array {
    char *address; /* NULL unless it is device memory */
    uint64_t allocation;
    bool held;
    char *mirror;
};

struct halo_device {
    rdma_stream_t *stream; /* the caller's, or NULL */
    rdma_event_t *passed;  /* for the host to wait for that */

    bool owns_buffers; /* a face plan's are device memory */
    bool prepared;
    const struct device_kernel *kernel;
    bool mirrored;
    char *tables; /* the kind's, in device memory */

    struct buffer arrays;
    size_t narrays; /* of the step in flight */
    bool on_host, on_device;
    bool involved; /* the step has device memory, mirrored or not */
};

enum mirror_phase { MIRROR_BEFORE_PACK, MIRROR_BEFORE_UNPACK, MIRROR_AFTER_UNPACK };

/* What a kind adds. All work is queued on the ports' stream. `count` and `array` go together, as do
 * `prepare`, `redirect` and `mirror`; any may be NULL. */
struct device_kind {
    size_t heading; /* see ports.h */
    const char *noun;

    /* The arrays that have been bound. One of size 0 is not used. */
    size_t (*count)(const rdma_halo_t *halo);
    const void *(*array)(const rdma_halo_t *halo, size_t index, size_t *size);

    /* Once, or again after it has failed: sets `kernel` and `tables`, or `mirrored`. */
    rdma_status_t (*prepare)(rdma_halo_t *halo);

    /* Gives the host's code another array, or with NULL makes it skip this one. */
    void (*redirect)(rdma_halo_t *halo, size_t index, char *host);

    /* Copies the cells that the host is about to read, or has written. */
    rdma_status_t (*mirror)(rdma_halo_t *halo, enum mirror_phase phase);

    /* Sets the links' lengths in both directions. */
    void (*measure)(rdma_halo_t *halo);

    rdma_status_t (*launch)(rdma_halo_t *halo, bool packing);
};

extern const struct device_kind rdmai_grid_on_device, rdmai_index_on_device, rdmai_line_on_device;

/* Whether the next step has to ask rdmai_halo_locate. */
static inline bool may_use_device(rdma_halo_t *halo)
{
    return UNLIKELY(halo->device || devices_possible(halo->ctx));
}

static inline rdma_stream_t *callers_stream(const rdma_halo_t *halo)
{
    return halo->device ? halo->device->stream : NULL;
}

/* Refuses a step while the caller's stream is being captured. */
rdma_status_t rdmai_halo_check_capture(rdma_halo_t *halo);

/* Waits on the host for the caller's stream, or without one for the device. Kernels and copies
 * reach host memory too, so the host's code needs this before it packs or unpacks. */
rdma_status_t rdmai_halo_await_caller(rdma_halo_t *halo);

/* Finds where the bound arrays are, gets ready for that, and waits for the caller's work as far as
 * the host must. Nothing has been sent if it fails.
 * If the plan has ports afterwards, the step is the two calls below, and else the usual one. */
rdma_status_t rdmai_halo_locate(rdma_halo_t *halo);
rdma_status_t rdmai_halo_device_begin(rdma_halo_t *halo, bool whole);
rdma_status_t rdmai_halo_device_end(rdma_halo_t *halo, bool whole);

/* Moves a face plan's buffers to the selected device. Before the plan is opened. */
rdma_status_t rdmai_halo_own_device_buffers(rdma_halo_t *halo);

void rdmai_halo_device_release(rdma_halo_t *halo);

/* For `prepare`. The first sets `kernel`, or `mirrored`. The second allocates `room` bytes of
 * `tables`, which start as those of `contents`. */
void rdmai_halo_find_kernel(rdma_halo_t *halo, const char *name);
rdma_status_t rdmai_halo_upload_tables(rdma_halo_t *halo, const struct buffer *contents,
                                       size_t room);

static inline rdma_status_t no_memory_for_tables(rdma_halo_t *halo)
{
    return HALO_FAIL(halo, RDMA_ERR_NO_MEMORY, "no memory for the plan's device tables");
}

/* The largest unit of a kernel's moves that divides `size`. */
static inline size_t unit_for(size_t size)
{
    size |= WIDEST_UNIT;
    return size & -size;
}

static inline struct device_array *device_array(const rdma_halo_t *halo, size_t index)
{
    return &BUFFER_ITEMS(&halo->device->arrays, struct device_array)[index];
}

#endif
