/* A list of objects that stay alive while the library may use their memory. It is a buffer of
 * references. Room is reserved before a call of the library, and filled once that has succeeded. */
#ifndef RDMAI_PYTHON_KEPT_H
#define RDMAI_PYTHON_KEPT_H

#include "python/src/binding.h"

static inline bool py_reserve_kept(struct buffer *kept, size_t count)
{
    return LIKELY(buffer_reserve(kept, count * sizeof(PyObject *))) || PyErr_NoMemory();
}

static inline void py_keep(struct buffer *kept, void *object)
{
    if (kept->used == 0 ||
        BUFFER_ITEMS(kept, PyObject *)[BUFFER_COUNT(kept, PyObject *) - 1] != object)
        *BUFFER_PUSH(kept, PyObject *) = Py_NewRef((PyObject *)object);
}

/* Empties the list and frees it. A finalizer that this runs may start to fill it again. */
static inline void py_release_kept(struct buffer *kept)
{
    struct buffer old = *kept;
    *kept = (struct buffer){0};
    BUFFER_EACH (&old, PyObject *, object)
        Py_DECREF(*object);
    rdmai_buffer_free(&old);
}

#endif
