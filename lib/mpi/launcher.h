/* From version 4.1 on, MPICH tells its launcher that the process has finished (PMI_Finalize) in an
 * exit handler. That handler has run by the time that we call MPI_Finalize from a library
 * destructor. The first of those versions tell the launcher in any case, and later ones only if MPI
 * had been finalised by then. The launcher kills a job in which a process ends without telling it.
 */
#ifndef RDMAI_MPI_LAUNCHER_H
#define RDMAI_MPI_LAUNCHER_H

#include <stdbool.h>

/* Remembers the socket to the launcher. Call it while MPI runs. Other MPIs have no such socket. */
void rdmai_launcher_remember(void);

/* Whether MPI has closed the socket. MPI_Finalize would then fail, and the launcher does not need
 * it. */
bool rdmai_launcher_is_gone(void);

/* Tells the launcher that the process has finished, unless MPI has. Call it after MPI_Finalize and
 * all of MPI's exit handlers. */
void rdmai_launcher_finalize(void);

#endif
