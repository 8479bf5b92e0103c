/** @file
 *  BSPlib, as Hill et al. defined it in 1998, on librdma. Build with `bspcc`; run with `bsprun`.
 *
 *  No call returns an error: a misuse prints its cause and ends the whole job with status 1. Only
 *  bsp_init(), bsp_begin(), bsp_nprocs() and bsp_abort() may be called outside the SPMD part. One
 *  thread at a time may call. This header is C89 and C++98.
 */
#ifndef LIBRDMA_BSP_H
#define LIBRDMA_BSP_H

/* Programs written for other implementations rely on these. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define RDMA_BSP_API __attribute__((__visibility__("default")))
#define RDMA_BSP_ABORTS __attribute__((__noreturn__, __format__(__printf__, 1, 2)))
#else
#define RDMA_BSP_API
#define RDMA_BSP_ABORTS
#endif

typedef int bsp_pid_t;    /**< Names a process. */
typedef int bsp_nprocs_t; /**< Counts processes or messages. */
typedef int bsp_size_t;   /**< Counts bytes. */

/** @name The SPMD part
 *  @{ */

/** Lets `main` start with a sequential part; call it first. Returns only on pid 0.
 *
 *  The other processes run @p spmd, which starts with bsp_begin() and finishes with bsp_end(). They
 *  do not see what pid 0 stores in variables meanwhile. @p argc and @p argv are not used. */
RDMA_BSP_API void bsp_init(void (*spmd)(void), int argc, char **argv);

/** Starts the program's one SPMD part on at most @p maxprocs processes; the rest exit.
 *
 *  Only pid 0's @p maxprocs counts, and must be positive. */
RDMA_BSP_API void bsp_begin(bsp_nprocs_t maxprocs);

/** Ends the SPMD part and discards what is queued. Returns on pid 0; the others exit with 0. */
RDMA_BSP_API void bsp_end(void);

/** Prints a message to standard error, as `printf` would, and ends the job. One caller suffices. */
RDMA_BSP_API void bsp_abort(const char *format, ...) RDMA_BSP_ABORTS;

/** The number of processes of the SPMD part, or before bsp_begin() the number launched. */
RDMA_BSP_API bsp_nprocs_t bsp_nprocs(void);

/** The caller's pid, from 0 to bsp_nprocs() - 1. */
RDMA_BSP_API bsp_pid_t bsp_pid(void);

/** The seconds since the caller's bsp_begin(). Never decreases. */
RDMA_BSP_API double bsp_time(void);

/** Ends the superstep. Collective. With h bytes sent or received, it costs g h + L.
 *
 *  Gets read first. Then each process's memory is written: by its own gets in call order, then by
 *  puts in order of pid and call. Then the message queue is replaced, and pushes, pops and a new
 *  tag size take effect. */
RDMA_BSP_API void bsp_sync(void);

/** @}
 *  @name Remote memory
 *  A transfer of 0 bytes does nothing, whatever its other arguments.
 *  @{ */

/** Associates one area of each process, from the next bsp_sync() on. All call it in one order.
 *
 *  It hides earlier registrations of @p ident until it is popped. A process that gives size 0 can
 *  still reach the others' areas; one that gives NULL can neither reach nor be reached. */
RDMA_BSP_API void bsp_push_reg(const void *ident, bsp_size_t size);

/** Ends the latest registration of @p ident at the next bsp_sync(). All call it in one order.
 *
 *  All must name the same registration. NULL stands for whichever one the others name. */
RDMA_BSP_API void bsp_pop_reg(const void *ident);

/** Copies @p nbytes at @p src now, and writes them in bsp_sync() at @p offset in @p pid's area.
 *
 *  @p dst is the address that the caller registered, not one inside its area. */
RDMA_BSP_API void bsp_put(bsp_pid_t pid, const void *src, void *dst, bsp_size_t offset,
                          bsp_size_t nbytes);

/** Copies @p nbytes at @p offset in @p pid's area to @p dst, in bsp_sync().
 *
 *  @p src is the address that the caller registered. */
RDMA_BSP_API void bsp_get(bsp_pid_t pid, const void *src, bsp_size_t offset, void *dst,
                          bsp_size_t nbytes);

/** bsp_put() without the copy: leave the source unchanged until bsp_sync() returns. */
RDMA_BSP_API void bsp_hpput(bsp_pid_t pid, const void *src, void *dst, bsp_size_t offset,
                            bsp_size_t nbytes);

/** The same as bsp_get(), which has no copy to save. */
RDMA_BSP_API void bsp_hpget(bsp_pid_t pid, const void *src, bsp_size_t offset, void *dst,
                            bsp_size_t nbytes);

/** @}
 *  @name Messages
 *  The queue holds what was sent in the previous superstep, in order of pid and call.
 *  @{ */

/** Sets the size of the tags that are sent after the next bsp_sync(). All give the same size.
 *
 *  Replaces `*tag_nbytes` by the size that the previous call gave, or 0. */
RDMA_BSP_API void bsp_set_tagsize(bsp_size_t *tag_nbytes);

/** Copies a tag and a payload now, for @p pid's queue. Either or both may be empty. */
RDMA_BSP_API void bsp_send(bsp_pid_t pid, const void *tag, const void *payload,
                           bsp_size_t payload_nbytes);

/** Counts the messages that are left in the queue, and the bytes of their payloads. */
RDMA_BSP_API void bsp_qsize(bsp_nprocs_t *nmessages, bsp_size_t *accum_nbytes);

/** Copies the first message's tag, and sets `*status` to its payload's size, or to -1 if none. */
RDMA_BSP_API void bsp_get_tag(bsp_size_t *status, void *tag);

/** Removes the first message, and copies at most @p reception_nbytes of its payload. */
RDMA_BSP_API void bsp_move(void *payload, bsp_size_t reception_nbytes);

/** Removes the first message and returns its payload's size, or returns -1 if there is none.
 *
 *  Both pointers are aligned to 16 bytes, and valid until the next bsp_sync() returns. */
RDMA_BSP_API bsp_size_t bsp_hpmove(void **tag_ptr, void **payload_ptr);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
