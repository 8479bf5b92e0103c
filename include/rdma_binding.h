/** @file
 *  Calls for the authors of language bindings and of other layers on top of <rdma.h>.
 *
 *  An application needs none of them. With these, rdma_init_with_handler() and rdma_report_error(),
 *  a binding can check its own arguments, release objects from destructors, and pass array sections
 *  and temporaries, and still keep the rules of <rdma.h>.
 *
 *  A thread queue takes the calls that prepare a transfer or report its errors: rdma_find_remote(),
 *  rdma_find_slot(), rdma_needs_capture(), rdma_is_device(), rdma_scratch(), rdma_last_cause() and
 *  rdma_report_error().
 */
#ifndef LIBRDMA_RDMA_BINDING_H
#define LIBRDMA_RDMA_BINDING_H

#include <rdma.h>
#include <rdma_halo.h>

#ifdef __cplusplus
extern "C" {
#endif

/** @name Errors
 *  @{ */

/** The end of rdma_last_error() that says what went wrong, without the pid and the call's name.
 *
 *  It is for a binding that reports errors under its own names, and is valid as long as the
 *  message is. */
RDMA_API const char *rdma_last_cause(const rdma_t *ctx);

/** Takes the place of a collective call whose arguments the binding refuses, so that the other
 *  processes do not wait for it. Collective; matches any collective call on @p ctx.
 *
 *  That call fails on every process and changes nothing. As after any refusal, all get the status
 *  of the lowest pid that failed, and the others' messages say "because of pid N: cause". The
 *  caller's message names @p call. @p call and @p cause may be NULL. A @p status that is final, or
 *  is no error, counts as #RDMA_ERR_ARGUMENT.
 *
 *  To refuse the creation of a context, complete rdma_init() and then make this call, which fails
 *  the others' first collective call.
 *
 *  @retval RDMA_ERR_BUSY  A fence is open, so no collective call can be made. Nobody was told. */
RDMA_API rdma_status_t rdma_refuse_collective(rdma_t *ctx, rdma_status_t status, const char *call,
                                              const char *cause);

/** Takes the place of an rdma_halo_swap() whose arguments the binding refuses.
 *
 *  The neighbours' swaps are #RDMA_ERR_MISMATCH and write nothing. The other arguments are as for
 *  rdma_refuse_collective(). The plan can be used again. */
RDMA_API rdma_status_t rdma_halo_refuse_swap(rdma_halo_t *halo, rdma_status_t status,
                                             const char *call, const char *cause);

/** The same for an rdma_halo_swap_begin(). It tells the neighbours without waiting for them, and
 *  succeeds. rdma_halo_end() then returns @p status with @p cause. */
RDMA_API rdma_status_t rdma_halo_refuse_swap_begin(rdma_halo_t *halo, rdma_status_t status,
                                                   const char *cause);

/** @}
 *  @name Communicators
 *  @{ */

/** Converts a Fortran handle, such as mpi4py's `comm.py2f()`, to a C communicator. Local.
 *
 *  A NULL @p handle stands for `MPI_COMM_WORLD`, which is the only communicator that can be
 *  converted before MPI has started. An error is reported as rdma_report_error() would report it,
 *  so @p ctx and @p call may be NULL.
 *
 *  `MPI_Comm` is an `int` in some MPIs and a pointer in others, and `intptr_t` holds either. From
 *  C, pass on `(MPI_Comm)*comm`. Through a foreign function interface, declare each `MPI_Comm`
 *  parameter of this library as `intptr_t`, whatever the MPI.
 *
 *  @retval RDMA_ERR_ARGUMENT  MPI is not running, or can tell that the handle is no communicator.
 *  @retval RDMA_ERR_MPI       The process has loaded another MPI than the library's. */
RDMA_API rdma_status_t rdma_comm_from_handle(rdma_t *ctx, const char *call, const int *handle,
                                             intptr_t *comm);

/** @}
 *  @name Interrupting a wait
 *  @{ */

/** Returns nonzero to end the wait, and from then on until the waiting call has returned. It makes
 *  no call of this library. */
typedef int (*rdma_interrupt_hook_t)(void *data);

/** Lets @p hook end the calling thread's waits, as for Ctrl-C; NULL removes it. Local.
 *
 *  Once a wait has made no progress for 0.1 s, it calls @p hook every 0.1 s. That holds for
 *  rdma_init() and for all calls on contexts and plans. Shorter waits never call it, nor do the
 *  calls that only test, and no blocking call of MPI or of a device's runtime can be interrupted.
 *  The library also waits in `MPI_Finalize` and at exit, so remove a hook that cannot run then.
 *
 *  An interrupted call returns #RDMA_ERR_INTERRUPTED, which is final as a timeout is:
 *
 *  - The context is unusable, and a late peer may still read or write the memory of the transfers
 *    that were under way. The thread's other contexts go on working, unless the wait was
 *    just then blocked in a split fence of theirs.
 *  - The context's other processes are sent a message. Once it has arrived, any of their waits or
 *    loops of tests that lasts 0.1 s ends with #RDMA_ERR_INTERRUPTED too, "because of pid N".
 *  - That message cannot reach a process in rdma_init() or in a blocking call of MPI. So when the
 *    interrupted process exits or calls `MPI_Finalize`, it ends the job with a failure, unless it
 *    was the context's only process. Until then it can, say, print a traceback and save its data.
 */
RDMA_API void rdma_set_interrupt_hook(rdma_interrupt_hook_t hook, void *data);

/** @}
 *  @name Destructors
 *  A destructor or a garbage collector runs at different times on different processes, so these
 *  calls are local and wait for nobody. They abandon an object, and a later collective call
 *  releases it once every process has abandoned it. A context or a plan lets go of its stream at
 *  once.
 *  @{ */

/** Abandons the context, with its regions and plans.
 *
 *  From then on the others' collective calls are #RDMA_ERR_MISMATCH, except rdma_finalize(), which
 *  abandons the context too. It is released in the next rdma_init() that all its processes reach
 *  after abandoning it, or else in `MPI_Finalize`. */
RDMA_API rdma_status_t rdma_finalize_later(rdma_t *ctx);

/** Abandons any region, or a block from rdma_alloc().
 *
 *  A block's memory is freed at once unless it has a hold, and the caller may free a region's.
 *  Every process uses this call for the region, in any order with other regions. After that, the
 *  next call that creates a global region or a plan releases the slot.
 *
 *  A transfer that names the region on this process makes a global fence #RDMA_ERR_UNREGISTERED. A
 *  peer fence completes without the transfer and returns that error. So does a split fence with
 *  only small puts, but it returns the error on this process only. A get that is dropped in this
 *  way yields zeros.
 *
 *  A split peer fence cannot be refused. If it still has to read the region for a peer, or the
 *  caller's queue uses the bytes, rdma_fence_end() gives a final #RDMA_ERR_MISMATCH.
 *
 *  With @p force, the call is never #RDMA_ERR_BUSY. If the caller's queue uses the bytes, its
 *  fences are #RDMA_ERR_BUSY until rdma_discard().
 *
 *  @retval RDMA_ERR_BUSY  As for rdma_deregister() and rdma_free(), on this process. */
RDMA_API rdma_status_t rdma_deregister_later(rdma_t *ctx, rdma_slot_t slot, int force);

/** Abandons a plan.
 *
 *  Once every process has used this call, the next call that creates a global region or a plan
 *  releases it. With @p force, an exchange in flight is abandoned too, and writes no more ghosts.
 *
 *  @retval RDMA_ERR_BUSY  The plan has an exchange in flight on this process. */
RDMA_API rdma_status_t rdma_halo_destroy_later(rdma_halo_t *halo, int force);

/** @}
 *  @name Typed arrays and their sections
 *  @{ */

/** Makes this process's error messages count the region in elements of this size; 0 for bytes.
 *  Local. */
RDMA_API rdma_status_t rdma_set_region_elem_size(rdma_t *ctx, rdma_slot_t slot, size_t elem_size);

/** What the processes compare when they register or allocate an array.
 *
 *  Shapes may differ; see rdma_find_remote(). All processes that state a `type` must state the same
 *  one, and likewise an `order`. Both are texts of any length. NULL or "" states nothing, and so
 *  matches any, as does a call that takes no rdma_array_t. */
typedef struct {
    int rank;              /**< 0 to 15; 0 states no shape. */
    const size_t *strides; /**< The bytes of one step in each dimension, the fastest first. */
    const char *type;      /**< The elements' type in the binding's words, such as "float64". */
    const char *order;     /**< The order of the dimensions, such as "C" or "Fortran". */
} rdma_array_t;

/** rdma_register_global() of an array that the processes compare.
 *
 *  @p kind and @p array may be NULL. The call matches rdma_register_global() on other processes,
 *  and has that name in error messages.
 *
 *  @retval RDMA_ERR_MISMATCH  Two processes state different types or orders. The message names both
 *                             and quotes their words, or the start of long ones. */
RDMA_API rdma_status_t rdma_register_array(rdma_t *ctx, void *addr, size_t size,
                                           const rdma_memory_t *kind, const rdma_array_t *array,
                                           rdma_slot_t *slot);

/** Keeps the bytes of a block valid for an array that may outlive its region or its context. */
typedef struct rdma_hold rdma_hold_t;

/** rdma_alloc() of host memory for an array that is compared as in rdma_register_array().
 *
 *  @p array, @p slot and @p hold may be NULL. The call matches rdma_alloc() on other processes, and
 *  has that name in error messages. If it fails, `*hold` is NULL.
 *
 *  With @p hold, the bytes keep their address and their contents until rdma_release_hold(). They
 *  outlast rdma_free(), rdma_deregister_later(), the context and MPI. Those still end the region,
 *  so that no transfer reaches the bytes any more. The memory is freed once both the context and
 *  the holder have let go, in either order. A context that has had a final error never lets go, as
 *  a late peer may still finish a transfer.
 *
 *  A forked child may share the bytes with its parent instead of getting a copy. It then sees the
 *  parent's writes, and loses the contents when the parent frees the memory. */
RDMA_API rdma_status_t rdma_alloc_array(rdma_t *ctx, size_t size, const rdma_array_t *array,
                                        void **addr, rdma_slot_t *slot, rdma_hold_t **hold);

/** Lets go of a block from rdma_alloc_array(). Local; does nothing with NULL or in a forked child.
 *
 *  It takes no lock of the library and makes no MPI call. So any thread may call it at any time:
 *  during another thread's call on the context, after `MPI_Finalize`, or at exit. */
RDMA_API void rdma_release_hold(rdma_hold_t *hold);

/** Gives the collective that was queued last a digest of its array's type and shape. Local.
 *
 *  rdma_broadcast() and rdma_allgather() know only a number of bytes. With keys, a fence is also
 *  #RDMA_ERR_MISMATCH if the processes mean different things by them. The keys must be equal, and a
 *  collective that was given none has the key 0.
 *
 *  @retval RDMA_ERR_ARGUMENT  No collective is queued. */
RDMA_API rdma_status_t rdma_set_collective_key(rdma_t *ctx, uint64_t key);

/** Compares what the processes mean by a plan that they are about to create. Collective.
 *
 *  A constructor knows only sizes and the library's few types. @p text says the rest in the
 *  binding's words, and is compared like the `type` of an rdma_array_t. In error messages, the call
 *  has the name rdma_halo_create().
 *
 *  @retval RDMA_ERR_MISMATCH  Two processes pass different texts. */
RDMA_API rdma_status_t rdma_halo_compare(rdma_t *ctx, const char *text);

/** A position in a global region, and how a peer's region compares with the caller's. */
typedef struct {
    size_t offset;    /**< The offset of the address in the caller's region. */
    size_t size;      /**< The size of the caller's region. */
    size_t peer_size; /**< The size of the peer's region. */
    /** Below this offset, an element has the same indices on both processes. It is `SIZE_MAX`
     *  unless both have stated shapes and their leading extents differ. */
    size_t alike;
    int rank; /**< What the caller stated in its rdma_array_t, or 0. */
} rdma_remote_t;

/** Describes the memory that @p addr names as the remote side of a transfer with @p pid. Local;
 *  O(log regions).
 *
 *  It calls no error handler: where it fails, the transfer fails too and says why. */
RDMA_API rdma_status_t rdma_find_remote(rdma_t *ctx, const void *addr, int pid,
                                        rdma_remote_t *remote);

/** Finds the latest global region that contains @p addr, as a transfer would. Local;
 *  O(log regions). It calls no error handler.
 *
 *  @retval RDMA_ERR_UNREGISTERED  There is none.
 *  @retval RDMA_ERR_ARGUMENT      A pointer is NULL, or the context takes no transfers. */
RDMA_API rdma_status_t rdma_find_slot(rdma_t *ctx, const void *addr, rdma_slot_t *slot,
                                      size_t *offset);

/** The bytes that `data[index]` must have in the plan's next exchange. Local; constant time.
 *
 *  It is 0 for an array that the plan does not use or does not have, and for a NULL plan. It
 *  changes in rdma_halo_set_lists(), and means nothing for a line plan. */
RDMA_API size_t rdma_halo_array_size(const rdma_halo_t *halo, int index);

/** @}
 *  @name Temporaries
 *  @{ */

/** 1 if the bytes are host memory in no region, and so may be a temporary; else 0. Local.
 *
 *  It is also 0 while the context takes no transfers, which the transfer itself then reports. */
RDMA_API int rdma_needs_capture(rdma_t *ctx, const void *src, size_t size);

/** 1 if @p addr is device memory, which the host must not read; else 0. Local.
 *
 *  @p ctx may be NULL. With a context, it is also 0 while that takes no transfers. */
RDMA_API int rdma_is_device(rdma_t *ctx, const void *addr);

/** Gives @p size bytes of host memory that last until a fence succeeds, or until rdma_discard().
 *
 *  A source that is copied or packed here needs no buffer of the caller's until the fence. The
 *  bytes are aligned as `malloc`'s are, and are not zeroed. */
RDMA_API rdma_status_t rdma_scratch(rdma_t *ctx, size_t size, void **buffer);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
