/* A block's halo exchange in the ways that it is written by hand on MPI. Where a process is its own
 * neighbour, each of them copies within the array. */
#ifndef BENCH_BLOCK_MPI_H
#define BENCH_BLOCK_MPI_H

#include "block.h"

/* Each pair is for the face that travels down and the one that travels up. */
struct block_mpi {
    const struct block *block;
    double *outgoing[2]; /* each buffer has room for both faces */
    double *incoming[2];
    MPI_Datatype face; /* starts at the face's first cell */
    MPI_Request requests[4];
};

void block_mpi_open(struct block_mpi *m, const struct block *block);
void block_mpi_close(struct block_mpi *m);

/* Exchanges, whose state is a struct block_mpi. The first two go one dimension at a time from the
 * fastest, and each face takes along the ghosts that are already filled. */
void block_mpi_packed(void *state);
void block_mpi_subarray(void *state);

/* Sends the interior's faces first, and makes the local copies while they travel. */
void block_mpi_overlapped(void *state);

/* Adds the ghosts to their owners, one dimension at a time from the slowest. */
void block_mpi_reverse(void *state);

/* The same with both faces in each message, and the local sums made while those travel. */
void block_mpi_reverse_in_pieces(void *state);

#endif
