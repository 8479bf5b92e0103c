/* Starting and ending MPI itself. */
#ifndef RDMAI_RUNTIME_MPI_LIFE_H
#define RDMAI_RUNTIME_MPI_LIFE_H

#include "job/wait.h"

/* Initialises MPI unless somebody has, or `comm` is a session's. Arranges that an exit with status
 * 0 finalises MPI, and that any other ends the job. First refuses a program, or a `comm`, of
 * another MPI than the library's. */
rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm);

/* Reports that MPI_Finalize has failed to close a context. During an exit, that ends the job. */
void rdmai_mpi_cannot_close(const struct job *job, const char *message);

/* Ends the job if the process is exiting with a failure, and an exit handler has waited long. */
void rdmai_mpi_limit_exit(const struct wait *wait);

/* Has MPI_Finalize call `callback` with `data` before anything else; later hooks run earlier.
 * Deleting the attribute `*key` of MPI_COMM_SELF calls it too. With only sessions there is no such
 * call, and the key is MPI_KEYVAL_INVALID. */
rdma_status_t rdmai_mpi_hook(struct job *job, MPI_Comm_delete_attr_function *callback, void *data,
                             int *key);

/* Collective. Keeps MPI_Finalize from hanging, after a failure or by a fault of this MPI. */
rdma_status_t rdmai_mpi_guard_finalize(struct job *job);

#endif
