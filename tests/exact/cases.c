#include "cases.h"

#include "exact/exact.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define TINY 0x1p-1074
#define ULP_OF_MAX 0x1p971

/* Each lies one off the alignment that vectors would like. */
static _Alignas(64) double x_room[CASE_TERMS_MAX + 1], y_room[CASE_TERMS_MAX + 3];
static double *const x = x_room + 1, *const y = y_room + 3;

rdma_status_t add_terms(rdma_exact_t *sum, const double *a, const double *b, size_t count)
{
    return b ? rdma_exact_dot(sum, a, b, count) : rdma_exact_add(sum, a, count);
}

bool are_equal(const rdma_exact_t *a, const rdma_exact_t *b)
{
    char packed[2][EXACT_PACKED_MAX];
    const size_t size = rdmai_exact_pack(a, packed[0]);
    return rdmai_exact_pack(b, packed[1]) == size && memcmp(packed[0], packed[1], size) == 0;
}

void expect_reference(const struct sum_case *sample, const rdma_exact_t *sum, const char *how)
{
    EXPECT(are_equal(sum, &sample->reference), "%s, %s: %a is not exactly %a", sample->name, how,
           rdma_exact_value(sum), rdma_exact_value(&sample->reference));
}

static struct sum_case make_case(const char *kind, uint64_t number, size_t count, bool is_dot)
{
    struct sum_case sample = {.count = count, .x = x, .y = is_dot ? y : NULL};
    snprintf(sample.name, sizeof sample.name, "%s %llu (%s of %zu)", kind,
             (unsigned long long)number, is_dot ? "dot" : "sum", count);
    for (size_t i = 0; i < count; i++)
        OK(add_terms(&sample.reference, x + i, is_dot ? y + i : NULL, 1));
    return sample;
}

/* A sum of up to four terms. It is a dot product if it has a first factor. */
static const struct known_sum {
    double value;
    double x[4], y[4];
} known_sums[] = {
    /* Cancellation, and zeros. */
    {1, {1e300, 1, -1e300}, {0}},
    {TINY, {DBL_MAX, TINY, -DBL_MAX}, {0}},
    {-0x1p-60, {1, -0x1p-60, -1}, {0}},
    {0, {-1, 1}, {0}},
    {0, {-0.0, -0.0, -0.0, -0.0}, {0}},
    /* Ties, and the least that breaks them. */
    {1, {1, 0x1p-53}, {0}},
    {1 + 0x1p-51, {1 + 0x1p-52, 0x1p-53}, {0}},
    {1 + 0x1p-52, {1, 0x1p-53, TINY}, {0}},
    {1 + 0x1p-52, {1, 0x1p-53, 0x1p-64}, {0}},
    {1 + 0x1p-52, {1 + 0x1p-52, 0x1p-53, -TINY}, {0}},
    {-1, {-1, 0x1p-54}, {0}},
    {-1 + 0x1p-53, {-1, 0x1p-54, TINY}, {0}},
    /* Subnormals. */
    {3 * TINY, {TINY, TINY, TINY}, {0}},
    {DBL_MIN - TINY, {DBL_MIN, -TINY}, {0}},
    {2 * DBL_MIN, {DBL_MIN, DBL_MIN, TINY}, {0}},
    {2 * DBL_MIN + 4 * TINY, {DBL_MIN, DBL_MIN, 3 * TINY}, {0}},
    /* Only the final rounding overflows. */
    {DBL_MAX, {DBL_MAX, DBL_MAX, -DBL_MAX}, {0}},
    {DBL_MAX, {DBL_MAX, ULP_OF_MAX / 2, -TINY}, {0}},
    {INFINITY, {DBL_MAX, ULP_OF_MAX / 2}, {0}},
    {-INFINITY, {-DBL_MAX, -DBL_MAX, -DBL_MAX}, {0}},
    /* Terms that are not finite. */
    {INFINITY, {INFINITY, -DBL_MAX, -DBL_MAX, INFINITY}, {0}},
    {-INFINITY, {1, -INFINITY}, {0}},
    {NAN, {INFINITY, -INFINITY}, {0}},
    {NAN, {1, -__builtin_nan("0x123")}, {0}},
    {NAN, {INFINITY, __builtin_nans("1")}, {0}},
    /* Each product is rounded. Fused, the first sum would be 2^-60. */
    {0, {1 + 0x1p-30, -1 - 0x1p-29}, {1 + 0x1p-30, 1}},
    {1.5 + 0x1p-51, {1 + 0x1p-52}, {1.5}},
    {2 * TINY, {3 * TINY, TINY}, {0.5, 0.5}},
    {0x1p-74, {TINY}, {0x1p1000}},
    {0, {-1e-200}, {1e-200}},
    {INFINITY, {1e200, -1e154}, {1e200, 1e154}},
    {NAN, {1e200, -1e200}, {1e200, 1e200}},
    {NAN, {0}, {INFINITY}},
};

/* Spread among zeros, the terms meet the vector loops. */
static void known_case(size_t number, size_t gap, void (*check)(const struct sum_case *))
{
    const struct known_sum *known = &known_sums[number];
    const size_t count = COUNT_OF(known->x) * gap;
    memset(x, 0, count * sizeof *x);
    memset(y, 0, count * sizeof *y);
    for (size_t i = 0; i < COUNT_OF(known->x); i++) {
        memcpy(x + i * gap, known->x + i, sizeof *x);
        y[i * gap] = known->y[i];
    }
    const struct sum_case sample = make_case("known sum", number, count, known->y[0] != 0);
    const double value = rdma_exact_value(&sample.reference);
    EXPECT(bits_of(value) == bits_of(known->value), "%s is %a, not %a", sample.name, value,
           known->value);
    check(&sample);
}

/* Its exponent field is one of `spread` from `lowest` on. Often, most bits are 0 or most are 1. */
static double draw_double(uint64_t *state, size_t lowest, size_t spread)
{
    const uint64_t all = ((uint64_t)1 << 52) - 1;
    const uint64_t fractions[] = {draw(state, all), draw(state, all), draw(state, 4),
                                  all - draw(state, 4)};
    const uint64_t fraction = fractions[draw(state, COUNT_OF(fractions))];
    const uint64_t exponent = min_size(lowest + draw(state, spread), 2046);
    const uint64_t bits = (uint64_t)draw(state, 2) << 63 | exponent << 52 | fraction;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

enum kind { NARROW, WIDER, WIDEST, LOWEST, HIGHEST, EQUAL, RISING, CANCELLING, SPARSE, SPOILT };

static const char *const kind_names[] = {"narrow", "wider",  "widest",     "lowest", "highest",
                                         "equal",  "rising", "cancelling", "sparse", "spoilt"};

static void draw_terms(uint64_t *state, enum kind kind, size_t count)
{
    static const double spoilers[] = {INFINITY, -INFINITY, NAN};
    const size_t spread = kind == WIDEST ? 2047 : 1 + draw(state, kind == WIDER ? 1200 : 120);
    const size_t lowest = kind == LOWEST || kind == RISING ? 0
                          : kind == HIGHEST                ? 2047 - spread - draw(state, 2) * 3
                                                           : draw(state, 2048 - spread);
    for (size_t i = 0; i < count; i++) {
        x[i] = draw_double(state, lowest + (kind == RISING ? 1900 * i / count : 0), spread);
        y[i] = draw_double(state, 1022, 1);
        if (kind == SPARSE && draw(state, 300) > 0)
            x[i] = copysign(0, x[i]);
        if (kind == SPOILT && draw(state, count) < 2)
            x[i] = spoilers[draw(state, COUNT_OF(spoilers))];
        if ((kind == EQUAL && i > 0) || (kind == CANCELLING && i > count / 2)) {
            x[i] = kind == EQUAL ? x[0] : -x[count - i];
            y[i] = kind == EQUAL ? y[0] : y[count - i];
        }
    }
}

void each_case(uint64_t rounds, void (*check)(const struct sum_case *))
{
    for (size_t number = 0; number < COUNT_OF(known_sums); number++) {
        known_case(number, 1, check);
        known_case(number, 37, check);
    }
    for (uint64_t round = 0; round < rounds; round++) {
        for (enum kind kind = 0; kind < COUNT_OF(kind_names); kind++) {
            const uint64_t seed = 1000000 * number_from("TEST_SEED", 0) + round;
            uint64_t state = scramble(seed) + kind;
            const size_t count = 1 + draw(&state, round / 2 % 4 ? 150 : CASE_TERMS_MAX);
            draw_terms(&state, kind, count);
            const struct sum_case sample = make_case(kind_names[kind], seed, count, round % 2);
            check(&sample);
        }
    }
}

static unsigned control_word(void)
{
#ifdef __x86_64__
    return _mm_getcsr();
#elif defined(__aarch64__)
    uint64_t word;
    __asm__ volatile("mrs %0, fpcr" : "=r"(word));
    return (unsigned)word;
#else
    return (unsigned)fegetround();
#endif
}

/* As in a program that was linked with -ffast-math. */
static void flush_subnormals(void)
{
#ifdef __x86_64__
    _mm_setcsr(control_word() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)control_word() | 1 << 24));
#endif
}

void in_each_float_state(void (*work)(const void *), const void *argument)
{
    static const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < COUNT_OF(roundings) + 3; i++) {
        feclearexcept(FE_ALL_EXCEPT);
        if (i < COUNT_OF(roundings))
            fesetround(roundings[i]);
        else if (i == COUNT_OF(roundings))
            flush_subnormals();
        else if (i == COUNT_OF(roundings) + 1)
            feenableexcept(FE_ALL_EXCEPT);
        const unsigned before = control_word();
        work(argument);
        const bool is_kept = control_word() == before && !fetestexcept(FE_ALL_EXCEPT);
        fesetenv(FE_DFL_ENV);
        EXPECT(is_kept, "floating-point state %zu has changed", i);
    }
}
