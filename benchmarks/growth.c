/* The tables of growth: the cost of one put, as transfers and regions multiply. */
#include "bench/timing.h"
#include "tables.h"

#include <stdlib.h>

enum order { IN_ORDER, AT_RANDOM, ONE_USED };
enum { FEWEST_TRANSFERS = 1000, REGION_PUTS = 10000 };

struct row {
    const char *name;
    enum order order; /* in which the puts visit the regions */
};

static const struct row transfer_rows[] = {{"transfers", IN_ORDER}};
static const struct row region_rows[] = {{"regions in order", IN_ORDER},
                                         {"regions at random", AT_RANDOM},
                                         {"regions (one used)", ONE_USED}};
static const char *const transfer_columns[] = {"1000", "10000", "100000", "1000000", "max/min"};
static const char *const region_columns[] = {"1", "10", "100", "1000", "10000", "max/min"};

/* The gap keeps neighbouring puts from being merged into one. */
struct cell {
    uint64_t word, gap;
};

/* Each variant has its own context, so that different numbers of live regions can take turns. */
struct scatter {
    const struct bench *bench;
    rdma_t *ctx;
    size_t puts;
    size_t regions;
    struct cell *source;
    struct cell *pool; /* cut into the regions */
    uint32_t *places;  /* the cell of the pool that each put goes to */
};

static bool step(void *state, uint64_t serial)
{
    const struct scatter s = *(const struct scatter *)state;
    const int pid = s.bench->pid;
    const int peer = s.bench->peer;
    for (size_t i = 0; i < s.puts; i++)
        s.source[i].word = stamp(serial, pid, i);
    for (size_t i = 0; i < s.puts; i++)
        check(rdma_put(s.ctx, &s.source[i], peer, &s.pool[s.places[i]], sizeof(uint64_t)));
    check(rdma_fence(s.ctx));
    uint64_t wrong = 0;
    for (size_t i = 0; i < s.puts; i++)
        wrong |= s.pool[s.places[i]].word ^ stamp(serial, peer, i);
    return wrong == 0;
}

/* Every region has room for its share of the puts. The middle one has room for them all: it is
 * neither the first nor the last that a search would find. */
static size_t region_start(const struct scatter *s, size_t region)
{
    size_t share = s->puts / s->regions;
    return region * share + (region > s->regions / 2 ? s->puts - share : 0);
}

static struct scatter open_scatter(const struct bench *bench, size_t puts, size_t regions)
{
    struct scatter s = {.bench = bench, .puts = puts, .regions = regions};
    s.source = allocate(puts * sizeof *s.source);
    s.pool = allocate(region_start(&s, regions) * sizeof *s.pool);
    s.places = allocate(puts * sizeof *s.places);
    check(rdma_init(MPI_COMM_WORLD, &s.ctx));
    for (size_t region = 0; region < regions; region++) {
        size_t start = region_start(&s, region);
        size_t cells = region_start(&s, region + 1) - start;
        check(rdma_register_global(s.ctx, &s.pool[start], cells * sizeof *s.pool, NULL));
    }
    return s;
}

static void close_scatter(const struct scatter *s)
{
    check(rdma_finalize(s->ctx));
    free(s->places);
    free(s->pool);
    free(s->source);
}

/* The seed is fixed, because the receiver must know the sender's order to check the data. */
static void shuffle(uint32_t *values, size_t count)
{
    uint64_t random = 1;
    for (size_t i = count; i > 1; i--) {
        random = random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        size_t other = (size_t)(random >> 33) % i;
        uint32_t value = values[other];
        values[other] = values[i - 1];
        values[i - 1] = value;
    }
}

static void choose_places(const struct scatter *s, enum order order)
{
    for (size_t i = 0; i < s->puts; i++)
        s->places[i] =
            (uint32_t)(order == ONE_USED ? region_start(s, s->regions / 2) + i
                                         : region_start(s, i % s->regions) + i / s->regions);
    if (order == AT_RANDOM)
        shuffle(s->places, s->puts);
}

/* Each column has ten times the transfers, or the regions, of the one before. */
static void measure(const struct bench *bench, const void *data, double *figures)
{
    const struct row *row = data;
    const int count = bench->table->ncolumns - 1;
    struct scatter scatters[COLUMNS_MAX];
    struct variant variants[COLUMNS_MAX] = {{0}};
    for (int i = 0, factor = 1; i < count; i++, factor *= 10) {
        scatters[i] = row == transfer_rows
                          ? open_scatter(bench, FEWEST_TRANSFERS * (size_t)factor, 1)
                          : open_scatter(bench, REGION_PUTS, (size_t)factor);
        choose_places(&scatters[i], row->order);
        variants[i] = (struct variant){row->name, step, &scatters[i]};
    }
    time_variants(bench, variants, count, figures);

    double least = NAN;
    double most = 0;
    for (int i = 0; i < count; i++) {
        figures[i] *= 1e3 / (double)scatters[i].puts;
        least = faster(least, figures[i]);
        most = fmax(most, figures[i]);
        close_scatter(&scatters[i]);
    }
    figures[count] = most / least;
}

const struct table growth_table = {
    .name = "growth",
    .summary = "the cost of a put as transfers multiply",
    .caption = "Nanoseconds an 8-byte put, fence included, by the number of puts in a superstep.",
    .nprocs = 2,
    .seconds = 2,
    COLUMNS(transfer_columns),
    .ratios = 1,
    .unit = "ns",
    ROWS(transfer_rows),
    .measure = measure,
};

const struct table regions_table = {
    .name = "regions",
    .summary = "the cost of a put as regions multiply",
    .caption = "Nanoseconds an 8-byte put, fence included, by the number of live regions.\n"
               "Each superstep has 10000 puts.",
    .nprocs = 2,
    .seconds = 6,
    COLUMNS(region_columns),
    .ratios = 1,
    .unit = "ns",
    ROWS(region_rows),
    .measure = measure,
};
