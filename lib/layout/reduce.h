/* The types and operations of <rdma.h>, and arithmetic whose bits do not depend on the compiler. */
#ifndef RDMAI_LAYOUT_REDUCE_H
#define RDMAI_LAYOUT_REDUCE_H

#include "util/common.h"
#include "util/float_env.h"

#include <math.h>

#define TYPE_COUNT (RDMA_TYPE_COMPLEX_DOUBLE + 1)
#define OP_COUNT (RDMA_OP_XOR + 1)

/* An rdma_type_t and an rdma_op_t, as they travel. All zeros is a plain copy. */
struct arithmetic {
    uint32_t type;
    uint32_t op;
};

extern const char *const rdmai_type_names[TYPE_COUNT];
extern const char *const rdmai_op_names[OP_COUNT];

/* False also if either is out of range. */
bool rdmai_op_suits(unsigned op, unsigned type);

/* Sets each number of `to` to `op` of it and the one of `from`. `op` suits `type` and is not a
 * copy; `size` is in bytes. Neither side need be aligned. */
void rdmai_accumulate(char *restrict to, const char *restrict from, size_t size, rdma_type_t type,
                      rdma_op_t op);

static ALWAYS_INLINE size_t type_size(rdma_type_t type)
{
    switch (type) {
    case RDMA_TYPE_BYTE:
    case RDMA_TYPE_INT8:
    case RDMA_TYPE_UINT8:
        return 1;
    case RDMA_TYPE_INT16:
    case RDMA_TYPE_UINT16:
        return 2;
    case RDMA_TYPE_FLOAT:
    case RDMA_TYPE_INT32:
    case RDMA_TYPE_UINT32:
        return 4;
    case RDMA_TYPE_COMPLEX_DOUBLE:
        return 16;
    default:
        return 8;
    }
}

/* Which NaN a CPU gives depends on how the compiler orders the operands. */
static ALWAYS_INLINE double one_nan(double result)
{
    return UNLIKELY(isnan(result)) ? (double)NAN : result;
}

/* Compares the bits, which puts -0 below +0. A compiler may move a comparison of reals ahead of the
 * test for NaN, where even a quiet one makes it trap. Equal numbers give either answer. */
static ALWAYS_INLINE bool is_below(double a, double b)
{
    int64_t x, y;
    memcpy(&x, &a, sizeof x);
    memcpy(&y, &b, sizeof y);
    return (x < y) != ((x & y) < 0);
}

static ALWAYS_INLINE double combine_doubles(rdma_op_t op, double a, double b)
{
    if (op == RDMA_OP_SUM || op == RDMA_OP_PRODUCT)
        return one_nan(op == RDMA_OP_SUM ? a + b : a * b);
    if (UNLIKELY(isunordered(a, b)))
        return (double)NAN;
    return is_below(a, b) == (op == RDMA_OP_MIN) ? a : b;
}

/* A sum or product, rounded to double first, rounds to the same float. An extreme is not narrowed,
 * as that traps for a subnormal. */
static ALWAYS_INLINE float combine_floats(rdma_op_t op, float a, float b)
{
    if (op == RDMA_OP_SUM || op == RDMA_OP_PRODUCT)
        return (float)combine_doubles(op, a, b);
    if (UNLIKELY(isunordered(a, b)))
        return NAN;
    return is_below(a, b) == (op == RDMA_OP_MIN) ? a : b;
}

/* Unsigned, where overflow is defined. The low bits serve the narrower types. */
static ALWAYS_INLINE uint64_t combine_integers(rdma_op_t op, uint64_t a, uint64_t b, bool a_is_less)
{
    switch (op) {
    case RDMA_OP_SUM:
        return a + b;
    case RDMA_OP_PRODUCT:
        return a * b;
    case RDMA_OP_MIN:
        return a_is_less ? a : b;
    case RDMA_OP_MAX:
        return a_is_less ? b : a;
    case RDMA_OP_AND:
        return a & b;
    case RDMA_OP_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

#endif
