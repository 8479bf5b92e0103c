/* Plans that are like an index or shared-point plan. Each field must get the bits that a plan made
 * from the ids gives it, which indices.c compares with a model. */
#include "support/mirror.h"

#include <math.h>

enum { OWNED = 60, CELLS = 3 * OWNED, FIELDS_MAX = 50, CELL_MAX = 3 * 16 };

struct shape {
    int nfields;
    rdma_type_t type;
    size_t width, size; /* the second in bytes */
};

/* Most ids follow the one before, so that points come in runs. Some are private to the process. */
static rdma_halo_t *create(bool shared, uint64_t seed, rdma_type_t type, size_t width)
{
    int64_t ids[CELLS];
    uint64_t dice = seed * 64 + (uint64_t)me;
    for (size_t i = 0, next = 0; i < CELLS; i++, next++) {
        if (i % 20 == 0 && draw(&dice, 2))
            next = (size_t)me * OWNED;
        else if (draw(&dice, 12) == 0)
            next = draw(&dice, (size_t)nprocs * OWNED);
        ids[i] = (int64_t)(i < OWNED ? (size_t)me * OWNED + i : next % ((size_t)nprocs * OWNED));
    }
    rdma_halo_t *halo = NULL;
    OK(shared ? rdma_halo_create_shared_points(ctx, CELLS, ids, type, width, 0, &halo)
              : rdma_halo_create_index(ctx, OWNED, CELLS - OWNED, ids, type, width, 0, &halo));
    return halo;
}

/* Reals round in every sum, and a few are infinite or NaNs with a payload. */
static void stamp(char *bytes, size_t size, rdma_type_t type, uint64_t *dice)
{
    const bool single = type == RDMA_TYPE_FLOAT || type == RDMA_TYPE_COMPLEX_FLOAT;
    for (size_t at = 0; at < size; at += single ? sizeof(float) : sizeof(double)) {
        const double odd[] = {-nan("7"), INFINITY, -INFINITY};
        const size_t kind = draw(dice, 60);
        const double real = kind < COUNT_OF(odd) ? odd[kind] : 1 / (1.0 + (double)draw(dice, 999));
        if (single)
            memcpy(bytes + at, &(float){(float)real}, sizeof(float));
        else
            memcpy(bytes + at, &real, min_size(sizeof real, size - at));
    }
}

/* The plain plan takes begin and end, which sum no point in place. */
static void compare(rdma_halo_t *like, rdma_halo_t *plain, struct shape shape, struct home *home,
                    bool whole)
{
    static char got[FIELDS_MAX][CELLS * CELL_MAX], expected[FIELDS_MAX][CELLS * CELL_MAX];
    static uint64_t serial;
    uint64_t dice = ++serial * 64 + (uint64_t)me;
    const size_t size = CELLS * shape.size;
    struct mirror mirrors[FIELDS_MAX];
    void *data[FIELDS_MAX];
    for (int i = 0; i < shape.nfields; i++) {
        stamp(got[i], size, shape.type, &dice);
        OK(rdma_halo_begin(plain, (void *[]){memcpy(expected[i], got[i], size)}));
        OK(rdma_halo_end(plain));
        mirrors[i] = (struct mirror){.home = home, .image = got[i], .size = size};
        data[i] = mirror_place(&mirrors[i]);
        mirror_write(&mirrors[i]);
    }
    OK(whole ? rdma_halo_exchange(like, data) : rdma_halo_begin(like, data));
    OK(whole ? RDMA_SUCCESS : rdma_halo_end(like));
    for (int i = 0; i < shape.nfields; i++) {
        mirror_read(&mirrors[i]);
        mirror_close(&mirrors[i]);
        EXPECT(memcmp(got[i], expected[i], size) == 0, "field %d of %d, of type %d, is wrong", i,
               shape.nfields, shape.type);
    }
}

/* Each plan is the model of the next, and is destroyed before that runs. */
START_TEST(each_field_gets_what_a_plan_of_its_own_gives)
{
    static const struct shape shapes[] = {
        {3, RDMA_TYPE_DOUBLE, 1, 8},          {2, RDMA_TYPE_FLOAT, 1, 4},
        {1, RDMA_TYPE_COMPLEX_DOUBLE, 3, 48}, {4, RDMA_TYPE_INT8, 3, 3},
        {2, RDMA_TYPE_COMPLEX_FLOAT, 3, 24},  {FIELDS_MAX, RDMA_TYPE_DOUBLE, 1, 8}};
    for (uint64_t seed = 0; seed < 2; seed++) {
        rdma_halo_t *model = create(seed % 2, seed, RDMA_TYPE_INT32, 2);
        OK(rdma_halo_set_op(model, RDMA_OP_XOR));
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            const struct shape shape = shapes[i];
            struct home home = home_open(seed * COUNT_OF(shapes) + i);
            rdma_halo_t *plain = create(seed % 2, seed, shape.type, shape.width);
            rdma_halo_t *like = NULL;
            home.kind = home.kind == HOME_HOST ? HOME_HOST : i % 2 ? HOME_DEVICE : HOME_ANYWHERE;
            OK(rdma_halo_create_like(model, shape.nfields, shape.type, shape.width, &like));
            OK(rdma_halo_destroy(model));
            home_attach(&home, like);
            compare(like, plain, shape, &home, true);
            for (rdma_op_t op = 0; shape.nfields < FIELDS_MAX && op <= RDMA_OP_PRODUCT; op++) {
                OK(rdma_halo_set_op(like, op));
                OK(rdma_halo_set_op(plain, op));
                compare(like, plain, shape, &home, (op + i) % 2);
            }
            OK(rdma_halo_set_stream(like, NULL));
            OK(rdma_halo_destroy(plain));
            home_close(&home);
            model = like;
        }
        OK(rdma_halo_destroy(model));
    }
}
END_TEST

/* The cells are rows of ROW. A point has a cell in each of 1 to MOST_COPIES rows, in one column.
 * There are such rows for each kind of point. */
enum { ROW = 215, MOST_COPIES = 9, KIND_CELLS = ROW * MOST_COPIES * (MOST_COPIES + 1) / 2 };
enum { ALONE, PAIRED, PAIRED_DESCENDING, KINDS, RUN_CELLS = KINDS * KIND_CELLS };

static double rounded(double value, bool single)
{
    return single ? (float)value : value;
}

/* The sum of a process's cells in `copies` rows. */
static double sum_column(int pid, size_t cell, size_t copies, bool single)
{
    double sum = 0;
    for (size_t i = 0; i < copies; i++)
        sum = rounded(sum + rounded(1 / (pid + 1.5 + (double)(cell + i * ROW)), single), single);
    return sum;
}

/* Gives the id of a cell's point, and its sum. Pids 2 n and 2 n + 1 are a pair. */
static int64_t describe_point(size_t cell, bool single, double *sum)
{
    const size_t kind = cell / KIND_CELLS, column = cell % ROW;
    size_t first = kind * KIND_CELLS + column, copies = 1;
    for (; cell >= first + copies * ROW; copies++)
        first += copies * ROW;
    *sum = sum_column(me, first, copies, single);
    if (kind != ALONE && (me ^ 1) < nprocs)
        *sum = rounded(*sum + sum_column(me ^ 1, first, copies, single), single);
    return (int64_t)(kind == ALONE ? me : me & ~1) * RUN_CELLS +
           (int64_t)(kind == PAIRED_DESCENDING ? first + ROW - 1 - 2 * column : first);
}

START_TEST(runs_of_shared_points_are_summed_in_order)
{
    static int64_t ids[RUN_CELLS];
    static double doubles[RUN_CELLS];
    static float floats[RUN_CELLS];
    double sum = 0;
    for (size_t i = 0; i < RUN_CELLS; i++) {
        ids[i] = describe_point(i, false, &sum);
        doubles[i] = sum_column(me, i, 1, false);
        floats[i] = (float)doubles[i];
    }
    rdma_halo_t *model = NULL, *like = NULL;
    OK(rdma_halo_create_shared_points(ctx, RUN_CELLS, ids, RDMA_TYPE_DOUBLE, 1, 0, &model));
    OK(rdma_halo_create_like(model, 1, RDMA_TYPE_FLOAT, 1, &like));
    OK(rdma_halo_exchange(model, (void *[]){doubles}));
    OK(rdma_halo_exchange(like, (void *[]){floats}));
    for (size_t i = 0; i < RUN_CELLS; i++) {
        describe_point(i, false, &sum);
        EXPECT(doubles[i] == sum, "double %zu is %a, not %a", i, doubles[i], sum);
        describe_point(i, true, &sum);
        EXPECT(floats[i] == sum, "float %zu is %a, not %a", i, floats[i], sum);
    }
}
END_TEST

static void refuse(const rdma_halo_t *model, struct shape shape, rdma_status_t status,
                   const char *words)
{
    rdma_halo_t *like = (rdma_halo_t *)&like;
    REFUSED(rdma_halo_create_like(model, shape.nfields, shape.type, shape.width, &like), status,
            words);
    EXPECT(!like, "a refused plan is not NULL");
}

START_TEST(bad_models_and_numbers_are_refused_everywhere)
{
    const rdma_status_t bad = RDMA_ERR_ARGUMENT;
    const rdma_type_t real = RDMA_TYPE_DOUBLE;
    rdma_halo_t *points = create(true, 0, real, 1);
    rdma_halo_t *index = create(false, 0, real, 1);
    rdma_halo_t *faces = NULL;
    OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &faces));
    refuse(faces, (struct shape){1, real, 1, 0}, bad, "the model is no box, list, index");
    refuse(index, (struct shape){me > 0, real, 1, 0}, bad, "nfields is 0");
    refuse(index, (struct shape){1, real, me > 0, 0}, bad, "width is 0");
    refuse(index, (struct shape){1, (rdma_type_t)99, 1, 0}, bad, "type is 99");
    refuse(index, (struct shape){1, real, GIB * GIB / 16, 0}, bad, "180 cells");
    refuse(index, (struct shape){INT32_MAX, real, GIB, 0}, bad, "buffers overflows");
    refuse(points, (struct shape){1, RDMA_TYPE_BYTE, 1, 0}, bad, "needs numbers");
    REFUSED(rdma_halo_create_like(index, 1, real, 1, NULL), bad, "halo is NULL");
    if (nprocs > 1) {
        refuse(me ? index : points, (struct shape){1, real, 1, 0}, RDMA_ERR_MISMATCH,
               "named different models");
        refuse(index, (struct shape){me ? 3 : 2, real, 1, 0}, RDMA_ERR_MISMATCH,
               "pid 0 has 2 fields, but pid 1 has 3");
        refuse(index, (struct shape){2, me ? real : RDMA_TYPE_INT64, 1, 0}, RDMA_ERR_MISMATCH,
               "pid 0 has type RDMA_TYPE_INT64 and width 1, but pid 1");
    }

    rdma_halo_t *like = NULL;
    double cells[CELLS] = {0};
    OK(rdma_halo_begin(index, (void *[]){cells}));
    OK(rdma_halo_create_like(index, 2, real, 1, &like));
    OK(rdma_halo_end(index));
    REFUSED(rdma_halo_exchange(like, (void *[]){cells, NULL}), bad, "data[1] is NULL");
}
END_TEST

START_TEST(any_allocation_of_a_like_plan_may_fail)
{
    const struct shape shape = {3, RDMA_TYPE_DOUBLE, 1, 8};
    rdma_halo_t *model = create(true, 1, shape.type, 1);
    rdma_halo_t *like = NULL;
    const long live = spied.live_bytes;
    long turn = 1;
    for (; !like; turn++) {
        spied.allocations = 0;
        spied.fail_at = me == nprocs - 1 ? turn : 0;
        const rdma_status_t status = rdma_halo_create_like(model, 3, shape.type, 1, &like);
        spied.fail_at = 0;
        REFUSED(status, like ? RDMA_SUCCESS : RDMA_ERR_NO_MEMORY, "memory");
        EXPECT(like || spied.live_bytes <= live, "memory leaks when allocation %ld fails", turn);
    }
    EXPECT(turn > 8, "only %ld allocations were refused", turn - 2);
    const long allocations = spied.allocations;
    compare(like, model, shape, &(struct home){0}, true);
    EXPECT(spied.allocations == allocations, "%ld allocations", spied.allocations - allocations);
}
END_TEST

GROUP("likes", SETUP_CONTEXT, &each_field_gets_what_a_plan_of_its_own_gives,
      &runs_of_shared_points_are_summed_in_order, &bad_models_and_numbers_are_refused_everywhere,
      &any_allocation_of_a_like_plan_may_fail);

GROUP("device-likes", SETUP_CONTEXT, &each_field_gets_what_a_plan_of_its_own_gives);
