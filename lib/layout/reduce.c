#include "layout/reduce.h"

#include "layout/reduce_kernel.h"

#define SAME(op) ((int)ARITH_##op == (int)RDMA_OP_##op)
_Static_assert(SAME(COPY) && SAME(SUM) && SAME(PRODUCT) && SAME(MIN) && SAME(MAX) && SAME(AND) &&
                   SAME(OR) && SAME(XOR),
               "the kernels number the operations as rdma.h does");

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

/* The loops for one operation on one type. */
struct reduce_loops {
    void (*contiguous)(char *restrict to, const char *restrict from, size_t size);
    copy_loop_t boxes;
    indexed_loop_t indexed;
    void (*scattered)(struct scattered *list);
};

/* Numbers are taken in runs of so many bytes. Compilers vectorise a loop of constant length even
 * at -O2. */
#define RUN 64
#define SHORT_RUN 16

#define ON_EACH_CELL(loop, size)                                                                   \
    EACH_INDEX (list, item)                                                                        \
    loop(to + item->at[written] * (size), from + item->at[!written] * (size), size)

#define ON_EACH_BLOCK(loop, size)                                                                  \
    for (ptrdiff_t j = 0; j < (ptrdiff_t)to_columns.count; j++) {                                  \
        ptrdiff_t out = j * to_columns.stride, in = j * from_column;                               \
        for (size_t left = to_rows.count; left > 0;                                                \
             left--, out += to_rows.stride, in += from_row) {                                      \
            loop(to + out, from + in, size);                                                       \
            if (second_to != to)                                                                   \
                loop(second_to + out, second_from + in, size);                                     \
        }                                                                                          \
    }

/* Defines the loops `name`, which store `result` of the numbers `a` and `b`. */
#define LOOPS(name, number, result)                                                                \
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
    static void name##_contiguous(char *restrict to, const char *restrict from, size_t size)       \
    {                                                                                              \
        for (; size >= RUN; to += RUN, from += RUN, size -= RUN)                                   \
            name##_run(to, from, RUN);                                                             \
        for (; size >= SHORT_RUN; to += SHORT_RUN, from += SHORT_RUN, size -= SHORT_RUN)           \
            name##_run(to, from, SHORT_RUN);                                                       \
        name##_run(to, from, size);                                                                \
    }                                                                                              \
    static void name##_boxes(const struct layout *to_layout, const struct layout *from_layout,     \
                             char *to, const char *from, char *second_to, const char *second_from) \
    {                                                                                              \
        const struct level to_rows = layout_level(to_layout, 0);                                   \
        const struct level to_columns = layout_level(to_layout, 1);                                \
        const ptrdiff_t from_row = layout_level(from_layout, 0).stride;                            \
        const ptrdiff_t from_column = layout_level(from_layout, 1).stride;                         \
        const size_t size = to_layout->block;                                                      \
        if (size == sizeof(number))                                                                \
            ON_EACH_BLOCK(name##_run, sizeof(number))                                              \
        else if (size == 2 * sizeof(number))                                                       \
            ON_EACH_BLOCK(name##_run, 2 * sizeof(number))                                          \
        else                                                                                       \
            ON_EACH_BLOCK(name##_contiguous, size)                                                 \
    }                                                                                              \
    static void name##_indexed(const struct index_list *list, enum index_side written,             \
                               size_t size, char *to, const char *from)                            \
    {                                                                                              \
        if (size == sizeof(number))                                                                \
            ON_EACH_CELL(name##_run, sizeof(number));                                              \
        else if (size < RUN)                                                                       \
            ON_EACH_CELL(name##_run, size);                                                        \
        else                                                                                       \
            ON_EACH_CELL(name##_contiguous, size);                                                 \
    }                                                                                              \
    static ALWAYS_INLINE void name##_keeping(struct scattered *list, char *element)                \
    {                                                                                              \
        if (list->out)                                                                             \
            keep_element(list, element, sizeof(number));                                           \
        name##_run(element, list->value, sizeof(number));                                          \
    }                                                                                              \
    static void name##_scattered(struct scattered *list)                                           \
    {                                                                                              \
        struct scattered copy = *list;                                                             \
        if (copy.size != sizeof(number)) {                                                         \
            EACH_ELEMENT (&copy, element) {                                                        \
                if (copy.out)                                                                      \
                    keep_element(&copy, element, copy.size);                                       \
                name##_contiguous(element, copy.value, copy.size);                                 \
            }                                                                                      \
        } else if (!copy.out && is_bare(&copy)) {                                                  \
            char value[sizeof(number)];                                                            \
            memcpy(value, copy.value, sizeof value);                                               \
            ON_BARE_ELEMENTS(copy, element, name##_run(element, value, sizeof value));             \
        } else {                                                                                   \
            ON_ELEMENTS(copy, element, name##_keeping(&copy, element));                            \
        }                                                                                          \
        list->at = copy.at;                                                                        \
        list->out = copy.out;                                                                      \
    }                                                                                              \
    static const struct reduce_loops name = {name##_contiguous, name##_boxes, name##_indexed,      \
                                             name##_scattered};

#define INTEGER_LOOPS(number, op)                                                                  \
    LOOPS(number##_##op, number,                                                                   \
          (number)reduce_integers(ARITH_##op, (uint64_t)a, (uint64_t)b, a < b))
#define REAL_LOOPS(number, op) LOOPS(number##_##op, number, reduce_##number##s(ARITH_##op, a, b))

/* Only min and max depend on an integer's sign. */
#define ALL_INTEGER_LOOPS(bits)                                                                    \
    INTEGER_LOOPS(uint##bits##_t, SUM)                                                             \
    INTEGER_LOOPS(uint##bits##_t, PRODUCT)                                                         \
    INTEGER_LOOPS(uint##bits##_t, MIN)                                                             \
    INTEGER_LOOPS(uint##bits##_t, MAX)                                                             \
    INTEGER_LOOPS(uint##bits##_t, AND)                                                             \
    INTEGER_LOOPS(uint##bits##_t, OR)                                                              \
    INTEGER_LOOPS(uint##bits##_t, XOR)                                                             \
    INTEGER_LOOPS(int##bits##_t, MIN)                                                              \
    INTEGER_LOOPS(int##bits##_t, MAX)

#define ALL_REAL_LOOPS(number)                                                                     \
    REAL_LOOPS(number, SUM)                                                                        \
    REAL_LOOPS(number, PRODUCT)                                                                    \
    REAL_LOOPS(number, MIN)                                                                        \
    REAL_LOOPS(number, MAX)                                                                        \
    LOOPS(complex_##number##_PRODUCT, struct complex_##number, multiply_complex_##number##s(a, b))

ALL_INTEGER_LOOPS(8)
ALL_INTEGER_LOOPS(16)
ALL_INTEGER_LOOPS(32)
ALL_INTEGER_LOOPS(64)
ALL_REAL_LOOPS(float)
ALL_REAL_LOOPS(double)

#define BITWISE(number) [ARITH_AND] = &number##_AND, &number##_OR, &number##_XOR
#define ARITHMETIC(wrapping, ordered)                                                              \
    [ARITH_SUM] = &wrapping##_SUM, &wrapping##_PRODUCT, &ordered##_MIN, &ordered##_MAX

static const struct {
    uint32_t kind;
    const struct reduce_loops *loops[OP_COUNT]; /* NULL where an operation does not suit */
} types[TYPE_COUNT] = {
    [RDMA_TYPE_DOUBLE] = {NUMBER_REAL, {ARITHMETIC(double, double)}},
    [RDMA_TYPE_FLOAT] = {NUMBER_REAL, {ARITHMETIC(float, float)}},
    [RDMA_TYPE_BYTE] = {NUMBER_UNSIGNED, {BITWISE(uint8_t)}},
    [RDMA_TYPE_INT8] = {NUMBER_SIGNED, {ARITHMETIC(uint8_t, int8_t), BITWISE(uint8_t)}},
    [RDMA_TYPE_INT16] = {NUMBER_SIGNED, {ARITHMETIC(uint16_t, int16_t), BITWISE(uint16_t)}},
    [RDMA_TYPE_INT32] = {NUMBER_SIGNED, {ARITHMETIC(uint32_t, int32_t), BITWISE(uint32_t)}},
    [RDMA_TYPE_INT64] = {NUMBER_SIGNED, {ARITHMETIC(uint64_t, int64_t), BITWISE(uint64_t)}},
    [RDMA_TYPE_UINT8] = {NUMBER_UNSIGNED, {ARITHMETIC(uint8_t, uint8_t), BITWISE(uint8_t)}},
    [RDMA_TYPE_UINT16] = {NUMBER_UNSIGNED, {ARITHMETIC(uint16_t, uint16_t), BITWISE(uint16_t)}},
    [RDMA_TYPE_UINT32] = {NUMBER_UNSIGNED, {ARITHMETIC(uint32_t, uint32_t), BITWISE(uint32_t)}},
    [RDMA_TYPE_UINT64] = {NUMBER_UNSIGNED, {ARITHMETIC(uint64_t, uint64_t), BITWISE(uint64_t)}},
    [RDMA_TYPE_COMPLEX_FLOAT] = {NUMBER_COMPLEX,
                                 {[ARITH_SUM] = &float_SUM, &complex_float_PRODUCT}},
    [RDMA_TYPE_COMPLEX_DOUBLE] = {NUMBER_COMPLEX,
                                  {[ARITH_SUM] = &double_SUM, &complex_double_PRODUCT}},
};

uint32_t rdmai_number_kind(rdma_type_t type)
{
    return types[type].kind;
}

void rdmai_accumulate(char *restrict to, const char *restrict from, size_t size, rdma_type_t type,
                      rdma_op_t op)
{
    types[type].loops[op]->contiguous(to, from, size);
}

copy_loop_t rdmai_accumulate_loop(struct arithmetic how)
{
    return types[how.type].loops[how.op]->boxes;
}

void rdmai_accumulate_indexed(const struct index_list *list, enum index_side written, size_t size,
                              char *to, const char *from, rdma_type_t type, rdma_op_t op)
{
    if (list->count == 0)
        return;
    const struct reduce_loops *loops = types[type].loops[op];
    if (list->contiguous)
        loops->contiguous(to + list->items->at[written] * size,
                          from + list->items->at[!written] * size, list->count * size);
    else
        loops->indexed(list, written, size, to, from);
}

void rdmai_accumulate_scattered(struct scattered *list, struct arithmetic how)
{
    types[how.type].loops[how.op]->scattered(list);
}
