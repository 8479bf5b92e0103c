/* Sorting. sort_items never allocates: glibc's qsort does, and a steady superstep must not. */
#ifndef RDMAI_UTIL_SORT_H
#define RDMAI_UTIL_SORT_H

#include "util/common.h"

#define SORT_ITEM_MAX 64

typedef bool (*precedes_t)(const void *a, const void *b);

void rdmai_heap_sort(void *items, size_t count, size_t size, precedes_t precedes);

static inline bool lower_int(const void *a, const void *b)
{
    return *(const int *)a < *(const int *)b;
}

/* Unstable; items have at most SORT_ITEM_MAX bytes. Items already in order cost one pass. */
static inline void sort_items(void *items, size_t count, size_t size, precedes_t precedes)
{
    for (size_t i = 1; i < count; i++) {
        const char *item = (const char *)items + i * size;
        if (precedes(item, item - size)) {
            rdmai_heap_sort(items, count, size, precedes);
            return;
        }
    }
}

/* For long lists while a plan is created. Sorts in linear time by the bits from `lowest_bit` up,
 * and keeps the order of keys that are equal in those. Returns false, and changes nothing, if there
 * is no memory for a second list. */
bool rdmai_radix_sort(uint64_t *keys, size_t count, unsigned lowest_bit);

/* Where a record has its key, which is an int64_t or else 32 bits without a sign. */
struct record_key {
    size_t record_size, offset, size;
};

#define RECORD_KEY(type, member)                                                                   \
    ((struct record_key){sizeof(type), offsetof(type, member), sizeof((type){0}.member)})

/* The same for records of at most SORT_ITEM_MAX bytes. It starts at the highest
 * bits, so keys that are spread over all 64 take no more passes than dense ones. */
bool rdmai_sort_records(void *records, size_t count, struct record_key key);

#endif
