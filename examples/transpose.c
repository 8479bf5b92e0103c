/* Transposes a square matrix in place, one superstep each time, and says how fast that was.
 *
 * Each process holds a band of rows as nprocs square tiles, each tile contiguous. Tile q of process
 * p is transposed and put over tile p of process q. No second matrix is needed, because a fence
 * reads every source before it writes anything. */
#include <rdma.h>
#include <stdio.h>
#include <stdlib.h>

/* An odd number of rounds leaves the matrix transposed. */
enum { LEAST_ORDER = 1024, ROUNDS = 21 };

struct band {
    int pid, nprocs;
    size_t side; /* of a tile */
    double *tiles;
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static size_t order(const struct band *band)
{
    return band->side * band->nprocs;
}

static double *tile(const struct band *band, int index)
{
    return band->tiles + index * band->side * band->side;
}

/* @p row counts from the top of the band. */
static double *element(const struct band *band, size_t row, size_t column)
{
    return tile(band, (int)(column / band->side)) + row * band->side + column % band->side;
}

static double original(const struct band *band, size_t i, size_t j)
{
    return (double)(i * order(band) + j);
}

static void fill(const struct band *band)
{
    const size_t top = band->pid * band->side;
    for (size_t i = 0; i < band->side; i++)
        for (size_t j = 0; j < order(band); j++)
            *element(band, i, j) = original(band, top + i, j);
}

static long count_wrong(const struct band *band)
{
    const size_t top = band->pid * band->side;
    long wrong = 0;
    for (size_t i = 0; i < band->side; i++)
        for (size_t j = 0; j < order(band); j++)
            wrong += *element(band, i, j) != original(band, j, top + i);
    return wrong;
}

static void transpose_tile(double *cells, size_t side)
{
    for (size_t i = 0; i < side; i++) {
        for (size_t j = 0; j < i; j++) {
            const double below = cells[i * side + j];
            cells[i * side + j] = cells[j * side + i];
            cells[j * side + i] = below;
        }
    }
}

static void transpose(rdma_t *ctx, const struct band *band)
{
    const size_t tile_size = band->side * band->side * sizeof(double);
    for (int peer = 0; peer < band->nprocs; peer++) {
        transpose_tile(tile(band, peer), band->side);
        if (peer != band->pid)
            require(rdma_put(ctx, tile(band, peer), peer, tile(band, band->pid), tile_size));
    }
    require(rdma_fence(ctx));
}

static void report(const rdma_t *ctx, const struct band *band, double seconds, long wrong)
{
    const size_t n = order(band);
    const double megabytes = (double)(n * n * sizeof(double)) / 1e6;
    printf("librdma %s: matrix transpose, in place\n", rdma_version());
    printf("  matrix     %zu x %zu doubles (%.1f MB)\n", n, n, megabytes);
    printf("  processes  %d\n", band->nprocs);
    printf("  transport  %s (from pid 0 to pid %d)\n", rdma_transport_name(ctx, band->nprocs - 1),
           band->nprocs - 1);
    printf("  speed      %.2f ms per transpose, %.0f MB/s\n", seconds * 1e3, megabytes / seconds);
    if (wrong)
        printf("  result     WRONG in %ld elements\n", wrong);
    else
        printf("  result     correct in all %zu elements after %d transposes\n", n * n, ROUNDS);
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    struct band band = {.pid = rdma_pid(ctx), .nprocs = rdma_nprocs(ctx)};
    band.side = (LEAST_ORDER + band.nprocs - 1) / band.nprocs;

    void *memory;
    require(rdma_alloc(ctx, band.side * order(&band) * sizeof(double), RDMA_HOST, &memory, NULL));
    band.tiles = memory;
    fill(&band);

    /* The first round pays for page faults and connections, so it is not timed. */
    transpose(ctx, &band);
    const double start = MPI_Wtime();
    for (int round = 1; round < ROUNDS; round++)
        transpose(ctx, &band);
    const double seconds = (MPI_Wtime() - start) / (ROUNDS - 1);

    int64_t wrong = count_wrong(&band);
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (band.pid == 0)
        report(ctx, &band, seconds, wrong);
    fflush(stdout);

    require(rdma_free(ctx, band.tiles));
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
