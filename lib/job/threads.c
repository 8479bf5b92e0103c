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

/* Gives `owner` as it is once no visit is going on. */
static uintptr_t await_visitor(struct thread_guard *guard, uintptr_t owner)
{
    if (!(owner & THREAD_VISITING))
        return owner;
    while (owner & THREAD_VISITING) {
        atomic_store_explicit(&guard->wanted, true, memory_order_relaxed);
        sched_yield();
        owner = atomic_load_explicit(&guard->owner, memory_order_relaxed);
    }
    atomic_store_explicit(&guard->wanted, false, memory_order_relaxed);
    return owner;
}

void rdmai_guard_take(struct thread_guard *guard, const struct job *job, const char *call)
{
    const uintptr_t self = this_thread();
    uintptr_t owner = atomic_load_explicit(&guard->owner, memory_order_relaxed);
    /* A thread interrupts its own call or visit only by exiting, as from a signal handler. */
    const bool interrupts = owner == self + THREAD_TAKING || owner == self + THREAD_VISITING;
    do {
        owner = interrupts ? owner : await_visitor(guard, owner);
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
    const uintptr_t self = this_thread();
    uintptr_t idle =
        self + (atomic_load_explicit(&guard->owner, memory_order_relaxed) & THREAD_LENT);
    return !atomic_load_explicit(&guard->busy, memory_order_relaxed) &&
           atomic_compare_exchange_strong(&guard->owner, &idle, self + THREAD_VISITING);
}

/* A call that came in by the fast path now looks like one that has taken the context over. */
void rdmai_guard_lend(struct thread_guard *guard)
{
    uintptr_t self = this_thread();
    guard->lent = true;
    if (atomic_compare_exchange_strong(&guard->owner, &self, self + THREAD_TAKING))
        guard_unmark(guard);
}

static bool borrow_from(struct thread_guard *guard, uintptr_t owner)
{
    return (owner & THREAD_FLAGS) == THREAD_LENT &&
           atomic_compare_exchange_strong(&guard->owner, &owner, owner + THREAD_VISITING);
}

bool rdmai_guard_borrow(struct thread_guard *guard)
{
    return !atomic_load_explicit(&guard->wanted, memory_order_relaxed) &&
           borrow_from(guard, guard->owner);
}

bool rdmai_guard_recall(struct thread_guard *guard)
{
    for (uintptr_t owner; (owner = guard->owner) & THREAD_LENT;) {
        if (borrow_from(guard, await_visitor(guard, owner)))
            return true;
    }
    return false;
}

void rdmai_guard_end_visit(struct thread_guard *guard)
{
    if (guard->owner & THREAD_LENT)
        guard->owner -= THREAD_VISITING;
    else
        rdmai_guard_own(guard);
}

bool rdmai_guard_is_held(const struct thread_guard *guard)
{
    const uintptr_t flags = guard->owner & THREAD_FLAGS;
    return guard->busy || flags == THREAD_TAKING || flags == THREAD_VISITING;
}

void rdmai_guard_own(struct thread_guard *guard)
{
    /* Release: pairs with the swaps of `owner`. */
    atomic_store_explicit(&guard->owner, this_thread() + (guard->lent ? THREAD_LENT : 0),
                          memory_order_release);
}
