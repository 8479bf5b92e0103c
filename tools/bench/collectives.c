/* The table of collectives: rdma_allreduce and its fence, beside MPI_Allreduce. */
#include "collectives.h"

#include "timing.h"

#include <stdlib.h>
#include <string.h>

enum { LIBRDMA, IN_PLACE, BY_MPI, BY_MPI_IN_PLACE, OVERLAP, PACKED, PIECES, VARIANTS };
enum { TO_MPI = VARIANTS, BEST };

/* Sending all terms to everybody makes sense only for this many at most. */
enum { FEW_TERMS = 1 << 10 };

static const char *const columns[] = {"librdma", "in place", "MPI",    "MPI in place", "overlap",
                                      "packed",  "pieces",   "to MPI", "best/best"};

static const struct row {
    const char *name;
    int count, words;
} rows[] = {{"allreduce 1 x 8", 1, 0},
            {"allreduce 2^10 x 8", 1 << 10, 0},
            {"allreduce 2^20 x 8", 1 << 20, 0},
            {"put + allreduce", 1, KIB / sizeof(uint64_t)}};

struct way {
    struct reduction reduction;
    void (*reduce)(const struct reduction *r);
    int grain; /* one number in every `grain` is written and checked */
};

static void reduce_by_librdma(const struct reduction *r)
{
    rdma_t *ctx = r->bench->ctx;
    if (r->words)
        check(rdma_put(ctx, r->from, r->bench->peer, r->to, (size_t)r->words * sizeof *r->to));
    check(rdma_allreduce(ctx, r->terms, r->sums, (size_t)r->count, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    check(rdma_fence(ctx));
}

/* Pid p's term is p + 1 times a whole number, so that the sum is exact in any order. */
static bool step(void *state, uint64_t serial)
{
    const struct way *way = state;
    const struct reduction r = way->reduction;
    const int grain = way->grain;
    const int first = (int)(serial % (1 << 20)) + 1;
    const double own = r.bench->pid + 1;
    const double all = 0.5 * r.bench->nprocs * (r.bench->nprocs + 1);
    for (int i = 0; i < r.count; i += grain)
        r.terms[i] = own * (first + i);
    for (int i = 0; i < r.words; i += grain)
        r.from[i] = stamp(serial, r.bench->pid, (size_t)i);
    way->reduce(&way->reduction);

    bool right = true;
    for (int i = 0; i < r.count; i += grain)
        right &= r.sums[i] == all * (first + i);
    for (int i = 0; i < r.words; i += grain)
        right &= r.to[i] == stamp(serial, r.previous, (size_t)i);
    return right;
}

static void time_ways(const struct reduction *apart, double *micros)
{
    struct reduction in_place = *apart;
    in_place.terms = in_place.sums;
    struct way ways[VARIANTS] = {[LIBRDMA] = {*apart, reduce_by_librdma, 1},
                                 [IN_PLACE] = {in_place, reduce_by_librdma, 1},
                                 [BY_MPI] = {*apart, reduce_after_sending, 1},
                                 [BY_MPI_IN_PLACE] = {in_place, reduce_after_sending, 1},
                                 [OVERLAP] = {*apart, reduce_while_sending, 1},
                                 [PACKED] = {*apart, reduce_by_packing, 1},
                                 [PIECES] = {*apart, reduce_in_pieces, 1}};
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++)
        variants[i] = (struct variant){columns[i], step, &ways[i]};
    if (!apart->words)
        variants[OVERLAP].step = NULL;
    if (!apart->messages)
        variants[PACKED].step = variants[PIECES].step = NULL;
    verify_variants(apart->bench, variants, VARIANTS);

    /* The terms that no step writes are zero, as any others would grow without end in place. */
    memset(apart->terms, 0, (size_t)apart->count * sizeof(double));
    memset(apart->sums, 0, (size_t)apart->count * sizeof(double));
    for (int i = 0; i < VARIANTS; i++)
        ways[i].grain = LINE_BYTES / sizeof(double);
    time_variants(apart->bench, variants, VARIANTS, micros);
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    const size_t block = (size_t)row->words * sizeof(uint64_t);
    struct reduction r = {.bench = bench,
                          .count = row->count,
                          .terms = allocate((size_t)row->count * sizeof(double)),
                          .sums = allocate((size_t)row->count * sizeof(double)),
                          .words = row->words,
                          .from = allocate(block),
                          .to = allocate(block),
                          .previous = (bench->pid + bench->nprocs - 1) % bench->nprocs};
    if (row->count <= FEW_TERMS)
        allocate_messages(&r);
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, r.to, block, &slot));
    time_ways(&r, t);
    check(rdma_deregister(bench->ctx, slot));
    free(r.requests);
    free(r.messages);
    free(r.to);
    free(r.from);
    free(r.sums);
    free(r.terms);
    t[TO_MPI] = t[LIBRDMA] / t[BY_MPI];
    t[BEST] = faster(t[LIBRDMA], t[IN_PLACE]) / fastest(t + BY_MPI, VARIANTS - BY_MPI);
}

const struct table collectives_table = {
    .name = "collectives",
    .summary = "allreduces beside MPI",
    .caption =
        "Microseconds a sum of doubles in malloc memory over all processes, writing and reading\n"
        "the data. The last row also moves 1 KiB to the next process, and sums one double.\n"
        "  librdma    rdma_allreduce and rdma_fence, after an rdma_put for the 1 KiB\n"
        "  MPI        MPI_Allreduce, after an MPI_Sendrecv for the 1 KiB\n"
        "  in place   the same two, with the sums written over the terms\n"
        "  overlap    MPI_Allreduce while MPI_Isend and MPI_Irecv move the 1 KiB\n"
        "  packed     the terms and the 1 KiB in one MPI_Isend for each peer, and a local sum\n"
        "  pieces     the same, with each message cut into pieces of 4,000 bytes\n"
        "The ratios are librdma over MPI, and the library's fastest way over MPI's fastest.\n"
        "Lower is better.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 4,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = VARIANTS - BY_MPI,
    ROWS(rows),
    .measure = measure,
};
