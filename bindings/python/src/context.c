/* The types Queue and Context: opening and closing, and what a context tells about itself. */
#include "python/src/context.h"

#include <stdio.h>
#include <stdlib.h>

static PyTypeObject *queue_type;
PyTypeObject *py_context_type;

void py_leave_over(struct py_context *context, struct leftover *leftover)
{
    /* A context that has closed with its arrays still in use has kept its handle. */
    if (!context->queue.handle) {
        leftover->release(leftover, NULL);
        return;
    }
    leftover->next = context->leftovers;
    context->leftovers = leftover;
}

void py_release_leftover(struct py_context *context)
{
    struct leftover *leftover = context->leftovers;
    context->leftovers = leftover->next;
    leftover->release(leftover, context->queue.handle);
}

void py_mark_closed(struct py_context *context, bool still_in_use)
{
    context->state = CONTEXT_CLOSED;
    if (still_in_use)
        return;
    context->queue.handle = NULL;
    py_end_ordering(&context->ordering);
    while (context->leftovers)
        py_release_leftover(context);
    py_release_kept(&context->transfers);
    py_release_kept(&context->collectives);
    PyDict_Clear(context->slots);
    PyDict_Clear(context->regions);
}

static PyObject *new_context(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)args, (void)keywords;
    OWNED PyObject *self = PyType_GenericAlloc(type, 0);
    struct py_context *context = (struct py_context *)self;
    if (!self)
        return NULL;
    context->queue.context = context;
    context->regions = PyDict_New();
    context->slots = PyDict_New();
    return context->regions && context->slots ? Py_NewRef(self) : NULL;
}

/* Context.__del__ has abandoned the context. If it still has a handle, the library may use its
 * arrays, so they stay for good. */
static void free_context(PyObject *self)
{
    struct py_context *context = (struct py_context *)self;
    PyObject_GC_UnTrack(self);
    if (!context->queue.handle) {
        Py_XDECREF(context->slots);
        Py_XDECREF(context->regions);
    }
    py_free_object(self);
}

static PyObject *open_context(struct py_context *self, PyObject *comm)
{
    int handle = 0;
    if (comm != Py_None && !py_int(comm, "comm", &handle))
        return NULL;
    if (self->queue.nprocs > 0 || self->state != CONTEXT_CLOSED) {
        py_raise(RDMA_ERR_ARGUMENT, "a context opens only once");
        return NULL;
    }
    if (!py_open(self, comm == Py_None ? NULL : &handle))
        return NULL;
    self->queue.pid = rdma_pid(self->queue.handle);
    self->queue.nprocs = rdma_nprocs(self->queue.handle);
    Py_RETURN_NONE;
}

static bool is_closed(const struct py_context *context)
{
    return context->state == CONTEXT_CLOSED || context->is_given_up;
}

static rdma_status_t finalize(struct py_context *context)
{
    const rdma_status_t status = rdma_finalize(context->queue.handle);
    if (status == RDMA_SUCCESS)
        context->queue.handle = NULL;
    return status;
}

/* A `finally` clause or an atexit handler must not keep a failing process waiting for the others,
 * which may be anywhere. Their close matches its abandoning. */
static bool may_wait_to_close(void)
{
    OWNED PyObject *handled = PyErr_GetHandledException();
    return !handled && py_exit_status == 0 && !has_mpi_ended();
}

static PyObject *close_context(struct py_context *self, PyObject *unused)
{
    (void)unused;
    if (is_closed(self) || py_is_forked)
        Py_RETURN_NONE;
    if (self->state == CONTEXT_OPEN && !may_wait_to_close())
        return py_abandon(self) ? Py_NewRef(Py_None) : NULL;
    if (!WAIT(self, finalize(self)))
        return NULL;
    py_mark_closed(self, false);
    Py_RETURN_NONE;
}

static PyObject *abandon_context(struct py_context *self, PyObject *unused)
{
    (void)unused;
    return py_abandon(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *refuse_collective(struct py_context *self, PyObject *args)
{
    const char *call = NULL, *cause = NULL;
    int status = 0;
    if (PyArg_ParseTuple(args, "iss", &status, &call, &cause) &&
        WAIT(self, rdma_refuse_collective(self->queue.handle, status, call, cause)))
        Py_RETURN_NONE;
    return NULL;
}

static PyObject *transport_name(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"transport_name", 1, {"pid"}};
    PyObject *given[1] = {0};
    int pid = 0;
    if (!py_parse(&signature, PASSED, given) || !py_int(given[0], "pid", &pid))
        return NULL;
    const rdma_t *ctx = py_handle(&self->queue);
    const char *name = ctx ? rdma_transport_name(ctx, pid) : NULL;
    if (ctx && has_failed(self))
        py_raise(RDMA_ERR_ARGUMENT, "the context has failed: %s", rdma_last_error(ctx));
    else if (ctx && !name)
        py_raise(RDMA_ERR_PID, "pid %d is not in 0 to %d", pid, self->queue.nprocs - 1);
    return name ? PyUnicode_FromString(name) : NULL;
}

static void write_fact(const char *group, const char *name, const char *value, void *file)
{
    fprintf(file, "%s%c%s%c%s%c", group, 0, name, 0, value, 0);
}

static PyObject *describe(struct py_context *self, PyObject *unused)
{
    (void)unused;
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return PyErr_NoMemory();
    rdma_describe(NULL, write_fact, file);
    const bool described = WAIT(self, rdma_describe(self->queue.handle, write_fact, file));
    PyObject *facts = NULL;
    if (fclose(file) != 0)
        PyErr_NoMemory();
    else if (described)
        facts = PyUnicode_DecodeFSDefaultAndSize(text, (Py_ssize_t)size);
    free(text);
    return facts;
}

static PyObject *stats_start(struct py_context *self, PyObject *unused)
{
    (void)unused;
    rdma_t *ctx = py_handle(&self->queue);
    return ctx && py_check(ctx, rdma_stats_start(ctx)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *stats_get(struct py_context *self, PyObject *number)
{
    int stat = 0;
    int64_t value = 0;
    const rdma_t *ctx = py_int(number, "stat", &stat) ? py_handle(&self->queue) : NULL;
    return ctx && py_check(ctx, rdma_stats_get(ctx, stat, &value)) ? PyLong_FromLongLong(value)
                                                                   : NULL;
}

static rdma_status_t give_stream(void *context, rdma_stream_t *stream)
{
    return rdma_set_stream(((struct py_context *)context)->queue.handle, stream);
}

static PyObject *set_stream(struct py_context *self, PyObject *args)
{
    return py_set_stream(self, &self->ordering, args, give_stream, self);
}

/* Queue(context, index) */
static PyObject *new_queue(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    struct py_context *context = NULL;
    PyObject *number = NULL;
    int index = 0;
    if (!PyArg_ParseTuple(args, "O!O", py_context_type, &context, &number) ||
        !py_int(number, "index", &index))
        return NULL;
    OWNED PyObject *self = PyType_GenericAlloc(type, 0);
    struct py_queue *queue = (struct py_queue *)self;
    rdma_t *ctx = self ? py_handle(&context->queue) : NULL;
    if (!ctx || !py_check(ctx, rdma_thread_queue(ctx, index, &queue->handle)))
        return NULL;
    queue->context = (struct py_context *)Py_NewRef((PyObject *)context);
    queue->pid = context->queue.pid;
    queue->nprocs = context->queue.nprocs;
    return Py_NewRef(self);
}

/* A context may have its thread queues as attributes. Its arrays are not visited, as the collector
 * must never free them, and cannot see through a NumPy array anyway. */
static int visit_queue(PyObject *self, visitproc visit, void *arg)
{
    PyObject *context = (PyObject *)((struct py_queue *)self)->context;
    Py_VISIT(Py_TYPE(self));
    if (context != self)
        Py_VISIT(context);
    return 0;
}

static void free_queue(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)((struct py_queue *)self)->context);
    py_free_object(self);
}

static PyObject *get_pid(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(((struct py_queue *)self)->pid);
}

static PyObject *get_nprocs(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(((struct py_queue *)self)->nprocs);
}

static PyObject *get_stream(PyObject *self, void *unused)
{
    (void)unused;
    return Py_NewRef(stream_number(&((struct py_queue *)self)->context->ordering));
}

static PyObject *get_closed(PyObject *self, void *unused)
{
    (void)unused;
    return PyBool_FromLong(is_closed(((struct py_queue *)self)->context) || has_mpi_ended());
}

static PyGetSetDef queue_attributes[] = {
    {"pid", get_pid, NULL, "The caller's rank in the context, from 0.", NULL},
    {"nprocs", get_nprocs, NULL, "The number of processes.", NULL},
    {"closed", get_closed, NULL, "Whether the context has closed.", NULL},
    {"_stream", get_stream, NULL, NULL, NULL},
    {0},
};

static PyObject *refuse_copy(PyObject *self, PyObject *unused)
{
    (void)unused;
    py_raise_type("cannot copy or pickle %R, which belongs to this process", Py_TYPE(self));
    return NULL;
}

static PyMethodDef queue_methods[] = {
    METHOD("__reduce__", refuse_copy, METH_NOARGS, NULL),
    {0},
};

static PyMethodDef context_methods[] = {
    METHOD("_open", open_context, METH_O, NULL),
    METHOD("_close", close_context, METH_NOARGS, NULL),
    METHOD("_abandon", abandon_context, METH_NOARGS, NULL),
    METHOD("_refuse_collective", refuse_collective, METH_VARARGS, NULL),
    METHOD("_describe", describe, METH_NOARGS, NULL),
    METHOD("_stats_get", stats_get, METH_O, NULL),
    METHOD("_set_stream", set_stream, METH_VARARGS, NULL),
    FAST_METHOD("transport_name", transport_name, "pid",
                "How a large transfer reaches pid: 'self', 'shm', 'rma' or 'msg'."),
    PLAIN_METHOD("stats_start", stats_start,
                 "Sets this process's counters to zero, and counts from here on."),
    {0},
};

bool py_add_contexts(PyObject *module)
{
    enum { FLAGS = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC };
    PyType_Slot queue_slots[] = {{Py_tp_new, new_queue},
                                 {Py_tp_dealloc, free_queue},
                                 {Py_tp_traverse, visit_queue},
                                 {Py_tp_getset, queue_attributes},
                                 {0}};
    PyType_Slot context_slots[] = {{Py_tp_new, new_context},
                                   {Py_tp_dealloc, free_context},
                                   {Py_tp_traverse, visit_queue},
                                   {0}};
    PyType_Spec queue = {"rdma4py._core.Queue", sizeof(struct py_queue), 0, FLAGS, queue_slots};
    PyType_Spec context = {"rdma4py._core.Context", sizeof(struct py_context), 0, FLAGS,
                           context_slots};
    queue_type =
        py_add_type(module, &queue, NULL,
                    (PyMethodDef *[]){queue_methods, py_transfer_methods, py_atomic_methods,
                                      py_indexed_methods, py_send_methods, NULL});
    if (!queue_type)
        return false;
    py_context_type = py_add_type(module, &context, queue_type,
                                  (PyMethodDef *[]){context_methods, py_region_methods,
                                                    py_fence_methods, py_collective_methods,
                                                    py_inbox_methods, py_exact_methods, NULL});
    return py_context_type;
}
