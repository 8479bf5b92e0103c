/* The table of strided puts: a block of one matrix of words goes to the peer's. */
#include "report.h"
#include "stamp.h"
#include "timing.h"
#include "window.h"

#include <stdlib.h>

/* A matrix row is a whole number of cache lines, and no power of two, which would crowd the caches
 * for every variant. */
enum { ORDER = 1000, WORD = sizeof(uint64_t), PITCH = ORDER * WORD, MATRIX = ORDER * PITCH };

static const struct row {
    const char *name;
    int height, width;
    bool transposes;
} rows[] = {
    {"columns 1000 x 1", ORDER, 1, false},   {"columns 1000 x 8", ORDER, 8, false},
    {"columns 1000 x 64", ORDER, 64, false}, {"tile 64", 64, 64, false},
    {"tile 256", 256, 256, false},           {"transposed 64", 64, 64, true},
    {"transposed 256", 256, 256, true},
};

enum { MALLOC, ALLOC, CREATE, ALLOCATE, VARIANTS };

static const char *const columns[] = {"malloc",   "rdma_alloc", "create",
                                      "allocate", "malloc/MPI", "alloc/MPI"};
static const double target = 0.7;

static const struct section section = {
    .caption =
        "Microseconds to put a block of a 1000 x 1000 matrix of 8-byte words, both ways at once,\n"
        "writing and reading the data. A transposed tile lands with rows and columns swapped.\n"
        "  malloc, rdma_alloc   rdma_put_strided and a fence, on each kind of memory\n"
        "  create, allocate     one MPI_Put with vector types, between two fences\n"
        "MPI is create, and for rdma_alloc memory the faster of create and allocate.",
    .unit = "us",
    .columns = columns,
    .times = VARIANTS,
    .ratios = COUNT(columns) - VARIANTS};

struct copy {
    const struct bench *bench;
    struct row block;
    int grain; /* one word in every `grain` of a row, and of a column, is written and checked */
    uint64_t *from, *to;
    struct window window;
    MPI_Datatype from_type, to_type;
};

/* Diagonals meet every cache line of the block, transposed or not. */
static int first_column(const struct copy *c, int i)
{
    return c->block.width < c->grain ? 0 : i & (c->grain - 1);
}

/* This and the next are never inlined, so that all variants run the very same instructions. */
__attribute__((noinline)) static void write_block(const struct copy *c, uint64_t serial)
{
    const uint64_t first = stamp(serial, c->bench->pid, 0);
    for (int i = 0; i < c->block.height; i++)
        for (int j = first_column(c, i); j < c->block.width; j += c->grain)
            c->from[i * ORDER + j] = first + (uint64_t)(i * ORDER + j);
}

__attribute__((noinline)) static bool arrived(const struct copy *c, uint64_t serial)
{
    const uint64_t first = stamp(serial, c->bench->peer, 0);
    uint64_t wrong = 0;
    for (int i = 0; i < c->block.height; i++)
        for (int j = first_column(c, i); j < c->block.width; j += c->grain)
            wrong |= c->to[i * ORDER + j] ^
                     (first + (uint64_t)(c->block.transposes ? j * ORDER + i : i * ORDER + j));
    return wrong == 0;
}

static bool by_librdma(void *state, uint64_t serial)
{
    const struct copy *c = state;
    rdma_t *ctx = c->bench->ctx;
    const size_t height = (size_t)c->block.height;
    const size_t width = (size_t)c->block.width;
    write_block(c, serial);
    if (c->block.transposes)
        check(rdma_put_strided(ctx, c->from, c->bench->peer, c->to, WORD, 2,
                               (rdma_dim_t[]){{width, WORD, PITCH}, {height, PITCH, WORD}}));
    else
        check(rdma_put_strided(ctx, c->from, c->bench->peer, c->to, width * WORD, 1,
                               &(rdma_dim_t){height, PITCH, PITCH}));
    check(rdma_fence(ctx));
    return arrived(c, serial);
}

static bool by_vector_type(void *state, uint64_t serial)
{
    const struct copy *c = state;
    write_block(c, serial);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, c->window.win);
    MPI_Put(c->from, 1, c->from_type, c->bench->peer, c->window.peer_disp, 1, c->to_type,
            c->window.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, c->window.win);
    return arrived(c, serial);
}

static MPI_Datatype vector_type(struct row block, bool transposed)
{
    MPI_Datatype type;
    if (transposed) {
        MPI_Datatype column;
        MPI_Type_vector(block.width, 1, ORDER, MPI_UINT64_T, &column);
        MPI_Type_create_hvector(block.height, 1, WORD, column, &type);
        MPI_Type_free(&column);
    } else {
        MPI_Type_vector(block.height, block.width, ORDER, MPI_UINT64_T, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

static void time_copies(const struct bench *bench, struct copy *copies, double *micros)
{
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++) {
        variants[i] = (struct variant){columns[i], by_librdma, &copies[i]};
        if (i >= CREATE)
            variants[i].step = window_exists(&copies[i].window) ? by_vector_type : NULL;
    }
    verify_variants(bench, variants, VARIANTS);
    for (int i = 0; i < VARIANTS; i++)
        copies[i].grain = LINE_BYTES / WORD;
    time_variants(bench, variants, VARIANTS, micros);
}

static void measure(const struct bench *bench, int row)
{
    struct copy plain = {.bench = bench,
                         .block = rows[row],
                         .grain = 1,
                         .from = allocate(MATRIX),
                         .to = allocate(MATRIX),
                         .from_type = vector_type(rows[row], false),
                         .to_type = vector_type(rows[row], rows[row].transposes)};
    struct copy c[VARIANTS] = {plain, plain, plain, plain};
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, plain.to, MATRIX, &slot));
    c[ALLOC].from = allocate_globally(bench, MATRIX);
    c[ALLOC].to = allocate_globally(bench, MATRIX);
    c[CREATE].window = window_create(plain.to, MATRIX);
    c[ALLOCATE].window = window_allocate(bench, MATRIX);
    c[ALLOCATE].to = (void *)c[ALLOCATE].window.base;

    double t[VARIANTS];
    time_copies(bench, c, t);
    report_row(bench, &section, rows[row].name, t,
               (struct ratio[]){{t[MALLOC] / t[CREATE], target},
                                {t[ALLOC] / faster(t[CREATE], t[ALLOCATE]), target}});

    window_free(&c[ALLOCATE].window);
    window_free(&c[CREATE].window);
    check(rdma_free(bench->ctx, c[ALLOC].to));
    check(rdma_free(bench->ctx, c[ALLOC].from));
    check(rdma_deregister(bench->ctx, slot));
    MPI_Type_free(&plain.to_type);
    MPI_Type_free(&plain.from_type);
    free(plain.to);
    free(plain.from);
}

static const char *row_name(int row)
{
    return row < COUNT(rows) ? rows[row].name : NULL;
}

static void run(const struct bench *bench)
{
    report_rows(bench, &section, row_name, measure);
}

const struct table strided_table = {
    .name = "strided",
    .summary = "strided puts beside MPI_Put with vector types; 2 processes",
    .nprocs = 2,
    .seconds = 8,
    .row_name = row_name,
    .run = run,
};
