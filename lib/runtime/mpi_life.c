#include "runtime/mpi_life.h"

#include "job/report.h"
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

/* How long a process that exits with a failure waits for the others. It applies in a call that an
 * exit handler makes, and after an error that suggests that another process has failed first. */
#define GRACE_MS 1000

/* How long it waits otherwise. As this is shorter, the first failure's status becomes the job's. */
#define SHORT_GRACE_MS 250

#define POLL_US 100

/* Exit handlers and the destructors of C++ globals may still use or close a context. They run
 * before the destructors of libraries, so our destructor finalises MPI (end_mpi_late). If we
 * started MPI and no context is in use, an exit handler does it, ahead of MPI's own
 * (end_mpi_early). */
static struct {
    pid_t os_pid; /* of the process that uses MPI; a forked child must leave MPI alone */
    bool started_mpi;
    bool has_status; /* an exit handler has recorded `status` */
    bool finalizing;
    MPI_Comm world;             /* for MPI_Finalize, once a context has spanned all processes */
    atomic_size_t safe_filters; /* so many seccomp filters are known to allow process_vm_readv */
    _Atomic double defer_until; /* see rdmai_note_error */
    _Atomic int status;         /* the exit status, which any thread's wait reads */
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
    if (status != 0 && wait->now > wait->since + GRACE_MS / 1e3 && getpid() == life.os_pid)
        rdmai_end_job(status);
}

/* Turns a clean exit into a failure. MPICH's launcher would end the others, and report success. */
static void fail_exit(const struct job *job)
{
    rdmai_print(ON_ERROR_PRINT, job->pid, "exit",
                "the job fails, as a context cannot be closed: ", job->cause);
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

/* Returns whether all processes have arrived; one that exits with a failure waits only briefly. The
 * barrier also keeps the others out of MPI's own last one, where an abort can crash Open MPI 4's
 * launcher. */
static bool world_barrier(void)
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

/* Finalises MPI after a clean exit, and else ends the job: MPI_Finalize waits for every process, so
 * it would turn a failure into a hang. The abort is a new exit handler, so that it follows the
 * destructors that flush the output of C++ and Fortran. */
static void end_mpi(void)
{
    int size = 0;
    if (getpid() != life.os_pid || !rdmai_mpi_has_world())
        return;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const struct job *failed = rdmai_survey_contexts().failed;
    if (life.status == 0 && !failed) {
        rdmai_flush_output();
        life.finalizing = true;
        rdmai_take_back_all();
        if (rdmai_launcher_is_gone()) {
            rdmai_departures_close_all();
            (void)world_barrier();
        } else {
            MPI_Finalize();
        }
    } else if (size > 1) {
        if (life.status == 0)
            fail_exit(failed);
        on_exit(end_job, NULL);
    }
}

static void record_status(int status, void *unused)
{
    (void)unused;
    life.has_status = true;
    set_exit_status(status & 0xff);
}

static void end_mpi_early(int status, void *unused)
{
    record_status(status, unused);
    if (getpid() != life.os_pid || !life.started_mpi || life.status != 0)
        return;
    const struct exit_survey survey = rdmai_survey_contexts();
    if (!survey.live && !survey.failed)
        end_mpi();
}

static void finalize_launcher(int unused, void *data)
{
    (void)unused, (void)data;
    rdmai_launcher_finalize();
}

static __attribute__((destructor)) void end_mpi_late(void)
{
    if (!life.has_status || life.finalizing)
        return;
    end_mpi();
    if (life.finalizing)
        on_exit(finalize_launcher, NULL);
}

/* If rdma_init ran in a shared library's constructor, end_mpi_early runs after our destructor,
 * which needs the status. The exiting thread's destructors run before any handler, so this one
 * registers a handler that comes in time. */
static void ask_for_status(void *unused)
{
    on_exit(record_status, unused);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *in_library);

/* The program's own exit handler may call MPI_Finalize after a failure. A second exit leaves that
 * call, and goes on with the remaining handlers. */
static int before_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    int size = 0;
    if (world_barrier()) {
        if (rdmai_mpi_has(QUIRK_FINALIZE_HANGS))
            rdmai_settle_connections(life.world,
                                     rdmai_process_status().filters > life.safe_filters);
        return MPI_Comm_free(&life.world);
    }
    if (life.status != 0 && MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS && size > 1)
        exit(life.status);
    return MPI_SUCCESS;
}

static rdma_status_t install_hooks(struct job *job)
{
    life.os_pid = getpid();
    if (rdmai_mpi_has(QUIRK_FINALIZE_HANGS))
        life.safe_filters = rdmai_process_status().filters;
    rdmai_launcher_remember();
    on_exit(end_mpi_early, NULL);
    __cxa_thread_atexit_impl(ask_for_status, NULL, &life);
    return check_mpi(job, "setting an attribute of MPI_COMM_SELF",
                     rdmai_mpi_at_finalize(before_finalize));
}

/* Our callback must be the last that MPI_Finalize runs, so no context may set its own before
 * this. */
static rdma_status_t install_hooks_once(struct job *job)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const rdma_status_t status = life.os_pid ? RDMA_SUCCESS : install_hooks(job);
    pthread_mutex_unlock(&lock);
    return status;
}

/* Before MPI_Init, a communicator that is not predefined comes from an MPI session. */
rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm)
{
    TRY(rdmai_check_mpi_family(job, comm));

    int finished = 0;
    TRY_MPI(job, MPI_Finalized, &finished);
    if (finished)
        return FAIL(job, RDMA_ERR_MPI, "MPI has been finalised, and cannot start again");
    if (!rdmai_mpi_has_world() && (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF)) {
        const bool threaded = job_choice(job, SETTING_PROGRESS) == PROGRESS_THREAD;
        TRY(check_mpi(job, "MPI_Init_thread",
                      rdmai_mpi_init(threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED)));
        life.started_mpi = true;
    }
    return rdmai_mpi_has_world() ? install_hooks_once(job) : RDMA_SUCCESS;
}

/* Duplicates the communicator of the first context that spans the world. Threads may open contexts
 * in a different order on each process, so world rank 0 decides which is the first. */
static rdma_status_t keep_world(struct job *job)
{
    static atomic_flag kept = ATOMIC_FLAG_INIT;
    int rank = 0;
    TRY_MPI(job, MPI_Comm_rank, MPI_COMM_WORLD, &rank);
    bool is_first = rank != 0 || !atomic_flag_test_and_set(&kept);
    TRY(rdmai_all(job, job->comm, &is_first));
    return is_first ? CALL_MPI(job, MPI_Comm_dup, job->comm, &life.world) : RDMA_SUCCESS;
}

/* before_finalize is collective over the world, so it needs a context that has all processes. */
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
