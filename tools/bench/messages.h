/* A block's halo exchange in the ways that it is written by hand on MPI. Where a process is its own
 * neighbour, each of them copies within the array. */
#ifndef BENCH_MESSAGES_H
#define BENCH_MESSAGES_H

#include "block.h"

/* Each pair is for the face that travels down and the one that travels up. */
struct messages {
    const struct block *block;
    double *outgoing[2];
    double *incoming[2];
    MPI_Datatype face; /* starts at the face's first cell */
    MPI_Request requests[4];
};

void messages_open(struct messages *messages, const struct block *block);
void messages_close(struct messages *messages);

/* Exchanges, whose state is a struct messages. The first two go one dimension at a time from the
 * fastest, and each face takes along the ghosts that are already filled. */
void messages_packed(void *state);
void messages_subarray(void *state);

/* Sends the interior's faces first, and makes the local copies while they travel. */
void messages_overlapped(void *state);

#endif
