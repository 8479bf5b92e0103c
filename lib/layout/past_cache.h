/* Non-temporal stores, which write to memory without reading it into the cache first. */
#ifndef RDMAI_LAYOUT_PAST_CACHE_H
#define RDMAI_LAYOUT_PAST_CACHE_H

#include "util/common.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#define HAS_NONTEMPORAL_STORES 1
#else
#define HAS_NONTEMPORAL_STORES 0
#endif

/* `unit` is 8 or 16, and divides `size`. */
static ALWAYS_INLINE void copy_block_past_cache(char *to, const char *from, size_t size,
                                                size_t unit)
{
    for (size_t at = 0; at < size; at += unit) {
#if HAS_NONTEMPORAL_STORES
        long long word;
        memcpy(&word, from + at, sizeof word);
        if (unit == 16)
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
        else
            _mm_stream_si64((void *)(to + at), word);
#else
        memcpy(to + at, from + at, unit);
#endif
    }
}

#endif
