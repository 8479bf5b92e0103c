/* One of two processes' part of a periodic 3D grid, and the data that its halo exchanges carry. */
#ifndef BENCH_BLOCK_H
#define BENCH_BLOCK_H

#include "timing.h"

#include <rdma_halo.h>

enum { SLOWEST = 0, FASTEST = 2, DIMS = 3 };

struct shape {
    const char *name;
    int cells; /* of the interior, in each dimension */
    int width; /* of the ghosts, on each side */
    int split; /* the dimension with two processes; in the others each is its own neighbour */
};

extern const struct shape shapes[16];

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
    rdma_halo_t *halo;

    /* The cells are listed beforehand, so that a step spends no time on finding them. */
    uint32_t *stamped;
    struct probe *probes;
    size_t nstamped, nprobes;
};

/* Both are collective. `flags` go to rdma_halo_create. */
void block_open(struct block *block, const struct bench *bench, struct shape shape, unsigned flags);
void block_close(struct block *block);

/* Chooses cells so that steps write to every `grain` bytes of the array that hold a cell to send,
 * and read from every `grain` bytes that hold a ghost. */
void block_set_grain(struct block *block, size_t grain);

void block_write(const struct block *block, uint64_t serial);
bool block_arrived(const struct block *block, uint64_t serial);

/* One way to fill the block's ghosts. */
struct method {
    void (*exchange)(void *state);
    void *state;
    const struct block *block; /* set by time_methods */
};

/* librdma's exchange, whose state is the block. */
void block_exchange(void *state);

/* Checks and times a method for each of the table's first `count` columns. Collective. */
void time_methods(struct block *block, struct method *methods, int count, double *micros);

#endif
