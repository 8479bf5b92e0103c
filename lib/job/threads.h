/* Which thread is in a context.
 *
 * The thread that made the latest call owns the context. While it goes on, a call only loads the
 * owner and sets a flag, with no atomic operation. Another thread takes the context over by an
 * atomic swap, and then looks at the flag. So one of two calls that overlap sees the other's mark,
 * unless they start within the few nanoseconds that a store takes to leave its core. */
#ifndef RDMAI_JOB_THREADS_H
#define RDMAI_JOB_THREADS_H

#include "job/job.h"

#include <pthread.h>
#include <stdatomic.h>

/* Added to a thread's identity, which is an aligned address. */
enum {
    THREAD_TAKING = 1,   /* it is in the call with which it took the context over */
    THREAD_VISITING = 2, /* it waits elsewhere, and serves this context meanwhile */
};

struct thread_guard {
    _Atomic uintptr_t owner;
    _Atomic bool busy; /* the owner is in a later call */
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

/* The slow halves of guard_enter and guard_leave. Both end the job if another thread is in a call.
 */
void rdmai_guard_take(struct thread_guard *guard, const struct job *job, const char *call) COLD;
void rdmai_guard_settle(struct thread_guard *guard, const struct job *job, const char *call) COLD;

/* A visit succeeds only if the caller owns the context and is in no call on it. A thread that
 * starts a call meanwhile waits for the visit to end. */
bool rdmai_guard_visit(struct thread_guard *guard);

/* Whether any thread is in a call or a visit. */
bool rdmai_guard_is_held(const struct thread_guard *guard);

/* Makes the caller the owner of a new context, or ends its visit. */
void rdmai_guard_own(struct thread_guard *guard);

/* Relaxed: it is true only for a thread's own store. */
static ALWAYS_INLINE bool guard_is_ours(const struct thread_guard *guard)
{
    return LIKELY(atomic_load_explicit(&guard->owner, memory_order_relaxed) == this_thread());
}

/* For the owner. After false, the next guard_enter ends the job. */
static ALWAYS_INLINE bool guard_mark(struct thread_guard *guard)
{
    atomic_store_explicit(&guard->busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* holds back the compiler alone */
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
