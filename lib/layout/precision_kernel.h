/* Converts reals to and from the precision at which they travel. The host and the kernels both use
 * this code, so their bits agree.
 *
 * Fixed-point codes run from -top to top. The one that is left over, -top - 1, stands for NaN. */
#ifndef RDMAI_LAYOUT_PRECISION_KERNEL_H
#define RDMAI_LAYOUT_PRECISION_KERNEL_H

#include "layout/kernel_bytes.h"

/* An item is the least that can be packed by itself: a byte if nothing is converted, a whole cell
 * if each cell has its own scale, and else one real. */
struct precision {
    uint64_t size, packed_size; /* of an item */
    uint64_t scale;     /* a double's bits; 0 if each item starts with its own, as a float */
    uint32_t real_size; /* 4 or 8, or 0 if nothing is converted */
    uint32_t code_size; /* of a packed real: 1 or 2 in fixed point, or 4 as a float */
};

#if KERNEL_DOUBLES

#define SCALE_MIN 0x1p-126       /* the least normal float */
#define SCALE_MAX 0x1.fffffep127 /* the largest finite one */

KERNEL_HELPER double load_real(const GLOBAL char *from, uint32_t size)
{
    return real_of(load_bits(from, size), size);
}

KERNEL_HELPER void store_real(GLOBAL char *to, uint32_t size, double value)
{
    store_bits(to, size, bits_of_real(value, size));
}

KERNEL_HELPER int top_code(uint64_t code_size)
{
    return code_size == 1 ? 127 : 32767;
}

KERNEL_HELPER double magnitude_of(double value)
{
    return double_of(bits_of_double(value) & ~DOUBLE_SIGN);
}

/* Rounds the largest of SCALE_MIN and a cell's magnitudes up to a finite float. */
KERNEL_HELPER double scale_for(double largest)
{
    if (largest >= SCALE_MAX)
        return SCALE_MAX;
    const uint64_t bits = bits_of_real(largest, 4); /* the next float up has these bits plus 1 */
    return real_of(bits + (real_of(bits, 4) < largest), 4);
}

KERNEL_HELPER int to_code(double fraction, int top)
{
    if (is_nan(fraction))
        return -top - 1;
    if (magnitude_of(fraction) >= 1)
        return fraction < 0 ? -top : top;
    const double scaled = fraction * top;
    return (int)(scaled + (fraction < 0 ? -0.5 : 0.5));
}

KERNEL_HELPER double from_code(int code, int top, double scale)
{
    return code < -top ? double_of(DOUBLE_NAN) : (double)code / top * scale;
}

/* Packs the reals in `size` bytes: one item, or any number of items that share a scale. */
KERNEL_HELPER void encode_reals(GLOBAL char *packed, const GLOBAL char *reals, uint64_t size,
                                uint32_t real_size, uint32_t code_size, double scale)
{
    if (code_size < 4 && scale == 0) {
        double largest = SCALE_MIN;
        for (uint64_t at = 0; at < size; at += real_size) {
            const double magnitude = magnitude_of(load_real(reals + at, real_size));
            largest = magnitude > largest ? magnitude : largest;
        }
        scale = scale_for(largest);
        store_real(packed, 4, scale);
        packed += 4;
    }
    for (uint64_t at = 0; at < size; at += real_size, packed += code_size) {
        const double value = load_real(reals + at, real_size);
        if (code_size == 4)
            store_real(packed, 4, value);
        else
            store_bits(packed, code_size, (uint64_t)to_code(value / scale, top_code(code_size)));
    }
}

KERNEL_HELPER void decode_reals(GLOBAL char *reals, const GLOBAL char *packed, uint64_t size,
                                uint32_t real_size, uint32_t code_size, double scale)
{
    if (code_size < 4 && scale == 0) {
        scale = load_real(packed, 4);
        packed += 4;
    }
    for (uint64_t at = 0; at < size; at += real_size, packed += code_size) {
        const uint64_t code = load_bits(packed, code_size);
        store_real(reals + at, real_size,
                   code_size == 4
                       ? real_of(code, 4)
                       : from_code((int)with_sign(code, code_size), top_code(code_size), scale));
    }
}

#endif

#endif
