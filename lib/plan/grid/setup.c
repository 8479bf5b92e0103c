/* Cuts the ghosts into boxes that have one owner, and requests each box from its owner. */
#include "plan/grid/builder.h"

#include <stdlib.h>

/* Only ghosts that wrap many times round tiny periodic extents come near this. */
#define BOXES_MAX ((size_t)1 << 22)

/* A run of cells along one dimension that have one owner. */
struct owner_run {
    size_t at; /* in our array */
    size_t count;
    size_t start; /* in the owner's interior */
    int coord;
    bool ghost;
    bool wrapped; /* ghosts that wrap.c fills */
    unsigned odd; /* 1 if its first cell's global index is odd */
};

/* A box of its interior that an owner is to send. In a dimension with a parity, the box has every
 * other cell from `start`. */
struct box_request {
    int field;
    int reverse_only;
    size_t start[RDMA_MAX_DIMS];
    size_t count[RDMA_MAX_DIMS];
};

static rdma_status_t too_many(const struct builder *builder, int field, int d)
{
    return HALO_FAIL(&builder->plan->halo, RDMA_ERR_LIMIT,
                     "with dimension %d, pid %d's field %d spans more than %zu blocks", d,
                     builder->spec->ctx->job.pid, field, BOXES_MAX);
}

static size_t cells_before(const struct grid_spec *spec, int field, int d, int coord)
{
    size_t cells = 0;
    while (coord-- > 0)
        cells += block_at(spec, field, d, coord);
    return cells;
}

static rdma_status_t add_run(struct builder *builder, int field, int d, struct owner_run run)
{
    struct buffer *runs = &builder->runs[d];
    if (run.count == 0)
        return RDMA_SUCCESS;
    if (BUFFER_COUNT(runs, struct owner_run) == BOXES_MAX)
        return too_many(builder, field, d);
    if (!buffer_reserve(runs, sizeof run))
        return no_memory_for_copies(builder->plan);
    if (builder->spec->fields[field].parity_dims >> d & 1)
        run.odd = (cells_before(builder->spec, field, d, run.coord) + run.start) & 1;
    *BUFFER_PUSH(runs, struct owner_run) = run;
    return RDMA_SUCCESS;
}

/* Adds the runs of one side's ghosts, and sets `*filled` to how many their owners fill. */
static rdma_status_t add_ghost_runs(struct builder *builder, int index, int d, int direction,
                                    size_t *filled)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    const size_t width = direction < 0 ? field->lo[d] : field->hi[d];
    int coord = spec->coords[d];
    int empty = 0; /* consecutive empty blocks; if all are empty, the ghosts have no owner */
    for (size_t done = 0; done < width && empty < spec->grid.procs[d];) {
        coord = next_coord(&spec->grid, d, coord, direction);
        if (coord < 0)
            break;
        const size_t cells = block_at(spec, index, d, coord);
        struct owner_run run = {.count = min_size(cells, width - done),
                                .coord = coord,
                                .ghost = true,
                                .wrapped = rdmai_is_wrapped(builder, index, d)};
        run.at =
            direction < 0 ? width - done - run.count : field->lo[d] + field->interior[d] + done;
        run.start = direction < 0 ? cells - run.count : 0;
        TRY(add_run(builder, index, d, run));
        done += run.count;
        *filled = run.wrapped ? 0 : done;
        empty = cells ? 0 : empty + 1;
    }
    return RDMA_SUCCESS;
}

/* Cells from `at` on, in an array that stores `extents` cells. Along a dimension with a parity they
 * are every other cell, unless that dimension is stored `halved`. */
static struct piece_end locate(const struct grid_spec *spec, int index, const size_t *extents,
                               int halved, const size_t *at, const size_t *count)
{
    const rdma_field_t *field = &spec->fields[index];
    struct piece_end end = {.array = index, .layout.block = field->elem_size};
    size_t stride = field->elem_size;
    for (int rank = 0; rank < spec->grid.ndims; rank++) {
        const int d = dimension_by_speed(field, spec->grid.ndims, rank);
        const size_t step = field->parity_dims >> d & 1 && d != halved ? 2 * stride : stride;
        end.offset += at[d] * stride;
        rdmai_layout_append(&end.layout, (struct level){count[d], (int64_t)step});
        stride *= extents[d];
    }
    return end;
}

struct piece_end rdmai_locate_box(const struct builder *builder, int index, const size_t *at,
                                  const size_t *count)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    const int halved = halved_dimension(field, spec->grid.ndims);
    size_t extents[RDMA_MAX_DIMS] = {0}, stored[RDMA_MAX_DIMS] = {0};
    for (int d = 0; d < spec->grid.ndims; d++) {
        extents[d] = stored_extent(field, spec->grid.ndims, d);
        stored[d] = field->padding_lo[d] + (d == halved ? at[d] / 2 : at[d]);
    }
    struct piece_end end = locate(spec, index, extents, halved, stored, count);
    end.pid = spec->ctx->job.pid;
    return end;
}

static struct piece_end locate_request(const struct builder *builder,
                                       const struct box_request *request)
{
    size_t at[RDMA_MAX_DIMS];
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        at[d] = builder->spec->fields[request->field].lo[d] + request->start[d];
    return rdmai_locate_box(builder, request->field, at, request->count);
}

/* The owner's ghosts and padding are unknown here, so its bare interior stands in for its array. */
static struct piece_end locate_elsewhere(const struct grid_spec *spec, const int *coords,
                                         const struct box_request *request)
{
    size_t extents[RDMA_MAX_DIMS] = {0};
    for (int d = 0; d < spec->grid.ndims; d++)
        extents[d] = block_at(spec, request->field, d, coords[d]);
    struct piece_end end =
        locate(spec, request->field, extents, -1, request->start, request->count);
    end.pid = pid_at(&spec->grid, coords);
    return end;
}

/* Plans to receive the ghosts at `at`, and requests them from their owner at `coords`. */
static rdma_status_t add_request(struct builder *builder, const int *coords,
                                 const struct box_request *request, const size_t *at)
{
    const struct grid_spec *spec = builder->spec;
    const bool own = pid_at(&spec->grid, coords) == spec->ctx->job.pid;
    struct plan_piece piece = {
        .source = own ? locate_request(builder, request) : locate_elsewhere(spec, coords, request),
        .target = rdmai_locate_box(builder, request->field, at, request->count),
        .reverse_only = request->reverse_only};
    TRY(rdmai_strided_add(builder->plan, &piece));
    if (!own)
        rdmai_sparse_add(&builder->sparse, piece.source.pid, request, sizeof *request);
    return piece.reverse_only ? RDMA_SUCCESS
                              : rdmai_add_wrapped_box(builder, &piece, request->count, 0);
}

/* The cells of one parity in a box are half of its sublattices of step 2. `shifts` picks one, with
 * a bit for each dimension in which it starts at the second cell. */
static rdma_status_t request_sublattice(struct builder *builder, int index,
                                        const struct owner_run *const *runs, unsigned shifts)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    struct box_request request = {.field = index};
    size_t at[RDMA_MAX_DIMS] = {0};
    int coords[RDMA_MAX_DIMS] = {0};
    unsigned odd = 0;
    for (int d = 0; d < spec->grid.ndims; d++) {
        const unsigned shift = shifts >> d & 1;
        request.start[d] = runs[d]->start + shift;
        request.count[d] =
            field->parity_dims >> d & 1 ? (runs[d]->count + 1 - shift) / 2 : runs[d]->count;
        at[d] = runs[d]->at + shift;
        coords[d] = runs[d]->coord;
        request.reverse_only |= runs[d]->wrapped;
        odd ^= runs[d]->odd ^ shift;
        if (request.count[d] == 0)
            return RDMA_SUCCESS;
    }
    if (odd != (field->parity == RDMA_PARITY_ODD))
        return RDMA_SUCCESS;
    return add_request(builder, coords, &request, at);
}

/* Box `number` takes one run from each dimension, the fastest in memory changing first. */
static rdma_status_t request_box(struct builder *builder, int index, size_t number)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    const struct owner_run *runs[RDMA_MAX_DIMS] = {0};
    int ghostly = 0;
    for (int rank = 0; rank < spec->grid.ndims; rank++) {
        const int d = dimension_by_speed(field, spec->grid.ndims, rank);
        const size_t count = BUFFER_COUNT(&builder->runs[d], struct owner_run);
        runs[d] = &BUFFER_ITEMS(&builder->runs[d], struct owner_run)[number % count];
        number /= count;
        ghostly += runs[d]->ghost;
    }
    if (ghostly == 0 || (ghostly > 1 && spec->flags & RDMA_HALO_STAR))
        return RDMA_SUCCESS;
    for (unsigned shifts = 0; shifts <= field->parity_dims; shifts++) {
        if ((shifts & field->parity_dims) == shifts)
            TRY(request_sublattice(builder, index, runs, shifts));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t request_field(struct builder *builder, int index)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    const int halved = halved_dimension(field, spec->grid.ndims);
    if (halved >= 0 && spec->grid.periodic[halved] &&
        cells_before(spec, index, halved, spec->grid.procs[halved]) % 2 != 0)
        return HALO_FAIL(
            &builder->plan->halo, RDMA_ERR_ARGUMENT,
            "field %d is compact, so periodic dimension %d needs an even global extent", index,
            halved);
    struct widths filled = {0};
    size_t boxes = 1;
    for (int d = 0; d < spec->grid.ndims; d++) {
        const struct owner_run interior = {
            .at = field->lo[d], .count = field->interior[d], .coord = spec->coords[d]};
        buffer_clear(&builder->runs[d]);
        TRY(add_run(builder, index, d, interior));
        if (!rdmai_is_wrapped(builder, index, d) || spec->flags & RDMA_HALO_TYPED) {
            TRY(add_ghost_runs(builder, index, d, -1, &filled.lo[d]));
            TRY(add_ghost_runs(builder, index, d, 1, &filled.hi[d]));
        }
        boxes *= BUFFER_COUNT(&builder->runs[d], struct owner_run);
        if (boxes > BOXES_MAX)
            return too_many(builder, index, d);
    }
    for (size_t number = 0; number < boxes; number++)
        TRY(request_box(builder, index, number));
    return rdmai_wrap_field(builder, index, filled);
}

static rdma_status_t request_ghosts(struct builder *builder)
{
    const struct grid_spec *spec = builder->spec;
    struct strided_plan *plan = builder->plan;
    TRY(rdmai_strided_set_arrays(plan, (size_t)spec->nfields));
    for (int index = 0; index < spec->nfields; index++) {
        const rdma_field_t *field = &spec->fields[index];
        plan->arrays[index] = (struct strided_array){.type = field->type,
                                                     .cell_size = field->elem_size,
                                                     .precision = rdmai_precision_of(field)};
        if (spec->flags & RDMA_HALO_TYPED)
            plan->halo.types |= 1U << field->type;
        TRY(request_field(builder, index));
    }
    return RDMA_SUCCESS;
}

/* An array that the plan uses at all must be there in full. */
static void set_sizes(const struct builder *builder)
{
    const struct grid_spec *spec = builder->spec;
    for (int index = 0; index < spec->nfields; index++) {
        size_t *size = &builder->plan->halo.arrays[index].size;
        *size = *size > 0 ? spec->fields[index].elem_size : 0;
        for (int d = 0; d < spec->grid.ndims; d++)
            *size *= stored_extent(&spec->fields[index], spec->grid.ndims, d);
    }
}

static rdma_status_t accept_requests(struct builder *builder, const struct eager_list *in)
{
    for (const struct eager_message *eager = in->items; eager < in->items + in->count; eager++) {
        for (size_t at = 0; at < eager->length; at += sizeof(struct box_request)) {
            struct box_request request;
            memcpy(&request, eager->bytes + at, sizeof request);
            struct plan_piece piece = {.source = locate_request(builder, &request),
                                       .target.pid = eager->pid,
                                       .reverse_only = request.reverse_only};
            TRY(rdmai_strided_add(builder->plan, &piece));
        }
    }
    set_sizes(builder);
    return RDMA_SUCCESS;
}

#define KIND(typed)                                                                                \
    {                                                                                              \
        .id = PLAN_GRID, .size = sizeof(struct strided_plan), .array_noun = "field",               \
        .release = rdmai_strided_release, STRIDED_HOOKS(typed)                                     \
    }

static const struct halo_kind untyped_kind = KIND(false), typed_kind = KIND(true);

static rdma_status_t build(struct grid_spec *spec, rdma_status_t own, rdma_halo_t **result)
{
    const struct halo_kind *kind = spec->flags & RDMA_HALO_TYPED ? &typed_kind : &untyped_kind;
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(spec->ctx, kind, own, result, &halo));
    struct builder builder = {.spec = spec, .plan = (struct strided_plan *)halo};
    const struct eager_list *requests = NULL;
    rdma_status_t agreed = rdmai_survey(spec);
    if (!agreed)
        agreed = rdmai_sparse_exchange(spec->ctx, PLAN_GRID, request_ghosts(&builder),
                                       &builder.sparse, NULL, &requests);
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        rdmai_buffer_free(&builder.runs[d]);
    return rdmai_strided_open(builder.plan, agreed,
                              agreed ? agreed : accept_requests(&builder, requests), result);
}

static rdma_status_t create(rdma_t *ctx, const rdma_grid_t *grid, int nfields,
                            const rdma_field_t *fields, unsigned flags, rdma_halo_t **halo)
{
    struct grid_spec spec = {.ctx = ctx};
    const rdma_status_t status =
        build(&spec, rdmai_grid_spec_read(&spec, grid, nfields, fields, flags), halo);
    rdmai_grid_spec_free(&spec);
    return status;
}

rdma_status_t rdma_halo_create(rdma_t *ctx, const rdma_grid_t *grid, int nfields,
                               const rdma_field_t *fields, unsigned flags, rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, grid, nfields, fields, flags, halo));
}
