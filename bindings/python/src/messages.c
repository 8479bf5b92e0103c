/* Messages. The inbox hands out copies, as the library reuses its bytes in the next fence. */
#include "python/src/context.h"

static PyTypeObject *message_type;

/* NumPy would make four bytes of each character. */
static bool check_no_text(PyObject *src)
{
    return !PyUnicode_Check(src) || BAD_TYPE("src is a str; send src.encode()");
}

static PyObject *send_message(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"send", 2, {"src", "pid", "tag"}};
    PyObject *given[3] = {0};
    int pid = 0, tag = 0;
    OPERAND(src);
    if (!py_parse(&signature, PASSED, given) || !check_no_text(given[0]) ||
        !py_int(given[1], "pid", &pid) || (given[2] && !py_int(given[2], "tag", &tag)) ||
        !py_values(given[0], "src", NULL, NULL, &src) || !py_make_contiguous(&src, "src"))
        return NULL;
    rdma_t *ctx = py_handle(self);
    return ctx && py_check(ctx, rdma_send_tagged(ctx, data_of(&src), pid, size_of(&src), tag))
               ? Py_NewRef(Py_None)
               : NULL;
}

/* `model` is an array of no elements, whose other axes are the shape of one. */
static PyObject *copy_message(const rdma_message_t *message, const struct operand *model)
{
    PyArray_Descr *dtype = PyArray_DESCR(model->array);
    const int ndim = PyArray_NDIM(model->array);
    npy_intp shape[NPY_MAXDIMS];
    size_t unit = item_size_of(model);
    for (int d = 1; d < ndim; d++)
        unit *= (size_t)(shape[d] = PyArray_DIM(model->array, d));
    if (unit == 0 || message->size % unit != 0) {
        py_raise_value("pid %d's message with tag %d has %zu bytes, which is no multiple of the "
                       "dtype's %zu",
                       message->pid, message->tag, message->size, unit);
        return NULL;
    }
    shape[0] = (npy_intp)(message->size / unit);
    Py_INCREF((PyObject *)dtype);
    OWNED PyObject *data = PyArray_Empty(ndim, shape, dtype, 0);
    OWNED PyObject *pid = PyLong_FromLong(message->pid);
    OWNED PyObject *tag = PyLong_FromLong(message->tag);
    PyObject *result = data && pid && tag ? PyStructSequence_New(message_type) : NULL;
    if (!result)
        return NULL;
    memcpy(PyArray_DATA((PyArrayObject *)data), message->data, message->size);
    PyStructSequence_SetItem(result, 0, Py_NewRef(pid));
    PyStructSequence_SetItem(result, 1, Py_NewRef(tag));
    PyStructSequence_SetItem(result, 2, Py_NewRef(data));
    return result;
}

static PyObject *list_messages(const rdma_message_t *messages, size_t count, const int *tag,
                               const struct operand *model)
{
    OWNED PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        if (tag && messages[i].tag != *tag)
            continue;
        OWNED PyObject *message = copy_message(&messages[i], model);
        if (!message || PyList_Append(list, message) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

/* _inbox(model, tag) */
static PyObject *inbox(struct py_context *self, PyObject *args)
{
    PyObject *object = NULL, *wanted = NULL;
    const rdma_message_t *messages = NULL;
    size_t count = 0;
    int tag = 0;
    OPERAND(model);
    if (!PyArg_ParseTuple(args, "OO", &object, &wanted) ||
        (wanted != Py_None && !py_int(wanted, "tag", &tag)) ||
        !py_array(object, "the message", NULL, &model))
        return NULL;
    const rdma_t *ctx = py_handle(&self->queue);
    if (!ctx || !py_check(ctx, rdma_inbox(ctx, &messages, &count)))
        return NULL;
    /* An allocation may start the garbage collector, and a finalizer may then try a fence. */
    self->state = CONTEXT_BUSY;
    PyObject *list = list_messages(messages, count, wanted == Py_None ? NULL : &tag, &model);
    self->state = CONTEXT_OPEN;
    return list;
}

PyMethodDef py_send_methods[] = {
    FAST_METHOD("send", send_message, "src, pid, tag=0",
                "Copies the bytes of src, in C order, for pid's inbox after the next fence.\n\n"
                "An empty src sends nothing."),
    {0},
};

PyMethodDef py_inbox_methods[] = {
    METHOD("_inbox", inbox, METH_VARARGS, NULL),
    {0},
};

bool py_add_messages(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"pid", "The sender."}, {"tag", "What the sender gave."}, {"data", "An array."}, {0}};
    static PyStructSequence_Desc message = {"rdma4py.Message", "One message of the inbox.", fields,
                                            3};
    message_type = PyStructSequence_NewType(&message);
    return message_type && PyModule_AddObjectRef(module, "Message", (PyObject *)message_type) == 0;
}
