/* The constructors of grid, face, line and index plans, and the helpers for grids. */
#include "fortran/plan.h"

#include <stdlib.h>

/* The reserved word of a field in which rdma_field notes the rank of its array, and whether that is
 * complex: `type` names the parts, as `wire` needs. */
#define NOTE (COUNT_OF(((rdma_field_t *)NULL)->reserved) - 1)
enum { NOTED_RANK = 0xff, NOTED_COMPLEX = 0x100 };

static size_t padding_of(const rdma_field_t *field, int d)
{
    return field->padding_lo[d] + field->padding[d];
}

static size_t extent_of(const rdma_field_t *field, int d)
{
    return field->lo[d] + field->interior[d] + field->hi[d];
}

static bool is_unsigned(rdma_type_t type)
{
    return type == RDMA_TYPE_UINT8 || type == RDMA_TYPE_UINT16 || type == RDMA_TYPE_UINT32 ||
           type == RDMA_TYPE_UINT64;
}

/* The array of a field that rdma_halo_create has accepted. No Fortran array is unsigned. */
static struct expected expected_of(const rdma_field_t *field, int ndims, unsigned flags)
{
    const bool fortran = field->order == RDMA_ORDER_FORTRAN;
    const bool typed = flags & RDMA_HALO_TYPED && !is_unsigned(field->type);
    struct expected expected = {.size = field->elem_size,
                                .rank = fortran ? ndims : 0,
                                .type = typed ? field->type : RDMA_TYPE_BYTE,
                                .kind = ARRAY_OF_FIELD};
    bool halved = !field->compact;
    for (int i = 0; i < ndims; i++) {
        const int d = fortran ? i : ndims - 1 - i;
        const bool halve = !halved && (!field->parity_dims || field->parity_dims >> d & 1);
        expected.extents[d] = (extent_of(field, d) + halve) / (1U + halve) + padding_of(field, d);
        expected.size *= expected.extents[d];
        halved = halved || halve;
    }
    return expected;
}

/* A field that did not come from rdma_field has no note of its rank. If all its dimensions have an
 * interior, the program has probably assigned one scalar to them, so the grid's rank is taken. */
static int rank_of(const rdma_field_t *field, int ndims)
{
    if (field->reserved[NOTE])
        return (int)min_size(field->reserved[NOTE] & NOTED_RANK, RDMA_MAX_DIMS);
    int rank = RDMA_MAX_DIMS;
    while (rank > ndims && field->interior[rank - 1] == 0)
        rank--;
    return rank == RDMA_MAX_DIMS ? ndims : rank;
}

/* The library reads as many dimensions as the grid has. It would leave out further ones, and take
 * a field with fewer for an empty one. */
int rdmai_f_misfit_rank(const rdma_field_t *field, int ndims)
{
    const int rank = rank_of(field, ndims);
    for (int d = 0; d < RDMA_MAX_DIMS; d++) {
        const size_t cells = extent_of(field, d) + padding_of(field, d);
        if (d >= ndims ? d < rank && cells > 1 : d >= rank && cells == 0)
            return rank;
    }
    return 0;
}

rdma_field_t rdmai_f_plain_field(const rdma_field_t *field, unsigned flags)
{
    rdma_field_t plain = *field;
    plain.reserved[NOTE] = 0;
    if (flags & RDMA_HALO_TYPED && field->reserved[NOTE] & NOTED_COMPLEX)
        plain.type = field->type == RDMA_TYPE_DOUBLE  ? RDMA_TYPE_COMPLEX_DOUBLE
                     : field->type == RDMA_TYPE_FLOAT ? RDMA_TYPE_COMPLEX_FLOAT
                                                      : field->type;
    return plain;
}

/* Checks the ranks of the fields, and copies them. The library checks all else. */
static rdma_status_t read_fields(int ndims, int nfields, const rdma_field_t *fields, unsigned flags,
                                 rdma_field_t *plain)
{
    if (!plain)
        return REFUSE(RDMA_ERR_NO_MEMORY, "no memory for %d fields", nfields);
    for (int i = 0; i < nfields; i++) {
        const int rank =
            ndims >= 1 && ndims <= RDMA_MAX_DIMS ? rdmai_f_misfit_rank(&fields[i], ndims) : 0;
        if (rank)
            return REFUSE(RDMA_ERR_ARGUMENT,
                          "field %d has rank %d, but the grid has %d dimensions; %s", i + 1, rank,
                          ndims,
                          rank > ndims ? "add dimensions of one process to the grid"
                                       : "give the array dimensions of one cell");
        plain[i] = rdmai_f_plain_field(&fields[i], flags);
    }
    return RDMA_SUCCESS;
}

RDMA_API void rdma_f_halo_create(rdma_t *const *ctx, const rdma_grid_t *grid, int nfields,
                                 const rdma_field_t *fields, struct plan_handle *plan,
                                 const int *flags, int *status)
{
    rdma_field_t *plain = calloc(max_size((size_t)nfields, 1), sizeof *plain);
    const unsigned wanted = flags ? (unsigned)*flags : RDMA_HALO_BOX;
    const rdma_status_t own = read_fields(grid->ndims, nfields, fields, wanted, plain);
    *plan = (struct plan_handle){.ctx = *ctx, .narrays = nfields};
    const rdma_status_t result =
        own ? own : rdma_halo_create(*ctx, grid, nfields, plain, wanted, &plan->halo);
    free(plain);
    for (int i = 0; result == RDMA_SUCCESS && i < nfields && i < ARRAYS_MAX; i++)
        plan->arrays[i] = expected_of(&fields[i], grid->ndims, wanted);
    FINISH_COLLECTIVE(*ctx, result, status);
}

RDMA_API void rdma_f_halo_create_faces(rdma_t *const *ctx, int nfaces, const rdma_face_t *faces,
                                       struct plan_handle *plan, const int *flags, int *status)
{
    *plan = (struct plan_handle){.ctx = *ctx, .nfaces = nfaces};
    FINISH(*ctx,
           rdma_halo_create_faces(*ctx, nfaces, faces, flags ? (unsigned)*flags : 0, &plan->halo),
           status);
}

RDMA_API void rdma_f_halo_create_line(rdma_t *const *ctx, int prev, int next, size_t capacity,
                                      struct plan_handle *plan, int *status)
{
    *plan = (struct plan_handle){.ctx = *ctx};
    FINISH(*ctx, rdma_halo_create_line(*ctx, prev, next, capacity, 0, &plan->halo), status);
}

rdma_status_t rdmai_f_read_cell(const CFI_cdesc_t *mold, const int *width, struct cell *cell)
{
    const size_t elements = width ? (size_t)*width : 1;
    cell->type = rdmai_f_type_of(mold);
    cell->size = elements * mold->elem_len;
    cell->numbers = cell->type == RDMA_TYPE_BYTE ? cell->size : elements;
    return width && *width < 1 ? REFUSE(RDMA_ERR_ARGUMENT, "width is %d", *width) : RDMA_SUCCESS;
}

static rdma_status_t read_ids(const CFI_cdesc_t *list, int nowned, struct packed *ids)
{
    TRY(rdmai_f_pack(NULL, "ids", list, ids));
    if (ids->size == UNKNOWN_SIZE)
        return REFUSE(RDMA_ERR_ARGUMENT,
                      "ids is an assumed-size array or a section like a(n:n-2); pass ids(1:n)");
    if (nowned < 0 || (size_t)nowned > ids->size / sizeof(int64_t))
        return REFUSE(RDMA_ERR_ARGUMENT, "nowned is %d, but there are %zu ids", nowned,
                      ids->size / sizeof(int64_t));
    return RDMA_SUCCESS;
}

/* Creates a plan with owners if `nowned` is given, and else one of shared points. */
static rdma_status_t create_index(rdma_t *ctx, const CFI_cdesc_t *id_list, const int *nowned,
                                  const CFI_cdesc_t *mold, const int *width, unsigned flags,
                                  struct plan_handle *plan)
{
    struct packed packed;
    struct cell cell;
    *plan = (struct plan_handle){.ctx = ctx, .narrays = 1};
    TRY(rdmai_f_read_cell(mold, width, &cell));
    plan->arrays[0] = expected_cells(ARRAY_OF_IDS, cell);
    plan->arrays[0].rank = (unsigned char)id_list->rank;
    rdma_status_t result = read_ids(id_list, nowned ? *nowned : 0, &packed);
    const size_t count = packed.size / sizeof(int64_t);
    const int64_t *ids = packed.argument->base_addr;
    if (result == RDMA_SUCCESS)
        result = nowned ? rdma_halo_create_index(ctx, (size_t)*nowned, count - (size_t)*nowned, ids,
                                                 cell.type, cell.numbers, flags, &plan->halo)
                        : rdma_halo_create_shared_points(ctx, count, ids, cell.type, cell.numbers,
                                                         flags, &plan->halo);
    free(packed.copy);
    return result;
}

RDMA_API void rdma_f_halo_create_index(rdma_t *const *ctx, const CFI_cdesc_t *ids, int nowned,
                                       const CFI_cdesc_t *mold, struct plan_handle *plan,
                                       const int *width, int *status)
{
    FINISH_COLLECTIVE(*ctx, create_index(*ctx, ids, &nowned, mold, width, 0, plan), status);
}

RDMA_API void rdma_f_halo_create_shared_points(rdma_t *const *ctx, const CFI_cdesc_t *ids,
                                               const CFI_cdesc_t *mold, struct plan_handle *plan,
                                               const int *width, int *status)
{
    FINISH_COLLECTIVE(*ctx, create_index(*ctx, ids, NULL, mold, width, 0, plan), status);
}

RDMA_API void rdma_f_halo_create_shared_points_flags(rdma_t *const *ctx, const CFI_cdesc_t *ids,
                                                     const CFI_cdesc_t *mold,
                                                     struct plan_handle *plan, const int *width,
                                                     int *status, int flags)
{
    finish(*ctx, create_index(*ctx, ids, NULL, mold, width, (unsigned)flags, plan), status,
           "rdma_f_halo_create_shared_points", rdma_refuse_collective);
}

static rdma_status_t create_like(const struct plan_handle *model, int nfields,
                                 const CFI_cdesc_t *mold, const int *width,
                                 struct plan_handle *plan)
{
    struct cell cell = {0};
    *plan = (struct plan_handle){.ctx = model->ctx};
    if (model->halo)
        TRY(rdmai_f_read_cell(mold, width, &cell));
    TRY(rdma_halo_create_like(model->halo, nfields, cell.type, cell.numbers, &plan->halo));
    plan->narrays = nfields * model->narrays;
    for (int i = 0; i < plan->narrays && i < ARRAYS_MAX; i++) {
        plan->arrays[i] = model->arrays[i % model->narrays];
        plan->arrays[i].cell = cell.size;
        plan->arrays[i].type = cell.type;
    }
    return RDMA_SUCCESS;
}

RDMA_API void rdma_f_halo_create_like(const struct plan_handle *model, int nfields,
                                      const CFI_cdesc_t *mold, struct plan_handle *plan,
                                      const int *width, int *status)
{
    FINISH_COLLECTIVE(context_of(model), create_like(model, nfields, mold, width, plan), status);
}

RDMA_API void rdma_f_halo_destroy(struct plan_handle *plan, int *status)
{
    const rdma_status_t result = rdma_halo_destroy(plan->halo);
    FINISH(context_of(plan), result, status);
    if (result == RDMA_SUCCESS)
        *plan = (struct plan_handle){0};
}

/* Reads one number for each of `ndims` dimensions from a list, or from a scalar for all. */
static rdma_status_t read_numbers(const char *role, const CFI_cdesc_t *list, int ndims,
                                  size_t numbers[RDMA_MAX_DIMS])
{
    if (ndims < 1 || ndims > RDMA_MAX_DIMS)
        return REFUSE(RDMA_ERR_ARGUMENT, "there are %d dimensions, not 1 to %d", ndims,
                      RDMA_MAX_DIMS);
    if (list->rank > 1 || (list->rank == 1 && list->dim[0].extent != ndims))
        return REFUSE(RDMA_ERR_ARGUMENT, "%s must have one number for each of %d dimensions", role,
                      ndims);
    for (int d = 0; d < ndims; d++) {
        const char *at = (const char *)list->base_addr + (list->rank ? d * list->dim[0].sm : 0);
        const int number = *(const int *)at;
        if (number < 0)
            return REFUSE(RDMA_ERR_ARGUMENT, "%s(%d) is %d", role, d + 1, number);
        numbers[d] = (size_t)number;
    }
    return RDMA_SUCCESS;
}

static rdma_status_t describe_field(const CFI_cdesc_t *array, const CFI_cdesc_t *lo,
                                    const CFI_cdesc_t *hi, const CFI_cdesc_t *padding,
                                    const CFI_cdesc_t *padding_lo, rdma_field_t *field)
{
    TRY(read_numbers("lo", lo, array->rank, field->lo));
    TRY(read_numbers("hi", hi ? hi : lo, array->rank, field->hi));
    if (padding)
        TRY(read_numbers("padding", padding, array->rank, field->padding));
    if (padding_lo)
        TRY(read_numbers("padding_lo", padding_lo, array->rank, field->padding_lo));
    for (int d = 0; d < array->rank; d++) {
        const size_t outside = extent_of(field, d) + padding_of(field, d);
        if (array->dim[d].extent < (ptrdiff_t)outside)
            return REFUSE(RDMA_ERR_ARGUMENT,
                          "dimension %d has %td cells, too few for %zu of ghosts and padding",
                          d + 1, array->dim[d].extent, outside);
        field->interior[d] = (size_t)array->dim[d].extent - outside;
    }
    const rdma_type_t type = rdmai_f_type_of(array);
    field->type = real_type(type);
    field->elem_size = array->elem_len;
    field->reserved[NOTE] = (uint64_t)array->rank | (field->type != type ? NOTED_COMPLEX : 0);
    return RDMA_SUCCESS;
}

/* After a refusal its elem_size is 0, which no constructor takes. */
RDMA_API rdma_field_t rdma_f_field(const CFI_cdesc_t *array, const CFI_cdesc_t *lo,
                                   const CFI_cdesc_t *hi, const CFI_cdesc_t *padding, int *status)
{
    rdma_field_t field = {.order = RDMA_ORDER_FORTRAN};
    FINISH(NULL, describe_field(array, lo, hi, padding, NULL, &field), status);
    return field;
}

RDMA_API rdma_field_t rdma_f_field_padding_lo(const CFI_cdesc_t *array, const CFI_cdesc_t *lo,
                                              const CFI_cdesc_t *hi, const CFI_cdesc_t *padding,
                                              int *status, const CFI_cdesc_t *padding_lo)
{
    rdma_field_t field = {.order = RDMA_ORDER_FORTRAN};
    finish(NULL, describe_field(array, lo, hi, padding, padding_lo, &field), status, "rdma_f_field",
           rdma_report_error);
    return field;
}

RDMA_API void rdma_f_grid_choose(rdma_t *const *ctx, rdma_grid_t *grid, const CFI_cdesc_t *extents,
                                 int *status)
{
    size_t cells[RDMA_MAX_DIMS];
    const rdma_status_t own =
        extents ? read_numbers("extents", extents, grid->ndims, cells) : RDMA_SUCCESS;
    FINISH(*ctx, own ? own : rdma_grid_choose(*ctx, extents ? cells : NULL, grid), status);
}

RDMA_API void rdma_f_grid_from_cart(rdma_t *const *ctx, const int *handle, rdma_grid_t *grid,
                                    int *status)
{
    intptr_t cart = 0;
    const rdma_status_t own = rdma_comm_from_handle(*ctx, "rdma_grid_from_cart", handle, &cart);
    FINISH(*ctx, own ? own : rdma_grid_from_cart(*ctx, (MPI_Comm)cart, grid), status);
}

static rdma_status_t write_numbers(const char *role, const size_t *numbers, int ndims, int origin,
                                   const CFI_cdesc_t *list)
{
    if (list && list->dim[0].extent < ndims)
        return REFUSE(RDMA_ERR_ARGUMENT, "%s has no room for %d dimensions", role, ndims);
    for (int d = 0; list && d < ndims; d++)
        *(int *)((char *)list->base_addr + d * list->dim[0].sm) = (int)numbers[d] + origin;
    return RDMA_SUCCESS;
}

static rdma_status_t grid_block(rdma_t *ctx, const rdma_grid_t *grid, int pid,
                                const CFI_cdesc_t *extents, const CFI_cdesc_t *first,
                                const CFI_cdesc_t *count)
{
    size_t cells[RDMA_MAX_DIMS];
    size_t firsts[RDMA_MAX_DIMS];
    size_t counts[RDMA_MAX_DIMS];
    TRY(read_numbers("extents", extents, grid->ndims, cells));
    TRY(rdma_grid_block(ctx, grid, pid, cells, firsts, counts));
    TRY(write_numbers("first", firsts, grid->ndims, 1, first));
    return write_numbers("count", counts, grid->ndims, 0, count);
}

RDMA_API void rdma_f_grid_block(rdma_t *const *ctx, const rdma_grid_t *grid, int pid,
                                const CFI_cdesc_t *extents, const CFI_cdesc_t *first,
                                const CFI_cdesc_t *count, int *status)
{
    FINISH(*ctx, grid_block(*ctx, grid, pid, extents, first, count), status);
}
