/* Starting and ending MPI itself. */
#ifndef RDMAI_RUNTIME_MPI_LIFE_H
#define RDMAI_RUNTIME_MPI_LIFE_H

#include "job/wait.h"

/* Refuses a program or a `comm` of another MPI than the library's. Then initialises MPI, unless
 * somebody has or `comm` is a session's. From then on an exit with status 0 finalises MPI, and any
 * other ends the job. */
rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm);

/* Reports that MPI_Finalize has failed to close a context. During an exit, that ends the job. */
void rdmai_mpi_cannot_close(const struct job *job, const char *message);

/* Ends the job if the process is exiting with a failure, and an exit handler has waited long. */
void rdmai_mpi_limit_exit(const struct wait *wait);

/* Collective. Keeps MPI_Finalize from hanging, after a failure or through a bug of this MPI. */
rdma_status_t rdmai_mpi_guard_finalize(struct job *job);

#endif
