/* The search has three stages, and most lists need only the first or second:
 *
 * 1. Lists that ascend and do not interleave have no repeats.
 * 2. Each position sets a bit in a filter. Those that share a bit with another are suspects.
 * 3. A hash table of the suspects tells which of them are equal. */
#include "plan/list/repeats.h"

#include "util/sort.h"

#define WORD_BITS 64

/* The filter has up to this many bits for each entry. */
#define FILTER_BITS 64

struct positions rdmai_positions_survey(const int64_t *items, size_t count)
{
    size_t i = 1;
    while (i < count && items[i] > items[i - 1])
        i++;
    struct positions list = {items, count, items[0], items[i - 1], i == count};
    for (; i < count; i++) {
        list.lowest = items[i] < list.lowest ? items[i] : list.lowest;
        list.highest = items[i] > list.highest ? items[i] : list.highest;
    }
    return list;
}

static bool starts_lower(const void *a, const void *b)
{
    return ((const struct positions *)a)->lowest < ((const struct positions *)b)->lowest;
}

/* Gives zeroed bytes, or NULL. */
static void *take_zeros(struct buffer *buffer, size_t size)
{
    buffer_clear(buffer);
    return reserve_with_slack(buffer, size) ? memset(buffer->bytes, 0, size) : NULL;
}

static size_t power_of_two_above(size_t number)
{
    size_t power = WORD_BITS;
    while (power <= number)
        power *= 2;
    return power;
}

struct filter_word {
    uint64_t seen, shared;
};

struct repeat_search {
    const struct positions *lists, *end;
    size_t count;
    uint64_t range; /* from the lowest position to the highest */
    struct filter_word *filter;
    uint64_t filter_mask;
};

/* Sets `count` and `range`, and gives whether there can be repeats. `sorted` has room for the
 * lists. */
static bool may_repeat(struct repeat_search *search, struct positions *sorted)
{
    const size_t nlists = (size_t)(search->end - search->lists);
    int64_t highest = -1;
    bool may = false;
    memcpy(sorted, search->lists, nlists * sizeof *sorted);
    sort_items(sorted, nlists, sizeof *sorted, starts_lower);
    for (const struct positions *list = sorted; list < sorted + nlists; list++) {
        may |= !list->ascending || list->lowest <= highest;
        highest = list->highest > highest ? list->highest : highest;
        search->count += list->count;
    }
    search->range = (uint64_t)(highest - sorted->lowest);
    return may;
}

/* Gives how many entries found their bit set. There are at most twice as many suspects. */
static size_t fill_filter(const struct repeat_search *search)
{
    struct filter_word *filter = search->filter;
    const uint64_t mask = search->filter_mask;
    size_t collisions = 0;
    for (const struct positions *list = search->lists; list < search->end; list++) {
        for (const int64_t *item = list->items, *end = item + list->count; item < end; item++) {
            struct filter_word *word = &filter[((uint64_t)*item & mask) / WORD_BITS];
            const uint64_t bit = (uint64_t)1 << (uint64_t)*item % WORD_BITS;
            if (UNLIKELY(word->seen & bit)) {
                word->shared |= bit;
                collisions++;
            }
            word->seen |= bit;
        }
    }
    return collisions;
}

struct suspect {
    uint64_t key; /* the position plus 1, or 0 while the slot is free */
    uint32_t first;
};

/* The table has `mask` + 1 slots, and is never more than half full. */
static struct suspect *slot_for(struct suspect *table, size_t mask, uint64_t key)
{
    size_t slot = mix_bits(key) & mask;
    while (table[slot].key != 0 && table[slot].key != key)
        slot = (slot + 1) & mask;
    return &table[slot];
}

static void compare_suspects(const struct repeat_search *search, struct suspect *table, size_t mask,
                             int pid, struct buffer *found)
{
    uint32_t entry = 0;
    for (const struct positions *list = search->lists; list < search->end; list++) {
        for (size_t i = 0; i < list->count; i++, entry++) {
            const uint64_t position = (uint64_t)list->items[i];
            const uint64_t shared =
                search->filter[(position & search->filter_mask) / WORD_BITS].shared;
            if (!(shared >> position % WORD_BITS & 1))
                continue;
            struct suspect *suspect = slot_for(table, mask, position + 1);
            if (suspect->key != 0)
                *BUFFER_PUSH(found, struct repeat) = (struct repeat){pid, entry, suspect->first};
            else
                *suspect = (struct suspect){position + 1, entry};
        }
    }
}

bool rdmai_positions_repeats(const struct positions *lists, size_t nlists, int pid,
                             struct buffer scratch[2], struct buffer *found)
{
    if (nlists == 0)
        return true;
    struct repeat_search search = {.lists = lists, .end = lists + nlists};
    struct positions *sorted = take_zeros(&scratch[0], nlists * sizeof *sorted);
    if (!sorted || !may_repeat(&search, sorted))
        return sorted != NULL;

    const size_t bits = power_of_two_above(min_size(search.range, search.count * FILTER_BITS / 2));
    search.filter_mask = bits - 1;
    search.filter = take_zeros(&scratch[0], bits / WORD_BITS * sizeof *search.filter);
    const size_t collisions = search.filter ? fill_filter(&search) : 0;
    if (collisions == 0)
        return search.filter != NULL;

    const size_t slots = power_of_two_above(2 * min_size(2 * collisions, search.count));
    struct suspect *table = take_zeros(&scratch[1], slots * sizeof *table);
    if (!table || !reserve_with_slack(found, collisions * sizeof(struct repeat)))
        return false;
    compare_suspects(&search, table, slots - 1, pid, found);
    return true;
}
