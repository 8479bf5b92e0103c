/* The table of BSP's parameters: a superstep of h words costs g h + L. */
#include "timing.h"

#include <bsp.h>
#include <stdlib.h>

enum { POINTS = 6, WORD = sizeof(uint64_t), MOST_WORDS = 1 << 18 };

static const struct row {
    const char *name;
    bool bsplib, by_word;
} rows[] = {{"rdma_put words", false, true},
            {"rdma_put blocks", false, false},
            {"bsp_put words", true, true},
            {"bsp_put blocks", true, false}};

static const int word_points[POINTS] = {0, 16, 64, 256, 1024, 4096};
static const int block_points[POINTS] = {0, 256, 2048, 16384, 65536, MOST_WORDS};

enum { G, L, WORST };
static const char *const columns[] = {"g", "L", "worst/fit"};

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

/* Least squares with weights 1 / t^2, as the longest superstep would otherwise decide L alone. */
static void fit(const double *h, const double *micros, double *figures)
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
    figures[G] = 1e3 * g;
    figures[L] = 1e3 * latency;
    figures[WORST] = worst;
}

static void time_points(struct relation relation, const char *name, double *figures)
{
    struct relation relations[POINTS];
    struct variant variants[POINTS];
    double h[POINTS];
    double micros[POINTS];
    for (int i = 0; i < POINTS; i++) {
        const int words = (relation.by_word ? word_points : block_points)[i];
        relations[i] = relation;
        relations[i].shares = words ? relation.bench->nprocs - 1 : 0;
        relations[i].share = words ? (words - 1) / relations[i].shares + 1 : 0;
        variants[i] = (struct variant){name, step, &relations[i]};
        h[i] = relations[i].shares * relations[i].share;
    }
    time_variants(relation.bench, variants, POINTS, micros);
    fit(h, micros, figures);
}

static void measure(const struct bench *bench, const void *data, double *figures)
{
    const struct row *row = data;
    const int bytes = (MOST_WORDS + bench->nprocs) * WORD; /* shares are rounded up */
    const struct relation relation = {.bench = bench,
                                      .bsplib = row->bsplib,
                                      .by_word = row->by_word,
                                      .from = allocate((size_t)bytes),
                                      .to = allocate((size_t)bytes)};
    rdma_slot_t slot = 0;
    check(rdma_register_global(bench->ctx, relation.to, (size_t)bytes, &slot));
    bsp_push_reg(relation.to, bytes);
    bsp_sync();
    time_points(relation, row->name, figures);
    bsp_pop_reg(relation.to);
    bsp_sync();
    check(rdma_deregister(bench->ctx, slot));
    free(relation.to);
    free(relation.from);
}

static void start(const struct bench *bench)
{
    bsp_begin(bench->nprocs);
}

const struct table bsp_table = {
    .name = "bsp",
    .summary = "the parameters g and L of the cost g h + L",
    .caption =
        "Nanoseconds: g a word of 8 bytes, and L. Each process writes h words of malloc memory,\n"
        "puts them to the others in equal shares, and reads the h that it receives.\n"
        "  words    one put a word; h is 0 to 4096\n"
        "  blocks   one put a process; h is 0 to 262144\n"
        "The fit minimises relative errors; the last column is the factor by which it is most off.",
    .nprocs = 2,
    .or_more = true,
    .seconds = 5,
    COLUMNS(columns),
    .ratios = 1,
    .unit = "ns",
    ROWS(rows),
    .measure = measure,
    .start = start,
    .finish = bsp_end, /* which returns only on pid 0 */
};
