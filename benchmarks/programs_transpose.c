#include "programs.h"

#include <string.h>

__attribute__((unused)) static int transpose_main(void);
#define main transpose_main
#include "../examples/transpose.c" /* NOLINT(bugprone-suspicious-include): see programs.h */
#undef main

struct matrix {
    rdma_t *ctx;
    struct band band;
    struct band spare; /* a message cannot land on a tile that is still being sent */
    int cells;         /* of a tile */
    MPI_Request *requests;
};

static bool by_example(void *state, uint64_t serial)
{
    (void)serial;
    const struct matrix *m = state;
    transpose(m->ctx, &m->band);
    return true;
}

static bool by_messages(void *state, uint64_t serial)
{
    (void)serial;
    const struct matrix *m = state;
    const struct band *band = &m->band;
    int count = 0;
    for (int peer = 0; peer < band->nprocs; peer++)
        if (peer != band->pid)
            MPI_Irecv(tile(&m->spare, peer), m->cells, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                      &m->requests[count++]);
    for (int shift = 1; shift <= band->nprocs; shift++) {
        const int peer = (band->pid + shift) % band->nprocs;
        transpose_tile(tile(band, peer), band->side);
        if (peer != band->pid)
            MPI_Isend(tile(band, peer), m->cells, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                      &m->requests[count++]);
    }
    wait_for_all(count, m->requests);
    for (int peer = 0; peer < band->nprocs; peer++)
        if (peer != band->pid)
            memcpy(tile(band, peer), tile(&m->spare, peer), (size_t)m->cells * sizeof(double));
    return true;
}

static bool by_alltoall(void *state, uint64_t serial)
{
    (void)serial;
    const struct matrix *m = state;
    for (int peer = 0; peer < m->band.nprocs; peer++)
        transpose_tile(tile(&m->band, peer), m->band.side);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, m->band.tiles, m->cells, MPI_DOUBLE,
                 MPI_COMM_WORLD);
    return true;
}

void time_transpose(const struct bench *bench, size_t size, double micros[VERSIONS])
{
    const size_t nprocs = (size_t)bench->nprocs;
    const size_t side = (size + nprocs - 1) / nprocs;
    const size_t bytes = nprocs * side * side * sizeof(double);
    struct matrix m = {bench->ctx,
                       {bench->pid, bench->nprocs, side, allocate_globally(bench, bytes)},
                       {bench->pid, bench->nprocs, side, allocate(bytes)},
                       (int)(side * side),
                       allocate(2 * nprocs * sizeof(MPI_Request))};
    const struct variant variants[VERSIONS] = {{"transpose", by_example, &m},
                                               {"transpose by messages", by_messages, &m},
                                               {"transpose by MPI_Alltoall", by_alltoall, &m}};
    for (int i = 0; i < VERSIONS; i++) {
        fill(&m.band);
        variants[i].step(&m, 0);
        if (count_wrong(&m.band))
            die(variants[i].name, "the result is wrong");
    }
    time_variants(bench, variants, VERSIONS, micros);
    free(m.requests);
    free(m.spare.tiles);
    check(rdma_free(bench->ctx, m.band.tiles));
}
