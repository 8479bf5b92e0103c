#include "bsplib/fail.h"

#include "mpi/abort.h"

#include <bsp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CAUSE_MAX = 512, PATIENCE_SECONDS = 10 };

/* -1 while our MPI does not run. */
static int world_rank(void)
{
    int rank = -1;
    if (rdmai_mpi_has_world() && !rdmai_mpi_foreign())
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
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
    rdmai_end_job(EXIT_FAILURE);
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
    rdmai_end_job(EXIT_FAILURE);
}

void rdmai_bsp_defer_to_first(void)
{
    rdmai_flush_output();
    if (world_rank() > 0)
        sleep(PATIENCE_SECONDS);
}

void *rdmai_bsp_resize(const char *call, void *items, size_t count, size_t size)
{
    void *resized = reallocarray(items, count, size);
    if (!resized)
        rdmai_bsp_fail(call, "no memory for %zu items of %zu bytes", count, size);
    return resized;
}
