/* Starting MPI for a program that has not. It is inline, as BSPlib's library needs it too. */
#ifndef RDMAI_MPI_INIT_H
#define RDMAI_MPI_INIT_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>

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
