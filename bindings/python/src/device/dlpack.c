/* Takes over a DLPack capsule, of version 1 or from before there were versions. NumPy's own
 * from_dlpack refuses device memory, and in some releases makes every array read-only. */
#include "python/src/binding.h"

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

#define VERSIONED "dltensor_versioned"

/* A deleter may run Python code, which must not meet the exception that is dropping the array. */
static void call_deleter(PyObject *owner)
{
    PyObject *type = NULL, *value = NULL, *trace = NULL;
    PyErr_Fetch(&type, &value, &trace);
    const char *name = PyCapsule_GetName(owner);
    void *pointer = PyCapsule_GetPointer(owner, name);
    struct dl_versioned *versioned = pointer;
    struct dl_managed *managed = pointer;
    if (name && versioned->deleter)
        versioned->deleter(versioned);
    else if (!name && managed->deleter)
        managed->deleter(managed);
    PyErr_Restore(type, value, trace);
}

/* The product wraps round, because CuPy divides a negative stride as an unsigned number. */
static PyObject *tuple_of(const int64_t *numbers, int count, uint64_t factor)
{
    npy_intp products[NPY_MAXDIMS];
    for (int d = 0; d < count; d++)
        products[d] = (npy_intp)((uint64_t)numbers[d] * factor);
    return PyArray_IntTupleFromIntp(count, products);
}

static PyObject *describe(const struct dl_tensor *tensor, PyObject *writable, PyObject *owner)
{
    const int ndim = tensor->ndim;
    if (ndim < 0 || ndim > NPY_MAXDIMS || (ndim > 0 && !tensor->shape)) {
        py_raise_value("it has %d axes%s", ndim, tensor->shape ? "" : ", but no shape");
        return NULL;
    }
    const uint64_t item_size = (uint64_t)tensor->bits * tensor->lanes / 8;
    const unsigned long long address =
        tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
    OWNED PyObject *shape = tuple_of(tensor->shape, ndim, 1);
    OWNED PyObject *strides =
        shape && tensor->strides ? tuple_of(tensor->strides, ndim, item_size) : Py_NewRef(Py_None);
    return shape && strides
               ? Py_BuildValue("OiK(iii)OOO", owner, tensor->device_type, address, tensor->code,
                               tensor->bits, tensor->lanes, shape, strides, writable)
               : NULL;
}

/* Gives (owner, device type, address, (code, bits, lanes), shape, strides in bytes, writable).
 * The owner calls the deleter. `writable` is None if the capsule cannot say. */
static PyObject *take_dlpack(PyObject *module, PyObject *capsule)
{
    (void)module;
    const bool has_version = PyCapsule_IsValid(capsule, VERSIONED);
    void *pointer = PyCapsule_GetPointer(capsule, has_version ? VERSIONED : "dltensor");
    const struct dl_versioned *versioned = pointer;
    if (!pointer || (has_version && versioned->major != 1)) {
        py_raise_type("__dlpack__ gave no unused capsule of DLPack 1 or earlier");
        return NULL;
    }
    OWNED PyObject *owner =
        PyCapsule_New(pointer, has_version ? "used_" VERSIONED : NULL, call_deleter);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, has_version ? "used_" VERSIONED : "used_dltensor");
    if (!has_version)
        return describe(&((struct dl_managed *)pointer)->tensor, Py_None, owner);

    /* What is written to a copy would be lost. */
    const bool read_only = versioned->flags & (DL_READ_ONLY | DL_IS_COPIED);
    return describe(&versioned->tensor, read_only ? Py_False : Py_True, owner);
}

PyMethodDef py_dlpack_functions[] = {
    METHOD("take_dlpack", take_dlpack, METH_O, NULL),
    {0},
};
