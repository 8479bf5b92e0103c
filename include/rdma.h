/** @file
 *  One-sided communication in supersteps, on MPI.
 *
 *  Register memory, queue puts and gets, and end the superstep with rdma_fence(). A superstep has
 *  one result, whatever the MPI, the transport and the sizes:
 *
 *  1. Between fences, transfers change no byte of the caller's memory.
 *  2. In the fence, every source is read before anything is written.
 *  3. Each process's memory is then written in a fixed order: its own gets in call order, then
 *     incoming puts, accumulates and atomics by ascending pid, each pid's in call order. The last
 *     write wins.
 *  4. Last come the results of its own atomics and collectives, in call order.
 *
 *  A refused call changes nothing, leaves the context usable and goes to the error handler. Every
 *  process gets the same status from a refused collective call: #RDMA_ERR_MISMATCH if the processes
 *  were in different calls or named different slots, else the status of the lowest pid that failed.
 *
 *  Some errors are final: #RDMA_ERR_TIMEOUT, #RDMA_ERR_INTERRUPTED, #RDMA_ERR_MPI, #RDMA_ERR_DEVICE
 *  while data moves, and the #RDMA_ERR_MISMATCH that ends a deadlock. After one, every call on the
 *  context fails at once, and a late peer may still read or write the memory of the transfers that
 *  were under way.
 *
 *  One thread at a time may use a context; two at once end the job. Threads queue transfers
 *  together through rdma_thread_queue(). Different contexts may be used concurrently when MPI gives
 *  `MPI_THREAD_MULTIPLE`.
 */
#ifndef LIBRDMA_RDMA_H
#define LIBRDMA_RDMA_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define RDMA_API __attribute__((visibility("default")))
#else
#define RDMA_API
#endif

#define RDMA_VERSION_MAJOR 0
#define RDMA_VERSION_MINOR 1
#define RDMA_VERSION_PATCH 0

/** A put's source in host memory of at most this many bytes is captured: the call copies it, and
 *  the caller may then change it. */
#define RDMA_INLINE_MAX 64

/** The most dimensions of a strided transfer or a grid. */
#define RDMA_MAX_DIMS 6

/** The most bytes in the name of a region or a plan. */
#define RDMA_NAME_MAX 63

/** A group of processes with its regions and its queue. Contexts are independent. */
typedef struct rdma_context rdma_t;

/** Names a region. Never 0. A global slot has the same value on every process. */
typedef uint64_t rdma_slot_t;

typedef enum {
    RDMA_SUCCESS = 0,
    RDMA_ERR_ARGUMENT,     /**< An argument or a setting is invalid. */
    RDMA_ERR_PID,          /**< No process has this pid. */
    RDMA_ERR_UNREGISTERED, /**< The address or slot names no suitable region. */
    RDMA_ERR_RANGE,        /**< The bytes pass the end of a region. */
    RDMA_ERR_BUSY,         /**< Queued transfers or an open fence prevent the call. */
    RDMA_ERR_MISMATCH,     /**< The processes disagree. Final if they are deadlocked. */
    RDMA_ERR_NO_MEMORY,    /**< An allocation failed. */
    RDMA_ERR_LIMIT,        /**< A documented limit was exceeded. */
    RDMA_ERR_TIMEOUT,      /**< A wait took longer than `RDMA_TIMEOUT`. Final. */
    RDMA_ERR_MPI,          /**< MPI failed. Final. */
    RDMA_ERR_DEVICE,       /**< A device failed. */
    RDMA_ERR_UNSUPPORTED,  /**< This build or this MPI cannot do it. */
    RDMA_ERR_INTERRUPTED   /**< A hook ended a wait; see rdma_set_interrupt_hook(). Final. */
} rdma_status_t;

typedef enum { RDMA_HOST = 0, RDMA_DEVICE } rdma_memory_t;

/** The type of the numbers in an array, where the library has to compute with them. */
typedef enum {
    RDMA_TYPE_DOUBLE = 0,
    RDMA_TYPE_FLOAT,
    RDMA_TYPE_INT32,
    RDMA_TYPE_INT64,
    RDMA_TYPE_BYTE, /**< Opaque bytes, not numbers. */
    RDMA_TYPE_INT8,
    RDMA_TYPE_INT16,
    RDMA_TYPE_UINT8,
    RDMA_TYPE_UINT16,
    RDMA_TYPE_UINT32,
    RDMA_TYPE_UINT64,
    RDMA_TYPE_COMPLEX_FLOAT, /**< The real part, then the imaginary part. */
    RDMA_TYPE_COMPLEX_DOUBLE
} rdma_type_t;

/** Integers wrap, -0 is less than +0, and any NaN gives the one quiet NaN. */
typedef enum {
    RDMA_OP_COPY = 0,
    RDMA_OP_SUM,     /**< For all numbers. */
    RDMA_OP_PRODUCT, /**< For all numbers. Complex: (ac - bd, ad + bc), each step rounded. */
    RDMA_OP_MIN,     /**< For integers and reals. */
    RDMA_OP_MAX,     /**< For integers and reals. */
    RDMA_OP_AND,     /**< Bitwise, for integers and bytes, as are the next two. */
    RDMA_OP_OR,
    RDMA_OP_XOR
} rdma_op_t;

/** @name Contexts
 *  @{ */

/** Creates a context on a duplicate of @p comm, and reads the settings. Collective.
 *
 *  Initialises MPI if nobody has, unless @p comm comes from an MPI session. From then on, a clean
 *  exit closes any context that is left and finalises MPI, and an exit status other than 0 ends the
 *  job. On failure `*ctx` is NULL and `rdma_last_error(NULL)` has the message.
 *
 *  MPICH stops buffering `stdout` when it starts, which mixes the lines of different processes.
 *  Where this call starts MPICH, it makes `stdout` line buffered, so flush after a prompt.
 *
 *  @retval RDMA_ERR_ARGUMENT     A setting is invalid, or @p comm is null or an intercommunicator.
 *  @retval RDMA_ERR_MISMATCH     A setting that must agree differs between processes.
 *  @retval RDMA_ERR_UNSUPPORTED  `RDMA_TRANSPORT=rma`, and this MPI's windows do not work. */
RDMA_API rdma_status_t rdma_init(MPI_Comm comm, rdma_t **ctx);

/** Discards queued transfers and releases the context, its slots and its allocations. Collective.
 *
 *  After a final error it waits for nobody and returns that error; the context is not released.
 *
 *  @retval RDMA_ERR_BUSY  A split fence or a halo exchange is in flight. */
RDMA_API rdma_status_t rdma_finalize(rdma_t *ctx);

/** The caller's pid, which is its rank in the communicator; -1 if @p ctx is NULL. */
RDMA_API int rdma_pid(const rdma_t *ctx);

/** The number of processes; -1 if @p ctx is NULL. */
RDMA_API int rdma_nprocs(const rdma_t *ctx);

/** How a large transfer reaches @p pid: "self", "shm", "rma" or "msg".
 *
 *  Under `auto`, a pid on another node is "msg" until a fence has timed windows and found them
 *  faster. NULL for a bad pid or a failed context. */
RDMA_API const char *rdma_transport_name(const rdma_t *ctx, int pid);

/** The version of the library that is running, as "major.minor.patch". */
RDMA_API const char *rdma_version(void);

/** Is called with each fact of rdma_describe(). The strings last until it returns. */
typedef void (*rdma_fact_visitor_t)(const char *group, const char *name, const char *value,
                                    void *data);

/** Calls @p visit with each fact that a log or a bug report needs, group by group. Local.
 *
 *  With a NULL @p ctx, the facts are about this build, its MPI and the settings in the environment.
 *  With a context, they tell how it reaches each kind of peer and why, and @p visit makes no call
 *  on it. A value is "" where its fact does not apply. The text is for people, and later versions
 *  may change it and add facts.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p visit is NULL. Or @p ctx is NULL and a setting is invalid: its
 *                             fact says why, and no error is reported. */
RDMA_API rdma_status_t rdma_describe(rdma_t *ctx, rdma_fact_visitor_t visit, void *data);

/** @}
 *  @name Regions
 *  @{ */

/** Associates one region of each process, for use at once. Collective, but not a fence.
 *
 *  Sizes may differ, and `(NULL, 0)` takes part with nothing. Regions may have any alignment
 *  and may overlap. Keep the memory allocated until it is deregistered. @p slot may be NULL.
 *
 *  @retval RDMA_ERR_LIMIT  @p size is 2^48 or more. */
RDMA_API rdma_status_t rdma_register_global(rdma_t *ctx, void *addr, size_t size,
                                            rdma_slot_t *slot);

/** Adds a bounds check to transfers whose local side starts in this region. Local and optional.
 *
 *  Where regions overlap, the latest decides: if that is a global one, there is no check. */
RDMA_API rdma_status_t rdma_register_local(rdma_t *ctx, void *addr, size_t size, rdma_slot_t *slot);

/** rdma_register_global() with the kind of memory stated by the caller, not detected.
 *
 *  With #RDMA_HOST no device driver is asked, and the library reads and writes the bytes from the
 *  host, even if they are managed memory.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p kind is #RDMA_DEVICE, and no back end knows the address. */
RDMA_API rdma_status_t rdma_register_global_as(rdma_t *ctx, void *addr, size_t size,
                                               rdma_memory_t kind, rdma_slot_t *slot);

/** rdma_register_local() that states the kind of memory, as rdma_register_global_as() does. */
RDMA_API rdma_status_t rdma_register_local_as(rdma_t *ctx, void *addr, size_t size,
                                              rdma_memory_t kind, rdma_slot_t *slot);

/** Deregisters a region. Collective for a global slot, even a stale one; else local.
 *
 *  @retval RDMA_ERR_UNREGISTERED  @p slot is stale or another context's.
 *  @retval RDMA_ERR_BUSY          Any process has queued a transfer that names @p slot, or the
 *                                 caller has queued one that uses its bytes.
 *  @retval RDMA_ERR_ARGUMENT      @p slot came from rdma_alloc(): use rdma_free(). */
RDMA_API rdma_status_t rdma_deregister(rdma_t *ctx, rdma_slot_t slot);

/** Finds the latest region, global or local, that contains @p addr. Local; O(log regions).
 *
 *  @p slot and @p offset may be NULL. If both are, a miss does not go to the error handler.
 *
 *  @retval RDMA_ERR_UNREGISTERED  There is none. */
RDMA_API rdma_status_t rdma_find(const rdma_t *ctx, const void *addr, rdma_slot_t *slot,
                                 size_t *offset);

/** Allocates a zeroed, 64-byte-aligned global region. Collective; sizes may differ.
 *
 *  Peers on the node map it where they can, which makes a large transfer one `memcpy`. Size 0 gives
 *  a unique address. @p slot may be NULL. The memory ends with the context, or with MPI.
 *
 *  No other block starts less than the largest of the processes' sizes after @p addr, or less than
 *  twice @p size plus 64 KiB if that is smaller. To reach bytes of a peer's block beyond the end of
 *  the caller's, use the `_at` calls.
 *
 *  @retval RDMA_ERR_UNSUPPORTED  @p kind is #RDMA_DEVICE and there is no device back end. */
RDMA_API rdma_status_t rdma_alloc(rdma_t *ctx, size_t size, rdma_memory_t kind, void **addr,
                                  rdma_slot_t *slot);

/** Releases memory from rdma_alloc(), and its slot. Collective. Does nothing if all pass NULL.
 *
 *  @retval RDMA_ERR_BUSY  As for rdma_deregister(), or another slot overlaps the block. */
RDMA_API rdma_status_t rdma_free(rdma_t *ctx, void *addr);

/** Gives a region a name, which this process's messages and trace then use. Local.
 *
 *  The name is copied. NULL or "" removes it.
 *
 *  @retval RDMA_ERR_UNREGISTERED  @p slot is stale or another context's.
 *  @retval RDMA_ERR_LIMIT         @p name is longer than #RDMA_NAME_MAX bytes. */
RDMA_API rdma_status_t rdma_set_region_name(rdma_t *ctx, rdma_slot_t slot, const char *name);

/** @}
 *  @name Transfers
 *  All are local, and take effect in the next fence. Size 0 does nothing. The local side may be any
 *  memory, and must stay allocated until that fence returns.
 *  @{ */

/** Queues a copy of @p size bytes from @p src to process @p pid.
 *
 *  @p dst points into one of the caller's global regions (the latest, where they overlap) and names
 *  the same offset in @p pid's. Leave the source unchanged until the next fence returns, unless it
 *  is host memory of at most #RDMA_INLINE_MAX bytes. O(log regions).
 *
 *  @retval RDMA_ERR_PID           @p pid is not in 0 to rdma_nprocs() - 1.
 *  @retval RDMA_ERR_UNREGISTERED  @p dst is in no global region.
 *  @retval RDMA_ERR_RANGE         The bytes pass the end of @p pid's region, or of the local region
 *                                 in which @p src lies. */
RDMA_API rdma_status_t rdma_put(rdma_t *ctx, const void *src, int pid, void *dst, size_t size);

/** Queues a copy of @p size bytes from process @p pid to @p dst.
 *
 *  @p src names the remote bytes as `dst` does in rdma_put(), with the same errors. */
RDMA_API rdma_status_t rdma_get(rdma_t *ctx, int pid, const void *src, void *dst, size_t size);

/** rdma_put() to an offset in @p pid's region of a global slot. O(1). */
RDMA_API rdma_status_t rdma_put_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                   size_t offset, size_t size);

/** rdma_get() from an offset in @p pid's region of a global slot. O(1). */
RDMA_API rdma_status_t rdma_get_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset, void *dst,
                                   size_t size);

/** rdma_put() that captures a host source of any size, which may be changed when it returns.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p src is device memory. */
RDMA_API rdma_status_t rdma_put_copy(rdma_t *ctx, const void *src, int pid, void *dst, size_t size);

/** rdma_put_at() that captures a host source of any size. */
RDMA_API rdma_status_t rdma_put_copy_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                        size_t offset, size_t size);

/** One dimension of a strided transfer. A stride is in bytes, and may be negative or 0. */
typedef struct {
    size_t count;
    ptrdiff_t src_stride;
    ptrdiff_t dst_stride;
} rdma_dim_t;

/** Queues an rdma_put() of @p size bytes for every index in @p ndims dimensions, as one record.
 *
 *  The block at (i, j, ...) goes from `src + i * dims[0].src_stride + j * dims[1].src_stride + ...`
 *  to the same sum over `dst_stride` from @p dst. The blocks count as puts in that order, with i
 *  the fastest. All must lie in the region that @p dst names. The call copies @p dims, and captures
 *  a host source of at most #RDMA_INLINE_MAX bytes in all. A count of 0 does nothing.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p ndims is not in 0 to #RDMA_MAX_DIMS.
 *  @retval RDMA_ERR_RANGE     A block lies outside the region.
 *  @retval RDMA_ERR_LIMIT     The blocks add up to 2^48 bytes or more. */
RDMA_API rdma_status_t rdma_put_strided(rdma_t *ctx, const void *src, int pid, void *dst,
                                        size_t size, int ndims, const rdma_dim_t *dims);

/** The same for rdma_get(). */
RDMA_API rdma_status_t rdma_get_strided(rdma_t *ctx, int pid, const void *src, void *dst,
                                        size_t size, int ndims, const rdma_dim_t *dims);

/** rdma_put_strided() whose first block is at an offset in @p pid's region of a global slot. */
RDMA_API rdma_status_t rdma_put_strided_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                           size_t offset, size_t size, int ndims,
                                           const rdma_dim_t *dims);

/** rdma_get_strided() whose first block is at an offset in @p pid's region of a global slot. */
RDMA_API rdma_status_t rdma_get_strided_at(rdma_t *ctx, int pid, rdma_slot_t slot, size_t offset,
                                           void *dst, size_t size, int ndims,
                                           const rdma_dim_t *dims);

/** Queues `dst[i] = op(dst[i], src[i])` on process @p pid for @p count numbers of @p type.
 *
 *  It takes its turn among the puts, so a floating sum has the same bits on every run. Sources,
 *  destinations and errors are as for rdma_put(); neither side need be aligned.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p op does not suit @p type. */
RDMA_API rdma_status_t rdma_accumulate(rdma_t *ctx, const void *src, int pid, void *dst,
                                       size_t count, rdma_type_t type, rdma_op_t op);

/** rdma_accumulate() at an offset, in bytes, in @p pid's region of a global slot. */
RDMA_API rdma_status_t rdma_accumulate_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                          size_t offset, size_t count, rdma_type_t type,
                                          rdma_op_t op);

/** Queues an rdma_accumulate() of @p count numbers for every index in @p ndims dimensions.
 *
 *  The blocks lie as in rdma_put_strided(), with strides in bytes, and count as accumulates in that
 *  order. So a `dst_stride` of 0 folds many blocks into one. */
RDMA_API rdma_status_t rdma_accumulate_strided(rdma_t *ctx, const void *src, int pid, void *dst,
                                               size_t count, int ndims, const rdma_dim_t *dims,
                                               rdma_type_t type, rdma_op_t op);

/** rdma_accumulate_strided() whose first block is at an offset in @p pid's region of a slot. */
RDMA_API rdma_status_t rdma_accumulate_strided_at(rdma_t *ctx, const void *src, int pid,
                                                  rdma_slot_t slot, size_t offset, size_t count,
                                                  int ndims, const rdma_dim_t *dims,
                                                  rdma_type_t type, rdma_op_t op);

/** Drops all that the caller has queued, in its thread queues too, and keeps the inbox.
 *
 *  Use it to go on after a refused fence, or after an error that has freed a queued buffer.
 *
 *  @retval RDMA_ERR_BUSY  A split fence is open, or a peer fence is unfinished. */
RDMA_API rdma_status_t rdma_discard(rdma_t *ctx);

/** @}
 *  @name Atomics
 *  An atomic acts on one number at its turn among the puts, and its result is what was there just
 *  before. So of many that claim one word, the first in order of pid and call wins, on every run.
 *  Operands are sources as for rdma_put(), `dst` and the errors are as there too, and `old` may be
 *  NULL. Every kind of fence carries atomics.
 *  @{ */

/** Queues `*old = *dst, *dst = op(*dst, *src)` on process @p pid. #RDMA_OP_COPY swaps.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p op does not suit @p type. */
RDMA_API rdma_status_t rdma_fetch_op(rdma_t *ctx, const void *src, int pid, void *dst, void *old,
                                     rdma_type_t type, rdma_op_t op);

/** rdma_fetch_op() at an offset, in bytes, in @p pid's region of a global slot. */
RDMA_API rdma_status_t rdma_fetch_op_at(rdma_t *ctx, const void *src, int pid, rdma_slot_t slot,
                                        size_t offset, void *old, rdma_type_t type, rdma_op_t op);

/** Queues `*old = *dst`, and `*dst = *desired` if those @p size bytes equal @p expected's.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p size is not in 1 to 16. */
RDMA_API rdma_status_t rdma_compare_swap(rdma_t *ctx, const void *expected, const void *desired,
                                         int pid, void *dst, void *old, size_t size);

/** rdma_compare_swap() at an offset, in bytes, in @p pid's region of a global slot. */
RDMA_API rdma_status_t rdma_compare_swap_at(rdma_t *ctx, const void *expected, const void *desired,
                                            int pid, rdma_slot_t slot, size_t offset, void *old,
                                            size_t size);

/** @}
 *  @name Indexed transfers
 *  Each means a loop of single calls over i, with element i of the local array, and is
 *  faster. The indices, the pids and the source must be host memory, and the call copies
 *  them. One bad entry refuses the whole call, and the message gives its position.
 *  @{ */

/** A list of elements of a global region. A region holds its whole elements only. */
typedef struct {
    rdma_slot_t slot;
    size_t count;
    const int64_t *indices; /**< In elements. */
    /** The process in whose region each index counts. If this is NULL, the indices count through
     *  the regions of all processes, laid end to end by pid. */
    const int *pids;
    uint64_t reserved[4]; /**< Must be zero. */
} rdma_indices_t;

/** Queues a put of element i of @p src to element i of the list.
 *
 *  @retval RDMA_ERR_PID       An entry of `pids` is not in 0 to rdma_nprocs() - 1.
 *  @retval RDMA_ERR_RANGE     An index is negative, or past the end.
 *  @retval RDMA_ERR_ARGUMENT  An array that the call copies is device memory. */
RDMA_API rdma_status_t rdma_put_indexed(rdma_t *ctx, const void *src, const rdma_indices_t *dst,
                                        size_t elem_size);

/** Queues a get of element i of the list to element i of @p dst, which may be device memory. */
RDMA_API rdma_status_t rdma_get_indexed(rdma_t *ctx, const rdma_indices_t *src, void *dst,
                                        size_t elem_size);

/** Queues an accumulate of number i of @p src to element i of the list.
 *
 *  @p nvalues is the list's `count`, or 1 if one number serves for all. */
RDMA_API rdma_status_t rdma_accumulate_indexed(rdma_t *ctx, const void *src, size_t nvalues,
                                               const rdma_indices_t *dst, rdma_type_t type,
                                               rdma_op_t op);

/** The same for rdma_fetch_op(). @p old has `count` numbers, and may be device memory or NULL. */
RDMA_API rdma_status_t rdma_fetch_op_indexed(rdma_t *ctx, const void *src, size_t nvalues,
                                             const rdma_indices_t *dst, void *old, rdma_type_t type,
                                             rdma_op_t op);

/** @}
 *  @name Collectives
 *  These are local calls that queue, as rdma_get() does, and complete in the next global fence. A
 *  peer fence captures their sources and leaves them queued. Sources are as for rdma_put(). Sources
 *  and results may be host or device memory, may overlap, and need no registration.
 *
 *  All processes queue the same collectives in the same order, with the same count or size, type,
 *  operation and root. Otherwise the fence is #RDMA_ERR_MISMATCH, and says what differs. One with a
 *  count of 0 is matched too, but touches no memory.
 *  @{ */

/** Queues a reduction of @p count numbers over all processes, whose result all get.
 *
 *  It folds pids 0 and 1, 2 and 3, and so on, and then those results in pairs until one is left. An
 *  odd one out moves up unchanged, and the lower pid is the left operand. So the bits depend only
 *  on the numbers and on how many processes there are.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p op is #RDMA_OP_COPY, or does not suit @p type. */
RDMA_API rdma_status_t rdma_allreduce(rdma_t *ctx, const void *src, void *dst, size_t count,
                                      rdma_type_t type, rdma_op_t op);

/** rdma_allreduce() that gives each process the fold of the lower pids only.
 *
 *  Pid 0 gets the operation's identity: 0, 1, the type's largest or least value (infinite for
 *  reals), or all bits set. */
RDMA_API rdma_status_t rdma_exscan(rdma_t *ctx, const void *src, void *dst, size_t count,
                                   rdma_type_t type, rdma_op_t op);

/** Queues a copy of @p size bytes from @p root's @p src to everybody's @p dst.
 *
 *  No other process's @p src is read, so those may be NULL. */
RDMA_API rdma_status_t rdma_broadcast(rdma_t *ctx, const void *src, void *dst, size_t size,
                                      int root);

/** Queues a copy of each process's @p size bytes to everybody's @p dst, in order of pid. */
RDMA_API rdma_status_t rdma_allgather(rdma_t *ctx, const void *src, void *dst, size_t size);

/** @}
 *  @name Exact sums
 *  An exact sum of up to 2^62 doubles is rounded only once, to nearest with ties to even. So its
 *  bits do not depend on the order of the terms, or on how processes and threads share them.
 *
 *  An exact zero is +0. Infinities of one sign give that infinity. A NaN, or infinities of both
 *  signs, give the one quiet NaN. The calls that take no context are local, read their arrays at
 *  once, may run on any threads, and report errors to `rdma_last_error(NULL)`.
 *  @{ */

/** A sum under way, in host memory. All zeros is the sum 0. Equal sums may differ in their bytes.
 */
typedef struct {
    int64_t opaque[80];
} rdma_exact_t;

/** Adds @p count terms. A device array is summed there, after the work that is queued on it. */
RDMA_API rdma_status_t rdma_exact_add(rdma_exact_t *sum, const double *x, size_t count);

/** Adds the terms `x[i] * y[i]`. Each is rounded to a double first, and so may overflow. */
RDMA_API rdma_status_t rdma_exact_dot(rdma_exact_t *sum, const double *x, const double *y,
                                      size_t count);

/** Adds the terms of another sum, such as another thread's. A sum that is NULL or was never zeroed
 *  is reported, and nothing changes. */
RDMA_API void rdma_exact_merge(rdma_exact_t *sum, const rdma_exact_t *other);

/** The sum, rounded to a double. One that is NULL or was never zeroed is reported, and is NaN. */
RDMA_API double rdma_exact_value(const rdma_exact_t *sum);

/** Queues a collective that merges each of @p count sums over all processes, and rounds it.
 *
 *  The call copies @p sums. Otherwise it is as rdma_allreduce(). */
RDMA_API rdma_status_t rdma_allreduce_exact(rdma_t *ctx, const rdma_exact_t *sums, double *results,
                                            size_t count);

/** @}
 *  @name Threads
 *  @{ */

/** Gives a handle through which one thread queues transfers while others do so too. Local.
 *
 *  A thread queue takes puts, gets, accumulates, atomics, indexed transfers and sends, in place of
 *  its context. It also takes rdma_pid(), rdma_nprocs() and rdma_last_error(), which gives its own
 *  message. Any other call on it is #RDMA_ERR_ARGUMENT. The same @p index gives the same queue,
 *  which ends with its context.
 *
 *  The context's fences carry all its queues. The process's call order is the context's own calls,
 *  then those of queue 0, those of queue 1, and so on.
 *
 *  A queue takes one thread at a time. This call, and calls on different queues, may run together,
 *  and beside the context's transfers, collectives, rdma_inbox() and halo exchanges. They may not
 *  run beside any other call on the context, such as a fence. `MPI_THREAD_FUNNELED` is enough. The
 *  context's error handler runs on the failing thread, for one thread at a time, and must return.
 *
 *  @retval RDMA_ERR_ARGUMENT  @p index is not in 0 to 1023. */
RDMA_API rdma_status_t rdma_thread_queue(rdma_t *ctx, int index, rdma_t **queue);

/** @}
 *  @name Messages
 *  For data whose amount the receiver does not know.
 *  @{ */

typedef struct {
    const void *data; /**< Host memory, aligned to 16 bytes. */
    size_t size;
    int pid; /**< The sender. */
    int tag; /**< What the sender gave; 0 for rdma_send(). */
} rdma_message_t;

/** Captures @p size bytes of host memory for @p pid's inbox. Local; size 0 sends nothing.
 *
 *  @retval RDMA_ERR_LIMIT  @p size is 2^48 or more. */
RDMA_API rdma_status_t rdma_send(rdma_t *ctx, const void *src, int pid, size_t size);

/** rdma_send() with a tag, which may be any number. It has no effect on the order. */
RDMA_API rdma_status_t rdma_send_tagged(rdma_t *ctx, const void *src, int pid, size_t size,
                                        int tag);

/** Queues a message for the caller to fill in place, and gives its @p size bytes in `*data`.
 *
 *  They are aligned to 16 bytes and not zeroed. The caller writes all of them at any time before
 *  the next fence begins. They last until a fence succeeds, or until rdma_discard(). With size 0,
 *  or after an error, `*data` is NULL. */
RDMA_API rdma_status_t rdma_send_in_place(rdma_t *ctx, void **data, int pid, size_t size, int tag);

/** Lists the messages that the last fence brought, by ascending pid and then call order. Local.
 *
 *  The list and the bytes stay until the next fence of any kind succeeds, and may be the source
 *  of a transfer in it. */
RDMA_API rdma_status_t rdma_inbox(const rdma_t *ctx, const rdma_message_t **messages,
                                  size_t *count);

/** @}
 *  @name Fences
 *  @{ */

/** Ends the superstep. Collective.
 *
 *  On return, all transfers to and from the caller's memory are complete. A refused fence has
 *  written nothing and keeps the queue, so it can be called again. With h bytes sent or received,
 *  it costs g h + L, where g is the time per byte and L the time of an empty fence. */
RDMA_API rdma_status_t rdma_fence(rdma_t *ctx);

/** Enters the fence without waiting. Collective; matches rdma_fence() on other processes.
 *
 *  Until rdma_fence_end(), the caller may read sources and call MPI, but writes no source and
 *  touches no destination. Transfers, fences, registration and rdma_finalize() are #RDMA_ERR_BUSY.
 *  The fence makes progress whenever the thread waits in the library, and with
 *  `RDMA_PROGRESS=thread` at all times. But one with atomics ends for nobody until all have called
 *  rdma_fence_end(). If any process refuses the fence, that call returns the error. */
RDMA_API rdma_status_t rdma_fence_begin(rdma_t *ctx);

/** Makes progress on the open fence without waiting.
 *
 *  Sets `*ready` once every process is known to have entered the fence, which may need the
 *  others to call this or rdma_fence_end() too. Only rdma_fence_end() makes destinations valid. */
RDMA_API rdma_status_t rdma_fence_test(rdma_t *ctx, int *ready);

/** Completes the open fence and returns its status. May wait until the others call it too. */
RDMA_API rdma_status_t rdma_fence_end(rdma_t *ctx);

/** Ends the superstep among the caller and @p count @p pids, each of which lists the caller too.
 *
 *  It waits only for them and for those that they list, or one list further if the caller has
 *  queued atomics. The nth peer fence in which a process lists
 *  a peer matches the nth in which that peer lists it, never a global fence; lists that are not
 *  mutual are a deadlock. Duplicates, the caller, `MPI_PROC_NULL` and an empty list are allowed.
 *  Errors are local.
 *
 *  @retval RDMA_ERR_BUSY       A transfer is queued for a pid that is not listed.
 *  @retval RDMA_ERR_NO_MEMORY  Nothing was written, and the peers wait. Call it again with the same
 *                              pids; until then, transfers and other fences may be #RDMA_ERR_BUSY.
 */
RDMA_API rdma_status_t rdma_fence_peers(rdma_t *ctx, const int *pids, int count);

/** Enters rdma_fence_peers() without waiting. A peer may use either form.
 *
 *  rdma_fence_test() and rdma_fence_end() then apply, with the peers in place of all processes, and
 *  the caller keeps to the rules of rdma_fence_begin(). A peer that has queued atomics for the
 *  caller waits until the caller is in rdma_fence_end().
 *
 *  If this call is refused, no fence is open. If rdma_fence_end() gives #RDMA_ERR_NO_MEMORY, call
 *  either form again with the same pids. */
RDMA_API rdma_status_t rdma_fence_peers_begin(rdma_t *ctx, const int *pids, int count);

/** @}
 *  @name Statistics
 *  Each process counts for itself, from rdma_init() under `RDMA_STATS=1` and else from
 *  rdma_stats_start().
 *  @{ */

/** Later versions add to the end. The four counters from #RDMA_STAT_DIRECT to
 *  #RDMA_STAT_MPI_MESSAGE count a transfer at the process that it writes to, and a halo's bytes at
 *  their sender. Each byte is in one of them. Those from #RDMA_STAT_DEVICE_IPC to
 *  #RDMA_STAT_HOST_PACKED count parts of the four again. */
typedef enum {
    RDMA_STAT_SUPERSTEPS = 0, /**< Fences of any kind that succeeded. */
    RDMA_STAT_SENT,           /**< Bytes that they took from here to other processes. */
    RDMA_STAT_RECEIVED,       /**< Bytes that they brought from other processes. */
    RDMA_STAT_H_SUM,          /**< The larger of those two in each superstep, summed. */
    RDMA_STAT_H_MAX,          /**< The largest in any superstep. */
    RDMA_STAT_EXCHANGES,      /**< Halo exchanges. */
    RDMA_STAT_DIRECT,         /**< Bytes copied once, within a node. */
    RDMA_STAT_STAGED,         /**< Bytes that went through a buffer of the library's. */
    RDMA_STAT_WINDOW,         /**< Bytes moved by `MPI_Put` and `MPI_Get`. */
    RDMA_STAT_MPI_MESSAGE,    /**< Bytes moved by MPI's messages. */
    RDMA_STAT_WAIT_NS,        /**< Nanoseconds waited for others to reach fences and exchanges. */
    RDMA_STAT_SLOWEST_PID,    /**< The pid that was waited for longest, or -1 if unknown. */
    RDMA_STAT_SLOWEST_NS,     /**< Nanoseconds waited for that pid. */
    RDMA_STAT_CHECK_ERRORS,   /**< Errors that `RDMA_CHECK` has found. */
    RDMA_STAT_CHECK_WARNINGS, /**< Its warnings. */
    RDMA_STAT_COLLECTIVES,    /**< Collectives that fences have completed. */
    RDMA_STAT_ATOMICS,        /**< Atomics whose results fences have brought. */
    RDMA_STAT_DEVICE_IPC,     /**< Direct bytes that went to another process's device by IPC. */
    RDMA_STAT_DEVICE_MPI,     /**< Bytes of messages for which MPI had a device pointer. */
    RDMA_STAT_BOUNCED,        /**< Staged bytes of device memory that passed through the host. */
    RDMA_STAT_HOST_PACKED,    /**< Bounced bytes of plans whose kernels did not load. */
    RDMA_STAT_KERNELS /**< Kernels that the library has launched in this process, in any context. */
} rdma_stat_t;

/** Sets the counters to zero and counts from here on. Local. */
RDMA_API rdma_status_t rdma_stats_start(rdma_t *ctx);

/** Reads one counter. Local; allowed inside a split fence and after a final error.
 *
 *  @retval RDMA_ERR_ARGUMENT     The context is not counting.
 *  @retval RDMA_ERR_UNSUPPORTED  The library that is running does not know @p stat. */
RDMA_API rdma_status_t rdma_stats_get(const rdma_t *ctx, rdma_stat_t stat, int64_t *value);

/** @}
 *  @name Errors
 *  @{ */

/** A constant description of @p status. */
RDMA_API const char *rdma_strerror(rdma_status_t status);

/** The message of the context's latest error, or "". Valid until its next error.
 *
 *  With NULL, the message of this thread's latest error that had no context, as in rdma_init(). */
RDMA_API const char *rdma_last_error(const rdma_t *ctx);

/** Is called with each error, before the failing call returns. @p message is one line without its
 *  newline. A handler makes no call on the context that failed. */
typedef void (*rdma_error_handler_t)(rdma_status_t status, const char *message, void *data);

/** Replaces what `RDMA_ON_ERROR` chose for this context; NULL goes back to that. Local.
 *
 *  A handler that does nothing silences the library. */
RDMA_API rdma_status_t rdma_set_error_handler(rdma_t *ctx, rdma_error_handler_t handler,
                                              void *data);

/** rdma_init() whose context has this handler from the start, for this call's errors too. */
RDMA_API rdma_status_t rdma_init_with_handler(MPI_Comm comm, rdma_error_handler_t handler,
                                              void *data, rdma_t **ctx);

/** Reports an error of a binding, or of another layer on top, as the library reports its own.
 *
 *  The context, which may be NULL, stays usable whatever the status. Returns @p status.
 *  <rdma_binding.h> has more calls for such layers. */
RDMA_API rdma_status_t rdma_report_error(rdma_t *ctx, rdma_status_t status, const char *call,
                                         const char *cause);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
