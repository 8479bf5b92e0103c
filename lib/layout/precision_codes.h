/* The arithmetic of fixed point, which the host and the kernels share so that their bits agree.
 *
 * Codes run from -top to top. The one that is left over, -top - 1, stands for NaN. */
#ifndef RDMAI_LAYOUT_PRECISION_CODES_H
#define RDMAI_LAYOUT_PRECISION_CODES_H

#include "layout/kernel_bytes.h"

#if KERNEL_DOUBLES

#define SCALE_MIN 0x1p-126       /* the least normal float */
#define SCALE_MAX 0x1.fffffep127 /* the largest finite one */

KERNEL_HELPER int top_code(uint64_t code_size)
{
    return code_size == 1 ? 127 : 32767;
}

KERNEL_HELPER double magnitude_of(double value)
{
    return double_of(bits_of_double(value) & ~DOUBLE_SIGN);
}

/* A cell's own scale, from the largest of SCALE_MIN and its magnitudes. */
KERNEL_HELPER double scale_for(double largest)
{
    if (largest >= SCALE_MAX)
        return SCALE_MAX;
    const uint64_t bits = bits_of_real(largest, 4); /* the next float up has the next pattern */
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

#endif

#endif
