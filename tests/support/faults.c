#include "context/context.h" /* before the harness declares a global `ctx` */

#include "mpi/abort.h"

#include "faults.h"

#include <stdio.h>
#include <unistd.h>

void open_context_with(const char *name, const char *value)
{
    setenv(name, value, 1);
    open_context();
    unsetenv(name);
}

void set_timeout(double seconds)
{
    ctx->job.settings.value[SETTING_TIMEOUT] = seconds;
}

void meet(void)
{
    MPI_Request request;
    PMPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; PMPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        pause_ms(0.01);
}

int64_t counter(rdma_stat_t stat)
{
    int64_t value = -2;
    OK(rdma_stats_get(ctx, stat, &value));
    return value;
}

void end_broken_job(void)
{
    meet();
    if (me == 0) {
        puts(BROKEN_ENDING);
        rdmai_end_job(7);
    }
    pause_ms(1e5);
    _exit(7);
}
