#include "layout/point_sums.h"

#include "layout/reduce_kernel.h"

#define VECTOR 16

typedef double doubles_t __attribute__((vector_size(VECTOR)));
typedef float floats_t __attribute__((vector_size(VECTOR)));
typedef int64_t doubles_bits_t __attribute__((vector_size(VECTOR)));
typedef int32_t floats_bits_t __attribute__((vector_size(VECTOR)));

#define DEFINE_ONE_NAN(vector, nan)                                                                \
    static ALWAYS_INLINE vector##_t one_nan_##vector(vector##_t sum)                               \
    {                                                                                              \
        const vector##_t same = sum;                                                               \
        const vector##_bits_t is_nan = sum != same;                                                \
        return (vector##_t)(((vector##_bits_t)sum & ~is_nan) | (is_nan & (nan)));                  \
    }

DEFINE_ONE_NAN(doubles, (int64_t)DOUBLE_NAN)
DEFINE_ONE_NAN(floats, (int32_t)FLOAT_NAN)

/* Sums one number or vector at the start of each of the cells. A NaN stays one through later sums,
 * so only the last result has to become the one quiet NaN. */
#define DEFINE_SUM(name, type)                                                                     \
    static ALWAYS_INLINE void sum_##name(char *at, const uint32_t *cells, size_t copies,           \
                                         size_t size)                                              \
    {                                                                                              \
        type sum, next;                                                                            \
        memcpy(&sum, at + cells[0] * size, sizeof sum);                                            \
        _Pragma("GCC unroll 4") for (size_t i = 1; i < copies; i++)                                \
        {                                                                                          \
            memcpy(&next, at + cells[i] * size, sizeof next);                                      \
            sum += next;                                                                           \
        }                                                                                          \
        sum = one_nan_##name(sum);                                                                 \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < copies; i++)                                \
            memcpy(at + cells[i] * size, &sum, sizeof sum);                                        \
    }

DEFINE_SUM(double, double)
DEFINE_SUM(float, float)
DEFINE_SUM(doubles, doubles_t)
DEFINE_SUM(floats, floats_t)

/* A point with up to this many cells keeps their indices in registers. */
#define FEW_COPIES 4

/* `number` is a constant: the size of a double or of a float. A run has `bytes` in each copy. */
static ALWAYS_INLINE void sum_runs(const uint32_t *cells, size_t nruns, size_t copies, size_t bytes,
                                   size_t size, size_t number, char *array)
{
    for (; nruns > 0; nruns--, cells += copies) {
        uint32_t few[FEW_COPIES];
        const uint32_t *run =
            __builtin_constant_p(copies) ? memcpy(few, cells, copies * sizeof *cells) : cells;
        size_t at = 0;
        for (; at + VECTOR <= bytes; at += VECTOR) {
            if (number == sizeof(double))
                sum_doubles(array + at, run, copies, size);
            else
                sum_floats(array + at, run, copies, size);
        }
        for (; at < bytes; at += number) {
            if (number == sizeof(double))
                sum_double(array + at, run, copies, size);
            else
                sum_float(array + at, run, copies, size);
        }
    }
}

static ALWAYS_INLINE void sum_by_length(const struct point_group *group, const uint32_t *cells,
                                        size_t copies, size_t size, size_t number, char *array)
{
    if (group->length * size == number)
        sum_runs(cells, group->nruns, copies, number, number, number, array);
    else
        sum_runs(cells, group->nruns, copies, group->length * size, size, number, array);
}

static ALWAYS_INLINE void sum_by_copies(const struct point_group *group, const uint32_t *cells,
                                        size_t size, size_t number, char *array)
{
    if (group->copies == 2)
        sum_by_length(group, cells, 2, size, number, array);
    else if (group->copies == FEW_COPIES)
        sum_by_length(group, cells, FEW_COPIES, size, number, array);
    else
        sum_by_length(group, cells, group->copies, size, number, array);
}

static void sum_group_of_doubles(const struct point_group *group, const uint32_t *cells,
                                 size_t size, char *array)
{
    sum_by_copies(group, cells, size, sizeof(double), array);
}

static void sum_group_of_floats(const struct point_group *group, const uint32_t *cells, size_t size,
                                char *array)
{
    sum_by_copies(group, cells, size, sizeof(float), array);
}

point_sum_t rdmai_point_sum(rdma_type_t type)
{
    if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
        return sum_group_of_doubles;
    return type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT ? sum_group_of_floats : NULL;
}
