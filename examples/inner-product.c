/* The inner product of x = (1, 2, ..., n) and y = (n, ..., 2, 1), in one superstep.
 *
 * Each process sums its share and puts that into its own place in everyone's array. All then add
 * the same numbers in the same order, so all have the same result. */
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

    void *memory;
    require(rdma_alloc(ctx, nprocs * sizeof(double), RDMA_HOST, &memory, NULL));
    double *shares = memory;

    double share = 0;
    for (int i = pid + 1; i <= LENGTH; i += nprocs)
        share += (double)i * (LENGTH + 1 - i);
    for (int peer = 0; peer < nprocs; peer++)
        require(rdma_put(ctx, &share, peer, &shares[pid], sizeof share));
    require(rdma_fence(ctx));

    double product = 0;
    for (int peer = 0; peer < nprocs; peer++)
        product += shares[peer];

    const double expected = (double)LENGTH * (LENGTH + 1) * (LENGTH + 2) / 6;
    if (product != expected) {
        fprintf(stderr, "pid %d: the product is %.0f, not %.0f\n", pid, product, expected);
        return EXIT_FAILURE;
    }
    if (pid == 0)
        printf("inner product of %d elements on %d process%s: %.0f, correct\n", LENGTH, nprocs,
               nprocs == 1 ? "" : "es", product);

    require(rdma_free(ctx, shares));
    require(rdma_finalize(ctx));
    return EXIT_SUCCESS;
}
