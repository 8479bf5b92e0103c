/* The table of regions and its cache never give a stale answer. */
#include "memory/slots.h"

#include "support/harness.h"

START_TEST(the_lookaside_never_outlives_its_answer)
{
    enum { REGIONS = 80 };
    struct slots slots = {.tag = 1};
    struct region *regions[REGIONS] = {0};
    struct job job;
    uint64_t random = 1;
    size_t hits = 0;
    rdmai_region_cache_open(&slots.region_cache);
    for (size_t turn = 0; turn < 20000; turn++) {
        const size_t space = (size_t)1 << (turn < 10000 ? 12 : 36), i = draw(&random, REGIONS);
        if (regions[i])
            rdmai_slots_remove(&slots, regions[i]);
        EXPECT(!rdmai_slots_reserve(&slots, &slots.global, &job), "no memory");
        regions[i] = regions[i]
                         ? NULL
                         : rdmai_slots_add(&slots, &slots.global, (void *)draw(&random, space),
                                           draw(&random, space >> draw(&random, 10)));
        for (int probe = 0; probe < 30; probe++) {
            const void *address = (void *)draw(&random, 2 * space);
            const struct cached_range *hit = region_cache_find(&slots.region_cache, address);
            const size_t index = hit ? hit->index : 0;
            const struct region *region = rdmai_slots_lookup(&slots, address);
            EXPECT(!hit || (region && slot_index(region->slot) == index), "turn %zu", turn);
            hits += hit != NULL;
        }
    }
    ck_assert_uint_gt(hits, 50000);
    rdmai_slots_free(&slots);
}
END_TEST

START_TEST(a_slot_is_never_given_twice)
{
    struct slots slots = {.tag = 1};
    struct job job;
    rdma_slot_t first = 0;
    for (long turn = 0; turn < 2L << SLOT_GENERATION_BITS; turn++) {
        EXPECT(!rdmai_slots_reserve(&slots, &slots.local, &job), "no memory");
        struct region *region = rdmai_slots_add(&slots, &slots.local, &job, 1);
        EXPECT(!region_of(&slots.local, first), "a stale slot works again at turn %ld", turn);
        first = first ? first : region->slot;
        rdmai_slots_remove(&slots, region);
    }
    rdmai_slots_free(&slots);
}
END_TEST

GROUP("region-table", SETUP_NOTHING, &the_lookaside_never_outlives_its_answer,
      &a_slot_is_never_given_twice);

JOBS()
{
    plain("region-table", "alone", "", QUICK);
}
