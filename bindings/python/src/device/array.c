#include "python/src/device/array.h"

static PyTypeObject *array_type;

const struct py_device_array *py_as_device_array(PyObject *object)
{
    return Py_IS_TYPE(object, array_type) ? (struct py_device_array *)object : NULL;
}

PyObject *py_array_at(void *data, PyArray_Descr *dtype, int ndim, const npy_intp *shape,
                      const npy_intp *strides, bool writable, PyObject *owner)
{
    /* For a NULL address, NumPy would allocate the elements. */
    static char nothing;
    if (!data && PyArray_MultiplyList(shape, ndim) != 0) {
        py_raise_value("the array has elements, but no address");
        return NULL;
    }
    Py_INCREF((PyObject *)dtype);
    OWNED PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, data ? data : &nothing,
                             writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    return array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) == 0
               ? Py_NewRef(array)
               : NULL;
}

PyObject *py_new_device_array(PyArrayObject *hidden, bool has_other_stream)
{
    /* The library would read an address that it does not know from the host. */
    if (PyArray_SIZE(hidden) > 0 && !rdma_is_device(NULL, PyArray_DATA(hidden))) {
        py_raise(RDMA_ERR_DEVICE, "the array claims to be on a device, but no CUDA or HIP driver "
                                  "knows its address; check RDMA_DEVICE_BACKEND");
        return NULL;
    }
    struct py_device_array *self = (struct py_device_array *)PyType_GenericAlloc(array_type, 0);
    if (!self)
        return NULL;
    self->hidden = (PyArrayObject *)Py_NewRef((PyObject *)hidden);
    self->has_other_stream = has_other_stream;
    return (PyObject *)self;
}

/* DeviceArray(address, dtype, shape, strides, writable, owner, has_other_stream) */
static PyObject *new_array(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    unsigned long long address = 0;
    PyArray_Descr *dtype = NULL;
    PyObject *counts = NULL, *steps = NULL, *owner = NULL;
    int writable = 0, has_other_stream = 0;
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    if (!PyArg_ParseTuple(args, "KO!OOpOp", &address, &PyArrayDescr_Type, &dtype, &counts, &steps,
                          &writable, &owner, &has_other_stream))
        return NULL;
    const int ndim = PyArray_IntpFromSequence(counts, shape, NPY_MAXDIMS);
    const int nstrides =
        ndim < 0 || steps == Py_None ? ndim : PyArray_IntpFromSequence(steps, strides, NPY_MAXDIMS);
    if (nstrides < 0)
        return NULL;
    if (nstrides != ndim || ndim > NPY_MAXDIMS) {
        py_raise_value("the array has %d extents and %d strides", ndim, nstrides);
        return NULL;
    }
    OWNED PyObject *hidden = py_array_at((void *)(uintptr_t)address, dtype, ndim, shape,
                                         steps == Py_None ? NULL : strides, writable, owner);
    return hidden ? py_new_device_array((PyArrayObject *)hidden, has_other_stream) : NULL;
}

static void free_array(PyObject *self)
{
    Py_XDECREF((PyObject *)((struct py_device_array *)self)->hidden);
    py_free_object(self);
}

static PyObject *get_hidden(PyObject *self, void *name)
{
    return PyObject_GetAttrString((PyObject *)((struct py_device_array *)self)->hidden, name);
}

bool py_add_device_arrays(PyObject *module)
{
#define ATTRIBUTE(name)                                                                            \
    {                                                                                              \
        name, get_hidden, NULL, NULL, name                                                         \
    }
    static PyGetSetDef attributes[] = {
        ATTRIBUTE("dtype"), ATTRIBUTE("shape"),    ATTRIBUTE("strides"),
        ATTRIBUTE("ndim"),  ATTRIBUTE("size"),     ATTRIBUTE("nbytes"),
        ATTRIBUTE("flags"), ATTRIBUTE("itemsize"), {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, new_array}, {Py_tp_dealloc, free_array}, {Py_tp_getset, attributes}, {0}};
    PyType_Spec spec = {"rdma4py._core.DeviceArray", sizeof(struct py_device_array), 0,
                        Py_TPFLAGS_DEFAULT, slots};
    array_type = py_add_type(module, &spec, NULL, (PyMethodDef *[]){NULL});
    return array_type;
}
