/* Calls that wait or use MPI: the GIL, MPI's thread level, and Ctrl-C. */
#include "python/src/context.h"

#include <pthread.h>

bool py_is_forked;

/* The GIL guards all of this. */
static struct {
    unsigned long main_thread; /* the only one that runs Python's signal handlers */
    int thread_level;          /* MPI's */
    int waiters;
    PyObject *orphans; /* a list of contexts that could not be abandoned yet */
} process = {.thread_level = MPI_THREAD_SERIALIZED};

bool py_init_waits(void)
{
    OWNED PyObject *threading = PyImport_ImportModule("threading");
    OWNED PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    OWNED PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    process.main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    process.orphans = ident ? PyList_New(0) : NULL;
    return process.orphans;
}

void py_refuse_entry(const struct py_context *context)
{
    if (py_is_forked)
        py_raise(RDMA_ERR_UNSUPPORTED, "a forked child cannot use MPI");
    else if (context->state == CONTEXT_CLOSED)
        py_raise(RDMA_ERR_ARGUMENT, "the context is closed");
    else
        py_raise(RDMA_ERR_BUSY, "the context is in a call of another thread, or in the call that "
                                "this signal handler has interrupted");
}

/* Why this thread may not call MPI now, or NULL. */
static const char *obstacle(void)
{
    if (process.waiters > 0 && process.thread_level < MPI_THREAD_MULTIPLE)
        return "another thread is in a call, and MPI takes one at a time; for "
               "MPI_THREAD_MULTIPLE, import mpi4py.MPI before the first Context";
    if (process.thread_level < MPI_THREAD_SERIALIZED &&
        PyThread_get_thread_ident() != process.main_thread)
        return "MPI was initialised for calls from the main thread only";
    return NULL;
}

static bool check_obstacle(void)
{
    const char *cause = obstacle();
    if (UNLIKELY(cause))
        py_raise(RDMA_ERR_BUSY, "%s", cause);
    return !cause;
}

static int run_signal_handlers(void *data)
{
    struct py_context *context = data;
    if (!context->interrupted) {
        PyEval_RestoreThread(context->waiter);
        context->interrupted = PyErr_CheckSignals() < 0;
        context->waiter = PyEval_SaveThread();
    }
    return context->interrupted;
}

static void release_gil(struct py_context *context)
{
    context->state = CONTEXT_BUSY;
    context->interrupted = false;
    process.waiters++;
    if (PyThread_get_thread_ident() == process.main_thread)
        rdma_set_interrupt_hook(run_signal_handlers, context);
    context->waiter = PyEval_SaveThread();
}

static void take_gil(struct py_context *context)
{
    PyEval_RestoreThread(context->waiter);
    rdma_set_interrupt_hook(NULL, NULL);
    process.waiters--;
    context->state = context->queue.handle ? CONTEXT_OPEN : CONTEXT_CLOSED;
}

/* An exception from a signal handler takes the place of the library's error. */
static bool report(const struct py_context *context, rdma_status_t status)
{
    if (LIKELY(!context->interrupted))
        return py_check(context->queue.handle, status);
    if (status == RDMA_SUCCESS)
        PyErr_WriteUnraisable(NULL);
    return status == RDMA_SUCCESS;
}

static bool abandon_orphans(void)
{
    OWNED PyObject *orphans = PyList_GetSlice(process.orphans, 0, PY_SSIZE_T_MAX);
    bool done = orphans && PyList_SetSlice(process.orphans, 0, PY_SSIZE_T_MAX, NULL) == 0;
    for (Py_ssize_t i = 0; done && i < PyList_Size(orphans); i++)
        done = py_abandon((struct py_context *)PyList_GetItem(orphans, i));
    return done;
}

static bool has_orphans(void)
{
    return UNLIKELY(PyList_Size(process.orphans) > 0);
}

bool py_begin_wait(struct py_context *context)
{
    if (has_orphans() && !abandon_orphans())
        return false;
    while (UNLIKELY(context->leftovers) && context->state == CONTEXT_OPEN && !py_is_forked &&
           !obstacle() && !has_failed(context))
        py_release_leftover(context);
    if (!py_handle(&context->queue) || !check_obstacle())
        return false;
    release_gil(context);
    return true;
}

bool py_end_wait(struct py_context *context, rdma_status_t status)
{
    take_gil(context);
    return report(context, status);
}

static void note_fork(void)
{
    py_is_forked = true;
}

/* Python reports errors as exceptions. */
static void stay_silent(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
}

static void learn_thread_level(void)
{
    static bool is_known;
    int started = 0, finished = 0;
    if (is_known || process.waiters > 0)
        return;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (!started || finished)
        return;
    MPI_Query_thread(&process.thread_level);
    pthread_atfork(NULL, NULL, note_fork);
    is_known = true;
}

bool py_open(struct py_context *context, const int *fortran_comm)
{
    intptr_t comm = 0;
    if (py_is_forked)
        return py_handle(&context->queue);
    learn_thread_level();
    if ((has_orphans() && !abandon_orphans()) || !check_obstacle() ||
        !py_check(NULL, rdma_comm_from_handle(NULL, "rdma_init", fortran_comm, &comm)))
        return false;
    release_gil(context);
    const rdma_status_t status =
        rdma_init_with_handler((MPI_Comm)comm, stay_silent, NULL, &context->queue.handle);
    take_gil(context);
    learn_thread_level();
    return report(context, status);
}

bool py_abandon(struct py_context *context)
{
    if (context->state == CONTEXT_CLOSED || py_is_forked)
        return true;
    if (context->state == CONTEXT_BUSY || obstacle())
        return PyList_Append(process.orphans, (PyObject *)context) == 0;

    /* The library does not tell whether it has got out of an open fence without a final error. */
    const bool still_in_use = has_failed(context) || context->split_fence != NO_FENCE;
    release_gil(context);
    rdma_finalize_later(context->queue.handle);
    take_gil(context);
    py_mark_closed(context, still_in_use);
    return !context->interrupted;
}
