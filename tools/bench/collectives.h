/* A sum of doubles over all processes, and perhaps a block of words for the next process. */
#ifndef BENCH_COLLECTIVES_H
#define BENCH_COLLECTIVES_H

#include "bench.h"

struct reduction {
    const struct bench *bench;
    int count;
    double *terms, *sums; /* the same array, for a reduction in place */
    int words;            /* in the block, or 0 */
    uint64_t *from, *to;
    int previous; /* the pid whose block arrives */

    /* These two are from allocate_messages. */
    double *messages; /* from each pid, this one included: its terms, and then its block */
    MPI_Request *requests;
};

/* Sends the block with MPI_Sendrecv, and then reduces. */
void reduce_after_sending(const struct reduction *r);

/* Starts the block's transfer, reduces, and then waits for the block. */
void reduce_while_sending(const struct reduction *r);

/* Sends one message to each other process, with the terms and, for the next process, the block. */
void reduce_by_packing(const struct reduction *r);

/* The same, with each message cut into pieces that MPI sends without asking the receiver first. */
void reduce_in_pieces(const struct reduction *r);

/* Allocates, for free(), what the last two functions need. */
void allocate_messages(struct reduction *r);

#endif
