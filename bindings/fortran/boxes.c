/* Box plans, and the helpers that make boxes. Fortran's positions and arrays count from 1. */
#include "fortran/plan.h"

#include <limits.h>
#include <stdlib.h>

/* A helper notes a box's strides in its first reserved words, and their number in this one. While
 * the program leaves the strides alone, they tell the shape of the array that it must pass. */
#define RANK_WORD RDMA_MAX_DIMS

/* Turns a box of C into one of Fortran, moved by `shift`. */
static void export_box(rdma_box_t *box, int ndims, const int64_t *shift)
{
    bool noted = true;
    for (int d = 0; d < ndims; d++) {
        box->first[d] = (int64_t)((uint64_t)box->first[d] + (uint64_t)shift[d]);
        box->reserved[d] = (int)box->stride[d];
        noted = noted && box->count[d] > 0;
    }
    for (int d = ndims; d < RDMA_MAX_DIMS; d++)
        box->first[d] = 1;
    box->reserved[RANK_WORD] = noted ? ndims : 0;
    box->array++;
}

/* Reads one integer for each of `*ndims` dimensions. If that is 0, the list's length sets it. */
static rdma_status_t read_position(const char *role, const CFI_cdesc_t *argument, int *ndims,
                                   int64_t position[RDMA_MAX_DIMS])
{
    struct elements list;
    rdma_status_t result = rdmai_f_integers(NULL, role, argument, &list);
    if (!result && (list.count < 1 || list.count > RDMA_MAX_DIMS))
        result = REFUSE(RDMA_ERR_ARGUMENT, "%s has %zu numbers, not 1 to %d", role, list.count,
                        RDMA_MAX_DIMS);
    if (!result && *ndims && list.count != (size_t)*ndims)
        result = REFUSE(RDMA_ERR_ARGUMENT, "%s must have one number for each of %d dimensions",
                        role, *ndims);
    for (size_t d = 0; !result && d < list.count; d++)
        position[d] = integer_at(argument, &list, d);
    *ndims = (int)list.count;
    free(list.copy);
    return result;
}

static rdma_status_t field_boxes(rdma_t *ctx, const rdma_field_t *field, const CFI_cdesc_t *first,
                                 rdma_box_t *interior, rdma_box_t *whole)
{
    int64_t position[RDMA_MAX_DIMS] = {0};
    int ndims = 0;
    TRY(read_position("first", first, &ndims, position));
    const int rank = rdmai_f_misfit_rank(field, ndims);
    if (rank)
        return REFUSE(RDMA_ERR_ARGUMENT, "the field has rank %d, but first has %d numbers", rank,
                      ndims);
    const rdma_field_t plain = rdmai_f_plain_field(field, 0);
    TRY(rdma_field_boxes(ctx, ndims, &plain, NULL, interior, whole));
    if (interior)
        export_box(interior, ndims, position);
    if (whole)
        export_box(whole, ndims, position);
    return RDMA_SUCCESS;
}

RDMA_API void rdma_f_field_boxes(rdma_t *const *ctx, const rdma_field_t *field,
                                 const CFI_cdesc_t *first, rdma_box_t *interior, rdma_box_t *whole,
                                 int *status)
{
    FINISH(*ctx, field_boxes(*ctx, field, first, interior, whole), status);
}

static rdma_status_t pencil_boxes(rdma_t *ctx, const rdma_pencils_t *pencils, int pid,
                                  rdma_box_t boxes[3])
{
    static const int64_t origin[] = {1, 1, 1};
    TRY(rdma_pencil_boxes(ctx, pencils, pid, boxes));
    for (int axis = 0; axis < 3; axis++)
        export_box(&boxes[axis], 3, origin);
    return RDMA_SUCCESS;
}

RDMA_API void rdma_f_pencil_boxes(rdma_t *const *ctx, const rdma_pencils_t *pencils, int pid,
                                  rdma_box_t *boxes, int *status)
{
    FINISH(*ctx, pencil_boxes(*ctx, pencils, pid, boxes), status);
}

static int noted_rank(const rdma_box_t *box)
{
    const int rank = box->reserved[RANK_WORD];
    return rank >= 0 && rank <= RDMA_MAX_DIMS ? rank : 0;
}

/* Makes the box's array expect the box's strides, unless other boxes disagree, as they do in a
 * transpose in place. The array's rank is then -1. */
static void expect_strides(const rdma_box_t *box, struct expected *expected)
{
    const int rank = noted_rank(box);
    for (int d = 0; d < rank; d++) {
        if (box->stride[d] != box->reserved[d])
            return;
    }
    const size_t size = (size_t)rank * sizeof(int);
    if (expected->rank == 0) {
        expected->rank = rank;
        memcpy(expected->strides, box->reserved, size);
    } else if (rank > 0 &&
               (rank != expected->rank || memcmp(expected->strides, box->reserved, size) != 0)) {
        expected->rank = -1;
    }
}

static bool is_empty(const rdma_box_t *box, int ndims)
{
    while (ndims > 0 && box->count[ndims - 1] > 0)
        ndims--;
    return ndims > 0;
}

static bool has_array(const rdma_box_t *box, int narrays)
{
    return box->array >= 1 && box->array <= narrays;
}

/* The library reads `ndims` dimensions. It would leave out further ones, and take a box with fewer
 * for an empty one. */
static rdma_status_t check_box(const char *role, size_t index, const rdma_box_t *box, int ndims,
                               int narrays)
{
    const int rank = noted_rank(box);
    if (!has_array(box, narrays) && !is_empty(box, ndims))
        return REFUSE(RDMA_ERR_ARGUMENT, "%s(%zu)%%array is %d, but arrays count from 1%s", role,
                      index + 1, box->array, box->array < 1 ? "" : " to narrays");
    for (int d = 0; rank > 0 && d < RDMA_MAX_DIMS; d++) {
        if (d >= ndims ? d < rank && box->count[d] > 1 : d >= rank && box->count[d] == 0)
            return REFUSE(RDMA_ERR_ARGUMENT, "%s(%zu) has rank %d, but ndims is %d", role,
                          index + 1, rank, ndims);
    }
    return RDMA_SUCCESS;
}

/* Converts one side's boxes for C, and adds their arrays to the plan's. */
static rdma_status_t import_boxes(const char *role, const struct elements *side, int ndims,
                                  int narrays, rdma_box_t *plain, struct plan_handle *plan)
{
    for (size_t i = 0; i < side->count; i++) {
        const rdma_box_t *box = (const rdma_box_t *)side->first + i;
        TRY(check_box(role, i, box, ndims, narrays));
        if (!has_array(box, narrays)) /* it is empty, and so is `plain[i]` */
            continue;
        plain[i] = (rdma_box_t){.offset = box->offset, .array = box->array - 1};
        for (int d = 0; d < ndims; d++) {
            plain[i].first[d] = (int64_t)((uint64_t)box->first[d] - 1);
            plain[i].count[d] = box->count[d];
            plain[i].stride[d] = box->stride[d];
        }
        if (box->array > plan->narrays)
            plan->narrays = box->array;
        if (box->array <= ARRAYS_MAX)
            expect_strides(box, &plan->arrays[box->array - 1]);
    }
    return RDMA_SUCCESS;
}

/* `boxes` has its `ndims` and `period`. */
static rdma_status_t create(rdma_boxes_t *boxes, const struct elements *sources,
                            const struct elements *targets, const int *narrays, struct cell cell,
                            struct plan_handle *plan)
{
    const int most = narrays ? *narrays : INT_MAX;
    rdma_box_t *plain = calloc(sources->count + targets->count + 1, sizeof *plain);
    if (!plain)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory for %zu boxes",
                      sources->count + targets->count);
    for (int i = 0; i < ARRAYS_MAX; i++)
        plan->arrays[i] = expected_cells(ARRAY_OF_POSITIONS, cell);
    rdma_box_t *const second = plain + sources->count;
    rdma_status_t result = import_boxes("sources", sources, boxes->ndims, most, plain, plan);
    result = result ? result : import_boxes("targets", targets, boxes->ndims, most, second, plan);
    boxes->narrays = plan->narrays = narrays ? *narrays : plan->narrays;
    boxes->nsources = sources->count;
    boxes->ntargets = targets->count;
    boxes->sources = plain;
    boxes->targets = second;
    if (!result)
        result = rdma_halo_create_boxes(plan->ctx, boxes, cell.type, cell.numbers, 0, &plan->halo);
    for (int i = plan->narrays; !result && !narrays && i < ARRAYS_MAX; i++)
        plan->arrays[i].kind = ARRAY_IGNORED;
    free(plain);
    return result;
}

static rdma_status_t read_space(int ndims, const CFI_cdesc_t *period, rdma_boxes_t *boxes)
{
    *boxes = (rdma_boxes_t){.ndims = ndims};
    if (ndims < 1 || ndims > RDMA_MAX_DIMS)
        return REFUSE(RDMA_ERR_ARGUMENT, "ndims is %d, not 1 to %d", ndims, RDMA_MAX_DIMS);
    return period ? read_position("period", period, &ndims, boxes->period) : RDMA_SUCCESS;
}

RDMA_API void rdma_f_halo_create_boxes(rdma_t *const *ctx, int ndims, const CFI_cdesc_t *sources,
                                       const CFI_cdesc_t *targets, const CFI_cdesc_t *mold,
                                       struct plan_handle *plan, const int *width,
                                       const CFI_cdesc_t *period, const int *narrays, int *status)
{
    struct elements from = {0};
    struct elements to = {0};
    struct cell cell;
    rdma_boxes_t boxes;
    *plan = (struct plan_handle){.ctx = *ctx};
    rdma_status_t result = read_space(ndims, period, &boxes);
    result = result ? result : rdmai_f_read_cell(mold, width, &cell);
    result = result ? result : rdmai_f_elements(*ctx, "sources", sources, &from);
    result = result ? result : rdmai_f_elements(*ctx, "targets", targets, &to);
    result = result ? result : create(&boxes, &from, &to, narrays, cell, plan);
    free(from.copy);
    free(to.copy);
    FINISH_COLLECTIVE(*ctx, result, status);
}

static rdma_status_t create_transpose(const rdma_pencils_t *pencils, int from, int to,
                                      const CFI_cdesc_t *mold, const int *width,
                                      struct plan_handle *plan)
{
    static const int narrays = 2;
    rdma_box_t own[3];
    struct cell cell;
    if (from < 1 || from > 3 || to < 1 || to > 3)
        return REFUSE(RDMA_ERR_ARGUMENT, "the axes are %d and %d, but x, y and z are 1, 2 and 3",
                      from, to);
    TRY(rdmai_f_read_cell(mold, width, &cell));
    const rdma_status_t status = pencil_boxes(plan->ctx, pencils, rdma_pid(plan->ctx), own);
    if (status) /* which the other processes have yet to hear */
        return REFUSE(status, "%s", rdma_last_cause(plan->ctx));
    rdma_box_t source = own[from - 1];
    rdma_box_t target = own[to - 1];
    source.array = 1;
    target.array = 2;
    return create(&(rdma_boxes_t){.ndims = 3}, &(struct elements){&source, 1, NULL},
                  &(struct elements){&target, 1, NULL}, &narrays, cell, plan);
}

RDMA_API void rdma_f_halo_create_transpose(rdma_t *const *ctx, const rdma_pencils_t *pencils,
                                           int from, int to, const CFI_cdesc_t *mold,
                                           struct plan_handle *plan, const int *width, int *status)
{
    *plan = (struct plan_handle){.ctx = *ctx};
    FINISH_COLLECTIVE(*ctx, create_transpose(pencils, from, to, mold, width, plan), status);
}
