/* A program that starts MPI itself, and goes on with it when rdma_init refuses. */
#include <rdma.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Comm comm;
    rdma_t *ctx;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    const int refused = rdma_init(comm, &ctx) == RDMA_ERR_MPI && !ctx;
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    if (refused)
        fputs("refused, and MPI still worked\n", stdout); /* puts may write twice */
    return !refused;
}
