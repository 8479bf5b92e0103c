/* The objects behind rdma4py.Queue and rdma4py.Context, and who may call the library when.
 *
 * The GIL keeps threads apart, except while one waits. The library would end the job if another
 * entered the context then, so that thread gets an exception here instead. */
#ifndef RDMAI_PYTHON_CONTEXT_H
#define RDMAI_PYTHON_CONTEXT_H

#include "python/src/kept.h"
#include "python/src/operand.h"

/* A thread queue, or the start of a context. */
struct py_queue {
    PyObject ob_base;
    rdma_t *handle;
    int pid, nprocs;
    struct py_context *context; /* a context's is itself; a thread queue owns a reference */
};

/* What an object leaves to its context to release, since a destructor runs at any time. */
struct leftover {
    struct leftover *next;
    /* Runs when no thread is in the library, or with a NULL `ctx` when the context has ended. It
     * never runs after a final error. */
    void (*release)(struct leftover *leftover, rdma_t *ctx);
};

enum context_state { CONTEXT_CLOSED, CONTEXT_OPEN, CONTEXT_BUSY };
enum split_fence { NO_FENCE, GLOBAL_FENCE, PEER_FENCE };

struct py_context {
    struct py_queue queue;
    enum context_state state;
    enum split_fence split_fence;
    bool is_given_up; /* it counts as closed, but may not have been abandoned yet */

    struct buffer transfers;   /* kept until the next fence */
    struct buffer collectives; /* kept until the next global fence */
    PyObject *regions;         /* see regions.c */
    PyObject *slots;
    const PyObject *last_named; /* a registered array whose slot is `last_slot`, or NULL */
    rdma_slot_t last_slot;
    struct leftover *leftovers;
    struct ordering ordering;

    PyThreadState *waiter;
    bool interrupted; /* a signal handler has raised an exception in this wait */
};

/* Set in a forked child, which shares its parent's mailboxes. */
extern bool py_is_forked;

/* Set in a forked child too, and while a wait runs signal handlers. */
extern bool py_is_guarded;

COLD rdma_t *py_check_entry(const struct py_queue *queue);

/* The handle for a call that neither waits nor calls MPI. No Python code may run before that call.
 */
static ALWAYS_INLINE rdma_t *py_handle(const struct py_queue *queue)
{
    return LIKELY(queue->context->state == CONTEXT_OPEN && !py_is_guarded) ? queue->handle
                                                                           : py_check_entry(queue);
}

/* Runs any other `call` of the library without the GIL, and raises its error. */
#define WAIT(context, call) (py_begin_wait(context) && py_end_wait(context, call))

/* ---- wait.c ---- */

bool py_init_waits(void);
bool py_begin_wait(struct py_context *context);
bool py_end_wait(struct py_context *context, rdma_status_t status);

/* py_begin_wait without its checks. */
void py_release_gil(struct py_context *context);

void py_learn_thread_level(void);

/* Whether MPI's thread level lets this thread make a call now. */
bool py_may_call_mpi(void);
bool py_check_may_call_mpi(void);

/* Whether MPI_Finalize has run, which closes every context. */
static inline bool has_mpi_ended(void)
{
    int ended = 0;
    MPI_Finalized(&ended);
    return ended;
}

/* ---- lifetime.c ---- */

extern bool py_has_had_context;

/* Opens the context, as a wait. */
bool py_open(struct py_context *context, const int *fortran_comm);

/* Gives the context up, and waits for nobody. If that cannot be done now, the context becomes an
 * orphan, and the process's next wait does it. */
bool py_abandon(struct py_context *context);

extern PyObject *py_orphans; /* a list, or NULL if there are none */
bool py_abandon_orphans(void);

/* ---- exit.c ---- */

/* Not 0 once the process is on its way to end the job with this status. */
extern int py_exit_status;

void py_init_exit(void);

/* In such a process, has MPI_Finalize flush Python's files and fail before all else that it does.
 */
void py_fail_in_finalize(void);

/* ---- context.c ---- */

extern PyTypeObject *py_context_type;

/* Whether a final error has occurred, after which a late peer may still use the arrays. */
static inline bool has_failed(const struct py_context *context)
{
    return !rdma_transport_name(context->queue.handle, 0);
}

/* Hands `leftover` to the context, which may have closed. */
void py_leave_over(struct py_context *context, struct leftover *leftover);

/* Releases one. That may run Python code, which can change the context's state. */
void py_release_leftover(struct py_context *context);

/* Marks the context as closed, and lets go of its arrays unless they are `still_in_use`. */
void py_mark_closed(struct py_context *context, bool still_in_use);

/* ---- regions.c ---- */

/* The slot of the global region that is all of `array`, which was made from `object`. */
bool py_slot_of(const struct py_queue *queue, PyObject *object, const struct operand *array,
                const char *role, rdma_slot_t *slot);

extern PyMethodDef py_transfer_methods[], py_atomic_methods[], py_indexed_methods[],
    py_send_methods[];
extern PyMethodDef py_region_methods[], py_fence_methods[], py_collective_methods[],
    py_inbox_methods[], py_exact_methods[];

#endif
