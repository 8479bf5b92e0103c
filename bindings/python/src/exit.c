/* Ending the job after an uncaught exception; see rdma4py._exit. */
#include "python/src/binding.h"

#include "mpi/abort.h"

static int exit_status;
static bool has_had_context;

static bool has_peers(void)
{
    int size = 0;
    return rdmai_mpi_has_world() && !rdmai_mpi_foreign() &&
           MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS && size > 1;
}

/* After rdma_init, the library ends the job at a failing exit, and first gives the other processes
 * time to print their own errors. */
static void fail(void)
{
    if (has_had_context)
        exit(exit_status);
    rdmai_end_job(exit_status);
}

/* Such handlers run latest first, so this one comes before mpi4py's MPI_Finalize, which would wait
 * for all processes. */
static PyObject *fail_at_exit(PyObject *module, PyObject *args)
{
    (void)module;
    int had_context = 0;
    if (!PyArg_ParseTuple(args, "ip", &exit_status, &had_context))
        return NULL;
    has_had_context = had_context;
    return PyBool_FromLong(has_peers() && Py_AtExit(fail) == 0);
}

static PyObject *end_job(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    rdmai_end_job(exit_status);
}

PyMethodDef py_exit_functions[] = {
    METHOD("fail_at_exit", fail_at_exit, METH_VARARGS, NULL),
    METHOD("end_job", end_job, METH_NOARGS, NULL),
    {0},
};
