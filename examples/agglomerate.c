/* Moves a coarse level of a multigrid solver onto every other process, smooths it there while the
 * rest are idle, and spreads it out again.
 *
 * The level is a periodic N x N grid. The result must equal that of smoothing it on one process. */
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 14, SWEEPS = 5 };

/* One process's part of a level, with a ghost on each side. All zeros is a part with no cells. */
struct part {
    rdma_box_t interior, whole;
    double cells[(N + 2) * (N + 2)];
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

/* Makes `part` block number `index` of `nblocks`, as that many processes would share the level. */
static void take_block(rdma_t *ctx, int nblocks, int index, struct part *part)
{
    rdma_field_t field = {.lo = {1, 1}, .hi = {1, 1}};
    int procs[2] = {0};
    MPI_Dims_create(nblocks, 2, procs);
    const int coords[2] = {index / procs[1], index % procs[1]};
    size_t first[2];
    for (int d = 0; d < 2; d++) {
        first[d] = (size_t)(N * coords[d] / procs[d]);
        field.interior[d] = (size_t)(N * (coords[d] + 1) / procs[d]) - first[d];
    }
    require(rdma_field_boxes(ctx, 2, &field, first, &part->interior, &part->whole));
}

/* A plan that fills `to`, ghosts and all, from the interiors of `from`. */
static rdma_halo_t *plan_copy(rdma_t *ctx, const struct part *from, const struct part *to)
{
    rdma_box_t target = to->whole;
    target.array = to == from ? 0 : 1;
    const rdma_boxes_t boxes = {.ndims = 2,
                                .period = {N, N},
                                .nsources = 1,
                                .sources = &from->interior,
                                .ntargets = 1,
                                .targets = &target,
                                .narrays = target.array + 1};
    rdma_halo_t *plan;
    require(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_DOUBLE, 1, 0, &plan));
    return plan;
}

/* The offset of the cell at the global position (i, j). */
static ptrdiff_t at(const struct part *part, int64_t i, int64_t j)
{
    return (i - part->whole.first[0]) * part->whole.stride[0] + (j - part->whole.first[1]);
}

static int64_t end(const rdma_box_t *box, int d)
{
    return box->first[d] + (int64_t)box->count[d];
}

static double initial(int64_t i, int64_t j)
{
    return (double)((i * 37 + j * j * 11) % 101);
}

static void fill(struct part *part)
{
    for (int64_t i = part->interior.first[0]; i < end(&part->interior, 0); i++)
        for (int64_t j = part->interior.first[1]; j < end(&part->interior, 1); j++)
            part->cells[at(part, i, j)] = initial(i, j);
}

static void smooth(struct part *part)
{
    double old[sizeof part->cells / sizeof *part->cells];
    memcpy(old, part->cells, sizeof old);
    for (int64_t i = part->interior.first[0]; i < end(&part->interior, 0); i++)
        for (int64_t j = part->interior.first[1]; j < end(&part->interior, 1); j++)
            part->cells[at(part, i, j)] = (old[at(part, i - 1, j)] + old[at(part, i + 1, j)] +
                                           old[at(part, i, j - 1)] + old[at(part, i, j + 1)]) /
                                          4;
}

/* Smooths the whole level alone. No sum is rounded, so the results are equal, in the ghosts too. */
static int64_t count_wrong(const struct part *part)
{
    double u[SWEEPS + 1][N][N];
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            u[0][i][j] = initial(i, j);
    for (int s = 0; s < SWEEPS; s++)
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N; j++)
                u[s + 1][i][j] = (u[s][(i + N - 1) % N][j] + u[s][(i + 1) % N][j] +
                                  u[s][i][(j + N - 1) % N] + u[s][i][(j + 1) % N]) /
                                 4;
    int64_t wrong = 0;
    for (int64_t i = part->whole.first[0]; i < end(&part->whole, 0); i++)
        for (int64_t j = part->whole.first[1]; j < end(&part->whole, 1); j++)
            wrong += part->cells[at(part, i, j)] != u[SWEEPS][(i + N) % N][(j + N) % N];
    return wrong;
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx), nprocs = rdma_nprocs(ctx);
    const int active = pid % 2 == 0, nactive = (nprocs + 1) / 2;

    struct part spread = {0}, gathered = {0};
    take_block(ctx, nprocs, pid, &spread);
    if (active)
        take_block(ctx, nactive, pid / 2, &gathered);

    rdma_halo_t *gather = plan_copy(ctx, &spread, &gathered);
    rdma_halo_t *ghosts = plan_copy(ctx, &gathered, &gathered);
    rdma_halo_t *scatter = plan_copy(ctx, &gathered, &spread);

    fill(&spread);
    require(rdma_halo_exchange(gather, (void *[]){spread.cells, gathered.cells}));
    for (int sweep = 0; active && sweep < SWEEPS; sweep++) {
        if (sweep > 0)
            require(rdma_halo_exchange(ghosts, (void *[]){gathered.cells}));
        smooth(&gathered);
    }
    require(rdma_halo_exchange(scatter, (void *[]){gathered.cells, spread.cells}));

    int64_t wrong = count_wrong(&spread);
    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (pid == 0)
        printf("a level on %d processes, smoothed by %d: %s\n", nprocs, nactive,
               wrong ? "WRONG" : "correct");
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
