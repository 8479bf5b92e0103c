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
};

/* Sends the block with MPI_Sendrecv, and then reduces. */
void reduce_after_sending(const struct reduction *r);

/* Starts the block's transfer, reduces, and then waits for the block. */
void reduce_while_sending(const struct reduction *r);

#endif
