/* Remembers which global region an address lies in, so that a put costs the same however many there
 * are. It keeps the last answer, and behind that a direct-mapped table.
 *
 * The address space is cut into granules of 1 << shift bytes. A granule's entry is for the region
 * at its start. A region that begins later in the granule uses the next entry. */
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
    struct cached_range *table; /* mask + 2 entries; `none` until there is a region */
    size_t mask;
    unsigned shift; /* a granule is about as large as a typical region */
    bool *occupied; /* for each group of entries, whether any may be in use */
    size_t regions;
    size_t size_bits; /* the sum of the logarithms of their sizes */
    struct cached_range none[2];
};

void rdmai_region_cache_open(struct region_cache *cache);
void rdmai_region_cache_close(struct region_cache *cache);

/* Makes room for one more region. */
bool rdmai_region_cache_reserve(struct region_cache *cache);

/* Makes `view` an empty cache for the same regions. It may be all zeros. */
bool rdmai_region_cache_view(struct region_cache *view, const struct region_cache *cache);

/* Records that a region was added, if `change` is 1, or removed, if it is -1. */
void rdmai_region_cache_update(struct region_cache *cache, const struct span *span, int change);

/* Caches the result of the lookup of `address` that `map` has just made: the region `index`. */
void rdmai_region_cache_insert(struct region_cache *cache, const struct address_map *map,
                               const void *address, size_t index);

static ALWAYS_INLINE bool is_in_range(const struct cached_range *range, const void *address)
{
    return (uintptr_t)address - range->start < range->length;
}

static ALWAYS_INLINE const struct cached_range *region_cache_find(const struct region_cache *cache,
                                                                  const void *address)
{
    if (is_in_range(&cache->last, address))
        return &cache->last;
    const struct cached_range *range =
        &cache->table[(uintptr_t)address >> cache->shift & cache->mask];
    range += !is_in_range(range, address);
    return is_in_range(range, address) ? range : NULL;
}

#endif
