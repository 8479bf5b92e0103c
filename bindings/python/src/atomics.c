/* Atomics on one element. Each returns an array that the fence fills with the old value. */
#include "python/src/remote.h"

static bool is_single(const struct operand *operand, const char *role)
{
    return count_of(operand) == 1 ||
           BAD_VALUE("%s has %zu elements, but an atomic acts on one", role, count_of(operand));
}

static bool read_value(struct py_queue *self, PyObject *object, const char *role,
                       const struct remote_side *dst, struct operand *value)
{
    return py_values(object, role, PyArray_DESCR(dst->view.array), &self->context->ordering,
                     value) &&
           py_same_dtype(value, role, &dst->view, dst->role) && is_single(value, role);
}

/* Makes the result, which has the shape of a view, and gives the handle for the call. */
static rdma_t *prepare(struct py_queue *self, const struct remote_side *dst, PyObject *out,
                       struct operand *old)
{
    PyArrayObject *view = dst->view.array;
    if (!dst->slot && !is_single(&dst->view, dst->role))
        return NULL;
    const bool has_result = out ? py_writable_array(out, "out", &self->context->ordering, old) &&
                                      py_same_dtype(old, "out", &dst->view, dst->role) &&
                                      is_single(old, "out")
                                : py_new_array(dst->slot ? 0 : PyArray_NDIM(view),
                                               PyArray_DIMS(view), PyArray_DESCR(view), old);
    rdma_t *ctx =
        has_result && py_reserve_kept(&self->context->transfers, 3) ? py_handle(self) : NULL;
    return ctx && py_check_alike(ctx, dst, data_of(&dst->view), item_size_of(old)) ? ctx : NULL;
}

/* The arguments are the operand, the remote side, the operation and the result. */
static PyObject *queue_fetch_op(struct py_queue *self, const struct signature *signature, FASTCALL,
                                bool is_place)
{
    PyObject *given[PARAMETERS_MAX] = {0};
    PyObject *const *optional = given + signature->required;
    rdma_op_t op = RDMA_OP_SUM;
    rdma_type_t type = RDMA_TYPE_BYTE;
    OPERAND(src);
    OPERAND(old);
    REMOTE_SIDE(dst);
    if (!py_parse(signature, PASSED, given) ||
        !py_read_remote(self, given + 1, is_place, true, &dst) ||
        !read_value(self, given[0], "src", &dst, &src) || !py_op(optional[0], &op) ||
        !py_number_type(PyArray_DESCR(src.array), op, &type))
        return NULL;
    rdma_t *ctx = prepare(self, &dst, optional[1], &old);
    if (!ctx)
        return NULL;
    const rdma_status_t status = is_place
                                     ? rdma_fetch_op_at(ctx, data_of(&src), dst.pid, dst.slot,
                                                        dst.offset, data_of(&old), type, op)
                                     : rdma_fetch_op(ctx, data_of(&src), dst.pid,
                                                     data_of(&dst.view), data_of(&old), type, op);
    if (!py_check_transfer(ctx, &dst, status))
        return NULL;
    py_keep_source(&self->context->transfers, &src, size_of(&src));
    py_keep(&self->context->transfers, old.array);
    return py_result(optional[1], &old);
}

/* The arguments are the two operands, the remote side and the result. */
static PyObject *queue_compare_swap(struct py_queue *self, const struct signature *signature,
                                    FASTCALL, bool is_place)
{
    PyObject *given[PARAMETERS_MAX] = {0};
    OPERAND(expected);
    OPERAND(desired);
    OPERAND(old);
    REMOTE_SIDE(dst);
    if (!py_parse(signature, PASSED, given) ||
        !py_read_remote(self, given + 2, is_place, true, &dst) ||
        !read_value(self, given[0], "expected", &dst, &expected) ||
        !read_value(self, given[1], "desired", &dst, &desired))
        return NULL;
    PyObject *out = given[signature->required];
    rdma_t *ctx = prepare(self, &dst, out, &old);
    if (!ctx)
        return NULL;
    const size_t size = size_of(&old);
    const rdma_status_t status =
        is_place ? rdma_compare_swap_at(ctx, data_of(&expected), data_of(&desired), dst.pid,
                                        dst.slot, dst.offset, data_of(&old), size)
                 : rdma_compare_swap(ctx, data_of(&expected), data_of(&desired), dst.pid,
                                     data_of(&dst.view), data_of(&old), size);
    if (!py_check_transfer(ctx, &dst, status))
        return NULL;
    py_keep_source(&self->context->transfers, &expected, size);
    py_keep_source(&self->context->transfers, &desired, size);
    py_keep(&self->context->transfers, old.array);
    return py_result(out, &old);
}

static PyObject *fetch_op(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"fetch_op", 3, {"src", "pid", "dst", "op", "out"}};
    return queue_fetch_op(self, &signature, PASSED, false);
}

static PyObject *fetch_op_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {
        "fetch_op_at", 4, {"src", "pid", "region", "offset", "op", "out"}};
    return queue_fetch_op(self, &signature, PASSED, true);
}

static PyObject *compare_swap(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {
        "compare_swap", 4, {"expected", "desired", "pid", "dst", "out"}};
    return queue_compare_swap(self, &signature, PASSED, false);
}

static PyObject *compare_swap_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {
        "compare_swap_at", 5, {"expected", "desired", "pid", "region", "offset", "out"}};
    return queue_compare_swap(self, &signature, PASSED, true);
}

PyMethodDef py_atomic_methods[] = {
    FAST_METHOD("fetch_op", fetch_op, "src, pid, dst, op='sum', out=None",
                "accumulate() on one element. The fence fills the result with its old value."),
    FAST_METHOD("fetch_op_at", fetch_op_at, "src, pid, region, offset, op='sum', out=None",
                "fetch_op() at an offset, as in put_at()."),
    FAST_METHOD("compare_swap", compare_swap, "expected, desired, pid, dst, out=None",
                "Queues a put of desired to one element, if that has the bytes of expected.\n\n"
                "The fence fills the result with the element's old value."),
    FAST_METHOD("compare_swap_at", compare_swap_at,
                "expected, desired, pid, region, offset, out=None",
                "compare_swap() at an offset, as in put_at()."),
    {0},
};
