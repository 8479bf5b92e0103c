/* What all files of the extension rdma4py._core share: errors, arguments and method tables.
 *
 * A function that gives false or NULL has raised a Python exception. */
#ifndef RDMAI_PYTHON_BINDING_H
#define RDMAI_PYTHON_BINDING_H

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the names are Python's */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL py_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "util/buffer.h"

/* A reference that ends with its scope. */
#define OWNED __attribute__((cleanup(py_drop)))

static inline void py_drop(PyObject **object)
{
    Py_XDECREF(*object);
}

/* ---- errors.c ---- */

bool py_init_errors(void);

/* Raises rdma4py.Error. */
COLD void py_raise(rdma_status_t status, const char *format, ...);

/* These raise an rdma4py.Error that is also a TypeError or a ValueError. All three take the formats
 * of PyUnicode_FromFormat. */
COLD void py_raise_type(const char *format, ...);
COLD void py_raise_value(const char *format, ...);

#define BAD_TYPE(...) (py_raise_type(__VA_ARGS__), false)
#define BAD_VALUE(...) (py_raise_value(__VA_ARGS__), false)

/* Raises the library's message if a call on `ctx`, which may be NULL, has failed. */
static inline bool py_check(const rdma_t *ctx, rdma_status_t status)
{
    if (UNLIKELY(status != RDMA_SUCCESS))
        py_raise(status, "%s", rdma_last_error(ctx));
    return status == RDMA_SUCCESS;
}

/* ---- arguments.c ---- */

#define PARAMETERS_MAX 6

struct signature {
    const char *name;
    int required;
    const char *parameters[PARAMETERS_MAX + 1];
};

/* The parameters of a method that takes keywords, and the same as arguments. */
#define FASTCALL PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames
#define PASSED args, nargs, kwnames

/* A row of a method table. A docstring starts with the signature. */
#define METHOD(name, function, flags, doc)                                                         \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))(function), flags, doc                                  \
    }
#define FAST_METHOD(name, function, parameters, doc)                                               \
    METHOD(name, function, METH_FASTCALL | METH_KEYWORDS,                                          \
           name "($self, " parameters ")\n--\n\n" doc)
#define PLAIN_METHOD(name, function, doc)                                                          \
    METHOD(name, function, METH_NOARGS, name "($self, /)\n--\n\n" doc)

bool py_parse_keywords(const struct signature *signature, FASTCALL, PyObject **values);

/* Fills `values`, which starts as NULLs, with borrowed references. An optional argument that is
 * missing or None stays NULL. */
static ALWAYS_INLINE bool py_parse(const struct signature *signature, FASTCALL, PyObject **values)
{
    if (kwnames || nargs != signature->required)
        return py_parse_keywords(signature, PASSED, values);
    for (int i = 0; i < signature->required; i++)
        values[i] = args[i];
    return true;
}

/* These take anything that can be an index. `role` is the parameter's name, for messages. */
bool py_int(PyObject *object, const char *role, int *value);
bool py_size(PyObject *object, const char *role, size_t *value);

/* A NULL `object` is the sum. */
bool py_op(PyObject *object, rdma_op_t *op);

/* The library's type for computing `op` on numbers of this dtype. */
bool py_number_type(PyArray_Descr *dtype, rdma_op_t op, rdma_type_t *type);

/* ---- module.c ---- */

/* Creates a type, gives it the methods of the NULL-terminated `tables`, and adds it to `module`. */
PyTypeObject *py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base,
                          PyMethodDef *const *tables);

/* The last step of a type's tp_dealloc. */
void py_free_object(PyObject *self);

/* Each file that has types or functions adds them to the module. */
bool py_add_contexts(PyObject *module);
bool py_add_device_arrays(PyObject *module);
bool py_add_exact_sums(PyObject *module);
bool py_add_messages(PyObject *module);
bool py_add_plans(PyObject *module);
extern PyMethodDef py_operand_functions[], py_dlpack_functions[], py_stream_functions[],
    py_exit_functions[], py_plan_functions[];

#endif
