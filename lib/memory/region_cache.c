#include "memory/region_cache.h"

#include <stdlib.h>

#define CACHED_RANGES_MIN 256
#define CACHED_RANGES_PER_REGION 4
#define GROUP 256 /* entries */

void rdmai_region_cache_open(struct region_cache *cache)
{
    *cache = (struct region_cache){.table = cache->none};
}

void rdmai_region_cache_close(struct region_cache *cache)
{
    if (cache->mask > 0)
        free(cache->table);
}

static bool resize(struct region_cache *cache, size_t count)
{
    struct cached_range *table = calloc(1, (count + 1) * sizeof *table + count / GROUP + 1);
    if (!table)
        return false;
    rdmai_region_cache_close(cache);
    cache->table = table;
    cache->occupied = (bool *)(table + count + 1);
    cache->mask = count - 1;
    return true;
}

bool rdmai_region_cache_reserve(struct region_cache *cache)
{
    return cache->regions * CACHED_RANGES_PER_REGION < cache->mask ||
           resize(cache, max_size(2 * (cache->mask + 1), CACHED_RANGES_MIN));
}

/* Skips empty groups, so that adding or removing a huge region among many small ones is cheap. */
static void clear_ranges(struct region_cache *cache, size_t entry, size_t end)
{
    for (size_t count; entry < end; entry += count) {
        count = min_size(GROUP - entry % GROUP, end - entry);
        if (!cache->occupied[entry / GROUP])
            continue;
        memset(&cache->table[entry], 0, count * sizeof *cache->table);
        cache->occupied[entry / GROUP] = count < GROUP;
    }
}

/* Clears the entries in which these addresses can be found: their granules', and the next. */
static void forget(struct region_cache *cache, uintptr_t first, uintptr_t last)
{
    const size_t granule = first >> cache->shift, mask = cache->mask;
    const size_t more = min_size((last >> cache->shift) - granule, mask);
    const size_t entry = granule & mask;
    clear_ranges(cache, entry, min_size(entry + more, mask) + 2);
    if (entry + more > mask)
        clear_ranges(cache, 0, ((entry + more) & mask) + 2);
    cache->last.length = 0;
}

bool rdmai_region_cache_view(struct region_cache *view, const struct region_cache *cache)
{
    if (view->mask == 0)
        rdmai_region_cache_open(view);
    else
        forget(view, 0, UINTPTR_MAX);
    view->shift = cache->shift;
    return view->mask == cache->mask || resize(view, cache->mask + 1);
}

void rdmai_region_cache_update(struct region_cache *cache, const struct span *span, int change)
{
    if (span->end == span->start)
        return;
    forget(cache, span->start, span->end - 1);
    cache->regions += (size_t)change;
    cache->size_bits += (size_t)(change * (63 - __builtin_clzll(span->end - span->start)));

    /* The granule follows the mean of the sizes' logarithms, with a quarter of a bit of slack, so
     * that adding and removing one region does not clear the cache each time. */
    const size_t quarters = 4 * cache->size_bits / max_size(cache->regions, 1);
    const size_t current = 4 * (size_t)cache->shift;
    if (quarters + 1 >= current && quarters <= current + 4)
        return;
    forget(cache, 0, UINTPTR_MAX);
    cache->shift = (unsigned)(quarters / 4);
}

void rdmai_region_cache_insert(struct region_cache *cache, const struct address_map *map,
                               const void *address, size_t index)
{
    const size_t into = (uintptr_t)address - map->hit.start;
    const size_t skipped = into - min_size(into, UINT32_MAX / 2);
    cache->last = (struct cached_range){map->hit.start + skipped,
                                        (uint32_t)min_size(map->hit.length - skipped, UINT32_MAX),
                                        (uint32_t)index};
    const size_t granule = (uintptr_t)address >> cache->shift;
    const bool begins_later = map->hit.start > granule << cache->shift;
    const size_t entry = (granule & cache->mask) + begins_later;
    cache->table[entry] = cache->last;
    cache->occupied[entry / GROUP] = true;
}
