/* Copies long blocks that lie in memory and not in a cache.
 *
 * The processor prefetches only within a page, and only once it has seen a few misses there. These
 * loops ask for the blocks to come while they copy, which takes a third less time than memcpy. */
#include "layout/copy.h"
#include "layout/past_cache.h"

#define AHEAD (2 * KIB)

static ALWAYS_INLINE void copy_ahead(char *to, const char *from, size_t size, ptrdiff_t to_ahead,
                                     ptrdiff_t from_ahead, bool past_cache)
{
    size_t at = 0;
    for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
        prefetch_to_read((uintptr_t)(from + at) + (uintptr_t)from_ahead);
        if (past_cache) {
            copy_block_past_cache(to + at, from + at, CACHE_LINE, 16);
            continue;
        }
        prefetch_to_write((uintptr_t)(to + at) + (uintptr_t)to_ahead);
        memcpy(to + at, from + at, CACHE_LINE);
    }
    if (past_cache)
        copy_block_past_cache(to + at, from + at, size - at, 16);
    else if (at < size)
        memcpy(to + size - CACHE_LINE, from + size - CACHE_LINE, CACHE_LINE);
}

static ALWAYS_INLINE void copy_blocks(const struct layout *to_layout, char *to,
                                      const struct layout *from_layout, const char *from,
                                      bool past_cache)
{
    const size_t block = from_layout->block;
    const struct level to_rows = layout_level(to_layout, 0), rows = layout_level(from_layout, 0);
    const bool within = block > 2 * AHEAD || rows.count == 1;
    const ptrdiff_t rows_ahead = (ptrdiff_t)((AHEAD + block - 1) / block);
    const ptrdiff_t to_ahead = within ? (ptrdiff_t)AHEAD : rows_ahead * to_rows.stride;
    const ptrdiff_t from_ahead = within ? (ptrdiff_t)AHEAD : rows_ahead * rows.stride;
    struct block_walk target = {0}, source = {0};
    do {
        copy_ahead(to + target.offset, from + source.offset, block, to_ahead, from_ahead,
                   past_cache);
    } while (next_block(to_layout, 0, &target) && next_block(from_layout, 0, &source));
}

static bool is_aligned(const struct layout *layout, const char *first)
{
    uint64_t all = (uintptr_t)first | layout->block;
    for (size_t d = 0; d < layout->levels; d++)
        all |= (uint64_t)layout->level[d].stride;
    return all % 16 == 0;
}

void rdmai_copy_distant(const struct layout *to_layout, char *to, const struct layout *from_layout,
                        const char *from, bool past_cache)
{
    if (from_layout->block <= 2 * CACHE_LINE) {
        rdmai_layout_copy(to_layout, to, from_layout, from);
    } else if (past_cache && HAS_NONTEMPORAL_STORES && is_aligned(to_layout, to)) {
        copy_blocks(to_layout, to, from_layout, from, true);
        rdmai_copy_drain();
    } else {
        copy_blocks(to_layout, to, from_layout, from, false);
    }
}
