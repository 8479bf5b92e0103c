/* Line plans. A swap whose arguments are refused still tells the neighbours, so that none waits. */
#include "python/src/plan/plan.h"

/* The four arguments of a swap: two sends and two receives, each for the start and the end. */
enum { NSIDES = 2, NBUFFERS = 4 };

struct py_line_plan {
    struct py_plan plan;
    PyArray_Descr *dtype;
    int pids[NSIDES];
    struct buffer pointers; /* those of the first argument, then of the second, and so on */
};

/* What all arguments of one swap have in common. Each is -1 until it is known. */
struct swap_size {
    Py_ssize_t nfields, bytes;
};

static bool bind_field(struct py_line_plan *self, PyObject *object, const char *role,
                       bool is_written, struct swap_size *size)
{
    struct operand array = {0};
    if (!py_keep_array(&self->plan, object, role, &array) ||
        !py_has_dtype(&array, role, self->dtype) || !py_check_contiguous(&array, role))
        return false;
    const Py_ssize_t bytes = (Py_ssize_t)size_of(&array);
    if (size->bytes >= 0 && bytes != size->bytes)
        return BAD_VALUE("%s has %zu elements, but an earlier array of the swap has %zu", role,
                         count_of(&array), (size_t)size->bytes / item_size_of(&array));
    if (is_written && !PyArray_ISWRITEABLE(array.array))
        return BAD_VALUE("%s is read-only", role);
    size->bytes = bytes;
    const void *data = data_of(&array);
    return buffer_append(&self->pointers, (const void *)&data, sizeof data) || PyErr_NoMemory();
}

/* One array, or a list of them. */
static bool bind_fields(struct py_line_plan *self, PyObject *object, const char *role,
                        bool is_written, struct swap_size *size)
{
    const bool is_list = PyList_Check(object) || PyTuple_Check(object);
    OWNED PyObject *tuple = is_list ? PySequence_Tuple(object) : NULL;
    if (is_list && !tuple)
        return false;
    const Py_ssize_t nfields = is_list ? PyTuple_Size(tuple) : 1;
    if (size->nfields >= 0 && nfields != size->nfields)
        return BAD_VALUE("%s has %zd arrays, but an earlier argument has %zd", role, nfields,
                         size->nfields);
    size->nfields = nfields;
    for (Py_ssize_t i = 0; i < nfields; i++) {
        if (!bind_field(self, is_list ? PyTuple_GetItem(tuple, i) : object, role, is_written, size))
            return false;
    }
    return true;
}

static bool has_neighbour(const struct py_line_plan *self, int argument)
{
    return self->pids[argument % NSIDES] != MPI_PROC_NULL;
}

static rdma_status_t call_swap(const struct py_line_plan *self, bool whole, struct swap_size size)
{
    const int nfields = size.nfields > 0 ? (int)size.nfields : 0;
    const size_t bytes = nfields ? (size_t)size.bytes : 0;
    void **next = BUFFER_ITEMS(&self->pointers, void *), **lists[NBUFFERS] = {0};
    for (int i = 0; nfields > 0 && i < NBUFFERS; i++) {
        lists[i] = has_neighbour(self, i) ? next : NULL;
        next += lists[i] ? nfields : 0;
    }
    return (whole ? rdma_halo_swap : rdma_halo_swap_begin)(
        self->plan.remains->halo, nfields, bytes, (const void *const *)lists[0],
        (const void *const *)lists[1], lists[2], lists[3]);
}

/* A whole swap keeps its exception. A split one gives the text of that to end(), as in C. */
static bool refuse(struct py_plan *plan, bool whole)
{
    PyObject *type = NULL, *value = NULL, *trace = NULL;
    const bool is_error = PyErr_ExceptionMatches(PyExc_Exception);
    py_cancel_start(plan);
    if (!is_error)
        return false;
    PyErr_Fetch(&type, &value, &trace);
    PyErr_NormalizeException(&type, &value, &trace);
    OWNED PyObject *text = PyObject_Str(value);
    const char *cause = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    rdma_halo_t *halo = plan->remains->halo;
    const bool begun = START(plan, whole,
                             whole ? rdma_halo_refuse_swap(halo, RDMA_ERR_ARGUMENT, "swap", cause)
                                   : rdma_halo_refuse_swap_begin(halo, RDMA_ERR_ARGUMENT, cause));
    if (whole && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Restore(type, value, trace);
        return false;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(trace);
    return begun;
}

static PyObject *start_swap(struct py_line_plan *self, const struct signature *signature, FASTCALL,
                            bool whole)
{
    PyObject *given[NBUFFERS] = {0};
    struct swap_size size = {-1, -1};
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    if (!plan)
        return NULL;
    buffer_clear(&self->pointers);
    bool bound = py_parse(signature, PASSED, given);
    for (int i = 0; bound && i < NBUFFERS; i++)
        bound = !has_neighbour(self, i) ||
                bind_fields(self, given[i], signature->parameters[i], i >= NSIDES, &size);
    const bool started =
        bound ? START(plan, whole, call_swap(self, whole, size)) : refuse(plan, whole);
    return started ? Py_NewRef(Py_None) : NULL;
}

#define SWAP_PARAMETERS "send_start", "send_end", "receive_start", "receive_end"

static PyObject *swap(struct py_line_plan *self, FASTCALL)
{
    static const struct signature signature = {"swap", NBUFFERS, {SWAP_PARAMETERS}};
    return start_swap(self, &signature, PASSED, true);
}

static PyObject *swap_begin(struct py_line_plan *self, FASTCALL)
{
    static const struct signature signature = {"swap_begin", NBUFFERS, {SWAP_PARAMETERS}};
    return start_swap(self, &signature, PASSED, false);
}

/* _create(dtype, prev, next, capacity in bytes) */
static PyObject *create(struct py_line_plan *self, PyObject *args)
{
    PyObject *dtype = NULL;
    Py_ssize_t capacity = 0;
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    if (!plan || !PyArg_ParseTuple(args, "O!O&O&n", &PyArrayDescr_Type, &dtype, py_read_pid,
                                   &self->pids[0], py_read_pid, &self->pids[1], &capacity))
        return NULL;
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    return WAIT(plan->context,
                rdma_halo_create_line(plan->context->queue.handle, self->pids[0], self->pids[1],
                                      (size_t)capacity, 0, &plan->remains->halo))
               ? Py_NewRef(Py_None)
               : NULL;
}

static void free_plan(PyObject *object)
{
    struct py_line_plan *self = (struct py_line_plan *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF((PyObject *)self->dtype);
    rdmai_buffer_free(&self->pointers);
    py_free_plan(object);
}

bool py_add_line_plans(PyObject *module, PyTypeObject *base)
{
    static PyMethodDef methods[] = {
        FAST_METHOD("swap", swap, "send_start, send_end, receive_start, receive_end",
                    "Sends send_start to prev's receive_end, and send_end to next's receive_start."
                    "\n\nEach is a contiguous array or a list of them, all of one size. The "
                    "arguments of a side\nwith no neighbour are ignored."),
        FAST_METHOD("swap_begin", swap_begin, "send_start, send_end, receive_start, receive_end",
                    "Starts swap(). end() completes it, and raises any error in these arguments."),
        METHOD("_create", create, METH_VARARGS, NULL),
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_dealloc, free_plan}, {0}};
    PyType_Spec spec = {"rdma4py._core.LinePlan", sizeof(struct py_line_plan), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return py_add_type(module, &spec, base, (PyMethodDef *[]){methods, NULL});
}
