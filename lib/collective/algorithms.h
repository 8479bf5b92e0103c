/* The algorithms of the collectives that do not fit in a round. Each is a series of hops.
 *
 *                   for few bytes: O(log P) hops     for many: each byte moves once or twice
 *     allreduce     up and down a binomial tree      reduce-scatter, then allgather
 *     exscan        across a hypercube               scatter, fold the prefixes, send them back
 *     broadcast     down a binomial tree             pipelined along the pids
 *     allgather     dissemination, which is both
 *
 * Those on the right take the array one slice at a time, so their work space stays in the cache. */
#ifndef RDMAI_COLLECTIVE_ALGORITHMS_H
#define RDMAI_COLLECTIVE_ALGORITHMS_H

#include "collective/shape.h"
#include "transport/hop.h"

struct algorithm {
    /* Does the local work that follows hop `index` - 1, and describes hop `index`, which may stay
     * empty. False if there is no such hop: the result is then complete. */
    bool (*next)(const struct algorithm *algorithm, size_t index, struct hop *hop);

    const struct shape *shape;
    size_t pid;
    size_t nprocs;
    size_t levels; /* of a binary tree over the pids */
    size_t size;   /* of one process's operand */
    size_t piece;  /* the most bytes of a hop, if the array is cut up */
    size_t work_size;

    /* The caller sets these. They are host memory. `src` is either apart from `dst`, or just where
     * the caller's own operand belongs in it. */
    const char *src;
    char *dst;
    char *work;
};

/* All processes make the same choice. */
struct algorithm rdmai_choose_algorithm(const struct network *net, const struct shape *shape);

#endif
