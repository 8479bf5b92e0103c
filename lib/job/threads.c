#include "job/threads.h"

#include "job/report.h"

#include <sched.h>

/* The context's queue may be corrupt already, so returning an error would not be safe. */
static void end_job(const struct job *job, const char *call)
{
    static atomic_flag ending = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&ending))
        pause();
    rdmai_print(ON_ERROR_ABORT, job->pid, call, "",
                "two threads are in one context at the same time, which ends the job; give each "
                "its own queue from rdma_thread_queue, or let them take turns under a lock");
}

void rdmai_guard_take(struct thread_guard *guard, const struct job *job, const char *call)
{
    const uintptr_t self = this_thread();
    uintptr_t owner = atomic_load_explicit(&guard->owner, memory_order_relaxed);
    /* A thread interrupts its own call or visit only by exiting, as from a signal handler. */
    const bool interrupts = owner == self + THREAD_TAKING || owner == self + THREAD_VISITING;
    do {
        for (; owner & THREAD_VISITING && !interrupts; sched_yield())
            owner = atomic_load_explicit(&guard->owner, memory_order_relaxed);
        if (owner & THREAD_TAKING && !interrupts)
            end_job(job, call);
    } while (!atomic_compare_exchange_weak(&guard->owner, &owner, self + THREAD_TAKING));
    /* Acquire: the last owner's calls are complete. */
    if (atomic_load_explicit(&guard->busy, memory_order_acquire))
        end_job(job, call);
}

void rdmai_guard_settle(struct thread_guard *guard, const struct job *job, const char *call)
{
    if (atomic_load_explicit(&guard->owner, memory_order_relaxed) !=
            this_thread() + THREAD_TAKING ||
        atomic_load_explicit(&guard->busy, memory_order_relaxed))
        end_job(job, call);
    rdmai_guard_own(guard);
}

bool rdmai_guard_visit(struct thread_guard *guard)
{
    uintptr_t self = this_thread();
    /* Relaxed: what the visit reads, this thread wrote. */
    return !atomic_load_explicit(&guard->busy, memory_order_relaxed) &&
           atomic_compare_exchange_strong_explicit(&guard->owner, &self, self + THREAD_VISITING,
                                                   memory_order_relaxed, memory_order_relaxed);
}

bool rdmai_guard_is_held(const struct thread_guard *guard)
{
    return guard->busy || guard->owner & (THREAD_TAKING | THREAD_VISITING);
}

void rdmai_guard_own(struct thread_guard *guard)
{
    /* Release: pairs with the swap in rdmai_guard_take. */
    atomic_store_explicit(&guard->owner, this_thread(), memory_order_release);
}
