#include "queue/tally.h"

/* Counts are summed in groups of a fixed length, for which compilers make vector code. */
enum { GROUP = 64 };

static ALWAYS_INLINE uint32_t count_at(const char *counts, size_t count_size, size_t i)
{
    uint32_t count = 0;
    if (count_size == 1)
        return (uint8_t)counts[i];
    memcpy(&count, counts + i * sizeof count, sizeof count);
    return count;
}

/* False for a bad index, and for one whose count is full. */
static ALWAYS_INLINE bool count_one(void *counts, size_t count_size, size_t elements,
                                    uint64_t index)
{
    uint8_t *narrow = counts;
    uint32_t *wide = counts;
    if (UNLIKELY(index >= elements || (count_size == 1 && narrow[index] == UINT8_MAX)))
        return false;
    if (count_size == 1)
        narrow[index]++;
    else
        wide[index]++;
    return true;
}

/* Gives the first entry that it cannot count. Prefetching the counts would gain nothing. */
static ALWAYS_INLINE size_t count_from(size_t i, void *counts, size_t count_size, size_t elements,
                                       const int64_t *indices, size_t length)
{
    for (; length - i >= ENTRY_GROUP; i += ENTRY_GROUP) {
        prefetch_to_read((uintptr_t)&indices[i] + 4 * STREAM_AHEAD);
#pragma GCC unroll 8
        for (size_t k = 0; k < ENTRY_GROUP; k++) {
            if (!count_one(counts, count_size, elements, (uint64_t)indices[i + k]))
                return i + k;
        }
    }
    while (i < length && count_one(counts, count_size, elements, (uint64_t)indices[i]))
        i++;
    return i;
}

static bool widen(struct buffer *counts)
{
    const size_t elements = counts->used, more = elements * (sizeof(uint32_t) - 1);
    if (!buffer_reserve(counts, more))
        return false;
    buffer_take(counts, more);
    for (size_t i = elements; i-- > 0;)
        BUFFER_ITEMS(counts, uint32_t)[i] = (uint8_t)counts->bytes[i];
    return true;
}

size_t rdmai_tally_count(struct buffer *counts, size_t elements, const int64_t *indices,
                         uint32_t length)
{
    if (!buffer_reserve(counts, elements))
        return 0;
    memset(buffer_take(counts, elements), 0, elements);
    size_t done = count_from(0, counts->bytes, 1, elements, indices, length);
    if (done == length)
        return 1;
    if (widen(counts))
        done = count_from(done, counts->bytes, sizeof(uint32_t), elements, indices, length);
    return done == length ? sizeof(uint32_t) : 0;
}

static ALWAYS_INLINE uint32_t total_of(const char *counts, size_t count_size, size_t elements)
{
    uint32_t total = 0;
    size_t i = 0;
    for (; elements - i >= GROUP; i += GROUP) {
        for (size_t k = 0; k < GROUP; k++)
            total += count_at(counts, count_size, i + k);
    }
    for (; i < elements; i++)
        total += count_at(counts, count_size, i);
    return total;
}

uint64_t rdmai_tally_total(const char *counts, struct tally_detail detail)
{
    return detail.count_size == 1 ? total_of(counts, 1, detail.elements)
                                  : total_of(counts, sizeof(uint32_t), detail.elements);
}

/* An element that is not named must not be written, so its sum goes to `sink`, without a branch.
 * Loading from there too would make each sum wait for an earlier one. */
static ALWAYS_INLINE void add_groups(struct tally_reader *tally, char *base, size_t size)
{
    _Static_assert(ENTRY_GROUP == sizeof(uint64_t), "a group's counts are one word");
    const struct tally_reader copy = *tally;
    char sink[ENTRY_GROUP * sizeof(uint64_t)];
    size_t i = 0;
    for (; copy.detail.elements - i >= ENTRY_GROUP; i += ENTRY_GROUP) {
        char *group = base + i * size;
        if (load_word(copy.counts + i) == 0)
            continue;
        prefetch_to_read((uintptr_t)group + 2 * STREAM_AHEAD);
#pragma GCC unroll 8
        for (size_t k = 0; k < ENTRY_GROUP; k++) {
            const uint64_t count = (uint8_t)copy.counts[i + k];
            char *place = __builtin_expect_with_probability(count != 0, 1, 0.5) ? group : sink;
            __asm__("" : "+r"(place)); /* or the compiler drops the store to `sink`, and branches */
            uint64_t sum = 0;
            memcpy(&sum, group + k * size, size);
            sum += count * copy.detail.value;
            memcpy(place + k * size, &sum, size);
        }
    }
    tally->done = i;
}

void rdmai_tally_add(struct tally_reader *tally, const struct scattered *list)
{
    if (tally->detail.count_size != 1 ||
        tally->detail.elements * list->size > list->offset_max + list->size)
        return;
    if (list->size == sizeof(uint64_t))
        add_groups(tally, list->base, sizeof(uint64_t));
    else if (list->size == sizeof(uint32_t))
        add_groups(tally, list->base, sizeof(uint32_t));
}

/* Gives the number of entries. */
static ALWAYS_INLINE size_t unfold(struct tally_reader tally, size_t count_size, size_t end,
                                   size_t size, struct tally_part *part)
{
    size_t listed = 0;
    for (size_t i = tally.done; i < end; i++) {
        const uint32_t count = count_at(tally.counts, count_size, i);
        store_word((char *)part->entries[listed], i * size);
        part->entries[listed][1] = count * tally.detail.value;
        listed += count != 0;
    }
    return listed;
}

void rdmai_tally_unfold(struct tally_reader *tally, struct tally_part *part, struct scattered *list)
{
    const size_t end = min_size(tally->done + COUNT_OF(part->entries), tally->detail.elements);
    const size_t listed = tally->detail.count_size == 1
                              ? unfold(*tally, 1, end, list->size, part)
                              : unfold(*tally, sizeof(uint32_t), end, list->size, part);
    tally->done = end;
    list->stride = list->value_stride = sizeof part->entries[0];
    list->mask = UINT64_MAX;
    list->at = (const char *)part->entries[listed == 0];
    list->last = (const char *)part->entries[listed - (listed > 0)];
    list->value = list->at + sizeof(uint64_t);
}
