/* What all kinds of plan share: their life, and that of the arrays in flight. */
#include "python/src/plan/plan.h"

static bool check_need(const struct py_plan *plan, enum plan_need need)
{
    const bool is_live = plan->remains && plan->remains->halo;
    if (need == NEEDS_NEW && plan->remains && !is_live)
        return true;
    if (need == NEEDS_NEW || !is_live)
        py_raise(RDMA_ERR_ARGUMENT, is_live ? "the plan exists already" : "the plan is destroyed");
    else if (need == NEEDS_IDLE && plan->in_flight)
        py_raise(RDMA_ERR_BUSY, "the plan has an exchange in flight; call end() first");
    else if (need == NEEDS_IN_FLIGHT && !plan->in_flight)
        py_raise(RDMA_ERR_ARGUMENT, "the plan has no exchange in flight");
    else
        return true;
    return false;
}

static bool check_not_in_call(const struct py_plan *plan)
{
    if (UNLIKELY(plan->in_call))
        py_raise(RDMA_ERR_BUSY, "the plan is in another call");
    return !plan->in_call;
}

struct py_plan *py_enter_plan(struct py_plan *plan, enum plan_need need)
{
    if (!py_handle(&plan->context->queue) || !check_not_in_call(plan) || !check_need(plan, need))
        return NULL;
    plan->in_call = true;
    return plan;
}

bool py_keep_array(struct py_plan *plan, PyObject *object, const char *role,
                   struct operand *borrowed)
{
    struct plan_remains *remains = plan->remains;
    if (!py_reserve_kept(&remains->kept, 1) ||
        !py_array(object, role, &remains->ordering, borrowed))
        return false;
    *BUFFER_PUSH(&remains->kept, PyObject *) = (PyObject *)borrowed->array;
    return true;
}

bool py_has_dtype(const struct operand *operand, const char *role, PyArray_Descr *dtype)
{
    PyArray_Descr *found = PyArray_DESCR(operand->array);
    return LIKELY(found == dtype) || PyArray_EquivTypes(found, dtype) ||
           BAD_TYPE("%s has dtype %S, but the plan was made for %S", role, found, dtype);
}

int py_read_pid(PyObject *object, void *pid)
{
    *(int *)pid = MPI_PROC_NULL;
    return object == Py_None || py_int(object, "pid", pid);
}

/* The list keeps its room, so that a steady exchange allocates nothing. */
static void drop_kept(struct buffer *kept)
{
    BUFFER_EACH (kept, PyObject *, object)
        Py_DECREF(*object);
    kept->used = 0;
}

static bool finish_exchange(struct py_plan *plan)
{
    struct plan_remains *remains = plan->remains;
    if (remains->ordering.stream)
        return py_retire_arrays(&remains->ordering, &remains->kept);
    drop_kept(&remains->kept);
    return true;
}

bool py_cancel_start(struct py_plan *plan)
{
    drop_kept(&plan->remains->kept);
    return false;
}

/* An exception is set, and stays so. Raising it may have let another thread into the context, and
 * the arrays then stay until the next exchange. */
static bool finish_failed(struct py_plan *plan)
{
    if (plan->context->state == CONTEXT_BUSY)
        return false;
    PyObject *type = NULL, *value = NULL, *trace = NULL;
    PyErr_Fetch(&type, &value, &trace);
    finish_exchange(plan);
    PyErr_Restore(type, value, trace);
    return false;
}

/* After a final error, a late peer may still use the arrays, so they stay for good. */
static bool end_wait(struct py_plan *plan, rdma_status_t status)
{
    if (UNLIKELY(status != RDMA_SUCCESS) && has_failed(plan->context)) {
        plan->remains->kept = (struct buffer){0};
        plan->in_flight = false;
    }
    return py_end_wait(plan->context, status);
}

bool py_end_start(struct py_plan *plan, bool whole, rdma_status_t status)
{
    if (!end_wait(plan, status))
        return finish_failed(plan);
    plan->in_flight = !whole;
    return !whole || finish_exchange(plan);
}

static rdma_status_t ask_if_in_flight(struct py_plan *plan)
{
    int ready = 0;
    plan->in_flight = rdma_halo_test(plan->remains->halo, &ready) != RDMA_ERR_ARGUMENT;
    return RDMA_SUCCESS;
}

/* An end that fails has completed the exchange, unless a stream was being captured. */
static void settle_failed_end(struct py_plan *plan)
{
    PyObject *type = NULL, *value = NULL, *trace = NULL;
    PyErr_Fetch(&type, &value, &trace);
    if (plan->in_flight && WAIT(plan->context, ask_if_in_flight(plan)) && !plan->in_flight)
        finish_exchange(plan);
    PyErr_Restore(type, value, trace);
}

PyObject *py_end_exchange(struct py_plan *self, rdma_status_t (*complete)(struct py_plan *plan))
{
    PLAN_CALL(plan, self, NEEDS_IN_FLIGHT);
    if (!plan || !py_begin_wait(plan->context))
        return NULL;
    if (!end_wait(plan, complete(plan))) {
        settle_failed_end(plan);
        return NULL;
    }
    plan->in_flight = false;
    return finish_exchange(plan) ? Py_NewRef(Py_None) : NULL;
}

static rdma_status_t end_plainly(struct py_plan *plan)
{
    return rdma_halo_end(plan->remains->halo);
}

static PyObject *end(struct py_plan *self, PyObject *unused)
{
    (void)unused;
    return py_end_exchange(self, end_plainly);
}

static PyObject *test(struct py_plan *self, PyObject *unused)
{
    (void)unused;
    int ready = 0;
    PLAN_CALL(plan, self, NEEDS_IN_FLIGHT);
    return plan && WAIT(plan->context, rdma_halo_test(plan->remains->halo, &ready))
               ? PyBool_FromLong(ready)
               : NULL;
}

static PyObject *set_name(struct py_plan *self, PyObject *args)
{
    const char *name = NULL;
    PLAN_CALL(plan, self, NEEDS_LIVE);
    return plan && PyArg_ParseTuple(args, "z:set_name", &name) &&
                   WAIT(plan->context, rdma_halo_set_name(plan->remains->halo, name))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *check_live(struct py_plan *self, PyObject *unused)
{
    (void)unused;
    PLAN_CALL(plan, self, NEEDS_LIVE);
    return plan ? Py_NewRef(Py_None) : NULL;
}

static rdma_status_t give_stream(void *halo, rdma_stream_t *stream)
{
    return rdma_halo_set_stream(halo, stream);
}

static PyObject *set_stream(struct py_plan *self, PyObject *args)
{
    PLAN_CALL(plan, self, NEEDS_IDLE);
    return plan ? py_set_stream(plan->context, &plan->remains->ordering, args, give_stream,
                                plan->remains->halo)
                : NULL;
}

/* The device may still be packing the arrays of an exchange that is abandoned. */
static void release_remains(struct leftover *leftover, rdma_t *ctx)
{
    struct plan_remains *remains = (struct plan_remains *)leftover;
    if (ctx && remains->halo)
        rdma_halo_destroy_later(remains->halo, true);
    if (py_end_ordering(&remains->ordering))
        py_release_kept(&remains->kept);
    PyMem_Free(remains);
}

static void abandon_plan(struct py_plan *plan)
{
    struct plan_remains *remains = plan->remains;
    plan->remains = NULL;
    if (remains && remains->halo)
        py_leave_over(plan->context, &remains->leftover);
    else if (remains)
        release_remains(&remains->leftover, NULL);
}

static PyObject *abandon(struct py_plan *self, PyObject *unused)
{
    (void)unused;
    if (!check_not_in_call(self))
        return NULL;
    abandon_plan(self);
    Py_RETURN_NONE;
}

/* The library refuses on all processes if one has an exchange in flight. */
static bool destroy_now(struct py_plan *self)
{
    PLAN_CALL(plan, self, NEEDS_LIVE);
    if (!plan || !WAIT(plan->context, rdma_halo_destroy(plan->remains->halo)))
        return false;
    plan->remains->halo = NULL;
    return true;
}

static PyObject *destroy(struct py_plan *self, PyObject *unused)
{
    const bool is_live = self->remains && self->remains->halo &&
                         self->context->state != CONTEXT_CLOSED && !py_is_forked;
    return !is_live || destroy_now(self) ? abandon(self, unused) : NULL;
}

/* BasePlan(context), which one of its kind's methods then creates. */
static PyObject *new_plan(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *context = NULL;
    if (!PyArg_ParseTuple(args, "O!", py_context_type, &context))
        return NULL;
    OWNED PyObject *self = PyType_GenericAlloc(type, 0);
    struct py_plan *plan = (struct py_plan *)self;
    if (!self)
        return NULL;
    plan->context = (struct py_context *)Py_NewRef(context);
    plan->remains = PyMem_Calloc(1, sizeof *plan->remains);
    if (!plan->remains)
        return PyErr_NoMemory();
    plan->remains->leftover.release = release_remains;
    return Py_NewRef(self);
}

void py_free_plan(PyObject *self)
{
    struct py_plan *plan = (struct py_plan *)self;
    PyObject_GC_UnTrack(self);
    abandon_plan(plan);
    Py_XDECREF((PyObject *)plan->context);
    py_free_object(self);
}

/* The arrays and the stream stay hidden, or their finalizers could run while the plan uses them. */
static int visit_plan(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((struct py_plan *)self)->context);
    return 0;
}

static PyObject *get_context(PyObject *self, void *unused)
{
    (void)unused;
    return Py_NewRef((PyObject *)((struct py_plan *)self)->context);
}

bool py_add_plans(PyObject *module)
{
    static PyMethodDef methods[] = {
        PLAIN_METHOD("test", test,
                     "Makes progress on the exchange, and tells whether end() would not wait."),
        PLAIN_METHOD("end", end, "Waits for the neighbours, and writes what they have sent."),
        PLAIN_METHOD("destroy", destroy,
                     "Releases the plan. Collective; a second call does nothing."),
        METHOD("set_name", set_name, METH_VARARGS,
               "set_name($self, name, /)\n--\n\n"
               "Gives the plan a name, which messages about deadlocks and timeouts then use."),
        METHOD("_set_stream", set_stream, METH_VARARGS, NULL),
        METHOD("_check_live", check_live, METH_NOARGS, NULL),
        METHOD("_abandon", abandon, METH_NOARGS, NULL),
        {0},
    };
    static PyGetSetDef attributes[] = {{"_context", get_context, NULL, NULL, NULL}, {0}};
    PyType_Slot slots[] = {{Py_tp_new, new_plan},
                           {Py_tp_dealloc, py_free_plan},
                           {Py_tp_traverse, visit_plan},
                           {Py_tp_getset, attributes},
                           {0}};
    PyType_Spec spec = {"rdma4py._core.BasePlan", sizeof(struct py_plan), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    PyTypeObject *base = py_add_type(module, &spec, NULL, (PyMethodDef *[]){methods, NULL});
    return base && py_add_array_plans(module, base) && py_add_face_plans(module, base) &&
           py_add_line_plans(module, base);
}
