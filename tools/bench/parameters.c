/* The table of BSP: what bsp_sync adds to a fence, and the g and L of the cost g h + L. */
#include "report.h"
#include "stamp.h"
#include "timing.h"

#include <bsp.h>
#include <stdlib.h>

enum { SYNC, PUT_WORDS, PUT_BLOCKS, BSP_PUT_WORDS, BSP_PUT_BLOCKS, ROWS };
enum { POINTS = 6, WORD = sizeof(uint64_t), MOST_WORDS = 1 << 18 };

static const char *const row_names[ROWS] = {"empty", "rdma_put words", "rdma_put blocks",
                                            "bsp_put words", "bsp_put blocks"};

static const char *const sync_columns[] = {"bsp_sync", "rdma_fence", "sync/fence"};

static const struct section sync_section = {.caption = "Microseconds an empty superstep.",
                                            .unit = "us",
                                            .columns = sync_columns,
                                            .times = 2,
                                            .ratios = 1};

static const int word_points[POINTS] = {0, 16, 64, 256, 1024, 4096};
static const int block_points[POINTS] = {0, 256, 2048, 16384, 65536, MOST_WORDS};
static const char *const fit_columns[] = {"g", "L", "worst/fit"};

static const struct section fit_section = {
    .caption =
        "Nanoseconds: g a word of 8 bytes, and L. Each process writes h words of malloc memory,\n"
        "puts them to the others in equal shares, and reads the h that it receives.\n"
        "  words    one put a word; h is 0 to 4096\n"
        "  blocks   one put a process; h is 0 to 262144\n"
        "The fit minimises relative errors; the last column is the factor by which it is most off.",
    .unit = "ns",
    .columns = fit_columns,
    .times = 2,
    .ratios = 1};

/* Share s of `from` goes to the process s + 1 places on, and to the same place in `to`. */
struct relation {
    const struct bench *bench;
    bool bsplib, by_word;
    int shares, share; /* their number, and the words of each */
    uint64_t *from, *to;
};

static void put(const struct relation *r, int pid, int first, int words)
{
    if (r->bsplib)
        bsp_put(pid, &r->from[first], r->to, first * WORD, words * WORD);
    else
        check(rdma_put(r->bench->ctx, &r->from[first], pid, &r->to[first], (size_t)words * WORD));
}

static bool step(void *state, uint64_t serial)
{
    const struct relation r = *(const struct relation *)state;
    const int nprocs = r.bench->nprocs;
    const int grain = r.by_word ? 1 : LINE_BYTES / WORD;
    const int words = r.by_word ? 1 : r.share;
    for (int s = 0; s < r.shares; s++) {
        const int pid = (r.bench->pid + s + 1) % nprocs;
        for (int at = s * r.share; at < (s + 1) * r.share; at += grain)
            r.from[at] = stamp(serial, r.bench->pid, (size_t)at);
        for (int at = s * r.share; at < (s + 1) * r.share; at += words)
            put(&r, pid, at, words);
    }
    if (r.bsplib)
        bsp_sync();
    else
        check(rdma_fence(r.bench->ctx));

    uint64_t wrong = 0;
    for (int s = 0; s < r.shares; s++) {
        const int pid = (r.bench->pid + nprocs - s - 1) % nprocs;
        for (int at = s * r.share; at < (s + 1) * r.share; at += grain)
            wrong |= r.to[at] ^ stamp(serial, pid, (size_t)at);
    }
    return wrong == 0;
}

static void compare_syncs(struct relation empty)
{
    struct relation through_bsplib = empty;
    through_bsplib.bsplib = true;
    const struct variant variants[] = {{sync_columns[0], step, &through_bsplib},
                                       {sync_columns[1], step, &empty}};
    double micros[COUNT(variants)];
    time_variants(empty.bench, variants, COUNT(variants), micros);
    report_section(empty.bench, &sync_section);
    report_row(empty.bench, &sync_section, row_names[SYNC], micros,
               &(double){micros[0] / micros[1]});
}

/* Least squares with weights 1 / t^2, as the longest superstep would otherwise decide L alone. */
static void report_fit(const struct bench *bench, int row, const double *h, const double *micros)
{
    double w = 0, wh = 0, whh = 0, wt = 0, wht = 0;
    for (int i = 0; i < POINTS; i++) {
        const double weight = 1 / (micros[i] * micros[i]);
        w += weight;
        wh += weight * h[i];
        whh += weight * h[i] * h[i];
        wt += weight * micros[i];
        wht += weight * h[i] * micros[i];
    }
    const double g = (w * wht - wh * wt) / (w * whh - wh * wh);
    const double latency = (wt - g * wh) / w;
    double worst = 1;
    for (int i = 0; i < POINTS; i++) {
        const double factor = micros[i] / (g * h[i] + latency);
        worst = fmax(worst, fmax(factor, 1 / factor));
    }
    report_row(bench, &fit_section, row_names[row], (double[]){1e3 * g, 1e3 * latency}, &worst);
}

static void measure(struct relation relation, int row)
{
    struct relation relations[POINTS];
    struct variant variants[POINTS];
    double h[POINTS];
    double micros[POINTS];
    relation.bsplib = row >= BSP_PUT_WORDS;
    relation.by_word = row == PUT_WORDS || row == BSP_PUT_WORDS;
    for (int i = 0; i < POINTS; i++) {
        const int words = (relation.by_word ? word_points : block_points)[i];
        relations[i] = relation;
        relations[i].shares = words ? relation.bench->nprocs - 1 : 0;
        relations[i].share = words ? (words - 1) / relations[i].shares + 1 : 0;
        variants[i] = (struct variant){row_names[row], step, &relations[i]};
        h[i] = relations[i].shares * relations[i].share;
    }
    time_variants(relation.bench, variants, POINTS, micros);
    report_fit(relation.bench, row, h, micros);
}

static void run(const struct bench *bench)
{
    const int bytes = (MOST_WORDS + bench->nprocs) * WORD; /* shares are rounded up */
    const struct relation empty = {
        .bench = bench, .from = allocate((size_t)bytes), .to = allocate((size_t)bytes)};
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, empty.to, (size_t)bytes, &slot));
    bsp_begin(bench->nprocs);
    bsp_push_reg(empty.to, bytes);
    bsp_sync();

    if (options_select(bench->options, row_names[SYNC]))
        compare_syncs(empty);
    for (int row = PUT_WORDS, done = 0; row < ROWS; row++) {
        if (!options_select(bench->options, row_names[row]))
            continue;
        if (done++ == 0)
            report_section(bench, &fit_section);
        measure(empty, row);
    }

    bsp_pop_reg(empty.to);
    bsp_sync();
    check(rdma_deregister(bench->ctx, slot));
    free(empty.to);
    free(empty.from);
}

static const char *row_name(int row)
{
    return row < ROWS ? row_names[row] : NULL;
}

const struct table parameters_table = {
    .name = "bsp",
    .summary = "bsp_sync beside rdma_fence, and the parameters g and L; 2 processes or more",
    .nprocs = 2,
    .or_more = true,
    .seconds = 6,
    .row_name = row_name,
    .run = run,
    .finish = bsp_end, /* which returns only on pid 0 */
};
