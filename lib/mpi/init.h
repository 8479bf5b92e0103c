/* Whether MPI runs, and starting it. It is inline, as the libraries on top need it too. */
#ifndef RDMAI_MPI_INIT_H
#define RDMAI_MPI_INIT_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>

/* Whether MPI_Init has been called, and MPI_Finalize has not. */
static inline bool rdmai_mpi_has_world(void)
{
    int started = 0;
    int finished = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    return started && !finished;
}

/* Returns MPI's code. MPICH takes stdout's buffer away, so that the lines of different processes
 * would run into each other. They are kept whole, as Open MPI keeps them. */
static inline int rdmai_mpi_init(void)
{
    static char line[BUFSIZ];
    const bool was_buffered = __fbufsize(stdout) != 1;
    int provided = 0;
    const int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    if (was_buffered && __fbufsize(stdout) == 1)
        (void)setvbuf(stdout, line, _IOLBF, sizeof line);
    return code;
}

#endif
