/* Arrays over memory that another library has described by its address. */
#include "python/src/device/array.h"

static PyTypeObject *array_type;

const struct py_device_array *py_as_device_array(PyObject *object)
{
    return Py_IS_TYPE(object, array_type) ? (struct py_device_array *)object : NULL;
}

/* The arguments start with (address, dtype, shape, strides, writable, owner). `strides` may be
 * None, for C order, and `owner` keeps the memory alive. */
static PyObject *array_at(PyObject *args, int *has_other_stream)
{
    static char nothing;
    PyArray_Descr *dtype = NULL;
    PyObject *address = NULL, *counts = NULL, *steps = NULL, *owner = NULL;
    int writable = 0;
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    if (!PyArg_ParseTuple(args, "OO!OOpO|p", &address, &PyArrayDescr_Type, &dtype, &counts, &steps,
                          &writable, &owner, has_other_stream))
        return NULL;
    OWNED PyObject *number = PyNumber_Index(address);
    void *data = number ? PyLong_AsVoidPtr(number) : NULL;
    const int ndim = PyErr_Occurred() ? -1 : PyArray_IntpFromSequence(counts, shape, NPY_MAXDIMS);
    const int nstrides =
        ndim < 0 || steps == Py_None ? ndim : PyArray_IntpFromSequence(steps, strides, NPY_MAXDIMS);
    if (nstrides < 0)
        return NULL;
    if (nstrides != ndim || ndim > NPY_MAXDIMS) {
        py_raise_value("it has %d extents and %d strides", ndim, nstrides);
        return NULL;
    }
    /* For a NULL address, NumPy would allocate the elements. */
    Py_INCREF((PyObject *)dtype);
    OWNED PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, steps == Py_None ? NULL : strides,
                             data ? data : &nothing, writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && !data && PyArray_SIZE((PyArrayObject *)array) > 0) {
        py_raise_value("it has elements, but no address");
        return NULL;
    }
    return array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) == 0
               ? Py_NewRef(array)
               : NULL;
}

static PyObject *host_array(PyObject *module, PyObject *args)
{
    (void)module;
    return array_at(args, &(int){0});
}

/* DeviceArray(address, dtype, shape, strides, writable, owner, has_other_stream) */
static PyObject *new_array(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    int has_other_stream = 0;
    OWNED PyObject *array = array_at(args, &has_other_stream);
    PyArrayObject *hidden = (PyArrayObject *)array;
    if (!array)
        return NULL;
    /* The library would read an address that it does not know from the host. */
    if (PyArray_SIZE(hidden) > 0 && !rdma_is_device(NULL, PyArray_DATA(hidden))) {
        py_raise(RDMA_ERR_DEVICE,
                 "no CUDA or HIP driver knows %p as device memory, or RDMA_DEVICE_BACKEND rules "
                 "that driver out",
                 PyArray_DATA(hidden));
        return NULL;
    }
    struct py_device_array *self = (struct py_device_array *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->hidden = (PyArrayObject *)Py_NewRef(array);
    self->has_other_stream = has_other_stream;
    return (PyObject *)self;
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
    static PyMethodDef functions[] = {METHOD("host_array", host_array, METH_VARARGS, NULL), {0}};
    array_type = py_add_type(module, &spec, NULL, (PyMethodDef *[]){NULL});
    return array_type && PyModule_AddFunctions(module, functions) == 0;
}
