/* The objects behind the plans.
 *
 * Converting an array or starting a wait can run any Python code. So a plan takes one call at a
 * time, and what a call has checked about the plan holds until it returns. */
#ifndef RDMAI_PYTHON_PLAN_PLAN_H
#define RDMAI_PYTHON_PLAN_PLAN_H

#include "python/src/context.h"

/* The part of a plan that outlives its object, until the context can release it. */
struct plan_remains {
    struct leftover leftover;
    rdma_halo_t *halo;  /* NULL before the plan is created, and after it is destroyed */
    struct buffer kept; /* the arrays of the exchange in flight */
    struct ordering ordering;
};

struct py_plan {
    PyObject ob_base;
    struct py_context *context;
    struct plan_remains *remains; /* NULL once the plan is abandoned */
    bool in_call, in_flight;
};

/* What a call needs its plan to be. */
enum plan_need { NEEDS_NEW, NEEDS_LIVE, NEEDS_IDLE, NEEDS_IN_FLIGHT };

/* Starts a call, which ends with the scope. `name` is NULL if the plan refuses it. */
#define PLAN_CALL(name, plan, need)                                                                \
    __attribute__((cleanup(py_leave_plan))) struct py_plan *(name) = py_enter_plan(plan, need)

static inline void py_leave_plan(struct py_plan **plan)
{
    if (*plan)
        (*plan)->in_call = false;
}

/* Runs the `call` of the library that starts an exchange on the kept arrays, or makes a `whole`
 * one. */
#define START(plan, whole, call)                                                                   \
    (py_begin_wait((plan)->context) ? py_end_start(plan, whole, call) : py_cancel_start(plan))

/* ---- plan.c ---- */

struct py_plan *py_enter_plan(struct py_plan *plan, enum plan_need need);

/* Converts an array for the next exchange, and keeps it. The reference is borrowed from there. */
bool py_keep_array(struct py_plan *plan, PyObject *object, const char *role,
                   struct operand *borrowed);

bool py_end_start(struct py_plan *plan, bool whole, rdma_status_t status);

/* Lets go of the kept arrays after an exception, and gives false. */
bool py_cancel_start(struct py_plan *plan);

/* The method end(), which runs `complete` in a wait. */
PyObject *py_end_exchange(struct py_plan *self, rdma_status_t (*complete)(struct py_plan *plan));

/* The last step of a kind's tp_dealloc, whose first is PyObject_GC_UnTrack. */
void py_free_plan(PyObject *self);

/* For PyArg_ParseTuple's O&: a pid, where None is MPI_PROC_NULL. */
int py_read_pid(PyObject *object, void *pid);

bool py_has_dtype(const struct operand *operand, const char *role, PyArray_Descr *dtype);

/* Each adds the type of one kind. */
bool py_add_array_plans(PyObject *module, PyTypeObject *base);
bool py_add_face_plans(PyObject *module, PyTypeObject *base);
bool py_add_line_plans(PyObject *module, PyTypeObject *base);

#endif
