#include "python/src/context.h"

#include <rdma_cuda.h>
#include <rdma_hip.h>

/* The library adopts a stream on the current device, but creates events on the selected one. */
static rdma_status_t adopt(void *native, rdma_stream_t **stream)
{
    TRY(rdma_device_select(RDMA_DEVICE_CURRENT));
    return rdma_device_backend() == RDMA_BACKEND_HIP ? rdma_hip_adopt_stream(native, stream)
                                                     : rdma_cuda_adopt_stream(native, stream);
}

static bool adopt_number(PyObject *number, rdma_stream_t **stream)
{
    void *native = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred() && py_check(NULL, adopt(native, stream));
}

/* A wait for the device, during which other threads run but cannot enter the context. */
struct device_wait {
    struct py_context *context;
    enum context_state state;
    PyThreadState *thread;
};

static struct device_wait begin_device_wait(struct py_context *context)
{
    const enum context_state state = context->state;
    context->state = CONTEXT_BUSY;
    return (struct device_wait){context, state, PyEval_SaveThread()};
}

static void end_device_wait(struct device_wait wait)
{
    PyEval_RestoreThread(wait.thread);
    wait.context->state = wait.state;
}

bool py_end_ordering(struct ordering *ordering)
{
    struct ordering old = *ordering;
    *ordering = (struct ordering){0};
    if (!old.stream)
        return true;
    PyThreadState *thread = PyEval_SaveThread();
    const bool is_done = rdma_stream_destroy(old.stream) == RDMA_SUCCESS;
    PyEval_RestoreThread(thread);
    if (is_done) {
        rdma_event_destroy(old.event);
        py_release_kept(&old.retired);
        Py_DECREF(old.number);
        Py_DECREF(old.owner);
    }
    return is_done;
}

/* The record fails if the stream is not of the current device. The arrays that are already queued
 * were ordered with the whole device, or with the old stream, for which py_end_ordering waits. */
static rdma_status_t prepare(struct ordering *next, bool had_stream)
{
    if (!next->stream)
        return RDMA_SUCCESS;
    TRY(rdma_event_create(&next->event));
    TRY(rdma_event_record(next->event, next->stream));
    return had_stream ? RDMA_SUCCESS : rdma_device_synchronize();
}

PyObject *py_set_stream(struct py_context *context, struct ordering *ordering, PyObject *args,
                        rdma_status_t (*give)(void *target, rdma_stream_t *stream), void *target)
{
    PyObject *owner = NULL, *number = NULL;
    struct ordering other = {.context = context};
    if (!PyArg_ParseTuple(args, "OO", &owner, &number) || !py_handle(&context->queue) ||
        (number != Py_None && !adopt_number(number, &other.stream)))
        return NULL;
    if (other.stream) {
        other.owner = Py_NewRef(owner);
        other.number = Py_NewRef(number);
    }
    const struct device_wait wait = begin_device_wait(context);
    const rdma_status_t status = prepare(&other, ordering->stream);
    end_device_wait(wait);
    const bool given = py_check(NULL, status) && WAIT(context, give(target, other.stream));
    if (given) {
        const struct ordering old = *ordering;
        *ordering = other;
        ordering->meets_other_stream = old.meets_other_stream;
        other = old;
    }
    py_end_ordering(&other);
    return given ? Py_NewRef(Py_None) : NULL;
}

/* Waits for the end of the last step, so that no more than two steps' arrays are held. */
static rdma_status_t mark_end(struct ordering *ordering)
{
    const bool must_complete = ordering->meets_other_stream;
    ordering->meets_other_stream = false;
    TRY(rdma_event_synchronize(ordering->event));
    TRY(rdma_event_record(ordering->event, ordering->stream));
    return must_complete ? rdma_event_synchronize(ordering->event) : RDMA_SUCCESS;
}

bool py_retire_arrays(struct ordering *ordering, struct buffer *kept)
{
    const struct device_wait wait = begin_device_wait(ordering->context);
    const rdma_status_t status = mark_end(ordering);
    end_device_wait(wait);
    struct buffer done = ordering->retired;
    ordering->retired = *kept;
    *kept = (struct buffer){0};
    /* If the device has failed, nobody knows when it is done, and the arrays stay for good. */
    if (status == RDMA_SUCCESS)
        py_release_kept(&done);
    return py_check(NULL, status);
}

/* wait_for_stream(number), where None is the whole device. */
static PyObject *wait_for_stream(PyObject *module, PyObject *number)
{
    (void)module;
    rdma_stream_t *stream = NULL;
    if (number != Py_None && !adopt_number(number, &stream))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const rdma_status_t status = stream ? rdma_stream_destroy(stream) : rdma_device_synchronize();
    PyEval_RestoreThread(thread);
    return py_check(NULL, status) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef py_stream_functions[] = {
    METHOD("wait_for_stream", wait_for_stream, METH_O, NULL),
    {0},
};
