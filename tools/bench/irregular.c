/* The table of irregular work: a call for each word, and one indexed call, beside buckets on MPI.
 *
 * The upper half of each word of the table names the word, and the lower half counts the additions
 * to it. So a fetched word shows where it came from, and a checksum of the table shows whether each
 * addition of all the steps so far has reached its word. */
#include "irregular.h"

#include "timing.h"

#include <stdlib.h>
#include <string.h>

/* Steps take their indices from windows that start STRIDE apart in one list. Thus a stale result is
 * wrong, and the processor cannot learn a short step's branches by heart. */
enum { WINDOWS = 4, STRIDE = 1 << 16 };

enum { EACH, INDEXED, ALLTOALLV, PREFETCH, ISEND, BATCHES, VARIANTS };
enum { EACH_TO_MPI = VARIANTS, INDEXED_TO_MPI };

static const char *const columns[] = {"each",  "indexed", "Alltoallv", "prefetch",
                                      "Isend", "batches", "each/MPI",  "indexed/MPI"};

static const uint64_t one = 1;

static rdma_indices_t list_of(const struct irregular *x)
{
    return (rdma_indices_t){.slot = x->slot, .count = x->count, .indices = x->indices};
}

static void histogram_each(struct irregular *work)
{
    const struct irregular x = *work;
    rdma_t *ctx = x.bench->ctx;
    for (size_t i = 0; i < x.count; i++)
        check(rdma_accumulate(ctx, &one, owner_of(x.indices[i]), &x.share[place_of(x.indices[i])],
                              1, RDMA_TYPE_UINT64, RDMA_OP_SUM));
    check(rdma_fence(ctx));
}

static void histogram_indexed(struct irregular *x)
{
    const rdma_indices_t list = list_of(x);
    check(rdma_accumulate_indexed(x->bench->ctx, &one, 1, &list, RDMA_TYPE_UINT64, RDMA_OP_SUM));
    check(rdma_fence(x->bench->ctx));
}

static void gather_each(struct irregular *work)
{
    const struct irregular x = *work;
    rdma_t *ctx = x.bench->ctx;
    for (size_t i = 0; i < x.count; i++)
        check(rdma_get(ctx, owner_of(x.indices[i]), &x.share[place_of(x.indices[i])], &x.results[i],
                       sizeof(uint64_t)));
    check(rdma_fence(ctx));
}

static void gather_indexed(struct irregular *x)
{
    const rdma_indices_t list = list_of(x);
    check(rdma_get_indexed(x->bench->ctx, &list, x->results, sizeof(uint64_t)));
    check(rdma_fence(x->bench->ctx));
}

static void counters_each(struct irregular *work)
{
    const struct irregular x = *work;
    rdma_t *ctx = x.bench->ctx;
    for (size_t i = 0; i < x.count; i++)
        check(rdma_fetch_op(ctx, &one, owner_of(x.indices[i]), &x.share[place_of(x.indices[i])],
                            &x.results[i], RDMA_TYPE_UINT64, RDMA_OP_SUM));
    check(rdma_fence(ctx));
}

static void counters_indexed(struct irregular *x)
{
    const rdma_indices_t list = list_of(x);
    check(rdma_fetch_op_indexed(x->bench->ctx, &one, 1, &list, x->results, RDMA_TYPE_UINT64,
                                RDMA_OP_SUM));
    check(rdma_fence(x->bench->ctx));
}

static void messages_each(struct irregular *work)
{
    const struct irregular x = *work;
    rdma_t *ctx = x.bench->ctx;
    for (size_t i = 0; i < x.count; i++)
        check(rdma_send(ctx, &x.indices[i], owner_of(x.indices[i]), sizeof(int64_t)));
    check(rdma_fence(ctx));

    const rdma_message_t *messages = NULL;
    size_t count = 0;
    uint64_t sum = 0;
    check(rdma_inbox(ctx, &messages, &count));
    for (size_t i = 0; i < count; i++)
        sum += *(const uint64_t *)messages[i].data;
    work->received += sum;
}

static const struct kind {
    void (*by_librdma[ALLTOALLV])(struct irregular *work);
    void (*by_buckets)(struct buckets *buckets, struct style style);
    bool adds, fetches, sends;
} histogram = {{histogram_each, histogram_indexed}, buckets_histogram, .adds = true},
  gather = {{gather_each, gather_indexed}, buckets_gather, .fetches = true},
  counters = {{counters_each, counters_indexed}, buckets_counters, .adds = true, .fetches = true},
  messages = {{messages_each, NULL}, buckets_messages, .sends = true};

static const struct row {
    const char *name;
    const struct kind *kind;
    size_t count;
} rows[] = {{"histogram 2^16", &histogram, 1 << 16}, {"histogram 2^22", &histogram, 1 << 22},
            {"gather 2^16", &gather, 1 << 16},       {"gather 2^22", &gather, 1 << 22},
            {"counters 2^16", &counters, 1 << 16},   {"messages 2^16", &messages, 1 << 16}};

/* What the variants of a row share. */
struct trial {
    struct irregular work;
    const struct kind *kind;
    struct buckets *buckets;
    int64_t *list;
    uint64_t checksums[WINDOWS]; /* what a step on each window adds to the job's checksum */
    uint64_t expected;           /* the sum of those over the steps so far */
    size_t steps;
    size_t grain; /* one result in every `grain` is checked */
};

struct way {
    struct trial *trial;
    void (*by_librdma)(struct irregular *work);
    struct style style; /* of the buckets, if `by_librdma` is NULL */
};

static uint64_t first_value(int64_t index)
{
    return (uint64_t)index << 32;
}

static int64_t own_index(const struct bench *bench, size_t place)
{
    return (int64_t)bench->pid * SHARE_WORDS + (int64_t)place;
}

/* A message is weighted by its receiver, so that one that goes astray changes the checksum. */
static uint64_t weight_of(const struct kind *kind, int64_t index)
{
    if (kind->sends)
        return (uint64_t)index * scramble((uint64_t)owner_of(index));
    return kind->adds ? scramble((uint64_t)index) : 0;
}

static bool step(void *state, uint64_t serial)
{
    (void)serial;
    const struct way *way = state;
    struct trial *t = way->trial;
    const size_t window = t->steps++ % WINDOWS;
    t->work.indices = t->list + window * STRIDE;
    t->expected += t->checksums[window];
    if (way->by_librdma)
        way->by_librdma(&t->work);
    else
        t->kind->by_buckets(t->buckets, way->style);

    uint64_t wrong = 0;
    for (size_t i = 0; t->kind->fetches && i < t->work.count; i += t->grain)
        wrong |= t->work.results[i] ^ first_value(t->work.indices[i]);
    return wrong >> (t->kind->adds ? 32 : 0) == 0;
}

static bool sums_to_zero(uint64_t term)
{
    MPI_Allreduce(MPI_IN_PLACE, &term, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return term == 0;
}

static bool all_arrived(const struct trial *t)
{
    const struct irregular *x = &t->work;
    uint64_t checksum = x->received * scramble((uint64_t)x->bench->pid);
    for (size_t place = 0; place < SHARE_WORDS; place++) {
        const int64_t index = own_index(x->bench, place);
        checksum += (x->share[place] - first_value(index)) * scramble((uint64_t)index);
    }
    return sums_to_zero(checksum - t->expected);
}

static uint64_t sum_of_squares(const struct irregular *x)
{
    uint64_t sum = 0;
    for (size_t place = 0; place < SHARE_WORDS; place++)
        sum += x->share[place] * x->share[place];
    return sum;
}

/* Runs one step, and checks every result. An addition of 1 to n raises its square by 2 n + 1, so
 * the squares of the counters show whether each addition fetched a number of its own. */
static bool passes_full_check(struct way *way)
{
    struct trial *t = way->trial;
    const bool counts = t->kind->adds && t->kind->fetches;
    uint64_t squares = counts ? sum_of_squares(&t->work) : 0;
    t->grain = 1;
    const bool right = step(way, 0);
    t->grain = LINE_BYTES / sizeof(uint64_t);
    for (size_t i = 0; counts && i < t->work.count; i++)
        squares += 2 * t->work.results[i] + 1;
    return right && all_arrived(t) && (!counts || sums_to_zero(squares - sum_of_squares(&t->work)));
}

static struct trial open_trial(const struct bench *bench, const struct row *row)
{
    const size_t listed = row->count + (size_t)(WINDOWS - 1) * STRIDE;
    const uint64_t words = (uint64_t)bench->nprocs * SHARE_WORDS;
    struct trial t = {.work = {.bench = bench, .count = row->count}, .kind = row->kind};
    t.list = allocate(listed * sizeof *t.list);
    for (size_t i = 0; i < listed; i++)
        t.list[i] = (int64_t)(scramble((uint64_t)bench->pid * listed + i) % words);
    for (size_t window = 0; window < WINDOWS; window++)
        for (size_t i = 0; i < row->count; i++)
            t.checksums[window] += weight_of(row->kind, t.list[window * STRIDE + i]);

    t.work.results = row->kind->fetches ? allocate(row->count * sizeof(uint64_t)) : NULL;
    t.work.share = allocate(SHARE_WORDS * sizeof(uint64_t));
    for (size_t place = 0; place < SHARE_WORDS; place++)
        t.work.share[place] = first_value(own_index(bench, place));
    check(rdma_register_global(bench->ctx, t.work.share, SHARE_WORDS * sizeof(uint64_t),
                               &t.work.slot));
    return t;
}

static void close_trial(const struct trial *t)
{
    check(rdma_deregister(t->work.bench->ctx, t->work.slot));
    free(t->work.share);
    free(t->work.results);
    free(t->list);
}

static int largest_bucket(const struct trial *t)
{
    const size_t bytes = (size_t)t->work.bench->nprocs * sizeof(int);
    int *sizes = allocate(bytes);
    int largest = 0;
    for (size_t window = 0; window < WINDOWS; window++) {
        memset(sizes, 0, bytes);
        for (size_t i = 0; i < t->work.count; i++) {
            const int size = ++sizes[owner_of(t->list[window * STRIDE + i])];
            largest = size > largest ? size : largest;
        }
    }
    free(sizes);
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return largest;
}

static void time_trial(struct trial *trial, double *micros)
{
    const struct kind *kind = trial->kind;
    struct way ways[VARIANTS] = {
        [EACH] = {trial, .by_librdma = kind->by_librdma[EACH]},
        [INDEXED] = {trial, .by_librdma = kind->by_librdma[INDEXED]},
        [ALLTOALLV] = {trial, .style = {.collective = true}},
        [PREFETCH] = {trial, .style = {.collective = true, .prefetches = true}},
        [ISEND] = {trial, .style = {.prefetches = true}},
        [BATCHES] = {trial, .style = {.prefetches = true, .batches = true}},
    };
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++) {
        const bool exists = i == BATCHES ? trial->work.count > BATCH
                                         : !kind->sends || (i != INDEXED && i != PREFETCH);
        variants[i] = (struct variant){columns[i], exists ? step : NULL, &ways[i]};
        if (exists && !passes_full_check(&ways[i]))
            die(columns[i], "wrong data arrived");
    }
    time_variants(trial->work.bench, variants, VARIANTS, micros);
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    struct trial trial = open_trial(bench, row);
    trial.buckets = buckets_open(&trial.work, largest_bucket(&trial),
                                 row->kind->sends ? sizeof(int64_t) : sizeof(uint32_t));
    time_trial(&trial, t);
    if (!all_arrived(&trial))
        die(row->name, "wrong data arrived");
    buckets_close(trial.buckets);
    close_trial(&trial);

    for (int i = 0; i < VARIANTS; i++)
        t[i] *= 1e3 / (double)row->count;
    const double mpi = faster(faster(t[ALLTOALLV], t[PREFETCH]), faster(t[ISEND], t[BATCHES]));
    t[EACH_TO_MPI] = t[EACH] / mpi;
    t[INDEXED_TO_MPI] = t[INDEXED] / mpi;
}

const struct table irregular_table = {
    .name = "irregular",
    .summary = "histograms, gathers, counters and messages beside MPI",
    .caption =
        "Nanoseconds an operation, fence included. Each process makes the row's number of "
        "them, on\n"
        "random words of a table of which each holds 8 MiB. A histogram adds 1, a gather "
        "gets, and\n"
        "counters fetch and add 1. A message is 8 bytes for the word's owner.\n"
        "  each        librdma, with a call for each word\n"
        "  indexed     librdma, with one call for all\n"
        "  Alltoallv   buckets, MPI_Alltoall of their sizes, and MPI_Alltoallv each way\n"
        "  prefetch    the same, and the owner prefetches the words of the table\n"
        "  Isend       the same, with one MPI_Isend for each peer in place of the collectives\n"
        "  batches     the same, 2^16 operations at a time\n"
        "In the ratios, lower is better. MPI is the fastest of the last four.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 9,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = VARIANTS - ALLTOALLV,
    .unit = "ns",
    ROWS(rows),
    .measure = measure,
};
