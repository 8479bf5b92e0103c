/* Calls that wait or use MPI: the GIL, MPI's thread level, and Ctrl-C. */
#include "python/src/context.h"

#include <pthread.h>

/* How often a failing process may find that a wait is stuck. The library checks every 0.1 s. */
#define EXIT_PATIENCE 10

bool py_is_forked, py_is_guarded;

/* The GIL guards all of this. */
static struct {
    unsigned long main_thread; /* the only one that runs Python's signal handlers */
    int thread_level;          /* MPI's */
    int waiters;
    bool runs_handlers; /* the main thread does, in the middle of a call of the library */
    int stuck_at_exit;
} process = {.thread_level = MPI_THREAD_SERIALIZED};

/* A child that was forked before MPI started may start it. */
static void note_fork(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (started || process.waiters > 0 || py_has_had_context)
        py_is_forked = py_is_guarded = true;
}

bool py_init_waits(void)
{
    pthread_atfork(NULL, NULL, note_fork);
    OWNED PyObject *threading = PyImport_ImportModule("threading");
    OWNED PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    OWNED PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    process.main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    return ident;
}

static bool is_main_thread(void)
{
    return PyThread_get_thread_ident() == process.main_thread;
}

/* A wait also works on the thread's other contexts, so its handlers may use none. */
static bool is_in_handler(void)
{
    return UNLIKELY(process.runs_handlers) && is_main_thread();
}

#define IN_HANDLER "a signal handler that has interrupted a call cannot make another"

rdma_t *py_check_entry(const struct py_queue *queue)
{
    if (py_is_forked)
        py_raise(RDMA_ERR_UNSUPPORTED, "a forked child cannot use MPI");
    else if (queue->context->state == CONTEXT_CLOSED)
        py_raise(RDMA_ERR_ARGUMENT, "the context is closed");
    else if (is_in_handler())
        py_raise(RDMA_ERR_BUSY, IN_HANDLER);
    else if (queue->context->state == CONTEXT_BUSY)
        py_raise(RDMA_ERR_BUSY, "the context is in a call of another thread");
    else
        return queue->handle;
    return NULL;
}

/* Why this thread may not call MPI now, or NULL. */
static const char *obstacle(void)
{
    if (is_in_handler())
        return IN_HANDLER;
    if (process.waiters > 0 && process.thread_level < MPI_THREAD_MULTIPLE)
        return "another thread is in a call, and MPI takes one at a time; for "
               "MPI_THREAD_MULTIPLE, import mpi4py.MPI before the first Context";
    if (process.thread_level < MPI_THREAD_SERIALIZED && !is_main_thread())
        return "MPI was initialised for calls from the main thread only";
    return NULL;
}

bool py_may_call_mpi(void)
{
    return !obstacle();
}

bool py_check_may_call_mpi(void)
{
    const char *cause = obstacle();
    if (UNLIKELY(cause))
        py_raise(RDMA_ERR_BUSY, "%s", cause);
    return !cause;
}

/* An atexit handler must not wait for processes that do not know of the failure. */
static bool check_patience(void)
{
    if (py_exit_status == 0 || ++process.stuck_at_exit < EXIT_PATIENCE)
        return true;
    py_raise(RDMA_ERR_INTERRUPTED, "the process has failed, and waits no longer for the others");
    return false;
}

static int run_signal_handlers(void *data)
{
    struct py_context *context = data;
    if (!context->interrupted) {
        PyEval_RestoreThread(context->waiter);
        process.runs_handlers = py_is_guarded = true;
        context->interrupted = PyErr_CheckSignals() < 0 || !check_patience();
        process.runs_handlers = false;
        py_is_guarded = py_is_forked;
        context->waiter = PyEval_SaveThread();
    }
    return context->interrupted;
}

void py_release_gil(struct py_context *context)
{
    context->state = CONTEXT_BUSY;
    context->interrupted = false;
    process.waiters++;
    if (is_main_thread())
        rdma_set_interrupt_hook(run_signal_handlers, context);
    context->waiter = PyEval_SaveThread();
}

static int raise_again(void *exception)
{
    OWNED PyObject *error = exception;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return -1;
}

/* The call has succeeded all the same, so the exception comes just after it, as a signal's does. */
static void postpone_exception(void)
{
    OWNED PyObject *type = NULL, *trace = NULL;
    PyObject *error = NULL;
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    if (Py_AddPendingCall(raise_again, error) < 0)
        Py_DECREF(error);
}

bool py_begin_wait(struct py_context *context)
{
    if (UNLIKELY(py_orphans) && !py_abandon_orphans())
        return false;
    while (UNLIKELY(context->leftovers) && context->state == CONTEXT_OPEN && !py_is_forked &&
           !obstacle() && !has_failed(context))
        py_release_leftover(context);
    if (!py_handle(&context->queue) || !py_check_may_call_mpi())
        return false;
    py_release_gil(context);
    return true;
}

/* An exception from a signal handler takes the place of the library's error. */
bool py_end_wait(struct py_context *context, rdma_status_t status)
{
    PyEval_RestoreThread(context->waiter);
    rdma_set_interrupt_hook(NULL, NULL);
    process.waiters--;
    context->state = context->queue.handle ? CONTEXT_OPEN : CONTEXT_CLOSED;
    if (LIKELY(!context->interrupted))
        return py_check(context->queue.handle, status);
    py_fail_in_finalize(); /* ahead of the library's own abort */
    if (status == RDMA_SUCCESS)
        postpone_exception();
    return status == RDMA_SUCCESS;
}

void py_learn_thread_level(void)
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
    is_known = true;
}
