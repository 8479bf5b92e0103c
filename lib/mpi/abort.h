/* Ending the whole job. It is all inline, as the BSPlib library needs it too. */
#ifndef RDMAI_MPI_ABORT_H
#define RDMAI_MPI_ABORT_H

#include "mpi/identity.h"
#include "mpi/init.h"
#include "util/output.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAIN_MS 1000

static inline bool has_unread_output(int file)
{
    struct stat about;
    int unread = 0;
    return fstat(file, &about) == 0 && S_ISFIFO(about.st_mode) &&
           ioctl(file, FIONREAD, &unread) == 0 && unread > 0;
}

static inline void skip_exit_handlers(int status, void *unused)
{
    (void)unused;
    _exit(status);
}

/* Flushes the process's output, and has the launcher end all processes. */
static inline _Noreturn void rdmai_end_job(int exit_status)
{
    rdmai_flush_output();
    if (rdmai_mpi_has_world() && !rdmai_mpi_foreign()) {
        /* An abort makes MPICH's launcher stop reading our pipes. */
        for (int ms = 0; ms < DRAIN_MS; ms++) {
            if (!has_unread_output(STDOUT_FILENO) && !has_unread_output(STDERR_FILENO))
                break;
            usleep(1000);
        }
        /* MPICH's abort calls exit, whose handlers might go on to finalise. */
        on_exit(skip_exit_handlers, NULL);
        MPI_Abort(MPI_COMM_WORLD, exit_status);
    }
    _exit(exit_status); /* MPICH 5's MPI_Abort can return */
}

#endif
