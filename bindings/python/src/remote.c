#include "python/src/remote.h"

bool py_read_place(struct py_queue *queue, PyObject *region, PyObject *offset,
                   struct remote_side *side)
{
    size_t elements = 0;
    if (!py_size(offset, "offset", &elements) ||
        !py_array(region, side->role, &queue->context->ordering, &side->view) ||
        !py_slot_of(queue, region, &side->view, side->role, &side->slot))
        return false;
    return !__builtin_mul_overflow(elements, item_size_of(&side->view), &side->offset) ||
           BAD_VALUE("offset is %zu, which is out of range", elements);
}

bool py_refuse_unlike(const struct remote_side *side)
{
    py_raise(RDMA_ERR_RANGE,
             "pid %d's array has other extents, apart from its slowest axis, so %s would name "
             "other elements there; use the _at calls, which take an offset",
             side->pid, side->role);
    return false;
}
