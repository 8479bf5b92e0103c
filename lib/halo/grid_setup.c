/* Cuts the ghosts into boxes that have one owner, and orders those. */
#include "halo/builder.h"

#include <stdlib.h>

/* Only ghosts that wrap many times round tiny periodic extents come near this. */
#define BOXES_MAX ((size_t)1 << 22)

/* A run of cells along one dimension that have one owner. */
struct run {
    size_t at; /* in our array */
    size_t count;
    size_t start; /* in the owner's interior */
    int coord;
    bool ghost;
    unsigned odd; /* whether the global index of its first cell is */
};

/* What an owner is asked for. In a dimension with a parity, every other cell from the start. */
struct order {
    size_t field;
    size_t start[RDMA_MAX_DIMS];
    size_t count[RDMA_MAX_DIMS];
};

static rdma_status_t too_many(const struct builder *builder, int field, int d)
{
    return HALO_FAIL(&builder->plan->halo, RDMA_ERR_LIMIT,
                     "with dimension %d, pid %d's field %d spans more than %zu blocks", d,
                     builder->layout->ctx->job.pid, field, BOXES_MAX);
}

static size_t cells_before(const struct layout *layout, int field, int d, int coord)
{
    size_t cells = 0;
    while (coord-- > 0)
        cells += block_at(layout, field, d, coord);
    return cells;
}

static rdma_status_t add_run(struct builder *builder, int field, int d, struct run run)
{
    struct buffer *runs = &builder->runs[d];
    if (run.count == 0)
        return RDMA_SUCCESS;
    if (BUFFER_COUNT(runs, struct run) == BOXES_MAX)
        return too_many(builder, field, d);
    if (!buffer_reserve(runs, sizeof run))
        return builder_no_memory(builder);
    if (builder->layout->fields[field].parity_dims >> d & 1)
        run.odd = (cells_before(builder->layout, field, d, run.coord) + run.start) & 1;
    *BUFFER_PUSH(runs, struct run) = run;
    return RDMA_SUCCESS;
}

/* Counts in `*filled` the ghosts on that side that have an owner. */
static rdma_status_t add_ghost_runs(struct builder *builder, int index, int d, int direction,
                                    size_t *filled)
{
    const struct layout *layout = builder->layout;
    const rdma_field_t *field = &layout->fields[index];
    const size_t width = direction < 0 ? field->lo[d] : field->hi[d];
    int coord = layout->coords[d];
    int empty = 0; /* blocks in a row; a whole ring of them owns nothing */
    for (size_t done = 0; done < width && empty < layout->grid.procs[d];) {
        coord = next_coord(&layout->grid, d, coord, direction);
        if (coord < 0)
            break;
        const size_t cells = block_at(layout, index, d, coord);
        struct run run = {.count = min_size(cells, width - done), .coord = coord, .ghost = true};
        run.at =
            direction < 0 ? width - done - run.count : field->lo[d] + field->interior[d] + done;
        run.start = direction < 0 ? cells - run.count : 0;
        TRY(add_run(builder, index, d, run));
        *filled = done += run.count;
        empty = cells ? 0 : empty + 1;
    }
    return RDMA_SUCCESS;
}

static size_t locate_order(const struct builder *builder, const struct order *order,
                           struct shape *shape)
{
    size_t at[RDMA_MAX_DIMS];
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        at[d] = builder->layout->fields[order->field].lo[d] + order->start[d];
    return rdmai_locate_box(builder, order->field, at, order->count, shape);
}

/* Plans to receive the ghosts at `at`, and orders them from their owner. */
static rdma_status_t place_order(struct builder *builder, int pid, const struct order *order,
                                 const size_t *at)
{
    struct shape shape;
    struct box box = {.pid = pid,
                      .ghost = rdmai_locate_box(builder, order->field, at, order->count, &shape)};
    TRY(rdmai_reserve_box(builder, &shape, false, &box));
    TRY(rdmai_add_arrival(builder, (int)order->field, box, order->count, 0));
    if (pid != builder->layout->ctx->job.pid) {
        rdmai_mail_write(&builder->mail, pid, order, sizeof *order);
        return rdmai_add_copy(builder, LIST_UNPACKS, order->field, &shape, box);
    }
    box.source = locate_order(builder, order, &shape);
    TRY(rdmai_reserve_box(builder, &shape, true, &box));
    return rdmai_add_copy(builder, LIST_LOCALS, order->field, &shape, box);
}

/* The cells of one parity in a box are half of its sublattices of step 2. `shifts` picks one, with
 * a bit for each dimension in which it starts at the second cell. */
static rdma_status_t order_sublattice(struct builder *builder, int index,
                                      const struct run *const *runs, unsigned shifts)
{
    const struct layout *layout = builder->layout;
    const rdma_field_t *field = &layout->fields[index];
    struct order order = {.field = (size_t)index};
    size_t at[RDMA_MAX_DIMS] = {0};
    int coords[RDMA_MAX_DIMS] = {0};
    unsigned odd = 0;
    for (int d = 0; d < layout->grid.ndims; d++) {
        const unsigned shift = shifts >> d & 1;
        order.start[d] = runs[d]->start + shift;
        order.count[d] =
            field->parity_dims >> d & 1 ? (runs[d]->count + 1 - shift) / 2 : runs[d]->count;
        at[d] = runs[d]->at + shift;
        coords[d] = runs[d]->coord;
        odd ^= runs[d]->odd ^ shift;
        if (order.count[d] == 0)
            return RDMA_SUCCESS;
    }
    if (odd != (field->parity == RDMA_PARITY_ODD))
        return RDMA_SUCCESS;
    return place_order(builder, pid_at(&layout->grid, coords), &order, at);
}

/* Box `number` takes one run from each dimension, the fastest in memory changing first. */
static rdma_status_t order_box(struct builder *builder, int index, size_t number)
{
    const struct layout *layout = builder->layout;
    const rdma_field_t *field = &layout->fields[index];
    const struct run *runs[RDMA_MAX_DIMS] = {0};
    int ghostly = 0;
    for (int rank = 0; rank < layout->grid.ndims; rank++) {
        const int d = dimension_by_speed(field, layout->grid.ndims, rank);
        const size_t count = BUFFER_COUNT(&builder->runs[d], struct run);
        runs[d] = &BUFFER_ITEMS(&builder->runs[d], struct run)[number % count];
        number /= count;
        ghostly += runs[d]->ghost;
    }
    if (ghostly == 0 || (ghostly > 1 && layout->flags & RDMA_HALO_STAR))
        return RDMA_SUCCESS;
    for (unsigned shifts = 0; shifts <= field->parity_dims; shifts++) {
        if ((shifts & field->parity_dims) == shifts)
            TRY(order_sublattice(builder, index, runs, shifts));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t order_field(struct builder *builder, int index)
{
    const struct layout *layout = builder->layout;
    const rdma_field_t *field = &layout->fields[index];
    const int halved = halved_dimension(field, layout->grid.ndims);
    if (halved >= 0 && layout->grid.periodic[halved] &&
        cells_before(layout, index, halved, layout->grid.procs[halved]) % 2 != 0)
        return HALO_FAIL(
            &builder->plan->halo, RDMA_ERR_ARGUMENT,
            "field %d is compact, so periodic dimension %d needs an even global extent", index,
            halved);
    struct widths filled = {0};
    size_t boxes = 1;
    for (int d = 0; d < layout->grid.ndims; d++) {
        const struct run interior = {
            .at = field->lo[d], .count = field->interior[d], .coord = layout->coords[d]};
        buffer_clear(&builder->runs[d]);
        TRY(add_run(builder, index, d, interior));
        if (!rdmai_is_wrapped(builder, index, d)) {
            TRY(add_ghost_runs(builder, index, d, -1, &filled.lo[d]));
            TRY(add_ghost_runs(builder, index, d, 1, &filled.hi[d]));
        }
        boxes *= BUFFER_COUNT(&builder->runs[d], struct run);
        if (boxes > BOXES_MAX)
            return too_many(builder, index, d);
    }
    for (size_t number = 0; number < boxes; number++)
        TRY(order_box(builder, index, number));
    return rdmai_wrap_field(builder, index, filled);
}

static rdma_status_t order_ghosts(struct builder *builder)
{
    const struct layout *layout = builder->layout;
    struct grid_plan *plan = builder->plan;
    plan->fields = calloc((size_t)layout->nfields, sizeof *plan->fields);
    if (!plan->fields)
        return builder_no_memory(builder);
    plan->nfields = layout->nfields;
    for (int field = 0; field < layout->nfields; field++) {
        plan->fields[field].wire = rdmai_wire_of(&layout->fields[field]);
        plan->fields[field].size = layout->fields[field].elem_size;
        for (int d = 0; d < layout->grid.ndims; d++)
            plan->fields[field].size *=
                stored_extent(&layout->fields[field], layout->grid.ndims, d);
        TRY(order_field(builder, field));
    }
    return RDMA_SUCCESS;
}

static rdma_status_t take_orders(struct builder *builder, const struct parcels *in)
{
    for (const struct parcel *parcel = in->items; parcel < in->items + in->count; parcel++) {
        for (size_t at = 0; at < parcel->length; at += sizeof(struct order)) {
            struct order order;
            struct shape shape;
            memcpy(&order, parcel->bytes + at, sizeof order);
            struct box box = {.pid = parcel->pid, .source = locate_order(builder, &order, &shape)};
            TRY(rdmai_reserve_box(builder, &shape, true, &box));
            TRY(rdmai_add_copy(builder, LIST_PACKS, order.field, &shape, box));
        }
    }
    rdmai_finish_copies(builder->plan);
    return RDMA_SUCCESS;
}

static rdma_status_t build(struct layout *layout, rdma_status_t own, rdma_halo_t **result)
{
    rdma_halo_t *halo = NULL;
    TRY(rdmai_halo_new(layout->ctx, &rdmai_grid_kind, own, result, &halo));
    struct builder builder = {.layout = layout, .plan = (struct grid_plan *)halo};
    const struct parcels *orders = NULL;
    rdma_status_t agreed = rdmai_survey(layout);
    if (!agreed)
        agreed = rdmai_mail_exchange(layout->ctx, PLAN_GRID, order_ghosts(&builder), &builder.mail,
                                     NULL, &orders);
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        rdmai_buffer_free(&builder.runs[d]);
    return rdmai_halo_open(halo, agreed, agreed ? agreed : take_orders(&builder, orders), result);
}

static rdma_status_t create(rdma_t *ctx, const rdma_grid_t *grid, int nfields,
                            const rdma_field_t *fields, unsigned flags, rdma_halo_t **halo)
{
    struct layout layout = {.ctx = ctx};
    const rdma_status_t status =
        build(&layout, rdmai_layout_read(&layout, grid, nfields, fields, flags), halo);
    rdmai_layout_free(&layout);
    return status;
}

rdma_status_t rdma_halo_create(rdma_t *ctx, const rdma_grid_t *grid, int nfields,
                               const rdma_field_t *fields, unsigned flags, rdma_halo_t **halo)
{
    return PUBLIC_CALL(ctx, create(ctx, grid, nfields, fields, flags, halo));
}
