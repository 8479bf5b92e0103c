/* One of two processes' part of a periodic 3D grid, and the data that its halo exchanges carry. */
#ifndef BENCH_BLOCK_H
#define BENCH_BLOCK_H

#include "bench.h"

#include <rdma_halo.h>
#include <stdint.h>

enum { SLOWEST = 0, FASTEST = 2, DIMS = 3 };

struct shape {
    int cells; /* of the interior, in each dimension */
    int width; /* of the ghosts, on each side */
    int split; /* the dimension with two processes; in the others each is its own neighbour */
};

/* A ghost, and the cell that it mirrors as an index into both processes' arrays, end to end. */
struct probe {
    uint32_t ghost;
    uint32_t source;
};

struct block {
    const struct bench *bench;
    struct shape shape;
    int side;      /* the cells in each dimension, ghosts included */
    size_t size;   /* the cells in all */
    double *array; /* in C order */

    /* Listed beforehand, so that a step spends its time on the cells and not on finding them. */
    uint32_t *stamped;
    struct probe *probes;
    size_t nstamped, nprobes;
};

void block_open(struct block *block, const struct bench *bench, struct shape shape);
void block_close(struct block *block);

/* librdma's plan for its exchange. Collective. */
rdma_halo_t *block_plan(const struct block *block);

/* Chooses cells so that steps write to every `grain` bytes of the array that hold a cell to send,
 * and read from every `grain` bytes that hold a ghost. */
void block_set_grain(struct block *block, size_t grain);

void block_write(const struct block *block, uint64_t serial);
bool block_arrived(const struct block *block, uint64_t serial);

#endif
