/* Grid plans against the model, and the helpers that lay a grid out.
 *
 * TEST_SEED and TEST_STEPS vary the random plans. */
#include "support/grid_model.h"
#include "support/model.h"

#include <float.h>
#include <math.h>

enum { PLANS_AT_ONCE = 3, STEPS_PER_PLAN = 3 };

/* Two random streams: one that is the same on all processes, and one of this process's own. */
struct dice {
    uint64_t common, own;
};

static rdma_grid_t draw_grid(uint64_t *random)
{
    rdma_grid_t grid = {.ndims = 1 + (int)draw(random, RDMA_MAX_DIMS)};
    for (int d = 0; d < grid.ndims; d++) {
        grid.procs[d] = 1;
        grid.periodic[d] = draw(random, 3) > 0;
    }
    for (int rest = nprocs, factor = 2; rest > 1; factor++) {
        for (; rest % factor == 0; rest /= factor)
            grid.procs[draw(random, (size_t)grid.ndims)] *= factor;
    }
    return grid;
}

static int coordinate_of(const rdma_grid_t *grid, int pid, int d)
{
    for (int faster = grid->ndims - 1; faster > d; faster--)
        pid /= grid->procs[faster];
    return pid % grid->procs[d];
}

static void draw_cell(uint64_t *random, int ndims, rdma_field_t *field)
{
    static const size_t sizes[] = {1, 2, 3, 4, 8, 8, 12, 16, 24, 32, 100, 1000, 4099};
    field->elem_size = sizes[draw(random, COUNT_OF(sizes) - (ndims > 2 ? 2 : 0))];
    if (draw(random, 4) > 0)
        return;
    field->wire = (rdma_wire_t)(RDMA_WIRE_FLOAT + draw(random, 3));
    const bool fixed = field->wire != RDMA_WIRE_FLOAT;
    field->type = fixed && draw(random, 2) ? RDMA_TYPE_FLOAT : RDMA_TYPE_DOUBLE;
    field->elem_size = (1 + draw(random, 5)) * (field->type == RDMA_TYPE_FLOAT ? 4 : 8);
    field->scale = fixed && draw(random, 2) ? 0.3 * (double)(1 + draw(random, 100)) : 0;
}

/* Half of the types are doubles and floats, whose sums show the order of a fold. */
static void draw_typed_cell(uint64_t *random, rdma_field_t *field)
{
    field->type = (rdma_type_t)draw(random, draw(random, 2) ? 2 : RDMA_TYPE_COMPLEX_DOUBLE + 1);
    field->elem_size = size_of_type(field->type) * (draw(random, 2) ? 1 : 1 + draw(random, 9));
}

static void draw_dimension(struct dice *dice, struct model *model, int f, int d, bool wide)
{
    static const size_t longest[RDMA_MAX_DIMS] = {40, 12, 7, 4, 3, 2};
    const int ndims = model->grid.ndims;
    rdma_field_t *field = &model->fields[f];
    struct model_field *state = &model->states[f];
    const bool gaps = draw(&dice->common, 2 * (size_t)ndims) == 0;
    const size_t most = draw(&dice->common, 6) ? longest[ndims - 1] : 1;
    for (int at = 0; at < model->grid.procs[d]; at++) {
        const size_t cells = gaps && draw(&dice->common, 2) ? 0 : 1 + draw(&dice->common, most);
        if (at == coordinate_of(&model->grid, me, d)) {
            state->first[d] = state->global[d];
            field->interior[d] = cells;
        }
        state->global[d] += cells;
    }

    uint64_t *random = draw(&dice->common, 2) ? &dice->common : &dice->own;
    const size_t widest = wide ? 2 * state->global[d] + 2 : ndims > 4 ? 1 : ndims > 3 ? 2 : 3;
    field->lo[d] = draw(random, widest + 1);
    field->hi[d] = draw(random, widest + 1);
    field->padding[d] = draw(&dice->own, 5) ? 0 : 1 + draw(&dice->own, 3);
    field->padding_lo[d] = draw(&dice->own, 5) ? 0 : 1 + draw(&dice->own, ndims > 4 ? 1 : 3);
}

static void draw_parity(uint64_t *random, struct model *model, int f)
{
    const int ndims = model->grid.ndims;
    rdma_field_t *field = &model->fields[f];
    field->parity = draw(random, 2) ? RDMA_PARITY_EVEN : RDMA_PARITY_ODD;
    field->parity_dims = draw(random, 2) ? 0 : (unsigned)draw(random, (size_t)1 << ndims);
    int halved = field->order == RDMA_ORDER_C ? ndims - 1 : 0;
    while (field->parity_dims && !(field->parity_dims >> halved & 1))
        halved += field->order == RDMA_ORDER_C ? -1 : 1;
    field->compact = draw(random, 3) > 0 &&
                     (!model->grid.periodic[halved] || model->states[f].global[halved] % 2 == 0);
}

static void draw_model(struct model *model, uint64_t seed)
{
    struct dice dice = {scramble(seed), scramble(scramble(seed) + (uint64_t)me + 1)};
    *model = (struct model){.seed = seed, .grid = draw_grid(&dice.common)};
    model->flags = draw(&dice.common, 3) ? RDMA_HALO_BOX : RDMA_HALO_STAR;
    model->flags |= draw(&dice.common, 2) ? RDMA_HALO_TYPED : 0;
    model->nfields = 1 + (int)draw(&dice.common, MODEL_FIELDS_MAX);
    for (int f = 0; f < model->nfields; f++) {
        const int wide = (int)draw(&dice.common, 3 * (size_t)model->grid.ndims);
        model->fields[f].order = draw(&dice.common, 2) ? RDMA_ORDER_C : RDMA_ORDER_FORTRAN;
        if (model->flags & RDMA_HALO_TYPED)
            draw_typed_cell(&dice.common, &model->fields[f]);
        else
            draw_cell(&dice.common, model->grid.ndims, &model->fields[f]);
        for (int d = 0; d < model->grid.ndims; d++)
            draw_dimension(&dice, model, f, d, d == wide);
        if (draw(&dice.common, 3) == 0)
            draw_parity(&dice.common, model, f);
    }
}

/* A plan keeps its operation if the one that is drawn does not suit it. */
static void draw_op(uint64_t *common, struct model *model)
{
    const rdma_op_t op =
        (rdma_op_t)draw(common, draw(common, 3) ? RDMA_OP_PRODUCT + 1 : RDMA_OP_XOR + 1);
    if (model_suits(model, op))
        model_set_op(model, op);
    else
        REFUSED(rdma_halo_set_op(model->halo, op), RDMA_ERR_ARGUMENT, "plan");
}

static void finish_somehow(struct model *model, uint64_t *own)
{
    for (int ready = (int)draw(own, 2); !ready;)
        OK(rdma_halo_test(model->halo, &ready));
    model_end(model);
}

static void run_in_turn(struct model *models, uint64_t *own)
{
    for (struct model *model = models; model < models + PLANS_AT_ONCE; model++) {
        if (draw(own, 2)) {
            model_exchange(model);
        } else {
            model_begin(model);
            finish_somehow(model, own);
        }
    }
}

static void run_together(struct model *models, uint64_t *own)
{
    size_t order[PLANS_AT_ONCE];
    shuffle(own, order, PLANS_AT_ONCE);
    for (size_t i = 0; i < PLANS_AT_ONCE; i++)
        model_begin(&models[order[i]]);
    shuffle(own, order, PLANS_AT_ONCE);
    for (size_t i = 0; i < PLANS_AT_ONCE; i++)
        finish_somehow(&models[order[i]], own);
}

/* Each round replaces the oldest plan, so new plans reuse buffers beside plans that live on. */
START_TEST(random_plans_match_the_model)
{
    const uint64_t seed = number_from("TEST_SEED", (uint64_t)nprocs) * 1000000;
    const uint64_t rounds = number_from("TEST_STEPS", model_rounds(nprocs <= 4 ? 400 : 150));
    struct dice dice = {seed, scramble(seed + (uint64_t)me + 1)};
    struct model models[PLANS_AT_ONCE];
    size_t ghosts = 0, folded = 0;
    for (uint64_t round = 0; round < rounds + PLANS_AT_ONCE; round++) {
        struct model *oldest = &models[round % PLANS_AT_ONCE];
        if (round >= PLANS_AT_ONCE) {
            if ((int)draw(&dice.common, 8 * (size_t)nprocs) == me)
                pause_ms(2);
            for (size_t i = 0; i < PLANS_AT_ONCE; i++)
                draw_op(&dice.common, &models[i]);
            (draw(&dice.common, 2) ? run_in_turn : run_together)(models, &dice.own);
            ghosts += oldest->ghosts_checked;
            folded += oldest->ghosts_folded;
            model_close(oldest);
        }
        draw_model(oldest, seed + round);
        model_open(oldest);
    }
    for (size_t i = 0; i < PLANS_AT_ONCE; i++)
        model_close(&models[i]);
    ck_assert_uint_gt(ghosts, 10 * rounds);
    EXPECT(rounds < 100 || folded > 10 * rounds, "only %zu ghosts were folded", folded);
}
END_TEST

static void run_steps(struct model *model)
{
    model_open(model);
    for (int step = 0; step < STEPS_PER_PLAN; step++) {
        model_exchange(model);
        model_begin(model);
        model_end(model);
    }
    model_close(model);
}

/* The count of ghosts is known here, which also checks the model. */
START_TEST(a_periodic_cube_gets_all_its_ghosts)
{
    for (unsigned flags = RDMA_HALO_BOX; flags <= RDMA_HALO_STAR; flags++) {
        struct model model = {.grid = {.ndims = 3, .periodic = {1, 1, 1}}, .flags = flags};
        OK(rdma_grid_choose(ctx, NULL, &model.grid));
        size_t extents[3];
        for (int d = 0; d < 3; d++)
            extents[d] = 20 * (size_t)model.grid.procs[d];
        model_add_field(&model, (rdma_field_t){.elem_size = 8, .lo = {2, 2, 2}, .hi = {2, 2, 2}},
                        extents);
        run_steps(&model);
        const size_t ghosts = flags == RDMA_HALO_BOX ? 24 * 24 * 24 - 20 * 20 * 20 : 12 * 20 * 20;
        ck_assert_uint_eq(model.ghosts_checked, model.step * ghosts);
    }
}
END_TEST

/* These faces are long enough for non-temporal stores, which the plan tries in its fourth step. */
START_TEST(long_faces_arrive_however_they_are_packed)
{
    for (int turn = 0; turn < 7; turn++) {
        const int ndims = turn < 6 ? 3 : 4, split = turn < 6 ? turn % 3 : 3;
        const size_t width = 1 + (size_t)turn / 3 % 2;
        struct model model = {.seed = (uint64_t)turn, .grid.ndims = ndims};
        rdma_field_t field = {.elem_size = sizeof(double)};
        size_t extents[4];
        for (int d = 0; d < ndims; d++) {
            model.grid.procs[d] = d == split ? nprocs : 1;
            model.grid.periodic[d] = 1;
            extents[d] = d == split ? 3 * (size_t)nprocs : ndims == 3 ? 67 : 17;
            field.lo[d] = width;
            field.hi[d] = turn == 4 ? 0 : width;
        }
        model_add_field(&model, field, extents);
        model_open(&model);
        for (int step = 0; step < 5; step++)
            model_exchange(&model);
        ck_assert_uint_gt(model.ghosts_checked, 0);
        model_close(&model);
    }
}
END_TEST

START_TEST(a_field_may_not_span_millions_of_blocks)
{
    const rdma_grid_t grid = {.ndims = 2, .procs = {nprocs, 1}, .periodic = {1, 1}};
    const rdma_field_t field = {.elem_size = 1, .interior = {1, 1}, .lo = {3000, 3000}};
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, &halo), RDMA_ERR_LIMIT,
            "dimension 1");
}
END_TEST

START_TEST(one_cell_fills_every_ghost_of_every_process)
{
    struct model model = {.grid = {.ndims = 2, .procs = {nprocs, 1}, .periodic = {1, 1}}};
    model_add_field(&model, (rdma_field_t){.elem_size = 3, .lo = {4, 1}, .hi = {3, 2}},
                    (size_t[]){1, 1});
    run_steps(&model);
    ck_assert_uint_eq(model.ghosts_checked, model.step * (me == 0 ? 31 : 28));
}
END_TEST

/* Domain-wall spinors: the fifth dimension is slowest, whole, and outside the checkerboard. */
static struct model lattice(rdma_parity_t parity, int compact, rdma_wire_t wire, size_t x_extent)
{
    const size_t extents[] = {x_extent, 3, 4, 4, 2};
    struct model model = {.grid = {.ndims = 5, .procs[4] = 1, .periodic = {1, 1, 1, 1, 0}},
                          .flags = RDMA_HALO_STAR};
    OK(rdma_grid_choose(ctx, extents, &model.grid));
    model_add_field(&model,
                    (rdma_field_t){.elem_size = 24 * sizeof(double),
                                   .lo = {1, 1, 1, 1, 0},
                                   .hi = {1, 1, 1, 1, 0},
                                   .order = RDMA_ORDER_FORTRAN,
                                   .parity = parity,
                                   .parity_dims = parity ? 0xf : 0,
                                   .compact = compact,
                                   .wire = wire},
                    extents);
    return model;
}

START_TEST(lattices_exchange_each_parity_at_each_precision)
{
    for (rdma_wire_t wire = RDMA_WIRE_EXACT; wire <= RDMA_WIRE_FIXED8; wire++) {
        struct model all = lattice(RDMA_PARITY_ALL, 0, wire, 6);
        struct model even = lattice(RDMA_PARITY_EVEN, wire % 2 == 0, wire, 6);
        struct model odd = lattice(RDMA_PARITY_ODD, wire < 2, wire, 6);
        run_steps(&all);
        run_steps(&even);
        run_steps(&odd);
        ck_assert_uint_eq(even.ghosts_checked + odd.ghosts_checked, all.ghosts_checked);
        ck_assert(me > 0 || (even.ghosts_checked > 0 && odd.ghosts_checked > 0));
    }
}
END_TEST

START_TEST(compact_storage_needs_an_even_period)
{
    struct model model = lattice(RDMA_PARITY_ODD, 1, RDMA_WIRE_EXACT, 5);
    REFUSED(rdma_halo_create(ctx, &model.grid, 1, model.fields, 0, &model.halo), RDMA_ERR_ARGUMENT,
            "dimension 0");
    model.grid.periodic[0] = 0;
    run_steps(&model);
    model = lattice(RDMA_PARITY_ODD, 0, RDMA_WIRE_EXACT, 5);
    run_steps(&model);
}
END_TEST

enum { NUMBERS = 3, SPECIAL_CELLS = 11, WIRE_CELLS = 600 };

static void write_hard_cells(const rdma_field_t *field, char *cells)
{
    const double s = field->scale != 0 ? field->scale : 1;
    const bool floats = field->type == RDMA_TYPE_FLOAT;
    const double huge = floats || field->wire == RDMA_WIRE_FLOAT ? FLT_MAX : DBL_MAX;
    const double special[SPECIAL_CELLS][NUMBERS] = {
        {0, -0.0, 0},           {s, -s, 0},
        {NAN, s / 3, -s / 7},   {NAN, -NAN, nan("0x5555555555555")},
        {INFINITY, 1, -1e38},   {-INFINITY, NAN, 0},
        {huge, -huge, 1},       {2 * s, -1.0001 * s, s / 2},
        {FLT_MIN, 0, -1e-39},   {1e-44, DBL_TRUE_MIN, -1e-300},
        {s / 254, s / 65534, s}};
    uint64_t random = 0;
    for (size_t c = 0; c < WIRE_CELLS; c++) {
        double range = s;
        for (size_t power = field->scale != 0 ? 0 : draw(&random, 30); power > 0; power--)
            range *= c % 2 ? 10 : 0.1;
        for (size_t i = 0; i < NUMBERS; i++) {
            const double drawn = range * ((double)draw(&random, 2000001) / 1e6 - 1);
            set_number(field, cells, c * NUMBERS + i, c < SPECIAL_CELLS ? special[c][i] : drawn);
        }
    }
}

/* Every process has the same row of cells, and gets it back in the eight rows around it: from
 * itself along dimension 1, and from its neighbours along dimension 0. The whole exchange is always
 * on the host. */
static void check_wire(rdma_wire_t wire, rdma_type_t type, double scale)
{
    const rdma_grid_t grid = {.ndims = 3, .procs = {nprocs, 1, 1}, .periodic = {1, 1, 0}};
    const rdma_field_t field = {.elem_size = (size_t)NUMBERS * (type == RDMA_TYPE_FLOAT ? 4 : 8),
                                .interior = {1, 1, WIRE_CELLS},
                                .lo = {1, 1, 0},
                                .hi = {1, 1, 0},
                                .wire = wire,
                                .type = type,
                                .scale = scale};
    const size_t row = WIRE_CELLS * field.elem_size;
    char *whole = must_allocate(18 * row), *split = whole + 9 * row;
    memset(whole, 0x55, 18 * row);
    write_hard_cells(&field, whole + 4 * row);
    write_hard_cells(&field, split + 4 * row);

    rdma_halo_t *halo;
    OK(rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, &halo));
    OK(rdma_halo_exchange(halo, (void *[]){whole}));
    struct mirror mirror = {
        .home = &(struct home){.kind = HOME_DEVICE}, .image = split, .size = 9 * row};
    void *array = mirror_place(&mirror);
    mirror_write(&mirror);
    OK(rdma_halo_begin(halo, &array));
    OK(rdma_halo_end(halo));
    mirror_read(&mirror);
    mirror_close(&mirror);
    OK(rdma_halo_destroy(halo));

    for (size_t at = 0; at < row; at += field.elem_size)
        expect_within_bound(&field, whole + 4 * row + at, whole + at);
    for (size_t i = 0; i < NUMBERS; i++)
        EXPECT(get_number(&field, whole, i) == 0, "a cell of zeros changed on wire %d", wire);
    for (size_t r = 1; r < 18; r++)
        EXPECT(r % 9 == 4 || memcmp(whole, whole + r * row, row) == 0,
               "row %zu has other bits on wire %d, with type %d and scale %g", r, wire, type,
               scale);
    free(whole);
}

START_TEST(wires_keep_their_bounds_and_give_the_same_bits_from_anywhere)
{
    static const double scales[] = {0, 0.7, 1, 3e-30, 5e30};
    check_wire(RDMA_WIRE_FLOAT, RDMA_TYPE_DOUBLE, 0);
    for (rdma_wire_t wire = RDMA_WIRE_FIXED16; wire <= RDMA_WIRE_FIXED8; wire++) {
        for (size_t i = 0; i < min_size(COUNT_OF(scales), model_rounds(40)); i++) {
            check_wire(wire, RDMA_TYPE_DOUBLE, scales[i]);
            check_wire(wire, RDMA_TYPE_FLOAT, scales[i]);
        }
    }
}
END_TEST

/* The area of the planes between the blocks of a 3D grid. */
static size_t cut_area(const size_t *extents, int p, int q, int r)
{
    return (size_t)(p - 1) * extents[1] * extents[2] + (size_t)(q - 1) * extents[0] * extents[2] +
           (size_t)(r - 1) * extents[0] * extents[1];
}

START_TEST(the_chosen_grid_cuts_the_least_area)
{
    uint64_t random = 0;
    for (int turn = 0; turn < 200; turn++) {
        size_t extents[3];
        for (int d = 0; d < 3; d++)
            extents[d] = turn == 0 ? 64 : (size_t)nprocs + draw(&random, 100);
        const int middle = turn % 2; /* 1 keeps dimension 1 whole */
        rdma_grid_t grid = {.ndims = 3, .procs[1] = middle};
        OK(rdma_grid_choose(ctx, turn == 0 ? NULL : extents, &grid));
        const int *procs = grid.procs;
        EXPECT(procs[0] * procs[1] * procs[2] == nprocs && (!middle || procs[1] == 1),
               "%d x %d x %d does not fit", procs[0], procs[1], procs[2]);
        const size_t area = cut_area(extents, procs[0], procs[1], procs[2]);
        for (int p = 1; p <= nprocs; p++) {
            for (int q = 1; q <= (middle ? 1 : nprocs); q++)
                EXPECT(nprocs % (p * q) || cut_area(extents, p, q, nprocs / (p * q)) >= area,
                       "turn %d: %d x %d beats %d x %d", turn, p, q, procs[0], procs[1]);
        }
    }
    rdma_grid_t ring = {.ndims = 2, .periodic = {0, 1}};
    OK(rdma_grid_choose(ctx, (size_t[]){100, 120}, &ring));
    EXPECT(nprocs != 2 || ring.procs[0] == 2, "a ring of two has two cuts");

    rdma_grid_t grid = {.ndims = 2, .procs = {nprocs + 1, 0}};
    REFUSED(rdma_grid_choose(ctx, NULL, &grid), RDMA_ERR_ARGUMENT, "process");
    ck_assert_int_eq(grid.procs[1], 0);
    grid.procs[0] = -1;
    REFUSED(rdma_grid_choose(ctx, NULL, &grid), RDMA_ERR_ARGUMENT, "dimension 0");
    REFUSED(rdma_grid_choose(ctx, NULL, &(rdma_grid_t){.ndims = 7}), RDMA_ERR_ARGUMENT,
            "dimensions");
    REFUSED(rdma_grid_choose(ctx, NULL, NULL), RDMA_ERR_ARGUMENT, "NULL");
}
END_TEST

START_TEST(blocks_tile_the_extents_as_a_cartesian_communicator_lies)
{
    int procs[3] = {0};
    MPI_Comm cart;
    MPI_Dims_create(nprocs, 3, procs);
    MPI_Cart_create(MPI_COMM_WORLD, 3, procs, (int[]){1, 0, 1}, 0, &cart);
    rdma_grid_t grid;
    memset(&grid, 0xff, sizeof grid);
    OK(rdma_grid_from_cart(ctx, cart, &grid));
    const rdma_grid_t same = {3, {procs[0], procs[1], procs[2]}, {1, 0, 1}, {0}};
    ck_assert_mem_eq(&grid, &same, sizeof grid);

    const size_t extents[3] = {SIZE_MAX, 1, 11};
    size_t first[3], count[3];
    for (int pid = 0; pid < nprocs; pid++) {
        int at[3];
        MPI_Cart_coords(cart, pid, 3, at);
        OK(rdma_grid_block(ctx, &grid, pid, extents, first, NULL));
        OK(rdma_grid_block(ctx, &grid, pid, extents, NULL, count));
        for (int d = 0; d < 3; d++) {
            const size_t least = extents[d] / procs[d], larger = extents[d] % procs[d];
            ck_assert_uint_eq(count[d], least + ((size_t)at[d] < larger));
            ck_assert_uint_eq(first[d], least * at[d] + min_size(at[d], larger));
        }
    }
    REFUSED(rdma_grid_block(ctx, &grid, nprocs, extents, first, count), RDMA_ERR_PID, "pid");
    REFUSED(rdma_grid_block(ctx, &grid, -1, extents, first, count), RDMA_ERR_PID, "pid");
    REFUSED(rdma_grid_block(ctx, &grid, 0, NULL, first, count), RDMA_ERR_ARGUMENT, "NULL");
    grid.procs[1] = 0;
    REFUSED(rdma_grid_block(ctx, &grid, 0, extents, first, count), RDMA_ERR_ARGUMENT,
            "dimension 1");
    REFUSED(rdma_grid_from_cart(ctx, cart, NULL), RDMA_ERR_ARGUMENT, "NULL");
    MPI_Comm_free(&cart);
}
END_TEST

static void expect_unusable(MPI_Comm comm, int ndims, const char *words)
{
    int procs[RDMA_MAX_DIMS + 1] = {0, 1, 1, 1, 1, 1, 1};
    MPI_Comm cart;
    MPI_Comm_size(comm, &procs[0]);
    MPI_Cart_create(comm, ndims, procs, (int[RDMA_MAX_DIMS + 1]){0}, 0, &cart);
    REFUSED(rdma_grid_from_cart(ctx, cart, &(rdma_grid_t){0}), RDMA_ERR_ARGUMENT, words);
    MPI_Comm_free(&cart);
}

START_TEST(other_communicators_give_no_grid)
{
    rdma_grid_t grid;
    REFUSED(rdma_grid_from_cart(ctx, MPI_COMM_WORLD, &grid), RDMA_ERR_ARGUMENT, "Cartesian");
    REFUSED(rdma_grid_from_cart(ctx, MPI_COMM_NULL, &grid), RDMA_ERR_ARGUMENT, "communicator");
    expect_unusable(MPI_COMM_WORLD, RDMA_MAX_DIMS + 1, "7");
    if (nprocs == 1)
        return;
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &reversed);
    expect_unusable(reversed, 1, "pids");
    expect_unusable(MPI_COMM_SELF, 1, "pids");
    MPI_Comm_free(&reversed);
}
END_TEST

GROUP("grids", SETUP_CONTEXT, &a_periodic_cube_gets_all_its_ghosts,
      &one_cell_fills_every_ghost_of_every_process, &long_faces_arrive_however_they_are_packed,
      &a_field_may_not_span_millions_of_blocks, &random_plans_match_the_model,
      &lattices_exchange_each_parity_at_each_precision, &compact_storage_needs_an_even_period,
      &wires_keep_their_bounds_and_give_the_same_bits_from_anywhere,
      &the_chosen_grid_cuts_the_least_area,
      &blocks_tile_the_extents_as_a_cartesian_communicator_lies, &other_communicators_give_no_grid);

GROUP("device-grids", SETUP_CONTEXT, &one_cell_fills_every_ghost_of_every_process,
      &random_plans_match_the_model, &wires_keep_their_bounds_and_give_the_same_bits_from_anywhere);

GROUP("device-lattices", SETUP_CONTEXT, &a_periodic_cube_gets_all_its_ghosts,
      &long_faces_arrive_however_they_are_packed, &lattices_exchange_each_parity_at_each_precision);
