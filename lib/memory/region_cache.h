/* Remembers which global region an address lies in, so that a put costs the same however many
 * there are: the last answer, and behind it a table indexed by the address's granule.
 *
 * A place in the table is for the region at its granule's start. One that begins later in the
 * granule is found in the next place. */
#ifndef RDMAI_MEMORY_REGION_CACHE_H
#define RDMAI_MEMORY_REGION_CACHE_H

#include "util/address_map.h"

/* Addresses that all name one region. All zeros is none. */
struct cached_range {
    uintptr_t start;
    uint32_t length;
    uint32_t index;
};

struct region_cache {
    struct cached_range last;
    struct cached_range *table; /* mask + 2 places; `none` until there is a region */
    size_t mask;
    unsigned shift; /* a granule is about as large as a typical region */
    bool *noted;    /* for each group of places, whether it may hold a sight */
    size_t regions;
    size_t size_bits; /* of all of them together */
    struct cached_range none[2];
};

void rdmai_region_cache_open(struct region_cache *region_cache);
void rdmai_region_cache_close(struct region_cache *region_cache);

/* Makes room for one more region. */
bool rdmai_region_cache_reserve(struct region_cache *region_cache);

/* A region has come, or with `change` -1 gone. */
void rdmai_region_cache_update(struct region_cache *region_cache, const struct span *span,
                               int change);

/* `address` lies in the piece that `map` has just hit, which is the region with this index. */
void rdmai_region_cache_insert(struct region_cache *region_cache, const struct address_map *map,
                               const void *address, size_t index);

static ALWAYS_INLINE bool is_in_range(const struct cached_range *range, const void *address)
{
    return (uintptr_t)address - range->start < range->length;
}

static ALWAYS_INLINE bool region_cache_find(const struct region_cache *region_cache,
                                            const void *address, size_t *index)
{
    const struct cached_range *range = &region_cache->last;
    if (UNLIKELY(!is_in_range(range, address))) {
        range =
            &region_cache->table[(uintptr_t)address >> region_cache->shift & region_cache->mask];
        range += !is_in_range(range, address);
        if (!is_in_range(range, address))
            return false;
    }
    *index = range->index;
    return true;
}

#endif
