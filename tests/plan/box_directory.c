/* The directory of box plans: it finds each overlap once, shares the boxes out evenly, and its work
 * grows about as the boxes and overlaps do. Work is counted, not timed. */
#include "plan/box/directory.h"
#include "support/harness.h"

#include <stdio.h>

/* ---- Scenes ---- */

/* The boxes of all processes, sources first. */
struct scene {
    rdma_boxes_t space; /* only its dimensions and periods */
    struct buffer boxes[2];
};

#define XYZ(...) ((const int64_t[RDMA_MAX_DIMS]){__VA_ARGS__})

/* Sources lie in array 0 and targets in array 1. The directory does not care where. */
static void add_box(struct scene *scene, bool is_target, const int64_t *first, const int64_t *count)
{
    rdma_box_t box = {.array = is_target};
    for (int d = 0; d < scene->space.ndims; d++) {
        box.first[d] = first[d];
        box.count[d] = (size_t)count[d];
        box.stride[d] = d ? box.stride[d - 1] * count[d - 1] : 1;
    }
    EXPECT(buffer_append(&scene->boxes[is_target], &box, sizeof box), "no memory");
}

static void add_block_with_ghosts(struct scene *scene, const int64_t *first, const int64_t *count)
{
    add_box(scene, false, first, count);
    add_box(scene, true, XYZ(first[0] - 1, first[1] - 1, first[2] - 1),
            XYZ(count[0] + 2, count[1] + 2, count[2] + 2));
}

/* The largest number whose power does not pass `n`. */
static int64_t root_of(int64_t n, int power)
{
    for (int64_t root = 1;; root++) {
        int64_t next = 1;
        for (int i = 0; i < power; i++)
            next *= root + 1;
        if (next > n)
            return root;
    }
}

/* Each of these makes about `n` sources, or `n` targets, or both. */

static void periodic_blocks(struct scene *scene, int64_t n)
{
    const int64_t k = root_of(n, 3);
    for (int d = 0; d < 3; d++)
        scene->space.period[d] = 4 * k;
    for (int64_t i = 0; i < k * k * k; i++)
        add_block_with_ghosts(scene, XYZ(i % k * 4 - 2, i / k % k * 4, i / k / k * 4 + 401),
                              XYZ(4, 4, 4));
}

/* Each level has half the size of the one before, and fills a corner of it. */
static void refined_blocks(struct scene *scene, int64_t n)
{
    const int64_t levels = 12, k = 2 * root_of(n / levels / 7 + 1, 3);
    for (int64_t size = 1; size < 1 << levels; size *= 2) {
        for (int64_t i = 0; i < k * k * k; i++) {
            const int64_t x = i % k, y = i / k % k, z = i / k / k;
            if (size == 1 || 2 * x >= k || 2 * y >= k || 2 * z >= k)
                add_block_with_ghosts(scene, XYZ(x * size, y * size, z * size),
                                      XYZ(size, size, size));
        }
    }
}

/* Boxes that share no grid: space is cut at seeded places, into parts of unequal numbers. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void cut_at_random(struct scene *scene, const int64_t *first, const int64_t *count, size_t n,
                          uint64_t *seed)
{
    int d = (int)draw(seed, 3);
    for (int other = 0; other < 3; other++)
        d = count[other] > 2 * count[d] ? other : d;
    if (n == 1 || count[d] == 1) {
        add_block_with_ghosts(scene, first, count);
        return;
    }
    int64_t part_first[3] = {first[0], first[1], first[2]};
    int64_t part_count[3] = {count[0], count[1], count[2]};
    const size_t nlower = 1 + (n - 1) / 4 + draw(seed, n / 2);
    part_count[d] = 1 + (int64_t)draw(seed, (size_t)count[d] / 2) + (count[d] - 1) / 4;
    cut_at_random(scene, part_first, part_count, nlower, seed);
    part_first[d] += part_count[d];
    part_count[d] = count[d] - part_count[d];
    cut_at_random(scene, part_first, part_count, n - nlower, seed);
}

static void irregular_blocks(struct scene *scene, int64_t n)
{
    const int64_t side = 16 * root_of(n, 3);
    cut_at_random(scene, XYZ(0, 0, 0), XYZ(side, side, side), (size_t)n, &(uint64_t){1});
}

static void pencils(struct scene *scene, int64_t n)
{
    const int64_t k = root_of(n / 4, 2);
    for (int64_t i = 0; i < k * k; i++) {
        add_box(scene, false, XYZ(0, i % k, i / k), XYZ(k, 1, 1));
        add_box(scene, true, XYZ(i / k, i % k, 0), XYZ(1, 1, k));
    }
}

static void slabs(struct scene *scene, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        add_box(scene, false, XYZ(0, 2 * i, 0), XYZ(9, 2, 9));
        add_box(scene, true, XYZ(0, 2 * i + 1, 0), XYZ(9, 2, 9));
    }
}

/* Rods along all three axes, which pass each other without touching. */
static void woven_rods(struct scene *scene, int64_t n)
{
    const int64_t k = root_of(n / 2, 2);
    for (int64_t i = 0; i < k * k; i++) {
        add_box(scene, false, XYZ(0, i % k * 2, i / k * 2), XYZ(2 * k, 1, 1));
        add_box(scene, false, XYZ(i % k * 2, 0, i / k * 2 + 1), XYZ(1, 2 * k, 1));
        add_box(scene, true, XYZ(i % k * 2 + 1, i / k * 2 + 1, 0), XYZ(1, 1, 2 * k));
    }
}

static void far_clusters(struct scene *scene, int64_t n)
{
    const int64_t k = root_of(n / 4, 2);
    const int64_t places[4] = {INT64_MIN + 1, -3, (int64_t)1 << 40, INT64_MAX - 2 * k};
    for (int c = 0; c < 4; c++) {
        for (int64_t i = 0; i < k * k; i++)
            add_block_with_ghosts(
                scene, XYZ(places[c] + i % k * 2, places[3 - c] + i / k * 2, places[c / 2]),
                XYZ(2, 2, 2));
    }
}

static void one_box_and_many(struct scene *scene, int64_t n, bool one_target)
{
    const int64_t k = root_of(n, 3);
    add_box(scene, one_target, XYZ(0, 0, 0), XYZ(2 * k, 2 * k, 2 * k));
    for (int64_t i = 0; i < k * k * k; i++)
        add_box(scene, !one_target, XYZ(i % k * 2, i / k % k * 2, i / k / k * 2), XYZ(2, 2, 2));
}

static void gather(struct scene *scene, int64_t n)
{
    one_box_and_many(scene, n, true);
}

static void scatter(struct scene *scene, int64_t n)
{
    one_box_and_many(scene, n, false);
}

static void broadcast(struct scene *scene, int64_t n)
{
    add_box(scene, false, XYZ(5, 5, 5), XYZ(2, 2, 2));
    for (int64_t i = 0; i < n; i++)
        add_box(scene, true, XYZ(5, 5, 5), XYZ(2, 2, 2));
}

static void six_dimensions(struct scene *scene, int64_t n)
{
    const int64_t k = root_of(n, 6) + 1;
    scene->space.ndims = 6;
    scene->space.period[3] = 2 * k;
    for (int64_t i = 0; i < n; i++) {
        int64_t first[RDMA_MAX_DIMS];
        for (int64_t d = 0, rest = i; d < 6; d++, rest /= k)
            first[d] = rest % k * 2;
        add_box(scene, false, first, XYZ(2, 2, 2, 2, 2, 2));
        first[0]++, first[3]++, first[5]--;
        add_box(scene, true, first, XYZ(2, 2, 2, 2, 2, 2));
    }
}

static const struct scene_kind {
    const char *name;
    void (*make)(struct scene *scene, int64_t n);
} scene_kinds[] = {{"periodic blocks", periodic_blocks},
                   {"refined blocks", refined_blocks},
                   {"pencils", pencils},
                   {"slabs", slabs},
                   {"woven rods", woven_rods},
                   {"far clusters", far_clusters},
                   {"gather", gather},
                   {"scatter", scatter},
                   {"broadcast", broadcast},
                   {"six dimensions", six_dimensions},
                   {"irregular blocks", irregular_blocks}};

/* ---- Lookups ---- */

struct lookup {
    struct scene scene;
    struct box_pattern pattern;
    struct directory_cost cost;
    int nowners; /* box i of each side belongs to pid i % nowners */
};

static size_t count_boxes(const struct scene *scene, bool is_target)
{
    return BUFFER_COUNT(&scene->boxes[is_target], rdma_box_t);
}

static const rdma_box_t *box_at(const struct scene *scene, bool is_target, size_t index)
{
    return &BUFFER_ITEMS(&scene->boxes[is_target], rdma_box_t)[index];
}

static rdma_status_t find(struct lookup *lookup, const rdma_boxes_t *boxes, int fanout)
{
    rdma_status_t own = rdmai_read_boxes(&ctx->job, boxes, &lookup->pattern);
    TRY(rdmai_find_overlaps(ctx, fanout, &own, &lookup->pattern, &lookup->cost));
    return own;
}

static struct lookup look_up(const struct scene_kind *kind, int64_t n, int nowners, int fanout)
{
    struct lookup lookup = {.scene.space.ndims = 3, .nowners = nowners};
    struct buffer own[2] = {{0}};
    snprintf(test_position, sizeof test_position, "%s of %d, fanout %d", kind->name, (int)n,
             fanout);
    kind->make(&lookup.scene, n);
    for (int side = 0; side < 2 && me < nowners; side++) {
        for (size_t i = (size_t)me; i < count_boxes(&lookup.scene, side); i += (size_t)nowners)
            EXPECT(buffer_append(&own[side], box_at(&lookup.scene, side, i), sizeof(rdma_box_t)),
                   "no memory");
    }
    rdma_boxes_t boxes = lookup.scene.space;
    boxes.narrays = 2;
    boxes.nsources = BUFFER_COUNT(&own[0], rdma_box_t);
    boxes.ntargets = BUFFER_COUNT(&own[1], rdma_box_t);
    boxes.sources = BUFFER_ITEMS(&own[0], rdma_box_t);
    boxes.targets = BUFFER_ITEMS(&own[1], rdma_box_t);
    OK(PUBLIC_CALL(ctx, find(&lookup, &boxes, fanout)));
    rdmai_buffer_free(&own[0]);
    rdmai_buffer_free(&own[1]);
    return lookup;
}

static void free_lookup(struct lookup *lookup)
{
    rdmai_buffer_free(&lookup->scene.boxes[0]);
    rdmai_buffer_free(&lookup->scene.boxes[1]);
    rdmai_buffer_free(&lookup->pattern.lengths);
    rdmai_buffer_free(&lookup->pattern.parts.bytes);
    rdmai_buffer_free(&lookup->pattern.overlaps);
}

/* How many separate overlaps two boxes have: one for each shift by periods that makes them meet. */
static size_t count_meetings(const rdma_boxes_t *space, const rdma_box_t *a, const rdma_box_t *b)
{
    size_t meetings = 1;
    for (int d = 0; d < space->ndims && meetings; d++) {
        const int64_t period = space->period[d], turns = period ? 2 : 0;
        const int64_t a_first = period ? a->first[d] % period : a->first[d];
        const int64_t b_first = period ? b->first[d] % period : b->first[d];
        size_t along = 0;
        for (int64_t shift = -turns * period, i = 0; i <= 2 * turns; i++, shift += period)
            along += a_first + shift <= b_first + (int64_t)(b->count[d] - 1) &&
                     b_first <= a_first + shift + (int64_t)(a->count[d] - 1);
        meetings *= along;
    }
    return meetings;
}

static size_t scene_index(const struct lookup *lookup, uint32_t index)
{
    const struct box_part *part = part_at(&lookup->pattern.parts, index);
    return part->box * (size_t)lookup->nowners + (size_t)part->pid;
}

static void compare_with_all_pairs(const struct lookup *lookup)
{
    const struct scene *scene = &lookup->scene;
    const size_t nsources = count_boxes(scene, false), ntargets = count_boxes(scene, true);
    const size_t nowners = (size_t)lookup->nowners;
    unsigned char *found = memset(must_allocate(nsources * ntargets), 0, nsources * ntargets);
    BUFFER_EACH (&lookup->pattern.overlaps, const uint64_t, pair)
        found[scene_index(lookup, high_index(*pair)) * nsources +
              scene_index(lookup, low_index(*pair))]++;
    for (size_t t = 0; t < ntargets; t++) {
        for (size_t s = 0; s < nsources; s++) {
            const size_t expected =
                t % nowners == (size_t)me || s % nowners == (size_t)me
                    ? count_meetings(&scene->space, box_at(scene, false, s), box_at(scene, true, t))
                    : 0;
            EXPECT(found[t * nsources + s] == expected,
                   "source %zu and target %zu have %zu overlaps, not %d", s, t, expected,
                   found[t * nsources + s]);
        }
    }
    free(found);
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->used == b->used && (a->used == 0 || memcmp(a->bytes, b->bytes, a->used) == 0);
}

START_TEST(each_overlap_is_found_once_however_many_levels_there_are)
{
    for (size_t i = 0; i < COUNT_OF(scene_kinds); i++) {
        struct lookup flat = look_up(&scene_kinds[i], 220, nprocs, SUBGROUPS_MAX);
        compare_with_all_pairs(&flat);
        struct lookup deep = look_up(&scene_kinds[i], 220, nprocs, 2 + (int)i % 2);
        EXPECT(same_bytes(&flat.pattern.parts.bytes, &deep.pattern.parts.bytes) &&
                   same_bytes(&flat.pattern.overlaps, &deep.pattern.overlaps),
               "the pattern depends on the levels");
        free_lookup(&flat);
        free_lookup(&deep);
    }
}
END_TEST

/* ---- Costs ---- */

enum { BOXES, OVERLAPS, HELD, STEPS, SAMPLED, COST_COUNT };

struct costs {
    double sum[COST_COUNT], most[COST_COUNT];
};

static struct costs costs_of(const struct scene_kind *kind, int64_t n, int nowners, int fanout)
{
    struct lookup lookup = look_up(kind, n, nowners, fanout);
    double own[COST_COUNT] = {[HELD] = (double)lookup.cost.held,
                              [STEPS] = (double)lookup.cost.steps,
                              [SAMPLED] = (double)lookup.cost.sampled};
    if (me == 0)
        own[BOXES] = (double)(count_boxes(&lookup.scene, false) + count_boxes(&lookup.scene, true));
    BUFFER_EACH (&lookup.pattern.overlaps, const uint64_t, pair)
        own[OVERLAPS] += part_at(&lookup.pattern.parts, high_index(*pair))->pid == me;
    free_lookup(&lookup);
    struct costs costs;
    MPI_Allreduce(own, costs.sum, COST_COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(own, costs.most, COST_COUNT, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (me == 0 && getenv("TEST_VERBOSE"))
        printf("%s: %.0f boxes, %.0f overlaps; at most %.0f sampled, %.0f of %.0f held, and %.0f "
               "of %.0f steps\n",
               test_position, costs.sum[BOXES], costs.sum[OVERLAPS], costs.most[SAMPLED],
               costs.most[HELD], costs.sum[HELD], costs.most[STEPS], costs.sum[STEPS]);
    return costs;
}

static void expect_even_shares(const struct costs *costs)
{
    const double boxes = costs->sum[BOXES];
    EXPECT(costs->most[SAMPLED] < boxes / 2, "a sample of %.0f among %.0f boxes",
           costs->most[SAMPLED], boxes);
    EXPECT(costs->sum[HELD] < 2.5 * boxes, "%.0f parts at the homes for %.0f boxes",
           costs->sum[HELD], boxes);
    EXPECT(costs->most[HELD] < 1.4 * costs->sum[HELD] / nprocs, "one home has %.0f of %.0f parts",
           costs->most[HELD], costs->sum[HELD]);
    EXPECT(costs->most[STEPS] < 2 * costs->sum[STEPS] / nprocs, "one home takes %.0f of %.0f steps",
           costs->most[STEPS], costs->sum[STEPS]);
}

static double steps_for_each(const struct costs *costs)
{
    return costs->sum[STEPS] / (costs->sum[BOXES] + costs->sum[OVERLAPS]);
}

/* With 16 times the boxes, trying all pairs would take 16 times the steps for each, and a search
 * that grows as n^1.5 would take 4 times. */
START_TEST(homes_get_even_shares_and_work_grows_near_linearly)
{
    const int64_t n = (int64_t)amount(6400, 100000);
    for (size_t i = 0; i < COUNT_OF(scene_kinds); i++) {
        const struct costs few = costs_of(&scene_kinds[i], n / 16, nprocs, SUBGROUPS_MAX);
        const struct costs many = costs_of(&scene_kinds[i], n, nprocs, SUBGROUPS_MAX);
        expect_even_shares(&many);
        EXPECT(steps_for_each(&many) < 2.5 * steps_for_each(&few),
               "the steps for each box and overlap grow from %.1f to %.1f", steps_for_each(&few),
               steps_for_each(&many));
    }
}
END_TEST

START_TEST(shares_are_even_over_several_levels_and_from_one_owner)
{
    for (size_t i = 0; i < COUNT_OF(scene_kinds); i++) {
        const struct costs costs = costs_of(&scene_kinds[i], 3000, 1, 2);
        expect_even_shares(&costs);
    }
}
END_TEST

/* This needs no processes: it cuts for the first level of a job of 1,000, whose subgroups have 31
 * or 32. */
START_TEST(cuts_share_boxes_evenly_among_the_most_subgroups)
{
    const struct pid_group group = {0, 1000, SUBGROUPS_MAX};
    struct lookup lookup = {.scene.space.ndims = 3};
    struct box_cut cuts[SUBGROUPS_MAX];
    size_t held[SUBGROUPS_MAX] = {0};
    if (me > 0)
        return;
    irregular_blocks(&lookup.scene, 4000);
    const size_t count = count_boxes(&lookup.scene, false);
    const rdma_boxes_t boxes = {
        .ndims = 3, .nsources = count, .sources = box_at(&lookup.scene, false, 0), .narrays = 1};
    OK(rdmai_read_boxes(&ctx->job, &boxes, &lookup.pattern));
    EXPECT(rdmai_choose_cuts(&group, &lookup.pattern.parts, cuts), "no memory");
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = rdmai_subgroups_of(&group, cuts, part_at(&lookup.pattern.parts, i));
        for (int subgroup = 0; subgroup < SUBGROUPS_MAX; subgroup++)
            held[subgroup] += bits >> subgroup & 1;
    }
    for (int subgroup = 0; subgroup < SUBGROUPS_MAX; subgroup++)
        EXPECT(held[subgroup] > count / SUBGROUPS_MAX / 2 &&
                   held[subgroup] < 2 * count / SUBGROUPS_MAX,
               "subgroup %d has %zu of %zu boxes", subgroup, held[subgroup], count);
    free_lookup(&lookup);
}
END_TEST

GROUP("box-directory", SETUP_CONTEXT, &each_overlap_is_found_once_however_many_levels_there_are,
      &homes_get_even_shares_and_work_grows_near_linearly,
      &shares_are_even_over_several_levels_and_from_one_owner,
      &cuts_share_boxes_evenly_among_the_most_subgroups);

JOBS()
{
    plain("box-directory", "5", "", QUICK);
}
