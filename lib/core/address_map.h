/* Tells which of a set of overlapping spans is the latest to contain an address.
 *
 * The address space is kept as a sorted array of pieces, each with one winner or none. A lookup is
 * a binary search, however the spans overlap. All zeros is an empty map. */
#ifndef RDMAI_ADDRESS_MAP_H
#define RDMAI_ADDRESS_MAP_H

#include "base/buffer.h"

struct span {
    uintptr_t start;
    uintptr_t end;
    struct span *older, *newer;
    bool hides; /* it was laid over another span */
};

struct address_map {
    struct {
        uintptr_t start;
        size_t length;
        struct span *winner;
        size_t index;
    } hit; /* the piece that the last lookup found */
    struct buffer pieces;
    struct span *latest;
    size_t spans;
};

/* Makes room for one more span. Adding and removing cannot fail, and skip an empty span. */
bool rdmai_map_reserve(struct address_map *map);
void rdmai_map_add(struct address_map *map, struct span *span);
void rdmai_map_remove(struct address_map *map, struct span *span);
void rdmai_map_free(struct address_map *map);

/* A span other than `except` that wins somewhere from `start` to `end`, or NULL. */
struct span *rdmai_map_other(const struct address_map *map, uintptr_t start, uintptr_t end,
                             const struct span *except);

struct span *rdmai_map_search(struct address_map *map, uintptr_t address);

static inline bool map_hits(const struct address_map *map, const void *address)
{
    return (uintptr_t)address - map->hit.start < map->hit.length;
}

static inline struct span *map_find(struct address_map *map, const void *address)
{
    return LIKELY(map_hits(map, address)) ? map->hit.winner
                                          : rdmai_map_search(map, (uintptr_t)address);
}

#endif
