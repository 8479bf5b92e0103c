/* What the tables of overlap share: the computation, and a face that two processes swap. */
#ifndef BENCHMARKS_OVERLAP_H
#define BENCHMARKS_OVERLAP_H

#include "bench/timing.h"

/* Takes time in proportion to `rounds`, and needs no memory. */
void compute(long rounds);

enum { ROW_BYTES = 128 };

/* The array has rows of ghosts and of cells in turn. A swap fills the ghosts with the other
 * process's cells, so each side has to pack and unpack. */
struct face {
    const struct bench *bench;
    size_t rows;
    struct face_row {
        uint64_t ghosts[ROW_BYTES / 8], cells[ROW_BYTES / 8];
    } * array;
};

/* The swap in hand-written MPI, packed into messages of at most `piece` bytes. With a piece of 0,
 * it is one message of a derived type. */
struct mpi_swap;

struct mpi_swap *mpi_swap_open(const struct face *face, size_t piece);
void mpi_swap_begin(struct mpi_swap *swap);
void mpi_swap_end(struct mpi_swap *swap);
void mpi_swap_close(struct mpi_swap *swap);

#endif
