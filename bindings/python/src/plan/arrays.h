/* The plans whose exchanges take whole arrays: grid, box, list, index and shared-point plans. */
#ifndef RDMAI_PYTHON_PLAN_ARRAYS_H
#define RDMAI_PYTHON_PLAN_ARRAYS_H

#include "python/src/plan/plan.h"

/* What one array of an exchange must be like; see Model in rdma4py._models. */
struct array_model {
    const char *role;
    PyArray_Descr *dtype;
    Py_ssize_t shift;
    int is_written[2]; /* forwards, and in reverse */
    int may_be_longer;
    bool is_empty;
    int ndim;
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
};

struct array_models {
    PyObject *tuple; /* from which the items borrow */
    Py_ssize_t count;
    struct array_model *items;
    void **data; /* the arrays of the latest exchange, as the library takes them */
};

struct py_array_plan {
    struct py_plan plan;
    struct array_models models;
    bool is_reversed;
    bool has_wire; /* of reduced precision */
};

/* Declares models that are freed with their scope. */
#define MODELS(name) __attribute__((cleanup(py_free_models))) struct array_models name = {0}

/* ---- arrays.c ---- */

/* For PyArg_ParseTuple's O&. */
int py_read_models(PyObject *tuple, void *result);
void py_free_models(struct array_models *models);

/* ---- create.c ---- */

extern PyMethodDef py_create_methods[];

#endif
