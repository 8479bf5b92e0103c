/* The radix sort. */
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

GROUP("sort", SETUP_NOTHING, &the_radix_sort_is_stable_whichever_bits_vary);

JOBS()
{
    plain("sort", "alone", "", QUICK);
}
