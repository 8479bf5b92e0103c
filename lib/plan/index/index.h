/* Index plans, with owners or with shared points.
 *
 * Both fold in the same way. A process folds its `copies` of each point into one partial, and sends
 * that. The receiver folds the partials, by ascending pid, into the point's `target`. With owners,
 * the ghosts are the copies and the owned cell is the target, and RDMA_OP_COPY runs the same lists
 * backwards. With shared points, every cell is a copy, and each sharer's first is also a target. */
#ifndef RDMAI_PLAN_INDEX_INDEX_H
#define RDMAI_PLAN_INDEX_INDEX_H

#include "layout/fold.h"
#include "plan/plan.h"

/* Every message starts with its sender's operation, in a size that keeps the cells aligned. */
typedef uint64_t index_header_t;

/* Two flat loops, where one over each point's few cells would mispredict its length. */
struct fold_list {
    struct pairs starts; /* the first operand of a fold, which is copied */
    struct pairs others;
};

/* Both ends order the cells of a message by id. */
struct index_peer {
    int pid;
    size_t endpoint; /* unless it is the process itself */
    struct fold_list copies;
    struct fold_list targets;
};

/* Offsets in the tables on a device. */
struct index_launch {
    size_t count;
    size_t gathers, spots;
};

struct cell_run {
    size_t start, end;
};

struct index_plan {
    struct rdma_halo halo;
    struct cell_type cell;
    size_t ncells;
    rdma_op_t op;
    char *array; /* of the exchange in flight; NULL if a kernel has it */

    struct index_peer *peers; /* by ascending pid, with the process itself if it has work */
    size_t npeers;
    const struct index_peer *self;
    char *own_box;        /* what the process sends to itself */
    struct pairs repeats; /* a shared point's later cells, with its first in place of a box's */
    struct pair *pairs;   /* holds all the lists */

    /* On a device. The first index is whether the lists run backwards. */
    struct index_launch launches[2][2]; /* then whether it packs */
    struct buffer written[2];           /* of runs, for a mirror */
    size_t own_box_size, own_box_offset;
};

extern const struct halo_kind rdmai_index_kind, rdmai_shared_kind;

static inline bool runs_backwards(const struct index_plan *plan)
{
    return plan->op == RDMA_OP_COPY && plan->halo.kind == &rdmai_index_kind;
}

/* With a cell for each of the peer's targets, or else for each point of its copies. */
static inline size_t message_size(const struct index_plan *plan, const struct index_peer *peer,
                                  bool targets)
{
    const size_t cells = targets ? peer->targets.starts.count + peer->targets.others.count
                                 : peer->copies.starts.count;
    return sizeof(index_header_t) + cells * plan->cell.size;
}

#endif
