/* The table of supersteps: librdma beside MPI's own ways, and beside the limit of the machine. */
#include "contest.h"
#include "report.h"

static const char *const ratio_names[] = {"malloc/MPI", "alloc/MPI", "alloc/bare"};

static const struct section times_section = {
    .caption =
        "Microseconds a superstep, both ways at once, writing and reading the data.\n"
        "  malloc, rdma_alloc   librdma, on each kind of memory\n"
        "  Isend                MPI_Isend for each transfer; MPI_Barrier when empty\n"
        "  packed               offsets and values in one message; gets ask, and are answered\n"
        "  create, allocate     MPI_Win_create or MPI_Win_allocate, between two fences\n"
        "  create1, allocate1   the same with one fence, putting to two buffers in turn\n"
        "  bare                 memcpy in shared memory, between two spins on a flag",
    .unit = "us",
    .columns = way_names,
    .times = WAYS};

static const struct section ratios_section = {
    .caption = "Ratios; lower is better. MPI is the fastest of Isend, packed, create and create1,\n"
               "and for rdma_alloc memory also of allocate and allocate1.",
    .columns = ratio_names,
    .ratios = COUNT(ratio_names)};

static void report_ratios(const struct bench *bench, int work, const double *micros)
{
    double by_messages = faster(micros[ISEND], micros[PACKED]);
    double on_malloc = faster(by_messages, faster(micros[CREATE], micros[CREATE_1F]));
    double on_any = faster(on_malloc, faster(micros[ALLOCATE], micros[ALLOCATE_1F]));
    const double ratios[] = {micros[MALLOC] / on_malloc, micros[ALLOC] / on_any,
                             micros[ALLOC] / micros[BARE]};
    report_row(bench, &ratios_section, work_name(work), NULL, ratios);
}

static void run(const struct bench *bench)
{
    double micros[WORKS][WAYS] = {{0}};
    report_section(bench, &times_section);
    for (int i = 0; i < WORKS; i++) {
        if (options_select(bench->options, work_name(i))) {
            contest(bench, works[i], ALL_WAYS, micros[i]);
            report_row(bench, &times_section, work_name(i), micros[i], NULL);
        }
    }
    report_section(bench, &ratios_section);
    for (int i = 0; i < WORKS; i++)
        if (options_select(bench->options, work_name(i)))
            report_ratios(bench, i, micros[i]);
}

const struct table supersteps_table = {
    .name = "supersteps",
    .summary = "puts and gets beside MPI and a bare copy; 2 processes",
    .nprocs = 2,
    .seconds = 15,
    .row_name = work_name,
    .run = run,
};
