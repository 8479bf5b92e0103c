/* A workaround for MPICH 4.0. Its MPI_Finalize hangs on a TCP connection that one side has not
 * finished opening, or whose peer no longer polls. */
#ifndef RDMAI_RUNTIME_CONNECTIONS_H
#define RDMAI_RUNTIME_CONNECTIONS_H

#include <mpi.h>
#include <stdbool.h>

/* Collective, just before MPI ends. Opens all connections, and gives every process time to return
 * before any is closed. `shuns_attach` says that a sandbox might kill this process for calling
 * process_vm_readv. */
void rdmai_settle_connections(MPI_Comm world, bool shuns_attach);

#endif
