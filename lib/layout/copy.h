/* Copies a strided box of cells: into a buffer, out of one, or within its array. */
#ifndef RDMAI_LAYOUT_COPY_H
#define RDMAI_LAYOUT_COPY_H

#include "layout/precision.h"

/* Rows of adjacent cells. Levels run from the innermost; there are at least two. */
struct shape {
    size_t row; /* in cells */
    size_t levels;
    size_t count[RDMA_MAX_DIMS];
    size_t stride[RDMA_MAX_DIMS];        /* in the array, in bytes */
    size_t packed_stride[RDMA_MAX_DIMS]; /* in a buffer, where the rows have no gaps */
};

/* The shape of `count[d]` cells `stride[d]` bytes apart, fastest dimension first. Its rows are as
 * long and its levels as few as they can be, and equal shapes have equal bytes. */
struct shape rdmai_shape_of(const struct wire *wire, int ndims, const size_t *count,
                            const size_t *stride);

enum direction { TO_BUFFER, FROM_BUFFER, WITHIN_ARRAY };

/* How far ahead a kernel prefetches. */
#define ROWS_AHEAD 16

/* The two innermost levels of a copy. */
struct plane {
    size_t size; /* of a row in the array */
    size_t rows, slabs;
    size_t to_row, to_slab;
    size_t from_row, from_slab;
};

/* Copies one box, or two of the same shape. The two faces across the fastest dimension are narrow
 * rows in neighbouring cache lines, so copying such twins together saves a pass over the array. */
typedef void (*kernel_t)(const struct plane *plane, char *to, const char *from, char *twin_to,
                         const char *twin_from);

/* A copy of a shape in one direction, with all choices made. */
struct routine {
    kernel_t kernel; /* NULL if the wire is not exact */
    bool flat;       /* one call of the kernel does it all */
    struct plane plane;
};

/* Twins and WITHIN_ARRAY need an exact wire. */
struct routine rdmai_routine_for(const struct shape *shape, const struct wire *wire,
                                 enum direction direction, bool twins);

struct ends {
    char *to[2];
    const char *from[2];
};

/* Runs any routine, flat or not. Without twins, both ends of each pair are the same. */
void rdmai_run_routine(const struct routine *routine, const struct shape *shape,
                       const struct wire *wire, enum direction direction, const struct ends *ends);

#endif
