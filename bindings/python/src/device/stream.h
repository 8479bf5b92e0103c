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

/* Waits for the stream and releases everything, once the library no longer has the stream. */
void py_end_ordering(struct ordering *ordering);

bool py_finish_with_arrays(struct ordering *ordering, struct buffer *kept, struct buffer *more);

/* After a step, empties its two lists of arrays. `more` may be NULL. */
static inline bool py_finish_step(struct ordering *ordering, struct buffer *kept,
                                  struct buffer *more)
{
    return (!ordering->stream && kept->used == 0 && (!more || more->used == 0)) ||
           py_finish_with_arrays(ordering, kept, more);
}

#endif
