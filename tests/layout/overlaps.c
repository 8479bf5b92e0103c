/* The decisions on which layouts share a byte, against a count of the accesses to each byte. */
#include "layout/overlap.h"

#include "support/harness.h"

#include <stdio.h>

#define MEMORY (16 * KIB)
#define ACCESSES_MAX 40
#define AXES 4

static char memory[MEMORY];

struct sample {
    struct layout layout;
    char *first;
    bool marked;
};

/* An array with padding, somewhere in `memory`. */
struct array {
    size_t start, cell;
    size_t extent[AXES], stride[AXES];
};

static struct array draw_array(uint64_t *random)
{
    struct array array = {.start = draw(random, 100), .cell = 1 + draw(random, 3)};
    for (size_t axis = 0, stride = array.cell; axis < AXES; axis++) {
        array.extent[axis] = 1 + draw(random, 7);
        array.stride[axis] = stride;
        stride *= array.extent[axis] + (draw(random, 3) == 0);
    }
    return array;
}

/* A box with its axes in any order and direction, and joined where they can be. */
static struct sample draw_box(uint64_t *random, const struct array *array, size_t rarity)
{
    struct sample box = {{.block = array->cell}, memory + array->start, false};
    size_t order[AXES];
    shuffle(random, order, AXES);
    for (size_t d = 0; d < AXES; d++) {
        const size_t extent = array->extent[order[d]], stride = array->stride[order[d]];
        const bool whole = draw(random, rarity) == 0, flipped = draw(random, 3) == 0;
        const size_t low = whole ? 0 : draw(random, extent);
        const size_t count = whole ? extent : 1 + draw(random, extent - low) / rarity;
        box.first += (flipped ? low + count - 1 : low) * stride;
        rdmai_layout_append(&box.layout,
                            (struct level){count, flipped ? -(int64_t)stride : (int64_t)stride});
    }
    return box;
}

static struct sample draw_any(uint64_t *random)
{
    struct sample sample = {{.block = 1 + draw(random, 6), .levels = draw(random, 4)},
                            memory + MEMORY / 2 + draw(random, 400),
                            false};
    for (size_t d = 0; d < sample.layout.levels; d++)
        sample.layout.level[d] =
            (struct level){1 + draw(random, 6), (int64_t)draw(random, 401) - 200};
    return sample;
}

/* Sets `bit` for each byte. Gives all the bits that it has found there. */
static uint64_t visit(uint64_t *bits, const struct sample *sample, uint64_t bit)
{
    uint64_t found = 0;
    EACH_BLOCK (&sample->layout, walk) {
        uint64_t *at = &bits[sample->first + walk.offset - memory];
        for (size_t i = 0; i < sample->layout.block; i++) {
            found |= at[i];
            at[i] = bit ? at[i] | bit : 0;
        }
    }
    return found;
}

/* Gives a bit for each sample that meets another. */
static uint64_t check_pairs(struct sample *samples, const struct access *all, size_t count,
                            bool boxes)
{
    static uint64_t bits[MEMORY];
    uint64_t meeting = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t found = visit(bits, &samples[i], (uint64_t)1 << i);
        const bool nested = rdmai_layout_is_nested(&samples[i].layout);
        EXPECT(nested ? !(found >> i & 1) : !boxes, "%zu is wrongly judged", i);
        for (size_t j = 0; j < i; j++) {
            const bool meet = found >> j & 1;
            EXPECT(rdmai_accesses_meet(&all[i], &all[j]) == meet, "%zu and %zu", i, j);
            meeting |= (uint64_t)meet << i | (uint64_t)meet << j;
        }
    }
    for (size_t i = 0; i < count; i++)
        visit(bits, &samples[i], 0);
    return meeting;
}

START_TEST(overlaps_are_those_of_the_bytes)
{
    uint64_t random = number_from("TEST_SEED", 1);
    size_t seen[2] = {0};
    for (uint64_t trial = 0; trial < amount(1500, 200000); trial++) {
        const struct array array = draw_array(&random);
        const bool boxes = trial % 3 > 0;
        const size_t count = 2 + draw(&random, draw(&random, 2) ? 4 : ACCESSES_MAX - 1);
        struct sample samples[ACCESSES_MAX];
        struct access all[ACCESSES_MAX];
        snprintf(test_position, sizeof test_position, "trial %d", (int)trial);
        for (size_t i = 0; i < count; i++) {
            samples[i] = boxes ? draw_box(&random, &array, 1 + count / 2) : draw_any(&random);
            all[i] = rdmai_layout_access(&samples[i].layout, samples[i].first);
            all[i].layout = samples[i].layout.levels > 0 ? all[i].layout : NULL;
            all[i].overlaps = i % 4 == 3 ? NULL : &samples[i].marked;
        }
        const uint64_t meeting = check_pairs(samples, all, count, boxes);
        rdmai_mark_overlaps(all, count);
        for (size_t i = 0; i < count; i++) {
            const bool meets = i % 4 != 3 && meeting >> i & 1;
            EXPECT(samples[i].marked == meets || (!meets && count > 7), "%zu of %zu", i, count);
            seen[samples[i].marked] += count > 7 && i % 4 != 3;
        }
    }
    ck_assert(seen[false] > 1000 && seen[true] > 1000);
}
END_TEST

/* The boxes are so small that comparing them in pairs would be given up, and all be marked. */
START_TEST(a_grid_of_a_thousand_boxes_is_told_apart)
{
    enum { BOXES = 1024, SIDE = 2, PAD = 1 };
    static const size_t grids[][3] = {{1024, 1, 1}, {1, 1024, 1}, {32, 32, 1}, {16, 8, 8}};
    static struct sample boxes[BOXES + 1];
    static struct access all[BOXES + 1];
    static size_t order[BOXES];
    uint64_t random = 1;
    for (size_t trial = 0; trial < 4 * COUNT_OF(grids); trial++) {
        const size_t *grid = grids[trial / 4], twin = draw(&random, BOXES);
        const int64_t row = (int64_t)(grid[0] * SIDE + trial % 2 * PAD);
        const int64_t plane = row * (int64_t)grid[1] * SIDE;
        const size_t count = BOXES + trial / 2 % 2;
        char *base = memory + draw(&random, 1000);
        shuffle(&random, order, BOXES);
        for (size_t i = 0; i < count; i++) {
            const size_t at = order[i < BOXES ? i : twin];
            boxes[i] =
                (struct sample){{1, 3, {{SIDE, plane}, {SIDE, 1}, {SIDE, row}}},
                                base + SIDE * (at % grid[0] + at / grid[0] % grid[1] * (size_t)row +
                                               at / grid[0] / grid[1] * (size_t)plane),
                                false};
            all[i] = rdmai_layout_access(&boxes[i].layout, boxes[i].first);
            all[i].overlaps = &boxes[i].marked;
        }
        rdmai_mark_overlaps(all, count);
        for (size_t i = 0; i < count; i++)
            EXPECT(boxes[i].marked == (count > BOXES && (i == twin || i == BOXES)),
                   "box %zu in trial %zu", i, trial);
    }
}
END_TEST

GROUP("layout-overlaps", SETUP_NOTHING, &overlaps_are_those_of_the_bytes,
      &a_grid_of_a_thousand_boxes_is_told_apart);

JOBS()
{
    plain("layout-overlaps", "alone", "", QUICK);
}
