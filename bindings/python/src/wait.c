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
    bool has_had_context;
    bool runs_handlers;  /* the main thread does, in the middle of a call of the library */
    size_t begun, ended; /* calls of rdma_init */
    int stuck_at_exit;
    const struct py_context *resting_fence; /* no call has advanced its split fence yet */
    PyObject *orphans;                      /* a list of contexts that could not be abandoned yet */
} process = {.thread_level = MPI_THREAD_SERIALIZED};

/* A child that was forked before MPI started may start it. */
static void note_fork(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (started || process.begun > 0)
        py_is_forked = py_is_guarded = true;
}

bool py_init_waits(void)
{
    pthread_atfork(NULL, NULL, note_fork);
    OWNED PyObject *threading = PyImport_ImportModule("threading");
    OWNED PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    OWNED PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    process.main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    process.orphans = ident ? PyList_New(0) : NULL;
    return process.orphans;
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

static bool check_obstacle(void)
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

static void release_gil(struct py_context *context)
{
    context->state = CONTEXT_BUSY;
    context->interrupted = false;
    process.waiters++;
    process.resting_fence = NULL;
    if (is_main_thread())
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

/* An exception from a signal handler takes the place of the library's error. */
static bool report(const struct py_context *context, rdma_status_t status)
{
    if (LIKELY(!context->interrupted))
        return py_check(context->queue.handle, status);
    py_fail_in_finalize(); /* ahead of the library's own abort */
    if (status == RDMA_SUCCESS)
        postpone_exception();
    return status == RDMA_SUCCESS;
}

void py_note_split_fence(struct py_context *context, enum split_fence kind)
{
    context->split_fence = kind;
    process.resting_fence = context;
}

/* The library waits for the peers to complete any transfer that has started. */
static bool must_wait_to_leave(const struct py_context *context)
{
    return context->split_fence != NO_FENCE && context != process.resting_fence &&
           !has_failed(context);
}

/* Gives whether the library may still use the arrays. Unless it waits, it keeps the GIL, so that a
 * garbage collection is in no other thread's way. */
static bool leave(struct py_context *context)
{
    const bool had_failed = has_failed(context), waits = must_wait_to_leave(context);
    const size_t ended = process.ended;
    if (waits)
        release_gil(context);
    rdma_finalize_later(context->queue.handle);
    if (waits)
        take_gil(context);
    if (waits && context->interrupted)
        postpone_exception();
    if (had_failed || context->split_fence == NO_FENCE)
        return had_failed && !has_mpi_ended();
    /* Another thread's rdma_init may have freed the context. */
    return process.begun != ended || has_failed(context);
}

static bool abandon(struct py_context *context, bool may_wait)
{
    if (context->state == CONTEXT_CLOSED || py_is_forked)
        return true;
    context->is_given_up = true;
    if (context->state == CONTEXT_BUSY || obstacle() || (!may_wait && must_wait_to_leave(context)))
        return PyList_Append(process.orphans, (PyObject *)context) == 0;
    /* A failing process tells nobody, or the others would fail too and end the job too early. */
    py_mark_closed(context, py_exit_status != 0 || leave(context));
    return true;
}

bool py_abandon(struct py_context *context)
{
    return abandon(context, false);
}

static bool abandon_orphans(void)
{
    OWNED PyObject *orphans = PyList_GetSlice(process.orphans, 0, PY_SSIZE_T_MAX);
    bool done = orphans && PyList_SetSlice(process.orphans, 0, PY_SSIZE_T_MAX, NULL) == 0;
    for (Py_ssize_t i = 0; done && i < PyList_Size(orphans); i++)
        done = abandon((struct py_context *)PyList_GetItem(orphans, i), true);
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
    is_known = true;
}

bool py_has_had_context(void)
{
    return process.has_had_context;
}

bool py_open(struct py_context *context, const int *fortran_comm)
{
    intptr_t comm = 0;
    if (py_is_forked)
        return py_check_entry(&context->queue);
    learn_thread_level();
    if ((has_orphans() && !abandon_orphans()) || !check_obstacle() ||
        !py_check(NULL, rdma_comm_from_handle(NULL, "rdma_init", fortran_comm, &comm)))
        return false;
    process.begun++;
    release_gil(context);
    const rdma_status_t status =
        rdma_init_with_handler((MPI_Comm)comm, stay_silent, NULL, &context->queue.handle);
    take_gil(context);
    process.ended++;
    process.has_had_context |= status == RDMA_SUCCESS;
    learn_thread_level();
    return report(context, status);
}
