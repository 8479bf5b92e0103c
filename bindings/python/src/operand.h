/* An operand is an array argument, as a NumPy array over the caller's own memory.
 *
 * Making one can run any Python code, which may close the context or reshape another array. So a
 * call first makes all its operands, then reads their shapes, and asks for its handle last. */
#ifndef RDMAI_PYTHON_OPERAND_H
#define RDMAI_PYTHON_OPERAND_H

#include "python/src/device/stream.h"

struct operand {
    PyArrayObject *array; /* on a device it only describes the memory, and Python never sees it */
    bool on_device;
};

/* Declares an operand whose reference ends with its scope. */
#define OPERAND(name) __attribute__((cleanup(py_drop_operand))) struct operand name = {0}

static inline void py_drop_operand(struct operand *operand)
{
    Py_XDECREF((PyObject *)operand->array);
}

bool py_convert_array(PyObject *object, const char *role, struct ordering *ordering,
                      struct operand *operand);
bool py_convert_values(PyObject *object, const char *role, PyArray_Descr *dtype,
                       struct ordering *ordering, struct operand *operand);

/* Takes a NumPy array of native numbers, which needs no conversion. */
static ALWAYS_INLINE bool take_plain(PyObject *object, struct operand *operand)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_CheckExact(object) || PyArray_TYPE(array) >= NPY_OBJECT ||
        !PyArray_ISNOTSWAPPED(array))
        return false;
    operand->array = (PyArrayObject *)Py_NewRef(object);
    return true;
}

/* Any array. `ordering` is that of the step that will use it, or NULL. */
static ALWAYS_INLINE bool py_array(PyObject *object, const char *role, struct ordering *ordering,
                                   struct operand *operand)
{
    return LIKELY(take_plain(object, operand)) || py_convert_array(object, role, ordering, operand);
}

static ALWAYS_INLINE bool py_writable_array(PyObject *object, const char *role,
                                            struct ordering *ordering, struct operand *operand)
{
    return py_array(object, role, ordering, operand) &&
           (LIKELY(PyArray_ISWRITEABLE(operand->array)) || BAD_VALUE("%s is read-only", role));
}

/* An array, a scalar or a list. Python's own numbers take `dtype`, or NumPy's default if that is
 * NULL. */
static ALWAYS_INLINE bool py_values(PyObject *object, const char *role, PyArray_Descr *dtype,
                                    struct ordering *ordering, struct operand *operand)
{
    return LIKELY(take_plain(object, operand)) ||
           py_convert_values(object, role, dtype, ordering, operand);
}

/* A new array of zeros on the host, in C order. */
bool py_new_array(int ndim, const npy_intp *shape, PyArray_Descr *dtype, struct operand *operand);

/* Replaces a host array by a copy in C order. */
bool py_copy_operand(struct operand *operand);

/* These make sure that the elements lie in C order without gaps. The first copies a host array that
 * has another layout, so it is for sources only. */
bool py_make_contiguous(struct operand *operand, const char *role);
bool py_check_contiguous(const struct operand *operand, const char *role);

/* Whether a contiguous array of several axes has its first one fastest. */
bool py_is_in_fortran_order(const struct operand *operand);

/* Replaces an array by its transpose, which is a view. */
bool py_transpose_operand(struct operand *operand);

/* A number that is the same for equal dtypes on all processes. It may run Python code. */
bool py_digest_dtype(const struct operand *operand, uint64_t *digest);

bool py_compare_dtypes(const struct operand *one, const char *role, const struct operand *other,
                       const char *other_role);

static ALWAYS_INLINE bool py_same_dtype(const struct operand *one, const char *role,
                                        const struct operand *other, const char *other_role)
{
    return LIKELY(PyArray_DESCR(one->array) == PyArray_DESCR(other->array)) ||
           py_compare_dtypes(one, role, other, other_role);
}

COLD bool py_refuse_shape(const struct operand *operand, const char *role, int ndim,
                          const npy_intp *shape, const char *other_role);

/* `other_role` names what has the `shape`. */
static ALWAYS_INLINE bool py_has_shape(const struct operand *operand, const char *role, int ndim,
                                       const npy_intp *shape, const char *other_role)
{
    bool same = PyArray_NDIM(operand->array) == ndim;
    for (int d = 0; same && d < ndim; d++)
        same = PyArray_DIM(operand->array, d) == shape[d];
    return LIKELY(same) || py_refuse_shape(operand, role, ndim, shape, other_role);
}

static ALWAYS_INLINE size_t count_of(const struct operand *operand)
{
    size_t count = 1;
    for (int d = 0; d < PyArray_NDIM(operand->array); d++)
        count *= (size_t)PyArray_DIM(operand->array, d);
    return count;
}

static ALWAYS_INLINE size_t item_size_of(const struct operand *operand)
{
    return (size_t)PyArray_ITEMSIZE(operand->array);
}

static ALWAYS_INLINE size_t size_of(const struct operand *operand)
{
    return count_of(operand) * item_size_of(operand);
}

static ALWAYS_INLINE char *data_of(const struct operand *operand)
{
    return PyArray_BYTES(operand->array);
}

/* What a call returns that has filled `operand`: the caller's object, or else the new array. */
static inline PyObject *py_result(PyObject *given, const struct operand *operand)
{
    return Py_NewRef(given ? given : (PyObject *)operand->array);
}

#endif
