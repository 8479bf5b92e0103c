/* Takes over a DLPack capsule, of version 1 or from before there were versions. NumPy's own
 * from_dlpack refuses device memory, and in some releases makes every array read-only. */
#include "python/src/device/array.h"

/* The structures of the protocol. */
struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for C order */
    uint64_t byte_offset;
};

struct dl_managed {
    struct dl_tensor tensor;
    void *manager;
    void (*deleter)(struct dl_managed *);
};

struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

static void delete_managed(PyObject *owner)
{
    struct dl_managed *managed = PyCapsule_GetPointer(owner, NULL);
    if (managed->deleter)
        managed->deleter(managed);
}

static void delete_versioned(PyObject *owner)
{
    struct dl_versioned *versioned = PyCapsule_GetPointer(owner, NULL);
    if (versioned->deleter)
        versioned->deleter(versioned);
}

static PyObject *array_of(const struct dl_tensor *tensor, bool writable, PyObject *owner,
                          PyObject *dtype_of)
{
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    if (tensor->ndim < 0 || tensor->ndim > NPY_MAXDIMS) {
        py_raise_value("the array has %d axes", tensor->ndim);
        return NULL;
    }
    OWNED PyObject *dtype =
        PyObject_CallFunction(dtype_of, "iii", tensor->code, tensor->bits, tensor->lanes);
    if (!dtype)
        return NULL;
    for (int d = 0; d < tensor->ndim; d++) {
        shape[d] = tensor->shape[d];
        strides[d] = tensor->strides ? tensor->strides[d] * (tensor->bits * tensor->lanes / 8) : 0;
    }
    char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    return py_array_at(data, (PyArray_Descr *)dtype, tensor->ndim, shape,
                       tensor->strides ? strides : NULL, writable, owner);
}

/* from_dlpack(capsule, on_device, dtype_of), where dtype_of(code, bits, lanes) gives a dtype. */
static PyObject *from_dlpack(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *capsule = NULL, *dtype_of = NULL;
    int on_device = 0;
    if (!PyArg_ParseTuple(args, "OpO", &capsule, &on_device, &dtype_of))
        return NULL;
    const bool has_version = PyCapsule_IsValid(capsule, "dltensor_versioned");
    void *pointer = PyCapsule_GetPointer(capsule, has_version ? "dltensor_versioned" : "dltensor");
    const struct dl_versioned *versioned = pointer;
    if (!pointer || (has_version && versioned->major != 1)) {
        py_raise_type("__dlpack__ gave no unused capsule of DLPack 1 or earlier");
        return NULL;
    }
    OWNED PyObject *owner =
        PyCapsule_New(pointer, NULL, has_version ? delete_versioned : delete_managed);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, has_version ? "used_dltensor_versioned" : "used_dltensor");

    /* What is written to a copy would be lost. */
    const bool writable = !has_version || !(versioned->flags & (DL_READ_ONLY | DL_IS_COPIED));
    OWNED PyObject *array =
        array_of(has_version ? &versioned->tensor : &((struct dl_managed *)pointer)->tensor,
                 writable, owner, dtype_of);
    return array && on_device ? py_new_device_array((PyArrayObject *)array, false)
                              : Py_XNewRef(array);
}

PyMethodDef py_dlpack_functions[] = {
    METHOD("from_dlpack", from_dlpack, METH_VARARGS, NULL),
    {0},
};
