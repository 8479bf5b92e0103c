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

/* A unit is what one thread moves at a time: up to this many bytes, the most that one access takes.
 */
#define WIDEST_UNIT 16

/* A unit's bytes from its first on, and then zeros. */
struct unit {
    uint64_t low, high;
};

/* clang moves a struct member by member, however it is aligned. */
#if defined(__OPENCL_VERSION__)
typedef ulong2 bits128_t;
#elif defined(__clang__) && !defined(__NVCC__)
typedef uint64_t bits128_t __attribute__((ext_vector_type(2)));
#else
typedef struct __attribute__((aligned(WIDEST_UNIT))) {
    uint64_t x, y;
} bits128_t;
#endif

/* The stand-in driver defines this first, to count the accesses of each size. */
#ifndef NOTE_ACCESS
#define NOTE_ACCESS(is_store, size) (void)0
#endif
#define LOAD_AS(type, from) (NOTE_ACCESS(0, sizeof(type)), *(const GLOBAL type *)(from))
#define STORE_AS(type, to, bits) (NOTE_ACCESS(1, sizeof(type)), *(GLOBAL type *)(to) = (bits))

/* The widest access that divides `size`. */
#define UNIT_DIVIDING(size) (((size) | WIDEST_UNIT) & -((size) | WIDEST_UNIT))

KERNEL_HELPER int is_one_access(const GLOBAL char *address, uint32_t size)
{
    return !IS_GPU || (uint64_t)address % size == 0;
}

/* `size` is 1, 2, 4 or 8. */
KERNEL_HELPER uint64_t load_bits(const GLOBAL char *from, uint32_t size)
{
    if (size == 8 && is_one_access(from, 8))
        return LOAD_AS(bits64_t, from);
    if (size == 4 && is_one_access(from, 4))
        return LOAD_AS(bits32_t, from);
    if (size == 2 && is_one_access(from, 2))
        return LOAD_AS(bits16_t, from);
    uint64_t bits = 0;
    while (size-- > 0)
        bits = bits << 8 | LOAD_AS(uint8_t, from + size);
    return bits;
}

KERNEL_HELPER void store_bits(GLOBAL char *to, uint32_t size, uint64_t bits)
{
    if (size == 8 && is_one_access(to, 8)) {
        STORE_AS(bits64_t, to, bits);
    } else if (size == 4 && is_one_access(to, 4)) {
        STORE_AS(bits32_t, to, (uint32_t)bits);
    } else if (size == 2 && is_one_access(to, 2)) {
        STORE_AS(bits16_t, to, (uint16_t)bits);
    } else {
        for (uint32_t i = 0; i < size; i++, bits >>= 8)
            STORE_AS(uint8_t, to + i, (uint8_t)bits);
    }
}

/* These two take a unit of any size from 1 on, in the widest accesses that its address allows. */
KERNEL_HELPER struct unit load_unit(const GLOBAL char *from, uint32_t size)
{
    const uint32_t word = UNIT_DIVIDING((uint32_t)(uint64_t)from | size);
    struct unit unit = {0, 0};
    if (word == WIDEST_UNIT) {
        const bits128_t bits = LOAD_AS(bits128_t, from);
        unit.low = bits.x;
        unit.high = bits.y;
    } else if (word == 8) {
        unit.low = LOAD_AS(bits64_t, from);
        unit.high = size > 8 ? LOAD_AS(bits64_t, from + 8) : 0;
    } else if (word == 4) {
        const uint64_t first = LOAD_AS(bits32_t, from);
        const uint64_t second = size > 4 ? LOAD_AS(bits32_t, from + 4) : 0;
        const uint64_t third = size > 8 ? LOAD_AS(bits32_t, from + 8) : 0;
        const uint64_t fourth = size > 12 ? LOAD_AS(bits32_t, from + 12) : 0;
        unit.low = first | second << 32;
        unit.high = third | fourth << 32;
    } else {
        while (size > 0) {
            size -= word;
            unit.high = unit.high << 8 * word | unit.low >> (64 - 8 * word);
            unit.low = unit.low << 8 * word |
                       (word == 2 ? LOAD_AS(bits16_t, from + size) : LOAD_AS(uint8_t, from + size));
        }
    }
    return unit;
}

KERNEL_HELPER void store_unit(GLOBAL char *to, uint32_t size, struct unit unit)
{
    const uint32_t word = UNIT_DIVIDING((uint32_t)(uint64_t)to | size);
    if (word == WIDEST_UNIT) {
        bits128_t bits;
        bits.x = unit.low;
        bits.y = unit.high;
        STORE_AS(bits128_t, to, bits);
    } else if (word == 8) {
        STORE_AS(bits64_t, to, unit.low);
        if (size > 8)
            STORE_AS(bits64_t, to + 8, unit.high);
    } else {
        for (uint32_t at = 0; at < size; at += word) {
            if (word == 4)
                STORE_AS(bits32_t, to + at, (uint32_t)unit.low);
            else if (word == 2)
                STORE_AS(bits16_t, to + at, (uint16_t)unit.low);
            else
                STORE_AS(uint8_t, to + at, (uint8_t)unit.low);
            unit.low = unit.low >> 8 * word | unit.high << (64 - 8 * word);
            unit.high >>= 8 * word;
        }
    }
}

KERNEL_HELPER void move_unit(GLOBAL char *to, const GLOBAL char *from, uint32_t size)
{
    store_unit(to, size, load_unit(from, size));
}

/* A copy is cut into units where its destination is aligned, so that all stores but the first and
 * the last are of the widest kind. If the source is aligned otherwise, a thread needs several
 * loads, which the cache then serves. Narrow stores would each go on to the memory, or over the
 * bus. */
struct unit_place {
    uint64_t start; /* in the copy */
    uint32_t size;  /* 0 past its end */
};

KERNEL_HELPER uint64_t count_units(uint64_t destination, uint64_t size)
{
    return (destination % WIDEST_UNIT + size + WIDEST_UNIT - 1) / WIDEST_UNIT;
}

KERNEL_HELPER struct unit_place place_of_unit(uint64_t destination, uint64_t size, uint64_t index)
{
    const uint64_t boundary = (index + 1) * WIDEST_UNIT - destination % WIDEST_UNIT;
    const uint64_t start = index == 0 ? 0 : boundary - WIDEST_UNIT;
    const uint64_t end = boundary < size ? boundary : size;
    const struct unit_place place = {start, start < end ? (uint32_t)(end - start) : 0};
    return place;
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
