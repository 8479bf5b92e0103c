/* Raising the exceptions of rdma4py._errors. */
#include "python/src/binding.h"

static PyObject *error, *type_error, *value_error;

bool py_init_errors(void)
{
    OWNED PyObject *errors = PyImport_ImportModule("rdma4py._errors");
    error = errors ? PyObject_GetAttrString(errors, "Error") : NULL;
    type_error = error ? PyObject_GetAttrString(errors, "ArgumentTypeError") : NULL;
    value_error = type_error ? PyObject_GetAttrString(errors, "ArgumentValueError") : NULL;
    return value_error;
}

/* Replaces any exception that is set. */
static void raise_as(PyObject *class, rdma_status_t status, const char *format, va_list values)
{
    PyErr_Clear();
    OWNED PyObject *message = PyUnicode_FromFormatV(format, values);
    OWNED PyObject *exception =
        message ? PyObject_CallFunction(class, "Oi", message, (int)status) : NULL;
    if (exception)
        PyErr_SetObject(class, exception);
}

void py_raise(rdma_status_t status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    raise_as(error, status, format, values);
    va_end(values);
}

void py_raise_type(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    raise_as(type_error, RDMA_ERR_ARGUMENT, format, values);
    va_end(values);
}

void py_raise_value(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    raise_as(value_error, RDMA_ERR_ARGUMENT, format, values);
    va_end(values);
}
