/* What an accumulate or a reduction must give. */
#include "support/model.h"

#include <math.h>

enum family { SIGNED, UNSIGNED, BYTES, REAL, COMPLEX };

static const struct {
    size_t size;
    enum family family;
} types[] = {[RDMA_TYPE_DOUBLE] = {8, REAL},
             [RDMA_TYPE_FLOAT] = {4, REAL},
             [RDMA_TYPE_INT32] = {4, SIGNED},
             [RDMA_TYPE_INT64] = {8, SIGNED},
             [RDMA_TYPE_BYTE] = {1, BYTES},
             [RDMA_TYPE_INT8] = {1, SIGNED},
             [RDMA_TYPE_INT16] = {2, SIGNED},
             [RDMA_TYPE_UINT8] = {1, UNSIGNED},
             [RDMA_TYPE_UINT16] = {2, UNSIGNED},
             [RDMA_TYPE_UINT32] = {4, UNSIGNED},
             [RDMA_TYPE_UINT64] = {8, UNSIGNED},
             [RDMA_TYPE_COMPLEX_FLOAT] = {8, COMPLEX},
             [RDMA_TYPE_COMPLEX_DOUBLE] = {16, COMPLEX}};

size_t size_of_type(rdma_type_t type)
{
    return types[type].size;
}

bool suits(rdma_op_t op, rdma_type_t type)
{
    const enum family family = types[type].family;
    if (op == RDMA_OP_SUM || op == RDMA_OP_PRODUCT)
        return family != BYTES;
    if (op == RDMA_OP_MIN || op == RDMA_OP_MAX)
        return family != BYTES && family != COMPLEX;
    return op == RDMA_OP_COPY || family <= BYTES;
}

/* Signed integers are shifted to the top of a word for comparison. Assumes a little-endian host. */
static void combine_integer(char *to, const char *from, size_t size, bool is_signed, rdma_op_t op)
{
    uint64_t a = 0, b = 0;
    memcpy(&a, to, size);
    memcpy(&b, from, size);
    const size_t shift = 64 - 8 * size;
    const bool less = is_signed ? (int64_t)(a << shift) < (int64_t)(b << shift) : a < b;
    const uint64_t results[] = {
        [RDMA_OP_SUM] = a + b,        [RDMA_OP_PRODUCT] = a * b, [RDMA_OP_MIN] = less ? a : b,
        [RDMA_OP_MAX] = less ? b : a, [RDMA_OP_AND] = a & b,     [RDMA_OP_OR] = a | b,
        [RDMA_OP_XOR] = a ^ b};
    memcpy(to, &results[op], size);
}

#define DEFINE_COMBINE(name, real)                                                                 \
    static void name(char *to, const char *from, size_t size, rdma_op_t op)                        \
    {                                                                                              \
        real a[2] = {0}, b[2] = {0};                                                               \
        memcpy(a, to, size);                                                                       \
        memcpy(b, from, size);                                                                     \
        real result[2] = {a[0] + b[0], a[1] + b[1]};                                               \
        const bool less = a[0] < b[0] || (a[0] == b[0] && signbit(a[0]));                          \
        if (op == RDMA_OP_PRODUCT) {                                                               \
            result[0] = size == sizeof a ? a[0] * b[0] - a[1] * b[1] : a[0] * b[0];                \
            result[1] = a[0] * b[1] + a[1] * b[0];                                                 \
        } else if (op != RDMA_OP_SUM) {                                                            \
            result[0] = isunordered(a[0], b[0]) ? NAN : less == (op == RDMA_OP_MIN) ? a[0] : b[0]; \
        }                                                                                          \
        for (size_t i = 0; i < 2; i++)                                                             \
            result[i] = isnan(result[i]) ? NAN : result[i];                                        \
        memcpy(to, result, size);                                                                  \
    }

DEFINE_COMBINE(combine_floats, float)
DEFINE_COMBINE(combine_doubles, double)

void combine(char *to, const char *from, size_t size, rdma_type_t type, rdma_op_t op)
{
    const size_t step = types[type].size;
    for (size_t at = 0; at < size; at += step) {
        if (op == RDMA_OP_COPY)
            memcpy(to + at, from + at, step);
        else if (type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT)
            combine_floats(to + at, from + at, step, op);
        else if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
            combine_doubles(to + at, from + at, step, op);
        else
            combine_integer(to + at, from + at, step, types[type].family == SIGNED, op);
    }
}

static uint64_t integer_identity(size_t size, bool is_signed, rdma_op_t op)
{
    const uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;
    const uint64_t identities[RDMA_OP_XOR + 1] = {
        [RDMA_OP_PRODUCT] = 1, [RDMA_OP_MIN] = ~sign, [RDMA_OP_MAX] = sign, [RDMA_OP_AND] = ~0ULL};
    return identities[op];
}

void identity_of(char *to, size_t size, rdma_type_t type, rdma_op_t op)
{
    const float reals[RDMA_OP_XOR + 1] = {
        [RDMA_OP_PRODUCT] = 1, [RDMA_OP_MIN] = INFINITY, [RDMA_OP_MAX] = -INFINITY};
    const size_t step = types[type].size;
    const float floats[2] = {reals[op], 0};
    const double doubles[2] = {reals[op], 0};
    const uint64_t integer = integer_identity(min_size(step, 8), types[type].family == SIGNED, op);
    const void *identity = &integer;
    if (type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT)
        identity = floats;
    else if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
        identity = doubles;
    for (size_t at = 0; at < size; at += step)
        memcpy(to + at, identity, step);
}
