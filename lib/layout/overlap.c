#include "layout/overlap.h"

#include "util/sort.h"

/* The search for a common byte gives up after this many steps. Boxes need a few for each level. */
#define STEPS_MAX 1000

/* Up to this many accesses are compared in pairs. */
#define FEW 6

/* How often a group may be split again, and how many strides are tried for one split. */
#define DEPTH_MAX 8
#define PERIODS_MAX (3 * LAYOUT_LEVELS)

/* Comparing two bounds takes about as long as copying BYTES_PER_LOOK bytes, and comparing two
 * layouts as long as LOOKS_PER_TEST of those. */
#define BYTES_PER_LOOK 32
#define LOOKS_PER_TEST 32

/* The numbers that are a sum of one multiple of each stride, from 0 to count - 1 times. */
struct sums {
    size_t count;
    struct term {
        size_t count, stride;
        size_t largest; /* of the sums over this term and those before it */
    } terms[1 + 2 * LAYOUT_LEVELS];
};

/* Keeps the terms sorted by stride. */
static void add_levels(struct sums *sums, const struct layout *layout)
{
    for (size_t d = 0; layout && d < layout->levels; d++) {
        const struct term term = {layout->level[d].count, stride_length(layout->level[d].stride),
                                  0};
        if (term.count == 1)
            continue;
        size_t at = sums->count++;
        for (; at > 1 && sums->terms[at - 1].stride > term.stride; at--)
            sums->terms[at] = sums->terms[at - 1];
        sums->terms[at] = term;
    }
}

static void start_sums(struct sums *sums, size_t block)
{
    sums->count = 1;
    sums->terms[0] = (struct term){block, 1, block - 1};
}

/* Joins each term to the one before it if their sums have no gaps but those of the shorter stride.
 */
static void join_terms(struct sums *sums)
{
    struct term *last = sums->terms;
    for (size_t i = 1; i < sums->count; i++) {
        const struct term term = sums->terms[i];
        const size_t largest = last->largest + (term.count - 1) * term.stride;
        if (term.stride <= last->count * last->stride && term.stride % last->stride == 0)
            last->count += (term.count - 1) * (term.stride / last->stride);
        else
            *++last = term;
        last->largest = largest;
    }
    sums->count = (size_t)(last - sums->terms) + 1;
}

/* Whether `value`, which is at most `top->largest`, may be a sum of the terms up to `top`. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each term. */
static bool may_be_sum(const struct sums *sums, const struct term *top, size_t value, size_t *steps)
{
    if (top == sums->terms)
        return true;
    const size_t most = min_size(top->count - 1, value / top->stride);
    for (size_t times = (excess(value, top[-1].largest) + top->stride - 1) / top->stride;
         times <= most; times++) {
        if (++*steps > STEPS_MAX || may_be_sum(sums, top - 1, value - times * top->stride, steps))
            return true;
    }
    return false;
}

static size_t block_of(const struct access *access)
{
    return access->layout ? access->layout->block : access->end - access->start;
}

/* Count the bytes of `a` up from its lowest, and those of `b` down from its highest. The two share
 * a byte if the distance between those ends is the sum of an offset in each. */
bool rdmai_accesses_meet(const struct access *a, const struct access *b)
{
    if (a->start >= b->end || b->start >= a->end)
        return false;
    struct sums sums;
    size_t steps = 0;
    start_sums(&sums, block_of(a) + block_of(b) - 1);
    add_levels(&sums, a->layout);
    add_levels(&sums, b->layout);
    join_terms(&sums);
    return may_be_sum(&sums, &sums.terms[sums.count - 1], b->end - 1 - a->start, &steps);
}

bool rdmai_layout_is_nested(const struct layout *layout)
{
    struct sums sums;
    size_t extent = layout->block;
    start_sums(&sums, layout->block);
    add_levels(&sums, layout);
    for (const struct term *term = sums.terms + 1; term < sums.terms + sums.count; term++) {
        if (term->stride < extent)
            return false;
        extent += (term->count - 1) * term->stride;
    }
    return true;
}

struct access rdmai_layout_access(const struct layout *layout, const char *first)
{
    struct reach reach;
    rdmai_layout_measure(layout, SIZE_MAX, &reach);
    return (struct access){.start = (uintptr_t)first - reach.below,
                           .end = (uintptr_t)first + reach.above,
                           .layout = layout};
}

static bool starts_earlier(const void *a, const void *b)
{
    return ((const struct access *)a)->start < ((const struct access *)b)->start;
}

void rdmai_sort_accesses(struct access *all, size_t count)
{
    sort_items(all, count, sizeof *all, starts_earlier);
}

static bool is_undecided(const struct access *access)
{
    return access->overlaps && !*access->overlaps;
}

static void mark(const struct access *access)
{
    if (access->overlaps)
        *access->overlaps = true;
}

/* Goes by the bounds alone. The list is sorted. */
static void mark_ranges(const struct access *all, size_t count)
{
    uintptr_t reach = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].start < reach || (i + 1 < count && all[i + 1].start < all[i].end))
            mark(&all[i]);
        reach = max_size(reach, all[i].end);
    }
}

/* Compares all pairs whose bounds meet. False if that would take longer than a copy. */
static bool mark_pairs(const struct access *all, size_t count)
{
    size_t looks = count * FEW * LOOKS_PER_TEST;
    for (const struct access *a = all; a < all + count; a++)
        looks += (a->layout ? layout_total(a->layout) : a->end - a->start) / BYTES_PER_LOOK;
    for (const struct access *a = all; a < all + count; a++) {
        for (const struct access *b = a + 1; b < all + count && b->start < a->end; b++) {
            const bool matters = is_undecided(a) || is_undecided(b);
            looks = excess(looks, matters ? LOOKS_PER_TEST : 1);
            if (looks == 0)
                return false;
            if (matters && rdmai_accesses_meet(a, b)) {
                mark(a);
                mark(b);
            }
        }
    }
    return true;
}

/* The longest stride in the list that is shorter than `limit`, or 0. */
static size_t stride_below(const struct access *all, size_t count, size_t limit)
{
    size_t longest = 0;
    for (const struct access *access = all; access < all + count; access++) {
        for (size_t d = 0; access->layout && d < access->layout->levels; d++) {
            const size_t stride = stride_length(access->layout->level[d].stride);
            longest = stride < limit ? max_size(longest, stride) : longest;
        }
    }
    return longest;
}

static bool is_lower(const void *a, const void *b)
{
    return ((const struct access *)a)->low < ((const struct access *)b)->low;
}

/* Sets `low` and `high` to bounds of each access's distances from `origin`, modulo `period`, and
 * sorts by those. `high` may pass the period. False if an access may take the whole period. */
static bool project(struct access *all, size_t count, size_t period, size_t origin)
{
    for (struct access *access = all; access < all + count; access++) {
        size_t length = block_of(access);
        for (size_t d = 0; access->layout && d < access->layout->levels; d++) {
            const struct level level = access->layout->level[d];
            const size_t stride = stride_length(level.stride);
            length += stride % period == 0 ? 0 : (level.count - 1) * stride;
        }
        if (length >= period)
            return false;
        access->low = (access->start + period - origin) % period;
        access->high = access->low + length;
    }
    sort_items(all, count, sizeof *all, is_lower);
    return true;
}

/* The same with an origin that no access spans, so that no `high` passes the period. */
static bool project_from_gap(struct access *all, size_t count, size_t period)
{
    if (!project(all, count, period, 0))
        return false;
    size_t reach = 0;
    for (size_t i = 0; i < count; i++)
        reach = max_size(reach, excess(all[i].high, period));
    for (size_t i = 0; i < count; reach = max_size(reach, all[i++].high)) {
        if (all[i].low >= reach)
            return i == 0 || project(all, count, period, all[i].low);
    }
    return false;
}

/* How many accesses at the start of the list form a chain from `low` to `high`. */
static size_t chain_length(const struct access *all, size_t count)
{
    size_t length = 1;
    for (uintptr_t reach = all->high; length < count && all[length].low < reach; length++)
        reach = max_size(reach, all[length].high);
    return length;
}

/* Arranges a sorted list in several chains that share no byte, if it can: by address, or by address
 * modulo a stride. The latter separates the boxes of an array along one of its inner axes. */
static bool split(struct access *all, size_t count)
{
    for (struct access *access = all; access < all + count; access++) {
        access->low = access->start;
        access->high = access->end;
    }
    if (chain_length(all, count) < count)
        return true;
    size_t period = SIZE_MAX;
    for (int tries = 0; tries < PERIODS_MAX && (period = stride_below(all, count, period));
         tries++) {
        if (project_from_gap(all, count, period) && chain_length(all, count) < count)
            return true;
    }
    rdmai_sort_accesses(all, count);
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX deep. */
static void mark_group(struct access *all, size_t count, int depth)
{
    bool strided = false, undecided = false;
    for (size_t i = 0; i < count; i++) {
        strided |= all[i].layout != NULL;
        undecided |= is_undecided(&all[i]);
    }
    if (!undecided || count == 1)
        return;
    rdmai_sort_accesses(all, count);
    if (strided && count > FEW && depth < DEPTH_MAX && split(all, count)) {
        for (size_t length; count > 0; all += length, count -= length) {
            length = chain_length(all, count);
            mark_group(all, length, depth + 1);
        }
    } else if (!strided || !mark_pairs(all, count)) {
        mark_ranges(all, count);
    }
}

void rdmai_mark_overlaps(struct access *all, size_t count)
{
    mark_group(all, count, 0);
}
