/* Helpers that describe common arrays as boxes: a field with ghosts, and pencils. */
#include "plan/box/box.h"
#include "plan/grid/grid.h"

/* Makes dimension `d` the next slower one of an array whose faster ones have `*cells` cells. An
 * extent of 0 counts as 1, so that no stride is 0. Returns false if the array grows too large. */
static bool add_dimension(rdma_box_t *box, int d, size_t extent, size_t *cells)
{
    box->stride[d] = (ptrdiff_t)*cells;
    return !__builtin_mul_overflow(*cells, max_size(extent, 1), cells) && *cells < BOX_SIZE_LIMIT;
}

static rdma_status_t check_field(struct job *job, int ndims, const rdma_field_t *field)
{
    TRY(check_ndims(job, ndims));
    if (!field)
        return FAIL(job, RDMA_ERR_ARGUMENT, "field is NULL");
    if ((unsigned)field->order > RDMA_ORDER_FORTRAN)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the field has the unknown order %d",
                    (int)field->order);
    return RDMA_SUCCESS;
}

static rdma_status_t field_boxes(struct job *job, int ndims, const rdma_field_t *field,
                                 const size_t *first, rdma_box_t *interior, rdma_box_t *whole)
{
    TRY(check_field(job, ndims, field));
    rdma_box_t inner = {0};
    rdma_box_t outer = {0};
    size_t cells = 1;
    for (int rank = 0; rank < ndims; rank++) {
        const int d = dimension_by_speed(field, ndims, rank);
        const size_t lo = field->lo[d], hi = field->hi[d], own = field->interior[d];
        const size_t before = field->padding_lo[d], after = field->padding[d];
        const size_t start = first ? first[d] : 0;
        if ((before | lo | own | hi | after) >= BOX_SIZE_LIMIT ||
            !add_dimension(&outer, d, before + lo + own + hi + after, &cells))
            return FAIL(job, RDMA_ERR_ARGUMENT, "the size of the field overflows in dimension %d",
                        d);
        if (!fits(start, own + hi, INT64_MAX))
            return FAIL(job, RDMA_ERR_ARGUMENT,
                        "the field's positions overflow in dimension %d, where first is %zu", d,
                        start);
        inner.stride[d] = outer.stride[d];
        inner.first[d] = (int64_t)start;
        outer.first[d] = (int64_t)start - (int64_t)lo;
        inner.count[d] = own;
        outer.count[d] = lo + own + hi;
        inner.offset += (before + lo) * (size_t)outer.stride[d];
        outer.offset += before * (size_t)outer.stride[d];
    }
    if (interior)
        *interior = inner;
    if (whole)
        *whole = outer;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_field_boxes(rdma_t *ctx, int ndims, const rdma_field_t *field,
                               const size_t *first, rdma_box_t *interior, rdma_box_t *whole)
{
    return ANYTIME_CALL(ctx, field_boxes(&ctx->job, ndims, field, first, interior, whole));
}

static rdma_status_t check_pencils(struct job *job, const rdma_pencils_t *pencils)
{
    if (!pencils)
        return FAIL(job, RDMA_ERR_ARGUMENT, "pencils is NULL");
    if (!all_zero(pencils->reserved, sizeof pencils->reserved))
        return FAIL(job, RDMA_ERR_ARGUMENT, "the pencils' reserved members are not zero");
    const int rows = pencils->procs[0], columns = pencils->procs[1];
    if (rows < 1 || (int64_t)rows * columns != job->nprocs)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%d rows and %d columns do not hold the %d processes",
                    rows, columns, job->nprocs);
    rdma_box_t global;
    size_t cells = 1;
    for (int d = 0; d < 3; d++) {
        if (!add_dimension(&global, d, pencils->extents[d], &cells))
            return FAIL(job, RDMA_ERR_ARGUMENT, "the size of the pencils overflows in dimension %d",
                        d);
    }
    return RDMA_SUCCESS;
}

/* Gives `box` block number `index` of `nblocks` along dimension `d`. */
static void take_block(const rdma_pencils_t *pencils, int d, size_t nblocks, size_t index,
                       rdma_box_t *box)
{
    const size_t share = pencils->extents[d] / nblocks;
    const size_t nlarger = pencils->extents[d] % nblocks;
    const size_t first_larger = pencils->larger_last ? nblocks - nlarger : 0;
    const size_t larger_before = min_size(index - min_size(index, first_larger), nlarger);
    box->first[d] = (int64_t)(index * share + larger_before);
    box->count[d] = share + (index >= first_larger && index < first_larger + nlarger);
}

static rdma_status_t pencil_boxes(struct job *job, const rdma_pencils_t *pencils, int pid,
                                  rdma_box_t *boxes)
{
    TRY(check_pencils(job, pencils));
    TRY(check_pid(job, pid));
    if (!boxes)
        return FAIL(job, RDMA_ERR_ARGUMENT, "boxes is NULL");
    const size_t rows = (size_t)pencils->procs[0], columns = (size_t)pencils->procs[1];
    for (int axis = 0; axis < 3; axis++) {
        rdma_box_t *box = &boxes[axis];
        *box = (rdma_box_t){.array = axis};
        box->count[axis] = pencils->extents[axis];
        take_block(pencils, axis == 0 ? 1 : 0, rows, (size_t)pid / columns, box);
        take_block(pencils, axis == 2 ? 1 : 2, columns, (size_t)pid % columns, box);
        size_t cells = 1;
        for (int rank = 0; rank < 3; rank++) {
            const int d = pencils->axis_contiguous ? (axis + rank) % 3 : rank;
            add_dimension(box, d, box->count[d], &cells);
        }
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdma_pencil_boxes(rdma_t *ctx, const rdma_pencils_t *pencils, int pid,
                                rdma_box_t *boxes)
{
    return ANYTIME_CALL(ctx, pencil_boxes(&ctx->job, pencils, pid, boxes));
}
