/* The table of a crowd: how a fence fares when processes outnumber cores. */
#include "report.h"
#include "timing.h"
#include "window.h"

#include <stdlib.h>

enum { FENCE, BARRIER, CREATE, ALLOCATE, VARIANTS };

static const char *const columns[] = {"rdma_fence", "Barrier",    "create",
                                      "allocate",   "to Barrier", "to Win_fence"};

static const struct section section = {
    .caption = "Microseconds an empty superstep, beside MPI_Barrier and beside MPI_Win_fence on\n"
               "each kind of window.",
    .unit = "us",
    .columns = columns,
    .times = VARIANTS,
    .ratios = COUNT(columns) - VARIANTS};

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

static const char *row_name(int row)
{
    return row == 0 ? "empty" : NULL;
}

static void run(const struct bench *bench)
{
    void *memory = allocate(PAGE_BYTES);
    struct window created = window_create(memory, PAGE_BYTES);
    struct window allocated = window_allocate(bench, PAGE_BYTES);
    const struct variant variants[VARIANTS] = {
        {columns[FENCE], fence, bench->ctx},
        {columns[BARRIER], barrier, NULL},
        {columns[CREATE], window_exists(&created) ? window_fence : NULL, &created},
        {columns[ALLOCATE], window_exists(&allocated) ? window_fence : NULL, &allocated},
    };
    double micros[VARIANTS];
    time_variants(bench, variants, VARIANTS, micros);
    window_free(&allocated);
    window_free(&created);
    free(memory);

    const double ratios[] = {micros[FENCE] / micros[BARRIER],
                             micros[FENCE] / faster(micros[CREATE], micros[ALLOCATE])};
    report_section(bench, &section);
    report_row(bench, &section, row_name(0), micros, ratios);
}

const struct table crowd_table = {
    .name = "crowd",
    .summary = "the empty fence; any number of processes, such as 8 on 2 cores",
    .seconds = 5,
    .row_name = row_name,
    .run = run,
};
