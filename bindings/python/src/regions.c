/* Regions. An array is its own handle, so the context has two dictionaries:
 *
 *   regions  slot -> (key, the slot that the key had before or None, the objects to keep alive)
 *   slots    key -> the object's latest slot
 *
 * The key is the id of the object that was registered, and its negative for a local region. The
 * dictionaries change here, where no KeyboardInterrupt can come between them and the library. */
#include "python/src/remote.h"

#define HOLD_NAME "rdma4py.hold"
#define RANK_MAX 15

static PyObject *key_of(const PyObject *object, bool is_global)
{
    return PyLong_FromSsize_t(is_global ? (Py_ssize_t)object : -(Py_ssize_t)object);
}

/* Gives 0 if the object is not registered. */
static bool look_up(const struct py_context *context, const PyObject *object, bool is_global,
                    rdma_slot_t *slot)
{
    OWNED PyObject *key = key_of(object, is_global);
    PyObject *number = key ? PyDict_GetItem(context->slots, key) : NULL;
    *slot = number ? PyLong_AsUnsignedLongLong(number) : 0;
    return key;
}

static bool is_dense(const struct operand *array)
{
    return PyArray_IS_C_CONTIGUOUS(array->array) || PyArray_IS_F_CONTIGUOUS(array->array);
}

/* The latest empty global region at this address, or 0. The library finds only bytes. */
static rdma_slot_t empty_region_at(const struct py_context *context, const void *data)
{
    PyObject *number = NULL, *entry = NULL;
    rdma_slot_t slot = 0;
    for (Py_ssize_t at = 0; PyDict_Next(context->regions, &at, &number, &entry);) {
        PyObject *array = PyTuple_GetItem(entry, 3);
        if (PyLong_AsSsize_t(PyTuple_GetItem(entry, 0)) > 0 && PyArray_Check(array) &&
            PyArray_DATA((PyArrayObject *)array) == data &&
            PyArray_SIZE((PyArrayObject *)array) == 0)
            slot = PyLong_AsUnsignedLongLong(number);
    }
    return slot;
}

bool py_slot_of(const struct py_queue *queue, PyObject *object, const struct operand *array,
                const char *role, rdma_slot_t *slot)
{
    rdma_t *ctx = py_handle(queue);
    struct py_context *context = queue->context;
    if (LIKELY(ctx && object == context->last_named)) {
        *slot = context->last_slot;
        return true;
    }
    if (!ctx || !look_up(context, object, true, slot))
        return false;
    context->last_named = *slot ? object : NULL;
    context->last_slot = *slot;

    /* It may be another view of all the same bytes, such as u.ravel(). */
    if (!*slot && size_of(array) == 0)
        *slot = empty_region_at(context, data_of(array));
    if (*slot)
        return true;
    rdma_remote_t region;
    size_t offset = 0;
    if (rdma_find_remote(ctx, data_of(array), queue->pid, &region) != RDMA_SUCCESS) {
        /* An empty put says why, if the context takes no transfers. */
        if (py_check(ctx, rdma_put(ctx, NULL, queue->pid, NULL, 0)))
            py_raise(RDMA_ERR_UNREGISTERED, "%s is not a registered array", role);
        return false;
    }
    if (region.offset != 0 || region.size != size_of(array) || !is_dense(array))
        return BAD_VALUE("%s must be a whole registered array, not a part of one", role);
    return py_check(ctx, rdma_find_slot(ctx, data_of(array), slot, &offset));
}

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

static bool list_region(struct py_context *self, rdma_slot_t slot, PyObject *object,
                        PyObject *array, bool is_global)
{
    self->last_named = NULL;
    OWNED PyObject *key = key_of(object, is_global);
    OWNED PyObject *number = PyLong_FromUnsignedLongLong(slot);
    PyObject *before = key ? PyDict_GetItem(self->slots, key) : NULL;
    OWNED PyObject *entry =
        key && number ? PyTuple_Pack(4, key, before ? before : Py_None, object, array) : NULL;
    if (entry && PyDict_SetItem(self->regions, number, entry) == 0)
        return PyDict_SetItem(self->slots, key, number) == 0;
    Py_INCREF(array); /* for good, as peers can write to it */
    return false;
}

static bool unlist_region(struct py_context *self, rdma_slot_t slot)
{
    self->last_named = NULL;
    OWNED PyObject *number = PyLong_FromUnsignedLongLong(slot);
    OWNED PyObject *entry = number ? PyObject_GetItem(self->regions, number) : NULL;
    if (!entry)
        return false;
    PyObject *key = PyTuple_GetItem(entry, 0), *before = PyTuple_GetItem(entry, 1);
    return (before == Py_None ? PyDict_DelItem(self->slots, key)
                              : PyDict_SetItem(self->slots, key, before)) == 0 &&
           PyDict_DelItem(self->regions, number) == 0;
}

/* What the processes compare about an array. */
struct stated_array {
    rdma_array_t stated;
    size_t strides[RANK_MAX];
};

/* An array with one axis longer than 1 is in both orders, and an empty one has no elements to
 * disagree about, so these state no order. In case `fortran` is not what a peer has, a stride of 0
 * makes a shape in that order unlike any in C order. */
static void state_array(const struct operand *array, const char *type, bool fortran,
                        struct stated_array *result)
{
    const int ndim = PyArray_NDIM(array->array);
    const bool is_empty = count_of(array) == 0;
    int rank = 0, long_axes = 0;
    size_t stride = item_size_of(array);
    for (int d = 0; d < ndim; d++) {
        const size_t extent = (size_t)PyArray_DIM(array->array, fortran ? d : ndim - 1 - d);
        if (fortran && d == 1)
            result->strides[rank++] = 0;
        if (rank < RANK_MAX)
            result->strides[rank++] = stride;
        stride *= extent;
        long_axes += extent > 1;
    }
    result->stated = (rdma_array_t){.rank = rank,
                                    .strides = result->strides,
                                    .type = is_empty ? NULL : type,
                                    .order = is_empty || long_axes < 2 ? NULL
                                             : fortran                 ? "Fortran"
                                                                       : "C"};
}

static rdma_status_t count_in_elements(rdma_t *ctx, rdma_status_t status, const rdma_slot_t *slot,
                                       size_t item_size)
{
    if (status == RDMA_SUCCESS)
        rdma_set_region_elem_size(ctx, *slot, item_size);
    return status;
}

/* _register(object, array, type), where a type of None makes a local region. */
static PyObject *register_array(struct py_context *self, PyObject *args)
{
    PyObject *object = NULL, *converted = NULL;
    const char *type = NULL;
    OPERAND(array);
    if (!PyArg_ParseTuple(args, "OOz", &object, &converted, &type) ||
        !py_array(converted, "array", &self->ordering, &array))
        return NULL;
    struct stated_array about;
    state_array(&array, type, py_is_in_fortran_order(&array), &about);
    char *data = data_of(&array);
    const size_t size = size_of(&array), item_size = item_size_of(&array);
    rdma_slot_t slot = 0;
    if (!py_begin_wait(self))
        return NULL;
    rdma_t *ctx = self->queue.handle;
    const rdma_status_t status =
        type ? rdma_register_array(ctx, data, size, NULL, &about.stated, &slot)
             : rdma_register_local(ctx, data, size, &slot);
    return py_end_wait(self, count_in_elements(ctx, status, &slot, item_size)) &&
                   list_region(self, slot, object, converted, type)
               ? Py_NewRef(Py_None)
               : NULL;
}

static void release_hold(PyObject *capsule)
{
    rdma_release_hold(PyCapsule_GetPointer(capsule, HOLD_NAME));
}

/* An array like `model` over a block, whose bytes last as long as the array or a view of it. */
static PyObject *array_over(const struct operand *model, bool fortran, void *data,
                            rdma_hold_t *hold)
{
    OWNED PyObject *capsule = PyCapsule_New(hold, HOLD_NAME, release_hold);
    if (!capsule) {
        rdma_release_hold(hold);
        return NULL;
    }
    PyArray_Descr *dtype = PyArray_DESCR(model->array);
    Py_INCREF((PyObject *)dtype);
    OWNED PyObject *array = PyArray_NewFromDescr(
        &PyArray_Type, dtype, PyArray_NDIM(model->array), PyArray_DIMS(model->array), NULL, data,
        fortran ? NPY_ARRAY_FARRAY : NPY_ARRAY_CARRAY, NULL);
    return array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(capsule)) == 0
               ? Py_NewRef(array)
               : NULL;
}

/* _alloc(model, type, fortran) */
static PyObject *allocate(struct py_context *self, PyObject *args)
{
    PyObject *object = NULL;
    const char *type = NULL;
    int fortran = 0;
    OPERAND(model);
    if (!PyArg_ParseTuple(args, "Osp", &object, &type, &fortran) ||
        !py_array(object, "the array", NULL, &model))
        return NULL;
    struct stated_array about;
    state_array(&model, type, fortran, &about);
    void *data = NULL;
    rdma_slot_t slot = 0;
    rdma_hold_t *hold = NULL;
    if (!py_begin_wait(self))
        return NULL;
    rdma_t *ctx = self->queue.handle;
    const rdma_status_t status =
        rdma_alloc_array(ctx, size_of(&model), &about.stated, &data, &slot, &hold);
    if (!py_end_wait(self, count_in_elements(ctx, status, &slot, item_size_of(&model))))
        return NULL;
    OWNED PyObject *array = array_over(&model, fortran, data, hold);
    return array && list_region(self, slot, array, array, true) ? Py_NewRef(array) : NULL;
}

/* _find(object, prefers_local) gives the slot and the address. */
static PyObject *find(struct py_context *self, PyObject *args)
{
    PyObject *object = NULL;
    int prefers_local = 0;
    rdma_slot_t slot = 0;
    OPERAND(array);
    if (!PyArg_ParseTuple(args, "Op", &object, &prefers_local) ||
        !py_array(object, "array", NULL, &array) ||
        (prefers_local && !look_up(self, object, false, &slot)) ||
        (!slot && !py_slot_of(&self->queue, object, &array, "array", &slot)))
        return NULL;
    return Py_BuildValue("KN", (unsigned long long)slot, PyLong_FromVoidPtr(data_of(&array)));
}

/* _release(slot, address), where an address of 0 deregisters and any other frees. */
static PyObject *release(struct py_context *self, PyObject *args)
{
    unsigned long long slot = 0, address = 0;
    if (!PyArg_ParseTuple(args, "KK", &slot, &address) ||
        !WAIT(self, address ? rdma_free(self->queue.handle, (void *)(uintptr_t)address)
                            : rdma_deregister(self->queue.handle, slot)))
        return NULL;
    return unlist_region(self, slot) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_name(struct py_context *self, PyObject *args)
{
    unsigned long long slot = 0;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "Kz", &slot, &name)) {
        py_raise_type("name must be None, or a str that UTF-8 can encode and that has no NUL");
        return NULL;
    }
    rdma_t *ctx = py_handle(&self->queue);
    return ctx && py_check(ctx, rdma_set_region_name(ctx, slot, name)) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef py_region_methods[] = {
    METHOD("_register", register_array, METH_VARARGS, NULL),
    METHOD("_alloc", allocate, METH_VARARGS, NULL),
    METHOD("_find", find, METH_VARARGS, NULL),
    METHOD("_release", release, METH_VARARGS, NULL),
    METHOD("_set_region_name", set_name, METH_VARARGS, NULL),
    {0},
};
