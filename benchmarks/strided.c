/* The table of strided puts: a block of one matrix of words goes to the peer's. */
#include "bench/timing.h"
#include "bench/window.h"
#include "tables.h"

#include <stdlib.h>
#include <string.h>

/* A matrix row is a whole number of cache lines, and no power of two, which would crowd the caches
 * for every variant. */
enum { ORDER = 1000, WORD = sizeof(uint64_t), PITCH = ORDER * WORD, MATRIX = ORDER * PITCH };
enum { LINE_WORDS = LINE_BYTES / WORD };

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

enum { MALLOC, ALLOC, CREATE, ALLOCATE, PACKED, VARIANTS, MALLOC_TO_MPI = VARIANTS, ALLOC_TO_MPI };

static const char *const columns[] = {"malloc", "rdma_alloc", "create",   "allocate",
                                      "packed", "malloc/MPI", "alloc/MPI"};

struct copy {
    const struct bench *bench;
    struct row block;
    int grain; /* one word in every `grain` of a row, and of a column, is written and checked */
    uint64_t *from, *to;
    uint64_t *outgoing, *incoming; /* the block, packed */
    struct window window;
    MPI_Datatype from_type, to_type;
};

/* The checked words lie on diagonals, which meet every cache line of the block, transposed or not.
 */
static int first_column(const struct copy *c, int i)
{
    return c->block.width < c->grain ? 0 : i & (c->grain - 1);
}

/* This function and the next are never inlined, so that all variants run the very same
 * instructions. */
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

/* A program knows a narrow block's width when it is compiled, and calls no memcpy for a row.
 * The copy goes backwards, to start with the rows that were written last and to end with those
 * that are read first. */
static void copy_rows(uint64_t *to, size_t to_pitch, const uint64_t *from, size_t from_pitch,
                      struct row block)
{
    for (size_t i = (size_t)block.height; i-- > 0;) {
        if (block.width == 1)
            to[i * to_pitch] = from[i * from_pitch];
        else if (block.width == LINE_WORDS)
            memcpy(to + i * to_pitch, from + i * from_pitch, LINE_BYTES);
        else
            memcpy(to + i * to_pitch, from + i * from_pitch, (size_t)block.width * WORD);
    }
}

/* Fills a whole cache line at a time. */
static void unpack_transposed(uint64_t *restrict to, const uint64_t *restrict from,
                              struct row block)
{
    for (int first = 0; first < block.height; first += LINE_WORDS)
        for (int j = 0; j < block.width; j++)
#pragma GCC unroll 8
            for (int i = first; i < first + LINE_WORDS; i++)
                to[j * ORDER + i] = from[i * block.width + j];
}

static bool by_packing(void *state, uint64_t serial)
{
    struct copy *c = state;
    const int words = c->block.height * c->block.width;
    MPI_Request requests[2];
    MPI_Irecv(c->incoming, words, MPI_UINT64_T, c->bench->peer, 0, MPI_COMM_WORLD, &requests[0]);
    write_block(c, serial);
    copy_rows(c->outgoing, (size_t)c->block.width, c->from, ORDER, c->block);
    MPI_Isend(c->outgoing, words, MPI_UINT64_T, c->bench->peer, 0, MPI_COMM_WORLD, &requests[1]);
    wait_for_all(2, requests);
    if (c->block.transposes)
        unpack_transposed(c->to, c->incoming, c->block);
    else
        copy_rows(c->to, ORDER, c->incoming, (size_t)c->block.width, c->block);
    /* The buffers change places, for the reason given in step_by_packing. */
    uint64_t *sent = c->outgoing;
    c->outgoing = c->incoming;
    c->incoming = sent;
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
        variants[i] =
            (struct variant){columns[i], i == PACKED ? by_packing : by_librdma, &copies[i]};
        if (i == CREATE || i == ALLOCATE)
            variants[i].step = window_exists(&copies[i].window) ? by_vector_type : NULL;
    }
    verify_variants(bench, variants, VARIANTS);
    for (int i = 0; i < VARIANTS; i++)
        copies[i].grain = LINE_WORDS;
    time_variants(bench, variants, VARIANTS, micros);
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row row = *(const struct row *)data;
    const size_t packed_size = (size_t)row.height * (size_t)row.width * WORD;
    struct copy plain = {.bench = bench,
                         .block = row,
                         .grain = 1,
                         .from = allocate(MATRIX),
                         .to = allocate(MATRIX),
                         .outgoing = allocate(packed_size),
                         .incoming = allocate(packed_size),
                         .from_type = vector_type(row, false),
                         .to_type = vector_type(row, row.transposes)};
    struct copy c[VARIANTS] = {plain, plain, plain, plain, plain};
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, plain.to, MATRIX, &slot));
    c[ALLOC].from = allocate_globally(bench, MATRIX);
    c[ALLOC].to = allocate_globally(bench, MATRIX);
    c[CREATE].window = window_create(plain.to, MATRIX);
    c[ALLOCATE].window = window_allocate(bench, MPI_Win_allocate, MATRIX);
    c[ALLOCATE].to = (void *)c[ALLOCATE].window.base;

    time_copies(bench, c, t);
    const double on_malloc = faster(t[CREATE], t[PACKED]);
    t[MALLOC_TO_MPI] = t[MALLOC] / on_malloc;
    t[ALLOC_TO_MPI] = t[ALLOC] / faster(on_malloc, t[ALLOCATE]);

    window_free(&c[ALLOCATE].window);
    window_free(&c[CREATE].window);
    check(rdma_free(bench->ctx, c[ALLOC].to));
    check(rdma_free(bench->ctx, c[ALLOC].from));
    check(rdma_deregister(bench->ctx, slot));
    MPI_Type_free(&plain.to_type);
    MPI_Type_free(&plain.from_type);
    free(plain.incoming);
    free(plain.outgoing);
    free(plain.to);
    free(plain.from);
}

const struct table strided_table = {
    .name = "strided",
    .summary = "strided puts beside vector types and packing",
    .caption =
        "Microseconds to put a block of a 1000 x 1000 matrix of 8-byte words, both ways at once,\n"
        "writing and reading the data. A transposed tile lands with rows and columns swapped.\n"
        "  malloc, rdma_alloc   rdma_put_strided and a fence, on each kind of memory\n"
        "  create, allocate     one MPI_Put with vector types, between two fences\n"
        "  packed               the rows, packed by hand into one message\n"
        "MPI is the faster of create and packed, and for rdma_alloc memory also of allocate.",
    .nprocs = 2,
    .seconds = 8,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 3,
    ROWS(rows),
    .measure = measure,
};
