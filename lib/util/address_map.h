/* Tells which of a set of overlapping spans is the latest to contain an address.
 *
 * The spans are kept in an interval tree, which is cheap to change. Once they have stayed the same
 * for enough lookups to pay for it, the tree's answers are written out as a sorted array of pieces,
 * each with one winner or none, and a lookup is a binary search. All zeros is an empty map. */
#ifndef RDMAI_UTIL_ADDRESS_MAP_H
#define RDMAI_UTIL_ADDRESS_MAP_H

#include "util/buffer.h"
#include "util/interval_tree.h"

struct address_map {
    struct {
        uintptr_t start;
        size_t length;
        struct span *winner;
        size_t index;
    } hit;                /* the piece that the last lookup found */
    struct buffer pieces; /* emptied by each change */
    size_t spans;
    size_t lookups; /* in the tree, since the last change */
    struct interval_tree tree;
};

/* Makes room for one more span. Adding and removing cannot fail, and skip an empty span. */
bool rdmai_map_reserve(struct address_map *map);
void rdmai_map_add(struct address_map *map, struct span *span);
void rdmai_map_remove(struct address_map *map, struct span *span);
void rdmai_map_free(struct address_map *map);

/* Makes `view` answer as `map` does until that changes, and never write to it. */
bool rdmai_map_view(struct address_map *view, const struct address_map *map);

/* A span other than `except` that wins somewhere from `start` to `end`, or NULL. */
struct span *rdmai_map_other(const struct address_map *map, uintptr_t start, uintptr_t end,
                             const struct span *except);

struct span *rdmai_map_search(struct address_map *map, uintptr_t address);

static inline struct span *map_find(struct address_map *map, const void *address)
{
    const uintptr_t at = (uintptr_t)address;
    return LIKELY(at - map->hit.start < map->hit.length) ? map->hit.winner
                                                         : rdmai_map_search(map, at);
}

#endif
