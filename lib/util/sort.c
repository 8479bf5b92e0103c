#include "util/sort.h"

#include <stdlib.h>

#define DIGIT_BITS 8
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

/* Sinks `item` from the top of the heap below `hole` to its place. */
static void sink(char *heap, size_t count, size_t size, precedes_t precedes, size_t hole,
                 const char *item)
{
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        if (child + 1 < count && precedes(heap + child * size, heap + (child + 1) * size))
            child++;
        if (!precedes(item, heap + child * size))
            break;
        memcpy(heap + hole * size, heap + child * size, size);
    }
    memcpy(heap + hole * size, item, size);
}

void rdmai_heap_sort(void *items, size_t count, size_t size, precedes_t precedes)
{
    char *heap = items;
    _Alignas(max_align_t) char item[SORT_ITEM_MAX];
    for (size_t top = count / 2; top-- > 0;) {
        memcpy(item, heap + top * size, size);
        sink(heap, count, size, precedes, top, item);
    }
    while (count-- > 1) {
        memcpy(item, heap + count * size, size);
        memcpy(heap + count * size, heap, size);
        sink(heap, count, size, precedes, 0, item);
    }
}

static void sort_by_digit(uint64_t *to, const uint64_t *from, size_t count, unsigned shift)
{
    size_t starts[DIGIT_MASK + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift & DIGIT_MASK) + 1]++;
    for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & DIGIT_MASK]++] = from[i];
}

bool rdmai_radix_sort(uint64_t *keys, size_t count, unsigned lowest_bit)
{
    uint64_t varying = 0; /* the bits in which keys differ, which alone need a pass */
    bool in_order = true;
    for (size_t i = 1; i < count; i++) {
        varying |= (keys[i] ^ keys[0]) >> lowest_bit << lowest_bit;
        in_order &= keys[i] >> lowest_bit >= keys[i - 1] >> lowest_bit;
    }
    if (in_order)
        return true;
    uint64_t *lists[2] = {keys, malloc(count * sizeof *keys)};
    if (!lists[1])
        return false;
    bool current = 0;
    for (; varying; current = !current) {
        const unsigned shift = (unsigned)__builtin_ctzll(varying);
        sort_by_digit(lists[!current], lists[current], count, shift);
        varying &= ~((uint64_t)DIGIT_MASK << shift);
    }
    if (current)
        memcpy(keys, lists[1], count * sizeof *keys);
    free(lists[1]);
    return true;
}

#define BUCKETS_MAX 2048
#define FEW_RECORDS 16

/* Flipping the sign bit makes the unsigned order that of the signed numbers. */
static ALWAYS_INLINE uint64_t key_at(const char *records, size_t i, struct record_key key)
{
    const char *at = records + i * key.record_size + key.offset;
    uint32_t narrow;
    uint64_t wide;
    if (key.size == sizeof narrow) {
        memcpy(&narrow, at, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, at, sizeof wide);
    return wide ^ (uint64_t)1 << 63;
}

/* Most records have 16 bytes, and a copy of a constant size needs no call. */
static ALWAYS_INLINE void copy_record(char *to, const char *from, size_t size)
{
    if (size == 16)
        memcpy(to, from, 16);
    else
        memcpy(to, from, size);
}

static void insert_records(char *records, size_t count, struct record_key key)
{
    const size_t size = key.record_size;
    char record[SORT_ITEM_MAX];
    for (size_t i = 1; i < count; i++) {
        const uint64_t own = key_at(records, i, key);
        size_t hole = i;
        copy_record(record, records + i * size, size);
        for (; hole > 0 && key_at(records, hole - 1, key) > own; hole--)
            copy_record(records + hole * size, records + (hole - 1) * size, size);
        copy_record(records + hole * size, record, size);
    }
}

/* A record's bucket is its key less `least`, shifted right by `shift`. */
struct bucketing {
    uint64_t least;
    unsigned shift;
    size_t count; /* of buckets; 0 if the records are in order */
};

static struct bucketing choose_buckets(const char *records, size_t count, struct record_key key)
{
    uint64_t least = UINT64_MAX, most = 0;
    bool in_order = true;
    for (size_t i = 0; i < count; i++) {
        const uint64_t own = key_at(records, i, key);
        in_order &= own >= most;
        least = own < least ? own : least;
        most = own > most ? own : most;
    }
    unsigned shift = 0;
    while (!in_order && (most - least) >> shift >= min_size(2 * count, BUCKETS_MAX))
        shift++;
    return (struct bucketing){least, shift, in_order ? 0 : ((most - least) >> shift) + 1};
}

static ALWAYS_INLINE size_t bucket_at(const char *records, size_t i, struct record_key key,
                                      struct bucketing buckets)
{
    return (key_at(records, i, key) - buckets.least) >> buckets.shift;
}

/* Orders the records by bucket, and gives how many the fullest has. It is not inlined, so that its
 * table is off the stack while the buckets are sorted. */
static NEVER_INLINE size_t fill_buckets(char *records, char *spare, size_t count,
                                        struct record_key key, struct bucketing buckets)
{
    size_t starts[BUCKETS_MAX + 1];
    size_t fullest = 0;
    memset(starts, 0, (buckets.count + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[bucket_at(records, i, key, buckets) + 1]++;
    for (size_t bucket = 1; bucket <= buckets.count; bucket++) {
        fullest = max_size(fullest, starts[bucket]);
        starts[bucket] += starts[bucket - 1];
    }
    for (size_t i = 0; i < count; i++)
        copy_record(spare + starts[bucket_at(records, i, key, buckets)]++ * key.record_size,
                    records + i * key.record_size, key.record_size);
    memcpy(records, spare, count * key.record_size);
    return fullest;
}

/* Each level takes at least four bits off the range of the keys, which bounds the recursion. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_buckets(char *records, char *spare, size_t count, struct record_key key,
                         struct bucketing buckets)
{
    if (buckets.count == 0)
        return;
    const size_t fullest = fill_buckets(records, spare, count, key, buckets);
    if (buckets.shift == 0)
        return;
    for (size_t first = 0, end = 0; fullest > FEW_RECORDS && first < count; first = end) {
        const size_t bucket = bucket_at(records, first, key, buckets);
        while (end < count && bucket_at(records, end, key, buckets) == bucket)
            end++;
        char *part = records + first * key.record_size;
        if (end - first > FEW_RECORDS)
            sort_buckets(part, spare, end - first, key, choose_buckets(part, end - first, key));
        else
            insert_records(part, end - first, key);
    }
    if (fullest <= FEW_RECORDS)
        insert_records(records, count, key);
}

bool rdmai_sort_records(void *records, size_t count, struct record_key key)
{
    const struct bucketing buckets = choose_buckets(records, count, key);
    if (buckets.count == 0)
        return true;
    char *spare = malloc(count * key.record_size);
    if (!spare)
        return false;
    sort_buckets(records, spare, count, key, buckets);
    free(spare);
    return true;
}
