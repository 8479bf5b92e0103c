#include "bsplib/fail.h"

#include "base/mpi_identity.h"

#include <bsp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { CAUSE_MAX = 512, PATIENCE_SECONDS = 10, DRAIN_MILLISECONDS = 200 };

/* -1 while our MPI does not run. */
static int world_rank(void)
{
    int started = 0;
    int finished = 0;
    int rank = -1;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (started && !finished && !rdmai_mpi_foreign())
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* MPICH's launcher drops what it has not read from our pipes when the abort reaches it. */
static void drain(int descriptor)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    for (int waited = 0, unread = 0; waited < DRAIN_MILLISECONDS; waited++) {
        if (ioctl(descriptor, FIONREAD, &unread) != 0 || unread == 0)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static FATAL void end_job(void)
{
    fflush(NULL);
    if (world_rank() >= 0) {
        drain(STDOUT_FILENO);
        drain(STDERR_FILENO);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    _exit(EXIT_FAILURE); /* MPICH 5's MPI_Abort can return */
}

void bsp_abort(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = format ? vasprintf(&text, format, arguments) : -1;
    va_end(arguments);

    fflush(stdout);
    if (length > 0)
        fprintf(stderr, "%s%s", text, text[length - 1] == '\n' ? "" : "\n");
    else /* programs abort when memory has run out */
        fprintf(stderr, "%s\n", format && *format ? format : "bsp_abort was called");
    end_job();
}

void rdmai_bsp_fail(const char *call, const char *format, ...)
{
    char cause[CAUSE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const int pid = world_rank();
    fflush(stdout);
    if (pid >= 0)
        fprintf(stderr, "bsp[%d]: %s: %s\n", pid, call, cause);
    else
        fprintf(stderr, "bsp: %s: %s\n", call, cause);
    end_job();
}

void rdmai_bsp_defer_to_first(void)
{
    fflush(NULL);
    if (world_rank() > 0)
        sleep(PATIENCE_SECONDS);
}

void rdmai_bsp_fail_as(const rdma_t *ctx, const char *call)
{
    /* The message starts with the pid and a call that the program never made. */
    const char *cause = rdma_last_error(ctx);
    for (int field = 0; field < 2; field++) {
        const char *end = strstr(cause, ": ");
        cause = end ? end + 2 : cause;
    }
    rdmai_bsp_fail(call, "%s", cause);
}

void *rdmai_bsp_resize(const char *call, void *items, size_t count, size_t size)
{
    void *resized = reallocarray(items, count, size);
    if (!resized)
        rdmai_bsp_fail(call, "no memory for %zu items of %zu bytes", count, size);
    return resized;
}
