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
    unsigned odd; /* 1 if its first cell's global index is odd */
};

/* A box of its interior that an owner is to send. In a dimension with a parity, the box has every
 * other cell from `start`. */
struct box_request {
    size_t field;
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
        return builder_no_memory(builder);
    if (builder->spec->fields[field].parity_dims >> d & 1)
        run.odd = (cells_before(builder->spec, field, d, run.coord) + run.start) & 1;
    *BUFFER_PUSH(runs, struct owner_run) = run;
    return RDMA_SUCCESS;
}

/* Adds the runs of one side's ghosts, and sets `*filled` to how many ghosts have an owner. */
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
        struct owner_run run = {
            .count = min_size(cells, width - done), .coord = coord, .ghost = true};
        run.at =
            direction < 0 ? width - done - run.count : field->lo[d] + field->interior[d] + done;
        run.start = direction < 0 ? cells - run.count : 0;
        TRY(add_run(builder, index, d, run));
        *filled = done += run.count;
        empty = cells ? 0 : empty + 1;
    }
    return RDMA_SUCCESS;
}

static size_t locate_request(const struct builder *builder, const struct box_request *request,
                             struct box_layouts *layouts)
{
    size_t at[RDMA_MAX_DIMS];
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        at[d] = builder->spec->fields[request->field].lo[d] + request->start[d];
    return rdmai_locate_box(builder, request->field, at, request->count, layouts);
}

/* Plans to receive the ghosts at `at`, and requests them from their owner. */
static rdma_status_t add_request(struct builder *builder, int pid,
                                 const struct box_request *request, const size_t *at)
{
    struct box_layouts layouts;
    struct box box = {.pid = pid,
                      .ghost =
                          rdmai_locate_box(builder, request->field, at, request->count, &layouts)};
    TRY(rdmai_reserve_box(builder, &layouts, false, &box));
    TRY(rdmai_add_wrapped_box(builder, (int)request->field, box, request->count, 0));
    if (pid != builder->spec->ctx->job.pid) {
        rdmai_sparse_add(&builder->sparse, pid, request, sizeof *request);
        return rdmai_add_copy(builder, LIST_UNPACKS, request->field, &layouts, box);
    }
    box.source = locate_request(builder, request, &layouts);
    TRY(rdmai_reserve_box(builder, &layouts, true, &box));
    return rdmai_add_copy(builder, LIST_LOCALS, request->field, &layouts, box);
}

/* The cells of one parity in a box are half of its sublattices of step 2. `shifts` picks one, with
 * a bit for each dimension in which it starts at the second cell. */
static rdma_status_t request_sublattice(struct builder *builder, int index,
                                        const struct owner_run *const *runs, unsigned shifts)
{
    const struct grid_spec *spec = builder->spec;
    const rdma_field_t *field = &spec->fields[index];
    struct box_request request = {.field = (size_t)index};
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
        odd ^= runs[d]->odd ^ shift;
        if (request.count[d] == 0)
            return RDMA_SUCCESS;
    }
    if (odd != (field->parity == RDMA_PARITY_ODD))
        return RDMA_SUCCESS;
    return add_request(builder, pid_at(&spec->grid, coords), &request, at);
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
        if (!rdmai_is_wrapped(builder, index, d)) {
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
    struct grid_plan *plan = builder->plan;
    plan->fields = calloc((size_t)spec->nfields, sizeof *plan->fields);
    if (!plan->fields)
        return builder_no_memory(builder);
    plan->nfields = spec->nfields;
    TRY(rdmai_halo_set_arrays(&plan->halo, (size_t)spec->nfields));
    for (int field = 0; field < spec->nfields; field++) {
        plan->fields[field].precision = rdmai_precision_of(&spec->fields[field]);
        plan->fields[field].size = spec->fields[field].elem_size;
        for (int d = 0; d < spec->grid.ndims; d++)
            plan->fields[field].size *= stored_extent(&spec->fields[field], spec->grid.ndims, d);
        TRY(request_field(builder, field));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t accept_requests(struct builder *builder, const struct eager_list *in)
{
    for (const struct eager_message *eager = in->items; eager < in->items + in->count; eager++) {
        for (size_t at = 0; at < eager->length; at += sizeof(struct box_request)) {
            struct box_request request;
            struct box_layouts layouts;
            memcpy(&request, eager->bytes + at, sizeof request);
            struct box box = {.pid = eager->pid,
                              .source = locate_request(builder, &request, &layouts)};
            TRY(rdmai_reserve_box(builder, &layouts, true, &box));
            TRY(rdmai_add_copy(builder, LIST_PACKS, request.field, &layouts, box));
        }
    }
    rdmai_finish_copies(builder->plan);
    return RDMA_SUCCESS;
}

static rdma_status_t build(struct grid_spec *spec, rdma_status_t own, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(spec->ctx, &rdmai_grid_kind, own, result, &halo));
    struct builder builder = {.spec = spec, .plan = (struct grid_plan *)halo};
    const struct eager_list *requests = NULL;
    rdma_status_t agreed = rdmai_survey(spec);
    if (!agreed)
        agreed = rdmai_sparse_exchange(spec->ctx, PLAN_GRID, request_ghosts(&builder),
                                       &builder.sparse, NULL, &requests);
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        rdmai_buffer_free(&builder.runs[d]);
    return rdmai_halo_open(halo, agreed, agreed ? agreed : accept_requests(&builder, requests),
                           result);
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
