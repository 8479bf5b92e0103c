/* The table of exact sums: rdma_exact_dot beside the plain loop. */
#include "baselines/plain_dot.h"
#include "timing.h"

#include <stdlib.h>

enum { EXACT, PLAIN, VARIANTS, TO_PLAIN = VARIANTS };

static const char *const columns[] = {"exact", "plain", "to plain"};

static const struct row {
    const char *name;
    size_t count;
    int scales; /* each x is divided by one of this many powers of two */
} rows[] = {{"dot 2^14", 1 << 14, 1}, {"dot 2^23", 1 << 23, 1}, {"wide dot 2^14", 1 << 14, 200}};

/* The second half of the terms cancels the first, except for term 0, which each step sets to a
 * whole number. So the exact sum is known without a second way of computing it. */
struct vectors {
    size_t count;
    double *x, *y;
};

static double set_sum(const struct vectors *v, uint64_t serial)
{
    v->x[0] = (double)(serial % 4 + 1);
    v->y[0] = 1;
    return v->x[0];
}

static bool step_exactly(void *state, uint64_t serial)
{
    const struct vectors *v = state;
    const double expected = set_sum(v, serial);
    rdma_exact_t sum = {{0}};
    check(rdma_exact_dot(&sum, v->x, v->y, v->count));
    return rdma_exact_value(&sum) == expected;
}

/* The rounding errors of 2^23 terms of at most 1 add up to less than this tolerance. */
static bool step_plainly(void *state, uint64_t serial)
{
    const struct vectors *v = state;
    const double expected = set_sum(v, serial);
    return fabs(plain_dot(v->x, v->y, v->count) - expected) < 0.01;
}

static double between_minus_1_and_1(uint64_t seed)
{
    return (double)scramble(seed) * 0x1p-63 - 1;
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    const size_t count = row->count;
    struct vectors v = {count, allocate(count * sizeof *v.x), allocate(count * sizeof *v.y)};
    for (size_t i = 1; i < count / 2; i++) {
        const int scale = (int)(scramble(3 * i) % (uint64_t)row->scales);
        v.x[i] = ldexp(between_minus_1_and_1(3 * i + 1), -scale);
        v.y[i] = between_minus_1_and_1(3 * i + 2);
        v.x[count - i] = -v.x[i];
        v.y[count - i] = v.y[i];
    }
    const struct variant variants[VARIANTS] = {{columns[EXACT], step_exactly, &v},
                                               {columns[PLAIN], step_plainly, &v}};
    time_variants(bench, variants, VARIANTS, t);
    free(v.y);
    free(v.x);
    for (int i = 0; i < VARIANTS; i++)
        t[i] *= 1e3 / (double)count;
    t[TO_PLAIN] = t[EXACT] / t[PLAIN];
}

const struct table exact_table = {
    .name = "exact",
    .summary = "exact dot products beside the plain loop",
    .caption =
        "Nanoseconds a term of a dot product, which every process computes for itself. The "
        "factors\n"
        "are random, from -1 to 1. In the wide row, the terms also spread over 200 powers of two.\n"
        "  exact   rdma_exact_dot and rdma_exact_value\n"
        "  plain   sum += x[i] * y[i], at -O3 without fast-math\n"
        "In the ratio, lower is better.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 3,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = VARIANTS - PLAIN,
    .unit = "ns",
    ROWS(rows),
    .measure = measure,
};
