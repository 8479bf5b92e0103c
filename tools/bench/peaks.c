/* The table of peaks: the memory that moving 128 MiB of strided data takes. It times nothing. */
#include "usage.h"

#include <rdma_halo.h>
#include <stdlib.h>

enum { DOUBLES = 1 << 24, STEPS = 2 };
enum { PEAK, KEPT, MAPPED };

static const char *const columns[] = {"peak", "kept", "mapped"};

/* A square matrix of `edge` by `edge` tuples goes to the next process, and arrives transposed. */
static const struct row {
    const char *name;
    bool by_plan;
    size_t edge, tuple;
} rows[] = {{"put rows kept", false, 256, 256},
            {"put reordered", false, 4096, 1},
            {"plan rows kept", true, 256, 256},
            {"plan reordered", true, 4096, 1}};

struct move {
    const struct bench *bench;
    struct row row;
    int previous; /* the pid whose matrix arrives */
    double *in, *out;
    rdma_t *ctx;
    rdma_halo_t *halo;
};

static void create_plan(struct move *m)
{
    const size_t n = m->row.edge;
    const rdma_box_t source = {
        .first = {(int64_t)n * m->bench->pid}, .count = {n, n}, .stride = {(ptrdiff_t)n, 1}};
    const rdma_box_t target = {.first = {(int64_t)n * m->previous},
                               .count = {n, n},
                               .stride = {1, (ptrdiff_t)n},
                               .array = 1};
    const rdma_boxes_t boxes = {.ndims = 2,
                                .nsources = 1,
                                .ntargets = 1,
                                .sources = &source,
                                .targets = &target,
                                .narrays = 2};
    check(rdma_halo_create_boxes(m->ctx, &boxes, RDMA_TYPE_DOUBLE, m->row.tuple, 0, &m->halo));
}

static void put(const struct move *m)
{
    const size_t size = m->row.tuple * sizeof(double);
    const ptrdiff_t row = (ptrdiff_t)(m->row.edge * size);
    const rdma_dim_t dims[] = {{m->row.edge, (ptrdiff_t)size, row},
                               {m->row.edge, row, (ptrdiff_t)size}};
    check(rdma_put_strided(m->ctx, m->in, m->bench->peer, m->out, size, COUNT(dims), dims));
    check(rdma_fence(m->ctx));
}

static bool step(const struct move *m, uint64_t serial)
{
    const double own = whole_stamp(serial) + m->bench->pid * (double)DOUBLES;
    for (int i = 0; i < DOUBLES; i++)
        m->in[i] = own + i;
    if (m->row.by_plan)
        check(rdma_halo_exchange(m->halo, (void *[]){m->in, m->out}));
    else
        put(m);

    const double first = whole_stamp(serial) + m->previous * (double)DOUBLES;
    const int edge = (int)m->row.edge;
    const int tuple = (int)m->row.tuple;
    const double *next = m->out;
    bool right = true;
    for (int column = 0; column < edge; column++)
        for (int row = 0; row < edge; row++)
            for (int i = 0; i < tuple; i++)
                right &= *next++ == first + ((row * edge + column) * tuple + i);
    return right;
}

/* Each row has a new context, whose buffers have not grown yet. */
static void measure(const struct bench *bench, const void *row, double *mebibytes)
{
    struct move m = {.bench = bench,
                     .row = *(const struct row *)row,
                     .previous = (bench->pid + bench->nprocs - 1) % bench->nprocs,
                     .in = allocate(DOUBLES * sizeof(double)),
                     .out = allocate(DOUBLES * sizeof(double))};
    check(rdma_init(MPI_COMM_WORLD, &m.ctx));
    check(rdma_fence(m.ctx));

    forget_peak();
    const struct usage idle = usage_now();
    if (m.row.by_plan)
        create_plan(&m);
    else
        check(rdma_register_global(m.ctx, m.out, DOUBLES * sizeof(double), NULL));
    for (uint64_t serial = 1; serial <= STEPS; serial++)
        if (!step(&m, serial))
            die(m.row.name, "wrong data arrived");
    const struct usage after = usage_now();
    check(rdma_finalize(m.ctx));
    free(m.out);
    free(m.in);

    mebibytes[PEAK] = (after.peak - idle.resident) / MIB;
    mebibytes[KEPT] = (after.resident - idle.resident) / MIB;
    mebibytes[MAPPED] = (after.mapped - idle.mapped) / MIB;
    MPI_Allreduce(MPI_IN_PLACE, mebibytes, COUNT(columns), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

const struct table peaks_table = {
    .name = "peaks",
    .summary = "the memory that a large transpose takes",
    .caption =
        "MiB beyond the arrays. In a new context, each process twice sends the next a matrix of\n"
        "128 MiB that arrives transposed. Its elements are rows of 2 KiB (rows kept) or doubles\n"
        "(reordered). It makes an rdma_put_strided, or creates a box plan for rdma_halo_exchange.\n"
        "A figure is the growth of the process that grows most, with the shared memory it "
        "touches.\n"
        "  peak     the most resident memory at any time\n"
        "  kept     resident memory afterwards\n"
        "  mapped   address space then, which includes room that was never touched",
    .nprocs = 1,
    .or_more = true,
    .seconds = 2,
    COLUMNS(columns),
    .unit = "MiB",
    ROWS(rows),
    .measure = measure,
    .prepare = prepare_for_counting,
};
