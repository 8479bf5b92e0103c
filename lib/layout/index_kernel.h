/* The kernel that packs or unpacks an index plan.
 *
 * Where the host scatters each list in turn, a thread here gathers all operands of one number, in
 * the same order. No two threads write the same bytes, so the bits are the host's. */
#ifndef RDMAI_LAYOUT_INDEX_KERNEL_H
#define RDMAI_LAYOUT_INDEX_KERNEL_H

#include "layout/kernel_bytes.h"

enum { PLACE_ARRAY, PLACE_OWN_BOX, PLACE_ENDPOINTS /* and on, by link */ };

struct spot {
    uint32_t place;
    uint32_t cell;
};

/* The spots from `sources` are folded into those from `targets`, which end at the next gather's. */
struct gather {
    uint32_t sources, targets;
};

enum { FOLD_COPY, FOLD_SUM, FOLD_PRODUCT, FOLD_MIN, FOLD_MAX, FOLD_AND, FOLD_OR, FOLD_XOR };
enum { FOLD_UNSIGNED, FOLD_SIGNED, FOLD_REAL, FOLD_COMPLEX };

/* The first three are also numbered as their places. */
enum { FOLD_ARRAY, FOLD_OWN_BOX, FOLD_BLOCK, FOLD_GATHERS, FOLD_SPOTS };
enum { FOLD_COUNT, FOLD_WIDTH, FOLD_SIZE, FOLD_ROW, FOLD_HEADING, FOLD_OP, FOLD_FAMILY };

#if KERNEL_DOUBLES

KERNEL_HELPER uint64_t fold_integers(uint64_t op, uint64_t a, uint64_t b, int a_is_less)
{
    if (op == FOLD_MIN || op == FOLD_MAX)
        return (op == FOLD_MIN) == a_is_less ? a : b;
    if (op == FOLD_SUM || op == FOLD_PRODUCT)
        return op == FOLD_SUM ? a + b : a * b;
    return op == FOLD_AND ? a & b : op == FOLD_OR ? a | b : a ^ b;
}

/* A float's sum or product, rounded to double first, rounds to the same float. */
KERNEL_HELPER uint64_t fold_reals(uint64_t op, uint32_t size, uint64_t a_bits, uint64_t b_bits)
{
    const double a = real_of(a_bits, size);
    const double b = real_of(b_bits, size);
    double result = op == FOLD_SUM ? a + b : a * b;
    if (op == FOLD_MIN || op == FOLD_MAX) {
        const int a_is_less = a == b ? a_bits > b_bits : a < b; /* only zeros tie and differ */
        result = is_nan(a) || (!is_nan(b) && (op == FOLD_MIN) == a_is_less) ? a : b;
    }
    return bits_of_real(is_nan(result) ? double_of(DOUBLE_NAN) : result, size);
}

/* A complex number has two parts of `size` bytes, and any other only the low one. */
KERNEL_HELPER struct widest_unit fold_pair(uint64_t op, uint64_t family, uint32_t size,
                                           struct widest_unit a, struct widest_unit b)
{
    struct widest_unit result = {0, 0};
    if (family == FOLD_UNSIGNED || family == FOLD_SIGNED) {
        const int less =
            family == FOLD_SIGNED ? with_sign(a.low, size) < with_sign(b.low, size) : a.low < b.low;
        result.low = fold_integers(op, a.low, b.low, less);
    } else if (family == FOLD_REAL || op == FOLD_SUM) {
        result.low = fold_reals(op, size, a.low, b.low);
        result.high = family == FOLD_REAL ? 0 : fold_reals(op, size, a.high, b.high);
    } else {
        const uint64_t sign = (uint64_t)1 << (8 * size - 1);
        result.low = fold_reals(FOLD_SUM, size, fold_reals(op, size, a.low, b.low),
                                fold_reals(op, size, a.high, b.high) ^ sign);
        result.high = fold_reals(FOLD_SUM, size, fold_reals(op, size, a.low, b.high),
                                 fold_reals(op, size, a.high, b.low));
    }
    return result;
}

KERNEL(halo_fold)
{
    const uint64_t op = VALUE(FOLD_OP);
    const uint64_t width = VALUE(FOLD_WIDTH);
    const uint32_t whole = (uint32_t)VALUE(FOLD_SIZE);
    const uint32_t size = VALUE(FOLD_FAMILY) == FOLD_COMPLEX ? whole / 2 : whole;
    FOR_EACH (i, VALUE(FOLD_COUNT) * width) {
        const uint64_t point = width == 1 ? i : quotient(i, width);
        const GLOBAL struct gather *gather = (const GLOBAL struct gather *)AT(
            FOLD_GATHERS, point * sizeof *gather, 2 * sizeof *gather);
        const uint32_t nsources = gather->targets - gather->sources;
        const uint32_t nspots = gather[1].sources - gather->sources;
        const GLOBAL struct spot *spots = (const GLOBAL struct spot *)AT(
            FOLD_SPOTS, gather->sources * sizeof *spots, nspots * sizeof *spots);
        struct widest_unit total = {0, 0};
        for (uint32_t k = 0; k < nspots; k++) {
            const uint32_t place = spots[k].place;
            uint64_t offset = (spots[k].cell * width + (i - point * width)) * whole;
            if (place >= PLACE_ENDPOINTS) {
                const uint64_t row = VALUE(FOLD_ROW) + 8 * (uint64_t)(place - PLACE_ENDPOINTS);
                offset += *(const GLOBAL uint64_t *)AT(FOLD_BLOCK, row, 8) + VALUE(FOLD_HEADING);
            }
            GLOBAL char *at =
                AT(place < PLACE_ENDPOINTS ? place : (uint32_t)FOLD_BLOCK, offset, whole);
            if (k >= nsources) {
                store_bits(at, size, total.low);
                if (size < whole)
                    store_bits(at + size, size, total.high);
            } else if (k == 0 || op != FOLD_COPY) {
                const struct widest_unit number = {load_bits(at, size),
                                                   size < whole ? load_bits(at + size, size) : 0};
                total = k == 0 ? number : fold_pair(op, VALUE(FOLD_FAMILY), size, total, number);
            }
        }
    }
}

#endif

#endif
