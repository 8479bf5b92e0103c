/* The table of halos: a grid plan beside MPI by hand, and beside PETSc. */
#include "dmda.h"
#include "messages.h"
#include "report.h"
#include "timing.h"

static const struct row {
    const char *name;
    struct shape shape;
} rows[] = {
    {"slowest w1 8^3", {8, 1, SLOWEST}},   {"slowest w1 32^3", {32, 1, SLOWEST}},
    {"slowest w1 64^3", {64, 1, SLOWEST}}, {"slowest w1 128^3", {128, 1, SLOWEST}},
    {"slowest w2 8^3", {8, 2, SLOWEST}},   {"slowest w2 32^3", {32, 2, SLOWEST}},
    {"slowest w2 64^3", {64, 2, SLOWEST}}, {"slowest w2 128^3", {128, 2, SLOWEST}},
    {"fastest w1 8^3", {8, 1, FASTEST}},   {"fastest w1 32^3", {32, 1, FASTEST}},
    {"fastest w1 64^3", {64, 1, FASTEST}}, {"fastest w1 128^3", {128, 1, FASTEST}},
    {"fastest w2 8^3", {8, 2, FASTEST}},   {"fastest w2 32^3", {32, 2, FASTEST}},
    {"fastest w2 64^3", {64, 2, FASTEST}}, {"fastest w2 128^3", {128, 2, FASTEST}},
};

enum { EXCHANGE, BEGIN_END, PACKED, OVERLAP, SUBARRAY, PETSC, VARIANTS };
enum { TO_MPI, TO_PETSC, RATIOS };

static const char *const variant_names[VARIANTS] = {"exchange", "begin+end", "packed",
                                                    "overlap",  "subarray",  "PETSc"};
static const char *const ratio_names[RATIOS] = {"to MPI", "to PETSc"};

static const struct section times_section = {
    .caption =
        "Microseconds a halo exchange of a periodic 3D box stencil of doubles, writing and\n"
        "reading the data. A row names the split dimension, the width and each process's cells.\n"
        "  exchange    rdma_halo_exchange\n"
        "  begin+end   rdma_halo_begin and rdma_halo_end, for information\n"
        "  packed      MPI_Isend and MPI_Irecv, a dimension at a time, packed unless contiguous\n"
        "  overlap     the same, always packed, with the local copies made while the faces travel\n"
        "  subarray    MPI_Isend and MPI_Irecv, a dimension at a time, with subarray datatypes\n"
        "  PETSc       DMLocalToLocalBegin and DMLocalToLocalEnd on a DMDA, in place\n"
        "The three MPI forms copy within the array where a process is its own neighbour.",
    .unit = "us",
    .columns = variant_names,
    .times = VARIANTS};

static const struct section ratios_section = {
    .caption = "Ratios of exchange; lower is better. MPI is the fastest of packed, overlap and\n"
               "subarray.",
    .columns = ratio_names,
    .ratios = RATIOS};

struct plan {
    rdma_halo_t *halo;
    void *data[1];
};

static void plan_exchange(void *state)
{
    const struct plan *plan = state;
    check(rdma_halo_exchange(plan->halo, plan->data));
}

static void plan_begin_end(void *state)
{
    const struct plan *plan = state;
    check(rdma_halo_begin(plan->halo, plan->data));
    check(rdma_halo_end(plan->halo));
}

struct method {
    const struct block *block;
    void (*exchange)(void *state);
    void *state; /* NULL if it cannot run here */
};

static bool step(void *state, uint64_t serial)
{
    const struct method *method = state;
    block_write(method->block, serial);
    method->exchange(method->state);
    return block_arrived(method->block, serial);
}

static void measure(const struct bench *bench, struct shape shape, bool with_petsc, double *micros)
{
    struct block block;
    block_open(&block, bench, shape);
    struct plan plan = {block_plan(&block), {block.array}};
    struct messages messages;
    messages_open(&messages, &block);
    struct dmda *dmda = with_petsc ? dmda_open(&block) : NULL;

    struct method methods[VARIANTS] = {
        [EXCHANGE] = {&block, plan_exchange, &plan},
        [BEGIN_END] = {&block, plan_begin_end, &plan},
        [PACKED] = {&block, messages_packed, &messages},
        [OVERLAP] = {&block, messages_overlapped, &messages},
        [SUBARRAY] = {&block, messages_subarray, &messages},
        [PETSC] = {&block, dmda_exchange, dmda},
    };
    struct variant variants[VARIANTS];
    for (int i = 0; i < VARIANTS; i++)
        variants[i] =
            (struct variant){variant_names[i], methods[i].state ? step : NULL, &methods[i]};

    /* Timed steps check one ghost a line, so one untimed step checks all the others. */
    block_set_grain(&block, sizeof(double));
    verify_variants(bench, variants, VARIANTS);
    block_set_grain(&block, LINE_BYTES);
    time_variants(bench, variants, VARIANTS, micros);

    if (dmda)
        dmda_close(dmda);
    messages_close(&messages);
    check(rdma_halo_destroy(plan.halo));
    block_close(&block);
}

static void report_ratios(const struct bench *bench, double (*micros)[VARIANTS])
{
    double mean[RATIOS] = {1, 1};
    double worst[RATIOS] = {NAN, NAN};
    int count = 0;

    report_section(bench, &ratios_section);
    for (int i = 0; i < COUNT(rows); i++) {
        if (!options_select(bench->options, rows[i].name))
            continue;
        const double *times = micros[i];
        double mpi = faster(times[PACKED], faster(times[OVERLAP], times[SUBARRAY]));
        const double ratios[RATIOS] = {
            [TO_MPI] = times[EXCHANGE] / mpi,
            [TO_PETSC] = times[EXCHANGE] / times[PETSC],
        };
        report_row(bench, &ratios_section, rows[i].name, NULL, ratios);
        for (int r = 0; r < RATIOS; r++) {
            mean[r] *= ratios[r];
            worst[r] = fmax(worst[r], ratios[r]);
        }
        count++;
    }

    for (int r = 0; r < RATIOS; r++)
        mean[r] = pow(mean[r], 1.0 / count);
    report_row(bench, &ratios_section, "geometric mean", NULL, mean);
    report_row(bench, &ratios_section, "worst case", NULL, worst);
}

static void run(const struct bench *bench)
{
    const char *why_no_petsc = dmda_start();
    double micros[COUNT(rows)][VARIANTS] = {{0}};
    report_section(bench, &times_section);
    for (int i = 0; i < COUNT(rows); i++) {
        if (options_select(bench->options, rows[i].name)) {
            measure(bench, rows[i].shape, !why_no_petsc, micros[i]);
            report_row(bench, &times_section, rows[i].name, micros[i], NULL);
        }
    }
    report_ratios(bench, micros);
    if (why_no_petsc)
        report_note(bench, "No PETSc", why_no_petsc);
    else
        dmda_stop();
}

static const char *row_name(int row)
{
    return row < COUNT(rows) ? rows[row].name : NULL;
}

const struct table halos_table = {
    .name = "halos",
    .summary = "3D halo exchanges beside MPI and PETSc; 2 processes",
    .nprocs = 2,
    .seconds = 18,
    .row_name = row_name,
    .run = run,
};
