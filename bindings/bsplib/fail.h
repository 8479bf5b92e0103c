/* Ending the job with a message, which is BSPlib's one way to report anything. */
#ifndef RDMAI_BSP_FAIL_H
#define RDMAI_BSP_FAIL_H

#include <rdma.h>

#define FATAL __attribute__((noreturn, cold))

/* Prints "bsp[pid]: call: cause". */
void rdmai_bsp_fail(const char *call, const char *format, ...) FATAL
    __attribute__((format(printf, 2, 3)));

/* For a cause that all processes know of: returns on pid 0, which is to report it. */
void rdmai_bsp_defer_to_first(void);

/* Passes on the context's latest error. */
void rdmai_bsp_fail_as(const rdma_t *ctx, const char *call) FATAL;

static inline void require(const rdma_t *ctx, const char *call, rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        rdmai_bsp_fail_as(ctx, call);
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
