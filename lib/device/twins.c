/* The table from host arrays to their twins: the device arrays that rdma_device_map pairs them
 * with. */
#include "device/layer.h"

#include <stdlib.h>

struct twin {
    struct range host;
    char *device;
    bool mapped;             /* by rdma_device_map */
    bool in_allocation;      /* that holds the twin, if the layer allocated it */
    LIST_ENTRY(twin) others; /* the twins in that allocation */
};

static struct ranges twins;

static void end(struct twin *twin)
{
    if (twin->in_allocation)
        LIST_REMOVE(twin, others);
    rdmai_ranges_remove(&twins, &twin->host);
    free(twin);
}

void rdmai_twins_end(struct allocation *allocation)
{
    for (struct twin *twin = LIST_FIRST(&allocation->twins), *next; twin; twin = next) {
        next = LIST_NEXT(twin, others);
        end(twin);
    }
}

void rdmai_twins_reset(void)
{
    for (struct twin *twin; (twin = rdmai_ranges_any(&twins));)
        end(twin);
}

static rdma_status_t check_vacant(struct job *job, const void *host, size_t size)
{
    if (!host || size == 0 || size > UINTPTR_MAX - (uintptr_t)host)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the host address is NULL, or the size is 0 or wraps around");
    const struct twin *other = rdmai_ranges_find(&twins, range_of(host, size));
    if (other)
        return FAIL(job, RDMA_ERR_BUSY, "the %zu bytes at %p have a twin already", other->host.size,
                    (void *)other->host.start);
    return RDMA_SUCCESS;
}

static rdma_status_t add(struct job *job, const void *host, size_t size, void *device, bool mapped)
{
    TRY(check_vacant(job, host, size));
    struct twin *twin = malloc(sizeof *twin);
    if (!twin)
        return no_memory_for(job, "the table of twins");
    struct allocation *allocation = rdmai_memory_find(device);
    *twin = (struct twin){range_of(host, size), device, .mapped = mapped,
                          .in_allocation = allocation != NULL};
    if (!rdmai_ranges_add(&twins, &twin->host)) {
        free(twin);
        return no_memory_for(job, "the table of twins");
    }
    if (allocation)
        LIST_INSERT_HEAD(&allocation->twins, twin, others);
    return RDMA_SUCCESS;
}

static rdma_status_t associate(struct job *job, const void *host, size_t size, void *device)
{
    rdmai_device_possible();
    TRY(rdmai_memory_check(job, "twin", device, size, NULL));
    return LOCKED(add(job, host, size, device, false));
}

rdma_status_t rdma_device_associate(const void *host, size_t size, void *device)
{
    return ALONE(associate, host, size, device);
}

static rdma_status_t map(struct job *job, const void *host, size_t size, void **result)
{
    void *device = NULL;
    TRY(LOCKED(check_vacant(job, host, size)));
    TRY(rdmai_memory_allocate(job, MEMORY_DEVICE, size, &device));
    const rdma_status_t status = LOCKED(add(job, host, size, device, true));
    if (status)
        rdmai_memory_free(UNHEARD, device);
    else if (result)
        *result = device;
    return status;
}

rdma_status_t rdma_device_map(const void *host, size_t size, void **device)
{
    return ALONE(map, host, size, device);
}

static rdma_status_t find_start(struct job *job, const void *host, struct twin **twin)
{
    *twin = ranges_at(&twins, host);
    if (*twin && (*twin)->host.start == (uintptr_t)host)
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_UNREGISTERED, "no association starts at %p", host);
}

static rdma_status_t find_mapped(struct job *job, const void *host, void **device)
{
    struct twin *twin = NULL;
    TRY(find_start(job, host, &twin));
    if (!twin->mapped)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the twin of %p is not from rdma_device_map; use rdma_device_deassociate",
                    host);
    *device = twin->device;
    return RDMA_SUCCESS;
}

static rdma_status_t unmap(struct job *job, const void *host)
{
    void *device = NULL;
    TRY(LOCKED(find_mapped(job, host, &device)));
    return rdmai_memory_free(job, device);
}

rdma_status_t rdma_device_unmap(const void *host)
{
    return ALONE(unmap, host);
}

static rdma_status_t deassociate(struct job *job, const void *host)
{
    struct twin *twin = NULL;
    lock_layer();
    const rdma_status_t status = find_start(job, host, &twin);
    if (!status)
        end(twin);
    return unlock_with(status);
}

rdma_status_t rdma_device_deassociate(const void *host)
{
    return ALONE(deassociate, host);
}

static void *twin_of(const void *host)
{
    lock_layer();
    const struct twin *twin = ranges_at(&twins, host);
    void *device = twin ? twin->device + ((uintptr_t)host - twin->host.start) : NULL;
    unlock_layer();
    return device;
}

int rdma_device_is_associated(const void *host)
{
    return twin_of(host) != NULL;
}

static rdma_status_t look_up(struct job *job, const void *host, void **device)
{
    TRY(need_result(job, device));
    *device = twin_of(host);
    return *device ? RDMA_SUCCESS
                   : FAIL(job, RDMA_ERR_UNREGISTERED,
                          "%p has no twin; call rdma_device_map or rdma_device_associate", host);
}

rdma_status_t rdma_device_lookup(const void *host, void **device)
{
    return ALONE(look_up, host, device);
}
