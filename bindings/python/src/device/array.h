/* Another library's device array, as rdma4py._arrays has converted it. */
#ifndef RDMAI_PYTHON_DEVICE_ARRAY_H
#define RDMAI_PYTHON_DEVICE_ARRAY_H

#include "python/src/binding.h"

struct py_device_array {
    PyObject ob_base;
    /* A NumPy array with the device's address, whose base keeps the memory alive. Reading an
     * element would crash, so Python never gets it. */
    PyArrayObject *hidden;
    bool has_other_stream; /* its producer goes on working on another stream than ours */
};

/* The object if it is one, else NULL. Raises nothing. */
const struct py_device_array *py_as_device_array(PyObject *object);

#endif
