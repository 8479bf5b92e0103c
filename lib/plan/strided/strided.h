/* Runs the plans whose cells lie at regular strides: grid plans and box plans.
 *
 * A constructor describes what moves as pieces:
 *
 *     rdmai_halo_new or rdmai_halo_new_typed, with a kind that has STRIDED_HOOKS
 *     rdmai_strided_set_arrays
 *     rdmai_strided_add, for each piece of which this process is an end
 *     rdmai_strided_open
 *
 * pieces.c turns those into lists of copies, which every exchange runs (run.c, device.c). overlap.c
 * finds the cells that pieces share, and reverse.c runs the pieces backwards with the loops of
 * sweeps.c. */
#ifndef RDMAI_PLAN_STRIDED_STRIDED_H
#define RDMAI_PLAN_STRIDED_STRIDED_H

#include "layout/copy.h"
#include "layout/precision.h"
#include "plan/plan.h"
#include "util/tuner.h"

/* ---- Pieces ---- */

/* Where some cells lie on one process. All sizes are in bytes, and are whole cells. */
struct piece_end {
    int pid;
    int array;
    size_t offset; /* of the first block */
    struct layout layout;
};

/* Cells that go from one place to another, in the order of the layouts' levels. If both ends are on
 * this process, their layouts have equal blocks and counts.
 *
 * Of a target on another process, only the pid is read. A source on another process tells a reverse
 * exchange which targets are copies of one cell. So it need not be the true place, if two cells of
 * that process have the same array and offset here exactly when they do there. */
struct plan_piece {
    struct piece_end source, target;
    size_t packed;     /* its offset in the message, which rdmai_strided_add sets */
    bool reverse_only; /* forwards, other copies fill these targets */
};

enum piece_side { SIDE_SOURCE, SIDE_TARGET };

static inline const struct piece_end *end_of(const struct plan_piece *piece, enum piece_side side)
{
    return side == SIDE_SOURCE ? &piece->source : &piece->target;
}

/* The pieces that this process shares with an endpoint. Each array is indexed by this process's
 * side, so SIDE_SOURCE is what it sends forwards. A piece to itself is on both sides. */
struct strided_peer {
    const struct plan_piece **pieces[2]; /* in packed order */
    size_t npieces[2];
    size_t length[2]; /* of the message, with its header and the padding after each piece */
    size_t reverse_length[2];
};

/* Bytes from `start` up to `end`. With none, `end` is 0. */
struct offset_range {
    size_t start, end;
};

/* What the plan knows of one of the caller's arrays. */
struct strided_array {
    rdma_type_t type;
    size_t cell_size;
    struct precision precision;
    struct offset_range used[2]; /* bounds its sources, and its targets */
    const char *checked;         /* the address for which `aliased` holds */
};

/* ---- Copies ---- */

enum move { PACK_SOURCE, PACK_PAST_CACHE, PACK_TARGET, UNPACK_TARGET, COPY_DIRECTLY, MOVE_COUNT };

struct copied_piece {
    int pid;          /* at the other end */
    size_t endpoint;  /* for that pid */
    size_t packed;    /* in the endpoint's buffers */
    size_t offset[2]; /* in the arrays, by side */
};

/* One piece, or two with the same layouts that one loop copies together. If a piece has one end on
 * this process, both sides describe that end. */
struct copy {
    int array[2];
    int npieces;
    bool backwards;                /* it reads its sources from the last to the first */
    uint32_t digest;               /* of its arrays and layouts */
    struct copied_piece pieces[2]; /* a single piece is there twice */
    copy_loop_t loops[MOVE_COUNT]; /* NULL unless the precision is exact */
    struct layout packed, layout[2];
};

/* The last three serve a grid's wrapped dimensions, which are periodic and have a single process.
 * The process fills their ghosts from its own array once the other ghosts have arrived
 * (grid/wrap.c). A direct exchange does that with LIST_WRAPS. Any other uses LIST_FACES and
 * LIST_EDGES instead, because it must read the interior at its beginning. */
enum copy_list {
    LIST_SENT,          /* to other processes */
    LIST_RECEIVED,      /* from other processes */
    LIST_LOCAL,         /* from the process to itself */
    LIST_REVERSE_ONLY,  /* the targets here of such pieces from other processes */
    LIST_REVERSE_LOCAL, /* such pieces from the process to itself */
    LIST_WRAPS,         /* all ghosts of each wrapped dimension in turn */
    LIST_FACES,         /* those of them that are copies of the interior */
    LIST_EDGES,         /* those of them that are copies of other ghosts */
    LIST_COUNT
};

/* One dimension of a wrapped box. `lo` and `hi` are 0 unless the dimension is wrapped. */
struct wrapped_axis {
    size_t count;
    size_t stride; /* in the array */
    size_t lo, hi;
};

/* A received box, parts of which also belong in the ghosts of wrapped dimensions. The host copies
 * those parts within the array. A device unpacks them from the inbox a second time, because one
 * launch cannot read ghosts that it has yet to write. */
struct wrapped_box {
    int pid, array;
    size_t offset, packed;
    int naxes;
    struct wrapped_axis axes[RDMA_MAX_DIMS]; /* the fastest first, whose stride is a cell's size */
};

/* ---- The plan ---- */

/* What the host does in reverse besides packing. The process's own copies take the lists that end
 * in PACKED, or if they are not packed, those that end in DIRECTLY. */
enum sweep_list {
    FOLD_SENT, /* folds the copies of each cell in the outboxes for other processes */
    FOLD_OWN_PACKED,
    FOLD_OWN_DIRECTLY,
    TAKE_LOWER, /* accumulates the messages from lower pids */
    TAKE_OWN_PACKED,
    TAKE_OWN_DIRECTLY,
    TAKE_HIGHER,
    SWEEP_LIST_COUNT
};

/* What reverse.c works out for the first reverse operation. A device reads all but the sweeps. */
struct reverse_tables {
    bool ready;
    bool transposes; /* a piece to the process itself does, which packing does faster, in tiles */
    struct buffer folds, slots;   /* for the copies here */
    struct buffer intakes, masks; /* for the cells that are owned here */
    struct buffer sweeps[SWEEP_LIST_COUNT];
};

struct strided_plan {
    rdma_halo_t halo;
    struct strided_array *arrays;      /* as many as `halo.arrays` */
    struct buffer pieces;              /* in the order in which they were added */
    struct strided_peer *peers;        /* one for each endpoint */
    const struct plan_piece **by_peer; /* holds the peers' lists */

    struct buffer lists[LIST_COUNT]; /* of copies */
    struct buffer wrapped_boxes;
    size_t settled[LIST_COUNT]; /* later copies read what so many write, so none joins those */
    bool tuned;                 /* whether some copy can pack past the cache */
    struct tuner tuner;         /* its method true packs past the cache */

    /* Whether the bound exchange may write a cell that it also reads. */
    bool aliased;
    bool aliased_within;        /* it does so in one array, whatever the addresses */
    struct array_range *ranges; /* room to sort the arrays by address; NULL if there is no need */

    struct reverse_tables reverse;

    /* For device.c. */
    struct buffer launches;
    const struct device_kernel *fold_kernel;
};

/* Local. Each array gets the cells of rdmai_halo_new_typed, at their exact precision. */
rdma_status_t rdmai_strided_set_arrays(struct strided_plan *plan, size_t count);

/* Local. Keeps a copy of the piece, which is not empty, and extends the size of its arrays to their
 * last cell. Two processes add the pieces that go from one to the other in the same order. */
rdma_status_t rdmai_strided_add(struct strided_plan *plan, struct plan_piece *piece);

/* Local. Adds a copy within an array to one of the lists for wrapped dimensions. */
rdma_status_t rdmai_strided_add_wrap(struct strided_plan *plan, enum copy_list list,
                                     struct plan_piece *piece);

/* Local. Finds out whether targets share cells with sources, and makes each exchange compare its
 * arrays' addresses. A constructor calls this after the last piece, unless it knows better. */
rdma_status_t rdmai_strided_watch_aliases(struct strided_plan *plan);

/* As rdmai_halo_open. */
rdma_status_t rdmai_strided_open(struct strided_plan *plan, rdma_status_t agreed, rdma_status_t own,
                                 rdma_halo_t **result);

/* ---- The hooks of a kind ---- */

/* The header of a plan that takes an operation. Pieces are aligned to this in any plan. */
#define PIECE_ALIGNMENT ((size_t)16)

rdma_status_t rdmai_strided_bind(rdma_halo_t *halo, void *const *data);
void rdmai_strided_pack(rdma_halo_t *halo);
void rdmai_strided_overlap(rdma_halo_t *halo, bool whole);
rdma_status_t rdmai_strided_unpack(rdma_halo_t *halo, bool whole);
void rdmai_strided_snapshot_ghosts(rdma_halo_t *halo);
rdma_status_t rdmai_strided_prepare(rdma_halo_t *halo);
rdma_status_t rdmai_strided_launch(rdma_halo_t *halo, bool packing);
rdma_status_t rdmai_strided_mirror(rdma_halo_t *halo, enum mirror_point point);
rdma_status_t rdmai_strided_set_op(rdma_halo_t *halo, rdma_op_t op);
rdma_status_t rdmai_strided_pipeline(rdma_halo_t *halo, bool *ran);
void rdmai_strided_release(rdma_halo_t *halo);

/* A kind adds its `id`, `size`, `array_noun` and `release`, and `like` if it has one. A typed
 * kind whose copies are all pieces at exact precision may add `pipeline`. */
#define STRIDED_HOOKS(typed)                                                                       \
    .header_size = (typed) ? PIECE_ALIGNMENT : 0, .bind = rdmai_strided_bind,                      \
    .pack = rdmai_strided_pack, .overlap = rdmai_strided_overlap, .unpack = rdmai_strided_unpack,  \
    .snapshot_ghosts = rdmai_strided_snapshot_ghosts, .prepare = rdmai_strided_prepare,            \
    .launch = rdmai_strided_launch, .mirror = rdmai_strided_mirror, .set_op = rdmai_strided_set_op

/* ---- Among the files of this folder ---- */

extern const struct tuner_rules rdmai_past_cache_rules;

static inline bool is_here(const struct strided_plan *plan, const struct plan_piece *piece,
                           enum piece_side side)
{
    return end_of(piece, side)->pid == plan->halo.ctx->job.pid;
}

/* The array of one of the piece's ends on this process. */
static inline const struct strided_array *array_of(const struct strided_plan *plan,
                                                   const struct plan_piece *piece)
{
    const bool sent = is_here(plan, piece, SIDE_SOURCE);
    return &plan->arrays[sent ? piece->source.array : piece->target.array];
}

static inline bool runs_in_reverse(const struct strided_plan *plan)
{
    return plan->halo.op != RDMA_OP_COPY;
}

/* Whether the bound exchange copies the process's own pieces without their buffer. */
static inline bool copies_directly(const struct strided_plan *plan, bool whole)
{
    return whole && !plan->aliased && !runs_in_reverse(plan) && !plan->halo.device.involved;
}

/* Makes those copies, once nothing can refuse the exchange any more. */
void rdmai_strided_copy_locals(const struct strided_plan *plan);

/* Sets the lengths of the messages for one direction. */
void rdmai_strided_set_lengths(struct strided_plan *plan, bool reverse);

static inline rdma_status_t no_memory_for_copies(struct strided_plan *plan)
{
    return HALO_FAIL(&plan->halo, RDMA_ERR_NO_MEMORY, "no memory for the plan's copies");
}

#endif
