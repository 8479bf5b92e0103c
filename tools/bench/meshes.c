/* The table of meshes: a gather-scatter of three arrays, beside MPI by hand and PETSc. */
#include "meshes.h"

#include "baselines/load.h"
#include "timing.h"

#include <rdma_halo.h>
#include <stdlib.h>
#include <string.h>

enum { TOGETHER, SINGLY, PACKED, PIECES, PETSC, VARIANTS, TO_MPI = VARIANTS, TO_PETSC };
enum { LAST = ELEMENT_EDGE - 1, ELEMENT_CELLS = ELEMENT_EDGE * ELEMENT_EDGE * ELEMENT_EDGE };

static const char *const columns[] = {"together", "singly", "packed",  "pieces",
                                      "PETSc",    "to MPI", "to PETSc"};

static const struct row {
    const char *name;
    int elements;
} rows[] = {{"elements 2^3", 2}, {"elements 4^3", 4}, {"elements 8^3", 8}};

/* Where a cell lies along one dimension. The element counts through all processes' cubes. */
struct spot {
    int element, point;
};

static struct copy copy_at(const struct mesh *mesh, const struct spot *spots)
{
    int element = 0;
    int point = 0;
    for (int d = 0; d < 3; d++) {
        element = element * mesh->elements + spots[d].element % mesh->elements;
        point = point * ELEMENT_EDGE + spots[d].point;
    }
    return (struct copy){spots[0].element / mesh->elements, element * ELEMENT_CELLS + point};
}

/* Sets the one or two spots of the point at `spot`, the lower first, and returns their number. */
static int find_spots(struct spot spot, int period, struct spot *spots)
{
    spots[0] = spot.point == 0 ? (struct spot){(spot.element + period - 1) % period, LAST} : spot;
    spots[1] = (struct spot){(spots[0].element + 1) % period, 0};
    return spots[0].point == LAST ? 2 : 1;
}

struct point mesh_point(const struct mesh *mesh, int cell)
{
    const int n = mesh->elements;
    const int element = cell / ELEMENT_CELLS;
    const struct spot own[] = {
        {mesh->bench->pid * n + element / n / n, cell / ELEMENT_EDGE / ELEMENT_EDGE % ELEMENT_EDGE},
        {element / n % n, cell / ELEMENT_EDGE % ELEMENT_EDGE},
        {element % n, cell % ELEMENT_EDGE}};
    struct point point = {.side = (own[0].element % n == n - 1 && own[0].point == LAST) -
                                  (own[0].element % n == 0 && own[0].point == 0)};
    struct spot spots[3][2];
    int counts[3];
    for (int d = 0; d < 3; d++) {
        counts[d] = find_spots(own[d], d == 0 ? n * mesh->bench->nprocs : n, spots[d]);
        point.id = (point.id * n + spots[d][0].element) * LAST + spots[d][0].point - 1;
    }
    point.place = (int)(point.id % ((int64_t)n * LAST * n * LAST));
    for (int i = 0; i < counts[0]; i++)
        for (int j = 0; j < counts[1]; j++)
            for (int k = 0; k < counts[2]; k++)
                point.copies[point.count++] =
                    copy_at(mesh, (struct spot[]){spots[0][i], spots[1][j], spots[2][k]});
    return point;
}

/* A cell that a step writes and checks. It gets the step's stamp plus its own number among all
 * processes' cells, and `numbers` is the sum of those over the `count` cells of its point. */
struct mesh_probe {
    int cell, count;
    double numbers;
};

struct sums {
    struct mesh mesh;
    rdma_halo_t *single, *triple;
    struct mesh_probe *probes;
    int nprobes;
};

struct way {
    void (*sum)(void *state);
    void *state;
    const struct sums *sums;
};

/* A row of an element is a cache line. With `all` false, only the end of each row that lies on
 * every second plane of faces is listed. The other cells are zero, as sums would grow without end.
 */
static void list_probes(struct sums *s, bool all)
{
    const struct mesh *mesh = &s->mesh;
    s->nprobes = 0;
    for (int cell = 0; cell < mesh->ncells; cell++) {
        if (!all && cell % ELEMENT_EDGE != cell / ELEMENT_CELLS % 2 * LAST)
            continue;
        const struct point point = mesh_point(mesh, cell);
        struct mesh_probe probe = {cell, point.count, 0};
        for (int c = 0; c < point.count; c++)
            probe.numbers += point.copies[c].pid * (double)mesh->ncells + point.copies[c].cell;
        s->probes[s->nprobes++] = probe;
    }
    for (int a = 0; a < MESH_ARRAYS; a++)
        memset(mesh->arrays[a], 0, (size_t)mesh->ncells * sizeof(double));
}

static bool step(void *state, uint64_t serial)
{
    const struct way *way = state;
    const struct sums s = *way->sums;
    const double own = s.mesh.bench->pid * (double)s.mesh.ncells;
    for (unsigned a = 0; a < MESH_ARRAYS; a++) {
        const double first = whole_stamp(serial * MESH_ARRAYS + a) + own;
        for (const struct mesh_probe *p = s.probes; p < s.probes + s.nprobes; p++)
            s.mesh.arrays[a][p->cell] = first + p->cell;
    }
    way->sum(way->state);
    bool right = true;
    for (unsigned a = 0; a < MESH_ARRAYS; a++) {
        const double first = whole_stamp(serial * MESH_ARRAYS + a);
        for (const struct mesh_probe *p = s.probes; p < s.probes + s.nprobes; p++)
            right &= s.mesh.arrays[a][p->cell] == first * p->count + p->numbers;
    }
    return right;
}

static void sum_together(void *state)
{
    const struct sums *s = state;
    double *const *arrays = s->mesh.arrays;
    check(rdma_halo_exchange(s->triple, (void *[]){arrays[0], arrays[1], arrays[2]}));
}

static void sum_singly(void *state)
{
    const struct sums *s = state;
    for (int a = 0; a < MESH_ARRAYS; a++)
        check(rdma_halo_exchange(s->single, (void *[]){s->mesh.arrays[a]}));
}

static void create_plans(struct sums *s)
{
    const size_t count = (size_t)s->mesh.ncells;
    int64_t *ids = allocate(count * sizeof *ids);
    for (int cell = 0; cell < s->mesh.ncells; cell++)
        ids[cell] = mesh_point(&s->mesh, cell).id;
    check(rdma_halo_create_shared_points(s->mesh.bench->ctx, count, ids, RDMA_TYPE_DOUBLE, 1, 0,
                                         &s->single));
    check(rdma_halo_create_like(s->single, MESH_ARRAYS, RDMA_TYPE_DOUBLE, 1, &s->triple));
    free(ids);
}

static void time_ways(struct sums *s, double *micros)
{
    struct mesh_mpi *mpi = mesh_mpi_open(&s->mesh);
    struct mesh_petsc *petsc = mesh_petsc_open(&s->mesh);
    struct way ways[VARIANTS] = {[TOGETHER] = {sum_together, s, s},
                                 [SINGLY] = {sum_singly, s, s},
                                 [PACKED] = {mesh_packed, mpi, s},
                                 [PIECES] = {mesh_in_pieces, mpi, s},
                                 [PETSC] = {mesh_by_petsc, petsc, s}};
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++)
        variants[i] = (struct variant){columns[i], ways[i].state ? step : NULL, &ways[i]};
    list_probes(s, true);
    verify_variants(s->mesh.bench, variants, VARIANTS);
    list_probes(s, false);
    time_variants(s->mesh.bench, variants, VARIANTS, micros);
    mesh_petsc_close(petsc);
    mesh_mpi_close(mpi);
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const int n = ((const struct row *)data)->elements;
    struct sums s = {.mesh = {.bench = bench, .elements = n, .ncells = n * n * n * ELEMENT_CELLS}};
    s.probes = allocate((size_t)s.mesh.ncells * sizeof *s.probes);
    for (int a = 0; a < MESH_ARRAYS; a++)
        s.mesh.arrays[a] = allocate((size_t)s.mesh.ncells * sizeof(double));
    create_plans(&s);
    time_ways(&s, t);
    check(rdma_halo_destroy(s.triple));
    check(rdma_halo_destroy(s.single));
    for (int a = 0; a < MESH_ARRAYS; a++)
        free(s.mesh.arrays[a]);
    free(s.probes);
    t[TO_MPI] = t[TOGETHER] / faster(t[PACKED], t[PIECES]);
    t[TO_PETSC] = t[TOGETHER] / t[PETSC];
}

static void prepare(void)
{
    try_library("libpetsc.so");
}

const struct table meshes_table = {
    .name = "meshes",
    .summary = "gather-scatters beside MPI and PETSc",
    .caption =
        "Microseconds a gather-scatter of three arrays of doubles, writing and reading the data.\n"
        "The mesh is periodic. A row names each process's elements, which have 8^3 points each.\n"
        "  together    one rdma_halo_exchange on a plan from rdma_halo_create_like\n"
        "  singly      three on the shared-point plan that is its model\n"
        "  packed      one packed MPI_Isend for each peer, with the local sums made meanwhile\n"
        "  pieces      the same, in messages below Open MPI's eager limits\n"
        "  PETSc       PetscSFReduce and PetscSFBcast in place, with all three arrays in flight\n"
        "The ratios are together over the faster MPI form, and over PETSc; lower is better.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 3,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = VARIANTS - PACKED,
    ROWS(rows),
    .measure = measure,
    .prepare = prepare,
    .start = mesh_petsc_load,
    .finish = mesh_petsc_finish,
};
