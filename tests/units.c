/* Parts of the library that need no other process. */
#include "harness.h"
#include "queue/batch.h"
#include "transport/shm/copier.h"

enum { SPANS = 24, SPACE = 60 };

static struct span *latest_at(struct span *spans, const uint64_t *ages, uintptr_t address)
{
    struct span *winner = NULL;
    for (size_t j = 0; j < SPANS; j++) {
        if (ages[j] && spans[j].start <= address && address < spans[j].end &&
            (!winner || ages[j] > ages[winner - spans]))
            winner = &spans[j];
    }
    return winner;
}

/* The fast paths trust every address of a hit, and are fast only if it is as long as it can be. */
static void expect_hit(struct address_map *map, struct span *spans, const uint64_t *ages,
                       uintptr_t address)
{
    struct span *winner = latest_at(spans, ages, address);
    EXPECT(rdmai_map_search(map, address) == winner, "the wrong span wins");
    const uintptr_t start = map->hit.start, end = start + map->hit.length;
    EXPECT(start <= address && address < end && latest_at(spans, ages, start) == winner &&
               latest_at(spans, ages, end - 1) == winner,
           "the hit is too long");
    EXPECT((start == 0 || latest_at(spans, ages, start - 1) != winner) &&
               (end == UINTPTR_MAX || latest_at(spans, ages, end) != winner),
           "the hit is too short");
}

static void compare_with_linear_search(uintptr_t base)
{
    struct address_map map = {0};
    struct span spans[SPANS];
    uint64_t ages[SPANS] = {0};
    uint64_t random = base;
    for (uint64_t turn = 1; turn < 4000; turn++) {
        const size_t i = draw(&random, SPANS);
        if (ages[i]) {
            rdmai_map_remove(&map, &spans[i]);
        } else {
            spans[i].start = base + draw(&random, SPACE);
            spans[i].end = spans[i].start + draw(&random, turn % 2 ? 4 : SPACE);
            EXPECT(rdmai_map_reserve(&map), "no memory");
            rdmai_map_add(&map, &spans[i]);
        }
        ages[i] = ages[i] ? 0 : turn;
        for (uintptr_t probe = 0; probe < 2 * SPACE - 2; probe++) {
            const uintptr_t address = base + (turn % 3 ? probe : draw(&random, 2 * SPACE - 2));
            EXPECT(map_find(&map, (void *)address) == latest_at(spans, ages, address), "turn %d",
                   (int)turn);
            expect_hit(&map, spans, ages, address);
        }
        EXPECT(map.spans == 0 || map.pieces.used > 0, "lookups stay in the tree");
    }
    EXPECT(!map_find(&map, (void *)UINTPTR_MAX), "a span has the last address");
    rdmai_map_free(&map);
}

START_TEST(the_address_map_matches_a_linear_search)
{
    compare_with_linear_search(0);
    compare_with_linear_search(UINTPTR_MAX / 2 - SPACE);
    compare_with_linear_search(UINTPTR_MAX - (2 * SPACE - 2));
}
END_TEST

static size_t height_of(const struct span *root, int order)
{
    return root ? 1 + max_size(height_of(root->node[order].child[0], order),
                               height_of(root->node[order].child[1], order))
                : 0;
}

/* A change visits one path in two trees, and must not touch the sorted pieces. */
static void expect_cheap_changes(const struct address_map *map)
{
    for (size_t level = 0; level < COUNT_OF(map->tree.roots); level++) {
        for (int order = 0; order < SPAN_ORDERS; order++)
            EXPECT(height_of(map->tree.roots[level][order], order) <= 60, "a tree is too high");
    }
    ck_assert_uint_eq(map->pieces.used, 0);
}

/* Span i starts `start` * i and ends `end` * i bytes after the first one does. */
static void pile_up(long start, long end, long length, size_t stride)
{
    enum { COUNT = 1 << 15, ORIGIN = 1 << 30 };
    struct address_map map = {0};
    struct span *spans = must_allocate(COUNT * sizeof *spans);
    for (long i = 0; i < COUNT; i++) {
        spans[i] = (struct span){.start = (uintptr_t)(ORIGIN + start * i),
                                 .end = (uintptr_t)(ORIGIN + length + end * i)};
        EXPECT(rdmai_map_reserve(&map), "no memory");
        rdmai_map_add(&map, &spans[i]);
        EXPECT(map_find(&map, (void *)spans[i].start) == &spans[i], "span %ld is hidden", i);
    }
    expect_cheap_changes(&map);
    for (size_t turn = 1, latest = COUNT - 1; turn < COUNT; turn++) {
        struct span *gone = &spans[turn * stride % COUNT];
        rdmai_map_remove(&map, gone);
        gone->start = 0;
        while (spans[latest].start == 0)
            latest--;
        EXPECT(map_find(&map, (void *)spans[latest].start) == &spans[latest], "turn %zu", turn);
        if (turn == COUNT / 2)
            expect_cheap_changes(&map);
    }
    rdmai_map_free(&map);
    free(spans);
}

START_TEST(no_arrangement_of_spans_makes_changes_dear)
{
    const size_t strides[] = {1, SIZE_MAX, 7919}; /* oldest first, latest first, scattered */
    for (size_t i = 0; i < COUNT_OF(strides); i++) {
        pile_up(16, 16, 8, strides[i]);
        pile_up(-16, -16, 8, strides[i]);
        pile_up(0, 0, 8, strides[i]);
        pile_up(-8, 8, 8, strides[i]);
        pile_up(8, -8, 1 << 20, strides[i]);
        pile_up(8, 8, 1 << 20, strides[i]);
    }
}
END_TEST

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
            size_t index = 0;
            const bool hit = region_cache_find(&slots.region_cache, address, &index);
            const struct region *region = rdmai_slots_lookup(&slots, address);
            EXPECT(!hit || (region && slot_index(region->slot) == index), "turn %zu", turn);
            hits += hit;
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

static bool read_either_way(struct batch_reader *reader, struct record *record)
{
    struct plain_run run = plain_run_from(reader);
    const bool plain = plain_read(&run, record);
    reader->at = run.at;
    return plain || rdmai_batch_read(reader, record);
}

START_TEST(a_damaged_batch_stays_in_bounds)
{
    struct slots slots = {.tag = 1};
    struct job job;
    char memory[100];
    ck_assert(!rdmai_slots_reserve(&slots, &slots.global, &job));
    rdmai_slots_summarise(&slots, rdmai_slots_add(&slots, &slots.global, memory, sizeof memory), 1);
    const uint64_t good[] = {record_word(RECORD_PUT, 0, 90, 10),     0,   0,
                             record_word(RECORD_LARGE_GET, 0, 0, 0), 100, 0};
    int refused = 0;
    for (size_t bit = 0; bit < 8 * sizeof good; bit++) {
        for (size_t length = 0; length <= sizeof good; length++) {
            char bytes[sizeof good];
            memcpy(bytes, good, sizeof good);
            ((unsigned char *)bytes)[bit / 8] ^= 1U << bit % 8;
            struct batch_reader reader = batch_open(&slots, bytes, length);
            for (struct record record; read_either_way(&reader, &record);) {
                EXPECT(is_message(record.kind) ||
                           fits((size_t)(record.bytes - memory), record.size, sizeof memory),
                       "region");
                EXPECT(record.kind != RECORD_PUT || record.payload + record.size <= bytes + length,
                       "payload");
            }
            refused += reader.damaged && length == sizeof good;
        }
    }
    ck_assert_int_gt(refused, 200);
    rdmai_slots_free(&slots);
}
END_TEST

/* Runs four periods on a pretend clock, and gives how many steps of the last one were pulled. The
 * step after a change of way is cheap, which must mislead nobody. */
static int pulled_steps(struct copier *copier, int64_t push, int64_t pull, size_t growth)
{
    int pulled = 0;
    int64_t now = copier->started + 100;
    bool last = copier->prefers_pull, pulls = last;
    for (unsigned step = 0; step < 4 * COPIER_PERIOD; step++) {
        const bool next = rdmai_copier_step(copier, now);
        copier->bytes += MIB + step * growth;
        now += pulls != last ? 1 : pulls ? pull : push;
        pulled += pulls && step >= 3 * COPIER_PERIOD;
        last = pulls;
        pulls = next;
    }
    return pulled;
}

START_TEST(the_copier_follows_the_faster_way)
{
    enum { TRIED = 3 };
    struct copier copier = {0};
    ck_assert_int_eq(pulled_steps(&copier, 100, 140, 0), TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 100, 97, 0), TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 140, 100, 8), TRIED); /* no two steps are alike */
    ck_assert_int_eq(pulled_steps(&copier, 140, 100, 0), COPIER_PERIOD - TRIED);
    ck_assert_int_eq(pulled_steps(&copier, 100, 140, 0), TRIED);
}
END_TEST

const struct group units_group = {
    "units",
    SETUP_NOTHING,
    {&the_address_map_matches_a_linear_search, &no_arrangement_of_spans_makes_changes_dear,
     &the_lookaside_never_outlives_its_answer, &a_slot_is_never_given_twice,
     &a_damaged_batch_stays_in_bounds, &the_copier_follows_the_faster_way}};
