/* FFTW 3 keeps its binary interface, so this file needs none of its headers. */
#include "../transposes.h"
#include "load.h"

enum { FFTW_MEASURE = 0, FFTW_DESTROY_INPUT = 1 };

static struct {
    void (*init)(void);
    void *(*plan)(ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t tuple, ptrdiff_t rows_each,
                  ptrdiff_t columns_each, double *in, double *out, MPI_Comm comm, unsigned flags);
    ptrdiff_t (*room)(int ndims, const ptrdiff_t *extents, ptrdiff_t tuple, ptrdiff_t rows_each,
                      ptrdiff_t columns_each, MPI_Comm comm, ptrdiff_t *rows, ptrdiff_t *first_row,
                      ptrdiff_t *columns, ptrdiff_t *first_column);
    void (*execute)(void *plan);
    void (*destroy)(void *plan);
} fftw;

static bool loaded;

void transpose_fftw_load(const struct bench *bench)
{
    const struct symbol symbols[] = {{"fftw_mpi_init", (void *)&fftw.init},
                                     {"fftw_mpi_plan_many_transpose", (void *)&fftw.plan},
                                     {"fftw_mpi_local_size_many_transposed", (void *)&fftw.room},
                                     {"fftw_execute", (void *)&fftw.execute},
                                     {"fftw_destroy_plan", (void *)&fftw.destroy},
                                     {NULL, NULL}};
    loaded = load_library(bench, "FFTW", symbols);
    if (loaded)
        fftw.init();
}

void *transpose_fftw_open(const struct transpose *t)
{
    if (!loaded)
        return NULL;
    const ptrdiff_t extents[] = {(ptrdiff_t)t->edge, (ptrdiff_t)(row_stride(t) / t->tuple)};
    const ptrdiff_t rows = (ptrdiff_t)rows_of(t, 0).count;
    const ptrdiff_t columns = (ptrdiff_t)columns_of(t, 0).count;
    ptrdiff_t own[4];
    if (fftw.room(2, extents, (ptrdiff_t)t->tuple, rows, columns, MPI_COMM_WORLD, &own[0], &own[1],
                  &own[2], &own[3]) > rows * (ptrdiff_t)row_stride(t))
        die("FFTW", "it needs larger arrays");
    return fftw.plan(extents[0], extents[1], (ptrdiff_t)t->tuple, rows, columns, t->in, t->out,
                     MPI_COMM_WORLD, FFTW_MEASURE | FFTW_DESTROY_INPUT);
}

void transpose_fftw_close(void *plan)
{
    if (plan)
        fftw.destroy(plan);
}

void transpose_by_fftw(void *plan)
{
    fftw.execute(plan);
}
