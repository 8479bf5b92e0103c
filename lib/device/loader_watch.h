/* Tells cheaply whether a device pointer can exist yet.
 *
 * Until a vendor's runtime is loaded, none can. The dynamic loader counts the libraries that it has
 * ever loaded. That count is the stamp, which a watch compares with the one at its last look. It
 * holds no library. */
#ifndef RDMAI_DEVICE_LOADER_WATCH_H
#define RDMAI_DEVICE_LOADER_WATCH_H

#include "device/device.h"

/* No stamp has this value, so a watch that holds it is always looked at. */
#define STAMP_NONE 0

struct watch {
    uint64_t stamp;
    bool possible;
};

/* Asks the device layer if anything has changed, and watches anew. All zeros is a new watch. */
void rdmai_watch_update(struct watch *watch);

/* Relaxed: whoever holds a device pointer has it from after the change. */
static ALWAYS_INLINE uint64_t current_stamp(void)
{
    return *atomic_load_explicit(&rdmai_device_stamp, memory_order_relaxed);
}

static ALWAYS_INLINE bool stamp_differs(uint64_t stamp)
{
    return current_stamp() != stamp;
}

#endif
