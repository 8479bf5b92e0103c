/* Transposes a 3D array from x pencils to y and z pencils and back, as a parallel FFT does.
 *
 * The processes form a 2D grid, and need not divide the extents. Each pencil is contiguous along
 * its own axis. Every cell holds its global index, so each transpose can be checked. */
#include <complex.h>
#include <rdma_halo.h>
#include <stdio.h>
#include <stdlib.h>

enum { X, Y, Z };
enum { NX = 31, NY = 20, NZ = 17 };

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static rdma_halo_t *plan_transpose(rdma_t *ctx, const rdma_box_t *from, const rdma_box_t *to)
{
    const rdma_boxes_t boxes = {
        .ndims = 3, .nsources = 1, .sources = from, .ntargets = 1, .targets = to, .narrays = 3};
    rdma_halo_t *plan;
    require(rdma_halo_create_boxes(ctx, &boxes, RDMA_TYPE_COMPLEX_DOUBLE, 1, 0, &plan));
    return plan;
}

static size_t cells_in(const rdma_box_t *box)
{
    return box->count[X] * box->count[Y] * box->count[Z];
}

/* What the pencil's array holds at `offset`, in pass number `pass`. */
static double complex value(const rdma_box_t *box, size_t offset, int pass)
{
    int64_t at[3];
    for (int d = X; d <= Z; d++)
        at[d] = box->first[d] + (int64_t)(offset / (size_t)box->stride[d] % box->count[d]);
    return (double)(at[X] + NX * (at[Y] + NY * at[Z])) + (double)pass * I;
}

static void fill(const rdma_box_t *box, double complex *cells, int pass)
{
    for (size_t i = 0; i < cells_in(box); i++)
        cells[i] = value(box, i, pass);
}

static int64_t count_wrong(const rdma_box_t *box, const double complex *cells, int pass)
{
    int64_t wrong = 0;
    for (size_t i = 0; i < cells_in(box); i++)
        wrong += cells[i] != value(box, i, pass);
    return wrong;
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));

    rdma_pencils_t layout = {.extents = {NX, NY, NZ}, .axis_contiguous = 1};
    rdma_box_t pencil[3];
    MPI_Dims_create(rdma_nprocs(ctx), 2, layout.procs);
    require(rdma_pencil_boxes(ctx, &layout, rdma_pid(ctx), pencil));

    rdma_halo_t *x_to_y = plan_transpose(ctx, &pencil[X], &pencil[Y]);
    rdma_halo_t *y_to_z = plan_transpose(ctx, &pencil[Y], &pencil[Z]);
    rdma_halo_t *z_to_y = plan_transpose(ctx, &pencil[Z], &pencil[Y]);
    rdma_halo_t *y_to_x = plan_transpose(ctx, &pencil[Y], &pencil[X]);

    void *arrays[3];
    for (int axis = X; axis <= Z; axis++) {
        /* The spare cell lets an empty pencil be allocated too. */
        arrays[axis] = calloc(cells_in(&pencil[axis]) + 1, sizeof(double complex));
        if (!arrays[axis]) {
            perror("pencils");
            exit(EXIT_FAILURE);
        }
    }

    fill(&pencil[X], arrays[X], 1);
    require(rdma_halo_exchange(x_to_y, arrays));
    require(rdma_halo_exchange(y_to_z, arrays));
    int64_t wrong = count_wrong(&pencil[Z], arrays[Z], 1);

    fill(&pencil[Z], arrays[Z], 2);
    require(rdma_halo_exchange(z_to_y, arrays));
    require(rdma_halo_exchange(y_to_x, arrays));
    wrong += count_wrong(&pencil[X], arrays[X], 2);

    require(rdma_allreduce(ctx, &wrong, &wrong, 1, RDMA_TYPE_INT64, RDMA_OP_SUM));
    require(rdma_fence(ctx));
    if (rdma_pid(ctx) == 0)
        printf("%d x %d x %d cells on %d processes, as %d x %d: %s\n", NX, NY, NZ, rdma_nprocs(ctx),
               layout.procs[0], layout.procs[1], wrong ? "WRONG" : "correct");

    for (int axis = X; axis <= Z; axis++)
        free(arrays[axis]);
    require(rdma_finalize(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
