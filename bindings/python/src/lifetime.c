/* Opening a context, and abandoning one. The GIL guards the variables. */
#include "python/src/context.h"

bool py_has_had_context;
PyObject *py_orphans;

/* Any thread's rdma_init may free a context that has been abandoned. */
static size_t inits_begun, inits_ended;

/* Python reports errors as exceptions. */
static void stay_silent(rdma_status_t status, const char *message, void *data)
{
    (void)status, (void)message, (void)data;
}

bool py_open(struct py_context *context, const int *fortran_comm)
{
    intptr_t comm = 0;
    if (py_is_forked)
        return py_check_entry(&context->queue);
    py_learn_thread_level();
    if ((py_orphans && !py_abandon_orphans()) || !py_check_may_call_mpi() ||
        !py_check(NULL, rdma_comm_from_handle(NULL, "rdma_init", fortran_comm, &comm)))
        return false;
    inits_begun++;
    py_release_gil(context);
    const bool opened = py_end_wait(
        context, rdma_init_with_handler((MPI_Comm)comm, stay_silent, NULL, &context->queue.handle));
    inits_ended++;
    py_has_had_context |= opened;
    py_learn_thread_level();
    return opened;
}

/* The library waits for the peers to complete any transfer that has started. */
static bool must_wait_to_leave(const struct py_context *context)
{
    return context->split_fence != NO_FENCE && !has_failed(context);
}

/* Gives whether the library may still use the arrays. Unless it waits, it keeps the GIL, so that a
 * garbage collection is in no other thread's way. */
static bool leave(struct py_context *context)
{
    if (!must_wait_to_leave(context)) {
        const bool had_failed = has_failed(context);
        rdma_finalize_later(context->queue.handle);
        return had_failed && !has_mpi_ended();
    }
    const size_t ended_before = inits_ended;
    py_release_gil(context);
    rdma_finalize_later(context->queue.handle);
    py_end_wait(context, RDMA_SUCCESS);
    return inits_begun != ended_before || has_failed(context);
}

static bool abandon(struct py_context *context, bool may_wait)
{
    if (context->state == CONTEXT_CLOSED || py_is_forked)
        return true;
    context->is_given_up = true;
    if (context->state == CONTEXT_BUSY || !py_may_call_mpi() ||
        (!may_wait && must_wait_to_leave(context))) {
        py_orphans = py_orphans ? py_orphans : PyList_New(0);
        return py_orphans && PyList_Append(py_orphans, (PyObject *)context) == 0;
    }
    /* A failing process tells nobody, or the others would fail too and end the job too early. */
    py_mark_closed(context, py_exit_status != 0 || leave(context));
    return true;
}

bool py_abandon(struct py_context *context)
{
    return abandon(context, false);
}

bool py_abandon_orphans(void)
{
    OWNED PyObject *orphans = py_orphans;
    py_orphans = NULL;
    bool done = true;
    for (Py_ssize_t i = 0; done && i < PyList_Size(orphans); i++)
        done = abandon((struct py_context *)PyList_GetItem(orphans, i), true);
    return done;
}
