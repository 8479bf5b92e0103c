#include "grid_model.h"

#include <float.h>
#include <math.h>

#define GUARD ((size_t)64)

static size_t number_size(const rdma_field_t *field)
{
    return field->type == RDMA_TYPE_FLOAT ? sizeof(float) : sizeof(double);
}

double get_number(const rdma_field_t *field, const void *cell, size_t index)
{
    return field->type == RDMA_TYPE_FLOAT ? ((const float *)cell)[index]
                                          : ((const double *)cell)[index];
}

void set_number(const rdma_field_t *field, void *cell, size_t index, double value)
{
    if (field->type == RDMA_TYPE_FLOAT)
        ((float *)cell)[index] = (float)value;
    else
        ((double *)cell)[index] = value;
}

static double scale_of(const rdma_field_t *field, const void *cell)
{
    if (field->scale != 0)
        return field->scale;
    double largest = FLT_MIN;
    for (size_t i = 0; i < field->elem_size / number_size(field); i++) {
        if (fabs(get_number(field, cell, i)) > largest)
            largest = fabs(get_number(field, cell, i));
    }
    if (largest >= FLT_MAX)
        return FLT_MAX;
    union {
        float value;
        uint32_t bits;
    } scale = {(float)largest};
    scale.bits += scale.value < largest;
    return scale.value;
}

static bool is_within_bound(const rdma_field_t *field, double scale, double sent, double got)
{
    if (isnan(sent))
        return isnan(got);
    if (field->wire == RDMA_WIRE_FLOAT)
        return got == (double)(float)sent;
    const double rounding = field->type == RDMA_TYPE_FLOAT
                                ? fabs(got) * FLT_EPSILON / 2 + FLT_TRUE_MIN
                                : scale * DBL_EPSILON * 2;
    if (fabs(sent) > scale)
        return fabs(got - (sent > 0 ? scale : -scale)) <= rounding;
    return fabs(got - sent) <= scale / (field->wire == RDMA_WIRE_FIXED16 ? 65534 : 254) + rounding;
}

void expect_within_bound(const rdma_field_t *field, const void *sent, const void *got)
{
    const double scale = scale_of(field, sent);
    for (size_t i = 0; i < field->elem_size / number_size(field); i++) {
        const double before = get_number(field, sent, i), after = get_number(field, got, i);
        EXPECT(is_within_bound(field, scale, before, after),
               "%.17g arrived as %.17g on wire %d, with type %d and scale %.17g", before, after,
               field->wire, field->type, scale);
    }
}

static bool counts_for_parity(const rdma_field_t *field, int d)
{
    return field->parity_dims == 0 || (field->parity_dims >> d & 1);
}

/* The dimension at this place when they are sorted from the fastest to the slowest. */
static int dimension_at(const struct model *model, const rdma_field_t *field, int place)
{
    return field->order == RDMA_ORDER_FORTRAN ? place : model->grid.ndims - 1 - place;
}

struct layout {
    size_t extent[RDMA_MAX_DIMS]; /* lo + interior + hi */
    size_t stride[RDMA_MAX_DIMS]; /* in bytes */
    int halved;                   /* the dimension, or -1 */
    size_t cells;                 /* the product of `extent` */
    size_t size;
};

static struct layout layout_of(const struct model *model, const rdma_field_t *field)
{
    struct layout layout = {.halved = -1, .cells = 1, .size = field->elem_size};
    for (int place = 0; place < model->grid.ndims; place++) {
        const int d = dimension_at(model, field, place);
        const size_t extent = field->lo[d] + field->interior[d] + field->hi[d];
        if (field->compact && layout.halved < 0 && counts_for_parity(field, d))
            layout.halved = d;
        layout.extent[d] = extent;
        layout.stride[d] = layout.size;
        layout.cells *= extent;
        layout.size *= (d == layout.halved ? (extent + 1) / 2 : extent) + field->padding[d];
    }
    return layout;
}

enum role { ROLE_NONE, ROLE_INTERIOR, ROLE_GHOST };

struct cell {
    enum role role;
    size_t offset;     /* in the array */
    uint64_t position; /* in the global array */
};

static struct cell locate(const struct model *model, int f, const struct layout *layout,
                          size_t number)
{
    const rdma_field_t *field = &model->fields[f];
    struct cell cell = {ROLE_NONE, 0, 0};
    int outside = 0;
    long sum = 0;
    for (int d = 0; d < model->grid.ndims; d++) {
        const size_t i = number % layout->extent[d];
        const long global = (long)model->states[f].global[d];
        long at = (long)(model->states[f].first[d] + i) - (long)field->lo[d];
        number /= layout->extent[d];
        if (at < 0 || at >= global) {
            if (!model->grid.periodic[d] || global == 0)
                return cell;
            at = (at % global + global) % global;
        }
        outside += i < field->lo[d] || i >= field->lo[d] + field->interior[d];
        sum += counts_for_parity(field, d) ? at : 0;
        cell.position = cell.position * (uint64_t)global + (uint64_t)at;
        cell.offset += (d == layout->halved ? i / 2 : i) * layout->stride[d];
    }
    const bool chosen = field->parity != (sum % 2 ? RDMA_PARITY_EVEN : RDMA_PARITY_ODD);
    if (outside == 0 && (chosen || !field->compact))
        cell.role = ROLE_INTERIOR;
    else if (chosen && (outside == 1 || model->flags == RDMA_HALO_BOX))
        cell.role = ROLE_GHOST;
    return cell;
}

static void write_value(const rdma_field_t *field, char *cell, uint64_t key)
{
    if (field->wire == RDMA_WIRE_EXACT) {
        fill(cell, field->elem_size, key, 0);
        return;
    }
    const double range = field->scale != 0 ? field->scale * 1.1 : 1.0 + (double)draw(&key, 1000);
    for (size_t i = 0; i < field->elem_size / number_size(field); i++)
        set_number(field, cell, i, range * ((double)draw(&key, 2000001) / 1e6 - 1));
}

/* Gives the cells of one role their values in `expected`. A ghost that may be inexact is compared
 * here, and is then expected to be what it is. */
static void paint(struct model *model, int f, enum role role, uint64_t stamp)
{
    const rdma_field_t *field = &model->fields[f];
    const struct model_field *state = &model->states[f];
    const struct layout layout = layout_of(model, field);
    const uint64_t key = scramble(scramble(model->seed + (uint64_t)f) + stamp);
    for (size_t number = 0; number < layout.cells; number++) {
        const struct cell cell = locate(model, f, &layout, number);
        if (cell.role != role)
            continue;
        const size_t at = state->start[model->step % 2] + cell.offset;
        write_value(field, state->expected + at, key + cell.position);
        model->ghosts_checked += role == ROLE_GHOST;
        if (role == ROLE_GHOST && field->wire != RDMA_WIRE_EXACT) {
            expect_within_bound(field, state->expected + at, state->memory + at);
            memcpy(state->expected + at, state->memory + at, field->elem_size);
        }
    }
}

static void compare(const struct model *model, int f, const char *when)
{
    const struct model_field *state = &model->states[f];
    if (memcmp(state->memory, state->expected, state->size) == 0)
        return;
    size_t at = 0;
    while (state->memory[at] == state->expected[at])
        at++;
    EXPECT(false, "seed %lu, step %lu: byte %ld of field %d is wrong %s",
           (unsigned long)model->seed, (unsigned long)model->step,
           (long)at - (long)state->start[model->step % 2], f, when);
}

static void write_interiors(struct model *model, uint64_t stamp)
{
    for (int f = 0; f < model->nfields; f++) {
        paint(model, f, ROLE_INTERIOR, stamp);
        memcpy(model->states[f].memory, model->states[f].expected, model->states[f].size);
        mirror_write(&model->states[f].mirror);
    }
}

static void start_step(struct model *model, void **data)
{
    model->step++;
    for (int f = 0; f < model->nfields; f++) {
        struct model_field *state = &model->states[f];
        fill(state->expected, state->size, scramble(model->step) + (uint64_t)me, 0);
        data[f] = mirror_place(&state->mirror) + state->start[model->step % 2];
    }
    write_interiors(model, model->step);
}

static void check_ghosts(struct model *model)
{
    for (int f = 0; f < model->nfields; f++) {
        mirror_read(&model->states[f].mirror);
        paint(model, f, ROLE_GHOST, model->step);
        compare(model, f, "after the exchange");
    }
}

static void expect_unwritten(struct model *model, const char *when)
{
    for (int f = 0; f < model->nfields; f++) {
        compare(model, f, when);
        mirror_watch(&model->states[f].mirror);
    }
}

void model_exchange(struct model *model)
{
    void *data[MODEL_FIELDS_MAX];
    start_step(model, data);
    OK(rdma_halo_exchange(model->halo, data));
    check_ghosts(model);
}

void model_begin(struct model *model)
{
    /* One list for all plans: only the arrays have to last until the end. */
    static void *data[MODEL_FIELDS_MAX];
    start_step(model, data);
    OK(rdma_halo_begin(model->halo, data));
    memset(data, 0, sizeof data);
    expect_unwritten(model, "after rdma_halo_begin");
    write_interiors(model, ~model->step);
}

void model_end(struct model *model)
{
    expect_unwritten(model, "before rdma_halo_end");
    OK(rdma_halo_end(model->halo));
    check_ghosts(model);
}

void model_add_field(struct model *model, rdma_field_t field, const size_t *extents)
{
    struct model_field *state = &model->states[model->nfields];
    memcpy(state->global, extents, (size_t)model->grid.ndims * sizeof *extents);
    OK(rdma_grid_block(ctx, &model->grid, me, extents, state->first, field.interior));
    model->fields[model->nfields++] = field;
}

void model_open(struct model *model)
{
    for (int f = 0; f < model->nfields; f++) {
        struct model_field *state = &model->states[f];
        const size_t size = round_up(layout_of(model, &model->fields[f]).size, GUARD);
        /* Opaque cells need no alignment. */
        state->start[0] = GUARD + (model->fields[f].wire == RDMA_WIRE_EXACT);
        state->start[1] = 2 * GUARD + size;
        state->size = 3 * GUARD + 2 * size;
        state->memory = must_allocate(state->size);
        state->expected = must_allocate(state->size);
        state->mirror =
            (struct mirror){.home = &model->home, .image = state->memory, .size = state->size};
    }
    const rdma_status_t status = rdma_halo_create(ctx, &model->grid, model->nfields, model->fields,
                                                  model->flags, &model->halo);
    EXPECT(status == RDMA_SUCCESS, "seed %lu: %s", (unsigned long)model->seed,
           rdma_last_error(ctx));
    model->home = home_open(model->seed);
    home_attach(&model->home, model->halo);
}

void model_abandon(struct model *model)
{
    for (int f = 0; f < model->nfields; f++) {
        mirror_close(&model->states[f].mirror);
        free(model->states[f].memory);
        free(model->states[f].expected);
    }
}

void model_close(struct model *model)
{
    OK(rdma_halo_destroy(model->halo));
    home_close(&model->home);
    model_abandon(model);
}
