#include "python/src/remote.h"

bool py_read_place(const struct py_queue *queue, PyObject *region, PyObject *offset,
                   struct remote_side *side)
{
    size_t elements = 0;
    if (!py_size(offset, "offset", &elements) ||
        !py_slot_of(queue, region, &side->view, side->role, &side->slot))
        return false;
    return !__builtin_mul_overflow(elements, item_size_of(&side->view), &side->offset) ||
           BAD_VALUE("offset is %zu, which is out of range", elements);
}

bool py_check_unlike(const struct remote_side *side, size_t end, size_t peer_size)
{
    /* The first element is the same in any shape, and the library refuses an empty peer itself. */
    if (end <= item_size_of(&side->view) || peer_size == 0)
        return true;
    py_raise(RDMA_ERR_RANGE,
             "pid %d's array has another order, or other extents apart from its slowest axis, so "
             "%s would name other elements there; use the _at calls, which take an offset",
             side->pid, side->role);
    return false;
}
