/* A set of address ranges that do not overlap. A NULL root is an empty set. All is O(log n). */
#ifndef RDMAI_UTIL_RANGES_H
#define RDMAI_UTIL_RANGES_H

#include "util/common.h"

/* A range is embedded in the struct that it describes. Ranges in different spaces never overlap. */
struct range {
    uintptr_t start;
    size_t size; /* at least 1, and start + size does not wrap */
    uint64_t space;
};

struct ranges {
    void *root;
};

/* False if it overlaps another, or without memory. */
bool rdmai_ranges_add(struct ranges *ranges, struct range *range);
void rdmai_ranges_remove(struct ranges *ranges, struct range *range);

/* One of those that overlap `probe`, or NULL. */
void *rdmai_ranges_find(const struct ranges *ranges, struct range probe);

/* Any range of the set, or NULL. */
void *rdmai_ranges_any(const struct ranges *ranges);

static inline struct range range_of(const void *start, size_t size)
{
    return (struct range){.start = (uintptr_t)start, .size = size};
}

static inline void *ranges_at(const struct ranges *ranges, const void *address)
{
    return rdmai_ranges_find(ranges, range_of(address, 1));
}

#endif
