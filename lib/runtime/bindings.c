/* Calls of <rdma_binding.h>: refusing a collective call, and converting a communicator's handle. */
#include "context/context.h"
#include "mpi/init.h"
#include "transport/agree.h"

/* MPI converts handles only once it has started. The Fortran handle of MPI_COMM_WORLD is 0 in Open
 * MPI, and elsewhere equals the C handle. */
#ifdef OPEN_MPI
#define WORLD_HANDLE 0
#else
#define WORLD_HANDLE ((int)(intptr_t)MPI_COMM_WORLD)
#endif

/* The standard ABI has no MPI_Comm_f2c. */
#ifdef MPI_ABI_VERSION
#define COMM_OF_HANDLE MPI_Comm_fromint
#else
#define COMM_OF_HANDLE MPI_Comm_f2c
#endif

static rdma_status_t refuse_everywhere(rdma_t *ctx, rdma_status_t status, const char *cause)
{
    const rdma_status_t own = rdmai_record_refusal(&ctx->job, status, cause);
    return rdmai_agree(&ctx->net, &(struct consensus){.call = CALL_ANY}, own);
}

/* The context keeps a pointer to the name that it is entered with. So that is not `call`, which may
 * not outlive this function. */
rdma_status_t rdma_refuse_collective(rdma_t *ctx, rdma_status_t status, const char *call,
                                     const char *cause)
{
    const bool can_agree = enter(ctx, __func__) && is_idle(ctx);
    status = leave(ctx, __func__, can_agree ? refuse_everywhere(ctx, status, cause) : status);
    call = call ? call : __func__;
    return can_agree ? report_recoverable(ctx, call, status) : rdmai_refuse(ctx, call);
}

static rdma_status_t convert_handle(struct job *job, const int *handle, intptr_t *comm)
{
    if (!comm)
        return FAIL(job, RDMA_ERR_ARGUMENT, "comm is NULL");
    MPI_Comm converted = MPI_COMM_WORLD;
    if (handle && *handle != WORLD_HANDLE) {
        TRY(rdmai_check_mpi_family(job, MPI_COMM_WORLD));
        if (!rdmai_mpi_has_world())
            return FAIL(job, RDMA_ERR_ARGUMENT,
                        "MPI is not running, so the only communicator is MPI_COMM_WORLD");
        converted = COMM_OF_HANDLE(*handle);
        if (!converted)
            return FAIL(job, RDMA_ERR_ARGUMENT, "%d is not a communicator", *handle);
    }
    *comm = (intptr_t)converted;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_comm_from_handle(rdma_t *ctx, const char *call, const int *handle,
                                    intptr_t *comm)
{
    struct job job = {.pid = -1}; /* only to hold the cause */
    const rdma_status_t status = convert_handle(&job, handle, comm);
    return rdma_report_error(ctx, status, call ? call : __func__, job.cause);
}
