/* Index plans. Every process can work out every other's ids and values, and so the whole result. */
#include "support/faults.h"
#include "support/mirror.h"

#include <math.h>
#include <stdio.h>

enum {
    POINTS = 48,
    CELLS_MAX = 2 * POINTS,
    WIDTH_MAX = 5,
    PROCS_MAX = 16,
    NOPS = RDMA_OP_XOR + 1,
    NTYPES = RDMA_TYPE_COMPLEX_DOUBLE + 1
};

union number {
    double real, reals[2];
    float single, singles[2];
    int64_t large; /* a narrower integer is its low bytes */
};

struct layout {
    size_t nowned, count;
    int64_t ids[CELLS_MAX];
};

struct mesh {
    uint64_t seed;
    bool shared, skips_zero;
    rdma_type_t type;
    size_t width;
    struct layout layouts[PROCS_MAX];

    rdma_halo_t *halo;
    rdma_op_t op;
    uint64_t step;
    struct home home;
    struct mirror arrays[2]; /* used in turn */
};

static size_t size_of(rdma_type_t type)
{
    static const size_t sizes[] = {8, 4, 4, 8, 1, 1, 2, 1, 2, 4, 8, 8, 16};
    return sizes[type];
}

static bool is_complex(rdma_type_t type)
{
    return type >= RDMA_TYPE_COMPLEX_FLOAT;
}

static bool applies(rdma_op_t op, rdma_type_t type)
{
    if (op >= RDMA_OP_AND)
        return type > RDMA_TYPE_FLOAT && !is_complex(type);
    return op == RDMA_OP_COPY ||
           (type != RDMA_TYPE_BYTE && (op < RDMA_OP_MIN || !is_complex(type)));
}

static int64_t id_of(uint64_t seed, size_t point)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, 0, -1, INT64_MIN + 1, 1LL << 32};
    if (point < COUNT_OF(extremes))
        return extremes[point];
    return seed % 2 ? (int64_t)point : (int64_t)scramble(seed + point);
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Deals the owned ids out afresh, so that each process has an ascending span of them. */
static void own_in_spans(struct mesh *mesh, int first_pid)
{
    int64_t ids[POINTS];
    for (size_t point = 0; point < POINTS; point++)
        ids[point] = id_of(mesh->seed, point);
    qsort(ids, POINTS, sizeof *ids, by_value);
    const int64_t *next = ids;
    for (int i = 0; i < nprocs; i++) {
        struct layout *layout = &mesh->layouts[(first_pid + i) % nprocs];
        memcpy(layout->ids, next, layout->nowned * sizeof *next);
        next += layout->nowned;
    }
}

/* Some meshes leave a process without cells. In some, one process owns all cells, so data goes one
 * way only. */
static void lay_out(struct mesh *mesh, uint64_t *state)
{
    const int empty = nprocs > 1 && draw(state, 3) == 0 ? (int)draw(state, (size_t)nprocs) : -1;
    const size_t owners = draw(state, 4) == 0 ? 1 : (size_t)nprocs;
    for (size_t point = 0; !mesh->shared && point < POINTS; point++) {
        const int owner = (int)draw(state, owners);
        struct layout *layout = &mesh->layouts[owner == empty ? (owner + 1) % nprocs : owner];
        layout->ids[layout->count++] = id_of(mesh->seed, point);
        layout->nowned++;
    }
    if (!mesh->shared && draw(state, 2))
        own_in_spans(mesh, (int)draw(state, (size_t)nprocs));
    mesh->skips_zero = mesh->shared && draw(state, 2);
    const size_t reach = 1 + draw(state, POINTS); /* a short one gives many cells to a point */
    for (int pid = 0; pid < nprocs; pid++) {
        struct layout *layout = &mesh->layouts[pid];
        const bool in_order = draw(state, 3) == 0;
        const size_t count = pid == empty ? 0 : draw(state, POINTS);
        for (size_t i = 0; i < count; i++)
            layout->ids[layout->count++] = id_of(mesh->seed, in_order ? i : draw(state, reach));
    }
}

static rdma_status_t create(struct mesh *mesh)
{
    const struct layout *own = &mesh->layouts[me];
    const int64_t *ids = own->count ? own->ids : NULL;
    mesh->op = mesh->shared ? RDMA_OP_SUM : RDMA_OP_COPY;
    if (mesh->shared)
        return rdma_halo_create_shared_points(ctx, own->count, ids, mesh->type, mesh->width,
                                              mesh->skips_zero ? RDMA_HALO_SKIP_ZERO : 0,
                                              &mesh->halo);
    return rdma_halo_create_index(ctx, own->nowned, own->count - own->nowned, ids, mesh->type,
                                  mesh->width, 0, &mesh->halo);
}

static struct mesh *open_mesh(uint64_t seed, bool shared, rdma_type_t type)
{
    EXPECT(nprocs <= PROCS_MAX, "too many processes");
    uint64_t state = scramble(seed);
    struct mesh *mesh = must_allocate(sizeof *mesh);
    *mesh = (struct mesh){.seed = seed, .shared = shared, .type = type};
    mesh->width = draw(&state, 2) ? 1 : 1 + draw(&state, WIDTH_MAX);
    lay_out(mesh, &state);
    const size_t size = mesh->layouts[me].count * mesh->width * size_of(type);
    for (size_t i = 0; i < 2; i++)
        mesh->arrays[i] = (struct mirror){
            .home = &mesh->home, .image = size ? must_allocate(size) : NULL, .size = size};
    OK(create(mesh));
    mesh->home = home_open(seed);
    home_attach(&mesh->home, mesh->halo);
    return mesh;
}

static void close_mesh(struct mesh *mesh)
{
    OK(rdma_halo_destroy(mesh->halo));
    home_close(&mesh->home);
    for (size_t i = 0; i < 2; i++) {
        mirror_close(&mesh->arrays[i]);
        free(mesh->arrays[i].image);
    }
    free(mesh);
}

/* Opens a mesh in which at least the last process has cells to exchange. */
static struct mesh *open_busy_mesh(bool shared)
{
    for (uint64_t seed = 0;; seed++) {
        struct mesh *mesh = open_mesh(seed, shared, RDMA_TYPE_DOUBLE);
        const struct layout *last = &mesh->layouts[nprocs - 1];
        if (last->count - last->nowned > POINTS / 2)
            return mesh;
        close_mesh(mesh);
    }
}

/* Reals round in every sum and product, and integers overflow. A `late` value is the one that the
 * cell has when the exchange ends. */
static union number value_of(const struct mesh *mesh, int pid, size_t cell, size_t part, bool late)
{
    const uint64_t where =
        scramble((uint64_t)mesh->layouts[pid].ids[cell]) + cell * WIDTH_MAX + part;
    const uint64_t when = (mesh->step * 2 + late) * PROCS_MAX + (uint64_t)pid;
    union number number = {.large = (int64_t)scramble(scramble(where) + when)};
    const double real = (double)number.large / 0x1p62 / 0.7;
    if (mesh->type == RDMA_TYPE_DOUBLE || mesh->type == RDMA_TYPE_COMPLEX_DOUBLE)
        return (union number){.reals = {real, 0.3 - real}};
    if (mesh->type == RDMA_TYPE_FLOAT || mesh->type == RDMA_TYPE_COMPLEX_FLOAT)
        return (union number){.singles = {(float)real, (float)(0.3 - real)}};
    return number;
}

#define PICK(op, a, b) (((op) == RDMA_OP_MIN) == ((a) < (b)) ? (a) : (b))
#define COMBINE(op, a, b, type)                                                                    \
    ((op) == RDMA_OP_SUM       ? (type)(a) + (type)(b)                                             \
     : (op) == RDMA_OP_PRODUCT ? (type)(a) * (type)(b)                                             \
                               : (type)PICK(op, a, b))

/* Volatile products cannot be fused with their sums. */
#define COMBINE_COMPLEX(op, a, b, type)                                                            \
    do {                                                                                           \
        const volatile type terms[] = {(a)[0] * (b)[0], (a)[1] * (b)[1], (a)[0] * (b)[1],          \
                                       (a)[1] * (b)[0]};                                           \
        (a)[0] = (op) == RDMA_OP_SUM ? (a)[0] + (b)[0] : terms[0] - terms[1];                      \
        (a)[1] = (op) == RDMA_OP_SUM ? (a)[1] + (b)[1] : terms[2] + terms[3];                      \
    } while (0)

/* With the unused bytes shifted out, 64-bit comparisons order the narrower integers too. */
static uint64_t combine_integers(const struct mesh *mesh, uint64_t a, uint64_t b)
{
    const size_t unused = 64 - 8 * size_of(mesh->type);
    const bool less = mesh->type >= RDMA_TYPE_UINT8
                          ? a << unused < b << unused
                          : (int64_t)(a << unused) < (int64_t)(b << unused);
    const uint64_t results[NOPS] = {a,     a + b, a * b, less ? a : b, less ? b : a,
                                    a & b, a | b, a ^ b};
    return results[mesh->op];
}

struct total {
    bool started;
    union number value;
};

static void add(const struct mesh *mesh, struct total *total, union number b)
{
    union number *a = &total->value;
    if (!total->started)
        *total = (struct total){true, b};
    else if (mesh->op == RDMA_OP_COPY)
        return;
    else if (mesh->type == RDMA_TYPE_DOUBLE)
        a->real = COMBINE(mesh->op, a->real, b.real, double);
    else if (mesh->type == RDMA_TYPE_FLOAT)
        a->single = COMBINE(mesh->op, a->single, b.single, float);
    else if (mesh->type == RDMA_TYPE_COMPLEX_DOUBLE)
        COMBINE_COMPLEX(mesh->op, a->reals, b.reals, double);
    else if (mesh->type == RDMA_TYPE_COMPLEX_FLOAT)
        COMBINE_COMPLEX(mesh->op, a->singles, b.singles, float);
    else
        a->large = (int64_t)combine_integers(mesh, (uint64_t)a->large, (uint64_t)b.large);
}

/* Adds the owned cells or the others with this id, in the promised order. Gives their number. */
static int add_cells(const struct mesh *mesh, struct total *total, int64_t id, size_t part,
                     bool owned)
{
    int found = 0;
    for (int pid = 0; pid < nprocs; pid++) {
        const struct layout *layout = &mesh->layouts[pid];
        struct total partial = {0};
        for (size_t cell = 0; cell < layout->count; cell++) {
            if (layout->ids[cell] == id && (cell < layout->nowned) == owned) {
                add(mesh, &partial, value_of(mesh, pid, cell, part, false));
                found++;
            }
        }
        if (partial.started)
            add(mesh, total, partial.value);
    }
    return found;
}

static union number expected(const struct mesh *mesh, size_t cell, size_t part, bool late)
{
    const struct layout *own = &mesh->layouts[me];
    const union number untouched = value_of(mesh, me, cell, part, late);
    struct total total = {0};
    if (mesh->skips_zero && own->ids[cell] == 0)
        return untouched;
    if (mesh->shared)
        return add_cells(mesh, &total, own->ids[cell], part, false) > 1 ? total.value : untouched;
    const bool copies = mesh->op == RDMA_OP_COPY;
    if ((cell < own->nowned) == copies)
        return untouched;
    if (!copies)
        add(mesh, &total, untouched);
    add_cells(mesh, &total, own->ids[cell], part, copies);
    return total.value;
}

static struct mirror *mirror_of(struct mesh *mesh)
{
    return &mesh->arrays[mesh->step % 2];
}

static size_t numbers_in(const struct mesh *mesh)
{
    return mesh->layouts[me].count * mesh->width;
}

static char *number_at(const struct mesh *mesh, size_t i)
{
    return mesh->arrays[mesh->step % 2].image + i * size_of(mesh->type);
}

static void stamp(struct mesh *mesh, bool late)
{
    for (size_t i = 0; i < numbers_in(mesh); i++) {
        const union number number = value_of(mesh, me, i / mesh->width, i % mesh->width, late);
        memcpy(number_at(mesh, i), &number, size_of(mesh->type));
    }
    mirror_write(mirror_of(mesh));
}

static void check(const struct mesh *mesh, bool late,
                  union number (*model)(const struct mesh *, size_t, size_t, bool))
{
    for (size_t i = 0; i < numbers_in(mesh); i++) {
        const union number number = model(mesh, i / mesh->width, i % mesh->width, late);
        EXPECT(memcmp(number_at(mesh, i), (const char *)&number, size_of(mesh->type)) == 0,
               "seed %d, shared %d, type %d, op %d, step %d: number %zu is wrong", (int)mesh->seed,
               mesh->shared, mesh->type, mesh->op, (int)mesh->step, i);
    }
}

static union number unchanged(const struct mesh *mesh, size_t cell, size_t part, bool late)
{
    return value_of(mesh, me, cell, part, late);
}

static void choose(struct mesh *mesh, size_t op)
{
    mesh->op = (rdma_op_t)(op % NOPS);
    if (!applies(mesh->op, mesh->type)) {
        REFUSED(rdma_halo_set_op(mesh->halo, mesh->op), RDMA_ERR_ARGUMENT, "does not apply");
        mesh->op = RDMA_OP_COPY;
    }
    OK(rdma_halo_set_op(mesh->halo, mesh->op));
}

static void exchange(struct mesh *mesh)
{
    mesh->step++;
    void *array = mirror_place(mirror_of(mesh));
    stamp(mesh, false);
    OK(rdma_halo_exchange(mesh->halo, &array));
    mirror_read(mirror_of(mesh));
    check(mesh, false, expected);
}

/* Overwrites every cell as soon as that is allowed. */
static void begin(struct mesh *mesh)
{
    mesh->step++;
    void *array = mirror_place(mirror_of(mesh));
    stamp(mesh, false);
    OK(rdma_halo_begin(mesh->halo, &array));
    mirror_watch(mirror_of(mesh));
    check(mesh, false, unchanged);
    stamp(mesh, true);
}

static void end(struct mesh *mesh, bool poll)
{
    for (int ready = !poll; !ready;)
        OK(rdma_halo_test(mesh->halo, &ready));
    check(mesh, true, unchanged);
    mirror_watch(mirror_of(mesh));
    OK(rdma_halo_end(mesh->halo));
    mirror_read(mirror_of(mesh));
    check(mesh, true, expected);
}

static void run_random_plans(bool shared)
{
    const uint64_t first = number_from("TEST_SEED", 0) * NTYPES * 2;
    for (uint64_t seed = first; seed < first + max_size(model_rounds(6 * (uint64_t)NTYPES), NTYPES);
         seed++) {
        if (shared && seed % NTYPES == RDMA_TYPE_BYTE)
            continue;
        struct mesh *mesh = open_mesh(seed, shared, (rdma_type_t)(seed % NTYPES));
        exchange(mesh); /* with the operation that the plan starts with */
        for (size_t op = 0; op < NOPS; op++) {
            choose(mesh, seed + op);
            if (mesh->op != (seed + op) % NOPS)
                continue;
            begin(mesh);
            end(mesh, op == 2);
        }
        close_mesh(mesh);
    }
}

START_TEST(owners_and_ghosts_follow_the_model)
{
    run_random_plans(false);
}
END_TEST

START_TEST(shared_points_follow_the_model)
{
    run_random_plans(true);
}
END_TEST

START_TEST(plans_fly_together_in_any_order)
{
    enum { PLANS = 5 };
    struct mesh *meshes[PLANS];
    for (size_t i = 0; i < PLANS; i++)
        meshes[i] = open_mesh(100 + i, i % 2, (rdma_type_t)i);
    uint64_t state = (uint64_t)me;
    for (size_t step = 0; step < 2 + model_rounds(10); step++) {
        size_t at = draw(&state, PLANS);
        for (size_t i = 0, stride = 1 + draw(&state, PLANS - 1); i < PLANS; i++, at += stride) {
            choose(meshes[at % PLANS], step);
            begin(meshes[at % PLANS]);
        }
        if (step % 4 == 0)
            OK(rdma_fence(ctx));
        if ((int)step % nprocs == me)
            pause_ms(2);
        for (size_t i = 0, stride = 1 + draw(&state, PLANS - 1); i < PLANS; i++, at += stride)
            end(meshes[at % PLANS], false);
    }
    for (size_t i = 0; i < PLANS; i++)
        close_mesh(meshes[i]);
}
END_TEST

/* Pid 0 owns all cells. The messages are too long for a mailbox, and the ghosts are listed by
 * falling id. */
START_TEST(a_sender_does_not_lap_a_slow_receiver)
{
    const size_t count = 20000;
    int64_t *ids = must_allocate(count * sizeof *ids);
    int64_t *cells = must_allocate(count * sizeof *cells);
    for (size_t i = 0; i < count; i++)
        ids[i] = (int64_t)(me % 2 ? count - 1 - i : i) * 4096;
    rdma_halo_t *halo;
    OK(rdma_halo_create_index(ctx, me ? 0 : count, me ? count : 0, ids, RDMA_TYPE_INT64, 1, 0,
                              &halo));
    for (int step = 1; step <= 8; step++) {
        for (size_t i = 0; me == 0 && i < count; i++)
            cells[i] = ids[i] + step;
        OK(rdma_halo_begin(halo, (void *[]){cells}));
        if (me == nprocs - 1)
            pause_ms(2);
        OK(rdma_halo_end(halo));
        for (size_t i = 0; i < count; i++)
            EXPECT(cells[i] == ids[i] + step, "cell %zu is wrong in step %d", i, step);
    }
    OK(rdma_halo_destroy(halo));
    free(ids);
    free(cells);
}
END_TEST

static uint64_t bits_of(double real)
{
    return (uint64_t)(union number){.real = real}.large;
}

/* Every process has two cells of one point. */
static void expect_fold(rdma_halo_t *halo, rdma_op_t op, double first, double second, double result)
{
    double cells[] = {first, second};
    struct mirror mirror = {
        .home = &(struct home){.kind = HOME_DEVICE}, .image = (char *)cells, .size = sizeof cells};
    void *array = mirror_place(&mirror);
    mirror_write(&mirror);
    OK(rdma_halo_set_op(halo, op));
    OK(rdma_halo_exchange(halo, &array));
    mirror_read(&mirror);
    mirror_close(&mirror);
    for (size_t i = 0; i < 2; i++)
        EXPECT(bits_of(cells[i]) == bits_of(result), "op %d gave %a, not %a", op, cells[i], result);
}

START_TEST(all_sharers_get_the_same_bits)
{
    const bool last = me == nprocs - 1;
    const double marked_nan = (union number){.large = -1 - me}.real;
    rdma_halo_t *halo;
    OK(rdma_halo_create_shared_points(ctx, 2, (int64_t[]){7, 7}, RDMA_TYPE_DOUBLE, 1, 0, &halo));

    /* Next to 2^53, adding 1 is lost in rounding. So these sums come out only if each process adds
     * up its own cells first, and the partial sums are added in the order of the pids. */
    expect_fold(halo, RDMA_OP_SUM, me ? 1 : 0x1p53, 1, 0x1p53 + 2 * (nprocs - 1));
    expect_fold(halo, RDMA_OP_SUM, me ? 1 : 0x1p53, 0, 0x1p53);

    expect_fold(halo, RDMA_OP_SUM, -0.0, -0.0, -0.0);
    expect_fold(halo, RDMA_OP_SUM, INFINITY, last ? -INFINITY : 1, NAN);
    expect_fold(halo, RDMA_OP_MIN, 0.0, last ? -0.0 : 0.0, -0.0);
    expect_fold(halo, RDMA_OP_MIN, me ? 0.0 : -0.0, 0.0, -0.0);
    expect_fold(halo, RDMA_OP_MAX, -0.0, last ? 0.0 : -0.0, 0.0);
    expect_fold(halo, RDMA_OP_MAX, me ? -0.0 : 0.0, -0.0, 0.0);
    for (rdma_op_t op = RDMA_OP_SUM; op <= RDMA_OP_MAX; op++) {
        expect_fold(halo, op, marked_nan, 1, NAN);
        expect_fold(halo, op, 1, last ? marked_nan : 2, NAN);
    }
    expect_fold(halo, RDMA_OP_COPY, marked_nan, 1, (union number){.large = -1}.real);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* Only the last process passes the arguments given. */
static void refuse_index(size_t nowned, size_t nghosts, const int64_t *ids, rdma_type_t type,
                         size_t width, rdma_status_t status, const char *words)
{
    const int64_t own = 100 + me;
    rdma_halo_t *halo = (rdma_halo_t *)&halo;
    const long live = spied.live_bytes;
    REFUSED(me == nprocs - 1
                ? rdma_halo_create_index(ctx, nowned, nghosts, ids, type, width, 0, &halo)
                : rdma_halo_create_index(ctx, 1, 0, &own, RDMA_TYPE_DOUBLE, 1, 0, &halo),
            status, words);
    EXPECT(!halo, "a refused plan is not NULL");
    EXPECT(spied.live_bytes == live, "memory leaks with \"%s\"", words);
}

START_TEST(bad_arguments_are_refused_everywhere)
{
    const int64_t ids[] = {1, 2};
    const rdma_status_t bad = RDMA_ERR_ARGUMENT;
    rdma_halo_t *halo;
    close_mesh(open_busy_mesh(false)); /* grows what the context keeps */
    refuse_index(1, 1, NULL, RDMA_TYPE_DOUBLE, 1, bad, "ids is NULL");
    refuse_index(2, 0, ids, (rdma_type_t)NTYPES, 1, bad, "type is 13");
    refuse_index(2, 0, ids, RDMA_TYPE_DOUBLE, 0, bad, "width is 0");
    refuse_index(SIZE_MAX, 2, ids, RDMA_TYPE_DOUBLE, 1, bad, "overflows");
    refuse_index(2, 0, ids, RDMA_TYPE_DOUBLE, SIZE_MAX / 16 + 2, bad, "overflows");
    refuse_index(0, 0, ids, RDMA_TYPE_DOUBLE, SIZE_MAX, bad, "overflows");
    refuse_index(UINT32_MAX, 1, ids, RDMA_TYPE_DOUBLE, 1, RDMA_ERR_LIMIT, "4294967296 cells");
    REFUSED(rdma_halo_create_index(ctx, 0, 0, NULL, RDMA_TYPE_INT8, 1, RDMA_HALO_SKIP_ZERO, &halo),
            bad, "must be 0");
    REFUSED(rdma_halo_create_shared_points(ctx, 2, ids, RDMA_TYPE_INT8, 1, RDMA_HALO_STAR, &halo),
            bad, "RDMA_HALO_SKIP_ZERO");
    REFUSED(rdma_halo_create_shared_points(ctx, 2, ids, RDMA_TYPE_BYTE, 1, 0, &halo), bad,
            "RDMA_TYPE_BYTE");
    REFUSED(rdma_halo_create_shared_points(ctx, 2, ids, RDMA_TYPE_FLOAT, 1, 0, me ? &halo : NULL),
            bad, "halo is NULL");
    if (nprocs > 1)
        REFUSED(
            rdma_halo_create_index(ctx, me == 0, me > 0, ids, RDMA_TYPE_FLOAT, GIB * GIB, 0, &halo),
            bad, "buffers overflows");
}
END_TEST

START_TEST(disagreements_name_the_id_and_the_pids)
{
    const int last = nprocs - 1;
    const rdma_status_t mismatch = RDMA_ERR_MISMATCH;
    char words[200];
    close_mesh(open_busy_mesh(false)); /* grows what the context keeps */
    snprintf(words, sizeof words, "id -5 has two owners, cells 0 and 2 of pid %d", last);
    refuse_index(3, 0, (int64_t[]){-5, 1, -5}, RDMA_TYPE_DOUBLE, 1, mismatch, words);
    snprintf(words, sizeof words, "id -9223372036854775808 has no owner, but pid %d has", last);
    refuse_index(1, 1, (int64_t[]){1, INT64_MIN}, RDMA_TYPE_DOUBLE, 1, mismatch, words);
    if (nprocs == 1)
        return;
    snprintf(words, sizeof words, "id 100 has two owners, pid 0 and pid %d", last);
    refuse_index(1, 0, (int64_t[]){100}, RDMA_TYPE_DOUBLE, 1, mismatch, words);
    snprintf(words, sizeof words, "because of pid %d", last);
    EXPECT(me == last || strstr(error_seen, words), "\"%s\" blames another", error_seen);
    snprintf(words, sizeof words, "width 1, but pid %d has type RDMA_TYPE_INT64", last);
    refuse_index(0, 0, NULL, RDMA_TYPE_INT64, 1, mismatch, words);
    snprintf(words, sizeof words, "pid %d has type RDMA_TYPE_DOUBLE and width 3", last);
    refuse_index(0, 0, NULL, RDMA_TYPE_DOUBLE, 3, mismatch, words);
    rdma_halo_t *halo;
    REFUSED(me ? rdma_halo_create_index(ctx, 0, 0, NULL, RDMA_TYPE_DOUBLE, 1, 0, &halo)
               : rdma_halo_create_shared_points(ctx, 0, NULL, RDMA_TYPE_DOUBLE, 1, 0, &halo),
            mismatch, "different kinds of plan");
}
END_TEST

START_TEST(refused_calls_leave_the_plan_as_it_was)
{
    char cells[] = {(char)me, -1};
    rdma_halo_t *halo;
    OK(rdma_halo_create_index(ctx, 1, 1, (int64_t[]){me, left}, RDMA_TYPE_BYTE, 1, 0, &halo));
    REFUSED(rdma_halo_set_op(halo, RDMA_OP_MAX), RDMA_ERR_ARGUMENT,
            "RDMA_OP_MAX does not apply to the plan's RDMA_TYPE_BYTE");
    REFUSED(rdma_halo_set_op(halo, (rdma_op_t)NOPS), RDMA_ERR_ARGUMENT, "op is 8");
    REFUSED(rdma_halo_begin(halo, NULL), RDMA_ERR_ARGUMENT, "data is NULL");
    REFUSED(rdma_halo_exchange(halo, (void *[]){NULL}), RDMA_ERR_ARGUMENT, "data[0] is NULL");
    OK(rdma_halo_begin(halo, (void *[]){cells}));
    REFUSED(rdma_halo_set_op(halo, RDMA_OP_COPY), RDMA_ERR_BUSY, "in flight");
    REFUSED(rdma_halo_begin(halo, NULL), RDMA_ERR_BUSY, "in flight");
    OK(rdma_halo_end(halo));
    ck_assert_int_eq(cells[1], left);
    OK(rdma_halo_destroy(halo));
}
END_TEST

/* In a ring, pid 0 alone sums. Only it and its neighbours can tell. */
START_TEST(neighbours_that_choose_differently_are_told)
{
    int32_t cells[] = {me + 1, -1};
    rdma_halo_t *halo;
    OK(rdma_halo_create_index(ctx, 1, 1, (int64_t[]){me, left}, RDMA_TYPE_INT32, 1, 0, &halo));
    OK(rdma_halo_set_op(halo, me == 0 && nprocs > 1 ? RDMA_OP_SUM : RDMA_OP_COPY));
    const bool told = nprocs > 1 && (me == 0 || left == 0 || right == 0);
    REFUSED(rdma_halo_exchange(halo, (void *[]){cells}), told ? RDMA_ERR_MISMATCH : RDMA_SUCCESS,
            me ? "pid 0 chose RDMA_OP_SUM" : "pid 1 chose RDMA_OP_COPY");
    ck_assert_int_eq(cells[0], me + 1);
    ck_assert_int_eq(cells[1], told ? -1 : left + 1);

    cells[1] = 100 * me;
    OK(rdma_halo_set_op(halo, RDMA_OP_SUM));
    OK(rdma_halo_exchange(halo, (void *[]){cells}));
    ck_assert_int_eq(cells[0], me + 1 + 100 * right);
    OK(rdma_halo_destroy(halo));
}
END_TEST

START_TEST(an_exchange_allocates_nothing)
{
    for (int shared = 0; shared < 2; shared++) {
        struct mesh *mesh = open_busy_mesh(shared);
        const long before = spied.allocations;
        for (size_t op = 0; op < NOPS; op++) {
            choose(mesh, op);
            exchange(mesh);
        }
        EXPECT(spied.allocations == before, "%ld allocations", spied.allocations - before);
        close_mesh(mesh);
    }
}
END_TEST

static void reverse_owned(struct layout *layout)
{
    for (size_t i = 0; i < layout->nowned / 2; i++) {
        const int64_t id = layout->ids[i];
        layout->ids[i] = layout->ids[layout->nowned - 1 - i];
        layout->ids[layout->nowned - 1 - i] = id;
    }
}

/* Fails each allocation of the last process in turn, until a creation gets through. */
static void create_despite_shortage(struct mesh *mesh)
{
    OK(rdma_halo_destroy(mesh->halo));
    const long live = spied.live_bytes;
    for (long turn = 1;; turn++) {
        spied.allocations = 0;
        spied.fail_at = me == nprocs - 1 ? turn : 0;
        const rdma_status_t status = create(mesh);
        spied.fail_at = 0;
        if (status == RDMA_SUCCESS) {
            EXPECT(turn > 8, "only %ld allocations were refused", turn - 1);
            EXPECT(me < nprocs - 1 || spied.allocations < turn, "failure %ld was ignored", turn);
            return;
        }
        REFUSED(status, RDMA_ERR_NO_MEMORY, "memory");
        EXPECT(spied.live_bytes == live, "memory leaks when allocation %ld fails", turn);
    }
}

START_TEST(any_allocation_of_a_creation_may_fail)
{
    for (int shared = 0; shared < 2; shared++) {
        struct mesh *mesh = open_busy_mesh(shared);
        create_despite_shortage(mesh);
        exchange(mesh);
        for (int turn = 0; !shared && turn < 2; turn++) { /* in spans, and then out of order */
            own_in_spans(mesh, 0);
            for (struct layout *each = mesh->layouts; turn && each < mesh->layouts + nprocs; each++)
                reverse_owned(each);
            OK(rdma_halo_destroy(mesh->halo));
            OK(create(mesh)); /* grows what the context keeps for these ids */
            create_despite_shortage(mesh);
            exchange(mesh);
        }
        close_mesh(mesh);
    }
}
END_TEST

GROUP("indices", SETUP_CONTEXT, &owners_and_ghosts_follow_the_model,
      &shared_points_follow_the_model, &plans_fly_together_in_any_order,
      &a_sender_does_not_lap_a_slow_receiver, &all_sharers_get_the_same_bits,
      &bad_arguments_are_refused_everywhere, &disagreements_name_the_id_and_the_pids,
      &refused_calls_leave_the_plan_as_it_was, &neighbours_that_choose_differently_are_told,
      &an_exchange_allocates_nothing, &any_allocation_of_a_creation_may_fail);

GROUP("device-indices", SETUP_CONTEXT, &owners_and_ghosts_follow_the_model,
      &shared_points_follow_the_model, &plans_fly_together_in_any_order,
      &all_sharers_get_the_same_bits);
