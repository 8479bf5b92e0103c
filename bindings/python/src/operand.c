/* The slow paths of operand.h. rdma4py._arrays knows the protocols and the rules for dtypes. */
#include "python/src/operand.h"

#include "python/src/device/array.h"

#include <float.h>
#include <math.h>

/* rdma4py._arrays imports this module, so it is looked up at its first use. */
static PyObject *arrays_module(void)
{
    static PyObject *module;
    if (!module)
        module = PyImport_ImportModule("rdma4py._arrays");
    return module;
}

static bool take_converted(PyObject *converted, struct ordering *ordering, struct operand *operand)
{
    if (!converted)
        return false;
    const struct py_device_array *device = py_as_device_array(converted);
    operand->array = (PyArrayObject *)Py_NewRef(device ? (PyObject *)device->hidden : converted);
    operand->on_device = device;
    if (device && ordering)
        ordering->meets_other_stream |= device->has_other_stream;
    return true;
}

bool py_convert_array(PyObject *object, const char *role, struct ordering *ordering,
                      struct operand *operand)
{
    PyObject *arrays = arrays_module();
    OWNED PyObject *converted = arrays ? PyObject_CallMethod(arrays, "as_array", "OsO", object,
                                                             role, stream_number(ordering))
                                       : NULL;
    return take_converted(converted, ordering, operand);
}

/* Whether it is a Python float or int that `dtype` is sure to hold. */
static bool is_fitting_number(PyObject *object, const PyArray_Descr *dtype)
{
    static const struct {
        long long least, most;
    } ranges[NPY_OBJECT] = {
        [NPY_INT] = {INT_MIN, INT_MAX},
        [NPY_UINT] = {0, UINT_MAX},
        [NPY_LONG] = {LONG_MIN, LONG_MAX},
        [NPY_ULONG] = {0, LONG_MAX},
        [NPY_FLOAT] = {-(1LL << FLT_MANT_DIG), 1LL << FLT_MANT_DIG},
        [NPY_DOUBLE] = {-(1LL << DBL_MANT_DIG), 1LL << DBL_MANT_DIG},
    };
    if (PyFloat_CheckExact(object))
        return !dtype || dtype->type_num == NPY_DOUBLE ||
               (dtype->type_num == NPY_FLOAT && fabs(PyFloat_AsDouble(object)) <= FLT_MAX);
    const int type = dtype ? dtype->type_num : NPY_LONG;
    if (!PyLong_CheckExact(object) || type >= NPY_OBJECT)
        return false;
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow && ranges[type].least <= value && value <= ranges[type].most;
}

static PyObject *array_of_number(PyObject *object, PyArray_Descr *dtype)
{
    Py_XINCREF((PyObject *)dtype);
    return PyArray_FromAny(object, dtype, 0, 0, 0, NULL);
}

/* as_number(object, dtype) gives None where rdma4py._arrays has to look closer. */
static PyObject *as_number(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *object = NULL, *given = NULL;
    if (!PyArg_ParseTuple(args, "OO", &object, &given))
        return NULL;
    PyArray_Descr *dtype = PyArray_DescrCheck(given) ? (PyArray_Descr *)given : NULL;
    return is_fitting_number(object, dtype) ? array_of_number(object, dtype) : Py_NewRef(Py_None);
}

PyMethodDef py_operand_functions[] = {
    METHOD("as_number", as_number, METH_VARARGS, NULL),
    {0},
};

bool py_convert_values(PyObject *object, const char *role, PyArray_Descr *dtype,
                       struct ordering *ordering, struct operand *operand)
{
    const bool is_untyped = is_fitting_number(object, dtype);
    if (is_untyped || PyArray_IsScalar(object, Number)) {
        operand->array = (PyArrayObject *)array_of_number(object, is_untyped ? dtype : NULL);
        return operand->array;
    }
    PyObject *arrays = arrays_module();
    OWNED PyObject *converted =
        arrays ? PyObject_CallMethod(arrays, "as_values", "OsOO", object, role,
                                     dtype ? (PyObject *)dtype : Py_None, stream_number(ordering))
               : NULL;
    return take_converted(converted, ordering, operand);
}

bool py_new_array(int ndim, const npy_intp *shape, PyArray_Descr *dtype, struct operand *operand)
{
    Py_INCREF((PyObject *)dtype);
    operand->array = (PyArrayObject *)PyArray_Zeros(ndim, shape, dtype, 0);
    return operand->array;
}

bool py_copy_operand(struct operand *operand)
{
    OWNED PyObject *original = (PyObject *)operand->array;
    operand->array = (PyArrayObject *)PyArray_NewCopy((PyArrayObject *)original, NPY_CORDER);
    return operand->array;
}

bool py_check_contiguous(const struct operand *operand, const char *role)
{
    return PyArray_IS_C_CONTIGUOUS(operand->array) ||
           BAD_VALUE("%s must be contiguous, in C order", role);
}

bool py_make_contiguous(struct operand *operand, const char *role)
{
    return operand->on_device || PyArray_IS_C_CONTIGUOUS(operand->array)
               ? py_check_contiguous(operand, role)
               : py_copy_operand(operand);
}

bool py_is_in_fortran_order(const struct operand *operand)
{
    PyArrayObject *array = operand->array;
    const int last = PyArray_NDIM(array) - 1;
    const npy_intp size = PyArray_ITEMSIZE(array);
    if (last < 1 || !PyArray_IS_F_CONTIGUOUS(array))
        return false;
    /* Shapes such as (1, n) and (n, 1) are in both orders, so there the strides tell. */
    return !PyArray_IS_C_CONTIGUOUS(array) ||
           (PyArray_STRIDE(array, 0) == size &&
            (PyArray_STRIDE(array, last) > size || PyArray_DIM(array, last) > 1));
}

bool py_transpose_operand(struct operand *operand)
{
    OWNED PyObject *original = (PyObject *)operand->array;
    operand->array = (PyArrayObject *)PyArray_Transpose((PyArrayObject *)original, NULL);
    return operand->array;
}

bool py_digest_dtype(const struct operand *operand, uint64_t *digest)
{
    PyArray_Descr *dtype = PyArray_DESCR(operand->array);
    *digest = item_size_of(operand) << CHAR_BIT | (unsigned char)dtype->kind;
    if (PyTypeNum_ISNUMBER(dtype->type_num) || PyTypeNum_ISSTRING(dtype->type_num))
        return true;
    PyObject *arrays = arrays_module();
    OWNED PyObject *name = arrays ? PyObject_CallMethod(arrays, "name_of", "O", dtype) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    for (const char *at = text; at && *at; at++)
        *digest = mix_bits(*digest) + (unsigned char)*at;
    return text;
}

bool py_compare_dtypes(const struct operand *one, const char *role, const struct operand *other,
                       const char *other_role)
{
    PyArray_Descr *first = PyArray_DESCR(one->array), *second = PyArray_DESCR(other->array);
    return PyArray_EquivTypes(first, second) ||
           BAD_TYPE("%s has dtype %S, but %s has dtype %S", role, first, other_role, second);
}

bool py_refuse_shape(const struct operand *operand, const char *role, int ndim,
                     const npy_intp *shape, const char *other_role)
{
    OWNED PyObject *wanted = PyArray_IntTupleFromIntp(ndim, shape);
    OWNED PyObject *found =
        PyArray_IntTupleFromIntp(PyArray_NDIM(operand->array), PyArray_DIMS(operand->array));
    return wanted && found &&
           BAD_VALUE("%s has shape %R, but %s has shape %R", role, found, other_role, wanted);
}
