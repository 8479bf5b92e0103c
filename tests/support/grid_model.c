#include "grid_model.h"

#include "model.h"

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
    size_t start;                 /* the offset of the first of them */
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
        layout.start += field->padding_lo[d] * layout.size;
        layout.size *= field->padding_lo[d] + (d == layout.halved ? (extent + 1) / 2 : extent) +
                       field->padding[d];
    }
    return layout;
}

enum role { ROLE_NONE, ROLE_INTERIOR, ROLE_GHOST };

struct cell {
    enum role role;
    size_t offset;     /* in the array */
    uint64_t position; /* in the global array */
};

static struct model_block own_block(const struct model *model, int f)
{
    struct model_block block = {.field = model->fields[f]};
    memcpy(block.first, model->states[f].first, sizeof block.first);
    return block;
}

/* Offsets ascend with `number`. */
static struct cell locate(const struct model *model, int f, const struct model_block *block,
                          const struct layout *layout, size_t number)
{
    const rdma_field_t *field = &block->field;
    struct cell cell = {ROLE_NONE, layout->start, 0};
    int outside = 0;
    long sum = 0;
    for (int place = 0; place < model->grid.ndims; place++) {
        const int d = dimension_at(model, field, place);
        const size_t i = number % layout->extent[d];
        const long global = (long)model->states[f].global[d];
        long at = (long)(block->first[d] + i) - (long)field->lo[d];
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
    else if (chosen && (outside == 1 || !(model->flags & RDMA_HALO_STAR)))
        cell.role = ROLE_GHOST;
    return cell;
}

/* Reals of like size with random digits, whose sum or product rounds by their order. */
static void write_reals(const rdma_field_t *field, char *cell, uint64_t key, bool floats)
{
    const size_t size = floats ? sizeof(float) : sizeof(double);
    for (size_t at = 0; at < field->elem_size; at += size) {
        const double value = (draw(&key, 2) ? 1 : -1) * (0.4 + (double)draw(&key, 1400001) / 1e6);
        const float rounded = (float)value;
        memcpy(cell + at, floats ? (const void *)&rounded : &value, size);
    }
}

static void write_value(const struct model *model, int f, char *cell, uint64_t key)
{
    const rdma_field_t *field = &model->fields[f];
    if (model->op != RDMA_OP_COPY && !suits(RDMA_OP_XOR, field->type)) {
        write_reals(field, cell, key,
                    field->type == RDMA_TYPE_FLOAT || field->type == RDMA_TYPE_COMPLEX_FLOAT);
        return;
    }
    if (field->wire == RDMA_WIRE_EXACT) {
        fill(cell, field->elem_size, key, 0);
        return;
    }
    const double range = field->scale != 0 ? field->scale * 1.1 : 1.0 + (double)draw(&key, 1000);
    for (size_t i = 0; i < field->elem_size / number_size(field); i++)
        set_number(field, cell, i, range * ((double)draw(&key, 2000001) / 1e6 - 1));
}

static uint64_t key_of(const struct model *model, int f, uint64_t stamp)
{
    return scramble(scramble(model->seed + (uint64_t)f) + stamp);
}

/* In reverse, each copy of a cell has a value of its own. */
static uint64_t key_of_copy(uint64_t key, int pid, size_t offset)
{
    return scramble(key + (uint64_t)pid + 1) + offset;
}

/* Gives the cells of one role their values in `expected`. A ghost that may be inexact is compared
 * here, and is then expected to be what it is. */
static void paint(struct model *model, int f, enum role role, uint64_t stamp)
{
    const rdma_field_t *field = &model->fields[f];
    const struct model_field *state = &model->states[f];
    const struct layout layout = layout_of(model, field);
    const struct model_block block = own_block(model, f);
    const uint64_t key = key_of(model, f, stamp);
    const bool copies = role == ROLE_GHOST && model->op != RDMA_OP_COPY;
    for (size_t number = 0; number < layout.cells; number++) {
        const struct cell cell = locate(model, f, &block, &layout, number);
        if (cell.role != role)
            continue;
        const size_t at = state->start[model->step % 2] + cell.offset;
        write_value(model, f, state->expected + at,
                    copies ? key_of_copy(key, me, cell.offset) : key + cell.position);
        model->ghosts_checked += role == ROLE_GHOST && !copies;
        if (role == ROLE_GHOST && field->wire != RDMA_WIRE_EXACT) {
            expect_within_bound(field, state->expected + at, state->memory + at);
            memcpy(state->expected + at, state->memory + at, field->elem_size);
        }
    }
}

/* What one process has for a cell of this process. */
struct partial {
    char *owned; /* in `expected`; NULL for the cells of others */
    bool started;
};

/* Folds the ghosts that `pid` had at the step's beginning, and then folds the results into the
 * cells that this process owns. `partials` and `results` are indexed by global position. */
static void fold_ghosts_of(struct model *model, int f, int pid, struct partial *partials,
                           char *results, size_t positions)
{
    const struct model_block *block = &model->blocks[pid * model->nfields + f];
    const struct layout layout = layout_of(model, &block->field);
    const size_t size = block->field.elem_size;
    char *value = results + positions * size;
    for (size_t number = 0; number < layout.cells; number++) {
        const struct cell cell = locate(model, f, block, &layout, number);
        if (cell.role != ROLE_GHOST || !partials[cell.position].owned)
            continue;
        write_value(model, f, value, key_of_copy(key_of(model, f, model->step), pid, cell.offset));
        combine(results + cell.position * size, value, size, block->field.type,
                partials[cell.position].started ? model->op : RDMA_OP_COPY);
        partials[cell.position].started = true;
        model->ghosts_folded++;
    }
    for (size_t i = 0; i < positions; i++) {
        if (partials[i].started)
            combine(partials[i].owned, results + i * size, size, block->field.type, model->op);
        partials[i].started = false;
    }
}

static void fold_ghosts(struct model *model, int f)
{
    const struct model_field *state = &model->states[f];
    const struct model_block block = own_block(model, f);
    const struct layout layout = layout_of(model, &block.field);
    size_t positions = 1;
    for (int d = 0; d < model->grid.ndims; d++)
        positions *= state->global[d];
    struct partial *partials = must_allocate((positions + 1) * sizeof *partials);
    char *results = must_allocate((positions + 1) * block.field.elem_size);
    memset(partials, 0, positions * sizeof *partials);
    for (size_t number = 0; number < layout.cells; number++) {
        const struct cell cell = locate(model, f, &block, &layout, number);
        if (cell.role == ROLE_INTERIOR)
            partials[cell.position].owned =
                state->expected + state->start[model->step % 2] + cell.offset;
    }
    for (int pid = 0; pid < nprocs; pid++)
        fold_ghosts_of(model, f, pid, partials, results, positions);
    free(partials);
    free(results);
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

static void write_inputs(struct model *model, uint64_t stamp)
{
    for (int f = 0; f < model->nfields; f++) {
        paint(model, f, ROLE_INTERIOR, stamp);
        if (model->op != RDMA_OP_COPY)
            paint(model, f, ROLE_GHOST, stamp);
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
    write_inputs(model, model->step);
}

static void check_results(struct model *model)
{
    for (int f = 0; f < model->nfields; f++) {
        mirror_read(&model->states[f].mirror);
        if (model->op == RDMA_OP_COPY)
            paint(model, f, ROLE_GHOST, model->step);
        else
            fold_ghosts(model, f);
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

bool model_suits(const struct model *model, rdma_op_t op)
{
    bool suited = model->flags & RDMA_HALO_TYPED;
    for (int f = 0; f < model->nfields; f++)
        suited = suited && suits(op, model->fields[f].type);
    return suited;
}

void model_set_op(struct model *model, rdma_op_t op)
{
    OK(rdma_halo_set_op(model->halo, op));
    model->op = op;
}

void model_exchange(struct model *model)
{
    void *data[MODEL_FIELDS_MAX];
    start_step(model, data);
    OK(rdma_halo_exchange(model->halo, data));
    check_results(model);
}

void model_begin(struct model *model)
{
    /* One list for all plans: only the arrays have to last until the end. */
    static void *data[MODEL_FIELDS_MAX];
    start_step(model, data);
    OK(rdma_halo_begin(model->halo, data));
    memset(data, 0, sizeof data);
    expect_unwritten(model, "after rdma_halo_begin");
    write_inputs(model, ~model->step);
}

void model_end(struct model *model)
{
    expect_unwritten(model, "before rdma_halo_end");
    OK(rdma_halo_end(model->halo));
    check_results(model);
}

void model_add_field(struct model *model, rdma_field_t field, const size_t *extents)
{
    struct model_field *state = &model->states[model->nfields];
    memcpy(state->global, extents, (size_t)model->grid.ndims * sizeof *extents);
    OK(rdma_grid_block(ctx, &model->grid, me, extents, state->first, field.interior));
    model->fields[model->nfields++] = field;
}

static void gather_blocks(struct model *model)
{
    struct model_block own[MODEL_FIELDS_MAX];
    const int size = model->nfields * (int)sizeof *own;
    for (int f = 0; f < model->nfields; f++)
        own[f] = own_block(model, f);
    model->blocks = must_allocate((size_t)nprocs * (size_t)size);
    MPI_Allgather(own, size, MPI_BYTE, model->blocks, size, MPI_BYTE, MPI_COMM_WORLD);
}

void model_open(struct model *model)
{
    if (model->flags & RDMA_HALO_TYPED)
        gather_blocks(model);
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
    free(model->blocks);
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
