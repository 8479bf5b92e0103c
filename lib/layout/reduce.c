#include "layout/reduce.h"

#define NAME(constant) [constant] = #constant

const char *const rdmai_type_names[TYPE_COUNT] = {
    NAME(RDMA_TYPE_DOUBLE),        NAME(RDMA_TYPE_FLOAT),  NAME(RDMA_TYPE_INT32),
    NAME(RDMA_TYPE_INT64),         NAME(RDMA_TYPE_BYTE),   NAME(RDMA_TYPE_INT8),
    NAME(RDMA_TYPE_INT16),         NAME(RDMA_TYPE_UINT8),  NAME(RDMA_TYPE_UINT16),
    NAME(RDMA_TYPE_UINT32),        NAME(RDMA_TYPE_UINT64), NAME(RDMA_TYPE_COMPLEX_FLOAT),
    NAME(RDMA_TYPE_COMPLEX_DOUBLE)};

const char *const rdmai_op_names[OP_COUNT] = {
    NAME(RDMA_OP_COPY), NAME(RDMA_OP_SUM), NAME(RDMA_OP_PRODUCT), NAME(RDMA_OP_MIN),
    NAME(RDMA_OP_MAX),  NAME(RDMA_OP_AND), NAME(RDMA_OP_OR),      NAME(RDMA_OP_XOR)};

typedef void (*loop_t)(char *restrict to, const char *restrict from, size_t size);

/* Numbers are taken in runs of a constant length, which compilers vectorise even at -O2. */
#define RUN 64

/* Defines the loop `name`, which stores `result` of the numbers `a` and `b`. */
#define LOOP(name, number, result)                                                                 \
    static ALWAYS_INLINE void name##_run(char *restrict to, const char *restrict from,             \
                                         size_t size)                                              \
    {                                                                                              \
        for (size_t at = 0; at < size; at += sizeof(number)) {                                     \
            number a, b;                                                                           \
            memcpy(&a, to + at, sizeof a);                                                         \
            memcpy(&b, from + at, sizeof b);                                                       \
            a = result;                                                                            \
            memcpy(to + at, &a, sizeof a);                                                         \
        }                                                                                          \
    }                                                                                              \
    static void name(char *restrict to, const char *restrict from, size_t size)                    \
    {                                                                                              \
        for (; size >= RUN; to += RUN, from += RUN, size -= RUN)                                   \
            name##_run(to, from, RUN);                                                             \
        name##_run(to, from, size);                                                                \
    }

#define INTEGER_LOOP(number, op)                                                                   \
    LOOP(number##_##op, number,                                                                    \
         (number)combine_integers(RDMA_OP_##op, (uint64_t)a, (uint64_t)b, a < b))
#define REAL_LOOP(number, op) LOOP(number##_##op, number, combine_##number##s(RDMA_OP_##op, a, b))

/* Only the order of integers depends on their sign. */
#define INTEGER_LOOPS(bits)                                                                        \
    INTEGER_LOOP(uint##bits##_t, SUM)                                                              \
    INTEGER_LOOP(uint##bits##_t, PRODUCT)                                                          \
    INTEGER_LOOP(uint##bits##_t, MIN)                                                              \
    INTEGER_LOOP(uint##bits##_t, MAX)                                                              \
    INTEGER_LOOP(int##bits##_t, MIN) INTEGER_LOOP(int##bits##_t, MAX)

/* A volatile product is rounded, and cannot be fused with the sum that follows. */
#define REAL_LOOPS(number)                                                                         \
    REAL_LOOP(number, SUM)                                                                         \
    REAL_LOOP(number, PRODUCT)                                                                     \
    REAL_LOOP(number, MIN) REAL_LOOP(number, MAX) struct number##_pair {                           \
        number re, im;                                                                             \
    };                                                                                             \
    static struct number##_pair number##_pair_times(struct number##_pair a,                        \
                                                    struct number##_pair b)                        \
    {                                                                                              \
        volatile const number terms[] = {a.re * b.re, a.im * b.im, a.re * b.im, a.im * b.re};      \
        return (struct number##_pair){(number)one_nan(terms[0] - terms[1]),                        \
                                      (number)one_nan(terms[2] + terms[3])};                       \
    }                                                                                              \
    LOOP(complex_##number##_PRODUCT, struct number##_pair, number##_pair_times(a, b))

INTEGER_LOOPS(8)
INTEGER_LOOPS(16)
INTEGER_LOOPS(32)
INTEGER_LOOPS(64)
INTEGER_LOOP(uint8_t, AND)
INTEGER_LOOP(uint8_t, OR)
INTEGER_LOOP(uint8_t, XOR)
REAL_LOOPS(float)
REAL_LOOPS(double)

#define BITWISE [RDMA_OP_AND] = uint8_t_AND, uint8_t_OR, uint8_t_XOR
#define ARITHMETIC(wrapping, ordered)                                                              \
    [RDMA_OP_SUM] = wrapping##_SUM, wrapping##_PRODUCT, ordered##_MIN, ordered##_MAX

/* NULL where an operation does not suit a type. */
static const loop_t loops[TYPE_COUNT][OP_COUNT] = {
    [RDMA_TYPE_DOUBLE] = {ARITHMETIC(double, double)},
    [RDMA_TYPE_FLOAT] = {ARITHMETIC(float, float)},
    [RDMA_TYPE_BYTE] = {BITWISE},
    [RDMA_TYPE_INT8] = {ARITHMETIC(uint8_t, int8_t), BITWISE},
    [RDMA_TYPE_INT16] = {ARITHMETIC(uint16_t, int16_t), BITWISE},
    [RDMA_TYPE_INT32] = {ARITHMETIC(uint32_t, int32_t), BITWISE},
    [RDMA_TYPE_INT64] = {ARITHMETIC(uint64_t, int64_t), BITWISE},
    [RDMA_TYPE_UINT8] = {ARITHMETIC(uint8_t, uint8_t), BITWISE},
    [RDMA_TYPE_UINT16] = {ARITHMETIC(uint16_t, uint16_t), BITWISE},
    [RDMA_TYPE_UINT32] = {ARITHMETIC(uint32_t, uint32_t), BITWISE},
    [RDMA_TYPE_UINT64] = {ARITHMETIC(uint64_t, uint64_t), BITWISE},
    [RDMA_TYPE_COMPLEX_FLOAT] = {[RDMA_OP_SUM] = float_SUM, complex_float_PRODUCT},
    [RDMA_TYPE_COMPLEX_DOUBLE] = {[RDMA_OP_SUM] = double_SUM, complex_double_PRODUCT},
};

bool rdmai_op_suits(unsigned op, unsigned type)
{
    return type < TYPE_COUNT && op < OP_COUNT && (op == RDMA_OP_COPY || loops[type][op]);
}

void rdmai_accumulate(char *restrict to, const char *restrict from, size_t size, rdma_type_t type,
                      rdma_op_t op)
{
    loops[type][op](to, from, size);
}
