#include "core/lookaside.h"

#include <stdlib.h>

#define SIGHTS_MIN 256
#define SIGHTS_PER_REGION 4
#define GROUP 256 /* places */

void rdmai_lookaside_open(struct lookaside *lookaside)
{
    *lookaside = (struct lookaside){.table = lookaside->none};
}

void rdmai_lookaside_close(struct lookaside *lookaside)
{
    if (lookaside->mask > 0)
        free(lookaside->table);
}

bool rdmai_lookaside_reserve(struct lookaside *lookaside)
{
    if (lookaside->regions * SIGHTS_PER_REGION < lookaside->mask)
        return true;
    const size_t count = max_size(2 * (lookaside->mask + 1), SIGHTS_MIN);
    struct sight *table = calloc(1, (count + 1) * sizeof *table + count / GROUP + 1);
    if (!table)
        return false;
    rdmai_lookaside_close(lookaside);
    lookaside->table = table;
    lookaside->noted = (bool *)(table + count + 1);
    lookaside->mask = count - 1;
    return true;
}

/* Skips empty groups, so that a vast region comes and goes cheaply among many small ones. */
static void clear_places(struct lookaside *lookaside, size_t place, size_t end)
{
    for (size_t count; place < end; place += count) {
        count = min_size(GROUP - place % GROUP, end - place);
        if (!lookaside->noted[place / GROUP])
            continue;
        memset(&lookaside->table[place], 0, count * sizeof *lookaside->table);
        lookaside->noted[place / GROUP] = count < GROUP;
    }
}

/* An address is only ever looked for in the place of its own granule and the next. */
static void forget(struct lookaside *lookaside, uintptr_t first, uintptr_t last)
{
    const size_t granule = first >> lookaside->shift, mask = lookaside->mask;
    const size_t more = min_size((last >> lookaside->shift) - granule, mask);
    const size_t place = granule & mask;
    clear_places(lookaside, place, min_size(place + more, mask) + 2);
    if (place + more > mask)
        clear_places(lookaside, 0, ((place + more) & mask) + 2);
    lookaside->last.length = 0;
}

void rdmai_lookaside_update(struct lookaside *lookaside, const struct span *span, int change)
{
    if (span->end == span->start)
        return;
    forget(lookaside, span->start, span->end - 1);
    lookaside->regions += (size_t)change;
    lookaside->size_bits += (size_t)(change * (63 - __builtin_clzll(span->end - span->start)));

    /* A quarter of a bit of slack, so that one region that comes and goes changes nothing. */
    const size_t quarters = 4 * lookaside->size_bits / max_size(lookaside->regions, 1);
    const size_t current = 4 * (size_t)lookaside->shift;
    if (quarters + 1 >= current && quarters <= current + 4)
        return;
    forget(lookaside, 0, UINTPTR_MAX);
    lookaside->shift = (unsigned)(quarters / 4);
}

void rdmai_lookaside_note(struct lookaside *lookaside, const struct address_map *map,
                          const void *address, size_t index)
{
    const size_t into = (uintptr_t)address - map->hit.start;
    const size_t skipped = into - min_size(into, UINT32_MAX / 2);
    lookaside->last =
        (struct sight){map->hit.start + skipped,
                       (uint32_t)min_size(map->hit.length - skipped, UINT32_MAX), (uint32_t)index};
    const size_t granule = (uintptr_t)address >> lookaside->shift;
    const bool begins_later = map->hit.start > granule << lookaside->shift;
    const size_t place = (granule & lookaside->mask) + begins_later;
    lookaside->table[place] = lookaside->last;
    lookaside->noted[place / GROUP] = true;
}
