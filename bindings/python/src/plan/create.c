/* Creating the plans of arrays.h. The package has checked the arguments, and has described the
 * arrays to the library and in the models alike. */
#include "python/src/plan/arrays.h"

/* A number for each dimension. */
struct per_axis {
    int count;
    npy_intp at[RDMA_MAX_DIMS];
};

/* A cell as the library takes it. */
struct typed_cell {
    rdma_type_t type;
    size_t width, size;
};

/* An array of C structs, which is freed with its scope. */
struct struct_list {
    void *items;
    size_t count;
};

#define STRUCT_LIST(name) __attribute__((cleanup(free_structs))) struct struct_list name = {0}

static void free_structs(struct struct_list *list)
{
    PyMem_Free(list->items);
}

static bool read_structs(PyObject *tuple, size_t size, bool (*read)(PyObject *, void *),
                         struct struct_list *list)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return false;
    list->count = (size_t)count;
    list->items = PyMem_Calloc(list->count, size);
    bool valid = list->items;
    if (!valid)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = read(PyTuple_GetItem(tuple, i), (char *)list->items + (size_t)i * size);
    return valid;
}

/* The functions that give an int are for PyArg_ParseTuple's O&. */
static int read_per_axis(PyObject *object, void *result)
{
    struct per_axis *numbers = result;
    numbers->count = PyArray_IntpFromSequence(object, numbers->at, RDMA_MAX_DIMS);
    return numbers->count >= 0;
}

/* (dtype, elements, bytes). What the library cannot compute on travels as bytes. */
static int read_cell(PyObject *tuple, void *result)
{
    struct typed_cell *cell = result;
    PyArray_Descr *dtype = NULL;
    Py_ssize_t width = 0, size = 0;
    if (!PyArg_ParseTuple(tuple, "O!nn", &PyArrayDescr_Type, &dtype, &width, &size))
        return false;
    *cell = (struct typed_cell){.width = (size_t)width, .size = (size_t)size};
    if (!py_number_type(dtype, RDMA_OP_COPY, &cell->type)) {
        PyErr_Clear();
        *cell = (struct typed_cell){RDMA_TYPE_BYTE, cell->size, cell->size};
    }
    return true;
}

/* (procs, periodic) */
static int read_grid(PyObject *tuple, void *result)
{
    rdma_grid_t *grid = result;
    struct per_axis procs = {0}, periodic = {0};
    if (!PyArg_ParseTuple(tuple, "O&O&", read_per_axis, &procs, read_per_axis, &periodic))
        return false;
    grid->ndims = procs.count;
    for (int d = 0; d < RDMA_MAX_DIMS; d++) {
        grid->procs[d] = (int)procs.at[d];
        grid->periodic[d] = (int)periodic.at[d];
    }
    return true;
}

static bool read_field(PyObject *tuple, void *result)
{
    struct typed_cell cell = {0};
    struct per_axis interior = {0}, lo = {0}, hi = {0}, padding = {0};
    int fortran = 0, parity = 0, wire = 0;
    rdma_field_t *field = result;
    if (!PyArg_ParseTuple(tuple, "O&O&O&O&O&piIpid", read_cell, &cell, read_per_axis, &interior,
                          read_per_axis, &lo, read_per_axis, &hi, read_per_axis, &padding, &fortran,
                          &parity, &field->parity_dims, &field->compact, &wire, &field->scale))
        return false;
    field->type = cell.type;
    field->elem_size = cell.size;
    field->order = fortran ? RDMA_ORDER_FORTRAN : RDMA_ORDER_C;
    field->parity = (rdma_parity_t)parity;
    field->wire = (rdma_wire_t)wire;
    for (int d = 0; d < RDMA_MAX_DIMS; d++) {
        field->interior[d] = (size_t)interior.at[d];
        field->lo[d] = (size_t)lo.at[d];
        field->hi[d] = (size_t)hi.at[d];
        field->padding[d] = (size_t)padding.at[d];
    }
    return true;
}

static bool read_box(PyObject *tuple, void *result)
{
    struct per_axis first = {0}, count = {0}, stride = {0};
    Py_ssize_t offset = 0;
    rdma_box_t *box = result;
    if (!PyArg_ParseTuple(tuple, "iO&O&O&n", &box->array, read_per_axis, &first, read_per_axis,
                          &count, read_per_axis, &stride, &offset))
        return false;
    box->offset = (size_t)offset;
    for (int d = 0; d < RDMA_MAX_DIMS; d++) {
        box->first[d] = first.at[d];
        box->count[d] = (size_t)count.at[d];
        box->stride[d] = stride.at[d];
    }
    return true;
}

static bool read_list(PyObject *tuple, void *result)
{
    PyArrayObject *send = NULL, *receive = NULL;
    rdma_list_t *list = result;
    if (!PyArg_ParseTuple(tuple, "O&O!O!ii", py_read_pid, &list->pid, &PyArray_Type, &send,
                          &PyArray_Type, &receive, &list->send_tag, &list->receive_tag))
        return false;
    list->nsend = (size_t)PyArray_SIZE(send);
    list->send = PyArray_DATA(send);
    list->nreceive = (size_t)PyArray_SIZE(receive);
    list->receive = PyArray_DATA(receive);
    return true;
}

static rdma_t *handle_of(const struct py_plan *plan)
{
    return plan->context->queue.handle;
}

/* The models change with the library's plan, where no KeyboardInterrupt can come between them. */
static PyObject *adopt_models(struct py_array_plan *self, struct array_models *models)
{
    const struct array_models old = self->models;
    self->models = *models;
    *models = old;
    Py_RETURN_NONE;
}

/* _create_grid(models, grid, fields, star, typed) */
static PyObject *create_grid(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    STRUCT_LIST(fields);
    rdma_grid_t grid = {0};
    PyObject *tuple = NULL;
    int star = 0, typed = 0;
    if (!plan ||
        !PyArg_ParseTuple(args, "O&O&Opp", py_read_models, &models, read_grid, &grid, &tuple, &star,
                          &typed) ||
        !read_structs(tuple, sizeof(rdma_field_t), read_field, &fields))
        return NULL;
    self->has_wire = !typed;
    const unsigned flags = (star ? RDMA_HALO_STAR : RDMA_HALO_BOX) | (typed ? RDMA_HALO_TYPED : 0);
    return WAIT(plan->context, rdma_halo_create(handle_of(plan), &grid, (int)fields.count,
                                                fields.items, flags, &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

/* _create_boxes(models, cell, period, sources, targets) */
static PyObject *create_boxes(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    STRUCT_LIST(sources);
    STRUCT_LIST(targets);
    struct typed_cell cell = {0};
    struct per_axis period = {0};
    PyObject *tuples[2] = {0};
    if (!plan ||
        !PyArg_ParseTuple(args, "O&O&O&OO", py_read_models, &models, read_cell, &cell,
                          read_per_axis, &period, &tuples[0], &tuples[1]) ||
        !read_structs(tuples[0], sizeof(rdma_box_t), read_box, &sources) ||
        !read_structs(tuples[1], sizeof(rdma_box_t), read_box, &targets))
        return NULL;
    rdma_boxes_t boxes = {.ndims = period.count,
                          .nsources = sources.count,
                          .ntargets = targets.count,
                          .sources = sources.items,
                          .targets = targets.items,
                          .narrays = (int)models.count};
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        boxes.period[d] = period.at[d];
    return WAIT(plan->context, rdma_halo_create_boxes(handle_of(plan), &boxes, cell.type,
                                                      cell.width, 0, &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

/* _create_lists(models, cell, lists) */
static PyObject *create_lists(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    STRUCT_LIST(lists);
    struct typed_cell cell = {0};
    PyObject *tuple = NULL;
    return plan &&
                   PyArg_ParseTuple(args, "O&O&O", py_read_models, &models, read_cell, &cell,
                                    &tuple) &&
                   read_structs(tuple, sizeof(rdma_list_t), read_list, &lists) &&
                   WAIT(plan->context,
                        rdma_halo_create_lists(handle_of(plan), (int)lists.count, lists.items,
                                               cell.type, cell.width, 0, &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

/* _set_lists(models, lists) */
static PyObject *set_lists(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_LIVE);
    MODELS(models);
    STRUCT_LIST(lists);
    PyObject *tuple = NULL;
    return plan && PyArg_ParseTuple(args, "O&O", py_read_models, &models, &tuple) &&
                   read_structs(tuple, sizeof(rdma_list_t), read_list, &lists) &&
                   WAIT(plan->context,
                        rdma_halo_set_lists(plan->remains->halo, (int)lists.count, lists.items))
               ? adopt_models(self, &models)
               : NULL;
}

/* _create_index(models, cell, ids, nowned) */
static PyObject *create_index(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    struct typed_cell cell = {0};
    PyArrayObject *ids = NULL;
    Py_ssize_t nowned = 0;
    if (!plan || !PyArg_ParseTuple(args, "O&O&O!n", py_read_models, &models, read_cell, &cell,
                                   &PyArray_Type, &ids, &nowned))
        return NULL;
    const size_t nghosts = (size_t)(PyArray_SIZE(ids) - nowned);
    return WAIT(plan->context,
                rdma_halo_create_index(handle_of(plan), (size_t)nowned, nghosts, PyArray_DATA(ids),
                                       cell.type, cell.width, 0, &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

/* _create_shared_points(models, cell, ids, skip_zero) */
static PyObject *create_shared_points(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    struct typed_cell cell = {0};
    PyArrayObject *ids = NULL;
    int skip_zero = 0;
    if (!plan || !PyArg_ParseTuple(args, "O&O&O!p", py_read_models, &models, read_cell, &cell,
                                   &PyArray_Type, &ids, &skip_zero))
        return NULL;
    const size_t count = (size_t)PyArray_SIZE(ids);
    return WAIT(plan->context, rdma_halo_create_shared_points(
                                   handle_of(plan), count, PyArray_DATA(ids), cell.type, cell.width,
                                   skip_zero ? RDMA_HALO_SKIP_ZERO : 0, &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

/* _create_like(models, cell, model, the models of that from which these were made, nfields) */
static PyObject *create_like(struct py_array_plan *self, PyObject *args)
{
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    MODELS(models);
    struct typed_cell cell = {0};
    struct py_array_plan *other = NULL;
    PyObject *origin = NULL;
    int nfields = 0;
    if (!plan || !PyArg_ParseTuple(args, "O&O&O!Oi", py_read_models, &models, read_cell, &cell,
                                   Py_TYPE((PyObject *)self), &other, &origin, &nfields))
        return NULL;
    PLAN_CALL(model, &other->plan, NEEDS_LIVE);
    if (model && other->models.tuple != origin) {
        py_raise(RDMA_ERR_BUSY, "another thread has replaced the model's lists");
        return NULL;
    }
    return model && WAIT(plan->context,
                         rdma_halo_create_like(model->remains->halo, nfields, cell.type, cell.width,
                                               &plan->remains->halo))
               ? adopt_models(self, &models)
               : NULL;
}

PyMethodDef py_create_methods[] = {
    METHOD("_create_grid", create_grid, METH_VARARGS, NULL),
    METHOD("_create_boxes", create_boxes, METH_VARARGS, NULL),
    METHOD("_create_lists", create_lists, METH_VARARGS, NULL),
    METHOD("_set_lists", set_lists, METH_VARARGS, NULL),
    METHOD("_create_index", create_index, METH_VARARGS, NULL),
    METHOD("_create_shared_points", create_shared_points, METH_VARARGS, NULL),
    METHOD("_create_like", create_like, METH_VARARGS, NULL),
    {0},
};

/* choose_procs(context, extents, grid) */
static PyObject *choose_procs(PyObject *module, PyObject *args)
{
    (void)module;
    struct py_context *context = NULL;
    struct per_axis numbers = {0};
    rdma_grid_t grid = {0};
    size_t extents[RDMA_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "O!O&O&", py_context_type, &context, read_per_axis, &numbers,
                          read_grid, &grid))
        return NULL;
    for (int d = 0; d < RDMA_MAX_DIMS; d++)
        extents[d] = (size_t)numbers.at[d];
    rdma_t *ctx = py_handle(&context->queue);
    if (!ctx || !py_check(ctx, rdma_grid_choose(ctx, extents, &grid)))
        return NULL;
    for (int d = 0; d < grid.ndims; d++)
        numbers.at[d] = grid.procs[d];
    return PyArray_IntTupleFromIntp(grid.ndims, numbers.at);
}

/* compare(context, words) is collective, and fails unless all processes pass the same. */
static PyObject *compare(PyObject *module, PyObject *args)
{
    (void)module;
    struct py_context *context = NULL;
    const char *words = NULL;
    return PyArg_ParseTuple(args, "O!s", py_context_type, &context, &words) &&
                   WAIT(context, rdma_halo_compare(context->queue.handle, words))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *address_of(PyObject *module, PyObject *object)
{
    (void)module;
    OPERAND(array);
    return py_array(object, "array", NULL, &array) ? PyLong_FromVoidPtr(data_of(&array)) : NULL;
}

PyMethodDef py_plan_functions[] = {
    METHOD("choose_procs", choose_procs, METH_VARARGS, NULL),
    METHOD("compare", compare, METH_VARARGS, NULL),
    METHOD("address_of", address_of, METH_O, NULL),
    {0},
};
