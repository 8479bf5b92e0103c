/* Index plans, with owners or with shared points. A point is all the cells that have one id.
 *
 * Both kinds reduce in the same way. A process reduces its `copies` of each point into one partial
 * result, and sends that. The receiver reduces the partial results, by ascending pid, into the
 * point's `target` cell.
 *
 * - With owners, the ghosts are the copies and the owned cell is the target. RDMA_OP_COPY runs the
 *   same lists backwards, from the target to the copies.
 * - With shared points, every cell is a copy, and each process's first is also a target. */
#ifndef RDMAI_PLAN_INDEX_INDEX_H
#define RDMAI_PLAN_INDEX_INDEX_H

#include "layout/copy.h"
#include "layout/reduce.h"
#include "plan/plan.h"

/* Every message starts with its sender's operation, in a size that keeps the cells aligned. */
typedef uint64_t index_header_t;

/* Two flat lists are faster than a loop over each point's few cells, whose length the processor
 * would mispredict. */
struct operand_lists {
    struct index_list firsts; /* the first operand of each reduction, which is copied */
    struct index_list others;
};

/* Both ends order the cells of a message by id. */
struct index_peer {
    int pid;
    size_t endpoint; /* unless it is the process itself */
    struct operand_lists copies;
    struct operand_lists targets;
};

/* The number of reductions in a launch, and the offsets of its two tables on the device. */
struct index_launch {
    size_t count;
    size_t reductions, cells;
};

struct cell_run {
    size_t start, end;
};

struct index_plan {
    struct rdma_halo halo;
    rdma_type_t type;
    size_t cell_size;
    size_t ncells;

    struct index_peer *peers; /* by ascending pid, with the process itself if it has work */
    size_t npeers;
    const struct index_peer *self;
    char *self_buffer;          /* what the process sends to itself */
    struct index_list repeats;  /* copies from each shared point's first cell to its later ones */
    struct cell_index *indices; /* holds all the lists */

    /* These serve a device. The first index of each array is whether the lists run backwards. */
    struct index_launch launches[2][2]; /* the second is whether the launch packs */
    struct buffer written[2];           /* the cell_runs to copy back from a mirror */
    size_t self_buffer_size, self_buffer_offset;
};

extern const struct halo_kind rdmai_index_kind, rdmai_shared_kind;

/* The kind's hooks in device.c. */
rdma_status_t rdmai_index_prepare(rdma_halo_t *halo);
rdma_status_t rdmai_index_launch(rdma_halo_t *halo, bool packing);
rdma_status_t rdmai_index_mirror(rdma_halo_t *halo, enum mirror_point point);

/* Sets the operation, and with it the lengths of the messages. The plan is open. */
void rdmai_index_set_op(struct index_plan *plan, rdma_op_t op);

/* The array of the exchange in flight, or NULL if a kernel has it. */
static inline char *host_array(const struct index_plan *plan)
{
    return plan->halo.arrays[0].host;
}

static inline bool runs_backwards(const struct index_plan *plan)
{
    return plan->halo.op == RDMA_OP_COPY && plan->halo.kind == &rdmai_index_kind;
}

/* Such an exchange reads the owned cells at its end, so the caller may write them until then. */
static inline bool reduces_into_owners(const struct index_plan *plan)
{
    return plan->halo.op != RDMA_OP_COPY && plan->halo.kind == &rdmai_index_kind;
}

/* The lists that pack a peer's cells if SIDE_PACKED is written, and else those that unpack them. */
static inline const struct operand_lists *lists_for(const struct index_peer *peer, bool backwards,
                                                    enum index_side written)
{
    return backwards == (written == SIDE_PACKED) ? &peer->targets : &peer->copies;
}

/* A message has a cell for each of the peer's targets, or else for each point of its copies. */
static inline size_t message_size(const struct index_plan *plan, const struct index_peer *peer,
                                  bool targets)
{
    const size_t cells = targets ? peer->targets.firsts.count + peer->targets.others.count
                                 : peer->copies.firsts.count;
    return sizeof(index_header_t) + cells * plan->cell_size;
}

#endif
