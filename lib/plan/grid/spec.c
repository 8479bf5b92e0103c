/* Checks one process's description of a grid and its fields. */
#include "plan/grid/grid.h"

#include <stdio.h>
#include <stdlib.h>

#define INVALID(ctx, ...) FAIL(&(ctx)->job, RDMA_ERR_ARGUMENT, __VA_ARGS__)

rdma_status_t rdmai_grid_check(rdma_t *ctx, const rdma_grid_t *grid, bool open)
{
    if (!grid)
        return INVALID(ctx, "grid is NULL");
    if (grid->ndims < 1 || grid->ndims > RDMA_MAX_DIMS)
        return INVALID(ctx, "the grid has %d dimensions, not 1 to %d", grid->ndims, RDMA_MAX_DIMS);
    if (!all_zero(grid->reserved, sizeof grid->reserved))
        return INVALID(ctx, "the grid's reserved members are not zero");

    char text[RDMA_MAX_DIMS * 14] = "";
    size_t product = 1;
    bool whole = true;
    for (int d = 0; d < grid->ndims; d++) {
        if (grid->procs[d] < (open ? 0 : 1))
            return INVALID(ctx, "the grid has %d processes in dimension %d", grid->procs[d], d);
        snprintf(text + strlen(text), sizeof text - strlen(text), d ? " x %d" : "%d",
                 grid->procs[d]);
        product = min_size(product * max_size((size_t)grid->procs[d], 1), NPROCS_MAX);
        whole = whole && grid->procs[d] > 0;
    }
    const size_t nprocs = (size_t)ctx->job.nprocs;
    if (whole ? product != nprocs : nprocs % product != 0)
        return INVALID(ctx, "the grid's dimensions, %s, %s multiply to the %zu processes", text,
                       whole ? "do not" : "cannot", nprocs);
    return RDMA_SUCCESS;
}

static rdma_status_t check_wire(rdma_t *ctx, const rdma_field_t *field, int index)
{
    if ((unsigned)field->wire > RDMA_WIRE_FIXED8)
        return INVALID(ctx, "field %d has the unknown wire %d", index, (int)field->wire);
    if (field->wire == RDMA_WIRE_EXACT)
        return RDMA_SUCCESS;
    const size_t unit = field->type == RDMA_TYPE_DOUBLE ? sizeof(double) : sizeof(float);
    if ((unsigned)field->type > RDMA_TYPE_FLOAT || field->elem_size % unit != 0)
        return INVALID(ctx, "field %d has a reduced wire, so its cells must be doubles or floats",
                       index);
    if (!is_valid_scale(field->scale))
        return INVALID(ctx, "field %d has a scale that is negative or not finite", index);
    return RDMA_SUCCESS;
}

static rdma_status_t check_typed(rdma_t *ctx, const rdma_field_t *field, int index)
{
    if ((unsigned)field->type >= TYPE_COUNT)
        return INVALID(ctx, "field %d has the unknown type %d", index, (int)field->type);
    if (field->elem_size % type_size(field->type) != 0)
        return INVALID(ctx, "field %d's elem_size, %zu, is no multiple of the size of its %s",
                       index, field->elem_size, rdmai_type_names[field->type]);
    if (field->wire != RDMA_WIRE_EXACT)
        return INVALID(ctx, "field %d has a reduced wire, which RDMA_HALO_TYPED does not allow",
                       index);
    return RDMA_SUCCESS;
}

static rdma_status_t check_members(rdma_t *ctx, const rdma_field_t *field, int index, int ndims)
{
    if (field->elem_size == 0)
        return INVALID(ctx, "field %d has an elem_size of 0", index);
    if ((unsigned)field->order > RDMA_ORDER_FORTRAN)
        return INVALID(ctx, "field %d has the unknown order %d", index, (int)field->order);
    if ((unsigned)field->parity > RDMA_PARITY_ODD)
        return INVALID(ctx, "field %d has the unknown parity %d", index, (int)field->parity);
    if (field->parity_dims >> ndims)
        return INVALID(ctx, "field %d has parity_dims past dimension %d", index, ndims - 1);
    if (field->compact && field->parity == RDMA_PARITY_ALL)
        return INVALID(ctx, "field %d is compact, but has no parity", index);
    if (!all_zero(field->reserved, sizeof field->reserved))
        return INVALID(ctx, "field %d's reserved members are not zero", index);
    return check_wire(ctx, field, index);
}

/* Empty dimensions count as 1, so that no stride can overflow either. */
static rdma_status_t check_size(rdma_t *ctx, const rdma_field_t *field, int index, int ndims)
{
    size_t size = field->elem_size;
    for (int d = 0; d < ndims; d++) {
        const size_t parts = field->lo[d] | field->interior[d] | field->hi[d] | field->padding[d] |
                             field->padding_lo[d];
        if (parts >> 60 ||
            __builtin_mul_overflow(size, max_size(stored_extent(field, ndims, d), 1), &size) ||
            size >> 60)
            return INVALID(ctx, "the size of pid %d's field %d overflows in dimension %d",
                           ctx->job.pid, index, d);
    }
    return RDMA_SUCCESS;
}

static rdma_field_t with_defaults(rdma_field_t field, int ndims, bool typed)
{
    for (int d = ndims; d < RDMA_MAX_DIMS; d++)
        field.interior[d] = field.lo[d] = field.hi[d] = field.padding[d] = field.padding_lo[d] = 0;
    if (field.parity == RDMA_PARITY_ALL)
        field.parity_dims = 0;
    else if (field.parity_dims == 0)
        field.parity_dims = (1U << ndims) - 1;
    field.compact = field.compact != 0;
    if (field.wire == RDMA_WIRE_EXACT && !typed)
        field.type = RDMA_TYPE_BYTE;
    if (field.wire == RDMA_WIRE_EXACT || field.wire == RDMA_WIRE_FLOAT)
        field.scale = 0;
    return field;
}

static rdma_status_t allocate(struct grid_spec *spec)
{
    const size_t nfields = (size_t)spec->nfields;
    spec->fields = calloc(nfields, sizeof *spec->fields);
    bool allocated = spec->fields != NULL;
    for (int d = 0; d < spec->grid.ndims; d++) {
        spec->blocks[d] = calloc(nfields * (size_t)spec->grid.procs[d], sizeof(size_t));
        allocated = allocated && spec->blocks[d];
    }
    return allocated
               ? RDMA_SUCCESS
               : FAIL(&spec->ctx->job, RDMA_ERR_NO_MEMORY, "no memory for %zu fields", nfields);
}

rdma_status_t rdmai_grid_spec_read(struct grid_spec *spec, const rdma_grid_t *grid, int nfields,
                                   const rdma_field_t *fields, unsigned flags)
{
    rdma_t *ctx = spec->ctx;
    TRY(rdmai_grid_check(ctx, grid, false));
    if (nfields < 1)
        return INVALID(ctx, "nfields is %d, but a plan needs a field", nfields);
    if (!fields)
        return INVALID(ctx, "fields is NULL");
    if (flags & ~(unsigned)(RDMA_HALO_STAR | RDMA_HALO_TYPED))
        return INVALID(ctx,
                       "the flags %#x are not RDMA_HALO_BOX or RDMA_HALO_STAR, with or without "
                       "RDMA_HALO_TYPED",
                       flags);

    spec->flags = flags;
    spec->nfields = nfields;
    spec->grid.ndims = grid->ndims;
    for (int d = 0; d < grid->ndims; d++) {
        spec->grid.procs[d] = grid->procs[d];
        spec->grid.periodic[d] = grid->periodic[d] != 0;
    }
    coords_of(grid, ctx->job.pid, spec->coords);
    TRY(allocate(spec));
    for (int i = 0; i < nfields; i++) {
        TRY(check_members(ctx, &fields[i], i, grid->ndims));
        if (flags & RDMA_HALO_TYPED)
            TRY(check_typed(ctx, &fields[i], i));
        spec->fields[i] = with_defaults(fields[i], grid->ndims, flags & RDMA_HALO_TYPED);
        TRY(check_size(ctx, &spec->fields[i], i, grid->ndims));
    }
    return RDMA_SUCCESS;
}

void rdmai_grid_spec_free(struct grid_spec *spec)
{
    free(spec->fields);
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        free(spec->blocks[d]);
}
