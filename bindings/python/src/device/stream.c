#include "python/src/context.h"

#include <rdma_cuda.h>
#include <rdma_hip.h>

static rdma_status_t adopt(void *native, rdma_stream_t **stream)
{
    if (rdma_device_backend() == RDMA_BACKEND_NONE)
        TRY(rdma_device_select(RDMA_DEVICE_CURRENT));
    return rdma_device_backend() == RDMA_BACKEND_HIP ? rdma_hip_adopt_stream(native, stream)
                                                     : rdma_cuda_adopt_stream(native, stream);
}

static bool adopt_number(PyObject *number, rdma_stream_t **stream)
{
    void *native = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred() && py_check(NULL, adopt(native, stream));
}

/* Waits for the stream. */
static rdma_status_t destroy_without_gil(rdma_stream_t *stream)
{
    PyThreadState *thread = PyEval_SaveThread();
    const rdma_status_t status = rdma_stream_destroy(stream);
    PyEval_RestoreThread(thread);
    return status;
}

void py_end_ordering(struct ordering *ordering)
{
    struct ordering old = *ordering;
    *ordering = (struct ordering){0};
    if (!old.stream || destroy_without_gil(old.stream) != RDMA_SUCCESS)
        return;
    rdma_event_destroy(old.event);
    py_release_kept(&old.retired);
    Py_DECREF(old.number);
    Py_DECREF(old.owner);
}

PyObject *py_set_stream(struct py_context *context, struct ordering *ordering, PyObject *args,
                        rdma_status_t (*give)(void *target, rdma_stream_t *stream), void *target)
{
    PyObject *owner = NULL, *number = NULL;
    struct ordering other = {0};
    if (!PyArg_ParseTuple(args, "OO", &owner, &number) ||
        (number != Py_None && !adopt_number(number, &other.stream)))
        return NULL;
    if (other.stream) {
        other.owner = Py_NewRef(owner);
        other.number = Py_NewRef(number);
    }
    const bool given = (!other.stream || py_check(NULL, rdma_event_create(&other.event))) &&
                       WAIT(context, give(target, other.stream));
    if (given) {
        const struct ordering old = *ordering;
        *ordering = other;
        ordering->meets_other_stream = old.meets_other_stream;
        other = old;
    }
    py_end_ordering(&other);
    return given ? Py_NewRef(Py_None) : NULL;
}

/* Moves the references to the end of `to`. If there is no room, they stay alive for good. */
static void move_kept(struct buffer *from, struct buffer *to)
{
    if (from && from->used > 0 && buffer_reserve(to, from->used))
        memcpy(buffer_take(to, from->used), from->bytes, from->used);
    if (from)
        rdmai_buffer_free(from);
}

/* The step began after the last one's end on the stream, so waiting for that takes no time. */
static rdma_status_t mark_end(struct ordering *ordering)
{
    const bool must_complete = ordering->meets_other_stream;
    ordering->meets_other_stream = false;
    TRY(rdma_event_synchronize(ordering->event));
    TRY(rdma_event_record(ordering->event, ordering->stream));
    return must_complete ? rdma_event_synchronize(ordering->event) : RDMA_SUCCESS;
}

bool py_finish_with_arrays(struct ordering *ordering, struct buffer *kept, struct buffer *more)
{
    if (!ordering->stream) {
        py_release_kept(kept);
        if (more)
            py_release_kept(more);
        return true;
    }
    const rdma_status_t status = mark_end(ordering);
    struct buffer done = {0};
    if (status == RDMA_SUCCESS) {
        done = ordering->retired;
        ordering->retired = (struct buffer){0};
    }
    move_kept(kept, &ordering->retired);
    move_kept(more, &ordering->retired);
    py_release_kept(&done);
    return py_check(NULL, status);
}

static PyObject *wait_for_stream(PyObject *module, PyObject *number)
{
    (void)module;
    rdma_stream_t *stream = NULL;
    return adopt_number(number, &stream) && py_check(NULL, destroy_without_gil(stream))
               ? Py_NewRef(Py_None)
               : NULL;
}

PyMethodDef py_stream_functions[] = {
    METHOD("wait_for_stream", wait_for_stream, METH_O, NULL),
    {0},
};
