/* Face plans. The library's buffers move, and are often a neighbour's memory, so Python never sees
 * them. The caller's arrays are packed into them and unpacked from them here. */
#include "layout/layout.h"
#include "python/src/plan/plan.h"

enum direction { INWARDS, OUTWARDS };

/* One direction of a face. */
struct face_way {
    size_t size; /* in bytes; 0 if nothing travels */

    /* The caller's array in the exchange in flight. */
    char *first; /* NULL once it is copied */
    struct layout layout;
    bool on_device; /* it, or the plan's buffer */
};

struct py_face_plan {
    struct py_plan plan;
    PyArray_Descr *dtype;
    int nfaces;
    struct face_way (*ways)[2];
    int on_device;
};

static const char *const list_names[] = {[INWARDS] = "receives", [OUTWARDS] = "sends"};
static const char *const roles[] = {
    [INWARDS] = "an entry of receives", [OUTWARDS] = "an entry of sends"};

/* The elements in C order. */
static bool lay_out(const struct operand *array, struct layout *layout)
{
    bool fits = true;
    *layout = (struct layout){.block = item_size_of(array)};
    for (int d = PyArray_NDIM(array->array) - 1; fits && d >= 0; d--)
        fits = rdmai_layout_append(layout, (struct level){(uint64_t)PyArray_DIM(array->array, d),
                                                          PyArray_STRIDE(array->array, d)});
    return fits;
}

static bool bind_way(struct py_face_plan *self, enum direction direction, int face,
                     PyObject *object)
{
    struct face_way *way = &self->ways[face][direction];
    const char *name = list_names[direction];
    struct operand array = {0};
    if (way->size == 0)
        return true;
    if (!py_keep_array(&self->plan, object, roles[direction], &array) ||
        !py_has_dtype(&array, roles[direction], self->dtype))
        return false;
    if (size_of(&array) != way->size)
        return BAD_VALUE("%s[%d] has %zu elements, but the plan was made for %zu", name, face,
                         count_of(&array), way->size / item_size_of(&array));
    if (!lay_out(&array, &way->layout))
        return BAD_VALUE("%s[%d] may have gaps along %d axes at most", name, face, LAYOUT_LEVELS);
    way->first = data_of(&array);
    way->on_device = array.on_device || self->on_device;
    if (way->on_device && way->layout.levels > 0)
        return BAD_VALUE("%s[%d] must be contiguous, in C order, to be copied on a device", name,
                         face);
    return direction == OUTWARDS || PyArray_ISWRITEABLE(array.array) ||
           BAD_VALUE("%s[%d] is read-only", name, face);
}

static bool bind_ways(struct py_face_plan *self, enum direction direction, PyObject *list)
{
    const char *name = list_names[direction];
    if (!PyList_Check(list) && !PyTuple_Check(list))
        return BAD_TYPE("%s must be a list with an entry for each face, not %R", name,
                        Py_TYPE(list));
    OWNED PyObject *tuple = PySequence_Tuple(list);
    if (tuple && PyTuple_Size(tuple) != self->nfaces)
        return BAD_VALUE("%s has %zd entries, but the plan has %d faces", name, PyTuple_Size(tuple),
                         self->nfaces);
    bool bound = tuple;
    for (int face = 0; bound && face < self->nfaces; face++)
        bound = bind_way(self, direction, face, PyTuple_GetItem(tuple, face));
    return bound;
}

static bool bind_faces(struct py_face_plan *self, const struct signature *signature, FASTCALL)
{
    PyObject *given[2] = {0};
    return (py_parse(signature, PASSED, given) && bind_ways(self, OUTWARDS, given[0]) &&
            bind_ways(self, INWARDS, given[1])) ||
           py_cancel_start(&self->plan);
}

/* The functions that give a status run in a wait, so no thread can take the buffers away. */
static rdma_status_t copy_on_device(const struct py_plan *plan, void *to, const void *from,
                                    size_t size)
{
    const rdma_status_t status = rdma_device_copy(to, from, size);
    return status ? rdma_report_error(plan->context->queue.handle, status, "rdma_device_copy",
                                      rdma_last_cause(NULL))
                  : RDMA_SUCCESS;
}

static rdma_status_t pack_face(const struct py_face_plan *self, int face)
{
    const struct face_way *way = &self->ways[face][OUTWARDS];
    void *buffer = NULL;
    if (way->size == 0)
        return RDMA_SUCCESS;
    TRY(rdma_halo_send_buffer(self->plan.remains->halo, face, &buffer));
    if (way->on_device)
        return copy_on_device(&self->plan, buffer, way->first, way->size);
    rdmai_layout_gather(&way->layout, way->first, buffer);
    return RDMA_SUCCESS;
}

static rdma_status_t unpack_face(struct py_face_plan *self, int face)
{
    struct face_way *way = &self->ways[face][INWARDS];
    void *buffer = NULL;
    if (!way->first)
        return RDMA_SUCCESS;
    TRY(rdma_halo_receive_buffer(self->plan.remains->halo, face, &buffer));
    if (way->on_device)
        TRY(copy_on_device(&self->plan, way->first, buffer, way->size));
    else
        rdmai_layout_scatter(&way->layout, way->first, buffer);
    way->first = NULL;
    return RDMA_SUCCESS;
}

static rdma_status_t unpack_faces(struct py_face_plan *self)
{
    for (int face = 0; face < self->nfaces; face++)
        TRY(unpack_face(self, face));
    return RDMA_SUCCESS;
}

static rdma_status_t send_faces(struct py_face_plan *self, bool whole)
{
    for (int face = 0; face < self->nfaces; face++)
        TRY(pack_face(self, face));
    if (!whole)
        return rdma_halo_begin(self->plan.remains->halo, NULL);
    TRY(rdma_halo_exchange(self->plan.remains->halo, NULL));
    return unpack_faces(self);
}

static rdma_status_t receive_faces(struct py_plan *plan)
{
    TRY(rdma_halo_end(plan->remains->halo));
    return unpack_faces((struct py_face_plan *)plan);
}

static rdma_status_t poll_face(struct py_face_plan *self, int face, int *arrived)
{
    TRY(rdma_halo_test_face(self->plan.remains->halo, face, arrived));
    return *arrived ? unpack_face(self, face) : RDMA_SUCCESS;
}

static PyObject *exchange(struct py_face_plan *self, FASTCALL)
{
    static const struct signature signature = {"exchange", 2, {"sends", "receives"}};
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    return plan && bind_faces(self, &signature, PASSED) && START(plan, true, send_faces(self, true))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *begin(struct py_face_plan *self, FASTCALL)
{
    static const struct signature signature = {"begin", 2, {"sends", "receives"}};
    PLAN_CALL(plan, &self->plan, NEEDS_IDLE);
    return plan && bind_faces(self, &signature, PASSED) &&
                   START(plan, false, send_faces(self, false))
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *end(struct py_plan *self, PyObject *unused)
{
    (void)unused;
    return py_end_exchange(self, receive_faces);
}

static PyObject *test_face(struct py_face_plan *self, FASTCALL)
{
    static const struct signature signature = {"test_face", 1, {"face"}};
    PyObject *given[1] = {0};
    int face = 0, arrived = 0;
    PLAN_CALL(plan, &self->plan, NEEDS_IN_FLIGHT);
    return plan && py_parse(&signature, PASSED, given) && py_int(given[0], "face", &face) &&
                   WAIT(plan->context, poll_face(self, face, &arrived))
               ? PyBool_FromLong(arrived)
               : NULL;
}

/* (pid, bytes sent, bytes received, send_tag, receive_tag) */
static bool read_face(PyObject *tuple, rdma_face_t *face, struct face_way *ways)
{
    Py_ssize_t sent = 0, received = 0;
    if (!PyArg_ParseTuple(tuple, "O&nnii", py_read_pid, &face->pid, &sent, &received,
                          &face->send_tag, &face->receive_tag))
        return false;
    if (face->pid != MPI_PROC_NULL) {
        ways[OUTWARDS].size = face->send_size = (size_t)sent;
        ways[INWARDS].size = face->receive_size = (size_t)received;
    }
    return true;
}

/* _create(dtype, faces, on_device) */
static PyObject *create(struct py_face_plan *self, PyObject *args)
{
    PyObject *dtype = NULL, *tuple = NULL;
    PLAN_CALL(plan, &self->plan, NEEDS_NEW);
    if (!plan || !PyArg_ParseTuple(args, "O!O!p", &PyArrayDescr_Type, &dtype, &PyTuple_Type, &tuple,
                                   &self->on_device))
        return NULL;
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    self->nfaces = (int)PyTuple_Size(tuple);
    self->ways = PyMem_Calloc((size_t)self->nfaces, sizeof *self->ways);
    rdma_face_t *faces = PyMem_Calloc((size_t)self->nfaces, sizeof *faces);
    bool valid = self->ways && faces;
    if (!valid)
        PyErr_NoMemory();
    for (int i = 0; valid && i < self->nfaces; i++)
        valid = read_face(PyTuple_GetItem(tuple, i), &faces[i], self->ways[i]);
    valid = valid && WAIT(plan->context,
                          rdma_halo_create_faces(plan->context->queue.handle, self->nfaces, faces,
                                                 self->on_device ? RDMA_HALO_DEVICE : 0,
                                                 &plan->remains->halo));
    PyMem_Free(faces);
    return valid ? Py_NewRef(Py_None) : NULL;
}

static void free_plan(PyObject *object)
{
    struct py_face_plan *self = (struct py_face_plan *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF((PyObject *)self->dtype);
    PyMem_Free(self->ways);
    py_free_plan(object);
}

bool py_add_face_plans(PyObject *module, PyTypeObject *base)
{
    static PyMethodDef methods[] = {
        FAST_METHOD("exchange", exchange, "sends, receives", "begin() and end() in one."),
        FAST_METHOD("begin", begin, "sends, receives",
                    "Packs and sends an array for each face. They may then be changed."),
        PLAIN_METHOD("end", end, "Waits for the neighbours, and fills the receiving arrays."),
        FAST_METHOD("test_face", test_face, "face",
                    "Makes progress, and tells whether this face's receiving array is filled."),
        METHOD("_create", create, METH_VARARGS, NULL),
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_dealloc, free_plan}, {0}};
    PyType_Spec spec = {"rdma4py._core.FacePlan", sizeof(struct py_face_plan), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return py_add_type(module, &spec, base, (PyMethodDef *[]){methods, NULL});
}
