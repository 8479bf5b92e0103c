/* Remembers which global region an address lies in, so that a put costs the same however many
 * there are: the last answer, and behind it a table indexed by the address's granule.
 *
 * A place in the table is for the region at its granule's start. One that begins later in the
 * granule is found in the next place. */
#ifndef RDMAI_LOOKASIDE_H
#define RDMAI_LOOKASIDE_H

#include "core/address_map.h"

/* Addresses that all name one region. All zeros is none. */
struct sight {
    uintptr_t start;
    uint32_t length;
    uint32_t index;
};

struct lookaside {
    struct sight last;
    struct sight *table; /* mask + 2 places; `none` until there is a region */
    size_t mask;
    unsigned shift; /* a granule is about as large as a typical region */
    bool *noted;    /* for each group of places, whether it may hold a sight */
    size_t regions;
    size_t size_bits; /* of all of them together */
    struct sight none[2];
};

void rdmai_lookaside_open(struct lookaside *lookaside);
void rdmai_lookaside_close(struct lookaside *lookaside);

/* Makes room for one more region. */
bool rdmai_lookaside_reserve(struct lookaside *lookaside);

/* A region has come, or with `change` -1 gone. */
void rdmai_lookaside_update(struct lookaside *lookaside, const struct span *span, int change);

/* `address` lies in the piece that `map` has just hit, which is the region with this index. */
void rdmai_lookaside_note(struct lookaside *lookaside, const struct address_map *map,
                          const void *address, size_t index);

static ALWAYS_INLINE bool is_in_sight(const struct sight *sight, const void *address)
{
    return (uintptr_t)address - sight->start < sight->length;
}

static ALWAYS_INLINE bool lookaside_find(const struct lookaside *lookaside, const void *address,
                                         size_t *index)
{
    const struct sight *sight = &lookaside->last;
    if (UNLIKELY(!is_in_sight(sight, address))) {
        sight = &lookaside->table[(uintptr_t)address >> lookaside->shift & lookaside->mask];
        sight += !is_in_sight(sight, address);
        if (!is_in_sight(sight, address))
            return false;
    }
    *index = sight->index;
    return true;
}

#endif
