/** @file
 *  Halo exchange on a context of <rdma.h>.
 *
 *  Create a plan once, from a grid, boxes, lists of positions, global ids or faces, and run it at
 *  each step. A plan holds layouts and buffers, not arrays. An exchange waits for neighbours only,
 *  and leaves the context's queued transfers alone. A steady one allocates nothing. Several plans
 *  may be in flight, begun and ended in any order, with fences and MPI calls in between.
 *
 *  Constructors and rdma_halo_destroy() are collective, and give every process the same status and
 *  cause. Errors go to the context's handler. In every struct, zero is the default of each member
 *  marked optional, and `reserved` must be zero. `flags` must be zero too, unless a call names
 *  some.
 *
 *  Any array or buffer passed to a plan may be host or device memory, independently of the others
 *  and of the last exchange; the results have the same bits. A plan stays on the device of its
 *  first device array. See rdma_halo_set_stream() in <rdma_device.h> for the order against the
 *  caller's device work.
 */
#ifndef LIBRDMA_RDMA_HALO_H
#define LIBRDMA_RDMA_HALO_H

#include <rdma.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A plan. rdma_finalize() destroys those that are left. */
typedef struct rdma_halo rdma_halo_t;

/** @name Running a plan
 *  @{ */

/** rdma_halo_begin() and rdma_halo_end() in one, with the same result. Neighbours may use either.
 *
 *  It saves a copy where a process is its own neighbour, and pipelines large boxes. */
RDMA_API rdma_status_t rdma_halo_exchange(rdma_halo_t *halo, void *const *data);

/** Reads the cells that neighbours need and sends them. They may be changed when it returns.
 *
 *  `data[i]` is field i's whole array, ghosts included. A box plan has `narrays` arrays, a list or
 *  index plan has one, and a face plan takes NULL. The arrays must stay allocated until
 *  rdma_halo_end().
 *
 *  It waits in two cases. With `RDMA_TRANSPORT=rma`, some MPIs need each neighbour to be inside MPI
 *  or this library. Where device cells travel through the host, the device must pack them first,
 *  unless the plan has a stream and `RDMA_PROGRESS=thread` is in effect.
 *
 *  A refused call sends nothing, and the neighbours go on waiting until it is made again.
 *
 *  @retval RDMA_ERR_BUSY       The plan has an exchange in flight.
 *  @retval RDMA_ERR_RANGE      An array passes the end of its device allocation.
 *  @retval RDMA_ERR_NO_MEMORY  A large box plan gets its whole buffers in the first exchange that
 *                              needs them, and there is no room. */
RDMA_API rdma_status_t rdma_halo_begin(rdma_halo_t *halo, void *const *data);

/** Makes progress on the exchange, and sets `*ready` if rdma_halo_end() would not wait. */
RDMA_API rdma_status_t rdma_halo_test(rdma_halo_t *halo, int *ready);

/** Waits for the neighbours' cells and writes the ghosts. */
RDMA_API rdma_status_t rdma_halo_end(rdma_halo_t *halo);

/** Chooses what the plan's next exchanges do. Local; neighbours must choose alike, or their
 *  rdma_halo_end() gives #RDMA_ERR_MISMATCH and writes nothing.
 *
 *  - In a box or list plan, an index plan with owners, or a grid plan with #RDMA_HALO_TYPED,
 *    #RDMA_OP_COPY sends each cell to its copies: the targets, received cells or ghosts. Any other
 *    operation runs in reverse. It folds the copies, as they were at rdma_halo_begin(), into the
 *    owner's cell as it is at rdma_halo_end(), and leaves them unchanged. A cell that is its own
 *    source, or has none, contributes nothing.
 *  - With shared points, every cell of a point gets the same bits: the fold of all of them as they
 *    were at rdma_halo_begin(). #RDMA_OP_COPY gives the first.
 *
 *  Each process folds its own copies of a cell by array and then by offset; these results are then
 *  folded by ascending pid, after the owner's cell if there is one. Integers wrap, -0 is less than
 *  +0, and any NaN gives the one quiet NaN.
 *
 *  A pipelined rdma_halo_exchange() waits up to a second for a late neighbour before it writes the
 *  others' cells. If that neighbour has chosen another operation, the message says so.
 *
 *  @retval RDMA_ERR_ARGUMENT   The plan is of another kind, or @p op does not apply to its type;
 *                              see #rdma_op_t.
 *  @retval RDMA_ERR_BUSY       An exchange is in flight.
 *  @retval RDMA_ERR_NO_MEMORY  The first reverse operation found no room for its tables. */
RDMA_API rdma_status_t rdma_halo_set_op(rdma_halo_t *halo, rdma_op_t op);

/** Creates a plan on the present pattern of @p model, for @p nfields fields that travel together.
 *  Collective.
 *
 *  @p model is a box, list, index or shared-point plan. A cell of the new plan is @p width numbers
 *  of @p type, and `data` holds field 0's arrays, then field 1's, and so on. The plan starts with
 *  its kind's first operation and no stream, and is independent of @p model from then on.
 *
 *  @retval RDMA_ERR_MISMATCH  Processes pass different models or numbers. */
RDMA_API rdma_status_t rdma_halo_create_like(const rdma_halo_t *model, int nfields,
                                             rdma_type_t type, size_t width, rdma_halo_t **halo);

/** Gives a plan a name, which messages about deadlocks and timeouts then use. Local.
 *
 *  The name is copied. NULL or "" removes it.
 *
 *  @retval RDMA_ERR_LIMIT  @p name is longer than #RDMA_NAME_MAX bytes. */
RDMA_API rdma_status_t rdma_halo_set_name(rdma_halo_t *halo, const char *name);

/** Releases a plan. Collective.
 *
 *  @retval RDMA_ERR_BUSY  It has an exchange in flight on some process. */
RDMA_API rdma_status_t rdma_halo_destroy(rdma_halo_t *halo);

/** @}
 *  @name Grid plans
 *  @{ */

/** A Cartesian grid of processes. */
typedef struct {
    int ndims;
    int procs[RDMA_MAX_DIMS]; /**< As in MPI_Cart_create, the last index of a pid is fastest. */
    int periodic[RDMA_MAX_DIMS];
    int reserved[19];
} rdma_grid_t;

typedef enum { RDMA_ORDER_C = 0, RDMA_ORDER_FORTRAN } rdma_order_t;

/** Which cells of a checkerboard are exchanged, by the sum of their global indices. */
typedef enum { RDMA_PARITY_ALL = 0, RDMA_PARITY_EVEN, RDMA_PARITY_ODD } rdma_parity_t;

/** The precision at which ghosts travel, also from a process to itself. With s as the scale, a
 *  number of magnitude up to s arrives within the bound given, plus a rounding to its own type. */
typedef enum {
    RDMA_WIRE_EXACT = 0,
    RDMA_WIRE_FLOAT,   /**< Doubles as floats: a relative error of 2^-24 in float's normal range. */
    RDMA_WIRE_FIXED16, /**< s / 65534. Larger magnitudes arrive as s, and NaN as NaN. */
    RDMA_WIRE_FIXED8   /**< s / 254. Likewise. */
} rdma_wire_t;

/** One array on a grid. Index d always means dimension d of the grid.
 *
 *  `interior[d]` must be the same on processes with the same coordinate in d. `lo`, `hi` and
 *  both paddings are each process's own; every other member must be the same on all. */
typedef struct {
    size_t elem_size;               /**< The bytes of one cell. */
    size_t interior[RDMA_MAX_DIMS]; /**< The cells that this process owns; may be 0. */
    size_t lo[RDMA_MAX_DIMS];       /**< Ghost cells before the interior. */
    size_t hi[RDMA_MAX_DIMS];       /**< Ghost cells after it. */

    size_t padding[RDMA_MAX_DIMS]; /**< Optional: unused cells after the high ghosts. */
    rdma_order_t order;            /**< Optional. */

    rdma_parity_t parity; /**< Optional: only ghosts of cells with this parity are written. */
    unsigned parity_dims; /**< Optional: a bit for each dimension in that sum; 0 means all. */
    /** Optional: the array holds only the cells of `parity`. Along the fastest of `parity_dims`,
     *  cell i of the lo + interior + hi is stored at i / 2, and `padding` counts stored cells. */
    int compact;

    rdma_wire_t wire; /**< Optional. */
    /** Optional: double or float if `wire` is not exact, and any type with #RDMA_HALO_TYPED. */
    rdma_type_t type;
    /** Optional: the scale of fixed point. With 0, each cell travels with a scale of its own, in
     *  four more bytes: its largest magnitude, rounded up to a normal, finite float. */
    double scale;

    /** Optional: unused cells before the low ghosts. Like `padding`, it counts stored cells. */
    size_t padding_lo[RDMA_MAX_DIMS];

    uint64_t reserved[6];
} rdma_field_t;

enum {
    RDMA_HALO_BOX = 0,  /**< Faces, edges and corners. */
    RDMA_HALO_STAR = 1, /**< Faces only. */

    /** With either of those: the plan takes rdma_halo_set_op(). Each field's `type` then divides
     *  its `elem_size`, and its `wire` is exact. */
    RDMA_HALO_TYPED = 4
};

/** Creates a plan that fills the ghosts of one or more @p fields, which travel together.
 *
 *  A ghost gets the value of the interior cell at the same global position, however many processes
 *  away that is. One with no owner is never written.
 *
 *  @retval RDMA_ERR_ARGUMENT  The grid does not multiply to the number of processes, a member is
 *                             invalid, or a size overflows.
 *  @retval RDMA_ERR_MISMATCH  Processes describe the grid, a field or a common face differently.
 *  @retval RDMA_ERR_LIMIT     One field's array, with its ghosts, spans more than 2^22 blocks of
 *                             the grid.
 */
RDMA_API rdma_status_t rdma_halo_create(rdma_t *ctx, const rdma_grid_t *grid, int nfields,
                                        const rdma_field_t *fields, unsigned flags,
                                        rdma_halo_t **halo);

/** Fills in the zeros among `grid->procs`. Local.
 *
 *  The grid then multiplies to the number of processes and cuts the least area through @p extents,
 *  the global cells per dimension (NULL: a cube). */
RDMA_API rdma_status_t rdma_grid_choose(rdma_t *ctx, const size_t *extents, rdma_grid_t *grid);

/** Sets @p grid from a Cartesian communicator whose ranks are the context's pids. Local. */
RDMA_API rdma_status_t rdma_grid_from_cart(rdma_t *ctx, MPI_Comm cart, rdma_grid_t *grid);

/** Splits global @p extents into blocks that differ by one cell at most, the larger ones first, and
 *  gives the first global index and the cells of @p pid's block in each dimension. Local.
 *
 *  @p first and @p count may be NULL. */
RDMA_API rdma_status_t rdma_grid_block(rdma_t *ctx, const rdma_grid_t *grid, int pid,
                                       const size_t *extents, size_t *first, size_t *count);

/** @}
 *  @name Box plans
 *  For transposes, multi-block halos, agglomeration and gathers. Each process names the boxes of
 *  cells that it has and those that it wants. A cell is `width` numbers of `type`.
 *  @{ */

/** The cells at a range of global positions, and where they lie in one of the caller's arrays. */
typedef struct {
    int64_t first[RDMA_MAX_DIMS]; /**< The global position of its first cell; may be negative. */
    size_t count[RDMA_MAX_DIMS];  /**< A box with a count of 0 is ignored. */
    /** In cells, for a step along each global dimension; of either sign. */
    ptrdiff_t stride[RDMA_MAX_DIMS];
    size_t offset; /**< Of its first cell in the array, in cells. */
    int array;     /**< Which of the exchange's arrays holds it. */
    int reserved[9];
} rdma_box_t;

/** One process's boxes. `ndims` and `period` must be the same on all. */
typedef struct {
    int ndims;
    int64_t period[RDMA_MAX_DIMS]; /**< Optional: positions are equal modulo this. */
    size_t nsources, ntargets;
    const rdma_box_t *sources, *targets;
    int narrays; /**< In this process's `data`. An array that no box names may be NULL there. */
    int reserved[9];
} rdma_boxes_t;

/** Creates a plan that gives each target cell the source cell of the same global position.
 *
 *  A target cell with no source is never written. One that is its own source, with the same
 *  process, array and offset, is left alone, so a block with its ghosts can be one target. Targets
 *  may repeat positions and exceed the period, but must not share memory with each other. All cells
 *  are read before any is written, so sources and targets may share memory. In reverse, the
 *  sources are written, so they must not share memory with each other either.
 *
 *  The boxes are host memory, and are copied. @p type and @p width must be the same on all.
 *
 *  @retval RDMA_ERR_ARGUMENT  A stride is 0 with a count above 1, a cell lies before its array's
 *                             start, a member is invalid, or a size overflows.
 *  @retval RDMA_ERR_MISMATCH  Two source cells have one position, or processes disagree.
 *  @retval RDMA_ERR_LIMIT     A process has more than 2^22 arrays or boxes, counting a box once for
 *                             every period that it touches, or more than about 2^24 overlaps. */
RDMA_API rdma_status_t rdma_halo_create_boxes(rdma_t *ctx, const rdma_boxes_t *boxes,
                                              rdma_type_t type, size_t width, unsigned flags,
                                              rdma_halo_t **halo);

/** Describes an array with ghosts as boxes in array 0. Local.
 *
 *  Of @p field it reads `interior`, `lo`, `hi`, both paddings and `order`. @p first is the global
 *  position of the first interior cell, or NULL for the origin. @p interior becomes the box of the
 *  interior, and @p whole that of the interior and its ghosts. Either may be NULL. */
RDMA_API rdma_status_t rdma_field_boxes(rdma_t *ctx, int ndims, const rdma_field_t *field,
                                        const size_t *first, rdma_box_t *interior,
                                        rdma_box_t *whole);

/** A 3D array on a 2D grid of processes, as in 2decomp-fft and cuDecomp. A pencil has all cells
 *  along its own axis. The lower of the other two axes is split over the rows, and the higher over
 *  the columns. */
typedef struct {
    size_t extents[3]; /**< The global cells along x, y and z. */

    /** Rows and columns, which multiply to the number of processes. A pid is row * columns +
     *  column. */
    int procs[2];

    /** Optional: each pencil's own axis is its fastest, and the next in the cycle x, y, z follows.
     *  Otherwise x is the fastest in all three, then y. */
    int axis_contiguous;

    /** Optional: where an extent does not divide evenly, the last blocks are one cell larger.
     *  Otherwise the first are. */
    int larger_last;
    int reserved[12];
} rdma_pencils_t;

/** Sets the three @p boxes to the x, y and z pencils of @p pid, in arrays 0, 1 and 2. Local. */
RDMA_API rdma_status_t rdma_pencil_boxes(rdma_t *ctx, const rdma_pencils_t *pencils, int pid,
                                         rdma_box_t *boxes);

/** @}
 *  @name List plans
 *  For callers that know both ends of each message, such as particle codes. There is one array, and
 *  a cell is `width` numbers of `type`.
 *  @{ */

/** The cells that go to one process, and those that come from it. The ith cell that one end sends
 *  is the ith that the other receives. A pid may have several lists: as in MPI, a send matches a
 *  receive with the same tag, in order. An empty side matches nothing. */
typedef struct {
    int pid; /**< May be the caller's, or `MPI_PROC_NULL` for a list that does nothing. */
    size_t nsend, nreceive;
    const int64_t *send, *receive; /**< Positions in the array, in cells. */
    int send_tag, receive_tag;     /**< Optional. */
    uint64_t reserved[3];
} rdma_list_t;

/** Creates a plan from @p lists, which are host memory and are copied.
 *
 *  A position may be sent repeatedly, but received only once. All cells are read before any is
 *  written, so nothing is forwarded. @p type and @p width must be the same on all processes.
 *
 *  @retval RDMA_ERR_ARGUMENT  A position is negative or is received twice, or a size overflows.
 *  @retval RDMA_ERR_MISMATCH  A send has no receive of the same length, or a receive no such send.
 *  @retval RDMA_ERR_LIMIT     A process sends or receives 2^32 cells or more.
 */
RDMA_API rdma_status_t rdma_halo_create_lists(rdma_t *ctx, int nlists, const rdma_list_t *lists,
                                              rdma_type_t type, size_t width, unsigned flags,
                                              rdma_halo_t **halo);

/** Replaces the lists of a list plan, with any neighbours. Collective.
 *
 *  The plan keeps its operation, its stream and its buffers. After an error it has its old lists.
 *
 *  @retval RDMA_ERR_BUSY  It has an exchange in flight on some process. */
RDMA_API rdma_status_t rdma_halo_set_lists(rdma_halo_t *halo, int nlists, const rdma_list_t *lists);

/** @}
 *  @name Face plans
 *  For codes that pack for themselves, straight into the plan's buffers.
 *  @{ */

/** What goes to one process and what comes from it. A pid may have several faces: as in MPI, a
 *  send matches a receive with the same tag, in order. A side of size 0 matches nothing. */
typedef struct {
    int pid; /**< May be the caller's, or `MPI_PROC_NULL` for a face that does nothing. */
    size_t send_size;
    size_t receive_size;
    int send_tag;    /**< Optional. */
    int receive_tag; /**< Optional. */
    uint64_t reserved[4];
} rdma_face_t;

enum {
    /** This process's send and receive buffers are memory of the selected device. */
    RDMA_HALO_DEVICE = 2
};

/** Creates a plan from any list of faces. @p flags is 0 or #RDMA_HALO_DEVICE, and may differ
 *  between processes.
 *
 *  @retval RDMA_ERR_UNSUPPORTED  A process asks for a device and has none.
 *  @retval RDMA_ERR_MISMATCH     A send has no receive of the same size, or a receive no such send.
 */
RDMA_API rdma_status_t rdma_halo_create_faces(rdma_t *ctx, int nfaces, const rdma_face_t *faces,
                                              unsigned flags, rdma_halo_t **halo);

/** Where to pack @p face for the next exchange: 64-byte aligned, or NULL if it sends nothing.
 *
 *  The buffer changes, and is often the neighbour's own memory. So ask before every exchange, for
 *  each face that sends: otherwise the exchange is #RDMA_ERR_ARGUMENT, and nothing is sent.
 *
 *  @retval RDMA_ERR_BUSY  An exchange is in flight. */
RDMA_API rdma_status_t rdma_halo_send_buffer(rdma_halo_t *halo, int face, void **buffer);

/** Where @p face has arrived: 64-byte aligned, or NULL if it receives nothing. The bytes stay until
 *  the plan's next exchange begins.
 *
 *  @retval RDMA_ERR_BUSY  It has not arrived. */
RDMA_API rdma_status_t rdma_halo_receive_buffer(rdma_halo_t *halo, int face, void **buffer);

/** Makes progress on the exchange, and sets `*arrived` if @p face can be read before
 *  rdma_halo_end(). */
RDMA_API rdma_status_t rdma_halo_test_face(rdma_halo_t *halo, int face, int *arrived);

/** Creates a plan for rdma_halo_swap() along a line of processes, each the `prev` of its `next`.
 *
 *  Either may be `MPI_PROC_NULL`, or the caller. @p capacity is the most bytes that one call sends
 *  to one side, over all its fields, and must be the same as the neighbours'. The plan refuses
 *  rdma_halo_begin() and rdma_halo_exchange(). */
RDMA_API rdma_status_t rdma_halo_create_line(rdma_t *ctx, int prev, int next, size_t capacity,
                                             unsigned flags, rdma_halo_t **halo);

/** For each of @p nfields fields, sends `send_start[i]` to `prev`'s `receive_end[i]`, and
 *  `send_end[i]` to `next`'s `receive_start[i]`; each has @p size bytes. Waits for both neighbours,
 *  even with no bytes.
 *
 *  Towards `MPI_PROC_NULL`, that side's arguments are ignored and may be NULL. After either error
 *  below, the neighbours have been told and the plan can be used again.
 *
 *  @retval RDMA_ERR_LIMIT     The fields exceed the plan's capacity.
 *  @retval RDMA_ERR_MISMATCH  A neighbour passed other numbers; nothing was written. */
RDMA_API rdma_status_t rdma_halo_swap(rdma_halo_t *halo, int nfields, size_t size,
                                      const void *const *send_start, const void *const *send_end,
                                      void *const *receive_start, void *const *receive_end);

/** Starts rdma_halo_swap(), and waits no more than rdma_halo_begin(). A neighbour may use either
 *  form.
 *
 *  rdma_halo_test() polls it. rdma_halo_end() writes the receive buffers and returns the status of
 *  the swap. That includes a refusal of these arguments, of which the neighbours are told at once.
 *  The send buffers and the four lists of pointers may be changed or freed when this call returns.
 *
 *  @retval RDMA_ERR_BUSY  The plan has a swap in flight. */
RDMA_API rdma_status_t rdma_halo_swap_begin(rdma_halo_t *halo, int nfields, size_t size,
                                            const void *const *send_start,
                                            const void *const *send_end, void *const *receive_start,
                                            void *const *receive_end);

/** @}
 *  @name Index plans
 *  For meshes and sparse matrices. The array has one cell for each id, in the order of the ids; a
 *  cell is `width` numbers of `type`. Ids are any 64-bit values, and a process has fewer than 2^32
 *  of them. `type` and `width` must be the same on all processes.
 *  @{ */

/** Creates a plan for an array of @p nowned cells followed by @p nghosts copies of cells that some
 *  process owns. @p ids has the global id of each. It starts with #RDMA_OP_COPY.
 *
 *  @retval RDMA_ERR_MISMATCH  An id has two owners, or a ghost's id has none. */
RDMA_API rdma_status_t rdma_halo_create_index(rdma_t *ctx, size_t nowned, size_t nghosts,
                                              const int64_t *ids, rdma_type_t type, size_t width,
                                              unsigned flags, rdma_halo_t **halo);

enum {
    /** Cells with id 0 belong to no point, and are neither read nor written, as in gslib. Each
     *  process chooses for its own cells. */
    RDMA_HALO_SKIP_ZERO = 8
};

/** Creates a gather-scatter plan: all cells with one id, on this process or others, share a point
 *  that nobody owns. It starts with #RDMA_OP_SUM, so @p type is not #RDMA_TYPE_BYTE. @p flags
 *  is 0 or #RDMA_HALO_SKIP_ZERO. */
RDMA_API rdma_status_t rdma_halo_create_shared_points(rdma_t *ctx, size_t count, const int64_t *ids,
                                                      rdma_type_t type, size_t width,
                                                      unsigned flags, rdma_halo_t **halo);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
