#include "runtime/mpi_life.h"

#include "job/report.h"
#include "job/wait.h"
#include "mpi/abort.h"
#include "mpi/init.h"
#include "mpi/launcher.h"
#include "mpi/quirks.h"
#include "runtime/connections.h"
#include "runtime/departure.h"
#include "util/process.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* How long a process that exits with a failure waits for the others: in a call that one of its exit
 * handlers makes, and after an error that shows that another process may have failed first. */
#define GRACE_MS 1000

/* How long it waits otherwise. Being shorter makes the first failure's status that of the job. */
#define SHORT_GRACE_MS 250

#define POLL_US 100

/* Exit handlers and C++ global objects, which may use or close a context, run before the libraries'
 * destructors. So MPI ends in ours, unless it can end sooner, ahead of MPI's own exit handlers. */
static struct {
    pid_t user; /* a forked child must leave MPI alone */
    bool started_mpi;
    bool has_status;
    bool finalizing;
    MPI_Comm world;             /* for MPI_Finalize, once a context has spanned all processes */
    atomic_size_t safe_filters; /* how many seccomp filters are taken to allow attaching */
    _Atomic double defer_until; /* see rdmai_note_error */
    _Atomic int status;         /* any thread's wait looks at it */
} life = {.world = MPI_COMM_NULL};

/* The first process to exit is often not the one that knows the cause, so the others get time to
 * print it. A barrier would be quicker, but the exit may have interrupted a call of MPI. */
static _Noreturn void end_job(int unused, void *data)
{
    (void)unused, (void)data;
    rdmai_flush_output();
    const double deferral_ms = (life.defer_until - rdmai_seconds()) * 1e3;
    rdmai_sleep_ms(deferral_ms > SHORT_GRACE_MS ? (long)deferral_ms + 1 : SHORT_GRACE_MS);
    rdmai_end_job(life.status);
}

/* Errors that come later, in exit handlers, do not prolong a failing exit. */
static void set_exit_status(int status)
{
    if (life.status == 0 && rdmai_noted_error_time > 0)
        life.defer_until = rdmai_noted_error_time + GRACE_MS / 1e3;
    life.status = status;
}

/* Relaxed: only the exiting thread has to see the status. */
void rdmai_mpi_limit_exit(const struct wait *wait)
{
    const int status = atomic_load_explicit(&life.status, memory_order_relaxed);
    if (status != 0 && wait->now > wait->since + GRACE_MS / 1e3 && getpid() == life.user)
        rdmai_end_job(status);
}

/* MPICH's launcher would end the others, and report success. */
static void fail_exit(const struct job *job)
{
    char message[MESSAGE_MAX];
    rdmai_compose(message, job->pid, "exit",
                  "the job fails, as a context cannot be closed: ", job->cause);
    rdmai_handle_by_default(ON_ERROR_PRINT, message);
    set_exit_status(EXIT_FAILURE);
}

void rdmai_mpi_cannot_close(const struct job *job, const char *message)
{
    if (life.finalizing) {
        fail_exit(job);
        end_job(0, NULL);
    }
    rdmai_handle_by_default(job_choice(job, SETTING_ON_ERROR), message);
}

/* Whether all of the world comes here; a process that has failed waits only briefly. That also
 * keeps the others out of MPI's own last barrier, where an abort can crash Open MPI 4's launcher.
 */
static bool meet_world(void)
{
    MPI_Request request;
    int done = 0;
    if (life.world == MPI_COMM_NULL || MPI_Ibarrier(life.world, &request) != MPI_SUCCESS)
        return false;
    const double deadline = rdmai_seconds() + GRACE_MS / 1e3;
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done &&
           (life.status == 0 || rdmai_seconds() < deadline))
        usleep(POLL_US);
    return done;
}

/* MPI_Finalize waits for every process, so on the way out of a failure it would turn that into a
 * hang. The abort is a new exit handler, and so follows the destructors that flush the output of
 * C++ and Fortran. */
static void end_mpi(void)
{
    int size = 0;
    if (getpid() != life.user || !rdmai_mpi_has_world())
        return;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const struct job *failed = rdmai_departures_remaining().failed;
    if (life.status == 0 && !failed) {
        rdmai_flush_output();
        life.finalizing = true;
        if (rdmai_launcher_is_gone()) {
            rdmai_departures_close_all();
            (void)meet_world();
        } else {
            MPI_Finalize();
        }
    } else if (size > 1) {
        if (life.status == 0)
            fail_exit(failed);
        on_exit(end_job, NULL);
    }
}

static void header_status(int status, void *unused)
{
    (void)unused;
    life.has_status = true;
    set_exit_status(status & 0xff);
}

static void end_mpi_early(int status, void *unused)
{
    header_status(status, unused);
    if (getpid() != life.user || !life.started_mpi || life.status != 0)
        return;
    const struct remains remains = rdmai_departures_remaining();
    if (!remains.live && !remains.failed)
        end_mpi();
}

static void take_leave(int unused, void *data)
{
    (void)unused, (void)data;
    rdmai_launcher_take_leave();
}

static __attribute__((destructor)) void end_mpi_late(void)
{
    if (!life.has_status || life.finalizing)
        return;
    end_mpi();
    if (life.finalizing)
        on_exit(take_leave, NULL);
}

/* A handler that a shared library's constructor has registered runs only after all destructors. The
 * exiting thread's own destructors come before any handler, so one of those registers another. */
static void ask_for_status(void *unused)
{
    on_exit(header_status, unused);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *in_library);

/* The program's own exit handler may call MPI_Finalize after a failure. A second exit leaves that
 * call, and goes on with the remaining handlers. */
static int before_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    int size = 0;
    if (meet_world()) {
        if (rdmai_mpi_has(QUIRK_FINALIZE_HANGS))
            rdmai_settle_connections(life.world,
                                     rdmai_process_status().filters > life.safe_filters);
        return MPI_Comm_free(&life.world);
    }
    if (life.status != 0 && MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS && size > 1)
        exit(life.status);
    return MPI_SUCCESS;
}

static rdma_status_t begin_watching(struct job *job)
{
    life.user = getpid();
    if (rdmai_mpi_has(QUIRK_FINALIZE_HANGS))
        life.safe_filters = rdmai_process_status().filters;
    rdmai_launcher_note();
    on_exit(end_mpi_early, NULL);
    __cxa_thread_atexit_impl(ask_for_status, NULL, &life);
    int key = MPI_KEYVAL_INVALID;
    TRY(rdmai_mpi_hook(job, before_finalize, NULL, &key));
    return CALL_MPI(job, MPI_Comm_free_keyval, &key);
}

/* No thread's context may hook into MPI_Finalize before this has. */
static rdma_status_t watch_exit(struct job *job)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const rdma_status_t status = life.user ? RDMA_SUCCESS : begin_watching(job);
    pthread_mutex_unlock(&lock);
    return status;
}

/* Without MPI_Init, any other communicator than the predefined ones is a session's. */
rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm)
{
    TRY(rdmai_check_mpi_family(job, comm));

    int finished = 0;
    TRY_MPI(job, MPI_Finalized, &finished);
    if (finished)
        return FAIL(job, RDMA_ERR_MPI, "MPI has been finalised, and cannot start again");
    if (!rdmai_mpi_has_world() && (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF)) {
        TRY(check_mpi(job, "MPI_Init_thread", rdmai_mpi_init()));
        life.started_mpi = true;
    }
    return rdmai_mpi_has_world() ? watch_exit(job) : RDMA_SUCCESS;
}

rdma_status_t rdmai_mpi_hook(struct job *job, MPI_Comm_delete_attr_function *callback, void *data,
                             int *key)
{
    *key = MPI_KEYVAL_INVALID;
    if (!rdmai_mpi_has_world())
        return RDMA_SUCCESS;
    TRY_MPI(job, MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, callback, key, NULL);
    return CALL_MPI(job, MPI_Comm_set_attr, MPI_COMM_SELF, *key, data);
}

/* Threads may be opening several contexts, in another order on each process. So one process says
 * which is the first. */
static rdma_status_t keep_world(struct job *job)
{
    static atomic_flag kept = ATOMIC_FLAG_INIT;
    int rank = 0;
    TRY_MPI(job, MPI_Comm_rank, MPI_COMM_WORLD, &rank);
    bool is_first = rank != 0 || !atomic_flag_test_and_set(&kept);
    TRY(rdmai_all(job, job->comm, &is_first));
    return is_first ? CALL_MPI(job, MPI_Comm_dup, job->comm, &life.world) : RDMA_SUCCESS;
}

/* What happens in MPI_Finalize is collective over the world, so it needs a context of all of it. */
rdma_status_t rdmai_mpi_guard_finalize(struct job *job)
{
    int likeness = MPI_UNEQUAL;
    if (job->nprocs < 2 || !rdmai_mpi_has_world())
        return RDMA_SUCCESS;
    TRY_MPI(job, MPI_Comm_compare, job->comm, MPI_COMM_WORLD, &likeness);
    if (likeness == MPI_UNEQUAL)
        return RDMA_SUCCESS;
    if (job_choice(job, SETTING_SINGLE_COPY) != SWITCH_ON)
        life.safe_filters = 0;
    return keep_world(job);
}
