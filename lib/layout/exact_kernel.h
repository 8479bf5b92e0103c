/* A double as a part of a long integer, and the kernel that sums doubles exactly in that form.
 *
 * Every finite double is a whole multiple of 2^-1074. An exact sum is an integer in that unit,
 * written in base 2^32. Each digit is an int64_t, so that it can take many terms before its excess
 * is carried to the next one. A *position* counts bits from the lowest of digit 0. */
#ifndef RDMAI_LAYOUT_EXACT_KERNEL_H
#define RDMAI_LAYOUT_EXACT_KERNEL_H

#include "layout/kernel_bytes.h"

#define DIGIT_BITS 32
#define EXACT_DIGITS 68 /* the 2098 bits that a double can have, and 62 for the number of terms */

#define FRACTION_BITS 52
#define FRACTION_MASK (((uint64_t)1 << FRACTION_BITS) - 1)
#define NOT_FINITE 0x7ff /* the exponent of infinities and NaNs */

/* Which infinities a sum has met. A NaN counts as both, since that has the same result. */
enum { MET_PLUS_INFINITY = 1, MET_MINUS_INFINITY = 2, MET_NAN = 3 };

/* What a term adds to one digit and to the next. Neither exceeds 2^52 in magnitude. */
struct digit_pair {
    uint32_t digit;
    int64_t low, high;
};

KERNEL_HELPER uint32_t exponent_of(uint64_t bits)
{
    return (uint32_t)(bits >> FRACTION_BITS) & NOT_FINITE;
}

KERNEL_HELPER uint32_t infinities_of(uint64_t not_finite)
{
    if (not_finite & FRACTION_MASK)
        return MET_NAN;
    return not_finite >> 63 ? MET_MINUS_INFINITY : MET_PLUS_INFINITY;
}

/* `value` is at most 2^53 in magnitude. */
KERNEL_HELPER struct digit_pair pair_at(int64_t value, uint32_t position)
{
    const uint32_t shift = position % DIGIT_BITS;
    const struct digit_pair pair = {position / DIGIT_BITS, (uint32_t)value << shift,
                                    value >> (DIGIT_BITS - shift)};
    return pair;
}

KERNEL_HELPER struct digit_pair pair_of(uint64_t finite)
{
    const uint32_t exponent = exponent_of(finite);
    const uint32_t is_normal = exponent != 0;
    const int64_t size = (int64_t)((finite & FRACTION_MASK) | (uint64_t)is_normal << FRACTION_BITS);
    const int64_t sign = (int64_t)finite >> 63;
    return pair_at((size ^ sign) - sign, exponent - is_normal);
}

/* The kernel adds to a table with a row for each digit, and two more that count the infinities.
 * Each column is a sum of its own, so that few threads meet at one address. */
#define EXACT_ROWS (EXACT_DIGITS + 2)
#define EXACT_COLUMNS 128
#define LANE_TERMS_MAX 1024 /* more could overflow a digit */

enum { EXACT_X, EXACT_Y, EXACT_TABLE, EXACT_BUFFERS };
enum { EXACT_COUNT, EXACT_LANES, EXACT_IS_DOT };

#if KERNEL_DOUBLES && KERNEL_ATOMICS && !defined(KERNEL_ON_CPU)

/* The digits that a thread keeps in registers. They follow its largest term so far, and take every
 * term that is at least 2^-128 of that. Smaller terms go straight to the table. */
#define WINDOW_DIGITS 7

struct digit_window {
    uint32_t first;
    uint32_t infinities;
    int64_t digit[WINDOW_DIGITS];
};

KERNEL_HELPER void add_to_row(GLOBAL int64_t *column, uint32_t row, int64_t value)
{
    if (value != 0)
        ATOMIC_ADD(column + (uint64_t)row * EXACT_COLUMNS, value);
}

/* Carries as it goes, so that the table gets nothing above 2^32. */
KERNEL_HELPER void empty_window(struct digit_window *window, GLOBAL int64_t *column)
{
    int64_t carry = 0;
    for (uint32_t i = 0; i < WINDOW_DIGITS; i++) {
        const int64_t whole = window->digit[i] + carry;
        const int64_t kept = (int32_t)whole;
        add_to_row(column, window->first + i, kept);
        carry = (whole - kept) >> DIGIT_BITS;
        window->digit[i] = 0;
    }
    add_to_row(column, window->first + WINDOW_DIGITS, carry);
}

KERNEL_HELPER void add_to_window(struct digit_window *window, GLOBAL int64_t *column, uint64_t term)
{
    if (exponent_of(term) == NOT_FINITE) {
        window->infinities |= infinities_of(term);
        return;
    }
    const struct digit_pair pair = pair_of(term);
    if (pair.digit < window->first) {
        add_to_row(column, pair.digit, pair.low);
        add_to_row(column, pair.digit + 1, (uint32_t)pair.high);
        add_to_row(column, pair.digit + 2, pair.high >> DIGIT_BITS);
        return;
    }
    if (pair.digit + 1 >= window->first + WINDOW_DIGITS) {
        empty_window(window, column);
        window->first = pair.digit + 3 - WINDOW_DIGITS; /* which leaves a digit for larger terms */
    }
    const uint32_t at = pair.digit - window->first;
    for (uint32_t i = 0; i + 1 < WINDOW_DIGITS; i++) {
        window->digit[i] += i == at ? pair.low : 0;
        window->digit[i + 1] += i == at ? pair.high : 0;
    }
}

/* A thread loads this many terms before it adds them, so that the loads overlap. */
#define TERMS_AT_ONCE 4

/* Lane l takes terms l, l + lanes, and so on, so neighbouring threads read neighbouring terms. The
 * arrays are aligned. */
KERNEL(exact_sum)
{
    const uint64_t count = VALUE(EXACT_COUNT);
    const uint64_t lanes = VALUE(EXACT_LANES);
    FOR_EACH (lane, lanes) {
        const GLOBAL double *x = (const GLOBAL double *)AT(EXACT_X, 0, 8 * count);
        const GLOBAL double *y = (const GLOBAL double *)AT(EXACT_Y, 0, 8 * count);
        GLOBAL int64_t *column =
            (GLOBAL int64_t *)AT(EXACT_TABLE, 0, (uint64_t)8 * EXACT_ROWS * EXACT_COLUMNS) +
            lane % EXACT_COLUMNS;
        struct digit_window window = {0, 0, {0}};
        for (uint64_t next = lane; next < count;) {
            double a[TERMS_AT_ONCE], b[TERMS_AT_ONCE];
            for (uint32_t i = 0; i < TERMS_AT_ONCE; i++, next += lanes) {
                a[i] = next < count ? x[next] : 0;
                b[i] = next < count && VALUE(EXACT_IS_DOT) ? y[next] : 0;
            }
            for (uint32_t i = 0; i < TERMS_AT_ONCE && VALUE(EXACT_IS_DOT); i++)
                a[i] *= b[i];
            /* The terms move down, as an array with a variable index could not be in registers. */
            for (uint32_t i = 0; i < TERMS_AT_ONCE; i++) {
                add_to_window(&window, column, bits_of_double(a[0]));
                for (uint32_t j = 1; j < TERMS_AT_ONCE; j++)
                    a[j - 1] = a[j];
            }
        }
        empty_window(&window, column);
        add_to_row(column, EXACT_DIGITS, window.infinities & MET_PLUS_INFINITY);
        add_to_row(column, EXACT_DIGITS + 1, window.infinities & MET_MINUS_INFINITY);
    }
}

#endif

#endif
