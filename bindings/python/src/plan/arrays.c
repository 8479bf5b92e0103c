/* An exchange of arrays, each of which is checked against the model that the plan was made for. */
#include "python/src/plan/arrays.h"

static bool read_model(PyObject *tuple, struct array_model *model)
{
    PyObject *shape = NULL, *strides = NULL;
    if (!PyArg_ParseTuple(tuple, "sO!OOn(pp)p", &model->role, &PyArrayDescr_Type, &model->dtype,
                          &shape, &strides, &model->shift, &model->is_written[0],
                          &model->is_written[1], &model->may_be_longer))
        return false;
    model->ndim = PyArray_IntpFromSequence(shape, model->shape, NPY_MAXDIMS);
    if (model->ndim < 0 || PyArray_IntpFromSequence(strides, model->strides, NPY_MAXDIMS) < 0)
        return false;
    for (int d = 0; d < model->ndim && d < NPY_MAXDIMS; d++)
        model->is_empty |= model->shape[d] == 0;
    return model->ndim <= NPY_MAXDIMS || BAD_VALUE("%s has too many axes", model->role);
}

int py_read_models(PyObject *tuple, void *result)
{
    struct array_models *models = result;
    models->count = PyTuple_Size(tuple);
    if (models->count < 0)
        return false;
    models->tuple = Py_NewRef(tuple);
    models->items = PyMem_Calloc((size_t)models->count, sizeof *models->items);
    models->data = (void **)PyMem_Calloc((size_t)models->count, sizeof *models->data);
    bool valid = models->items && models->data;
    if (!valid)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; valid && i < models->count; i++)
        valid = read_model(PyTuple_GetItem(tuple, i), &models->items[i]);
    return valid;
}

void py_free_models(struct array_models *models)
{
    PyMem_Free(models->items);
    PyMem_Free((void *)models->data);
    Py_XDECREF(models->tuple);
}

static COLD bool refuse_numbers(const struct array_model *model, const char *what, int ndim,
                                const npy_intp *found, const npy_intp *wanted, const char *more)
{
    OWNED PyObject *first = PyArray_IntTupleFromIntp(ndim, found);
    OWNED PyObject *second = PyArray_IntTupleFromIntp(model->ndim, wanted);
    return first && second &&
           BAD_VALUE("%s has %s %R, but the plan was made for %R%s", model->role, what, first,
                     second, more);
}

static bool check_layout(const struct array_model *model, PyArrayObject *array)
{
    const int ndim = PyArray_NDIM(array);
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    bool has_shape = ndim == model->ndim, has_strides = true;
    for (int d = 0; has_shape && d < ndim; d++) {
        has_shape = shape[d] == model->shape[d] ||
                    (d == 0 && model->may_be_longer && shape[d] > model->shape[d]);
        has_strides &= strides[d] == model->strides[d] || model->shape[d] == 1;
    }
    if (UNLIKELY(!has_shape))
        return refuse_numbers(model, "shape", ndim, shape, model->shape,
                              model->may_be_longer ? " or longer" : "");
    return LIKELY(has_strides) || model->is_empty ||
           refuse_numbers(model, "strides", ndim, strides, model->strides, "");
}

static bool bind_array(struct py_array_plan *self, Py_ssize_t index, PyObject *object)
{
    const struct array_model *model = &self->models.items[index];
    struct operand array = {0};
    if (!py_keep_array(&self->plan, object, model->role, &array) ||
        !py_has_dtype(&array, model->role, model->dtype) || !check_layout(model, array.array))
        return false;
    self->models.data[index] = data_of(&array) + model->shift;
    return LIKELY(PyArray_ISWRITEABLE(array.array)) || !model->is_written[self->is_reversed] ||
           BAD_VALUE("%s is read-only", model->role);
}

static bool bind_arrays(struct py_array_plan *self, PyObject *const *args, Py_ssize_t nargs)
{
    const Py_ssize_t count = self->models.count;
    if (UNLIKELY(nargs != count))
        return BAD_TYPE("the plan takes %zd array%s, not %zd", count, count == 1 ? "" : "s", nargs);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!bind_array(self, i, args[i]))
            return py_cancel_start(&self->plan);
    }
    return true;
}

static PyObject *exchange(struct py_array_plan *self, PyObject *const *args, Py_ssize_t nargs)
{
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    return plan && bind_arrays(self, args, nargs) &&
                   START(plan, true, rdma_halo_exchange(plan->remains->halo, self->models.data))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *begin(struct py_array_plan *self, PyObject *const *args, Py_ssize_t nargs)
{
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    return plan && bind_arrays(self, args, nargs) &&
                   START(plan, false, rdma_halo_begin(plan->remains->halo, self->models.data))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *set_op(struct py_array_plan *self, FASTCALL)
{
    static const struct signature signature = {"set_op", 1, {"op"}};
    PyObject *given[1] = {0};
    rdma_op_t op = RDMA_OP_COPY;
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    if (!plan || !py_parse(&signature, PASSED, given) || !py_op(given[0], &op))
        return NULL;
    if (self->has_wire) {
        py_raise_value("a plan with a reduced wire has no operation to set");
        return NULL;
    }
    for (Py_ssize_t i = 0; op != RDMA_OP_COPY && i < self->models.count; i++) {
        rdma_type_t type = RDMA_TYPE_BYTE;
        if (!py_number_type(self->models.items[i].dtype, op, &type))
            return NULL;
    }
    if (!WAIT(plan->context, rdma_halo_set_op(plan->remains->halo, op)))
        return NULL;
    self->is_reversed = op != RDMA_OP_COPY;
    Py_RETURN_NONE;
}

static PyObject *get_models(PyObject *self, void *unused)
{
    (void)unused;
    PyObject *tuple = ((struct py_array_plan *)self)->models.tuple;
    return tuple ? Py_NewRef(tuple) : PyTuple_New(0);
}

static void free_plan(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    py_free_models(&((struct py_array_plan *)self)->models);
    py_free_plan(self);
}

bool py_add_array_plans(PyObject *module, PyTypeObject *base)
{
    static PyMethodDef methods[] = {
        METHOD("exchange", exchange, METH_FASTCALL,
               "exchange($self, /, *arrays)\n--\n\n"
               "begin() and end() in one, which saves copies. Neighbours may use either."),
        METHOD("begin", begin, METH_FASTCALL,
               "begin($self, /, *arrays)\n--\n\n"
               "Reads the cells that neighbours need, and sends them. They may then be changed."),
        FAST_METHOD("set_op", set_op, "op",
                    "Chooses what the next exchanges do. Neighbours must choose alike.\n\n"
                    "'copy' sends each cell to its copies. Any other operation runs in reverse, "
                    "and folds\nthe copies into their cell. With shared points, all cells of a "
                    "point get their fold."),
        {0},
    };
    static PyGetSetDef attributes[] = {{"_models", get_models, NULL, NULL, NULL}, {0}};
    PyType_Slot slots[] = {{Py_tp_dealloc, free_plan}, {Py_tp_getset, attributes}, {0}};
    PyType_Spec spec = {"rdma4py._core.Plan", sizeof(struct py_array_plan), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return py_add_type(module, &spec, base, (PyMethodDef *[]){methods, py_create_methods, NULL});
}
