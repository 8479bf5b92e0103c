#include "layout/copy.h"

#include "layout/reduce.h"

/* Up to this size, a loop beats the call of memcpy. */
#define SHORT_ROW ((size_t)128)

/* Each short row is a cache miss of its own, once there are more than the first-level cache holds.
 */
#define MANY_ROWS 512

struct shape rdmai_shape_of(const struct wire *wire, int ndims, const size_t *count,
                            const size_t *stride)
{
    struct shape shape = {.row = 1};
    for (int d = 0; d < ndims; d++) {
        const size_t last = shape.levels - 1;
        if (count[d] == 1)
            continue;
        if (shape.levels == 0 && stride[d] == shape.row * wire->cell_size) {
            shape.row *= count[d];
        } else if (shape.levels > 0 && stride[d] == shape.stride[last] * shape.count[last]) {
            shape.count[last] *= count[d];
        } else {
            shape.count[shape.levels] = count[d];
            shape.stride[shape.levels++] = stride[d];
        }
    }
    while (shape.levels < 2)
        shape.count[shape.levels++] = 1;
    size_t packed = shape.row * wire->packed_size;
    for (size_t level = 0; level < shape.levels; packed *= shape.count[level++])
        shape.packed_stride[level] = packed;
    return shape;
}

/* `unit` is a constant: the row's size, or the size of the moves that cover it, or 0 for memcpy. */
static ALWAYS_INLINE void copy_row(char *to, const char *from, size_t size, size_t unit)
{
    if (unit == 0) {
        memcpy(to, from, size);
        return;
    }
    for (size_t at = 0; at + unit < size; at += unit)
        memcpy(to + at, from + at, unit);
    memcpy(to + size - unit, from + size - unit, unit);
}

static ALWAYS_INLINE void copy_rows(struct plane plane, struct ends ends, size_t size, size_t unit,
                                    bool twins, bool ahead)
{
    for (size_t slab = 0; slab < plane.slabs; slab++) {
        size_t to = slab * plane.to_slab;
        size_t from = slab * plane.from_slab;
        for (size_t row = 0; row < plane.rows; row++, to += plane.to_row, from += plane.from_row) {
            for (int twin = 0; twin <= twins; twin++) {
                if (ahead) {
                    prefetch_to_write((uintptr_t)ends.to[twin] + to + ROWS_AHEAD * plane.to_row);
                    prefetch_to_read((uintptr_t)ends.from[twin] + from +
                                     ROWS_AHEAD * plane.from_row);
                }
                copy_row(ends.to[twin] + to, ends.from[twin] + from, size, unit);
            }
        }
    }
}

#define KERNEL(name, size, unit, twins, ahead)                                                     \
    static void name(const struct plane *plane, char *to, const char *from, char *twin_to,         \
                     const char *twin_from)                                                        \
    {                                                                                              \
        copy_rows(*plane, (struct ends){{to, twin_to}, {from, twin_from}}, size, unit, twins,      \
                  ahead);                                                                          \
    }

/* For one size of row: a box or twins, each without and with prefetching. */
#define KERNELS(name, size, unit)                                                                  \
    KERNEL(name##_single, size, unit, false, false)                                                \
    KERNEL(name##_single_ahead, size, unit, false, true)                                           \
    KERNEL(name##_twins, size, unit, true, false)                                                  \
    KERNEL(name##_twins_ahead, size, unit, true, true)                                             \
    static const kernel_t name[2][2] = {{name##_single, name##_single_ahead},                      \
                                        {name##_twins, name##_twins_ahead}}

KERNELS(rows_of_4, 4, 4);
KERNELS(rows_of_8, 8, 8);
KERNELS(rows_of_16, 16, 16);
KERNELS(rows_of_64, 64, 64);
KERNELS(rows_by_8, plane->size, 8);
KERNELS(rows_by_16, plane->size, 16);
KERNELS(rows_by_memcpy, plane->size, 0);

static kernel_t kernel_for(const struct plane *plane, bool twins)
{
    const size_t size = plane->size;
    const bool ahead = plane->rows * plane->slabs >= MANY_ROWS && size <= SHORT_ROW;
    switch (size) {
    case 4:
        return rows_of_4[twins][ahead];
    case 8:
        return rows_of_8[twins][ahead];
    case 16:
        return rows_of_16[twins][ahead];
    case 64:
        return rows_of_64[twins][ahead];
    default:
        return (size < 8 || size > SHORT_ROW ? rows_by_memcpy
                : size < 16                  ? rows_by_8
                                             : rows_by_16)[twins][ahead];
    }
}

static const size_t *strides_of(const struct shape *shape, bool packed)
{
    return packed ? shape->packed_stride : shape->stride;
}

struct routine rdmai_routine_for(const struct shape *shape, const struct wire *wire,
                                 enum direction direction, bool twins)
{
    const size_t *to = strides_of(shape, direction == TO_BUFFER);
    const size_t *from = strides_of(shape, direction == FROM_BUFFER);
    struct routine routine = {.plane = {shape->row * wire->cell_size, shape->count[0],
                                        shape->count[1], to[0], to[1], from[0], from[1]}};
    if (wire->kind == RDMA_WIRE_EXACT)
        routine.kernel = kernel_for(&routine.plane, twins);
    routine.flat = routine.kernel && shape->levels == 2;
    return routine;
}

static void convert_rows(const struct plane *plane, char *to, const char *from,
                         const struct wire *wire, enum direction direction)
{
    float_state_t callers;
    hold_float_exceptions(&callers);
    for (size_t slab = 0; slab < plane->slabs; slab++) {
        for (size_t row = 0; row < plane->rows; row++)
            (direction == TO_BUFFER ? rdmai_wire_encode : rdmai_wire_decode)(
                wire, to + slab * plane->to_slab + row * plane->to_row,
                from + slab * plane->from_slab + row * plane->from_row,
                plane->size / wire->cell_size);
    }
    restore_float_exceptions(&callers);
}

void rdmai_run_routine(const struct routine *routine, const struct shape *shape,
                       const struct wire *wire, enum direction direction, const struct ends *ends)
{
    size_t index[RDMA_MAX_DIMS] = {0};
    for (size_t level = 0; level < shape->levels;) {
        size_t to = 0;
        size_t from = 0;
        for (size_t outer = 2; outer < shape->levels; outer++) {
            to += index[outer] * strides_of(shape, direction == TO_BUFFER)[outer];
            from += index[outer] * strides_of(shape, direction == FROM_BUFFER)[outer];
        }
        if (routine->kernel)
            routine->kernel(&routine->plane, ends->to[0] + to, ends->from[0] + from,
                            ends->to[1] + to, ends->from[1] + from);
        else
            convert_rows(&routine->plane, ends->to[0] + to, ends->from[0] + from, wire, direction);
        for (level = 2; level < shape->levels && ++index[level] == shape->count[level]; level++)
            index[level] = 0;
    }
}
