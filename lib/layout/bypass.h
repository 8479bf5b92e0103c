/* Packing past the cache.
 *
 * Between cores that share no cache, taking each line of a long buffer from the neighbour and
 * giving it back costs twice what a trip through memory does. Between cores that share one, memory
 * is the slower way. Processes can move, so a plan keeps timing both. The bytes are the same either
 * way. */
#ifndef RDMAI_LAYOUT_BYPASS_H
#define RDMAI_LAYOUT_BYPASS_H

#include "layout/copy.h"

/* A kernel that writes the plane past the cache to a 16-byte-aligned buffer, or NULL. */
kernel_t rdmai_bypass_kernel(const struct plane *plane, bool twins);

/* All zeros starts with the cache. */
struct bypass_choice {
    bool prefers;
    bool active; /* in this step */
    unsigned steps;
    double started;
    double seconds[2]; /* of the latest pack, through the cache and past it */
};

/* Around each pack. `end` also orders such stores before the signal that follows. */
void rdmai_bypass_begin(struct bypass_choice *choice);
void rdmai_bypass_end(struct bypass_choice *choice);

#endif
