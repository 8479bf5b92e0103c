/* PETSc is bound at run time: linked, it would load its many libraries for every other table. */
#include "dmda.h"

#include <dlfcn.h>
#include <petscdmda.h>
#include <stdlib.h>
#include <string.h>

#define PETSC_FUNCTIONS(X)                                                                         \
    X(DMDACreate3d)                                                                                \
    X(DMDestroy)                                                                                   \
    X(DMLocalToLocalBegin)                                                                         \
    X(DMLocalToLocalEnd)                                                                           \
    X(DMSetUp)                                                                                     \
    X(PetscFinalize)                                                                               \
    X(PetscInitializeNoArguments)                                                                  \
    X(VecCreateSeqWithArray)                                                                       \
    X(VecDestroy)

#define DECLARE(name) __typeof__(name) *(name);
static struct {
    PETSC_FUNCTIONS(DECLARE)
} petsc;

struct dmda {
    DM grid;
    Vec local; /* over the block's array */
};

static void check_petsc(PetscErrorCode error)
{
    if (error)
        die("PETSc", "a call failed");
}

static void bind_function(void *library, const char *name, void *pointer)
{
    void *function = dlsym(library, name);
    if (!function)
        die(name, "is not in " PETSC_LIBRARY);
    memcpy(pointer, &function, sizeof function);
}

const char *dmda_start(void)
{
    /* Never closed, since MPI may hold its callbacks until MPI_Finalize. */
    void *library = dlopen(PETSC_LIBRARY, RTLD_NOW);
    int everywhere = library != NULL;
    /* The parentheses avoid PETSc's macro, which counts calls in a variable of its library. */
    (MPI_Allreduce)(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!everywhere)
        return "not every process can load " PETSC_LIBRARY;

#define BIND(name) bind_function(library, #name, &petsc.name);
    PETSC_FUNCTIONS(BIND)
    check_petsc(petsc.PetscInitializeNoArguments());
    return NULL;
}

void dmda_stop(void)
{
    check_petsc(petsc.PetscFinalize());
}

struct dmda *dmda_open(const struct block *block)
{
    const struct shape shape = block->shape;
    PetscInt procs[DIMS] = {1, 1, 1};
    procs[shape.split] = 2;

    /* PETSc names the fastest dimension first. */
    struct dmda *dmda = allocate(sizeof *dmda);
    check_petsc(petsc.DMDACreate3d(
        MPI_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC,
        DMDA_STENCIL_BOX, procs[2] * shape.cells, procs[1] * shape.cells, procs[0] * shape.cells,
        procs[2], procs[1], procs[0], 1, shape.width, NULL, NULL, NULL, &dmda->grid));
    check_petsc(petsc.DMSetUp(dmda->grid));
    check_petsc(petsc.VecCreateSeqWithArray(MPI_COMM_SELF, 1, (PetscInt)block->size, block->array,
                                            &dmda->local));
    return dmda;
}

void dmda_close(struct dmda *dmda)
{
    check_petsc(petsc.VecDestroy(&dmda->local));
    check_petsc(petsc.DMDestroy(&dmda->grid));
    free(dmda);
}

void dmda_exchange(void *state)
{
    const struct dmda *dmda = state;
    check_petsc(petsc.DMLocalToLocalBegin(dmda->grid, dmda->local, INSERT_VALUES, dmda->local));
    check_petsc(petsc.DMLocalToLocalEnd(dmda->grid, dmda->local, INSERT_VALUES, dmda->local));
}
