/* What the halo kernels share, in the dialect of layout/kernel.h: access at any alignment, and
 * numbers as their bits. */
#ifndef RDMAI_LAYOUT_KERNEL_BYTES_H
#define RDMAI_LAYOUT_KERNEL_BYTES_H

#include "layout/kernel.h"

/* The most that one thread moves in one access. */
#define WIDEST_UNIT 16

struct __attribute__((aligned(WIDEST_UNIT))) widest_unit {
    uint64_t low, high;
};

KERNEL_HELPER uint64_t load_bits(const GLOBAL char *from, uint32_t size)
{
    if (size == 8 && (uint64_t)from % 8 == 0)
        return *(const GLOBAL uint64_t *)from;
    if (size == 4 && (uint64_t)from % 4 == 0)
        return *(const GLOBAL uint32_t *)from;
    if (size == 2 && (uint64_t)from % 2 == 0)
        return *(const GLOBAL uint16_t *)from;
    uint64_t bits = 0;
    while (size-- > 0)
        bits = bits << 8 | (uint8_t)from[size];
    return bits;
}

KERNEL_HELPER void store_bits(GLOBAL char *to, uint32_t size, uint64_t bits)
{
    if (size == 8 && (uint64_t)to % 8 == 0) {
        *(GLOBAL uint64_t *)to = bits;
    } else if (size == 4 && (uint64_t)to % 4 == 0) {
        *(GLOBAL uint32_t *)to = (uint32_t)bits;
    } else if (size == 2 && (uint64_t)to % 2 == 0) {
        *(GLOBAL uint16_t *)to = (uint16_t)bits;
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

KERNEL_HELPER int is_nan(double value)
{
    return (bits_of_double(value) & ~DOUBLE_SIGN) > DOUBLE_INFINITY;
}

/* A real of 4 or 8 bytes as a double, and back. A CPU's conversion keeps a NaN's sign and leading
 * payload, where a GPU's may not. */
KERNEL_HELPER double real_of(uint64_t bits, uint32_t size)
{
    const union float_bits number = {(uint32_t)bits};
    if (size == 8)
        return double_of(bits);
    if ((number.bits & ~FLOAT_SIGN) > FLOAT_INFINITY)
        return double_of((bits & FLOAT_SIGN) << 32 | DOUBLE_NAN | (bits & 0x7fffff) << 29);
    return (double)number.value;
}

KERNEL_HELPER uint64_t bits_of_real(double value, uint32_t size)
{
    const uint64_t bits = bits_of_double(value);
    union float_bits number;
    if (size == 8)
        return bits;
    if (is_nan(value))
        return (bits >> 32 & FLOAT_SIGN) | FLOAT_NAN | (bits >> 29 & 0x7fffff);
    number.value = (float)value;
    return number.bits;
}

#endif

#endif
