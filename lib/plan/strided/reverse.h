/* Reverse exchanges. The pieces run backwards, and each target has the same slot in its message as
 * it has forwards.
 *
 * Where one process has several copies of a cell, it packs them all, and then folds their slots
 * into the first of them. The owner accumulates the messages by ascending pid, and skips the other
 * slots. Each end finds those slots alone, from the pieces' sources.
 *
 * A device's tables name them cell by cell. The host's are sweeps over boxes of them. */
#ifndef RDMAI_PLAN_STRIDED_REVERSE_H
#define RDMAI_PLAN_STRIDED_REVERSE_H

#include "layout/grid_kernel.h"
#include "plan/strided/overlap.h"

/* A piece that its source's process accumulates. */
struct intake {
    const struct plan_piece *piece;
    size_t endpoint;
    uint64_t mask; /* NO_MASK, or the first word in `masks` of a bit for each cell to skip */
    size_t wanted; /* how many cells are not skipped */
};

void rdmai_reverse_free(struct reverse_tables *tables);

#endif
