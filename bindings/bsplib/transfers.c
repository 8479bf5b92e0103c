/* Puts and gets. librdma's order of reads and writes is one that BSPlib allows, and it checks the
 * pid and the range, so all that is left is to turn an address into a slot. */
#include "bsplib/registry.h"
#include "bsplib/world.h"

#include <bsp.h>

static FATAL void explain(const char *call, const void *address, int offset, int nbytes)
{
    spmd_context(call);
    require_size(call, "offset", offset);
    require_size(call, "nbytes", nbytes);
    if (!address)
        rdmai_bsp_fail(call, "NULL names no remote area; to reach the others' areas without "
                             "offering one, register some other address with size 0");
    if (stack_of(address, 0))
        rdmai_bsp_fail(call, "the registration of %p takes effect at the next bsp_sync", address);
    rdmai_bsp_fail(call, "%p is not registered; pass the very address given to bsp_push_reg",
                   address);
}

/* Outside the SPMD part nothing is registered. */
static inline rdma_slot_t slot_of(const char *call, const void *address, int offset, int nbytes)
{
    const struct stack *stack = stack_of(address, 0);
    if (!stack || !stack->slot || (offset | nbytes) < 0)
        explain(call, address, offset, nbytes);
    rdmai_bsp_registry.transfers = true;
    return stack->slot;
}

#define SLOT_OF(address) slot_of(__func__, address, offset, nbytes)

static inline void queued(const char *call, rdma_status_t status)
{
    require(rdmai_bsp_context, call, status);
}

void bsp_put(bsp_pid_t pid, const void *src, void *dst, bsp_size_t offset, bsp_size_t nbytes)
{
    if (nbytes != 0)
        queued(__func__,
               rdma_put_copy_at(rdmai_bsp_context, src, pid, SLOT_OF(dst), offset, nbytes));
}

void bsp_hpput(bsp_pid_t pid, const void *src, void *dst, bsp_size_t offset, bsp_size_t nbytes)
{
    if (nbytes != 0)
        queued(__func__, rdma_put_at(rdmai_bsp_context, src, pid, SLOT_OF(dst), offset, nbytes));
}

void bsp_get(bsp_pid_t pid, const void *src, bsp_size_t offset, void *dst, bsp_size_t nbytes)
{
    if (nbytes != 0)
        queued(__func__, rdma_get_at(rdmai_bsp_context, pid, SLOT_OF(src), offset, dst, nbytes));
}

void bsp_hpget(bsp_pid_t pid, const void *src, bsp_size_t offset, void *dst, bsp_size_t nbytes)
{
    if (nbytes != 0)
        queued(__func__, rdma_get_at(rdmai_bsp_context, pid, SLOT_OF(src), offset, dst, nbytes));
}
