/* Ending the job when one of its processes fails; see rdma4py._exit. */
#include "python/src/context.h"

#include "mpi/abort.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

/* How long a process whose error only follows from another's failure leaves it to that one to end
 * the job. That is the time that the other has for its atexit handlers. */
#define FOLLOWER_GRACE_MS 4000

/* How long a launcher gets to read the output, before it is told to end the job. */
#define OUTPUT_GRACE_MS 250

int py_exit_status;

static char *_Atomic late_report; /* a follower's traceback */
static int exit_seconds;
static PyObject *flush_files;

/* The socket to MPICH's launcher, as it was at the import. */
static struct {
    int socket;
    ino_t inode; /* the number of a closed descriptor may be used again */
    pid_t process;
} launcher;

static void sleep_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static ino_t socket_inode(void)
{
    struct stat about;
    return fstat(launcher.socket, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

static bool awaits_mpi(void)
{
    int started = 0;
    return launcher.inode != 0 && socket_inode() == launcher.inode &&
           getpid() == launcher.process && MPI_Initialized(&started) == MPI_SUCCESS && !started;
}

/* MPICH's launcher ignores a process that fails before MPI_Init, and the others wait there for
 * ever. This is MPI_Abort in the wire protocol of PMI 1. */
static void tell_launcher(int status, void *unused)
{
    (void)unused;
    char request[40];
    if ((status & 0xff) == 0 || !awaits_mpi())
        return;
    rdmai_flush_output();
    sleep_ms(OUTPUT_GRACE_MS);
    const int size = snprintf(request, sizeof request, "cmd=abort exitcode=%d\n", status & 0xff);
    send(launcher.socket, request, (size_t)size, MSG_NOSIGNAL);
}

void py_init_exit(void)
{
    const char *socket = getenv("PMI_FD"), *size = getenv("PMI_SIZE");
    if (!socket || !size || strtol(size, NULL, 10) < 2)
        return;
    launcher.socket = (int)strtol(socket, NULL, 10);
    launcher.inode = socket_inode();
    launcher.process = getpid();
    on_exit(tell_launcher, NULL);
}

static PyObject *has_peers(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    int size = 0;
    return PyBool_FromLong(awaits_mpi() ||
                           (!py_is_forked && rdmai_mpi_has_world() && !rdmai_mpi_foreign() &&
                            MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS && size > 1));
}

static void print_late_report(void)
{
    const char *report = atomic_exchange(&late_report, NULL);
    if (report)
        fputs(report, stderr);
}

/* A thread. A plain exit would not do, as launchers wait for any child that still has our pipes. */
static void *limit_exit(void *unused)
{
    sleep_ms(1000L * exit_seconds);
    print_late_report();
    fprintf(stderr, "rdma4py: a process that failed has not exited after %d s, so the job ends\n",
            exit_seconds);
    tell_launcher(py_exit_status, unused);
    rdmai_end_job(py_exit_status);
}

/* After rdma_init, the library ends the job at a failing exit, and first gives the other processes
 * time to print their own errors. */
static void fail(void)
{
    if (py_is_forked)
        return;
    if (late_report) {
        rdmai_flush_output();
        sleep_ms(FOLLOWER_GRACE_MS);
        print_late_report();
    }
    if (py_has_had_context || awaits_mpi())
        exit(py_exit_status);
    rdmai_end_job(py_exit_status);
}

static int fail_in_finalize(MPI_Comm self, int key, void *data, void *extra)
{
    (void)self, (void)key, (void)data, (void)extra;
    if (Py_IsInitialized()) {
        PyGILState_Ensure();
        Py_XDECREF(PyObject_CallNoArgs(flush_files));
    }
    fail();
    return MPI_SUCCESS;
}

void py_fail_in_finalize(void)
{
    if (py_exit_status != 0 && rdmai_mpi_has_world() && py_may_call_mpi())
        (void)rdmai_mpi_at_finalize(fail_in_finalize);
}

/* fail_at_exit(status, report, flush, seconds), where only a follower has a report. MPI_Finalize
 * would wait for all processes, so the failure comes before mpi4py's handler, or first in an atexit
 * handler's call. */
static PyObject *fail_at_exit(PyObject *module, PyObject *args)
{
    (void)module;
    const char *report = NULL;
    if (!PyArg_ParseTuple(args, "izOi", &py_exit_status, &report, &flush_files, &exit_seconds))
        return NULL;
    Py_INCREF(flush_files);
    late_report = report ? strdup(report) : NULL;
    Py_AtExit(fail);
    pthread_t thread;
    if (pthread_create(&thread, NULL, limit_exit, NULL) == 0)
        pthread_detach(thread);
    py_fail_in_finalize();
    Py_RETURN_NONE;
}

PyMethodDef py_exit_functions[] = {
    METHOD("has_peers", has_peers, METH_NOARGS, NULL),
    METHOD("fail_at_exit", fail_at_exit, METH_VARARGS, NULL),
    {0},
};
