/* The map from addresses to regions gives the right answers, and stays cheap to change. */
#include "util/address_map.h"

#include "support/harness.h"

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

GROUP("address-map", SETUP_NOTHING, &the_address_map_matches_a_linear_search,
      &no_arrangement_of_spans_makes_changes_dear);

JOBS()
{
    plain("address-map", "alone", "", QUICK);
}
