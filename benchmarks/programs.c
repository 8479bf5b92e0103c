/* The table of whole programs: the examples beside versions on MPI alone. */
#include "programs.h"

#include "tables.h"

/* The larger size of each is the example's own. */
static const struct row {
    const char *name;
    void (*time)(const struct bench *bench, size_t size, double micros[VERSIONS]);
    size_t size;
} rows[] = {
    {"heat 32^3", time_heat, 32},
    {"heat 128^3", time_heat, 128},
    {"transpose 200", time_transpose, 200},
    {"transpose 1024", time_transpose, 1024},
};

static const char *const columns[] = {"example", "Isend", "MPI's own", "to MPI"};

static void measure(const struct bench *bench, const void *data, double *t)
{
    const struct row *row = data;
    row->time(bench, row->size, t);
    t[VERSIONS] = t[EXAMPLE] / faster(t[BY_ISEND], t[BY_MPI_ITSELF]);
}

const struct table programs_table = {
    .name = "programs",
    .summary = "a step of the heat and transpose examples beside MPI",
    .caption = "Microseconds a step of an example, and of MPI versions with the same arithmetic.\n"
               "  Isend       MPI_Isend and MPI_Irecv, with buffers of their own\n"
               "  MPI's own   subarray datatypes for heat; MPI_Alltoall in place for transpose\n"
               "MPI is the faster of the two.",
    .nprocs = 2,
    .seconds = 8,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = 2,
    ROWS(rows),
    .measure = measure,
};
