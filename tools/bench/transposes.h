/* A cube of doubles that passes from slabs along one axis to slabs along another.
 *
 * It is the transpose of a matrix whose elements are `tuple` doubles each. Before, a process has
 * some rows of the matrix, which are planes of the cube. Afterwards it has some columns. */
#ifndef BENCH_TRANSPOSES_H
#define BENCH_TRANSPOSES_H

#include "bench.h"

struct transpose {
    const struct bench *bench;
    size_t edge;  /* of the cube */
    size_t tuple; /* `edge` if the cube's rows are kept, and 1 if its axes are reordered */
    double *in;   /* [i][j][k], for this process's i */
    double *out;  /* [j][i][k] or [j][k][i], for this process's j */
};

struct range {
    size_t first, count;
};

/* All slabs but the last are equally thick, as FFTW needs. The last ones may be empty. */
static inline struct range rows_of(const struct transpose *t, int pid)
{
    const size_t nprocs = (size_t)t->bench->nprocs;
    const size_t thickness = (t->edge + nprocs - 1) / nprocs;
    const size_t first = lesser((size_t)pid * thickness, t->edge);
    return (struct range){first, lesser(thickness, t->edge - first)};
}

static inline struct range columns_of(const struct transpose *t, int pid)
{
    const struct range slab = rows_of(t, pid);
    const size_t in_plane = t->edge / t->tuple;
    return (struct range){slab.first * in_plane, slab.count * in_plane};
}

/* The doubles from one row of `in` to the next, and from one column of `out` to the next. */
static inline size_t row_stride(const struct transpose *t)
{
    return t->edge * t->edge;
}

static inline size_t column_stride(const struct transpose *t)
{
    return t->edge * t->tuple;
}

/* The ways that a transpose is written by hand on MPI. Their state is a struct transpose_mpi. Each
 * copies the process's own part straight into place. */
struct transpose_mpi *transpose_mpi_open(const struct transpose *t);
void transpose_mpi_close(struct transpose_mpi *m);
void transpose_packed(void *state);
void transpose_in_pieces(void *state);
void transpose_by_planes(void *state);
void transpose_by_types(void *state);

/* FFTW's transpose. Opening is collective, overwrites both arrays, and gives NULL without FFTW. */
void transpose_fftw_load(const struct bench *bench);
void *transpose_fftw_open(const struct transpose *t);
void transpose_fftw_close(void *plan);
void transpose_by_fftw(void *plan);

#endif
