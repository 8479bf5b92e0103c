/* The one description of strided memory. It travels in batches and kernels read it, so its members
 * have fixed widths. layout.h has the functions on it. */
#ifndef RDMAI_LAYOUT_DESCRIPTION_H
#define RDMAI_LAYOUT_DESCRIPTION_H

#include "util/common.h"

#define LAYOUT_LEVELS 6

struct level {
    uint64_t count; /* above 0 */
    int64_t stride; /* in bytes, of either sign */
};

/* Blocks of equal size at regular distances from the first, like nested MPI vector types. With no
 * levels it is one block. A column of `double a[100][50]` is {8, 1, {{100, 400}}}. */
struct layout {
    uint64_t block; /* in bytes */
    uint64_t levels;
    struct level level[LAYOUT_LEVELS]; /* the innermost first */
};

#endif
