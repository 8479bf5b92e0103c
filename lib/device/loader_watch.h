/* Tells cheaply whether a device pointer can exist yet.
 *
 * Until a vendor's runtime is loaded, none can. The dynamic loader counts the libraries that it has
 * ever loaded. That count serves as a stamp: a watch remembers its value, and asks the device
 * layer again only when it has changed. A watch keeps no library loaded. */
#ifndef RDMAI_DEVICE_LOADER_WATCH_H
#define RDMAI_DEVICE_LOADER_WATCH_H

#include "device/device.h"

/* No stamp has this value, so a watch that holds it always counts as changed. */
#define STAMP_NONE 0

struct loader_watch {
    uint64_t stamp;
    bool possible;
};

/* If the stamp has changed, asks the device layer again. All zeros is a new watch. */
void rdmai_watch_update(struct loader_watch *watch);

/* Relaxed: a thread that has a device pointer got it after the stamp changed. */
static ALWAYS_INLINE uint64_t current_stamp(void)
{
    return *atomic_load_explicit(&rdmai_device_stamp, memory_order_relaxed);
}

static ALWAYS_INLINE bool stamp_differs(uint64_t stamp)
{
    return current_stamp() != stamp;
}

#endif
