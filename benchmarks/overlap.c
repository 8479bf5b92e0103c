/* The table of overlap: how much of a split fence or a halo exchange hides behind computation. */
#include "overlap.h"

#include "bench/block.h"
#include "bench/transfers.h"
#include "tables.h"

static const struct row {
    const char *name;
    int count, size; /* the puts of a fence and their bytes, or else: */
    int cells;       /* the edge of a halo's block */
} rows[] = {
    {"fence 1 x 8", 1, 8, 0},       {"fence 1 x 64 KiB", 1, 64 * KIB, 0},
    {"fence 1 x 1 MiB", 1, MIB, 0}, {"fence 4096 x 8", 4096, 8, 0},
    {"halo w1 8^3", 0, 0, 8},       {"halo w1 32^3", 0, 0, 32},
    {"halo w1 128^3", 0, 0, 128},
};

enum manner { COMPUTE, IN_TURN, SPLIT, TESTED, MANNERS };
enum { HIDDEN_SPLIT = MANNERS, HIDDEN_TESTED };
enum { SLICES = 8, TRIAL_ROUNDS = 1000 };

static const char *const columns[] = {"compute", "in turn",      "split",
                                      "tested",  "hidden split", "hidden tested"};

struct step {
    enum manner manner;
    long rounds;                 /* of each slice of the computation */
    struct transfers *transfers; /* of a fence, or else: */
    struct block *block;
};

/* One chain of dependent multiplications, which goes on from call to call. */
__attribute__((noinline)) void compute(long rounds)
{
    static volatile uint64_t kept = 1;
    uint64_t x = kept;
    for (long i = 0; i < rounds; i++)
        x = x * x + 1;
    kept = x;
}

static void begin(const struct step *s)
{
    if (s->transfers) {
        transfers_queue(s->transfers);
        check(rdma_fence_begin(s->transfers->bench->ctx));
    } else {
        check(rdma_halo_begin(s->block->halo, (void *[]){s->block->array}));
    }
}

static void end(const struct step *s)
{
    check(s->transfers ? rdma_fence_end(s->transfers->bench->ctx) : rdma_halo_end(s->block->halo));
}

static bool step(void *state, uint64_t serial)
{
    const struct step *s = state;
    const struct transfers *x = s->transfers;
    if (x)
        transfers_write(x, serial);
    else
        block_write(s->block, serial);

    if (s->manner != COMPUTE)
        begin(s);
    if (s->manner == IN_TURN)
        end(s);
    for (int slice = 0, ready = 0; slice < SLICES; slice++) {
        if (s->manner == TESTED && slice > 0)
            check(x ? rdma_fence_test(x->bench->ctx, &ready)
                    : rdma_halo_test(s->block->halo, &ready));
        compute(s->rounds);
    }
    if (s->manner >= SPLIT)
        end(s);

    const bool arrived =
        x ? transfers_arrived(x, x->exposed, serial) : block_arrived(s->block, serial);
    return arrived || s->manner == COMPUTE;
}

static bool trial(void *unused, uint64_t serial)
{
    (void)unused, (void)serial;
    compute(TRIAL_ROUNDS);
    return true;
}

/* Both processes choose the same number, because they get the same times. */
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

static void time_manners(const struct bench *bench, struct step pattern, double *t)
{
    struct step steps[MANNERS];
    struct variant variants[MANNERS];
    pattern.rounds = choose_rounds(*bench, pattern);
    for (enum manner manner = 0; manner < MANNERS; manner++) {
        steps[manner] = pattern;
        steps[manner].manner = manner;
        variants[manner] = (struct variant){columns[manner], step, &steps[manner]};
    }
    time_variants(bench, variants, MANNERS, t);
    const double exposed = t[IN_TURN] - t[COMPUTE];
    t[HIDDEN_SPLIT] = (t[IN_TURN] - t[SPLIT]) / exposed;
    t[HIDDEN_TESTED] = (t[IN_TURN] - t[TESTED]) / exposed;
}

static void measure(const struct bench *bench, const void *data, double *figures)
{
    const struct row *row = data;
    if (row->count) {
        const struct work work = {row->name, row->count, row->size, false};
        struct transfers x = transfers_open(bench, work, FROM_RDMA_ALLOC);
        time_manners(bench, (struct step){.transfers = &x}, figures);
        transfers_close(&x);
    } else {
        struct block block;
        block_open(&block, bench, (struct shape){row->name, row->cells, 1, SLOWEST}, 0);
        block_set_grain(&block, LINE_BYTES);
        time_manners(bench, (struct step){.block = &block}, figures);
        block_close(&block);
    }
}

const struct table overlap_table = {
    .name = "overlap",
    .summary = "how much of a fence or an exchange hides behind computation",
    .caption =
        "Microseconds a step that writes the data, computes about as long as the communication\n"
        "takes, and reads the data. The computation needs no memory.\n"
        "  compute   no communication\n"
        "  in turn   begin, end, and then the computation\n"
        "  split     the computation between begin and end\n"
        "  tested    the same, with 7 calls of test on the way\n"
        "Hidden is the share of (in turn - compute) that is saved; higher is better. A copy that\n"
        "the process's own core makes cannot hide: only waiting can.",
    .nprocs = 2,
    .seconds = 8,
    COLUMNS(columns),
    .ratios = 2,
    ROWS(rows),
    .measure = measure,
};
