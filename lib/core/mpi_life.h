/* Starting and ending MPI itself. */
#ifndef RDMAI_MPI_LIFE_H
#define RDMAI_MPI_LIFE_H

#include "transport/node.h"

/* Initialises MPI unless somebody has, and then arranges to finalise it at a clean exit.
 * First refuses a program, or a `comm`, of another MPI than the library's. */
rdma_status_t rdmai_mpi_start(struct job *job, MPI_Comm comm);

/* Counts a context in or out. MPI is not finalised at exit while any is counted, and such an
 * exit with status 0 is reported. */
void rdmai_mpi_count_context(int change);

/* Has MPI_Finalize call `callback` with `data` before anything else; later hooks run earlier.
 * Deleting the attribute `*key` of MPI_COMM_SELF calls it too. */
rdma_status_t rdmai_mpi_hook(struct job *job, MPI_Comm_delete_attr_function *callback, void *data,
                             int *key);

/* Collective. Keeps MPI_Finalize from hanging, if this MPI's would. */
rdma_status_t rdmai_mpi_guard_finalize(const struct node *node);

#endif
