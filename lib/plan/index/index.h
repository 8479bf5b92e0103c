/* Index plans, with owners or with shared points, and the exchange that list plans share with them.
 * A point is all the cells that have one id.
 *
 * All three reduce in the same way. A process reduces its copies of each point into one partial
 * result, and sends that. The receiver reduces the partial results, by ascending pid, into the
 * point's target cell.
 *
 * - With owners, the ghosts are the copies and the owned cell is the target. RDMA_OP_COPY runs the
 *   same moves backwards, from the target to the copies.
 * - In a list plan, the received cells are the copies and those that are sent are the targets.
 * - With shared points, every cell is a copy, and each process's first is also a target.
 *
 * A message is the operation's header, the cells of field 0, those of field 1, and so on. */
#ifndef RDMAI_PLAN_INDEX_INDEX_H
#define RDMAI_PLAN_INDEX_INDEX_H

#include "plan/index/pattern.h"
#include "plan/plan.h"

/* The number of reductions in a launch, and the offsets of its tables on the device. */
struct index_launch {
    size_t count;
    size_t reductions, cells, lengths;
};

struct cell_run {
    size_t start, end;
};

/* What serves a device. The first index of each array is whether the moves run backwards. */
struct index_device {
    bool listed[2];
    struct index_launch launches[2][2]; /* the second is whether the launch packs */
    struct buffer written[2];           /* the cell_runs to copy back from a mirror */
    size_t self_buffer_offset;

    /* What the tables are made in. A plan whose pattern changes keeps them. */
    struct buffer operands, reductions, cells, tables;
    bool keeps_memory;
};

struct index_plan {
    struct rdma_halo halo;
    size_t ncells; /* in each array */
    struct index_pattern pattern;
    struct buffer self_buffer; /* has room for what the process sends to itself */

    /* The pattern for reductions. It has the same peers and lengths as `pattern`. In a list plan it
     * may be another, and is NULL until it is needed. */
    const struct index_pattern *reducing;
    point_sum_t sum_groups; /* NULL if the operation leaves all points to the moves */
    struct index_device device;
};

extern const struct halo_kind rdmai_index_kind, rdmai_shared_kind;

/* ---- The hooks of all three kinds ---- */

rdma_status_t rdmai_index_bind(rdma_halo_t *halo, void *const *data);
void rdmai_index_pack(rdma_halo_t *halo);
void rdmai_index_overlap(rdma_halo_t *halo, bool whole);
rdma_status_t rdmai_index_unpack(rdma_halo_t *halo, bool whole);
void rdmai_index_snapshot(rdma_halo_t *halo);
rdma_status_t rdmai_index_prepare(rdma_halo_t *halo);
rdma_status_t rdmai_index_launch(rdma_halo_t *halo, bool packing);
rdma_status_t rdmai_index_mirror(rdma_halo_t *halo, enum mirror_point point);

#define INDEX_HOOKS                                                                                \
    .header_size = sizeof(op_header_t), .array_noun = "array", .bind = rdmai_index_bind,           \
    .pack = rdmai_index_pack, .overlap = rdmai_index_overlap, .unpack = rdmai_index_unpack,        \
    .snapshot_ghosts = rdmai_index_snapshot, .prepare = rdmai_index_prepare,                       \
    .launch = rdmai_index_launch, .mirror = rdmai_index_mirror

/* ---- Setting up, in open.c ---- */

/* Gives the bytes of a peer's longer message, header and all. The operation may change, so both of
 * its buffers need that room. */
rdma_status_t rdmai_index_measure(struct index_plan *plan, const struct index_peer *peer,
                                  size_t *size);

/* RDMA_ERR_ARGUMENT if an array of so many cells overflows. */
rdma_status_t rdmai_index_check_cells(struct index_plan *plan, size_t ncells);

/* Adds an endpoint for `pid` to the channel, with `size` bytes in each direction. */
rdma_status_t rdmai_index_reserve(rdma_t *ctx, struct channel *channel, int pid, size_t size);

/* Sets the operation, and with it and the pattern the sizes of messages and arrays. The plan is
 * open. */
void rdmai_index_use(struct index_plan *plan, rdma_op_t op);

/* The last step of creating an index or shared-point plan, which has `ncells` and its pattern. The
 * arguments are those of rdmai_halo_open. */
rdma_status_t rdmai_index_open(struct index_plan *plan, rdma_status_t agreed, rdma_status_t own,
                               rdma_halo_t **result);

rdma_status_t rdmai_index_check_type(struct job *job, const struct halo_kind *kind,
                                     rdma_type_t type);
void rdmai_index_release(rdma_halo_t *halo);
void rdmai_index_free_device_memory(struct index_device *device);

static inline bool has_owners(const struct index_plan *plan)
{
    return plan->halo.kind != &rdmai_shared_kind;
}

static inline bool runs_backwards(const struct index_plan *plan)
{
    return plan->halo.op == RDMA_OP_COPY && has_owners(plan);
}

/* Such an exchange reads the owned cells at its end, so the caller may write them until then. */
static inline bool reduces_into_owners(const struct index_plan *plan)
{
    return plan->halo.op != RDMA_OP_COPY && has_owners(plan);
}

static inline const struct index_pattern *pattern_for(const struct index_plan *plan, bool backwards)
{
    return backwards ? &plan->pattern : plan->reducing;
}

/* The cells that are packed if SIDE_PACKED is written, and else those that are unpacked. */
static inline enum cell_role role_for(bool backwards, enum index_side written)
{
    return backwards == (written == SIDE_PACKED) ? TARGETS : COPIES;
}

#endif
