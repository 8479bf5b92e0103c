/* The table of lists: a list plan that gets new lists, beside MPI by hand. */
#include "lists.h"

#include "timing.h"

#include <rdma_halo.h>
#include <stdlib.h>

enum { PLAN, SET_LISTS, EXCHANGE, PACKED, PIECES, VARIANTS, TO_MPI = VARIANTS, IN_EXCHANGES };

/* The array is groups of GROUP particles, and a list names one particle of each. The groups that
 * send come first. The lists are one of GENERATIONS, which differ in their length too. */
enum { EXCHANGES = 20, GROUP = 4, OWNED = GROUP * MOST_LISTED, GENERATIONS = 3 };

static const char *const columns[] = {"plan",   "set_lists", "exchange",    "packed",
                                      "pieces", "to MPI",    "set/exchange"};

static const struct row {
    const char *name;
    bool appended;
} rows[] = {{"appended 8000", true}, {"scattered 8000", false}};

struct generation {
    int64_t send[MOST_LISTED], receive[MOST_LISTED];
};

struct way {
    struct particles p;
    const struct generation *generations;
    void (*by_mpi)(const struct particles *p); /* NULL for the plan */
    rdma_halo_t *halo;
    int renewals;
    int checked; /* how many of each particle's doubles are written and checked */
};

static void renew_lists(struct way *way)
{
    struct particles *p = &way->p;
    const int generation = (way->renewals++ + p->bench->pid) % GENERATIONS;
    p->send = way->generations[generation].send;
    p->receive = way->generations[generation].receive;
    p->nsend = MOST_LISTED - generation;
    particles_send_count(p);
    const rdma_list_t lists[] = {
        {.pid = p->bench->peer, .nsend = (size_t)p->nsend, .send = p->send},
        {.pid = p->previous, .nreceive = (size_t)p->nreceive, .receive = p->receive}};
    if (way->halo)
        check(rdma_halo_set_lists(way->halo, COUNT(lists), lists));
}

/* This is never inlined, so that all variants run the very same instructions. */
__attribute__((noinline)) static bool exchange(const struct way *way, uint64_t serial)
{
    const struct particles p = way->p;
    for (int d = 0; d < way->checked; d++) {
        const double first = whole_stamp(serial) + (p.bench->pid * 3 + d) * (double)MOST_LISTED;
        for (int i = 0; i < p.nsend; i++)
            p.array[p.send[i]].x[d] = first + i;
    }
    if (way->halo)
        check(rdma_halo_exchange(way->halo, (void *[]){p.array}));
    else
        way->by_mpi(&p);
    bool right = true;
    for (int d = 0; d < way->checked; d++) {
        const double first = whole_stamp(serial) + (p.previous * 3 + d) * (double)MOST_LISTED;
        for (int i = 0; i < p.nreceive; i++)
            right &= p.array[p.receive[i]].x[d] == first + i;
    }
    return right;
}

static bool whole_step(void *state, uint64_t serial)
{
    renew_lists(state);
    bool right = true;
    for (uint64_t i = 0; i < EXCHANGES; i++)
        right &= exchange(state, serial * EXCHANGES + i);
    return right;
}

static bool exchange_step(void *state, uint64_t serial)
{
    return exchange(state, serial * EXCHANGES);
}

static bool renewal_step(void *state, uint64_t serial)
{
    renew_lists(state);
    stop_clock();
    const bool right = exchange_step(state, serial);
    MPI_Barrier(MPI_COMM_WORLD);
    restart_clock();
    return right;
}

static struct generation *make_generations(int pid, bool appended)
{
    struct generation *generations = allocate(GENERATIONS * sizeof *generations);
    uint64_t seed = (uint64_t)pid << 32;
    for (struct generation *g = generations; g < generations + GENERATIONS; g++) {
        for (int64_t i = 0; i < MOST_LISTED; i++) {
            g->send[i] = GROUP * i + (int64_t)(scramble(seed++) % GROUP);
            g->receive[i] =
                OWNED + (appended ? i : GROUP * i + (int64_t)(scramble(seed++) % GROUP));
        }
    }
    return generations;
}

static void time_ways(const struct particles *p, const struct generation *generations,
                      double *micros)
{
    struct way ways[] = {
        {.by_mpi = NULL}, {.by_mpi = particles_packed}, {.by_mpi = particles_in_pieces}};
    for (int i = 0; i < COUNT(ways); i++) {
        ways[i].p = *p;
        ways[i].generations = generations;
        ways[i].checked = COUNT(p->array->x);
    }
    check(rdma_halo_create_lists(p->bench->ctx, 0, NULL, RDMA_TYPE_DOUBLE, COUNT(p->array->x), 0,
                                 &ways[0].halo));
    const struct variant variants[VARIANTS] = {{columns[PLAN], whole_step, &ways[0]},
                                               {columns[SET_LISTS], renewal_step, &ways[0]},
                                               {columns[EXCHANGE], exchange_step, &ways[0]},
                                               {columns[PACKED], whole_step, &ways[1]},
                                               {columns[PIECES], whole_step, &ways[2]}};
    verify_variants(p->bench, variants, VARIANTS);
    for (int i = 0; i < COUNT(ways); i++)
        ways[i].checked = 1;
    time_variants(p->bench, variants, VARIANTS, micros);
    check(rdma_halo_destroy(ways[0].halo));
}

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    const struct particles p = {.bench = bench,
                                .previous = (bench->pid + bench->nprocs - 1) % bench->nprocs,
                                .array = allocate(sizeof(struct particle[2][OWNED])),
                                .appended = row->appended,
                                .outgoing = allocate(sizeof(struct particle[MOST_LISTED])),
                                .incoming = allocate(sizeof(struct particle[MOST_LISTED]))};
    struct generation *generations = make_generations(bench->pid, row->appended);
    time_ways(&p, generations, t);
    free(generations);
    free(p.incoming);
    free(p.outgoing);
    free(p.array);
    t[TO_MPI] = t[PLAN] / faster(t[PACKED], t[PIECES]);
    t[IN_EXCHANGES] = t[SET_LISTS] / t[EXCHANGE];
}

const struct table lists_table = {
    .name = "lists",
    .summary = "list plans with new lists beside MPI",
    .caption =
        "Microseconds for new lists and then 20 exchanges, writing and reading the data. Each\n"
        "process sends 8,000 of its 32,000 cells of 3 doubles to the next, where they lie side by\n"
        "side (appended) or apart. Every form sends the new count with MPI_Sendrecv first.\n"
        "  plan        rdma_halo_set_lists, and rdma_halo_exchange 20 times\n"
        "  set_lists   the count and rdma_halo_set_lists alone\n"
        "  exchange    one rdma_halo_exchange alone\n"
        "  packed      one packed MPI_Isend an exchange; appended cells are received in place\n"
        "  pieces      the same in three messages of 64 KB, each sent as soon as it is packed\n"
        "The first ratio is plan over the faster MPI form; lower is better.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 3,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = VARIANTS - PACKED,
    ROWS(rows),
    .measure = measure,
};
