/* The table of growth: the cost of one put, as transfers and regions multiply. */
#include "report.h"
#include "stamp.h"
#include "timing.h"

#include <stdlib.h>

enum { TRANSFERS, IN_ORDER, AT_RANDOM, ONE_USED, ROWS };
enum { TRANSFER_COUNTS = 4, REGION_COUNTS = 5, FEWEST_TRANSFERS = 1000, REGION_PUTS = 10000 };

static const char *const row_names[ROWS] = {"transfers", "regions in order", "regions at random",
                                            "regions (one used)"};
static const char *const transfer_columns[] = {"1000", "10000", "100000", "1000000", "max/min"};
static const char *const region_columns[] = {"1", "10", "100", "1000", "10000", "max/min"};

static const struct section transfers_section = {
    .caption = "Nanoseconds an 8-byte put, fence included, by the number of puts in a superstep.",
    .unit = "ns",
    .columns = transfer_columns,
    .times = TRANSFER_COUNTS,
    .ratios = 1};

static const struct section regions_section = {
    .caption = "Nanoseconds an 8-byte put, fence included, by the number of live regions.\n"
               "Each superstep has 10000 puts.",
    .unit = "ns",
    .columns = region_columns,
    .times = REGION_COUNTS,
    .ratios = 1};

/* The gap keeps neighbouring puts from being merged into one. */
struct cell {
    uint64_t word, gap;
};

/* Each has its own context, so that different numbers of live regions can take turns. */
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

static void choose_places(const struct scatter *s, int row)
{
    for (size_t i = 0; i < s->puts; i++)
        s->places[i] =
            (uint32_t)(row == ONE_USED ? region_start(s, s->regions / 2) + i
                                       : region_start(s, i % s->regions) + i / s->regions);
    if (row == AT_RANDOM)
        shuffle(s->places, s->puts);
}

static bool selected(const struct bench *bench, int row)
{
    return options_select(bench->options, row_names[row]);
}

static void measure(const struct bench *bench, const struct section *section, int row,
                    struct scatter *scatters)
{
    struct variant variants[REGION_COUNTS] = {{0}};
    double times[REGION_COUNTS] = {0};
    const int count = section->times;
    for (int i = 0; i < count; i++) {
        choose_places(&scatters[i], row);
        variants[i] = (struct variant){row_names[row], step, &scatters[i]};
    }
    time_variants(bench, variants, count, times);

    double least = NAN;
    double most = 0;
    for (int i = 0; i < count; i++) {
        times[i] *= 1e3 / (double)scatters[i].puts;
        least = faster(least, times[i]);
        most = times[i] > most ? times[i] : most;
    }
    report_row(bench, section, row_names[row], times, &(double){most / least});
}

static void grow_transfers(const struct bench *bench)
{
    struct scatter scatters[TRANSFER_COUNTS];
    for (size_t i = 0, puts = FEWEST_TRANSFERS; i < TRANSFER_COUNTS; i++, puts *= 10)
        scatters[i] = open_scatter(bench, puts, 1);
    report_section(bench, &transfers_section);
    measure(bench, &transfers_section, TRANSFERS, scatters);
    for (int i = 0; i < TRANSFER_COUNTS; i++)
        close_scatter(&scatters[i]);
}

static void grow_regions(const struct bench *bench)
{
    struct scatter scatters[REGION_COUNTS];
    for (size_t i = 0, regions = 1; i < REGION_COUNTS; i++, regions *= 10)
        scatters[i] = open_scatter(bench, REGION_PUTS, regions);
    report_section(bench, &regions_section);
    for (int row = IN_ORDER; row < ROWS; row++)
        if (selected(bench, row))
            measure(bench, &regions_section, row, scatters);
    for (int i = 0; i < REGION_COUNTS; i++)
        close_scatter(&scatters[i]);
}

static void run(const struct bench *bench)
{
    if (selected(bench, TRANSFERS))
        grow_transfers(bench);
    if (selected(bench, IN_ORDER) || selected(bench, AT_RANDOM) || selected(bench, ONE_USED))
        grow_regions(bench);
}

static const char *row_name(int row)
{
    return row < ROWS ? row_names[row] : NULL;
}

const struct table growth_table = {
    .name = "growth",
    .summary = "the cost of a put as transfers and regions multiply; 2 processes",
    .nprocs = 2,
    .seconds = 8,
    .row_name = row_name,
    .run = run,
};
