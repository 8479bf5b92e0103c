/* Each process sends its pid to the next one around a ring. A call that fails prints why. */
#include <rdma.h>
#include <stdio.h>

int main(void)
{
    rdma_t *ctx;
    int got = -1;
    if (rdma_init(MPI_COMM_WORLD, &ctx) || rdma_register_global(ctx, &got, sizeof got, NULL))
        return 1;
    const int pid = rdma_pid(ctx), nprocs = rdma_nprocs(ctx);
    rdma_put(ctx, &pid, (pid + 1) % nprocs, &got, sizeof pid); /* our &got names that process's */
    rdma_fence(ctx);                                           /* the value lands here */
    printf("pid %d of %d received %d\n", pid, nprocs, got);
    return rdma_finalize(ctx) || got != (pid + nprocs - 1) % nprocs;
}
