#include "job/job.h"

#include "mpi/identity.h"
#include "mpi/init.h"

#include <stdarg.h>
#include <stdio.h>

void rdmai_set_cause(struct job *job, const char *format, ...)
{
    char cause[CAUSE_MAX]; /* an argument may be the previous cause */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    memcpy(job->cause, cause, strlen(cause) + 1);
}

void rdmai_set_mpi_cause(struct job *job, const char *call, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    rdmai_set_cause(job, "%s failed: %s", call, text);
}

rdma_status_t rdmai_record_refusal(struct job *job, rdma_status_t status, const char *cause)
{
    if (status == RDMA_SUCCESS || (unsigned)status > LAST_STATUS || is_final(status))
        status = RDMA_ERR_ARGUMENT;
    return FAIL(job, status, "%s", cause ? cause : rdma_strerror(status));
}

MPI_Comm rdmai_widest_comm(const struct job *job)
{
    return rdmai_mpi_has_world() ? MPI_COMM_WORLD : job->comm;
}

rdma_status_t rdmai_check_mpi_family(struct job *job, MPI_Comm comm)
{
    const char *foreign = rdmai_mpi_foreign_to(comm);
    if (foreign)
        return FAIL(job, RDMA_ERR_MPI, FOREIGN_MPI_CAUSE, foreign);
    return RDMA_SUCCESS;
}
