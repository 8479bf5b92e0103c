/* Loads and stores at any alignment, and reals as their bits, in the dialect of kernel.h. */
#ifndef RDMAI_LAYOUT_KERNEL_BYTES_H
#define RDMAI_LAYOUT_KERNEL_BYTES_H

#include "layout/kernel.h"

/* A host loop defines this first. A CPU takes any alignment and converts NaNs as we want, so its
 * loops leave out the tests that a GPU needs. */
#ifdef KERNEL_ON_CPU
#define IS_GPU 0
#define ANY_ADDRESS __attribute__((aligned(1), may_alias))
#else
#define IS_GPU 1
#define ANY_ADDRESS
#endif

typedef uint16_t ANY_ADDRESS bits16_t;
typedef uint32_t ANY_ADDRESS bits32_t;
typedef uint64_t ANY_ADDRESS bits64_t;

/* The most that one thread moves in one access. */
#define WIDEST_UNIT 16

struct __attribute__((aligned(WIDEST_UNIT))) widest_unit {
    uint64_t low, high;
};

/* The widest unit that divides `size`. */
#define UNIT_DIVIDING(size) (((size) | WIDEST_UNIT) & -((size) | WIDEST_UNIT))

KERNEL_HELPER int is_one_access(const GLOBAL char *address, uint32_t size)
{
    return !IS_GPU || (uint64_t)address % size == 0;
}

/* `size` is 1, 2, 4 or 8. */
KERNEL_HELPER uint64_t load_bits(const GLOBAL char *from, uint32_t size)
{
    if (size == 8 && is_one_access(from, 8))
        return *(const GLOBAL bits64_t *)from;
    if (size == 4 && is_one_access(from, 4))
        return *(const GLOBAL bits32_t *)from;
    if (size == 2 && is_one_access(from, 2))
        return *(const GLOBAL bits16_t *)from;
    uint64_t bits = 0;
    while (size-- > 0)
        bits = bits << 8 | (uint8_t)from[size];
    return bits;
}

KERNEL_HELPER void store_bits(GLOBAL char *to, uint32_t size, uint64_t bits)
{
    if (size == 8 && is_one_access(to, 8)) {
        *(GLOBAL bits64_t *)to = bits;
    } else if (size == 4 && is_one_access(to, 4)) {
        *(GLOBAL bits32_t *)to = (uint32_t)bits;
    } else if (size == 2 && is_one_access(to, 2)) {
        *(GLOBAL bits16_t *)to = (uint16_t)bits;
    } else {
        for (uint32_t i = 0; i < size; i++, bits >>= 8)
            to[i] = (char)bits;
    }
}

/* `size` is a power of two, up to WIDEST_UNIT. */
KERNEL_HELPER void move_unit(GLOBAL char *to, const GLOBAL char *from, uint32_t size)
{
    if (size < WIDEST_UNIT) {
        store_bits(to, size, load_bits(from, size));
    } else if (((uint64_t)to | (uint64_t)from) % WIDEST_UNIT == 0) {
        *(GLOBAL struct widest_unit *)to = *(const GLOBAL struct widest_unit *)from;
    } else {
        store_bits(to, 8, load_bits(from, 8));
        store_bits(to + 8, 8, load_bits(from + 8, 8));
    }
}

/* A GPU divides 32 bits several times faster than 64. */
KERNEL_HELPER uint64_t quotient(uint64_t a, uint64_t b)
{
    return (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

/* The signed integer of `size` bytes that has these bits. */
KERNEL_HELPER int64_t with_sign(uint64_t bits, uint32_t size)
{
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((bits ^ sign) - sign);
}

#if KERNEL_DOUBLES

#define DOUBLE_SIGN ((uint64_t)1 << 63)
#define DOUBLE_INFINITY ((uint64_t)0x7ff << 52)
#define DOUBLE_NAN ((uint64_t)0xfff << 51)
#define FLOAT_SIGN 0x80000000U
#define FLOAT_INFINITY 0x7f800000U
#define FLOAT_NAN 0x7fc00000U

union double_bits {
    uint64_t bits;
    double value;
};

union float_bits {
    uint32_t bits;
    float value;
};

KERNEL_HELPER double double_of(uint64_t bits)
{
    const union double_bits number = {bits};
    return number.value;
}

KERNEL_HELPER uint64_t bits_of_double(double value)
{
    union double_bits number;
    number.value = value;
    return number.bits;
}

KERNEL_HELPER float float_of(uint64_t bits)
{
    const union float_bits number = {(uint32_t)bits};
    return number.value;
}

KERNEL_HELPER uint32_t bits_of_float(float value)
{
    union float_bits number;
    number.value = value;
    return number.bits;
}

KERNEL_HELPER int is_nan(double value)
{
    return IS_UNORDERED(value, value);
}

/* These two convert a real of 4 or 8 bytes to a double, and back. A CPU's conversion keeps a NaN's
 * sign and leading payload. A GPU's may not, so there it is done on the bits. */
KERNEL_HELPER double real_of(uint64_t bits, uint32_t size)
{
    if (size == 8)
        return double_of(bits);
    if (IS_GPU && ((uint32_t)bits & ~FLOAT_SIGN) > FLOAT_INFINITY)
        return double_of((bits & FLOAT_SIGN) << 32 | DOUBLE_NAN | (bits & 0x7fffff) << 29);
    return (double)float_of(bits);
}

KERNEL_HELPER uint64_t bits_of_real(double value, uint32_t size)
{
    const uint64_t bits = bits_of_double(value);
    if (size == 8)
        return bits;
    if (IS_GPU && is_nan(value))
        return (bits >> 32 & FLOAT_SIGN) | FLOAT_NAN | (bits >> 29 & 0x7fffff);
    return bits_of_float((float)value);
}

#endif

#endif
