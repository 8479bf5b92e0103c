#include "../meshes.h"
#include "eager.h"

#include <stdlib.h>

/* The points that have equally many cells here, so that the loop over those has a fixed length. */
struct group {
    int count;
    int *cells;  /* each point's, side by side */
    int *places; /* each point's in the messages, if it has cells on another process */
};

enum { GROUPS = 4 }; /* of 1, 2, 4 and 8 cells */

struct mesh_mpi {
    struct mesh mesh;
    int plane; /* the points between two cubes */
    struct group inner[GROUPS], outer[GROUPS];

    /* Each holds two planes of sums, with the arrays of a point side by side. `outgoing` has the
     * plane before the cube first, and `incoming` the one after it. */
    double *outgoing, *incoming;
    MPI_Request requests[4 * MOST_PIECES];
};

enum task { SUM_IN_PLACE, PACK, UNPACK };

/* `copies` and `task` are constants. */
INLINE void run_group(const struct mesh_mpi *m, struct group group, int copies, enum task task)
{
    const struct mesh mesh = m->mesh;
    const int read = task == UNPACK ? 0 : copies;
    const int written = task == PACK ? 0 : copies;
    for (int i = 0; i < group.count; i++, group.cells += copies) {
        const int place = task == SUM_IN_PLACE ? 0 : group.places[i];
        const int across = place < m->plane ? place + m->plane : place - m->plane;
#pragma GCC unroll 3
        for (int a = 0; a < MESH_ARRAYS; a++) {
            double *array = mesh.arrays[a];
            double sum = task == UNPACK ? m->outgoing[place * MESH_ARRAYS + a] +
                                              m->incoming[across * MESH_ARRAYS + a]
                                        : array[group.cells[0]];
#pragma GCC unroll 8
            for (int c = 1; c < read; c++)
                sum += array[group.cells[c]];
            if (task == PACK)
                m->outgoing[place * MESH_ARRAYS + a] = sum;
#pragma GCC unroll 8
            for (int c = 0; c < written; c++)
                array[group.cells[c]] = sum;
        }
    }
}

INLINE void run_groups(const struct mesh_mpi *m, const struct group *groups, enum task task)
{
    run_group(m, groups[0], 1, task);
    run_group(m, groups[1], 2, task);
    run_group(m, groups[2], 4, task);
    run_group(m, groups[3], 8, task);
}

/* Posts the messages to and from each neighbour, and returns the number of requests. */
static int post(struct mesh_mpi *m, bool in_pieces)
{
    const struct bench *bench = m->mesh.bench;
    const int neighbours[] = {(bench->pid + bench->nprocs - 1) % bench->nprocs, bench->peer};
    const int peers = neighbours[0] == neighbours[1] ? 1 : 2;
    const int length = 2 * m->plane * MESH_ARRAYS;
    const int pieces =
        in_pieces ? eager_pieces(bench, (size_t)(length / peers) * sizeof(double)) : 1;
    const int messages = peers * pieces;
    for (int i = 0; i < messages; i++) {
        const int first = length * i / messages;
        MPI_Irecv(m->incoming + first, length * (i + 1) / messages - first, MPI_DOUBLE,
                  neighbours[1 - i / pieces], 0, MPI_COMM_WORLD, &m->requests[i]);
    }
    for (int i = 0; i < messages; i++) {
        const int first = length * i / messages;
        MPI_Isend(m->outgoing + first, length * (i + 1) / messages - first, MPI_DOUBLE,
                  neighbours[i / pieces], 0, MPI_COMM_WORLD, &m->requests[messages + i]);
    }
    return 2 * messages;
}

static void gather_scatter(struct mesh_mpi *m, bool in_pieces)
{
    run_groups(m, m->outer, PACK);
    const int posted = post(m, in_pieces);
    run_groups(m, m->inner, SUM_IN_PLACE);
    wait_for_all(posted, m->requests);
    run_groups(m, m->outer, UNPACK);
}

void mesh_packed(void *state)
{
    gather_scatter(state, false);
}

void mesh_in_pieces(void *state)
{
    gather_scatter(state, true);
}

/* Adds the point of `cell`, if that is the first of its cells on this side of the planes. */
static void add_point(struct mesh_mpi *m, int cell)
{
    const struct point point = mesh_point(&m->mesh, cell);
    const int count = point.side ? point.count / 2 : point.count;
    const struct copy *copies = point.copies + (point.side < 0 ? count : 0);
    if (point.count == 1 || copies[0].cell != cell)
        return;
    struct group *group = (point.side ? m->outer : m->inner) + __builtin_ctz((unsigned)count);
    for (int c = 0; c < count; c++)
        group->cells[group->count * count + c] = copies[c].cell;
    if (point.side)
        group->places[group->count] = point.place + (point.side > 0 ? m->plane : 0);
    group->count++;
}

struct mesh_mpi *mesh_mpi_open(const struct mesh *mesh)
{
    const size_t edge = (size_t)mesh->elements * (ELEMENT_EDGE - 1);
    const size_t points = 2 * edge * edge;
    struct mesh_mpi *m = allocate(sizeof *m);
    *m = (struct mesh_mpi){.mesh = *mesh,
                           .plane = (int)(edge * edge),
                           .outgoing = allocate(points * MESH_ARRAYS * sizeof(double)),
                           .incoming = allocate(points * MESH_ARRAYS * sizeof(double))};
    for (int g = 0; g < GROUPS; g++) {
        m->inner[g].cells = allocate((size_t)mesh->ncells * sizeof(int));
        m->outer[g].cells = allocate((points << g) * sizeof(int));
        m->outer[g].places = allocate(points * sizeof(int));
    }
    for (int cell = 0; cell < mesh->ncells; cell++)
        add_point(m, cell);
    return m;
}

void mesh_mpi_close(struct mesh_mpi *m)
{
    for (int g = 0; g < GROUPS; g++) {
        free(m->outer[g].places);
        free(m->outer[g].cells);
        free(m->inner[g].cells);
    }
    free(m->incoming);
    free(m->outgoing);
    free(m);
}
