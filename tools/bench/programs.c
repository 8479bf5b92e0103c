/* The table of whole programs: the examples beside twins on MPI alone. */
#include "report.h"
#include "twins.h"

/* The larger size of each is the example's own. */
static const struct row {
    const char *name;
    void (*time)(const struct bench *bench, size_t size, double micros[TWINS]);
    size_t size;
} rows[] = {
    {"heat 32^3", time_heat, 32},
    {"heat 128^3", time_heat, 128},
    {"transpose 200", time_transpose, 200},
    {"transpose 1024", time_transpose, 1024},
};

static const char *const columns[] = {"example", "Isend", "MPI's own", "to MPI"};

static const struct section section = {
    .caption = "Microseconds a step of an example, and of twins with the same arithmetic.\n"
               "  Isend       MPI_Isend and MPI_Irecv, with buffers of the twin's own\n"
               "  MPI's own   subarray datatypes for heat; MPI_Alltoall in place for transpose\n"
               "MPI is the faster twin.",
    .unit = "us",
    .columns = columns,
    .times = TWINS,
    .ratios = 1};

static void measure(const struct bench *bench, int row)
{
    double t[TWINS];
    rows[row].time(bench, rows[row].size, t);
    report_row(bench, &section, rows[row].name, t,
               &(double){t[EXAMPLE] / faster(t[BY_ISEND], t[BY_MPI_ITSELF])});
}

static const char *row_name(int row)
{
    return row < COUNT(rows) ? rows[row].name : NULL;
}

static void run(const struct bench *bench)
{
    report_rows(bench, &section, row_name, measure);
}

const struct table programs_table = {
    .name = "programs",
    .summary = "a step of the heat and transpose examples beside MPI twins; 2 processes",
    .nprocs = 2,
    .seconds = 8,
    .row_name = row_name,
    .run = run,
};
