/* Arguments other than arrays. The limited API has no parser for METH_FASTCALL, and building the
 * tuple and the dictionary that PyArg_ParseTupleAndKeywords takes would cost as much as a put. */
#include "python/src/binding.h"

#include <limits.h>

/* The position of `name` in a NULL-terminated list, or -1. */
static int position_of(PyObject *name, const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
            return i;
    }
    return -1;
}

bool py_parse_keywords(const struct signature *signature, FASTCALL, PyObject **values)
{
    const char *const name = signature->name;
    int count = 0;
    while (signature->parameters[count])
        count++;
    if (nargs > count)
        return BAD_TYPE("%s() takes at most %d arguments, not %zd", name, count, nargs);
    for (Py_ssize_t i = 0; i < nargs; i++)
        values[i] = args[i];

    const Py_ssize_t nkeywords = kwnames ? PyTuple_Size(kwnames) : 0;
    for (Py_ssize_t k = 0; k < nkeywords; k++) {
        PyObject *keyword = PyTuple_GetItem(kwnames, k);
        const int i = position_of(keyword, signature->parameters);
        if (i < 0)
            return BAD_TYPE("%s() has no argument %R", name, keyword);
        if (values[i])
            return BAD_TYPE("%s() got the argument %R twice", name, keyword);
        values[i] = args[nargs + k];
    }
    for (int i = 0; i < count; i++) {
        if (i < signature->required && !values[i])
            return BAD_TYPE("%s() needs the argument '%s'", name, signature->parameters[i]);
        if (i >= signature->required && values[i] == Py_None)
            values[i] = NULL;
    }
    return true;
}

static bool integer_within(PyObject *object, const char *role, long least, long most, long *value)
{
    int overflow = 0;
    *value = PyLong_AsLongAndOverflow(object, &overflow);
    if (UNLIKELY(*value == -1 && PyErr_Occurred()))
        return PyErr_ExceptionMatches(PyExc_TypeError) &&
               BAD_TYPE("%s must be an integer, not %R", role, Py_TYPE(object));
    if (UNLIKELY(overflow || *value < least || *value > most))
        return BAD_VALUE("%s is %S, which is out of range", role, object);
    return true;
}

bool py_int(PyObject *object, const char *role, int *value)
{
    long wide = 0;
    const bool valid = integer_within(object, role, INT_MIN, INT_MAX, &wide);
    *value = (int)wide;
    return valid;
}

bool py_size(PyObject *object, const char *role, size_t *value)
{
    long wide = 0;
    const bool valid = integer_within(object, role, 0, LONG_MAX, &wide);
    *value = (size_t)wide;
    return valid;
}

/* In the order of rdma_op_t. */
static const char *const op_names[] = {"copy", "sum", "product", "min", "max",
                                       "and",  "or",  "xor",     NULL};

bool py_op(PyObject *object, rdma_op_t *op)
{
    const int position = !object                   ? RDMA_OP_SUM
                         : PyUnicode_Check(object) ? position_of(object, op_names)
                                                   : -1;
    if (position < 0)
        return BAD_VALUE("op is %R, but must be 'copy', 'sum', 'product', 'min', 'max', 'and', "
                         "'or' or 'xor'",
                         object);
    *op = (rdma_op_t)position;
    return true;
}

bool py_number_type(PyArray_Descr *dtype, rdma_op_t op, rdma_type_t *type)
{
    enum { WIDE = sizeof(long) == 8 };
    static const struct {
        int numpy;
        rdma_type_t own;
    } types[] = {
        {NPY_DOUBLE, RDMA_TYPE_DOUBLE},
        {NPY_LONG, WIDE ? RDMA_TYPE_INT64 : RDMA_TYPE_INT32},
        {NPY_FLOAT, RDMA_TYPE_FLOAT},
        {NPY_INT, RDMA_TYPE_INT32},
        {NPY_LONGLONG, RDMA_TYPE_INT64},
        {NPY_SHORT, RDMA_TYPE_INT16},
        {NPY_BYTE, RDMA_TYPE_INT8},
        {NPY_ULONG, WIDE ? RDMA_TYPE_UINT64 : RDMA_TYPE_UINT32},
        {NPY_UINT, RDMA_TYPE_UINT32},
        {NPY_ULONGLONG, RDMA_TYPE_UINT64},
        {NPY_USHORT, RDMA_TYPE_UINT16},
        {NPY_UBYTE, RDMA_TYPE_UINT8},
        {NPY_BOOL, RDMA_TYPE_UINT8},
        {NPY_CDOUBLE, RDMA_TYPE_COMPLEX_DOUBLE},
        {NPY_CFLOAT, RDMA_TYPE_COMPLEX_FLOAT},
    };
    if (dtype->type_num == NPY_BOOL && op == RDMA_OP_SUM)
        return BAD_TYPE("bools have no 'sum'; use op='or', or integers to count");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].numpy == dtype->type_num) {
            *type = types[i].own;
            return true;
        }
    }
    return BAD_TYPE("op '%s' takes bools, integers, and real or complex numbers of single or "
                    "double precision, not %S",
                    op_names[op], dtype);
}
