/* The tables of the empty superstep: how a fence fares when processes outnumber cores, and what
 * bsp_sync adds to it. */
#include "bench/timing.h"
#include "bench/window.h"
#include "tables.h"

#include <bsp.h>
#include <stdlib.h>

enum { FENCE, BARRIER, CREATE, ALLOCATE, VARIANTS, TO_BARRIER = VARIANTS, TO_WINDOW };

static const char *const rows[] = {"empty"};

static const char *const columns[] = {"rdma_fence", "Barrier",    "create",
                                      "allocate",   "to Barrier", "to Win_fence"};

static bool fence(void *ctx, uint64_t serial)
{
    (void)serial;
    check(rdma_fence(ctx));
    return true;
}

static bool barrier(void *unused, uint64_t serial)
{
    (void)unused, (void)serial;
    return MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS;
}

static bool window_fence(void *state, uint64_t serial)
{
    (void)serial;
    const struct window *window = state;
    return MPI_Win_fence(0, window->win) == MPI_SUCCESS;
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    (void)row;
    void *memory = allocate(PAGE_BYTES);
    struct window created = window_create(memory, PAGE_BYTES);
    struct window allocated = window_allocate(bench, MPI_Win_allocate, PAGE_BYTES);
    const struct variant variants[VARIANTS] = {
        {columns[FENCE], fence, bench->ctx},
        {columns[BARRIER], barrier, NULL},
        {columns[CREATE], window_exists(&created) ? window_fence : NULL, &created},
        {columns[ALLOCATE], window_exists(&allocated) ? window_fence : NULL, &allocated},
    };
    time_variants(bench, variants, VARIANTS, t);
    window_free(&allocated);
    window_free(&created);
    free(memory);
    t[TO_BARRIER] = t[FENCE] / t[BARRIER];
    t[TO_WINDOW] = t[FENCE] / faster(t[CREATE], t[ALLOCATE]);
}

const struct table crowd_table = {
    .name = "crowd",
    .summary = "the empty fence, such as with 8 processes on 2 cores",
    .caption = "Microseconds an empty superstep, beside MPI_Barrier and beside MPI_Win_fence on\n"
               "each kind of window.",
    .nprocs = 1,
    .or_more = true,
    .seconds = 5,
    COLUMNS(columns),
    .ratios = 2,
    .baselines = 3,
    ROWS(rows),
    .measure = measure,
};

static const char *const sync_columns[] = {"bsp_sync", "rdma_fence", "sync/fence"};

static bool sync_by_bsplib(void *unused, uint64_t serial)
{
    (void)unused, (void)serial;
    bsp_sync();
    return true;
}

static void measure_sync(const struct bench *bench, const void *row, double *t)
{
    (void)row;
    const struct variant variants[] = {{sync_columns[0], sync_by_bsplib, NULL},
                                       {sync_columns[1], fence, bench->ctx}};
    bsp_begin(bench->nprocs); /* once, as the table has one row */
    time_variants(bench, variants, COUNT(variants), t);
    t[2] = t[0] / t[1];
}

const struct table sync_table = {
    .name = "sync",
    .summary = "bsp_sync beside rdma_fence",
    .caption = "Microseconds an empty superstep.",
    .nprocs = 2,
    .or_more = true,
    .seconds = 1,
    COLUMNS(sync_columns),
    .ratios = 1,
    ROWS(rows),
    .measure = measure_sync,
    .finish = bsp_end,
};
