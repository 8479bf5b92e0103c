/* The table of the kinds of plan that the halos leave out. It has no baselines, and serves to
 * compare two builds of the library. */
#include "bench/timing.h"
#include "tables.h"

#include <rdma_halo.h>
#include <stdlib.h>
#include <string.h>

enum kind { FACES, LINE, INDEX_COPY, INDEX_SUM, SHARED_POINTS, STAR, STAR_AS_FLOATS };
enum { FIELDS = 3, LINE_CELLS = LINE_BYTES / sizeof(double) };

static const struct row {
    const char *name;
    enum kind kind;
    size_t size; /* the doubles of a face, the cells of an index plan, or the edge of a grid */
} rows[] = {
    {"faces 1 KiB", FACES, 128},
    {"faces 256 KiB", FACES, 32768},
    {"line 1 KiB", LINE, 128},
    {"line 256 KiB", LINE, 32768},
    {"index copy 64", INDEX_COPY, 64},
    {"index copy 8000", INDEX_COPY, 8000},
    {"index sum 8000", INDEX_SUM, 8000},
    {"shared points 8000", SHARED_POINTS, 8000},
    {"star 32^3", STAR, 32},
    {"floats 32^3", STAR_AS_FLOATS, 32},
};

static const char *const columns[] = {"exchange"};

/* The double at `sent` travels to `received` in the peer's array. */
struct probe {
    size_t sent, received;
};

struct plan {
    const struct bench *bench;
    struct row row;
    rdma_halo_t *halo;
    double *array;
    void *fields[FIELDS];
    struct probe *probes;
    size_t nprobes;
};

static void add_probe(struct plan *p, size_t sent, size_t received)
{
    p->probes[p->nprobes++] = (struct probe){sent, received};
}

static void allocate_array(struct plan *p, size_t doubles)
{
    p->array = p->fields[0] = allocate(doubles * sizeof *p->array);
    p->probes = allocate(doubles * sizeof *p->probes);
}

/* The array holds two faces to send, and then two to receive. */
static void open_faces(struct plan *p)
{
    const size_t n = p->row.size;
    const int peer = p->bench->peer;
    const rdma_face_t face = {
        .pid = peer, .send_size = n * sizeof(double), .receive_size = n * sizeof(double)};
    allocate_array(p, 4 * n);
    for (size_t i = 0; i < 2 * n; i += LINE_CELLS)
        add_probe(p, i, 2 * n + i);
    if (p->row.kind == LINE)
        check(rdma_halo_create_line(p->bench->ctx, peer, peer, face.send_size, 0, &p->halo));
    else
        check(rdma_halo_create_faces(p->bench->ctx, 2, (rdma_face_t[]){face, face}, 0, &p->halo));
}

/* Each process has 2 n cells of 3 doubles, and the peer knows every second one. With owners, the
 * n ghosts follow. */
static void open_index(struct plan *p)
{
    const size_t n = p->row.size;
    const bool shares = p->row.kind == SHARED_POINTS;
    int64_t *ids = allocate(3 * n * sizeof *ids);
    allocate_array(p, 3 * n * FIELDS);
    for (size_t i = 0; i < n; i++) {
        ids[2 * i] = 4 * (int64_t)i + (shares ? 0 : p->bench->pid);
        ids[2 * i + 1] = 4 * (int64_t)i + 2 + p->bench->pid;
        ids[2 * n + i] = 4 * (int64_t)i + p->bench->peer;
        const size_t owned = 2 * i * FIELDS + i % FIELDS;
        const size_t ghost = (2 * n + i) * FIELDS + i % FIELDS;
        add_probe(p, p->row.kind == INDEX_SUM ? ghost : owned,
                  p->row.kind == INDEX_COPY ? ghost : owned);
    }
    rdma_t *ctx = p->bench->ctx;
    if (shares)
        check(
            rdma_halo_create_shared_points(ctx, 2 * n, ids, RDMA_TYPE_DOUBLE, FIELDS, 0, &p->halo));
    else
        check(rdma_halo_create_index(ctx, 2 * n, n, ids, RDMA_TYPE_DOUBLE, FIELDS, 0, &p->halo));
    if (p->row.kind == INDEX_SUM)
        check(rdma_halo_set_op(p->halo, RDMA_OP_SUM));
    free(ids);
}

/* Three periodic fields lie one after another, and are split along the fastest dimension. */
static void open_star(struct plan *p)
{
    const size_t n = p->row.size;
    const size_t side = n + 2;
    const rdma_grid_t grid = {.ndims = 3, .procs = {1, 1, 2}, .periodic = {1, 1, 1}};
    rdma_field_t fields[FIELDS];
    allocate_array(p, FIELDS * side * side * side);
    for (size_t f = 0; f < FIELDS; f++) {
        fields[f] = (rdma_field_t){
            .elem_size = sizeof(double), .interior = {n, n, n}, .lo = {1, 1, 1}, .hi = {1, 1, 1}};
        fields[f].wire = p->row.kind == STAR ? RDMA_WIRE_EXACT : RDMA_WIRE_FLOAT;
        p->fields[f] = p->array + f * side * side * side;
        for (size_t i = 0; i < n * n; i++) {
            const size_t start = ((f * side + 1 + i / n) * side + 1 + i % n) * side;
            add_probe(p, start + 1, start + n + 1);
            add_probe(p, start + n, start);
        }
    }
    check(rdma_halo_create(p->bench->ctx, &grid, FIELDS, fields, RDMA_HALO_STAR, &p->halo));
}

static void exchange_faces(const struct plan *p)
{
    const size_t n = p->row.size;
    void *buffer = NULL;
    for (size_t face = 0; face < 2; face++) {
        check(rdma_halo_send_buffer(p->halo, (int)face, &buffer));
        memcpy(buffer, p->array + face * n, n * sizeof(double));
    }
    check(rdma_halo_exchange(p->halo, NULL));
    for (size_t face = 0; face < 2; face++) {
        check(rdma_halo_receive_buffer(p->halo, (int)face, &buffer));
        memcpy(p->array + (2 + face) * n, buffer, n * sizeof(double));
    }
}

static void exchange(const struct plan *p)
{
    const size_t n = p->row.size;
    double *a = p->array;
    if (p->row.kind == FACES)
        exchange_faces(p);
    else if (p->row.kind == LINE)
        check(rdma_halo_swap(p->halo, 1, n * sizeof(double), (const void *[]){a},
                             (const void *[]){a + n}, (void *[]){a + 3 * n},
                             (void *[]){a + 2 * n}));
    else
        check(rdma_halo_exchange(p->halo, p->fields));
}

/* It stays below 2^24 when a probe's index is added, and so is exact as a float. */
static double first_number(uint64_t serial, int sender)
{
    return (double)(stamp(serial, sender, 0) >> 41);
}

static bool step(void *state, uint64_t serial)
{
    const struct plan *p = state;
    const double own = first_number(serial, p->bench->pid);
    const double peers = first_number(serial, p->bench->peer);
    for (size_t i = 0; p->row.kind == INDEX_SUM && i < p->nprobes; i++)
        p->array[p->probes[i].received] = 0;
    for (size_t i = 0; i < p->nprobes; i++)
        p->array[p->probes[i].sent] = own + (double)i;
    exchange(p);
    bool right = true;
    for (size_t i = 0; i < p->nprobes; i++) {
        const double kept = p->row.kind == SHARED_POINTS ? own + (double)i : 0;
        right &= p->array[p->probes[i].received] == kept + peers + (double)i;
    }
    return right;
}

static void measure(const struct bench *bench, const void *row, double *figures)
{
    struct plan plan = {.bench = bench, .row = *(const struct row *)row};
    if (plan.row.kind <= LINE)
        open_faces(&plan);
    else if (plan.row.kind <= SHARED_POINTS)
        open_index(&plan);
    else
        open_star(&plan);
    time_variants(bench, &(struct variant){plan.row.name, step, &plan}, 1, figures);
    check(rdma_halo_destroy(plan.halo));
    free(plan.probes);
    free(plan.array);
}

const struct table plans_table = {
    .name = "plans",
    .summary = "face, line, index and star plans",
    .caption = "Microseconds an exchange, writing and reading the data.\n"
               "  faces, line            two faces of this size each way\n"
               "  index, shared points   this many cells of 3 doubles travel\n"
               "  star, floats           three fields of doubles, sent exactly or as floats",
    .nprocs = 2,
    .seconds = 4,
    COLUMNS(columns),
    ROWS(rows),
    .measure = measure,
};
