/* The remote side of a transfer: a view of a registered array, or a place in a whole one. What
 * is not inline is in regions.c. */
#ifndef RDMAI_PYTHON_REMOTE_H
#define RDMAI_PYTHON_REMOTE_H

#include "python/src/context.h"

struct remote_side {
    struct operand view; /* for a place, the whole array */
    const char *role;
    int pid;
    rdma_slot_t slot; /* 0 for a view */
    size_t offset;    /* of a place, in bytes */
};

#define REMOTE_SIDE(name) __attribute__((cleanup(drop_remote_side))) struct remote_side name = {0}

static inline void drop_remote_side(struct remote_side *side)
{
    py_drop_operand(&side->view);
}

bool py_read_place(const struct py_queue *queue, PyObject *region, PyObject *offset,
                   struct remote_side *side);

/* `given` has the pid, and then either the view or the array and the offset. */
static ALWAYS_INLINE bool py_read_remote(struct py_queue *queue, PyObject *const *given,
                                         bool is_place, bool is_written, struct remote_side *side)
{
    struct ordering *ordering = &queue->context->ordering;
    side->role = is_place ? "region" : is_written ? "dst" : "src";
    return py_int(given[0], "pid", &side->pid) &&
           (is_written ? py_writable_array(given[1], side->role, ordering, &side->view)
                       : py_array(given[1], side->role, ordering, &side->view)) &&
           (!is_place || py_read_place(queue, given[1], given[2], side));
}

COLD bool py_check_unlike(const struct remote_side *side, size_t end, size_t peer_size);

/* A view reaches the peer as offsets, which name the same elements only as far as the two arrays
 * have the same shape. It covers `span` bytes from `first`. */
static ALWAYS_INLINE bool py_check_alike(rdma_t *ctx, const struct remote_side *side,
                                         const char *first, size_t span)
{
    rdma_remote_t remote;
    return side->slot || rdma_find_remote(ctx, first, side->pid, &remote) != RDMA_SUCCESS ||
           LIKELY(remote.offset + span <= remote.alike) ||
           py_check_unlike(side, remote.offset + span, remote.peer_size);
}

/* py_check, with advice for a view that is in no region. */
static ALWAYS_INLINE bool py_check_transfer(const rdma_t *ctx, const struct remote_side *side,
                                            rdma_status_t status)
{
    if (LIKELY(status != RDMA_ERR_UNREGISTERED) || side->slot)
        return py_check(ctx, status);
    py_raise(status,
             "%s. %s must be a view of an array from zeros() or register_global(); indexing by a "
             "list or a mask makes a copy",
             rdma_last_error(ctx), side->role);
    return false;
}

/* Keeps a source of `size` bytes in all until the fence, unless the library has copied it. That
 * copies no device memory, which a NumPy array can be too, if it is managed. */
static ALWAYS_INLINE void py_keep_source(struct buffer *kept, const struct operand *source,
                                         size_t size)
{
    if (size > RDMA_INLINE_MAX || rdma_device_backend() != RDMA_BACKEND_NONE)
        py_keep(kept, source->array);
}

#endif
