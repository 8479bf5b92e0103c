/* The table of PETSc: a grid plan beside a DMDA. It is a program of its own, so that the other
 * tables do not load PETSc's many libraries. */
#include "bench/block.h"

#include <petscdmda.h>

enum { EXCHANGE, PETSC, VARIANTS, RATIO = VARIANTS };

static const char *const columns[] = {"exchange", "PETSc", "to PETSc"};

struct dmda {
    DM grid;
    Vec local; /* over the block's array */
};

static void check_petsc(PetscErrorCode error)
{
    if (error)
        die("PETSc", "a call failed");
}

static void dmda_open(struct dmda *dmda, const struct block *block)
{
    const struct shape shape = block->shape;
    PetscInt procs[DIMS] = {1, 1, 1};
    procs[shape.split] = 2;

    /* PETSc names the fastest dimension first. */
    check_petsc(DMDACreate3d(MPI_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC,
                             DM_BOUNDARY_PERIODIC, DMDA_STENCIL_BOX, procs[2] * shape.cells,
                             procs[1] * shape.cells, procs[0] * shape.cells, procs[2], procs[1],
                             procs[0], 1, shape.width, NULL, NULL, NULL, &dmda->grid));
    check_petsc(DMSetUp(dmda->grid));
    check_petsc(
        VecCreateSeqWithArray(MPI_COMM_SELF, 1, (PetscInt)block->size, block->array, &dmda->local));
}

static void dmda_exchange(void *state)
{
    const struct dmda *dmda = state;
    check_petsc(DMLocalToLocalBegin(dmda->grid, dmda->local, INSERT_VALUES, dmda->local));
    check_petsc(DMLocalToLocalEnd(dmda->grid, dmda->local, INSERT_VALUES, dmda->local));
}

static void measure(const struct bench *bench, const void *row, double *t)
{
    struct block block;
    struct dmda dmda;
    block_open(&block, bench, *(const struct shape *)row, 0);
    dmda_open(&dmda, &block);
    struct method methods[VARIANTS] = {{.exchange = block_exchange, .state = &block},
                                       {.exchange = dmda_exchange, .state = &dmda}};
    time_methods(&block, methods, VARIANTS, t);
    check_petsc(VecDestroy(&dmda.local));
    check_petsc(DMDestroy(&dmda.grid));
    block_close(&block);
    t[RATIO] = t[EXCHANGE] / t[PETSC];
}

static void start(const struct bench *bench)
{
    (void)bench;
    check_petsc(PetscInitializeNoArguments());
}

static void finish(void)
{
    check_petsc(PetscFinalize());
}

static const struct table petsc_table = {
    .name = "petsc",
    .summary = "3D halo exchanges beside PETSc's DMDA",
    .caption = "Microseconds a halo exchange, with the rows of rdma-bench's table of halos.\n"
               "  exchange   rdma_halo_exchange\n"
               "  PETSc      DMLocalToLocalBegin and DMLocalToLocalEnd on a DMDA, in place",
    .nprocs = 2,
    .seconds = 8,
    COLUMNS(columns),
    .ratios = 1,
    .baselines = 1,
    .has_means = true,
    ROWS(shapes),
    .measure = measure,
    .start = start,
    .finish = finish,
};

int main(int argc, char **argv)
{
    static const struct table *const tables[] = {&petsc_table, NULL};
    return bench_main(&(struct program){.name = "petsc", .tables = tables}, argc, argv);
}
