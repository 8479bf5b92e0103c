/* The inner product of x = (1, 2, ..., n) and y = (n, ..., 2, 1), in one superstep.
 *
 * Each process sums its share, and the fence adds the shares up for all. */
#include <rdma.h>
#include <stdio.h>
#include <stdlib.h>

/* Small enough that every sum is exact in a double. */
enum { LENGTH = 100000 };

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx);
    const int nprocs = rdma_nprocs(ctx);

    double share = 0;
    for (int i = pid + 1; i <= LENGTH; i += nprocs)
        share += (double)i * (LENGTH + 1 - i);

    double product = 0;
    require(rdma_allreduce(ctx, &share, &product, 1, RDMA_TYPE_DOUBLE, RDMA_OP_SUM));
    require(rdma_fence(ctx));

    const double expected = (double)LENGTH * (LENGTH + 1) * (LENGTH + 2) / 6;
    if (product != expected) {
        fprintf(stderr, "pid %d: the product is %.0f, not %.0f\n", pid, product, expected);
        return EXIT_FAILURE;
    }
    if (pid == 0)
        printf("inner product of %d elements on %d process%s: %.0f, correct\n", LENGTH, nprocs,
               nprocs == 1 ? "" : "es", product);

    require(rdma_finalize(ctx));
    return EXIT_SUCCESS;
}
