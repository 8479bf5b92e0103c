/* A periodic mesh of spectral elements. Each process has a cube of them, and the cubes are stacked
 * along dimension 0. Every element has a cell for each of its points, so a point on a face, an edge
 * or a corner has 2, 4 or 8 cells. A gather-scatter gives each cell the sum of its point's. */
#ifndef BENCH_MESHES_H
#define BENCH_MESHES_H

#include "bench.h"

enum { MESH_ARRAYS = 3, MOST_COPIES = 8, ELEMENT_EDGE = 8 /* in points */ };

struct mesh {
    const struct bench *bench;
    int elements; /* along each dimension of a process's cube; even */
    int ncells;
    double *arrays[MESH_ARRAYS];
};

struct copy {
    int pid, cell;
};

/* The point of a cell. */
struct point {
    int64_t id;
    int count;
    struct copy copies[MOST_COPIES]; /* in the same order, whichever of them was asked for */

    /* -1 or 1 if it lies between this cube and the one before or after it, and otherwise 0. In the
     * first two cases, `place` numbers the points of that plane. */
    int side, place;
};

struct point mesh_point(const struct mesh *mesh, int cell);

/* Gather-scatters by hand on MPI, whose state is a struct mesh_mpi. */
struct mesh_mpi *mesh_mpi_open(const struct mesh *mesh);
void mesh_mpi_close(struct mesh_mpi *m);
void mesh_packed(void *state);
void mesh_in_pieces(void *state);

/* The same on PETSc's star forest. Opening is collective, and gives NULL without PETSc. */
void mesh_petsc_load(const struct bench *bench);
void mesh_petsc_finish(void);
struct mesh_petsc *mesh_petsc_open(const struct mesh *mesh);
void mesh_petsc_close(struct mesh_petsc *m);
void mesh_by_petsc(void *state);

#endif
