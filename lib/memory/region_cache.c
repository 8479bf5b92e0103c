#include "memory/region_cache.h"

#include <stdlib.h>

#define CACHED_RANGES_MIN 256
#define CACHED_RANGES_PER_REGION 4
#define GROUP 256 /* places */

void rdmai_region_cache_open(struct region_cache *region_cache)
{
    *region_cache = (struct region_cache){.table = region_cache->none};
}

void rdmai_region_cache_close(struct region_cache *region_cache)
{
    if (region_cache->mask > 0)
        free(region_cache->table);
}

bool rdmai_region_cache_reserve(struct region_cache *region_cache)
{
    if (region_cache->regions * CACHED_RANGES_PER_REGION < region_cache->mask)
        return true;
    const size_t count = max_size(2 * (region_cache->mask + 1), CACHED_RANGES_MIN);
    struct cached_range *table = calloc(1, (count + 1) * sizeof *table + count / GROUP + 1);
    if (!table)
        return false;
    rdmai_region_cache_close(region_cache);
    region_cache->table = table;
    region_cache->noted = (bool *)(table + count + 1);
    region_cache->mask = count - 1;
    return true;
}

/* Skips empty groups, so that a vast region comes and goes cheaply among many small ones. */
static void clear_ranges(struct region_cache *region_cache, size_t entry, size_t end)
{
    for (size_t count; entry < end; entry += count) {
        count = min_size(GROUP - entry % GROUP, end - entry);
        if (!region_cache->noted[entry / GROUP])
            continue;
        memset(&region_cache->table[entry], 0, count * sizeof *region_cache->table);
        region_cache->noted[entry / GROUP] = count < GROUP;
    }
}

/* An address is only ever looked for in the place of its own granule and the next. */
static void forget(struct region_cache *region_cache, uintptr_t first, uintptr_t last)
{
    const size_t granule = first >> region_cache->shift, mask = region_cache->mask;
    const size_t more = min_size((last >> region_cache->shift) - granule, mask);
    const size_t entry = granule & mask;
    clear_ranges(region_cache, entry, min_size(entry + more, mask) + 2);
    if (entry + more > mask)
        clear_ranges(region_cache, 0, ((entry + more) & mask) + 2);
    region_cache->last.length = 0;
}

void rdmai_region_cache_update(struct region_cache *region_cache, const struct span *span,
                               int change)
{
    if (span->end == span->start)
        return;
    forget(region_cache, span->start, span->end - 1);
    region_cache->regions += (size_t)change;
    region_cache->size_bits += (size_t)(change * (63 - __builtin_clzll(span->end - span->start)));

    /* A quarter of a bit of slack, so that one region that comes and goes changes nothing. */
    const size_t quarters = 4 * region_cache->size_bits / max_size(region_cache->regions, 1);
    const size_t current = 4 * (size_t)region_cache->shift;
    if (quarters + 1 >= current && quarters <= current + 4)
        return;
    forget(region_cache, 0, UINTPTR_MAX);
    region_cache->shift = (unsigned)(quarters / 4);
}

void rdmai_region_cache_insert(struct region_cache *region_cache, const struct address_map *map,
                               const void *address, size_t index)
{
    const size_t into = (uintptr_t)address - map->hit.start;
    const size_t skipped = into - min_size(into, UINT32_MAX / 2);
    region_cache->last = (struct cached_range){
        map->hit.start + skipped, (uint32_t)min_size(map->hit.length - skipped, UINT32_MAX),
        (uint32_t)index};
    const size_t granule = (uintptr_t)address >> region_cache->shift;
    const bool begins_later = map->hit.start > granule << region_cache->shift;
    const size_t entry = (granule & region_cache->mask) + begins_later;
    region_cache->table[entry] = region_cache->last;
    region_cache->noted[entry / GROUP] = true;
}
