/* A grid plan with its arrays, and what they must hold: each cell has a value that anyone can
 * compute from its global position and the step. */
#ifndef TESTS_GRID_MODEL_H
#define TESTS_GRID_MODEL_H

#include "mirror.h"

#define MODEL_FIELDS_MAX 3

struct model_field {
    size_t first[RDMA_MAX_DIMS]; /* the global index of the interior's first cell */
    size_t global[RDMA_MAX_DIMS];

    /* Two arrays, used in turn, with bytes around them that nothing may write. */
    char *memory, *expected;
    size_t size, start[2];
    struct mirror mirror; /* of `memory` */
};

struct model_block {
    rdma_field_t field;
    size_t first[RDMA_MAX_DIMS];
};

/* The caller sets the members down to `fields`, and `first` and `global` of each state. */
struct model {
    uint64_t seed;
    rdma_grid_t grid;
    unsigned flags;
    int nfields;
    rdma_field_t fields[MODEL_FIELDS_MAX];
    struct model_field states[MODEL_FIELDS_MAX];
    rdma_halo_t *halo;
    struct home home;
    uint64_t step;
    size_t ghosts_checked, ghosts_folded;

    rdma_op_t op;
    struct model_block *blocks; /* with RDMA_HALO_TYPED: each process's block of each field */
};

/* Adds a field like `field`, with its block of `extents` as rdma_grid_block() cuts it. */
void model_add_field(struct model *model, rdma_field_t field, const size_t *extents);

void model_open(struct model *model);
void model_close(struct model *model);

/* Frees the arrays, and leaves the plan to rdma_finalize(). */
void model_abandon(struct model *model);

/* Whether the plan takes `op`. */
bool model_suits(const struct model *model, rdma_op_t op);
void model_set_op(struct model *model, rdma_op_t op);

/* Each step checks every byte. `begin` overwrites the interior after it, and in reverse the ghosts
 * too. `end` first checks that nothing has been written yet. */
void model_exchange(struct model *model);
void model_begin(struct model *model);
void model_end(struct model *model);

/* Number `index` of a cell of doubles or floats. */
double get_number(const rdma_field_t *field, const void *cell, size_t index);
void set_number(const rdma_field_t *field, void *cell, size_t index, double value);

/* Fails unless `got` is what the header promises for `sent` on the field's wire. */
void expect_within_bound(const rdma_field_t *field, const void *sent, const void *got);

#endif
