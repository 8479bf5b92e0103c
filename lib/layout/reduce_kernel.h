/* What each operation does to two numbers. The host's loops and the kernels both use this code, and
 * its bits do not depend on the compiler or the processor. */
#ifndef RDMAI_LAYOUT_REDUCE_KERNEL_H
#define RDMAI_LAYOUT_REDUCE_KERNEL_H

#include "layout/kernel_bytes.h"

/* These equal rdma_op_t, which a kernel cannot include. */
enum { ARITH_COPY, ARITH_SUM, ARITH_PRODUCT, ARITH_MIN, ARITH_MAX, ARITH_AND, ARITH_OR, ARITH_XOR };

/* The arithmetic is unsigned, where overflow is defined. A narrower type takes the low bits. */
KERNEL_HELPER uint64_t reduce_integers(uint32_t op, uint64_t a, uint64_t b, int a_is_less)
{
    if (op == ARITH_MIN || op == ARITH_MAX)
        return (op == ARITH_MIN) == a_is_less ? a : b;
    if (op == ARITH_SUM || op == ARITH_PRODUCT)
        return op == ARITH_SUM ? a + b : a * b;
    return op == ARITH_AND ? a & b : op == ARITH_OR ? a | b : a ^ b;
}

#if KERNEL_DOUBLES

/* Defines reduce_doubles and multiply_complex_doubles, or the same for floats.
 *
 * - Which NaN a processor gives depends on the order of the operands, so any NaN becomes `nan`.
 * - A float's sum or product, rounded to a double first, rounds to the same float.
 * - Min and max compare the bits, which puts -0 below +0. A compiler could move a comparison of
 *   reals ahead of the test for NaN, where even a quiet NaN makes it trap. */
#define DEFINE_REAL_ARITHMETIC(real, word, nan)                                                    \
    struct complex_##real {                                                                        \
        real re, im;                                                                               \
    };                                                                                             \
                                                                                                   \
    KERNEL_HELPER real one_nan_##real(real result)                                                 \
    {                                                                                              \
        return IS_UNORDERED(result, result) ? real##_of(nan) : result;                             \
    }                                                                                              \
                                                                                                   \
    KERNEL_HELPER real reduce_##real##s(uint32_t op, real a, real b)                               \
    {                                                                                              \
        if (op == ARITH_SUM || op == ARITH_PRODUCT)                                                \
            return one_nan_##real((real)(op == ARITH_SUM ? (double)a + b : (double)a * b));        \
        if (IS_UNORDERED(a, b))                                                                    \
            return real##_of(nan);                                                                 \
        const word x = (word)bits_of_##real(a);                                                    \
        const word y = (word)bits_of_##real(b);                                                    \
        return ((x < y) != ((x & y) < 0)) == (op == ARITH_MIN) ? a : b;                            \
    }                                                                                              \
                                                                                                   \
    KERNEL_HELPER struct complex_##real multiply_complex_##real##s(struct complex_##real a,        \
                                                                   struct complex_##real b)        \
    {                                                                                              \
        UNFUSED const real terms[] = {(real)((double)a.re * b.re), (real)((double)a.im * b.im),    \
                                      (real)((double)a.re * b.im), (real)((double)a.im * b.re)};   \
        const struct complex_##real product = {                                                    \
            one_nan_##real((real)((double)terms[0] - terms[1])),                                   \
            one_nan_##real((real)((double)terms[2] + terms[3]))};                                  \
        return product;                                                                            \
    }

DEFINE_REAL_ARITHMETIC(float, int32_t, FLOAT_NAN)
DEFINE_REAL_ARITHMETIC(double, int64_t, DOUBLE_NAN)

/* A kernel learns the type when it runs, as a kind and a size. */
enum { NUMBER_UNSIGNED, NUMBER_SIGNED, NUMBER_REAL, NUMBER_COMPLEX };

KERNEL_HELPER uint64_t reduce_real_bits(uint32_t op, uint32_t size, uint64_t a, uint64_t b)
{
    return size == 8 ? bits_of_double(reduce_doubles(op, double_of(a), double_of(b)))
                     : bits_of_float(reduce_floats(op, float_of(a), float_of(b)));
}

/* Reduces two numbers of any type, given as their bits. A complex number has `size` bytes in each
 * half, and any other only in the low one. */
KERNEL_HELPER struct unit reduce_bits(uint32_t op, uint32_t kind, uint32_t size, struct unit a,
                                      struct unit b)
{
    struct unit result = {0, 0};
    if (kind == NUMBER_UNSIGNED) {
        result.low = reduce_integers(op, a.low, b.low, a.low < b.low);
    } else if (kind == NUMBER_SIGNED) {
        result.low =
            reduce_integers(op, a.low, b.low, with_sign(a.low, size) < with_sign(b.low, size));
    } else if (kind == NUMBER_REAL || op == ARITH_SUM) {
        result.low = reduce_real_bits(op, size, a.low, b.low);
        result.high = kind == NUMBER_REAL ? 0 : reduce_real_bits(op, size, a.high, b.high);
    } else if (size == 8) {
        const struct complex_double x = {double_of(a.low), double_of(a.high)};
        const struct complex_double y = {double_of(b.low), double_of(b.high)};
        const struct complex_double product = multiply_complex_doubles(x, y);
        result.low = bits_of_double(product.re);
        result.high = bits_of_double(product.im);
    } else {
        const struct complex_float x = {float_of(a.low), float_of(a.high)};
        const struct complex_float y = {float_of(b.low), float_of(b.high)};
        const struct complex_float product = multiply_complex_floats(x, y);
        result.low = bits_of_float(product.re);
        result.high = bits_of_float(product.im);
    }
    return result;
}

/* The number of `size` bytes at byte `at` of a unit, as reduce_bits takes it. */
KERNEL_HELPER struct unit number_in(struct unit unit, uint32_t at, uint32_t kind, uint32_t size)
{
    if (size == WIDEST_UNIT)
        return unit;
    const uint64_t bits = (at < 8 ? unit.low : unit.high) >> at % 8 * 8;
    const uint64_t mask = ~(uint64_t)0 >> (kind == NUMBER_COMPLEX ? 32 : 64 - 8 * size);
    const struct unit number = {bits & mask, kind == NUMBER_COMPLEX ? bits >> 32 : 0};
    return number;
}

/* Reduces two units of `unit_size` bytes, which hold numbers of `size` bytes, number by number. */
KERNEL_HELPER struct unit reduce_units(uint32_t op, uint32_t kind, uint32_t size,
                                       uint32_t unit_size, struct unit a, struct unit b)
{
    const uint32_t part = kind == NUMBER_COMPLEX ? size / 2 : size;
    struct unit result = {0, 0};
    for (uint32_t at = 0; at < unit_size; at += size) {
        const struct unit number =
            reduce_bits(op, kind, part, number_in(a, at, kind, size), number_in(b, at, kind, size));
        if (size == WIDEST_UNIT)
            return number;
        const uint64_t bits = (number.low | number.high << 32) & ~(uint64_t)0 >> (64 - 8 * size);
        result.low |= at < 8 ? bits << at * 8 : 0;
        result.high |= at < 8 ? 0 : bits << at % 8 * 8;
    }
    return result;
}

#endif

#endif
