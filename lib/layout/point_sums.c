#include "layout/point_sums.h"

#include "layout/reduce_kernel.h"

/* What a loop is compiled for. Each sum_by function makes one more of these a constant. */
struct sum_shape {
    size_t number; /* the size of a double or of a float */
    size_t vector; /* the longest that the processor has */
    enum sum_task task;
    size_t copies;
    size_t size, bytes; /* of a cell, and of a run in each of its copies */
    char *array, *message;
};

/* Each function sums one number or vector, which starts `at` bytes into the run. A NaN stays one
 * through later sums, so only the last result has to become the one quiet NaN. */
#define UNROLLED _Pragma("GCC unroll 4")
#define DEFINE_SUM(name, type, to_one_nan)                                                         \
    static ALWAYS_INLINE void sum_##name(const uint32_t *run, size_t at, struct sum_shape shape)   \
    {                                                                                              \
        type sum, next;                                                                            \
        char *cells = shape.array + at;                                                            \
        memcpy(&sum, cells + run[0] * shape.size, sizeof sum);                                     \
        UNROLLED for (size_t i = 1; i < shape.copies; i++)                                         \
        {                                                                                          \
            memcpy(&next, cells + run[i] * shape.size, sizeof next);                               \
            sum += next;                                                                           \
        }                                                                                          \
        if (shape.task == SUM_TO_MESSAGE) {                                                        \
            memcpy(shape.message + at + run[shape.copies] * shape.size, &sum, sizeof sum);         \
            return;                                                                                \
        }                                                                                          \
        if (shape.task == SUM_WITH_MESSAGE) {                                                      \
            memcpy(&next, shape.message + at + run[shape.copies] * shape.size, sizeof next);       \
            sum += next;                                                                           \
        }                                                                                          \
        next = sum;                                                                                \
        to_one_nan;                                                                                \
        UNROLLED for (size_t i = 0; i < shape.copies; i++)                                         \
            memcpy(cells + run[i] * shape.size, &sum, sizeof sum);                                 \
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

/* The empty assembly keeps this a branch, which takes fewer instructions than a selection. */
#define DEFINE_NUMBER_SUM(real)                                                                    \
    DEFINE_SUM(real, real, {                                                                       \
        if (UNLIKELY(sum != next)) {                                                               \
            __asm__ volatile("");                                                                  \
            sum = one_nan_##real(sum);                                                             \
        }                                                                                          \
    })

DEFINE_NUMBER_SUM(double)
DEFINE_NUMBER_SUM(float)
DEFINE_VECTOR_SUM(two_doubles, double, int64_t, DOUBLE_NAN, SHORT_VECTOR)
DEFINE_VECTOR_SUM(four_doubles, double, int64_t, DOUBLE_NAN, LONG_VECTOR)
DEFINE_VECTOR_SUM(four_floats, float, int32_t, FLOAT_NAN, SHORT_VECTOR)
DEFINE_VECTOR_SUM(eight_floats, float, int32_t, FLOAT_NAN, LONG_VECTOR)

/* A point with up to this many cells keeps their indices in registers. */
#define FEW_COPIES 4

/* Sums `unit` bytes, which start `at` bytes into the run. */
static ALWAYS_INLINE void sum_at(const uint32_t *run, size_t at, size_t unit,
                                 struct sum_shape shape)
{
    const bool doubles = shape.number == sizeof(double);
    if (unit == LONG_VECTOR && doubles)
        sum_four_doubles(run, at, shape);
    else if (unit == LONG_VECTOR)
        sum_eight_floats(run, at, shape);
    else if (unit == SHORT_VECTOR && doubles)
        sum_two_doubles(run, at, shape);
    else if (unit == SHORT_VECTOR)
        sum_four_floats(run, at, shape);
    else if (doubles)
        sum_double(run, at, shape);
    else
        sum_float(run, at, shape);
}

static ALWAYS_INLINE size_t count_indices(struct sum_shape shape)
{
    return shape.copies + (shape.task != SUM_ALONE);
}

/* A run's last copy is the farthest from the part of the array that is in the cache. */
#define RUNS_AHEAD 12
static ALWAYS_INLINE void prefetch_run(const uint32_t *run, struct sum_shape shape)
{
    prefetch_to_read((uintptr_t)shape.array + run[shape.copies - 1] * shape.size);
    if (shape.task != SUM_ALONE)
        prefetch_to_read((uintptr_t)shape.message + run[shape.copies] * shape.size);
}

/* Returns the indices of the next run. */
static ALWAYS_INLINE const uint32_t *sum_run(const uint32_t *cells, struct sum_shape shape)
{
    const size_t nindices = count_indices(shape);
    uint32_t few[FEW_COPIES + 1];
    const uint32_t *run = cells;
    if (__builtin_constant_p(shape.copies) && shape.copies <= FEW_COPIES) {
#pragma GCC unroll 5
        for (size_t i = 0; i < nindices; i++)
            few[i] = cells[i];
        run = few;
    }
    size_t at = 0;
    for (; at + shape.vector <= shape.bytes; at += shape.vector)
        sum_at(run, at, shape.vector, shape);
    if (shape.vector > SHORT_VECTOR && at + SHORT_VECTOR <= shape.bytes) {
        sum_at(run, at, SHORT_VECTOR, shape);
        at += SHORT_VECTOR;
    }
    for (; at < shape.bytes; at += shape.number)
        sum_at(run, at, shape.number, shape);
    return cells + nindices;
}

/* Returns the indices of the next group. */
static ALWAYS_INLINE const uint32_t *sum_by_length(const uint32_t *cells, size_t nruns,
                                                   size_t copies, struct sum_shape shape)
{
    shape.copies = copies;
    if (shape.bytes != shape.number) {
        for (size_t i = 0; i < nruns; i++) {
            if (i + RUNS_AHEAD < nruns)
                prefetch_run(cells + RUNS_AHEAD * count_indices(shape), shape);
            cells = sum_run(cells, shape);
        }
        return cells;
    }
    shape.size = shape.bytes = shape.number;
    UNROLLED for (size_t i = 0; i < nruns; i++) cells = sum_run(cells, shape);
    return cells;
}

static ALWAYS_INLINE void sum_by_copies(struct point_groups groups, enum sum_task task,
                                        struct sum_shape shape)
{
    const uint32_t *cells = groups.cells;
    shape.task = task;
    for (size_t i = 0; i < groups.count; i++) {
        const struct point_group group = groups.items[i];
        shape.bytes = group.length * shape.size;
        if (group.copies == 1 && task != SUM_ALONE)
            cells = sum_by_length(cells, group.nruns, 1, shape);
        else if (group.copies == 2)
            cells = sum_by_length(cells, group.nruns, 2, shape);
        else if (group.copies == FEW_COPIES)
            cells = sum_by_length(cells, group.nruns, FEW_COPIES, shape);
        else
            cells = sum_by_length(cells, group.nruns, group.copies, shape);
    }
}

static ALWAYS_INLINE void sum_by_task(const struct point_groups *groups, struct sum_shape shape)
{
    if (shape.task == SUM_ALONE)
        sum_by_copies(*groups, SUM_ALONE, shape);
    else if (shape.task == SUM_TO_MESSAGE)
        sum_by_copies(*groups, SUM_TO_MESSAGE, shape);
    else
        sum_by_copies(*groups, SUM_WITH_MESSAGE, shape);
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

static SUMS_TARGET void sum_doubles(const struct point_groups *groups, enum sum_task task,
                                    size_t size, char *array, char *message)
{
    sum_by_task(groups,
                (struct sum_shape){sizeof(double), SUMS_VECTOR, task, 0, size, 0, array, message});
}

static SUMS_TARGET void sum_floats(const struct point_groups *groups, enum sum_task task,
                                   size_t size, char *array, char *message)
{
    sum_by_task(groups,
                (struct sum_shape){sizeof(float), SUMS_VECTOR, task, 0, size, 0, array, message});
}

point_sum_t rdmai_point_sum(rdma_type_t type)
{
    if (!CAN_SUM)
        return NULL;
    if (type == RDMA_TYPE_DOUBLE || type == RDMA_TYPE_COMPLEX_DOUBLE)
        return sum_doubles;
    return type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT ? sum_floats : NULL;
}
