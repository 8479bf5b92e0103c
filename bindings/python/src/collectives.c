/* The collectives that queue. Each returns an array that the next global fence fills. */
#include "python/src/remote.h"

enum collective_method { ALLREDUCE, EXSCAN, BROADCAST, ALLGATHER };

/* The result has the source's shape, after an axis of pids for an allgather. */
static bool prepare_result(const struct py_context *self, const struct operand *src, bool gathers,
                           struct operand *out)
{
    npy_intp shape[NPY_MAXDIMS + 1] = {self->queue.nprocs};
    const int ndim = PyArray_NDIM(src->array) + gathers;
    for (int d = gathers; d < ndim; d++)
        shape[d] = PyArray_DIM(src->array, d - gathers);
    if (!out->array)
        return py_new_array(ndim, shape, PyArray_DESCR(src->array), out);
    return py_same_dtype(src, "src", out, "out") &&
           ((ndim == 0 && count_of(out) == 1) ||
            py_has_shape(out, "out", ndim, shape, "the result"));
}

/* Gives both sides one order without gaps, and adds that and the shape to the `key`, by which the
 * fence tells whether all processes mean the same. The library compares the sizes itself. */
static bool lay_out(struct operand *src, bool gathers, struct operand *out, uint64_t *key)
{
    const bool fortran =
        !gathers && !PyArray_IS_C_CONTIGUOUS(out->array) && PyArray_IS_F_CONTIGUOUS(out->array);
    if ((fortran && (!py_transpose_operand(src) || !py_transpose_operand(out))) ||
        !py_check_contiguous(out, "out") || !py_make_contiguous(src, "src"))
        return false;
    for (int d = 1; d < PyArray_NDIM(src->array); d++)
        *key = mix_bits(*key + 1 + fortran) + (uint64_t)PyArray_DIM(src->array, d);
    return true;
}

static bool read_operation(enum collective_method call, PyObject *name, const struct operand *src,
                           rdma_op_t *op, rdma_type_t *type)
{
    if (!py_op(name, op) || !py_number_type(PyArray_DESCR(src->array), *op, type))
        return false;
    /* The identity of these two is a byte of 255, which is no bool. */
    if (call == EXSCAN && PyArray_TYPE(src->array) == NPY_BOOL &&
        (*op == RDMA_OP_AND || *op == RDMA_OP_MIN))
        *op = RDMA_OP_PRODUCT;
    return true;
}

/* The arguments are the source, the operation or the root if there is one, and the result. */
static PyObject *queue_collective(struct py_context *self, const struct signature *signature,
                                  FASTCALL, enum collective_method call)
{
    PyObject *given[PARAMETERS_MAX] = {0};
    rdma_op_t op = RDMA_OP_SUM;
    rdma_type_t type = RDMA_TYPE_BYTE;
    int root = 0;
    uint64_t key = 0;
    OPERAND(src);
    OPERAND(out);
    if (!py_parse(signature, PASSED, given))
        return NULL;
    PyObject *target = given[call == ALLGATHER ? 1 : 2];
    if (call == BROADCAST && given[1] && !py_int(given[1], "root", &root))
        return NULL;
    if (call == BROADCAST && given[0] == Py_None) {
        if (!target || root == self->queue.pid) {
            py_raise_type("src may be None only on other processes than the root, and only if out "
                          "gives the shape and the dtype");
            return NULL;
        }
        given[0] = target;
    }
    if ((target && !py_writable_array(target, "out", &self->ordering, &out)) ||
        !py_values(given[0], "src", target ? PyArray_DESCR(out.array) : NULL, &self->ordering,
                   &src) ||
        !(call <= EXSCAN ? read_operation(call, given[1], &src, &op, &type)
                         : py_digest_dtype(&src, &key)) ||
        !prepare_result(self, &src, call == ALLGATHER, &out) ||
        !lay_out(&src, call == ALLGATHER, &out, &key) || !py_reserve_kept(&self->collectives, 2))
        return NULL;

    rdma_t *ctx = py_handle(&self->queue);
    if (!ctx)
        return NULL;
    char *from = data_of(&src), *to = data_of(&out);
    const size_t count = count_of(&src), size = size_of(&src);
    const rdma_status_t status = call == ALLREDUCE ? rdma_allreduce(ctx, from, to, count, type, op)
                                 : call == EXSCAN  ? rdma_exscan(ctx, from, to, count, type, op)
                                 : call == BROADCAST ? rdma_broadcast(ctx, from, to, size, root)
                                                     : rdma_allgather(ctx, from, to, size);
    if (!py_check(ctx, status))
        return NULL;
    if (key != 0 && size > 0)
        rdma_set_collective_key(ctx, key);
    py_keep_source(&self->collectives, &src, size);
    py_keep(&self->collectives, out.array);
    return py_result(target, &out);
}

static PyObject *allreduce(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"allreduce", 1, {"src", "op", "out"}};
    return queue_collective(self, &signature, PASSED, ALLREDUCE);
}

static PyObject *exscan(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"exscan", 1, {"src", "op", "out"}};
    return queue_collective(self, &signature, PASSED, EXSCAN);
}

static PyObject *broadcast(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"broadcast", 1, {"src", "root", "out"}};
    return queue_collective(self, &signature, PASSED, BROADCAST);
}

static PyObject *allgather(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"allgather", 1, {"src", "out"}};
    return queue_collective(self, &signature, PASSED, ALLGATHER);
}

PyMethodDef py_collective_methods[] = {
    FAST_METHOD("allreduce", allreduce, "src, op='sum', out=None",
                "Queues an elementwise reduction over all processes. The fence fills the result."),
    FAST_METHOD("exscan", exscan, "src, op='sum', out=None",
                "allreduce() over the lower pids only. Pid 0 gets the operation's identity."),
    FAST_METHOD("broadcast", broadcast, "src, root=0, out=None",
                "Queues a copy of root's src to all. The fence fills the result.\n\n"
                "On the other processes, src gives only the shape and the dtype. With out,\n"
                "it may be None there."),
    FAST_METHOD("allgather", allgather, "src, out=None",
                "Queues a copy of every process's src to all. The fence fills result[pid]."),
    {0},
};
