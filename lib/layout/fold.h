/* The inner loops of index plans: copying and folding cells that lists pick out. */
#ifndef RDMAI_LAYOUT_FOLD_H
#define RDMAI_LAYOUT_FOLD_H

#include "layout/reduce.h"

#include <rdma_halo.h>

/* Positions have 32 bits, as these loops are bound by the bytes that they read. */
#define FOLD_CELLS_MAX UINT32_MAX

enum side { SIDE_ARRAY, SIDE_BOX };

/* A cell of the caller's array, and the one of a buffer that goes with it. */
struct pair {
    uint32_t at[2]; /* by side */
};

struct pairs {
    const struct pair *items;
    size_t count;
    bool is_run; /* both sides count up by one */
};

struct cell_type {
    rdma_type_t type;
    size_t width;
    size_t size;
};

/* For each pair in order, writes the cell of `to` on the side `written`: with the cell of `from` on
 * the other side for RDMA_OP_COPY, else with `op` of the two. No cell is both read from `from` and
 * written. */
void rdmai_fold(const struct cell_type *cell, rdma_op_t op, const struct pairs *pairs,
                enum side written, char *to, const char *from);

#endif
