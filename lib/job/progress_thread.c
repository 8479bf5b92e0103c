#include "job/progress_thread.h"

#include "job/report.h"
#include "job/wait.h"
#include "mpi/init.h"

#include <signal.h>
#include <time.h>

/* The thread often shares a core with the caller's computation, so it pauses between passes that
 * find nothing: for a fraction of the time since it last found something, within these bounds. */
#define PAUSE_MIN_NS 10000
#define PAUSE_MAX_NS 500000
#define PAUSE_FRACTION 8

/* MPI does not tell whether a test has moved bytes. A pass that takes this much longer than twice
 * the shortest is taken to have done so. The shortest is one of those that entered the most
 * contexts, as a pass that found the owner in a call would make all others look like work. */
#define WORK_MIN_NS 5000

/* Guards `jobs`, and is held while the thread starts or ends. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t jobs;
static pthread_t thread;
static progress_pass_t run_pass;
static _Thread_local bool is_this_thread;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t lent;   /* contexts */
    bool has_news; /* a context has been lent or returned since the last pass */
    bool ending;
} work = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Pauses until `deadline`, or for as long as nothing is lent. False if the thread is to end. */
static bool await_turn(int64_t deadline, bool *has_news)
{
    const struct timespec until = {deadline / 1000000000, deadline % 1000000000};
    pthread_mutex_lock(&work.lock);
    if (deadline > 0 && work.lent > 0 && !work.has_news && !work.ending)
        pthread_cond_timedwait(&work.changed, &work.lock, &until);
    while (work.lent == 0 && !work.ending)
        pthread_cond_wait(&work.changed, &work.lock);
    *has_news = work.has_news;
    work.has_news = false;
    const bool goes_on = !work.ending;
    pthread_mutex_unlock(&work.lock);
    return goes_on;
}

static void *run(void *unused)
{
    int64_t deadline = 0;
    int64_t last_work = 0;
    int64_t shortest = 0;
    size_t most = 0;
    is_this_thread = true;
    for (bool has_news = false; await_turn(deadline, &has_news);) {
        size_t entered = 0;
        const int64_t start = rdmai_nanoseconds();
        const bool progress = run_pass(&entered);
        const int64_t now = rdmai_nanoseconds();
        if (has_news || entered > most || (entered == most && now - start < shortest)) {
            most = entered;
            shortest = now - start;
        }
        const bool worked = progress || now - start > 2 * shortest + WORK_MIN_NS;
        last_work = worked || has_news ? now : last_work;
        const size_t pause = PAUSE_MIN_NS + (size_t)(now - last_work) / PAUSE_FRACTION;
        deadline = worked ? 0 : now + (int64_t)min_size(pause, PAUSE_MAX_NS);
    }
    return unused;
}

/* The thread blocks all signals, so that the program's handlers run on the program's threads. */
static int start(progress_pass_t pass)
{
    pthread_condattr_t clock;
    sigset_t all;
    sigset_t before;
    pthread_condattr_init(&clock);
    pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
    pthread_cond_init(&work.changed, &clock);
    pthread_condattr_destroy(&clock);
    run_pass = pass;
    work.ending = false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        pthread_cond_destroy(&work.changed);
    else
        pthread_setname_np(thread, "rdma-progress");
    return error;
}

static rdma_status_t join_in(struct job *job, progress_pass_t pass)
{
    pthread_mutex_lock(&life_lock);
    const int error = jobs == 0 ? start(pass) : 0;
    jobs += !error;
    pthread_mutex_unlock(&life_lock);
    job->has_progress_thread = !error;
    return error ? FAIL(job, RDMA_ERR_NO_MEMORY, "RDMA_PROGRESS=thread cannot start its thread: %s",
                        strerror(error))
                 : RDMA_SUCCESS;
}

/* NULL if MPI allows the thread. */
static const char *obstacle(void)
{
    int level = MPI_THREAD_SINGLE;
    if (!rdmai_mpi_has_world())
        return "the thread level of an MPI session is unknown; call MPI_Init_thread as well";
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE
               ? NULL
               : "MPI runs without MPI_THREAD_MULTIPLE; ask for that in MPI_Init_thread";
}

/* Results do not depend on the thread, so a process that cannot have it goes on without. */
rdma_status_t rdmai_progress_thread_open(struct job *job, progress_pass_t pass)
{
    static atomic_bool told;
    const bool wanted = job_choice(job, SETTING_PROGRESS) == PROGRESS_THREAD;
    const char *why = wanted ? obstacle() : NULL;
    const rdma_status_t own = wanted && !why ? join_in(job, pass) : RDMA_SUCCESS;
    int64_t lowest[] = {own ? 0 : 1, why && !atomic_exchange(&told, true) ? job->pid : INT64_MAX};
    TRY(rdmai_allreduce(job, job->comm, lowest, (int)COUNT_OF(lowest), MPI_MIN));
    if (lowest[1] == job->pid)
        rdmai_advise(job, "rdma_init", "RDMA_PROGRESS=thread has no effect: ", why);
    return lowest[0] ? RDMA_SUCCESS : rdmai_share_status(job, own);
}

void rdmai_progress_thread_close(struct job *job)
{
    if (!job->has_progress_thread)
        return;
    job->has_progress_thread = false;
    pthread_mutex_lock(&life_lock);
    if (--jobs == 0) {
        pthread_mutex_lock(&work.lock);
        work.ending = true;
        pthread_cond_signal(&work.changed);
        pthread_mutex_unlock(&work.lock);
        pthread_join(thread, NULL);
        pthread_cond_destroy(&work.changed);
    }
    pthread_mutex_unlock(&life_lock);
}

bool rdmai_is_progress_thread(void)
{
    return is_this_thread;
}

void rdmai_progress_thread_lend(struct thread_guard *guard)
{
    pthread_mutex_lock(&work.lock);
    work.lent += !guard->lent;
    work.has_news = true;
    pthread_mutex_unlock(&work.lock);
    rdmai_guard_lend(guard);
    pthread_cond_signal(&work.changed);
}

void rdmai_progress_thread_return(struct thread_guard *guard)
{
    if (!guard->lent)
        return;
    guard->lent = false;
    pthread_mutex_lock(&work.lock);
    work.lent--;
    work.has_news = true;
    pthread_mutex_unlock(&work.lock);
}
