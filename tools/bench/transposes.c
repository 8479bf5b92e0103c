/* The table of transposes: strided puts and a box plan, beside MPI by hand and FFTW. */
#include "transposes.h"

#include "baselines/load.h"
#include "timing.h"

#include <rdma_halo.h>
#include <stdlib.h>

enum { PUTS, PLAN, PACKED, PIECES, PLANES, TYPES, FFTW, VARIANTS };
enum { PUTS_TO_MPI = VARIANTS, PLAN_TO_MPI, PLAN_TO_FFTW };

static const char *const columns[] = {"puts",      "plan", "packed",   "pieces",   "planes",
                                      "Alltoallw", "FFTW", "puts/MPI", "plan/MPI", "plan/FFTW"};

static const struct row {
    const char *name;
    size_t edge, tuple;
} rows[] = {{"rows kept 64^3", 64, 64},
            {"reordered 64^3", 64, 1},
            {"rows kept 256^3", 256, 256},
            {"reordered 256^3", 256, 1}};

struct by_librdma {
    const struct transpose *t;
    rdma_slot_t slot; /* of `out` */
    rdma_halo_t *halo;
};

struct way {
    void (*transpose)(void *state);
    void *state;
    const struct transpose *t;
    size_t grain; /* one double in this many is written and checked; a power of two */
};

static void by_puts(void *state)
{
    const struct by_librdma *l = state;
    const struct transpose *t = l->t;
    const struct bench *bench = t->bench;
    const struct range own = rows_of(t, bench->pid);
    const size_t size = t->tuple * sizeof(double);
    for (int pid = 0; pid < bench->nprocs && own.count; pid++) {
        const struct range theirs = columns_of(t, pid);
        const rdma_dim_t dims[] = {
            {theirs.count, (ptrdiff_t)size, (ptrdiff_t)(column_stride(t) * sizeof(double))},
            {own.count, (ptrdiff_t)(row_stride(t) * sizeof(double)), (ptrdiff_t)size}};
        check(rdma_put_strided_at(bench->ctx, t->in + theirs.first * t->tuple, pid, l->slot,
                                  own.first * size, size, COUNT(dims), dims));
    }
    check(rdma_fence(bench->ctx));
}

static void by_plan(void *state)
{
    const struct by_librdma *l = state;
    check(rdma_halo_exchange(l->halo, (void *[]){l->t->in, l->t->out}));
}

static rdma_halo_t *create_plan(const struct transpose *t)
{
    const struct range slab = rows_of(t, t->bench->pid);
    const size_t n = t->edge;
    const ptrdiff_t row = (ptrdiff_t)n;
    const bool kept = t->tuple > 1;
    const rdma_box_t source = {.first = {(int64_t)slab.first, 0, 0},
                               .count = {slab.count, n, n},
                               .stride = {row * row, row, 1}};
    const rdma_box_t target = {.first = {0, (int64_t)slab.first, 0},
                               .count = {n, slab.count, n},
                               .stride = {kept ? row : 1, row * row, kept ? 1 : row},
                               .array = 1};
    const rdma_boxes_t boxes = {.ndims = 3,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &source,
                                .targets = &target,
                                .narrays = 2};
    rdma_halo_t *halo = NULL;
    check(rdma_halo_create_boxes(t->bench->ctx, &boxes, RDMA_TYPE_DOUBLE, 1, 0, &halo));
    return halo;
}

/* The cells (i, j, k) in which k - i is a multiple of the grain get `first` plus their place in the
 * cube. With a grain of one cache line, each line of either array then holds one of them. */
__attribute__((noinline)) static void write_cells(const struct transpose *t, double first,
                                                  size_t grain)
{
    const struct range slab = rows_of(t, t->bench->pid);
    const size_t plane = row_stride(t);
    for (size_t i = slab.first; i < slab.first + slab.count; i++) {
        double *cells = t->in + (i - slab.first) * plane;
        for (size_t at = i & (grain - 1); at < plane; at += grain)
            cells[at] = first + (double)(int64_t)(i * plane + at);
    }
}

__attribute__((noinline)) static bool cells_arrived(const struct transpose *t, double first,
                                                    size_t grain)
{
    const struct range slab = rows_of(t, t->bench->pid);
    const size_t n = t->edge;
    const size_t outer_step = t->tuple > 1 ? n * n : 1;
    const size_t inner_step = t->tuple > 1 ? 1 : n * n;
    const double *cells = t->out;
    bool right = true;
    for (size_t j = slab.first; j < slab.first + slab.count; j++) {
        for (size_t outer = 0; outer < n; outer++, cells += n) {
            const size_t start = j * n + outer * outer_step;
            for (size_t at = outer & (grain - 1); at < n; at += grain)
                right &= cells[at] == first + (double)(int64_t)(start + at * inner_step);
        }
    }
    return right;
}

static bool step(void *state, uint64_t serial)
{
    const struct way *way = state;
    write_cells(way->t, whole_stamp(serial), way->grain);
    way->transpose(way->state);
    return cells_arrived(way->t, whole_stamp(serial), way->grain);
}

static void time_ways(const struct transpose *t, struct way *ways, double *micros)
{
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++) {
        ways[i].t = t;
        ways[i].grain = 1;
        variants[i] = (struct variant){columns[i], ways[i].state ? step : NULL, &ways[i]};
    }
    verify_variants(t->bench, variants, VARIANTS);
    for (int i = 0; i < VARIANTS; i++)
        ways[i].grain = LINE_BYTES / sizeof(double);
    time_variants(t->bench, variants, VARIANTS, micros);
}

static void measure(const struct bench *bench, const void *data, double *micros)
{
    const struct row *row = data;
    struct transpose t = {.bench = bench, .edge = row->edge, .tuple = row->tuple};
    const size_t size = rows_of(&t, 0).count * row_stride(&t) * sizeof(double);
    t.in = allocate(size);
    t.out = allocate(size);
    struct by_librdma ours = {.t = &t, .halo = create_plan(&t)};
    check(rdma_register_global(bench->ctx, t.out, size, &ours.slot));
    struct transpose_mpi *mpi = bench->no_baselines ? NULL : transpose_mpi_open(&t);
    void *fftw = transpose_fftw_open(&t);
    struct way ways[VARIANTS] = {[PUTS] = {.transpose = by_puts, .state = &ours},
                                 [PLAN] = {.transpose = by_plan, .state = &ours},
                                 [PACKED] = {.transpose = transpose_packed, .state = mpi},
                                 [PIECES] = {.transpose = transpose_in_pieces, .state = mpi},
                                 [PLANES] = {.transpose = transpose_by_planes, .state = mpi},
                                 [TYPES] = {.transpose = transpose_by_types, .state = mpi},
                                 [FFTW] = {.transpose = transpose_by_fftw, .state = fftw}};
    time_ways(&t, ways, micros);
    transpose_fftw_close(fftw);
    if (mpi)
        transpose_mpi_close(mpi);
    check(rdma_deregister(bench->ctx, ours.slot));
    check(rdma_halo_destroy(ours.halo));
    free(t.out);
    free(t.in);

    const double by_mpi = fastest(micros + PACKED, FFTW - PACKED);
    micros[PUTS_TO_MPI] = micros[PUTS] / by_mpi;
    micros[PLAN_TO_MPI] = micros[PLAN] / by_mpi;
    micros[PLAN_TO_FFTW] = micros[PLAN] / micros[FFTW];
}

static void prepare(void)
{
    try_library("libfftw3_mpi.so.3");
}

const struct table transposes_table = {
    .name = "transposes",
    .summary = "transposes of a cube beside MPI and FFTW",
    .caption =
        "Microseconds a transpose of a cube of doubles, writing and reading the data. Slabs of i\n"
        "in [i][j][k] become slabs of j in [j][i][k] (rows kept) or [j][k][i] (reordered).\n"
        "  puts        one rdma_put_strided_at for each process, and rdma_fence\n"
        "  plan        rdma_halo_exchange on a box plan\n"
        "  packed      one MPI_Isend for each peer, packed in tiles\n"
        "  pieces      the same, 64 KB at a time, or 256 KiB if a slab is larger than 8 MiB\n"
        "  planes      one MPI_Isend for each plane, straight from the array, unpacked in tiles\n"
        "  Alltoallw   MPI_Alltoallw with derived types\n"
        "  FFTW        fftw_mpi_plan_many_transpose, with FFTW_MEASURE and FFTW_DESTROY_INPUT\n"
        "The four MPI forms copy a process's own part straight into place, in tiles. For the\n"
        "larger slabs they prefetch, and use non-temporal stores on x86. MPI in the ratios is the\n"
        "fastest of them; lower is better.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 8,
    COLUMNS(columns),
    .ratios = 3,
    .baselines = VARIANTS - PACKED,
    ROWS(rows),
    .measure = measure,
    .prepare = prepare,
    .start = transpose_fftw_load,
};
