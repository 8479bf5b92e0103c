#include "layout/point_sums.h"

#include "layout/reduce_kernel.h"

/* Each function sums one number or vector at the start of each of the cells. A NaN stays one
 * through later sums, so only the last result has to become the one quiet NaN. */
#define UNROLLED _Pragma("GCC unroll 4")
#define DEFINE_SUM(name, type, to_one_nan)                                                         \
    static ALWAYS_INLINE void sum_##name(char *at, const uint32_t *cells, size_t copies,           \
                                         size_t size)                                              \
    {                                                                                              \
        type sum, next;                                                                            \
        memcpy(&sum, at + cells[0] * size, sizeof sum);                                            \
        UNROLLED for (size_t i = 1; i < copies; i++)                                               \
        {                                                                                          \
            memcpy(&next, at + cells[i] * size, sizeof next);                                      \
            sum += next;                                                                           \
        }                                                                                          \
        next = sum;                                                                                \
        to_one_nan;                                                                                \
        UNROLLED for (size_t i = 0; i < copies; i++)                                               \
            memcpy(at + cells[i] * size, &sum, sizeof sum);                                        \
    }

#define DEFINE_VECTOR_SUM(name, real, word, nan, bytes)                                            \
    typedef real name##_t __attribute__((vector_size(bytes)));                                     \
    typedef word name##_bits_t __attribute__((vector_size(bytes)));                                \
    DEFINE_SUM(name, name##_t, {                                                                   \
        const name##_bits_t is_nan = sum != next;                                                  \
        sum = (name##_t)(((name##_bits_t)sum & ~is_nan) | (is_nan & (word)(nan)));                 \
    })

#define SHORT_VECTOR 16
#define LONG_VECTOR 32

DEFINE_SUM(double, double, sum = one_nan_double(next))
DEFINE_SUM(float, float, sum = one_nan_float(next))
DEFINE_VECTOR_SUM(two_doubles, double, int64_t, DOUBLE_NAN, SHORT_VECTOR)
DEFINE_VECTOR_SUM(four_doubles, double, int64_t, DOUBLE_NAN, LONG_VECTOR)
DEFINE_VECTOR_SUM(four_floats, float, int32_t, FLOAT_NAN, SHORT_VECTOR)
DEFINE_VECTOR_SUM(eight_floats, float, int32_t, FLOAT_NAN, LONG_VECTOR)

/* A point with up to this many cells keeps their indices in registers. */
#define FEW_COPIES 4

/* What a loop is compiled for. Each function below makes one more of these a constant. */
struct sum_shape {
    size_t number; /* the size of a double or of a float */
    size_t vector; /* the longest that the processor has */
    size_t narrays, copies;
    size_t size, bytes; /* of a cell, and of a run in each of its copies */
};

/* Sums `unit` bytes, which start `at` bytes into the run. */
static ALWAYS_INLINE void sum_at(const struct summed_arrays *arrays, const uint32_t *run, size_t at,
                                 size_t unit, struct sum_shape shape)
{
    const bool doubles = shape.number == sizeof(double);
#pragma GCC unroll 3
    for (size_t i = 0; i < shape.narrays; i++) {
        char *start = arrays->items[i] + at;
        if (unit == LONG_VECTOR && doubles)
            sum_four_doubles(start, run, shape.copies, shape.size);
        else if (unit == LONG_VECTOR)
            sum_eight_floats(start, run, shape.copies, shape.size);
        else if (unit == SHORT_VECTOR && doubles)
            sum_two_doubles(start, run, shape.copies, shape.size);
        else if (unit == SHORT_VECTOR)
            sum_four_floats(start, run, shape.copies, shape.size);
        else if (doubles)
            sum_double(start, run, shape.copies, shape.size);
        else
            sum_float(start, run, shape.copies, shape.size);
    }
}

static ALWAYS_INLINE void sum_runs(const struct summed_arrays *arrays, const uint32_t *cells,
                                   size_t nruns, struct sum_shape shape)
{
    for (; nruns > 0; nruns--, cells += shape.copies) {
        uint32_t few[FEW_COPIES];
        const uint32_t *run = __builtin_constant_p(shape.copies) && shape.copies <= FEW_COPIES
                                  ? memcpy(few, cells, shape.copies * sizeof *cells)
                                  : cells;
        size_t at = 0;
        for (; at + shape.vector <= shape.bytes; at += shape.vector)
            sum_at(arrays, run, at, shape.vector, shape);
        if (shape.vector > SHORT_VECTOR && at + SHORT_VECTOR <= shape.bytes) {
            sum_at(arrays, run, at, SHORT_VECTOR, shape);
            at += SHORT_VECTOR;
        }
        for (; at < shape.bytes; at += shape.number)
            sum_at(arrays, run, at, shape.number, shape);
    }
}

static ALWAYS_INLINE void sum_by_length(const struct summed_arrays *arrays, const uint32_t *cells,
                                        size_t nruns, size_t copies, struct sum_shape shape)
{
    shape.copies = copies;
    if (shape.bytes != shape.number) {
        sum_runs(arrays, cells, nruns, shape);
        return;
    }
    shape.size = shape.bytes = shape.number;
    sum_runs(arrays, cells, nruns, shape);
}

/* The copy of `arrays` is one that no store of the loops can change. */
static ALWAYS_INLINE void sum_by_copies(const struct point_groups *groups,
                                        struct summed_arrays arrays, size_t narrays,
                                        struct sum_shape shape)
{
    const uint32_t *cells = groups->cells;
    shape.narrays = narrays;
    shape.size = arrays.size;
    for (size_t i = 0; i < groups->count; i++) {
        const struct point_group group = groups->items[i];
        shape.bytes = group.length * arrays.size;
        if (group.copies == 2)
            sum_by_length(&arrays, cells, group.nruns, 2, shape);
        else if (group.copies == FEW_COPIES)
            sum_by_length(&arrays, cells, group.nruns, FEW_COPIES, shape);
        else
            sum_by_length(&arrays, cells, group.nruns, group.copies, shape);
        cells += (size_t)group.nruns * group.copies;
    }
}

static ALWAYS_INLINE void sum_by_arrays(const struct point_groups *groups,
                                        const struct summed_arrays *arrays, size_t number,
                                        size_t vector)
{
    const struct sum_shape shape = {.number = number, .vector = vector};
    if (arrays->count == 1)
        sum_by_copies(groups, *arrays, 1, shape);
    else if (arrays->count == 2)
        sum_by_copies(groups, *arrays, 2, shape);
    else
        sum_by_copies(groups, *arrays, SUMMED_ARRAYS_MAX, shape);
}

/* On x86-64, the loops are for AVX2. A processor without it does without them. */
#if defined(__x86_64__)
#define SUMS_TARGET __attribute__((target("avx2")))
#define SUMS_VECTOR LONG_VECTOR
#define CAN_SUM __builtin_cpu_supports("avx2")
#else
#define SUMS_TARGET
#define SUMS_VECTOR SHORT_VECTOR
#define CAN_SUM true
#endif

static SUMS_TARGET void sum_doubles(const struct point_groups *groups,
                                    const struct summed_arrays *arrays)
{
    sum_by_arrays(groups, arrays, sizeof(double), SUMS_VECTOR);
}

static SUMS_TARGET void sum_floats(const struct point_groups *groups,
                                   const struct summed_arrays *arrays)
{
    sum_by_arrays(groups, arrays, sizeof(float), SUMS_VECTOR);
}

point_sum_t rdmai_point_sum(rdma_type_t type)
{
    if (!CAN_SUM)
        return NULL;
    if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
        return sum_doubles;
    return type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT ? sum_floats : NULL;
}
