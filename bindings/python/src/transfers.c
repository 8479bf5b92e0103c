/* Puts, gets and accumulates between two views of one shape, each as one strided transfer. */
#include "python/src/remote.h"

enum write_kind { KIND_PUT, KIND_PUT_COPY, KIND_ACCUMULATE };

/* One axis of both views. Strides are in bytes. */
struct view_axis {
    size_t count;
    ptrdiff_t local, remote;
};

/* Two views as the library takes them: blocks of `size` bytes along `ndims` dimensions. */
struct view_pair {
    char *local;
    ptrdiff_t shift; /* from the remote side's first element to its lowest */
    size_t span;     /* from there to the end of its highest */
    size_t size, total;
    int ndims;
    rdma_dim_t dims[RDMA_MAX_DIMS];
};

/* Lists the axes that are longer than 1, by ascending remote stride, and turns round those along
 * which that is negative. A place is a run of elements in the order of its region. */
static int sort_axes(const struct operand *local, const struct remote_side *remote,
                     struct view_pair *pair, struct view_axis *axes)
{
    PyArrayObject *shaped = remote->slot ? local->array : remote->view.array;
    const bool fortran = remote->slot && py_is_in_fortran_order(&remote->view);
    const bool is_scalar = PyArray_NDIM(local->array) == 0;
    const int ndim = PyArray_NDIM(shaped);
    size_t packed = pair->size;
    int count = 0;
    for (int k = 0; k < ndim; k++) {
        const int d = fortran ? k : ndim - 1 - k;
        struct view_axis axis = {.count = (size_t)PyArray_DIM(shaped, d),
                                 .local = is_scalar ? 0 : PyArray_STRIDE(local->array, d),
                                 .remote =
                                     remote->slot ? (ptrdiff_t)packed : PyArray_STRIDE(shaped, d)};
        packed *= axis.count;
        if (axis.count == 1)
            continue;
        const ptrdiff_t last = (ptrdiff_t)axis.count - 1;
        if (axis.remote < 0) {
            pair->local += last * axis.local;
            pair->shift += last * axis.remote;
            axis = (struct view_axis){axis.count, -axis.local, -axis.remote};
        }
        pair->span += (size_t)(last * axis.remote);
        int i = count++;
        for (; i > 0 && axes[i - 1].remote > axis.remote; i--)
            axes[i] = axes[i - 1];
        axes[i] = axis;
    }
    return count;
}

/* Joins each axis to the block or to the dimension before it, if it continues that on both sides.
 */
static bool pair_views(const struct operand *local, const struct remote_side *remote, bool is_get,
                       struct view_pair *pair)
{
    struct view_axis axes[NPY_MAXDIMS];
    const int count = sort_axes(local, remote, pair, axes);
    for (int i = 0; i < count; i++) {
        const rdma_dim_t dim = {axes[i].count, is_get ? axes[i].remote : axes[i].local,
                                is_get ? axes[i].local : axes[i].remote};
        rdma_dim_t *last = pair->ndims > 0 ? &pair->dims[pair->ndims - 1] : NULL;
        if (!last && dim.src_stride == (ptrdiff_t)pair->size && dim.dst_stride == dim.src_stride) {
            pair->size *= dim.count;
        } else if (last && dim.src_stride == last->src_stride * (ptrdiff_t)last->count &&
                   dim.dst_stride == last->dst_stride * (ptrdiff_t)last->count) {
            last->count *= dim.count;
        } else if (pair->ndims < RDMA_MAX_DIMS) {
            pair->dims[pair->ndims++] = dim;
        } else {
            py_raise(RDMA_ERR_LIMIT, "the views may have gaps along %d axes at most",
                     RDMA_MAX_DIMS);
            return false;
        }
    }
    return true;
}

static ALWAYS_INLINE bool pair_sides(const struct operand *local, const struct remote_side *remote,
                                     bool is_get, struct view_pair *pair)
{
    PyArrayObject *view = remote->view.array;
    const int ndim = PyArray_NDIM(local->array);
    const bool is_scalar = !is_get && ndim == 0; /* it then serves for every element */
    if (!remote->slot && !is_scalar &&
        !py_has_shape(local, is_get ? "dst" : "src", PyArray_NDIM(view), PyArray_DIMS(view),
                      remote->role))
        return false;
    pair->local = data_of(local);
    pair->shift = 0;
    pair->ndims = 0;
    pair->total = size_of(remote->slot ? local : &remote->view);
    const bool is_one_block = pair->total == 0 || pair->total == item_size_of(local) ||
                              (!is_scalar && PyArray_IS_C_CONTIGUOUS(local->array) &&
                               (remote->slot ? ndim == 1 : PyArray_IS_C_CONTIGUOUS(view)));
    pair->size = pair->span = is_one_block ? pair->total : item_size_of(local);
    return is_one_block || pair_views(local, remote, is_get, pair);
}

/* An accumulate that copies is a put, and so takes any dtype. */
struct combination {
    rdma_op_t op;
    rdma_type_t type;
};

static ALWAYS_INLINE rdma_status_t queue_view(rdma_t *ctx, bool is_get, struct combination how,
                                              const struct remote_side *side,
                                              const struct view_pair *pair)
{
    char *local = pair->local, *remote = data_of(&side->view) + pair->shift;
    const size_t size = pair->size;
    const int pid = side->pid, ndims = pair->ndims;
    if (is_get)
        return ndims ? rdma_get_strided(ctx, pid, remote, local, size, ndims, pair->dims)
                     : rdma_get(ctx, pid, remote, local, size);
    if (how.op == RDMA_OP_COPY)
        return ndims ? rdma_put_strided(ctx, local, pid, remote, size, ndims, pair->dims)
                     : rdma_put(ctx, local, pid, remote, size);
    const size_t count = size / item_size_of(&side->view);
    return ndims ? rdma_accumulate_strided(ctx, local, pid, remote, count, ndims, pair->dims,
                                           how.type, how.op)
                 : rdma_accumulate(ctx, local, pid, remote, count, how.type, how.op);
}

static ALWAYS_INLINE rdma_status_t queue_place(rdma_t *ctx, bool is_get, struct combination how,
                                               const struct remote_side *side,
                                               const struct view_pair *pair)
{
    char *local = pair->local;
    const rdma_slot_t slot = side->slot;
    const size_t size = pair->size, at = side->offset;
    const int pid = side->pid, ndims = pair->ndims;
    if (is_get)
        return ndims ? rdma_get_strided_at(ctx, pid, slot, at, local, size, ndims, pair->dims)
                     : rdma_get_at(ctx, pid, slot, at, local, size);
    if (how.op == RDMA_OP_COPY)
        return ndims ? rdma_put_strided_at(ctx, local, pid, slot, at, size, ndims, pair->dims)
                     : rdma_put_at(ctx, local, pid, slot, at, size);
    const size_t count = size / item_size_of(&side->view);
    return ndims ? rdma_accumulate_strided_at(ctx, local, pid, slot, at, count, ndims, pair->dims,
                                              how.type, how.op)
                 : rdma_accumulate_at(ctx, local, pid, slot, at, count, how.type, how.op);
}

static ALWAYS_INLINE bool queue_transfer(struct py_queue *self, const struct operand *local,
                                         const struct remote_side *remote, bool is_get,
                                         struct combination how)
{
    struct buffer *kept = &self->context->transfers;
    struct view_pair pair;
    if (!py_same_dtype(local, is_get ? "dst" : "src", &remote->view, remote->role) ||
        !pair_sides(local, remote, is_get, &pair) || !py_reserve_kept(kept, 1))
        return false;
    rdma_t *ctx = py_handle(self);
    if (!ctx || (pair.total > 0 &&
                 !py_check_alike(ctx, remote, data_of(&remote->view) + pair.shift, pair.span)))
        return false;
    const rdma_status_t status = remote->slot ? queue_place(ctx, is_get, how, remote, &pair)
                                              : queue_view(ctx, is_get, how, remote, &pair);
    if (!py_check_transfer(ctx, remote, status))
        return false;
    if (is_get)
        py_keep(kept, local->array);
    else
        py_keep_source(kept, local, pair.total);
    return true;
}

/* The library copies a small source itself, unless that is in managed memory. */
static bool capture(const struct py_queue *self, struct operand *src, const struct remote_side *dst)
{
    if (src->on_device)
        return BAD_VALUE("src is on a device, but only host memory can be copied by the call");
    rdma_t *ctx = py_handle(self);
    const bool is_small = size_of(dst->slot ? src : &dst->view) <= RDMA_INLINE_MAX;
    return ctx && ((is_small && !rdma_is_device(ctx, data_of(src))) || py_copy_operand(src));
}

/* The arguments are the source, the remote side, and for an accumulate the operation. */
static ALWAYS_INLINE PyObject *write_remote(struct py_queue *self,
                                            const struct signature *signature, FASTCALL,
                                            enum write_kind kind, bool is_place)
{
    PyObject *given[PARAMETERS_MAX] = {0};
    struct combination how = {RDMA_OP_COPY, RDMA_TYPE_BYTE};
    OPERAND(src);
    REMOTE_SIDE(dst);
    if (!py_parse(signature, PASSED, given) ||
        !py_read_remote(self, given + 1, is_place, true, &dst) ||
        !py_values(given[0], "src", PyArray_DESCR(dst.view.array), &self->context->ordering,
                   &src) ||
        (kind == KIND_PUT_COPY && !capture(self, &src, &dst)) ||
        (kind == KIND_ACCUMULATE && !py_op(given[signature->required], &how.op)) ||
        (how.op != RDMA_OP_COPY &&
         !py_number_type(PyArray_DESCR(dst.view.array), how.op, &how.type)))
        return NULL;
    return queue_transfer(self, &src, &dst, false, how) ? Py_NewRef(Py_None) : NULL;
}

/* The arguments are the remote side and the destination. */
static ALWAYS_INLINE PyObject *read_remote(struct py_queue *self, const struct signature *signature,
                                           FASTCALL, bool is_place)
{
    PyObject *given[PARAMETERS_MAX] = {0};
    REMOTE_SIDE(src);
    OPERAND(dst);
    if (!py_parse(signature, PASSED, given) || !py_read_remote(self, given, is_place, false, &src))
        return NULL;
    PyObject *target = given[is_place ? 3 : 2];
    PyArrayObject *view = src.view.array;
    const bool ready =
        target ? py_writable_array(target, "dst", &self->context->ordering, &dst)
               : py_new_array(PyArray_NDIM(view), PyArray_DIMS(view), PyArray_DESCR(view), &dst);
    return ready && queue_transfer(self, &dst, &src, true, (struct combination){0})
               ? py_result(target, &dst)
               : NULL;
}

static PyObject *put(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"put", 3, {"src", "pid", "dst"}};
    return write_remote(self, &signature, PASSED, KIND_PUT, false);
}

static PyObject *put_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"put_at", 4, {"src", "pid", "region", "offset"}};
    return write_remote(self, &signature, PASSED, KIND_PUT, true);
}

static PyObject *put_copy(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"put_copy", 3, {"src", "pid", "dst"}};
    return write_remote(self, &signature, PASSED, KIND_PUT_COPY, false);
}

static PyObject *put_copy_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {
        "put_copy_at", 4, {"src", "pid", "region", "offset"}};
    return write_remote(self, &signature, PASSED, KIND_PUT_COPY, true);
}

static PyObject *accumulate(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"accumulate", 3, {"src", "pid", "dst", "op"}};
    return write_remote(self, &signature, PASSED, KIND_ACCUMULATE, false);
}

static PyObject *accumulate_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {
        "accumulate_at", 4, {"src", "pid", "region", "offset", "op"}};
    return write_remote(self, &signature, PASSED, KIND_ACCUMULATE, true);
}

static PyObject *get(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"get", 2, {"pid", "src", "dst"}};
    return read_remote(self, &signature, PASSED, false);
}

static PyObject *get_at(struct py_queue *self, FASTCALL)
{
    static const struct signature signature = {"get_at", 4, {"pid", "region", "offset", "dst"}};
    return read_remote(self, &signature, PASSED, true);
}

PyMethodDef py_transfer_methods[] = {
    FAST_METHOD("put", put, "src, pid, dst",
                "Queues dst[...] = src on process pid.\n\n"
                "dst is a view of a registered array, and names the same elements of pid's.\n"
                "src has the same shape and dtype, or is a scalar. Leave it unchanged until the\n"
                "fence."),
    FAST_METHOD("put_copy", put_copy, "src, pid, dst",
                "put() that copies src, which may then be changed at once."),
    FAST_METHOD("get", get, "pid, src, dst=None",
                "Queues dst[...] = src from process pid, and returns dst or else a new array.\n\n"
                "src is a view of a registered array, and names the same elements of pid's."),
    FAST_METHOD("accumulate", accumulate, "src, pid, dst, op='sum'",
                "put() that combines src with what dst holds."),
    FAST_METHOD("put_at", put_at, "src, pid, region, offset",
                "put() to the elements from offset on in pid's array, counted in memory order.\n\n"
                "region is the caller's registered array, which may be shorter than pid's.\n"
                "The elements of src are taken in the region's order, C or Fortran."),
    FAST_METHOD("put_copy_at", put_copy_at, "src, pid, region, offset",
                "put_copy() to an offset, as in put_at()."),
    FAST_METHOD("get_at", get_at, "pid, region, offset, dst",
                "get() from an offset, as in put_at()."),
    FAST_METHOD("accumulate_at", accumulate_at, "src, pid, region, offset, op='sum'",
                "accumulate() at an offset, as in put_at()."),
    {0},
};
