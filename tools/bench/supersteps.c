/* The table of supersteps: librdma beside MPI's own ways, and beside the limit of the machine. */
#include "contest.h"
#include "report.h"

/* On one node, for each kind of memory, and on two hosts, for both. */
static const struct targets {
    double malloc_to_mpi, alloc_to_mpi, alloc_to_bare, two_hosts;
} targets[WORKS] = {
    [EMPTY] = {0.7, 0.7, 0, 1.2},      [PUT_WORD] = {0.8, 0.8, 0, 1.2},
    [PUT_KIB] = {1.0, 1.0, 0, 1.2},    [PUT_64_KIB] = {1.1, 0, 1.15, 1.3},
    [PUT_MIB] = {1.1, 0, 1.15, 1.3},   [PUT_16_MIB] = {1.1, 0, 1.15, 1.3},
    [PUT_WORDS] = {0.02, 0.5, 0, 0.3}, [PUT_BLOCKS] = {0.4, 1.0, 0, 0.8},
    [GET_WORDS] = {0.03, 0.8, 0, 0.3}, [GET_MIB] = {1.1, 0, 1.15, 1.3},
};

static const char *const ratio_names[] = {"malloc/MPI", "alloc/MPI", "alloc/bare"};

static const struct section times_section = {
    .caption = "Microseconds a superstep, both ways at once, writing and reading the data.\n"
               "  malloc, rdma_alloc   librdma, on each kind of memory\n"
               "  Isend                MPI_Isend and MPI_Irecv; MPI_Barrier when empty\n"
               "  create, allocate     MPI_Win_create or MPI_Win_allocate, between two fences\n"
               "  create1, allocate1   the same with one fence, putting to two buffers in turn\n"
               "  bare                 memcpy in shared memory, between two spins on a flag",
    .unit = "us",
    .columns = way_names,
    .times = WAYS};

static const struct section ratios_section = {
    .caption = "Ratios; lower is better. MPI is the fastest of Isend, create and create1, and for\n"
               "rdma_alloc memory also of allocate and allocate1.",
    .columns = ratio_names,
    .ratios = COUNT(ratio_names)};

static void report_ratios(const struct bench *bench, int work, const double *micros)
{
    const struct targets *row = &targets[work];
    double on_malloc = faster(micros[ISEND], faster(micros[CREATE], micros[CREATE_1F]));
    double on_any = faster(on_malloc, faster(micros[ALLOCATE], micros[ALLOCATE_1F]));
    struct ratio ratios[] = {
        {micros[MALLOC] / on_malloc, bench->one_node ? row->malloc_to_mpi : row->two_hosts},
        {micros[ALLOC] / on_any, bench->one_node ? row->alloc_to_mpi : row->two_hosts},
        {micros[ALLOC] / micros[BARE], bench->one_node ? row->alloc_to_bare : 0},
    };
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
