/* Ending the job with a message, which is BSPlib's one way to report anything. */
#ifndef RDMAI_BSP_FAIL_H
#define RDMAI_BSP_FAIL_H

#include <rdma_binding.h>

#define FATAL __attribute__((noreturn, cold))

/* Prints "bsp[pid]: call: cause". */
void rdmai_bsp_fail(const char *call, const char *format, ...) FATAL
    __attribute__((format(printf, 2, 3)));

/* For an error that all processes have found. It returns at once on pid 0, which reports the error.
 * The others sleep first, so the job ends before they repeat the message. */
void rdmai_bsp_defer_to_first(void);

/* Reports an error of librdma under the name of the BSPlib call that the program made. */
static inline void require(const rdma_t *ctx, const char *call, rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        rdmai_bsp_fail(call, "%s", rdma_last_cause(ctx));
}

static inline void require_pointer(const char *call, const char *name, const void *pointer)
{
    if (!pointer)
        rdmai_bsp_fail(call, "%s is NULL", name);
}

static inline size_t require_size(const char *call, const char *name, int size)
{
    if (size < 0)
        rdmai_bsp_fail(call, "%s is %d; it must be from 0 to 2^31 - 1", name, size);
    return (size_t)size;
}

/* realloc for `count` items, where `count` and `size` are positive. */
void *rdmai_bsp_resize(const char *call, void *items, size_t count, size_t size);

#endif
