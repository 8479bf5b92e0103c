/* Exact sums. rdma4py._exact hands over contiguous doubles. */
#include "python/src/context.h"

/* So many terms take longer than releasing the GIL. */
#define LONG_SUM 4096

struct py_exact_sum {
    PyObject ob_base;
    rdma_exact_t sum;
};

static PyTypeObject *sum_type;

static rdma_status_t add_to(rdma_exact_t *sum, const double *x, const double *y, size_t count)
{
    return y ? rdma_exact_dot(sum, x, y, count) : rdma_exact_add(sum, x, count);
}

/* _add(x, y), where y may be None. */
static PyObject *add_terms(struct py_exact_sum *self, PyObject *args)
{
    PyObject *first = NULL, *second = NULL;
    OPERAND(x);
    OPERAND(y);
    if (!PyArg_ParseTuple(args, "OO", &first, &second) || !py_array(first, "x", NULL, &x) ||
        !py_check_contiguous(&x, "x") ||
        (second != Py_None && (!py_array(second, "y", NULL, &y) || !py_check_contiguous(&y, "y"))))
        return NULL;
    const double *terms = (double *)data_of(&x), *factors = y.array ? (double *)data_of(&y) : NULL;
    const size_t count = count_of(&x);
    if (count < LONG_SUM && !x.on_device && !y.on_device)
        return py_check(NULL, add_to(&self->sum, terms, factors, count)) ? Py_NewRef(Py_None)
                                                                         : NULL;

    /* Other threads may add to the same sum meanwhile. */
    rdma_exact_t part = {0};
    PyThreadState *thread = PyEval_SaveThread();
    const rdma_status_t status = add_to(&part, terms, factors, count);
    PyEval_RestoreThread(thread);
    if (!py_check(NULL, status))
        return NULL;
    rdma_exact_merge(&self->sum, &part);
    Py_RETURN_NONE;
}

static bool read_sum(PyObject *object, const char *role, rdma_exact_t *sum)
{
    if (!PyObject_TypeCheck(object, sum_type))
        return BAD_TYPE("%s must be an ExactSum, not %R", role, Py_TYPE(object));
    *sum = ((struct py_exact_sum *)object)->sum;
    return true;
}

static PyObject *merge(struct py_exact_sum *self, PyObject *object)
{
    rdma_exact_t other;
    if (!read_sum(object, "other", &other))
        return NULL;
    rdma_exact_merge(&self->sum, &other);
    Py_RETURN_NONE;
}

static PyObject *value_of(PyObject *self)
{
    return PyFloat_FromDouble(rdma_exact_value(&((struct py_exact_sum *)self)->sum));
}

static bool queue_sums(struct py_context *self, PyObject *tuple, rdma_exact_t *sums,
                       const struct operand *out)
{
    const size_t count = count_of(out);
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, (Py_ssize_t)i);
        if (!item || !read_sum(item, "each of sums", &sums[i]))
            return false;
    }
    rdma_t *ctx = py_reserve_kept(&self->collectives, 1) ? py_handle(&self->queue) : NULL;
    if (!ctx || !py_check(ctx, rdma_allreduce_exact(ctx, sums, (double *)data_of(out), count)))
        return false;
    py_keep(&self->collectives, out->array);
    return true;
}

/* _allreduce_exact(sums, out) */
static PyObject *allreduce_exact(struct py_context *self, PyObject *args)
{
    PyObject *tuple = NULL, *target = NULL;
    OPERAND(out);
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &tuple, &target) ||
        !py_array(target, "out", &self->ordering, &out))
        return NULL;
    rdma_exact_t *sums = PyMem_Calloc(count_of(&out), sizeof *sums);
    if (!sums)
        return PyErr_NoMemory();
    const bool queued = queue_sums(self, tuple, sums, &out);
    PyMem_Free(sums);
    return queued ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef py_exact_methods[] = {
    METHOD("_allreduce_exact", allreduce_exact, METH_VARARGS, NULL),
    {0},
};

bool py_add_exact_sums(PyObject *module)
{
    static PyMethodDef methods[] = {
        METHOD("_add", add_terms, METH_VARARGS, NULL),
        METHOD("merge", merge, METH_O, "merge($self, other, /)\n--\n\nAdds another sum's terms."),
        {0},
    };
    PyType_Slot slots[] = {{Py_nb_float, value_of}, {0}};
    PyType_Spec spec = {"rdma4py._core.ExactSum", sizeof(struct py_exact_sum), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    sum_type = py_add_type(module, &spec, NULL, (PyMethodDef *[]){methods, NULL});
    return sum_type;
}
