/* The fences, after which the context lets go of the arrays that were queued. */
#include "python/src/context.h"

/* A fence's work on a device is complete when it returns, with a stream too. */
static PyObject *finish(struct py_context *self, bool is_global)
{
    /* A finalizer of the first list's arrays may queue a new collective. */
    struct buffer collectives = {0};
    if (is_global && self->collectives.used > 0) {
        collectives = self->collectives;
        self->collectives = (struct buffer){0};
    }
    if (self->transfers.used > 0)
        py_release_kept(&self->transfers);
    if (collectives.used > 0)
        py_release_kept(&collectives);
    Py_RETURN_NONE;
}

static PyObject *fence(struct py_context *self, PyObject *unused)
{
    (void)unused;
    return WAIT(self, rdma_fence(self->queue.handle)) ? finish(self, true) : NULL;
}

static PyObject *fence_begin(struct py_context *self, PyObject *unused)
{
    (void)unused;
    if (!WAIT(self, rdma_fence_begin(self->queue.handle)))
        return NULL;
    self->split_fence = GLOBAL_FENCE;
    Py_RETURN_NONE;
}

static PyObject *fence_test(struct py_context *self, PyObject *unused)
{
    (void)unused;
    int ready = 0;
    return WAIT(self, rdma_fence_test(self->queue.handle, &ready)) ? PyBool_FromLong(ready) : NULL;
}

static PyObject *fence_end(struct py_context *self, PyObject *unused)
{
    (void)unused;
    if (!py_begin_wait(self))
        return NULL;
    const bool is_global = self->split_fence == GLOBAL_FENCE;
    const bool ended = py_end_wait(self, rdma_fence_end(self->queue.handle));
    self->split_fence = NO_FENCE;
    return ended ? finish(self, is_global) : NULL;
}

/* Appends the pids of any iterable. None stands for MPI_PROC_NULL. */
static bool read_pids(PyObject *object, struct buffer *pids)
{
    OWNED PyObject *iterator = PyObject_GetIter(object);
    if (!iterator)
        return BAD_TYPE("pids must be a list of pids, not %R", Py_TYPE(object));
    for (;;) {
        OWNED PyObject *item = PyIter_Next(iterator);
        int pid = MPI_PROC_NULL;
        if (!item)
            return !PyErr_Occurred();
        if (item != Py_None && !py_int(item, "each of pids", &pid))
            return false;
        if (!buffer_reserve(pids, sizeof pid))
            return PyErr_NoMemory();
        *BUFFER_PUSH(pids, int) = pid;
    }
}

static bool call_with_peers(struct py_context *self, const struct signature *signature, FASTCALL,
                            rdma_status_t (*call)(rdma_t *, const int *, int))
{
    PyObject *given[1] = {0};
    struct buffer pids = {0};
    const bool done = py_parse(signature, PASSED, given) && read_pids(given[0], &pids) &&
                      WAIT(self, call(self->queue.handle, BUFFER_ITEMS(&pids, int),
                                      (int)BUFFER_COUNT(&pids, int)));
    rdmai_buffer_free(&pids);
    return done;
}

static PyObject *fence_peers(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"fence_peers", 1, {"pids"}};
    return call_with_peers(self, &signature, PASSED, rdma_fence_peers) ? finish(self, false) : NULL;
}

static PyObject *fence_peers_begin(struct py_context *self, FASTCALL)
{
    static const struct signature signature = {"fence_peers_begin", 1, {"pids"}};
    if (!call_with_peers(self, &signature, PASSED, rdma_fence_peers_begin))
        return NULL;
    self->split_fence = PEER_FENCE;
    Py_RETURN_NONE;
}

static PyObject *discard(struct py_context *self, PyObject *unused)
{
    (void)unused;
    return WAIT(self, rdma_discard(self->queue.handle)) ? finish(self, true) : NULL;
}

PyMethodDef py_fence_methods[] = {
    PLAIN_METHOD("fence", fence,
                 "Ends the superstep, and carries out all that is queued. Collective."),
    PLAIN_METHOD("fence_begin", fence_begin,
                 "Enters the fence without waiting. Collective.\n\n"
                 "Until fence_end(), write no source and touch no destination."),
    PLAIN_METHOD("fence_test", fence_test,
                 "Makes progress on the open fence, and tells whether all have entered it."),
    PLAIN_METHOD("fence_end", fence_end, "Completes the open fence."),
    FAST_METHOD("fence_peers", fence_peers, "pids",
                "Ends the superstep among the caller and pids, each of which lists the caller too."
                "\n\nAn entry of None is ignored. Collectives stay queued."),
    FAST_METHOD("fence_peers_begin", fence_peers_begin, "pids",
                "Enters fence_peers() without waiting; fence_end() completes it."),
    PLAIN_METHOD("discard", discard, "Drops all that this process has queued."),
    {0},
};
