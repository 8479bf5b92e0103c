/* Each switch on a type, an operation or a size is either outside the loops, or on a constant that
 * inlining removes. */
#include "layout/fold.h"

/* Passed by value, so that stores through `to` cannot be taken to change it. */
struct walk {
    char *to;
    const char *from;
    const struct pair *pair, *end;
    enum side written, read;
};

static ALWAYS_INLINE char *target_of(struct walk walk, size_t size)
{
    return walk.to + walk.pair->at[walk.written] * size;
}

static ALWAYS_INLINE const char *source_of(struct walk walk, size_t size)
{
    return walk.from + walk.pair->at[walk.read] * size;
}

static ALWAYS_INLINE void copy_cells(struct walk walk, size_t size)
{
    for (; walk.pair < walk.end; walk.pair++)
        copy_bytes(target_of(walk, size), source_of(walk, size), size);
}

static void copy(struct walk walk, size_t size)
{
    switch (size) {
    case 4:
        copy_cells(walk, 4);
        break;
    case 8:
        copy_cells(walk, 8);
        break;
    case 16:
        copy_cells(walk, 16);
        break;
    case 24:
        copy_cells(walk, 24);
        break;
    default:
        copy_cells(walk, size);
    }
}

static ALWAYS_INLINE uint64_t fold_signed(rdma_op_t op, int64_t a, int64_t b)
{
    return combine_integers(op, (uint64_t)a, (uint64_t)b, a < b);
}

static ALWAYS_INLINE void fold_number(rdma_type_t type, rdma_op_t op, void *to, const void *from)
{
    if (type == RDMA_TYPE_DOUBLE)
        *(double *)to = combine_doubles(op, *(double *)to, *(const double *)from);
    else if (type == RDMA_TYPE_FLOAT)
        *(float *)to = combine_floats(op, *(float *)to, *(const float *)from);
    else if (type == RDMA_TYPE_INT32)
        *(uint32_t *)to = (uint32_t)fold_signed(op, *(int32_t *)to, *(const int32_t *)from);
    else
        *(uint64_t *)to = fold_signed(op, *(int64_t *)to, *(const int64_t *)from);
}

static ALWAYS_INLINE void fold_cells(struct walk walk, rdma_type_t type, rdma_op_t op, size_t width)
{
    const size_t step = type_size(type);
    for (; walk.pair < walk.end; walk.pair++) {
        char *to = target_of(walk, width * step);
        const char *from = source_of(walk, width * step);
        for (size_t i = 0; i < width; i++)
            fold_number(type, op, to + i * step, from + i * step);
    }
}

static ALWAYS_INLINE void choose_width(struct walk walk, rdma_type_t type, rdma_op_t op,
                                       size_t width)
{
    if (width == 1)
        fold_cells(walk, type, op, 1);
    else
        fold_cells(walk, type, op, width);
}

static ALWAYS_INLINE void choose_op(struct walk walk, rdma_type_t type, rdma_op_t op, size_t width)
{
    if (op == RDMA_OP_SUM)
        choose_width(walk, type, RDMA_OP_SUM, width);
    else if (op == RDMA_OP_PRODUCT)
        choose_width(walk, type, RDMA_OP_PRODUCT, width);
    else if (op == RDMA_OP_MIN)
        choose_width(walk, type, RDMA_OP_MIN, width);
    else
        choose_width(walk, type, RDMA_OP_MAX, width);
}

/* The rarer types and operations take a call for each cell. */
static void accumulate_cells(struct walk walk, const struct cell_type *cell, rdma_op_t op)
{
    for (; walk.pair < walk.end; walk.pair++)
        rdmai_accumulate(target_of(walk, cell->size), source_of(walk, cell->size), cell->size,
                         cell->type, op);
}

static void choose_type(struct walk walk, const struct cell_type *cell, rdma_op_t op)
{
    if (op > RDMA_OP_MAX || cell->type > RDMA_TYPE_INT64)
        accumulate_cells(walk, cell, op);
    else if (cell->type == RDMA_TYPE_DOUBLE)
        choose_op(walk, RDMA_TYPE_DOUBLE, op, cell->width);
    else if (cell->type == RDMA_TYPE_FLOAT)
        choose_op(walk, RDMA_TYPE_FLOAT, op, cell->width);
    else if (cell->type == RDMA_TYPE_INT32)
        choose_op(walk, RDMA_TYPE_INT32, op, cell->width);
    else
        choose_op(walk, RDMA_TYPE_INT64, op, cell->width);
}

void rdmai_fold(const struct cell_type *cell, rdma_op_t op, const struct pairs *pairs,
                enum side written, char *to, const char *from)
{
    if (pairs->count == 0)
        return;
    struct walk walk = {.from = from, .pair = pairs->items, .end = pairs->items + pairs->count};
    walk.to = to;
    walk.written = written;
    walk.read = written == SIDE_ARRAY ? SIDE_BOX : SIDE_ARRAY;
    if (op != RDMA_OP_COPY)
        choose_type(walk, cell, op);
    else if (pairs->is_run)
        memcpy(target_of(walk, cell->size), source_of(walk, cell->size), pairs->count * cell->size);
    else
        copy(walk, cell->size);
}
