/* The table of overlap: how much of a split fence or a halo exchange hides behind computation. */
#include "block.h"
#include "exchange.h"
#include "report.h"

/* A row is a fence if it has a work, and otherwise a halo. */
static const struct row {
    const char *name;
    int work;
    struct shape shape;
} rows[] = {
    {"fence 1 x 8", PUT_WORD, {0}},
    {"fence 1 x 64 KiB", PUT_64_KIB, {0}},
    {"fence 1 x 1 MiB", PUT_MIB, {0}},
    {"fence 4096 x 8", PUT_WORDS, {0}},
    {"halo w1 8^3", EMPTY, {8, 1, SLOWEST}},
    {"halo w1 32^3", EMPTY, {32, 1, SLOWEST}},
    {"halo w1 128^3", EMPTY, {128, 1, SLOWEST}},
};

enum manner { COMPUTE, IN_TURN, SPLIT, TESTED, MANNERS };
enum { SLICES = 8, TRIAL_ROUNDS = 1000 };

static const char *const columns[] = {"compute", "in turn",      "split",
                                      "tested",  "hidden split", "hidden tested"};

static const struct section section = {
    .caption =
        "Microseconds a step that writes the data, computes about as long as the communication\n"
        "takes, and reads the data. The computation needs no memory.\n"
        "  compute   no communication\n"
        "  in turn   begin, end, and then the computation\n"
        "  split     the computation between begin and end\n"
        "  tested    the same, with 7 calls of test on the way\n"
        "Hidden is the share of (in turn - compute) that is saved; higher is better. A copy that "
        "the\n"
        "process's own core makes cannot hide: only waiting can.",
    .unit = "us",
    .columns = columns,
    .times = MANNERS,
    .ratios = COUNT(columns) - MANNERS};

struct step {
    enum manner manner;
    long rounds;               /* of each slice of the computation */
    struct exchange *exchange; /* of a fence, or else: */
    struct block *block;
    rdma_halo_t *halo;
};

/* One chain of dependent multiplications, which goes on from call to call. */
__attribute__((noinline)) static void compute(long rounds)
{
    static volatile uint64_t kept = 1;
    uint64_t x = kept;
    for (long i = 0; i < rounds; i++)
        x = x * x + 1;
    kept = x;
}

static void begin(const struct step *s)
{
    if (s->exchange) {
        exchange_queue(s->exchange);
        check(rdma_fence_begin(s->exchange->bench->ctx));
    } else {
        check(rdma_halo_begin(s->halo, (void *[]){s->block->array}));
    }
}

static void end(const struct step *s)
{
    check(s->exchange ? rdma_fence_end(s->exchange->bench->ctx) : rdma_halo_end(s->halo));
}

static bool step(void *state, uint64_t serial)
{
    const struct step *s = state;
    const struct exchange *x = s->exchange;
    if (x)
        exchange_write(x, serial);
    else
        block_write(s->block, serial);

    if (s->manner != COMPUTE)
        begin(s);
    if (s->manner == IN_TURN)
        end(s);
    for (int slice = 0, ready = 0; slice < SLICES; slice++) {
        if (s->manner == TESTED && slice > 0)
            check(x ? rdma_fence_test(x->bench->ctx, &ready) : rdma_halo_test(s->halo, &ready));
        compute(s->rounds);
    }
    if (s->manner >= SPLIT)
        end(s);

    const bool arrived =
        x ? exchange_arrived(x, x->exposed, serial) : block_arrived(s->block, serial);
    return arrived || s->manner == COMPUTE;
}

static bool trial(void *unused, uint64_t serial)
{
    (void)unused, (void)serial;
    compute(TRIAL_ROUNDS);
    return true;
}

/* The same on both processes, as the times are. */
static long choose_rounds(struct bench bench, struct step communication)
{
    communication.manner = IN_TURN;
    const struct variant variants[] = {{columns[IN_TURN], step, &communication},
                                       {columns[COMPUTE], trial, NULL}};
    double micros[COUNT(variants)];
    bench.row_seconds /= 8;
    time_variants(&bench, variants, COUNT(variants), micros);
    return lround(micros[0] / micros[1] * TRIAL_ROUNDS / SLICES);
}

static void time_manners(const struct bench *bench, const char *row, struct step pattern)
{
    struct step steps[MANNERS];
    struct variant variants[MANNERS];
    pattern.rounds = choose_rounds(*bench, pattern);
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        steps[manner] = pattern;
        steps[manner].manner = manner;
        variants[manner] = (struct variant){columns[manner], step, &steps[manner]};
    }
    double t[MANNERS];
    time_variants(bench, variants, MANNERS, t);
    const double exposed = t[IN_TURN] - t[COMPUTE];
    report_row(bench, &section, row, t,
               (double[]){(t[IN_TURN] - t[SPLIT]) / exposed, (t[IN_TURN] - t[TESTED]) / exposed});
}

static void measure(const struct bench *bench, int index)
{
    const struct row *row = &rows[index];
    if (row->work != EMPTY) {
        struct exchange x = exchange_open(bench, works[row->work], FROM_RDMA_ALLOC);
        time_manners(bench, row->name, (struct step){.exchange = &x});
        exchange_close(&x);
        return;
    }
    struct block block;
    block_open(&block, bench, row->shape);
    block_set_grain(&block, LINE_BYTES);
    rdma_halo_t *halo = block_plan(&block);
    time_manners(bench, row->name, (struct step){.block = &block, .halo = halo});
    check(rdma_halo_destroy(halo));
    block_close(&block);
}

static const char *row_name(int row)
{
    return row < COUNT(rows) ? rows[row].name : NULL;
}

static void run(const struct bench *bench)
{
    report_rows(bench, &section, row_name, measure);
}

const struct table overlap_table = {
    .name = "overlap",
    .summary = "how much of a fence or a halo exchange hides behind computation; 2 processes",
    .nprocs = 2,
    .seconds = 8,
    .row_name = row_name,
    .run = run,
};
