/* What the tables of device memory share. */
#ifndef BENCH_DEVICES_H
#define BENCH_DEVICES_H

#include "baselines/driver_copies.h"
#include "bench.h"

/* A table's `start` and `finish`. */
void start_device(const struct bench *bench);
void finish_device(void);

/* For rdma_device_free(). */
char *on_device(size_t size);

/* Whether `count` blocks of `size` bytes, `2 * size` apart, hold `byte`. */
bool device_holds(const char *array, size_t count, size_t size, int byte);

enum { CUBE_FIELDS_MAX = 4 };

/* A plan for cubes of doubles with one layer of ghosts. It is periodic, and the processes lie along
 * the slowest dimension. */
rdma_halo_t *create_cube_halo(rdma_t *ctx, size_t edge, size_t nfields);

static inline size_t cube_plane_bytes(size_t edge)
{
    return (edge + 2) * (edge + 2) * sizeof(double);
}

static inline size_t cube_bytes(size_t edge)
{
    return (edge + 2) * cube_plane_bytes(edge);
}

#endif
