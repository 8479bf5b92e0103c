/* Detects two threads in one context at the same time.
 *
 * The thread that made the latest call owns the context. Its next calls only load `owner` and set
 * `busy`, with no atomic read-modify-write. Another thread takes the context over by swapping
 * `owner`, and then reads `busy`. So of two calls that overlap, one sees the other's store, unless
 * they start within the few nanoseconds that a store takes to leave its core.
 *
 * A thread that waits in one context also makes progress on the others that it owns. Entering one
 * of them for that purpose is called a visit.
 *
 * While a context is lent to the progress thread, `owner` always has a flag, so that each call
 * takes the slow path. Between calls, that thread may borrow the context, which is a visit too. */
#ifndef RDMAI_JOB_THREADS_H
#define RDMAI_JOB_THREADS_H

#include "job/job.h"

#include <pthread.h>
#include <stdatomic.h>

/* Flags in the low bits of `owner`, which is otherwise a thread's identity, an aligned address. */
enum {
    THREAD_TAKING = 1,   /* the thread is in the call with which it took the context over */
    THREAD_VISITING = 2, /* the thread waits in another context, and visits this one */
    THREAD_LENT = 4,     /* the context can be borrowed, or with THREAD_VISITING, has been */
    THREAD_FLAGS = 7,
};

struct thread_guard {
    _Atomic uintptr_t owner;
    _Atomic bool busy;   /* the owner is in a call, other than the one that took over */
    bool lent;           /* each call or visit that ends sets THREAD_LENT */
    _Atomic bool wanted; /* somebody waits for a visit to end, so no other starts */
};

static ALWAYS_INLINE uintptr_t this_thread(void)
{
#if defined(__x86_64__)
    uintptr_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#elif defined(__aarch64__)
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

/* The slow paths of guard_enter and guard_leave. They end the job if another thread is in a
 * call. */
void rdmai_guard_take(struct thread_guard *guard, const struct job *job, const char *call) COLD;
void rdmai_guard_settle(struct thread_guard *guard, const struct job *job, const char *call) COLD;

/* A visit succeeds only if the caller owns the context and is in no call on it. A thread that
 * starts a call meanwhile waits for the visit to end. */
bool rdmai_guard_visit(struct thread_guard *guard);

/* In a call: sets `lent`. */
void rdmai_guard_lend(struct thread_guard *guard);

/* Starts a visit by any thread, if the context is lent and free. */
bool rdmai_guard_borrow(struct thread_guard *guard);

/* The same, but it waits for the borrower. It keeps the progress thread out of code that runs
 * outside any call. False if the context is not lent, or the caller is in a call on it. */
bool rdmai_guard_recall(struct thread_guard *guard);

/* A borrower leaves THREAD_LENT set, so that the owner's next call synchronises with it. */
void rdmai_guard_end_visit(struct thread_guard *guard);

/* Whether any thread but a borrower is in a call or a visit. */
bool rdmai_guard_is_held(const struct thread_guard *guard);

/* Makes the caller the owner of a new context. */
void rdmai_guard_own(struct thread_guard *guard);

/* Relaxed: only this thread's own store can make the comparison true. */
static ALWAYS_INLINE bool guard_is_ours(const struct thread_guard *guard)
{
    return LIKELY(atomic_load_explicit(&guard->owner, memory_order_relaxed) == this_thread());
}

/* Marks the start of a call by the owner. It returns false if another thread has just taken over,
 * and the next guard_enter then ends the job. */
static ALWAYS_INLINE bool guard_mark(struct thread_guard *guard)
{
    atomic_store_explicit(&guard->busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* orders the compiler only */
    return guard_is_ours(guard);
}

static ALWAYS_INLINE void guard_unmark(struct thread_guard *guard)
{
    /* Release: pairs with the acquire in rdmai_guard_take. */
    atomic_store_explicit(&guard->busy, false, memory_order_release);
}

static ALWAYS_INLINE void guard_enter(struct thread_guard *guard, const struct job *job,
                                      const char *call)
{
    if (!guard_is_ours(guard) || !guard_mark(guard))
        rdmai_guard_take(guard, job, call);
}

static ALWAYS_INLINE void guard_leave(struct thread_guard *guard, const struct job *job,
                                      const char *call)
{
    if (guard_is_ours(guard))
        guard_unmark(guard);
    else
        rdmai_guard_settle(guard, job, call);
}

#endif
