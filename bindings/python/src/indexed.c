/* Indexed transfers. rdma4py._queue has checked the arguments and made the arrays contiguous. */
#include "python/src/context.h"

/* Indices count rows, so all processes' rows must have the same shape. An empty array has no
 * address by which to ask, and then only the library's bounds apply. */
static bool check_rows(rdma_t *ctx, const struct operand *region, int nprocs)
{
    rdma_remote_t remote;
    for (int pid = 0; PyArray_NDIM(region->array) > 1 && count_of(region) > 0 && pid < nprocs;
         pid++) {
        if (rdma_find_remote(ctx, data_of(region), pid, &remote) == RDMA_SUCCESS &&
            remote.alike != SIZE_MAX && remote.peer_size > 0)
            return BAD_VALUE("the rows of pid %d's array have another shape; index the array's "
                             "ravel() instead",
                             pid);
    }
    return true;
}

static bool optional_array(struct py_queue *self, PyObject *object, struct operand *operand)
{
    return object == Py_None || py_array(object, "array", &self->context->ordering, operand);
}

/* _indexed(role, object, array, indices, pids, elem_size, src, op, out). Without `src` it is a get,
 * without `op` a put, without `out` an accumulate, and with all three a fetch_op. */
static PyObject *queue_indexed(struct py_queue *self, PyObject *args)
{
    const char *role = NULL;
    PyObject *object = NULL, *given[6] = {0};
    Py_ssize_t elem_size = 0;
    OPERAND(region);
    OPERAND(indices);
    OPERAND(pids);
    OPERAND(src);
    OPERAND(out);
    if (!PyArg_ParseTuple(args, "sOOOOnOOO", &role, &object, &given[0], &given[1], &given[2],
                          &elem_size, &given[3], &given[4], &given[5]) ||
        !py_array(given[0], role, &self->context->ordering, &region) ||
        !py_array(given[1], "indices", NULL, &indices) || !optional_array(self, given[2], &pids) ||
        !optional_array(self, given[3], &src) || !optional_array(self, given[5], &out))
        return NULL;

    const bool computes = given[4] != Py_None;
    rdma_op_t op = RDMA_OP_COPY;
    rdma_type_t type = RDMA_TYPE_BYTE;
    rdma_indices_t list = {.count = count_of(&indices),
                           .indices = (int64_t *)data_of(&indices),
                           .pids = pids.array ? (int *)data_of(&pids) : NULL};
    if ((computes &&
         (!py_op(given[4], &op) || !py_number_type(PyArray_DESCR(region.array), op, &type))) ||
        !py_reserve_kept(&self->context->transfers, 1) ||
        !py_slot_of(self, object, &region, role, &list.slot) ||
        !check_rows(self->handle, &region, self->nprocs))
        return NULL;

    rdma_t *ctx = self->handle;
    rdma_status_t status = RDMA_SUCCESS;
    if (!src.array)
        status = rdma_get_indexed(ctx, &list, data_of(&out), (size_t)elem_size);
    else if (!computes)
        status = rdma_put_indexed(ctx, data_of(&src), &list, (size_t)elem_size);
    else if (!out.array)
        status = rdma_accumulate_indexed(ctx, data_of(&src), count_of(&src), &list, type, op);
    else
        status = rdma_fetch_op_indexed(ctx, data_of(&src), count_of(&src), &list, data_of(&out),
                                       type, op);
    if (!py_check(ctx, status))
        return NULL;
    if (out.array)
        py_keep(&self->context->transfers, out.array);
    Py_RETURN_NONE;
}

PyMethodDef py_indexed_methods[] = {
    METHOD("_indexed", queue_indexed, METH_VARARGS, NULL),
    {0},
};
