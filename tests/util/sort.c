/* The radix sorts. */
#include "util/sort.h"

#include "support/harness.h"

#define NKEYS 700

static bool lower_key(const void *a, const void *b)
{
    return *(const uint64_t *)a < *(const uint64_t *)b;
}

/* The low 10 bits count down, so a stable sort by the others leaves them descending. */
START_TEST(the_radix_sort_is_stable_whichever_bits_vary)
{
    const uint64_t masks[] = {0, 0x400, 0x7fc00, 0x8000000100000000, 0xf00f00f00f00f000, ~0x3ffULL};
    for (size_t m = 0; m < COUNT_OF(masks); m++) {
        uint64_t keys[NKEYS], expected[NKEYS];
        for (size_t i = 0; i < NKEYS; i++) {
            expected[i] = (scramble(i) & masks[m]) | i;
            keys[i] = expected[i] ^ 0x3ff;
        }
        sort_items(expected, NKEYS, sizeof *expected, lower_key);
        EXPECT(rdmai_radix_sort(keys, NKEYS, 10), "no memory");
        for (size_t i = 0; i < NKEYS; i++)
            EXPECT(keys[i] == (expected[i] ^ 0x3ff), "mask %zu: key %zu is out of place", m, i);
        EXPECT(rdmai_radix_sort(keys, NKEYS, 0), "no memory");
        for (size_t i = 1; i < NKEYS; i++)
            EXPECT(keys[i - 1] < keys[i], "mask %zu: key %zu is out of order", m, i);
    }
}
END_TEST

struct keyed {
    uint32_t position, narrow;
    int64_t wide;
    uint64_t digest; /* of the rest */
};

/* In the last spread, most keys crowd together at every scale, which takes the deepest recursion.
 */
static int64_t draw_key(uint64_t *state, int spread)
{
    const uint64_t bits = scramble(++*state);
    const uint64_t keys[] = {bits, bits % 7 - 3, bits % 5000 - 100,
                             bits % 2 ? INT64_MAX : (uint64_t)INT64_MIN, bits >> draw(state, 64)};
    return (int64_t)keys[spread];
}

START_TEST(records_are_sorted_stably_by_either_kind_of_key)
{
    static struct keyed items[6000];
    const size_t counts[] = {0, 1, 2, 17, 300, COUNT_OF(items)};
    uint64_t state = 0;
    for (size_t turn = 0; turn < 10 * COUNT_OF(counts); turn++) {
        const size_t count = counts[turn / 10];
        const bool wide = turn % 2;
        for (uint32_t i = 0; i < count; i++) {
            const int64_t key = draw_key(&state, (int)(turn % 10 / 2));
            items[i] = (struct keyed){i, (uint32_t)key, key, scramble(i) + (uint64_t)key};
        }
        EXPECT(rdmai_sort_records(items, count,
                                  wide ? RECORD_KEY(struct keyed, wide)
                                       : RECORD_KEY(struct keyed, narrow)),
               "no memory");
        for (const struct keyed *item = items; item < items + count; item++) {
            EXPECT(item->digest == scramble(item->position) + (uint64_t)item->wide,
                   "a record is torn");
            if (item == items)
                continue;
            const int64_t before = wide ? item[-1].wide : item[-1].narrow,
                          own = wide ? item->wide : item->narrow;
            EXPECT(before < own || (before == own && item[-1].position < item->position),
                   "turn %zu is out of order at %td", turn, item - items);
        }
    }
}
END_TEST

GROUP("sort", SETUP_NOTHING, &the_radix_sort_is_stable_whichever_bits_vary,
      &records_are_sorted_stably_by_either_kind_of_key);

JOBS()
{
    plain("sort", "alone", "", QUICK);
}
