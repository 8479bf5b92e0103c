/* These functions have had the same arguments since PETSc 3.15, whatever its scalars are. So this
 * file needs none of PETSc's headers, and only checks the version and the size of its integers. */
#include "../meshes.h"
#include "../report.h"
#include "load.h"

#include <stdlib.h>

enum { PETSC_COPY_VALUES = 0, PETSC_INT = 16 };

typedef int transfer_t(void *forest, MPI_Datatype type, const void *from, void *to, MPI_Op op);

static struct {
    int (*size_of)(int type, size_t *size);
    int (*version)(int *major, int *minor, int *subminor, int *release);
    int (*initialize)(void);
    int (*finalize)(void);
    int (*create)(MPI_Comm comm, void **forest);
    int (*set_graph)(void *forest, int nroots, int nleaves, int *leaves, int leaves_mode,
                     struct copy *roots, int roots_mode);
    int (*destroy)(void **forest);
    transfer_t *reduce_begin, *reduce_end, *broadcast_begin, *broadcast_end;
} petsc;

static bool started;

struct mesh_petsc {
    struct mesh mesh;
    void *forest;
};

static void check_petsc(int error)
{
    if (error)
        die("PETSc", "a call failed");
}

static bool is_suitable(void)
{
    size_t size = 0;
    check_petsc(petsc.size_of(PETSC_INT, &size));
    int major = 0;
    int minor = 0;
    if (size == sizeof(int))
        check_petsc(petsc.version(&major, &minor, NULL, NULL));
    return major == 3 && minor >= 15;
}

void mesh_petsc_load(const struct bench *bench)
{
    const struct symbol symbols[] = {{"PetscDataTypeGetSize", (void *)&petsc.size_of},
                                     {"PetscGetVersionNumber", (void *)&petsc.version},
                                     {"PetscInitializeNoArguments", (void *)&petsc.initialize},
                                     {"PetscFinalize", (void *)&petsc.finalize},
                                     {"PetscSFCreate", (void *)&petsc.create},
                                     {"PetscSFSetGraph", (void *)&petsc.set_graph},
                                     {"PetscSFDestroy", (void *)&petsc.destroy},
                                     {"PetscSFReduceBegin", (void *)&petsc.reduce_begin},
                                     {"PetscSFReduceEnd", (void *)&petsc.reduce_end},
                                     {"PetscSFBcastBegin", (void *)&petsc.broadcast_begin},
                                     {"PetscSFBcastEnd", (void *)&petsc.broadcast_end},
                                     {NULL, NULL}};
    if (!load_library(bench, "PETSc", symbols))
        return;
    started = is_suitable();
    if (started)
        check_petsc(petsc.initialize());
    else
        report_fact(bench, "PETSc", "not used: it must be 3.15 or later, with 32-bit indices");
}

void mesh_petsc_finish(void)
{
    if (started)
        check_petsc(petsc.finalize());
}

/* A point's last cell is its root, and the others are leaves in the same array. */
struct mesh_petsc *mesh_petsc_open(const struct mesh *mesh)
{
    if (!started)
        return NULL;
    int *leaves = allocate((size_t)mesh->ncells * sizeof *leaves);
    struct copy *roots = allocate((size_t)mesh->ncells * sizeof *roots);
    int count = 0;
    for (int cell = 0; cell < mesh->ncells; cell++) {
        const struct point point = mesh_point(mesh, cell);
        leaves[count] = cell;
        roots[count] = point.copies[point.count - 1];
        count += roots[count].cell != cell;
    }
    struct mesh_petsc *m = allocate(sizeof *m);
    m->mesh = *mesh;
    check_petsc(petsc.create(MPI_COMM_WORLD, &m->forest));
    check_petsc(petsc.set_graph(m->forest, mesh->ncells, count, leaves, PETSC_COPY_VALUES, roots,
                                PETSC_COPY_VALUES));
    free(roots);
    free(leaves);
    return m;
}

void mesh_petsc_close(struct mesh_petsc *m)
{
    if (m)
        check_petsc(petsc.destroy(&m->forest));
    free(m);
}

static void for_each_array(const struct mesh_petsc *m, transfer_t *transfer, MPI_Op op)
{
    for (int a = 0; a < MESH_ARRAYS; a++)
        check_petsc(transfer(m->forest, MPI_DOUBLE, m->mesh.arrays[a], m->mesh.arrays[a], op));
}

void mesh_by_petsc(void *state)
{
    for_each_array(state, petsc.reduce_begin, MPI_SUM);
    for_each_array(state, petsc.reduce_end, MPI_SUM);
    for_each_array(state, petsc.broadcast_begin, MPI_REPLACE);
    for_each_array(state, petsc.broadcast_end, MPI_REPLACE);
}
