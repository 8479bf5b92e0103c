/* MPI sends a message below its eager limit at once, without first asking the receiver. */
#ifndef BENCH_BASELINES_EAGER_H
#define BENCH_BASELINES_EAGER_H

#include "../bench.h"

/* These bytes leave room for a header below Open MPI's limits for shared memory and for TCP. */
enum { EAGER_ON_NODE = 4000, EAGER = 64000, MOST_PIECES = EAGER / EAGER_ON_NODE };

/* Returns into how many messages to cut `size` bytes. On a node, only a few small ones pay. */
static inline int eager_pieces(const struct bench *bench, size_t size)
{
    const size_t limit = bench->one_node && size <= EAGER ? EAGER_ON_NODE : EAGER;
    return (int)lesser((size + limit - 1) / limit, MOST_PIECES);
}

#endif
