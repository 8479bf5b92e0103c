/* From 4.1 on, MPICH takes leave of its launcher in an exit handler, which has run before a late
 * MPI_Finalize. Its first versions do so in any case, and the later ones only if MPI had been
 * finalised by then. The launcher kills a job in which a process ends without that. */
#ifndef RDMAI_MPI_LAUNCHER_H
#define RDMAI_MPI_LAUNCHER_H

#include <stdbool.h>

/* Remembers the connection, while MPI runs. With any other MPI there is none. */
void rdmai_launcher_note(void);

/* Whether MPI has closed it. MPI_Finalize would then fail, and the launcher no longer needs it. */
bool rdmai_launcher_is_gone(void);

/* After MPI_Finalize and all of MPI's exit handlers. Does nothing if they have taken leave. */
void rdmai_launcher_take_leave(void);

#endif
