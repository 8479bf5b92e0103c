/* The rest of driver.h: memory between processes. */
#ifndef RDMAI_DEVICE_DRIVER_IPC_H
#define RDMAI_DEVICE_DRIVER_IPC_H

#include "device/driver.h"

_Static_assert(sizeof(driver_memory_handle) <= sizeof((struct device_handle *)0)->handle,
               "a device_handle holds the driver's");

/* The back end defines this. It opens the handle with access from peer devices. */
static driver_result open_memory(driver_pointer *start, driver_memory_handle handle);

static rdma_status_t memory_export(struct job *job, int device, struct device_handle *ipc)
{
    driver_memory_handle handle = {0};
    TRY(CALL_ON(job, device, memory_export, &handle, (driver_pointer)ipc->base));
    memcpy(ipc->handle, &handle, sizeof handle);
    return RDMA_SUCCESS;
}

static rdma_status_t memory_import(struct job *job, int device, const struct device_handle *ipc,
                                   void **base)
{
    driver_pointer start = 0;
    driver_memory_handle handle;
    memcpy(&handle, ipc->handle, sizeof handle);
    TRY(ON_DEVICE(job, device, check(job, names.memory_import, open_memory(&start, handle))));
    *base = (void *)(uintptr_t)start;
    return RDMA_SUCCESS;
}

static void memory_unmap(int device, void *base)
{
    CALL_ON(UNHEARD, device, memory_unmap, pointer_to(base));
}

#endif
