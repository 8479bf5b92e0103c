/* Whether MPI runs, and starting it. It is all inline, as the BSPlib library needs it too. */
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

/* Starts MPI, and returns its code. MPICH makes stdout unbuffered, which mixes the lines of
 * different processes. Line buffering keeps them whole, as they are under Open MPI. */
static inline int rdmai_mpi_init(int thread_level)
{
    static char line[BUFSIZ];
    const bool was_buffered = __fbufsize(stdout) != 1;
    int provided = 0;
    const int code = MPI_Init_thread(NULL, NULL, thread_level, &provided);
    if (was_buffered && __fbufsize(stdout) == 1)
        (void)setvbuf(stdout, line, _IOLBF, sizeof line);
    return code;
}

/* Has MPI_Finalize call `callback` at its start, the latest one first. Returns MPI's code. */
static inline int rdmai_mpi_at_finalize(MPI_Comm_delete_attr_function *callback)
{
    int key = MPI_KEYVAL_INVALID;
    int code = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL);
    code = code ? code : MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return code ? code : MPI_Comm_free_keyval(&key);
}

#endif
