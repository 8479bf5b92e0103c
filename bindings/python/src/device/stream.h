/* How the steps of a context or a plan are ordered with the work on a device.
 *
 * A fence, and an exchange without a stream, are complete when they return. An exchange with a
 * stream may still have work queued then, so its arrays must stay alive for longer. */
#ifndef RDMAI_PYTHON_DEVICE_STREAM_H
#define RDMAI_PYTHON_DEVICE_STREAM_H

#include "python/src/kept.h"

#include <rdma_device.h>

struct py_context;

/* All zeros means no stream. */
struct ordering {
    struct py_context *context;
    rdma_stream_t *stream;
    PyObject *owner;         /* the caller's stream object */
    PyObject *number;        /* the vendor's handle, as an int */
    bool meets_other_stream; /* an array of this step is next used on another stream */

    struct buffer retired; /* the arrays of the last step */
    rdma_event_t *event;   /* the end of that step */
};

/* A borrowed reference to the handle, or to None. `ordering` may be NULL. */
static inline PyObject *stream_number(const struct ordering *ordering)
{
    return ordering && ordering->number ? ordering->number : Py_None;
}

/* The method _set_stream(owner, number). `give` passes the stream to the library for `target`. */
PyObject *py_set_stream(struct py_context *context, struct ordering *ordering, PyObject *args,
                        rdma_status_t (*give)(void *target, rdma_stream_t *stream), void *target);

/* Waits for the stream and releases everything, once the library no longer has the stream. Gives
 * false, but raises nothing, if the device may still be using the arrays. */
bool py_end_ordering(struct ordering *ordering);

/* After an exchange with a stream, takes over its arrays, and lets go of the last one's. */
bool py_retire_arrays(struct ordering *ordering, struct buffer *kept);

#endif
