#include "block.h"

#include <stdlib.h>

const struct shape shapes[] = {
    {"slowest w1 8^3", 8, 1, SLOWEST},   {"slowest w1 32^3", 32, 1, SLOWEST},
    {"slowest w1 64^3", 64, 1, SLOWEST}, {"slowest w1 128^3", 128, 1, SLOWEST},
    {"slowest w2 8^3", 8, 2, SLOWEST},   {"slowest w2 32^3", 32, 2, SLOWEST},
    {"slowest w2 64^3", 64, 2, SLOWEST}, {"slowest w2 128^3", 128, 2, SLOWEST},
    {"fastest w1 8^3", 8, 1, FASTEST},   {"fastest w1 32^3", 32, 1, FASTEST},
    {"fastest w1 64^3", 64, 1, FASTEST}, {"fastest w1 128^3", 128, 1, FASTEST},
    {"fastest w2 8^3", 8, 2, FASTEST},   {"fastest w2 32^3", 32, 2, FASTEST},
    {"fastest w2 64^3", 64, 2, FASTEST}, {"fastest w2 128^3", 128, 2, FASTEST},
};

static rdma_halo_t *create_plan(const struct block *block, unsigned flags)
{
    rdma_grid_t grid = {.ndims = DIMS};
    rdma_field_t field = {.elem_size = sizeof(double), .type = RDMA_TYPE_DOUBLE};
    for (int d = 0; d < DIMS; d++) {
        grid.procs[d] = d == block->shape.split ? 2 : 1;
        grid.periodic[d] = 1;
        field.interior[d] = (size_t)block->shape.cells;
        field.lo[d] = field.hi[d] = (size_t)block->shape.width;
    }
    rdma_halo_t *halo = NULL;
    check(rdma_halo_create(block->bench->ctx, &grid, 1, &field, RDMA_HALO_BOX | flags, &halo));
    return halo;
}

void block_open(struct block *block, const struct bench *bench, struct shape shape, unsigned flags)
{
    size_t cells = (size_t)shape.cells;
    size_t side = cells + 2 * (size_t)shape.width;
    size_t size = side * side * side;
    size_t ghosts = size - cells * cells * cells;
    *block = (struct block){.bench = bench,
                            .shape = shape,
                            .side = (int)side,
                            .size = size,
                            .array = allocate(size * sizeof(double)),
                            .stamped = allocate(ghosts * sizeof(uint32_t)),
                            .probes = allocate(ghosts * sizeof(struct probe))};
    block->halo = create_plan(block, flags);
}

void block_close(struct block *block)
{
    check(rdma_halo_destroy(block->halo));
    free(block->probes);
    free(block->stamped);
    free(block->array);
}

static struct probe probe_at(const struct block *block, const int *at)
{
    const struct shape shape = block->shape;
    int ghost = 0;
    int source = 0;
    int owner = block->bench->pid;
    for (int d = 0; d < DIMS; d++) {
        int wraps = (at[d] < shape.width) - (at[d] >= shape.width + shape.cells);
        ghost = ghost * block->side + at[d];
        source = source * block->side + at[d] + wraps * shape.cells;
        if (wraps && d == shape.split)
            owner = block->bench->peer;
    }
    return (struct probe){(uint32_t)ghost, (uint32_t)(source + owner * (int)block->size)};
}

static bool is_interior(struct shape shape, int index)
{
    return index >= shape.width && index < shape.width + shape.cells;
}

/* Makes a probe of every ghost, in the order of the array. */
static void list_ghosts(struct block *block)
{
    const struct shape shape = block->shape;
    block->nprobes = 0;
    for (int i = 0; i < block->side; i++) {
        for (int j = 0; j < block->side; j++) {
            for (int k = 0; k < block->side; k++) {
                if (k == shape.width && is_interior(shape, i) && is_interior(shape, j))
                    k += shape.cells;
                block->probes[block->nprobes++] = probe_at(block, (int[]){i, j, k});
            }
        }
    }
}

/* Both processes have the same layout, so each stamps just the cells that the other looks for. */
void block_set_grain(struct block *block, size_t grain)
{
    const size_t cells = grain / sizeof(double);
    bool *probed = allocate(block->size * sizeof *probed);
    bool *sent = allocate(block->size * sizeof *sent);
    list_ghosts(block);

    size_t kept = 0;
    for (size_t i = 0; i < block->nprobes; i++) {
        struct probe probe = block->probes[i];
        sent[probe.source % block->size] = true;
        if (kept == 0 || probe.ghost / cells != block->probes[kept - 1].ghost / cells) {
            block->probes[kept++] = probe;
            probed[probe.source % block->size] = true;
        }
    }
    block->nprobes = kept;

    block->nstamped = 0;
    for (size_t first = 0; first < block->size; first += cells) {
        const size_t before = block->nstamped;
        size_t spare = SIZE_MAX;
        for (size_t at = first; at < first + cells && at < block->size; at++) {
            if (probed[at])
                block->stamped[block->nstamped++] = (uint32_t)at;
            else if (sent[at])
                spare = at;
        }
        if (block->nstamped == before && spare != SIZE_MAX)
            block->stamped[block->nstamped++] = (uint32_t)spare;
    }
    free(sent);
    free(probed);
}

/* This function and the next are never inlined, so that all variants run the very same
 * instructions. */
__attribute__((noinline)) void block_write(const struct block *block, uint64_t serial)
{
    const double first = whole_stamp(serial) + block->bench->pid * (double)block->size;
    for (size_t i = 0; i < block->nstamped; i++)
        block->array[block->stamped[i]] = first + block->stamped[i];
}

__attribute__((noinline)) bool block_arrived(const struct block *block, uint64_t serial)
{
    const double first = whole_stamp(serial);
    bool right = true;
    for (size_t i = 0; i < block->nprobes; i++)
        right &= block->array[block->probes[i].ghost] == first + block->probes[i].source;
    return right;
}

void block_exchange(void *state)
{
    const struct block *block = state;
    check(rdma_halo_exchange(block->halo, (void *[]){block->array}));
}

static bool step(void *state, uint64_t serial)
{
    const struct method *method = state;
    block_write(method->block, serial);
    method->exchange(method->state);
    return block_arrived(method->block, serial);
}

void time_methods(struct block *block, struct method *methods, int count, double *micros)
{
    struct variant variants[COLUMNS_MAX];
    for (int i = 0; i < count; i++) {
        methods[i].block = block;
        variants[i] = (struct variant){block->bench->table->columns[i], step, &methods[i]};
    }
    /* A timed step checks one ghost in each cache line, so an untimed one checks every ghost. */
    block_set_grain(block, sizeof(double));
    verify_variants(block->bench, variants, count);
    block_set_grain(block, LINE_BYTES);
    time_variants(block->bench, variants, count, micros);
}
