/* MPICH 4.0 hangs closing TCP connections that one side has not finished opening, or while a peer
 * no longer polls. */
#ifndef RDMAI_RUNTIME_CONNECTIONS_H
#define RDMAI_RUNTIME_CONNECTIONS_H

#include <mpi.h>
#include <stdbool.h>

/* Collective, just before MPI ends. Opens them all, and lets every process leave the call before
 * any closes. `shuns_attach` says that this process's sandbox might kill it for process_vm_readv.
 */
void rdmai_settle_connections(MPI_Comm world, bool shuns_attach);

#endif
