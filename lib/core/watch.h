/* Tells cheaply whether a device pointer can exist yet.
 *
 * Until a vendor's runtime is loaded, none can. The dynamic loader chains the libraries in a list,
 * so a watch pins the last one and looks at its link to the next. */
#ifndef RDMAI_WATCH_H
#define RDMAI_WATCH_H

#include "device/device.h"

struct watch {
    const void *const volatile *link; /* points to NULL until another library is loaded */
    void *library;
    bool possible;
};

/* Never NULL: a watch that points here is always looked at. */
extern const void *const rdmai_watch_always;

/* Asks the device layer if anything has changed, and watches anew. All zeros is a new watch. */
void rdmai_watch_update(struct watch *watch);
void rdmai_watch_end(struct watch *watch);

static ALWAYS_INLINE bool has_stirred(const void *const volatile *link)
{
    return ((uintptr_t)*link | atomic_load_explicit(&rdmai_device_active, memory_order_relaxed)) !=
           0;
}

#endif
