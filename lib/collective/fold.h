/* The arithmetic of collectives.
 *
 * Every operation gives the same bits if its operands are swapped: see layout/reduce_kernel.h. So
 * only the grouping of a fold matters, and either operand may take the result. */
#ifndef RDMAI_COLLECTIVE_FOLD_H
#define RDMAI_COLLECTIVE_FOLD_H

#include "collective/shape.h"

/* Combines `size` bytes of `other` into `into`. A broadcast combines with the zeros of the
 * processes that are not its root. */
void rdmai_fold_pair(const struct shape *shape, char *into, const char *other, size_t size);

/* An operand of `size` bytes for each pid. They lie `stride` apart in `table`, but for two. */
struct operands {
    const struct shape *shape;
    size_t size;
    char *table;
    size_t stride;
    char *result; /* holds the operand of `result_pid`, and takes the result */
    int result_pid;
    const char *constant; /* NULL, or holds that of `constant_pid`, and must not change */
    int constant_pid;
};

static inline char *operand_of(const struct operands *operands, int pid)
{
    if (pid == operands->result_pid)
        return operands->result;
    if (operands->constant && pid == operands->constant_pid)
        return (char *)operands->constant;
    return operands->table + (size_t)pid * operands->stride;
}

/* Folds the operands of the first `count` pids in the promised order, and overwrites them. */
void rdmai_fold_all(const struct operands *operands, int count);

/* Replaces each of `count` operands, end to end in `table`, with the fold of those up to it. */
void rdmai_fold_prefixes(const struct shape *shape, char *table, size_t size, int count);

void rdmai_fill_identity(const struct shape *shape, char *bytes, size_t size);

/* Turns packed exact sums into as many doubles, end to end. `values` may be `sums`. */
void rdmai_round_sums(char *values, const char *sums, size_t count);

#endif
