/* Helpers that choose a grid of processes and split an extent over it. */
#include "plan/grid/grid.h"

#include <math.h>

struct search {
    rdma_grid_t given;
    double extents[RDMA_MAX_DIMS];
    int procs[RDMA_MAX_DIMS];
    int best[RDMA_MAX_DIMS];
    double least;
};

/* The area of the cuts divided by the volume, which is at most 1 for each dimension that has enough
 * cells. A dimension with more processes than cells adds a penalty above that. */
static double cost_of(const struct search *search, bool sized)
{
    double cost = 0;
    for (int d = 0; d < search->given.ndims; d++) {
        const bool ring = search->given.periodic[d] && search->procs[d] > 1;
        cost += (search->procs[d] - !ring) / search->extents[d];
        if (sized && search->procs[d] > search->extents[d])
            cost += RDMA_MAX_DIMS;
    }
    return cost;
}

/* Tries larger counts first, so that of equal grids the one that cuts the first dimension wins. */
/* NOLINTNEXTLINE(misc-no-recursion): at most RDMA_MAX_DIMS deep. */
static void try_grids(struct search *search, bool sized, int d, int left)
{
    if (d == search->given.ndims) {
        const double cost = cost_of(search, sized);
        if (left == 1 && cost < search->least * (1 - 1e-12)) {
            search->least = cost;
            memcpy(search->best, search->procs, sizeof search->best);
        }
        return;
    }
    const int given = search->given.procs[d];
    const int fewest = given ? given : d + 1 == search->given.ndims ? left : 1;
    for (int procs = given ? given : left; procs >= fewest; procs--) {
        search->procs[d] = procs;
        if (left % procs == 0)
            try_grids(search, sized, d + 1, left / procs);
    }
}

static rdma_status_t choose(rdma_t *ctx, const size_t *extents, rdma_grid_t *grid)
{
    TRY(rdmai_grid_check(ctx, grid, true));
    struct search search = {.given = *grid, .least = INFINITY};
    for (int d = 0; d < grid->ndims; d++)
        search.extents[d] = extents ? (double)max_size(extents[d], 1) : 1;
    try_grids(&search, extents != NULL, 0, ctx->job.nprocs);
    memcpy(grid->procs, search.best, (size_t)grid->ndims * sizeof *grid->procs);
    return RDMA_SUCCESS;
}

rdma_status_t rdma_grid_choose(rdma_t *ctx, const size_t *extents, rdma_grid_t *grid)
{
    return ANYTIME_CALL(ctx, choose(ctx, extents, grid));
}

static rdma_status_t from_cart(rdma_t *ctx, MPI_Comm cart, rdma_grid_t *grid)
{
    struct job *job = &ctx->job;
    rdma_grid_t found = {0};
    int topology = MPI_UNDEFINED;
    int likeness = MPI_UNEQUAL;
    int coords[RDMA_MAX_DIMS];
    if (!grid)
        return FAIL(job, RDMA_ERR_ARGUMENT, "grid is NULL");
    if (cart != MPI_COMM_NULL)
        TRY_MPI(job, MPI_Topo_test, cart, &topology);
    if (topology != MPI_CART)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the communicator is not Cartesian");
    TRY_MPI(job, MPI_Comm_compare, cart, job->comm, &likeness);
    if (likeness != MPI_CONGRUENT)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the communicator's ranks are not the context's pids; pass it to rdma_init");
    TRY_MPI(job, MPI_Cartdim_get, cart, &found.ndims);
    if (found.ndims >= 1 && found.ndims <= RDMA_MAX_DIMS)
        TRY_MPI(job, MPI_Cart_get, cart, found.ndims, found.procs, found.periodic, coords);
    TRY(rdmai_grid_check(ctx, &found, false));
    *grid = found;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_grid_from_cart(rdma_t *ctx, MPI_Comm cart, rdma_grid_t *grid)
{
    return ANYTIME_CALL(ctx, from_cart(ctx, cart, grid));
}

static rdma_status_t block(rdma_t *ctx, const rdma_grid_t *grid, int pid, const size_t *extents,
                           size_t *first, size_t *count)
{
    TRY(rdmai_grid_check(ctx, grid, false));
    TRY(check_pid(&ctx->job, pid));
    if (!extents)
        return FAIL(&ctx->job, RDMA_ERR_ARGUMENT, "extents is NULL");
    int coords[RDMA_MAX_DIMS] = {0};
    coords_of(grid, pid, coords);
    for (int d = 0; d < grid->ndims; d++) {
        const size_t coord = (size_t)coords[d];
        const size_t share = extents[d] / (size_t)grid->procs[d];
        const size_t rest = extents[d] % (size_t)grid->procs[d];
        if (first)
            first[d] = coord * share + min_size(coord, rest);
        if (count)
            count[d] = share + (coord < rest);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdma_grid_block(rdma_t *ctx, const rdma_grid_t *grid, int pid, const size_t *extents,
                              size_t *first, size_t *count)
{
    return ANYTIME_CALL(ctx, block(ctx, grid, pid, extents, first, count));
}
